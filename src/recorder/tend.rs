//! What must happen outside a collection: beginning and finishing reels, and switching hooks.
//!
//! A rooted object is the recorder's ear when it has no hooks. The VM calls its mark function in every
//! cycle and its compact function in every compaction, and a postponed job does the rest.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::native::Module;
use crate::vm::api::{self, DataType, Value};
use crate::vm::{Vm, stats, values};
use crate::wire::event::EventKind;
use crate::wire::notes::Topic;
use crate::{collector, hooks, os, sites, state};

/// From Ruby 3.3, the handle of the postponed job.
static JOB: OnceLock<u32> = OnceLock::new();
/// What else wants to run at the next safe point.
static ERRANDS: OnceLock<fn()> = OnceLock::new();

/// It is not write-barrier protected, so minor cycles mark it too.
static EAR: DataType = DataType {
    name: &b"heapreel\0"[0],
    mark: Some(on_mark),
    free: None,
    size: None,
    compact: Some(on_compact),
    rest: [0; 12],
};

/// # Safety
/// It allocates through Ruby: not in a hook, and not while the recorder is locked.
pub unsafe fn install(vm: &Vm) {
    // SAFETY: the caller's promise. The VM calls an object's functions only if its pointer is not null.
    unsafe {
        api::rb_gc_register_mark_object(api::rb_data_typed_object_wrap(api::FALSE, &raw const EAR as usize, &EAR));
        if let Some(handle) =
            vm.optional.job_preregister.map(|register| register(0, job, 0)).filter(|&handle| handle != u32::MAX)
        {
            let _ = JOB.set(handle);
        }
    }
    os::pthread_atfork(None, None, Some(on_fork));
}

/// Has `errands` called at each safe point that [`soon`] asks for, where any Ruby code may run.
pub fn also(errands: fn()) {
    let _ = ERRANDS.set(errands);
}

/// Asks for [`now`] at the next safe point. It may be called anywhere, even in a signal handler.
pub fn soon() {
    let Some(optional) = Vm::get().filter(|_| api::ruby_native_thread_p() != 0).map(|vm| &vm.optional) else { return };
    // SAFETY: both functions are safe to call at any time on a Ruby thread.
    unsafe {
        match (JOB.get(), optional.job_trigger, optional.job_register_one) {
            (Some(&handle), Some(trigger), _) => trigger(handle),
            (None, None, Some(register)) => drop(register(0, job, 0)),
            _ => {}
        }
    }
}

extern "C" fn job(_: usize) {
    // SAFETY: the VM runs a postponed job at a safe point.
    state::guard(|| unsafe { now() });
    if let Some(errands) = ERRANDS.get() {
        state::guard(errands);
    }
}

/// `Process.daemon` and C extensions fork without telling Ruby code, but not without the C library.
extern "C" fn on_fork() {
    state::note_fork();
    soon();
}

extern "C" fn on_mark(_: usize) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let cycle = stats::cycle();
    // Tools that follow references call mark functions too.
    if api::rb_during_gc() == 0 || LAST.swap(cycle, Relaxed) == cycle {
        return;
    }
    state::guard(|| {
        state::with(|recorder| {
            let unseen = if recorder.is_watching() { recorder.watch.started != cycle } else { hooks::any_are_on() };
            if hooks::are_lost(unseen && hooks::ractors_started())
                || recorder.cameras.iter_mut().any(|camera| camera.remote.has_news())
            {
                soon();
            }
        })
    });
}

extern "C" fn on_compact(_: usize) {
    state::guard(|| state::with(collector::compaction));
}

/// Brings the reels and the hooks in line with what is wanted.
///
/// # Safety
/// Any Ruby code may run: not in a hook, and not while the recorder is locked.
pub unsafe fn now() {
    let cameras = state::with(|recorder| recorder.cameras.iter().map(|camera| camera.id).collect::<Vec<_>>());
    // SAFETY: the caller's promise.
    unsafe {
        if state::has_given_up() {
            if !hooks::are_forbidden() {
                hooks::forbid("the recorder has stopped");
                state::dismantle();
            }
            return;
        }
        for id in cameras.unwrap_or_default() {
            while tend_camera(id) == Some(true) {}
        }
        switch_hooks(false);
        crate::probes::switch_hooks();
        if hooks::are_lost(false) && api::ruby_stack_check() == 0 {
            hooks::rearm();
        }
    }
}

/// Takes one step, and tells whether there may be another.
unsafe fn tend_camera(id: u32) -> Option<bool> {
    let (wanted, recording, closes) = state::with(|recorder| {
        let camera = recorder.camera(id).filter(|camera| !camera.closing)?;
        let (wanted, recording) = (camera.should_record(), camera.take.is_some());
        camera.closing = !wanted && recording && camera.options.closes;
        Some((wanted, recording, camera.closing))
    })??;
    // SAFETY: the caller's promise.
    unsafe {
        match (wanted, recording) {
            (true, false) => begin()?,
            (false, true) if closes && values::spawn(close, id as usize) => return None,
            (false, true) => finish(id, None)?,
            _ => {}
        }
    }
    state::with(|recorder| {
        let camera = recorder.camera(id)?;
        let changes = camera.remote.wants_change(camera.wanted);
        camera.wanted ^= changes;
        if !changes {
            camera.remote.answer(camera.state());
        }
        Some(changes)
    })?
}

/// The thread that runs Ruby's part of a stop. In a postponed job, that code would swallow a timeout
/// or any other exception that was meant for the program's thread.
extern "C" fn close(camera: usize) -> Value {
    // SAFETY: a thread may run Ruby code.
    state::guard(|| unsafe {
        Module::get().and_then(|native| values::call(native, c"closing", &[values::integer(camera as u64)]));
        finish(camera as u32, None);
        now();
    });
    values::nil()
}

unsafe fn begin() -> Option<()> {
    let vm = Vm::get()?;
    // SAFETY: the caller's promise. The hooks come first, since adding them can start a cycle.
    unsafe {
        switch_hooks(true);
        collector::between_cycles(vm, collector::begin_reels);
    }
    Some(())
}

/// Writes `finish`, and why the reel ends early if it does.
///
/// # Safety
/// As for [`now`].
pub unsafe fn finish(id: u32, reason: Option<&str>) -> Option<()> {
    state::with(|recorder| recorder.take(id).map(drop))??;
    // SAFETY: the caller's promise.
    unsafe {
        collector::between_cycles(Vm::get()?, |recorder, stamp| {
            if let (Some(take), Some(reason)) = (recorder.take(id), reason) {
                take.notice(Topic::END, reason);
            }
            collector::show_to(recorder, id, EventKind::Finish, stamp);
            recorder.camera(id).map(|camera| camera.close_reel())
        })?
    }
}

/// Finishes every reel and removes every hook, for good.
///
/// # Safety
/// As for [`now`].
pub unsafe fn end_all(reason: &'static str) {
    if hooks::any_are_on() {
        os::say(&format!("{reason}; recording stops and the program runs on"));
    }
    let cameras = state::with(|recorder| recorder.cameras.iter().map(|camera| camera.id).collect::<Vec<_>>());
    // SAFETY: the caller's promise.
    unsafe {
        for id in cameras.unwrap_or_default() {
            finish(id, Some(reason));
        }
        hooks::forbid(reason);
        now();
    }
}

/// Leaves on just the hooks that are needed, counting the cameras about to begin if `beginning`.
/// With none on, a paused process runs as if it were not recorded.
unsafe fn switch_hooks(beginning: bool) {
    let needs = state::with(|recorder| {
        let mut active = recorder.cameras.iter().filter(|camera| camera.take.is_some() || beginning && camera.wanted);
        (beginning || recorder.is_watching(), active.any(|camera| camera.options.site_rate > 0))
    });
    if let Some((watching, sites)) = needs {
        // SAFETY: the caller's promise.
        unsafe {
            hooks::set(collector::on_gc, if watching { collector::EVENTS } else { 0 });
            hooks::set(sites::on_allocation, if sites { api::event::NEWOBJ } else { 0 });
        }
    }
}
