//! The methods behind `profiler/cruby.rb`.
//!
//! Each `stop_` method gives an Array of its numbers and then its rows, or nil if the profiler is not on.

use crate::entry::events::between_cycles;
use crate::entry::reconcile::install;
use crate::entry::recorder::Recorder;
use crate::heap::tables::Epoch;
use crate::observe::Observer;
use crate::observers::profilers::bytes::ByteProfiler;
use crate::observers::profilers::collections::CollectionProfiler;
use crate::observers::profilers::objects::ObjectProfiler;
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::page_list::Pages;
use crate::vm::reply::Reply;

pub fn define(module: Module) {
    module.method(c"start_collections", |safe_point, []| start(safe_point, |_| CollectionProfiler::new()));
    module.method(c"stop_collections", |safe_point, []| stop(safe_point, collections));
    module.method(c"start_objects", |safe_point, []| start(safe_point, ObjectProfiler::new));
    module.method(c"stop_objects", |safe_point, []| stop(safe_point, objects));
    module.method(c"start_bytes", |safe_point, []| start(safe_point, ByteProfiler::new));
    module.method(c"stop_bytes", |safe_point, []| stop(safe_point, bytes));
}

fn start<T: Observer>(safe_point: &mut SafePoint, make: fn(&Vm) -> T) -> Jumps<()> {
    between_cycles(safe_point, |recorder, moment| recorder.observers.replace(make(moment.still.vm)))?;
    install(safe_point)
}

fn stop<T: Observer>(safe_point: &mut SafePoint, tell: fn(&mut T, Pages, Epoch) -> Reply) -> Jumps<Option<Reply>> {
    let reply = between_cycles(safe_point, |Recorder { heap, observers, .. }, moment| {
        let mut profiler = observers.remove::<T>()?;
        Some(tell(&mut profiler, heap.page_list.pages(moment.still, moment.stamp)?, heap.tables.epoch()))
    })?;
    install(safe_point).and(Ok(reply.flatten()))
}

fn table<const N: usize>(numbers: [u64; N], rows: impl Iterator<Item = Reply>) -> Reply {
    Reply::array(numbers.into_iter().map(Reply::from).chain(rows))
}

/// `[missed, [start, stop, duration, major, objects freed, objects left, bytes freed, bytes left], ...]`
fn collections(profiler: &mut CollectionProfiler, _: Pages, _: Epoch) -> Reply {
    let rows = profiler.cycles.iter().map(|(cycle, marked)| {
        let times = [cycle.start, cycle.end, cycle.paused, cycle.major.into()];
        let sizes = [marked.freed.objects, marked.kept.objects, marked.freed.bytes, marked.kept.bytes];
        Reply::array(times.into_iter().chain(sizes))
    });
    table([profiler.missed()], rows)
}

/// `[missed, internal, [method, class, objects], ...]`
fn objects(profiler: &mut ObjectProfiler, pages: Pages, _: Epoch) -> Reply {
    let rows = profiler.counts.iter().flat_map(|(method, classes)| {
        classes
            .iter()
            .map(|(class, &count)| Reply::array::<Reply>([method.text().into(), class.text().into(), count.into()]))
    });
    table([profiler.missed(pages.still.vm), profiler.internal], rows)
}

/// `[missed, rss_peak, [method, bytes], ...]`
fn bytes(profiler: &mut ByteProfiler, pages: Pages, epoch: Epoch) -> Reply {
    let missed = profiler.finish(pages, epoch);
    let rows =
        profiler.bytes.iter().map(|(method, bytes)| Reply::array::<Reply>([method.text().into(), (*bytes).into()]));
    table([missed, profiler.rss_peak], rows)
}
