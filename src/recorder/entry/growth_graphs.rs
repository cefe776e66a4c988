//! Takes the graphs of `record --holders=growth`, in the postponed job. No Ruby code runs here and no interrupt is
//! handled, so the program sees only a pause.

use super::recorder::{self, Recorder};
use crate::observe::reel_file::ReelFile;
use crate::observe::spacing;
use crate::observers::graph::{GrowthGraphs, Obstacle, Order, Taken};
use crate::os::headroom::headroom;
use crate::os::memory;
use crate::runtime::hook_table;
use crate::vm::access::{self, Jumps, SafePoint};
use crate::vm::{Vm, hooks};

pub fn take_due(safe_point: &mut SafePoint) -> Jumps<()> {
    let Some(vm) = Vm::get() else { return Ok(()) };
    for id in recorder::session_ids(safe_point) {
        // A graph that is not taken stays due for the next cycle.
        if with_observer(safe_point, id, |graphs, _| graphs.take_request()) != Some(true)
            || recorder::at(safe_point, |it| it.session(id).is_some_and(|session| !session.is_ending)) != Some(true)
            || hook_table::is_shutting_down()
            || vm.stats.is_marking()
            || !access::has_ample_stack()
        {
            continue;
        }
        // On Ruby 3 the pages are not even listed beside another Ractor, which may be adding one.
        if vm.version.hooks_belong_to_ractors() && hook_table::ractors_started() {
            with_observer(safe_point, id, |graphs, file| graphs.conclude(Err(Obstacle::Ractors), 0, file));
            continue;
        }
        // Listing the pages finishes the sweep.
        safe_point.list_pages(vm)?;
        if let Some(order) = with_observer(safe_point, id, |graphs, file| graphs.order(file)).flatten() {
            let (outcome, nanos) = spacing::timed(|| take(safe_point, vm, order));
            with_observer(safe_point, id, |graphs, file| graphs.conclude(outcome, nanos, file));
        }
    }
    Ok(())
}

fn with_observer<T>(
    safe_point: &SafePoint,
    id: u64,
    work: impl FnOnce(&mut GrowthGraphs, &mut ReelFile) -> T,
) -> Option<T> {
    let work =
        |recorder: &mut Recorder| recorder.observers.reel(id)?.observer().map(|(graphs, file)| work(graphs, file));
    recorder::at(safe_point, work)?
}

fn take(safe_point: &mut SafePoint, vm: &'static Vm, order: Order) -> Result<Taken, Obstacle> {
    let walk = |safe_point: &mut SafePoint| {
        // Another Ractor would change its objects while they are read.
        if !vm.version.hooks_belong_to_ractors() && !safe_point.has_one_ractor()? {
            return Ok(Err(Obstacle::Ractors));
        }
        if headroom() < order.memory {
            return Ok(Err(Obstacle::Memory));
        }
        // The few objects that asking for names makes are not the running line's.
        hooks::skip_to_allocation(u64::MAX);
        let outcome = memory::attempt(|| safe_point.with_frozen_heap(vm, |heap| order.carry_out(heap)));
        hooks::skip_to_allocation(0);
        outcome.unwrap_or(Ok(Err(Obstacle::Memory)))
    };
    safe_point.ignoring_jumps(walk).unwrap_or(Err(Obstacle::Memory))
}
