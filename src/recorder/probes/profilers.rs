//! The methods of `Heapreel::Native` that switch the profilers on and off.
//!
//! Each `start_` method gives nil. Each `stop_` method gives an Array of its numbers and then its rows,
//! or nil if the profiler is not on.

use std::any::Any;

use super::allocations::{self, Bytes, Objects};
use super::collections::Collections;
use crate::native::{self, Method0, Module};
use crate::state::{self, Sink};
use crate::vm::api::{self, Value, event};
use crate::vm::{Vm, stats, values};
use crate::{collector, hooks, tend};

pub fn define(module: Module) {
    module.method::<Method0>(c"start_collections", start_collections);
    module.method::<Method0>(c"stop_collections", stop_collections);
    module.method::<Method0>(c"start_objects", start_objects);
    module.method::<Method0>(c"stop_objects", stop_objects);
    module.method::<Method0>(c"start_bytes", start_bytes);
    module.method::<Method0>(c"stop_bytes", stop_bytes);
}

/// Adds a profiler between two cycles, in place of any of its type.
fn start<T: Sink>(make: impl FnOnce(&Vm) -> T) -> Value {
    // SAFETY: a method may allocate and run Ruby code.
    native::body(|| unsafe {
        let vm = Vm::get()?;
        collector::between_cycles(vm, |recorder, _| {
            recorder.sinks.retain(|sink| !(&**sink as &dyn Any).is::<T>());
            recorder.sinks.push(Box::new(make(vm)));
        });
        switch_hooks();
        None
    })
}

/// Removes a profiler between two cycles. `finish` runs on it at once, and `tell` once Ruby may allocate.
fn stop<T: Sink, N>(finish: impl FnOnce(&Vm, &mut T) -> N, tell: impl FnOnce(&T, N) -> Value) -> Value {
    // SAFETY: a method may allocate and run Ruby code.
    native::body(|| unsafe {
        let vm = Vm::get()?;
        let stopped = collector::between_cycles(vm, |recorder, _| {
            let sink: Box<dyn Any> = recorder.sinks.extract_if(.., |sink| (&**sink as &dyn Any).is::<T>()).next()?;
            let mut profiler = sink.downcast::<T>().ok()?;
            Some((finish(vm, &mut profiler), profiler))
        });
        switch_hooks();
        stopped?.map(|(numbers, profiler)| tell(&profiler, numbers))
    })
}

unsafe fn switch_hooks() {
    let wanted = state::with(|recorder| recorder.sink::<Objects>().is_some() || recorder.sink::<Bytes>().is_some());
    // SAFETY: the caller's promise that Ruby code may run.
    unsafe {
        hooks::set(allocations::on_allocation, if wanted == Some(true) { event::NEWOBJ } else { 0 });
        tend::now();
    }
}

/// A new Array. An item is made only once the one before it is safe inside.
unsafe fn array(items: impl IntoIterator<Item = Value>) -> Value {
    // SAFETY: the caller's promise that Ruby may allocate.
    unsafe { items.into_iter().fold(api::rb_ary_new(), |array, item| api::rb_ary_push(array, item)) }
}

extern "C" fn start_collections(_: Value) -> Value {
    start(|_| Collections::new(stats::cycle()))
}

/// `[missed, [start, stop, duration, major, objects freed, objects left, bytes freed, bytes left], ...]`
extern "C" fn stop_collections(_: Value) -> Value {
    stop(
        |_, all: &mut Collections| stats::cycle() - all.since - all.whole().count() as u64,
        // SAFETY: Ruby may allocate here.
        |all, missed| unsafe {
            let rows = all.whole().map(|one| {
                let times = [one.start, one.stop, one.duration, one.major.into()];
                let sizes = [one.objects_freed, one.objects_left, one.bytes_freed, one.bytes_left];
                array(times.into_iter().chain(sizes).map(values::integer))
            });
            array([values::integer(missed)].into_iter().chain(rows))
        },
    )
}

extern "C" fn start_objects(_: Value) -> Value {
    start(Objects::new)
}

/// `[missed, internal, [method, class, objects], ...]`
extern "C" fn stop_objects(_: Value) -> Value {
    stop(
        |vm, objects: &mut Objects| [objects.missed(vm), objects.internal],
        // SAFETY: Ruby may allocate here.
        |objects, numbers| unsafe {
            let rows = objects.counts.iter().map(|(&(method, class), &count)| {
                let names = [method, class].into_iter().map(|name| values::string(objects.names.text(name)));
                array(names.chain([values::integer(count)]))
            });
            array(numbers.into_iter().map(values::integer).chain(rows))
        },
    )
}

extern "C" fn start_bytes(_: Value) -> Value {
    start(Bytes::new)
}

/// `[missed, rss_peak, [method, bytes], ...]`
extern "C" fn stop_bytes(_: Value) -> Value {
    stop(
        // SAFETY: no cycle is under way.
        |vm, bytes: &mut Bytes| [unsafe { bytes.finish(vm) }, bytes.rss_peak],
        // SAFETY: Ruby may allocate here.
        |bytes, numbers| unsafe {
            let rows = bytes
                .bytes
                .iter()
                .map(|(&method, &count)| array([values::string(bytes.names.text(method)), values::integer(count)]));
            array(numbers.into_iter().map(values::integer).chain(rows))
        },
    )
}
