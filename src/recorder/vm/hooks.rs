//! The C functions that the VM has as hooks.
//!
//! They are added with `rb_add_event_hook2`, not as TracePoints, which the program could switch off.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Vm;
use super::access::{self, Jumps, SafePoint, Still};
use super::api::{self, Raw, TraceArg};
use super::callbacks::{CALLBACKS, guard, guard_collection};
use super::hook_events::{CodeHook, GcHook, event};
use super::object::Object;

/// Each has events of its own, so that switching one makes no other miss an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Gc,
    Allocation,
    Free,
    Calls,
    /// Raising and compiling.
    OtherCode,
}

impl Hook {
    pub const ALL: [Hook; 5] = [Hook::Gc, Hook::Allocation, Hook::Free, Hook::Calls, Hook::OtherCode];

    /// The events that it must have to serve those of `wanted` that are its own.
    pub fn events_for(self, wanted: u32) -> u32 {
        match self {
            Hook::Gc if wanted & event::GC != 0 => event::GC,
            Hook::Gc => 0,
            Hook::Allocation => wanted & event::NEWOBJ,
            Hook::Free => wanted & event::FREEOBJ,
            Hook::Calls => wanted & event::CALLS,
            Hook::OtherCode => wanted & event::CODE & !event::CALLS,
        }
    }

    fn function(self) -> api::Hook {
        [on_gc, on_allocation, on_free, on_call, on_code][self as usize]
    }

    /// Makes the VM call it for just these events, in the running Ractor.
    pub fn set(self, safe_point: &mut SafePoint, events: u32) -> Jumps<()> {
        // SAFETY: Ruby may allocate here, and the function has the type that the flags announce.
        safe_point.protect(|| unsafe {
            api::rb_remove_event_hook(self.function());
            if events != 0 {
                api::rb_add_event_hook2(self.function(), events, api::FALSE, api::RAW_HOOK);
            }
        })
    }
}

/// Whether the VM still acts on hooks that have been removed, as it does while any thread is inside a
/// TracePoint's block. Only Ruby 3.1 and 3.2 tell. Asking sets the VM's event flags afresh.
pub fn is_removal_deferred(safe_point: &mut SafePoint, vm: &Vm) -> Jumps<bool> {
    /// An internal event that no Ruby fires any more.
    const UNUSED: u32 = 0x4_0000;
    extern "C" fn nothing(_: Raw, _: &TraceArg) {}
    let Some(flags) = vm.optional.event_flags else { return Ok(false) };
    // SAFETY: as in `Hook::set`.
    safe_point.protect(|| unsafe {
        api::rb_add_event_hook2(nothing, UNUSED, api::FALSE, api::RAW_HOOK);
        api::rb_remove_event_hook(nothing);
        flags.load(Relaxed) & UNUSED != 0
    })
}

/// Whether the VM's event flags have any event of the collector or the allocator. Only Ruby 3.1 and 3.2 tell.
pub fn has_internal_flags(vm: &Vm) -> bool {
    vm.optional.event_flags.is_some_and(|flags| flags.load(Relaxed) & (event::GC | event::NEWOBJ | event::FREEOBJ) != 0)
}

/// How many allocations the hook has seen, and the number of the next one to pass on.
static SEEN: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicU64 = AtomicU64::new(0);

pub fn allocations_seen() -> u64 {
    SEEN.load(Relaxed)
}

/// Lets the allocations before this one go by at the least cost.
#[inline]
pub fn skip_to_allocation(number: u64) {
    WANTED.store(number, Relaxed);
}

extern "C" fn on_gc(_: Raw, event: &TraceArg) {
    if let Some(vm) = Vm::get() {
        // SAFETY: this is the GC hook.
        guard_collection(|callbacks| (callbacks.gc)(&unsafe { GcHook::new(vm, api::rb_tracearg_event_flag(event)) }));
    }
}

#[cold]
fn skip(events: u32) {
    CALLBACKS.get().inspect(|callbacks| (callbacks.skipped)(events));
}

/// For a hook that can fire at any depth of a recursion in C. If the machine stack overflows on the VM's way to
/// it, the VM hangs on its own lock, or that fiber's TracePoints never fire again. So it takes itself off first.
#[cold]
fn take_off(hook: api::Hook, events: u32) {
    // SAFETY: inside a hook this only marks it, and the VM unlinks it afterwards.
    unsafe { api::rb_remove_event_hook(hook) };
    skip(events);
}

/// The VM calls this for each new object, one Ractor at a time.
extern "C" fn on_allocation(_: Raw, event: &TraceArg) {
    if access::is_stack_nearly_full() {
        return take_off(on_allocation, event::NEWOBJ);
    }
    let number = SEEN.load(Relaxed) + 1;
    SEEN.store(number, Relaxed);
    if number >= WANTED.load(Relaxed) {
        pass_allocation_on(event, number);
    }
}

#[inline(never)]
fn pass_allocation_on(event: &TraceArg, number: u64) {
    guard(|callbacks| {
        // SAFETY: this is an internal hook, and its event has an object.
        let object = unsafe { Object::new(Still::new(Vm::get()?), api::rb_tracearg_object(event)) };
        object.map(|object| (callbacks.allocation)(object, number))
    });
}

extern "C" fn on_free(_: Raw, _: &TraceArg) {
    // SAFETY: this is an internal hook.
    guard_collection(|callbacks| _ = Vm::get().map(|vm| (callbacks.free)(unsafe { Still::new(vm) })));
}

extern "C" fn on_call(_: Raw, event: &TraceArg) {
    if access::is_stack_nearly_full() { take_off(on_call, event::CALLS) } else { pass_code_event_on(event) }
}

extern "C" fn on_code(_: Raw, event: &TraceArg) {
    if access::is_stack_nearly_full() { skip(api::rb_tracearg_event_flag(event)) } else { pass_code_event_on(event) }
}

#[inline(never)]
fn pass_code_event_on(event: &TraceArg) {
    // SAFETY: this is no internal hook. A jump goes no further, and the VM restores `$!` after any such hook.
    guard(|callbacks| _ = (callbacks.code)(&mut unsafe { SafePoint::new(false) }, &CodeHook(event)));
}
