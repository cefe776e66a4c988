//! What the recorder does when the VM calls it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::reconcile::{install, reconcile};
use super::recorder::{self, Recorder};
use super::{attaching, delivery, events, growth_graphs, methods};
use crate::malloc;
use crate::observe::{Allocation, Observers, Running};
use crate::runtime::{faults, hook_table, messages, safe_points};
use crate::vm::access::{Jumps, SafePoint, Still};
use crate::vm::callbacks::Callbacks;
use crate::vm::hook_events::{CodeHook, LoaderCall, event};
use crate::vm::hooks::{self, Hook};
use crate::vm::object::Object;
use crate::vm::{late_load, stats};
use crate::wire::probes::{Lane, Outcome};

pub static CALLBACKS: Callbacks = Callbacks {
    gc: events::on_gc,
    allocation,
    free: |still| _ = recorder::with(still, |recorder| recorder.observers.vm_event(still, event::FREEOBJ)),
    code,
    skipped: hook_table::note_skipped,
    loader_entered,
    loader_left,
    marking,
    compaction: events::on_compaction,
    job,
    late_job,
    forked: || {
        recorder::note_fork();
        malloc::note_fork();
        wake();
    },
    exec: |still, exec| _ = recorder::with(still, |recorder| recorder.observers.exec(still, exec)),
    fault: |panic| {
        // It would go with its session.
        let _listener = messages::attached();
        // First, since the message needs memory too.
        recorder::dismantle();
        faults::give_up_after(panic);
    },
};

fn allocation(object: Object, number: u64) {
    recorder::with(object.still, |Recorder { heap, observers, .. }| {
        heap.tables.refresh(object.still.vm);
        hooks::skip_to_allocation(observers.allocation(&mut Allocation { object, number, tables: &mut heap.tables }));
    });
}

/// Runs `work` on the locked observers, for something that the program's code does.
#[inline]
fn running<T>(still: Still, lane: Lane, work: impl FnOnce(&mut Observers, &mut Running) -> T) -> Option<T> {
    recorder::with(still, |Recorder { heap, observers, .. }| {
        heap.tables.refresh(still.vm);
        work(observers, &mut Running { still, lane, tables: &mut heap.tables })
    })
}

fn code(safe_point: &mut SafePoint, hook: &CodeHook) -> Jumps<()> {
    if let Some((still, lane, what)) = hook.read(safe_point)? {
        running(still, lane, |observers, running| observers.code_event(&what, running));
    }
    // Compiling ends a `require`'s search, and with it the need to watch allocations.
    if hook.event() == event::SCRIPT_COMPILED { install(safe_point) } else { Ok(()) }
}

fn loader_entered(safe_point: &mut SafePoint, call: &LoaderCall) -> Jumps<bool> {
    let lane = safe_point.lane()?;
    let enter = |still| running(still, lane, |observers, running| observers.loader_entered(call, running));
    let is_followed = safe_point.still().and_then(enter) == Some(true);
    if is_followed {
        // The call must be left whether or not the hooks could be switched.
        safe_point.ignoring_jumps(install);
    }
    Ok(is_followed)
}

fn loader_left(safe_point: &mut SafePoint, call: u64, outcome: Outcome) -> Jumps<()> {
    if let Some(still) = safe_point.still() {
        recorder::with(still, |recorder| recorder.observers.loader_left(still, call, outcome));
    }
    install(safe_point)
}

/// Once in each cycle: looks for requests, and notices a cycle that the GC hook has missed.
fn marking(still: Still) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let cycle = stats::cycle();
    if LAST.swap(cycle, Relaxed) == cycle {
        return;
    }
    safe_points::repeat_request();
    malloc::look_for_new_objects();
    recorder::with(still, |recorder| {
        let is_unseen =
            if hook_table::is_on(Hook::Gc) { recorder.heap.cycles.started != cycle } else { hook_table::any_is_on() };
        if is_unseen && hook_table::ractors_started() {
            hook_table::note_all_dropped();
            safe_points::request();
        }
        if recorder.sessions.iter_mut().any(|session| session.has_news()) {
            safe_points::request();
        }
    });
}

/// In the job in which `heapreel attach` has had the library loaded.
pub fn loaded_late() {
    attaching::note_loaded();
    late_load::prepare(&CALLBACKS);
    late_load::run_job();
}

/// Has the recorder look at its orders and requests. It may be called anywhere, even in a signal handler.
pub fn wake() {
    if attaching::needs_set_up() { late_load::request_job() } else { safe_points::request() }
}

fn late_job(safe_point: &mut SafePoint) {
    safe_points::note_job_runs();
    let then = |safe_point: &mut SafePoint, outcome| {
        attaching::note_set_up(outcome);
        safe_points::note_job_runs();
        attaching::take_orders(safe_point);
        reconcile(safe_point)
    };
    if attaching::claim_set_up()
        && let Err(failure) = late_load::begin(safe_point, methods::define, then)
    {
        attaching::note_set_up(Err(failure));
    }
}

fn job(safe_point: &mut SafePoint) -> Jumps<()> {
    safe_points::note_job_runs();
    safe_point.still().map(malloc::at_job);
    attaching::take_orders(safe_point);
    reconcile(safe_point)?;
    growth_graphs::take_due(safe_point)?;
    delivery::deliver(safe_point);
    Ok(())
}
