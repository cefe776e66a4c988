//! Keeps the hooks from harming or missing the Ractors of Ruby 3: the native half of `ractors.rb`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::entry::reconcile::{finish, install, reconcile};
use crate::entry::recorder;
use crate::runtime::faults;
use crate::runtime::hook_table::{self, Ban};
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::threads::RactorMark;
use crate::vm::value::Value;
use crate::vm::{Vm, hooks};

static MAIN: RactorMark = RactorMark::new();
/// The hooks were removed while a TracePoint's block was running, so the VM may still act on them.
static REMOVAL_DEFERRED: AtomicBool = AtomicBool::new(false);

pub fn define(module: Module) {
    module.method(c"watch_ractors?", watch_ractors);
    module.for_any_ractor(|module| module.method(c"ractor_starts", ractor_starts));
}

/// Tells whether this Ruby needs `ractor_starts`.
fn watch_ractors(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<bool> {
    MAIN.set(safe_point)?;
    Ok(Vm::get().is_some_and(|vm| vm.version.hooks_belong_to_ractors()))
}

/// Just before a Ractor starts. Tells whether the VM's event flags must still be cleared to keep it from crashing.
fn ractor_starts(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<bool> {
    let Some(vm) = Vm::get().filter(|_| MAIN.is_set(safe_point)) else { return Ok(false) };
    let is_first = hook_table::note_ractor_starts();
    if is_first && vm.version.hooks_crash_ractors() {
        if hook_table::any_is_on() {
            faults::say_recording_stops(Ban::RactorBug.reason());
        }
        hook_table::set_ban(Ban::RactorBug);
        for id in recorder::session_ids(safe_point) {
            finish(safe_point, id, Some(Ban::RactorBug.reason()))?;
        }
        reconcile(safe_point)?;
        let is_deferred = hooks::has_internal_flags(vm) && hooks::is_removal_deferred(safe_point, vm)?;
        REMOVAL_DEFERRED.store(is_deferred, Relaxed);
    } else if is_first {
        install(safe_point)?;
    }
    Ok(REMOVAL_DEFERRED.load(Relaxed) && hooks::has_internal_flags(vm))
}
