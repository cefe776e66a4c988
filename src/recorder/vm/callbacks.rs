//! The ways in which the VM calls the recorder, and the guard that each goes through.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Once, OnceLock};

use super::Vm;
use super::access::{self, Jumps, SafePoint, Still};
use super::api::{self, DataType};
use super::hook_events::{CodeHook, GcHook, LoaderCall};
use super::object::Object;
use super::page_list::Compaction;
use crate::os::exec::{self, Exec};
use crate::os::{self, memory};
use crate::wire::probes::Outcome;

/// What the floor above does in each case.
pub struct Callbacks {
    pub gc: fn(&GcHook),
    /// A new object, and its number among those that the hook has seen.
    pub allocation: fn(Object, u64),
    pub free: fn(Still),
    pub code: fn(&mut SafePoint, &CodeHook) -> Jumps<()>,
    /// These events were not passed on, since the machine stack is nearly full. It must use little stack.
    pub skipped: fn(u32),
    /// A spliced method begins. Tells whether to follow it.
    pub loader_entered: fn(&mut SafePoint, &LoaderCall) -> Jumps<bool>,
    /// A followed call ends, however it ends.
    pub loader_left: fn(&mut SafePoint, u64, Outcome) -> Jumps<()>,
    /// At least once in each marking, with hooks or without.
    pub marking: fn(Still),
    pub compaction: fn(&Compaction),
    /// The postponed job.
    pub job: fn(&mut SafePoint) -> Jumps<()>,
    /// The postponed job of a library that `heapreel attach` has loaded, until that is set up.
    pub late_job: fn(&mut SafePoint),
    /// In a forked child, where only calls that are safe in a signal handler are allowed.
    pub forked: fn(),
    /// Around a call of `exec`, while [`watch_exec`] is on.
    pub exec: fn(Still, Exec),
    /// One of the others has panicked, or run out of memory.
    pub fault: fn(&(dyn Any + Send)),
}

pub(super) static CALLBACKS: OnceLock<&Callbacks> = OnceLock::new();

/// From Ruby 3.3, the handle of the postponed job.
static JOB: OnceLock<u32> = OnceLock::new();

/// Wraps every entry from Ruby: a panic ends the recording, not the program, and `errno` is kept.
#[inline]
pub fn guard<T>(work: impl FnOnce(&Callbacks) -> T) -> Option<T> {
    let callbacks = *CALLBACKS.get()?;
    let checked = AssertUnwindSafe(|| (work(callbacks), memory::check()).0);
    os::keeping_errno(|| panic::catch_unwind(checked).map_err(|panic| report(callbacks, panic)).ok())
}

/// As [`guard`], for an entry from the collector, however little stack that has left.
#[inline(always)]
pub(super) fn guard_collection(work: impl FnOnce(&Callbacks)) {
    access::with_room(|| _ = guard(work));
}

#[cold]
fn report(callbacks: &Callbacks, panic: Box<dyn Any + Send>) {
    let _ = panic::catch_unwind(AssertUnwindSafe(|| (callbacks.fault)(&*panic)));
    memory::recover();
}

/// As [`guard`], where Ruby may allocate but an exception has nowhere to go.
///
/// # Safety
/// This must be a Ruby thread, outside any collection and any internal hook.
#[inline]
pub(super) unsafe fn guard_safe_point<T>(work: impl FnOnce(&Callbacks, &mut SafePoint) -> Jumps<T>) -> Option<T> {
    // SAFETY: the caller's promise.
    let mut safe_point = unsafe { SafePoint::new(false) };
    guard(|callbacks| safe_point.ignoring_jumps(|safe_point| work(callbacks, safe_point)))?
}

/// The type of one hidden object that is never freed. The VM calls its mark function in every cycle and its
/// compact function in every compaction, so the recorder learns of both even when it has no hook. It is not
/// write-barrier protected, so minor cycles mark it too.
static SENTINEL: DataType = DataType {
    name: &b"heapreel\0"[0],
    mark: Some(on_mark),
    free: None,
    size: None,
    compact: Some(on_compact),
    rest: [0; 12],
};

/// Makes the sentinel, and registers the postponed job and the fork handler.
pub(super) fn register(safe_point: &mut SafePoint, vm: &Vm) -> Jumps<()> {
    // SAFETY: Ruby may allocate here. The VM calls an object's functions only if its pointer is not null.
    let handle = safe_point.protect(|| unsafe {
        let sentinel = api::rb_data_typed_object_wrap(api::FALSE, &raw const SENTINEL as usize, &SENTINEL);
        api::rb_gc_register_mark_object(sentinel);
        vm.optional.job_preregister.map(|register| register(0, on_job, 0))
    })?;
    if let Some(handle) = handle.filter(|&handle| handle != u32::MAX) {
        let _ = JOB.set(handle);
    }
    follow_forks();
    Ok(())
}

/// `Process.daemon` and C extensions fork without telling Ruby code, but not without the C library.
pub(super) fn follow_forks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| os::at_fork(on_fork));
}

/// Asks for [`Callbacks::job`] at the next safe point. It may be called anywhere, even in a signal handler.
pub fn request_job() {
    let Some(optional) = Vm::get().filter(|_| api::ruby_native_thread_p() != 0).map(|vm| &vm.optional) else { return };
    // SAFETY: both functions are safe to call at any time on a Ruby thread.
    unsafe {
        match (JOB.get(), optional.job_trigger, optional.job_register_one) {
            (Some(&handle), Some(trigger), _) => trigger(handle),
            (None, None, Some(register)) => drop(register(0, on_job, 0)),
            _ => {}
        }
    }
}

/// Switches [`Callbacks::exec`] on or off for this process.
pub fn watch_exec(vm: &'static Vm, is_on: bool) {
    vm.binary.iter().for_each(|binary| exec::watch(binary, is_on, on_exec));
}

fn on_exec(exec: Exec) {
    if let Some(vm) = Vm::get().filter(|_| api::ruby_native_thread_p() != 0 && !access::is_stack_nearly_full()) {
        // SAFETY: this is the Ruby thread that called `exec`, and nothing here allocates through Ruby.
        guard(|callbacks| (callbacks.exec)(unsafe { Still::new(vm) }, exec));
    }
}

extern "C" fn on_job(_: usize) {
    if !access::is_stack_nearly_full() {
        // SAFETY: the VM runs a postponed job at a safe point.
        unsafe { guard_safe_point(|callbacks, safe_point| (callbacks.job)(safe_point)) };
    }
}

extern "C" fn on_fork() {
    guard(|callbacks| (callbacks.forked)());
}

extern "C" fn on_mark(_: usize) {
    // Tools that follow references call mark functions too.
    if let Some(vm) = Vm::get().filter(|_| api::rb_during_gc() != 0) {
        // SAFETY: this is inside a collection.
        guard_collection(|callbacks| (callbacks.marking)(unsafe { Still::new(vm) }));
    }
}

extern "C" fn on_compact(_: usize) {
    if let Some(vm) = Vm::get() {
        // SAFETY: this is inside a collection.
        let still = unsafe { Still::new(vm) };
        guard_collection(|callbacks| (callbacks.compaction)(&Compaction { still, _private: () }));
    }
}
