//! What must happen outside a collection: beginning and finishing reels, and switching hooks.

use super::events::between_cycles;
use super::recorder::{self, Recorder};
use super::session::Session;
use crate::malloc;
use crate::observe::Wants;
use crate::runtime::faults;
use crate::runtime::hook_table::{self, Ban};
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::hook_events::event;
use crate::vm::{Vm, callbacks, hooks};

/// Brings the reels in line with the sessions, and the hooks with the observers.
pub fn reconcile(safe_point: &mut SafePoint) -> Jumps<()> {
    let Some(vm) = Vm::get() else { return Ok(()) };
    for id in recorder::session_ids(safe_point) {
        while step(safe_point, vm, id)? {}
    }
    install(safe_point)
}

/// Installs the union of what the observers want. With no hook on, a process runs as if it were not recorded.
pub fn install(safe_point: &mut SafePoint) -> Jumps<()> {
    let Some(vm) = Vm::get() else { return Ok(()) };
    let wanted = |it: &mut Recorder| it.sessions.iter().map(Session::due_wants).fold(it.observers.wants(), Wants::and);
    let wants = recorder::at(safe_point, wanted).unwrap_or_default();
    if faults::has_given_up() {
        hook_table::set_ban(Ban::Fault);
        recorder::dismantle();
    }
    malloc::set_rate(safe_point, wants.malloc_rate)?;
    callbacks::watch_exec(vm, wants.exec);
    hooks::skip_to_allocation(0);
    hook_table::set_hooks(safe_point, vm, wants.events | if wants.heap { event::GC } else { 0 })?;
    if hook_table::set_splice(safe_point, vm, wants.splice)? {
        // Code that a JIT has compiled calls the original functions directly.
        let discard = |safe_point: &mut SafePoint| safe_point.call(c"discard_jit_code", []);
        if safe_point.may_run_ruby() {
            discard(safe_point)?;
        } else {
            safe_point.spawn(discard);
        }
    }
    Ok(())
}

enum Step {
    Begin,
    End,
    Finish,
    None,
}

/// Takes one session a step toward what is wanted of it, and tells whether there may be another.
fn step(safe_point: &mut SafePoint, vm: &'static Vm, id: u64) -> Jumps<bool> {
    let decide = |recorder: &mut Recorder| {
        let session = recorder.session(id).filter(|session| !session.is_ending)?;
        let step = match (session.should_record(), session.is_recording()) {
            (true, false) => Step::Begin,
            (false, true) => session.ending(vm).map_or(Step::Finish, |_| Step::End),
            _ => Step::None,
        };
        session.is_ending = matches!(step, Step::End);
        Some(step)
    };
    match recorder::at(safe_point, decide).flatten() {
        None => return Ok(false),
        Some(Step::Begin) => {
            // The hooks come first, since adding them can start a cycle.
            install(safe_point)?;
            between_cycles(safe_point, Recorder::begin_reels)?;
        }
        Some(Step::End) if safe_point.spawn(move |safe_point| end_on_thread(safe_point, id)) => {
            return Ok(false);
        }
        Some(Step::End | Step::Finish) => finish(safe_point, id, None)?,
        Some(Step::None) => {}
    }
    let go_on = |recorder: &mut Recorder| {
        let session = recorder.session(id)?;
        let has_changed = session.take_request();
        if !has_changed {
            session.answer();
            recorder.sessions.retain(|session| session.id != id || !session.is_spent());
        }
        Some(has_changed)
    };
    Ok(recorder::at(safe_point, go_on).flatten() == Some(true))
}

/// A stop's Ruby code runs on a thread of its own. In the postponed job it would swallow a timeout, or any other
/// exception that was meant for the program's thread.
fn end_on_thread(safe_point: &mut SafePoint, id: u64) -> Jumps<()> {
    // The program's exit may have come first, and done it.
    let ended = end(safe_point, id);
    finish(safe_point, id, None).and(reconcile(safe_point)).and(ended)
}

/// Does what is left of a reel's `Ending` on this thread. If an exception cuts that short, it is not tried again.
pub fn end(safe_point: &mut SafePoint, id: u64) -> Jumps<()> {
    let Some(vm) = Vm::get() else { return Ok(()) };
    let claim = |recorder: &mut Recorder| {
        let session = recorder.session(id)?;
        session.ending(vm).inspect(|_| session.is_ending = true)
    };
    let Some(ending) = recorder::at(safe_point, claim).flatten() else { return Ok(()) };
    let ended = safe_point.call(c"end_reel", [id, ending.holders.into()]);
    recorder::at(safe_point, |recorder| recorder.session(id).map(|session| session.note_ending_done(vm)));
    ended
}

/// Finishes a session's reel if it has one. `reason` tells why it ends early.
pub fn finish(safe_point: &mut SafePoint, id: u64, reason: Option<&str>) -> Jumps<()> {
    if recorder::at(safe_point, |recorder| recorder.observers.reel(id).is_some()) == Some(true) {
        between_cycles(safe_point, |recorder, moment| recorder.finish_reel(moment, id, reason))?;
    }
    Ok(())
}
