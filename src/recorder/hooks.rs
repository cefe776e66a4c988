//! Adds and removes the VM's internal hooks, and keeps them from harming or missing Ractors.
//!
//! They are added with `rb_add_event_hook2`, not as TracePoints, which the program could switch off.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::vm::api::{self, Hook, Value};
use crate::vm::{Vm, fast_path, values};
use crate::wire::notes::Topic;
use crate::{state, tend};

/// Each hook that is on, with its events.
static HOOKS: Mutex<Vec<(Hook, u32)>> = Mutex::new(Vec::new());
/// Why no hook may be on any more.
static FORBIDDEN: OnceLock<&str> = OnceLock::new();
static LOST: AtomicBool = AtomicBool::new(false);
static RACTORS: AtomicBool = AtomicBool::new(false);
static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

const RACTOR_BUG: &str = "a Ractor starts, and on this Ruby that can crash a process that has GC hooks \
    (Ruby bug 18464; use 3.1.4, 3.2.3 or later)";

const ALLOCATION_BUG: &str = "allocation sites and create probes end where a Ractor starts, as an allocation hook \
    then crashes Ruby 3.4; Ruby 4.0 has them all";

fn listed<T>(work: impl FnOnce(&mut Vec<(Hook, u32)>) -> T) -> T {
    work(&mut HOOKS.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
}

/// Makes the VM call `hook` for these internal events; for none if `events` is 0. Every internal hook
/// must go through here, so that it is removed in time and put back when the VM drops it.
///
/// # Safety
/// It may allocate through Ruby: not in a hook, and not while the recorder is locked.
pub unsafe fn set(hook: Hook, events: u32) {
    let events = if are_forbidden() { 0 } else { events };
    let before = listed(|hooks| {
        let before = hooks
            .iter()
            .position(|&(known, _)| known as usize == hook as usize)
            .map(|index| hooks.swap_remove(index).1);
        hooks.extend((events != 0).then_some((hook, events)));
        before.unwrap_or(0)
    });
    if events != before {
        // SAFETY: the caller's promise.
        unsafe { replace(hook, events) };
    }
}

unsafe fn replace(hook: Hook, mut events: u32) {
    let crashes = ractors_started() && Vm::get().is_some_and(|vm| vm.version.allocation_hooks_crash_ractors());
    if crashes && events & api::event::NEWOBJ != 0 {
        events &= !api::event::NEWOBJ;
        state::with(|recorder| {
            let takes = recorder.cameras.iter_mut().filter_map(|camera| camera.take.as_mut());
            takes.for_each(|take| take.notice(Topic::SITES, ALLOCATION_BUG));
        });
    }
    // SAFETY: the caller's promise, and the hook has the type that the flags announce.
    let change = || unsafe {
        api::rb_remove_event_hook(hook);
        if events != 0 {
            api::rb_add_event_hook2(hook, events, api::FALSE, api::RAW_HOOK);
        }
    };
    match Vm::get().filter(|_| !ractors_started()) {
        // SAFETY: there is no other Ractor.
        Some(vm) => unsafe { fast_path::keep(vm, change) },
        None => change(),
    }
}

/// Each allocation hook asks this first. The VM holds its lock around such a hook, and hangs if the
/// machine stack overflows there. So near the stack's end the hook takes itself off until the next cycle.
#[inline]
pub fn dodges_overflow(hook: Hook) -> bool {
    let is_deep = api::ruby_stack_check() != 0;
    if is_deep {
        // SAFETY: inside a hook this only marks it, and the VM unlinks it afterwards.
        unsafe { api::rb_remove_event_hook(hook) };
        LOST.store(true, Relaxed);
    }
    is_deep
}

/// Notes that the VM has dropped the hooks, if it has, and tells whether any is off that should be on.
pub fn are_lost(dropped: bool) -> bool {
    LOST.fetch_or(dropped, Relaxed) || dropped
}

/// Adds the hooks again, for the Ractor that is running.
///
/// # Safety
/// As for [`set`].
pub unsafe fn rearm() {
    LOST.store(false, Relaxed);
    for (hook, events) in listed(|hooks| hooks.clone()) {
        // SAFETY: the caller's promise.
        unsafe { replace(hook, events) };
    }
}

/// Removes all hooks, and lets none be added again.
///
/// # Safety
/// As for [`set`].
pub unsafe fn forbid(reason: &'static str) {
    let _ = FORBIDDEN.set(reason);
    for (hook, _) in listed(std::mem::take) {
        // SAFETY: the caller's promise.
        unsafe { replace(hook, 0) };
    }
}

pub fn are_forbidden() -> bool {
    FORBIDDEN.get().is_some()
}

pub fn why_forbidden() -> Option<&'static str> {
    FORBIDDEN.get().copied()
}

/// Ruby removes every hook between its exit handlers and its finalizers. This puts them back.
///
/// # Safety
/// As for [`set`].
pub unsafe fn rearm_at_shutdown() {
    SHUTTING_DOWN.store(true, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { rearm() };
}

/// Whether this is a Ruby 3 in which a second Ractor has been started.
pub fn ractors_started() -> bool {
    RACTORS.load(Relaxed)
}

/// Why cycles can have gone by unseen.
pub fn gap_reason() -> &'static str {
    if ractors_started() {
        "Ruby 3 tells of collections only in the Ractor that asked, and stops when a Ractor is collected"
    } else if is_shutting_down() {
        "Ruby removes all hooks as it shuts down"
    } else {
        "Ruby 3.1 to 3.3 fire no event for a collection that starts inside another tool's hook, \
         such as that of trace_object_allocations"
    }
}

pub fn any_are_on() -> bool {
    HOOKS.try_lock().is_ok_and(|hooks| !hooks.is_empty())
}

/// On Ruby 3: a TracePoint for Ruby to aim at `Ractor.new`; else nil. It notes that Ractors are in use,
/// and ends all recording where one can crash on a hook. Unlike a wrapper, it leaves no trace in
/// backtraces or warnings. `in_use` tells whether one has been started already.
///
/// # Safety
/// As for [`set`].
pub unsafe fn ractor_tripwire(vm: &Vm, in_use: bool) -> Value {
    extern "C" fn tripped(_: Value, _: usize) {
        let first = !RACTORS.swap(true, Relaxed);
        if first && Vm::get().is_some_and(|vm| vm.version.allocation_hooks_crash_ractors()) {
            // SAFETY: a method-call event is no internal hook. The hooks come back without allocations.
            state::guard(|| unsafe { rearm() });
        }
        if Vm::get().is_some_and(|vm| vm.version.hooks_crash_ractors()) && !are_forbidden() {
            // SAFETY: a method-call event is no internal hook, and Ruby code can run in it.
            state::guard(|| unsafe { tend::end_all(RACTOR_BUG) });
        }
    }
    if !vm.version.hooks_belong_to_ractors() {
        return values::nil();
    }
    if in_use {
        tripped(api::FALSE, 0);
    }
    // SAFETY: the caller's promise.
    unsafe { api::rb_tracepoint_new(api::FALSE, api::event::CALL, tripped, 0) }
}

/// Whether Ruby has run its exit handlers and ended its other threads.
pub fn is_shutting_down() -> bool {
    SHUTTING_DOWN.load(Relaxed)
}
