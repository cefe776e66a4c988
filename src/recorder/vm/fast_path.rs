//! Keeps allocation on its fast path on Ruby 3.1 and 3.2.
//!
//! There, any GC hook sets a flag that sends every allocation the slow way, although only an allocation
//! hook needs that. Nothing else reads the flag, and from 3.3 on the VM sets it only for such a hook.
//! This does the same. The VM sets the flag afresh whenever any hook is added or removed.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::api::event;
use super::layout::Version;
use super::stats::Counter;
use super::{Vm, page};

/// The fields of the VM's `rb_objspace` that stand just before its pools.
#[repr(C)]
#[derive(Clone, Copy)]
struct Fields {
    flags: u32,
    hooked_events: u32,
    allocated: u64,
    next_object_id: usize,
}

/// The flag's bit, once it has been seen to flip alone as the first hook was added.
static FLAG: AtomicU32 = AtomicU32::new(0);

/// `None` unless they are there: the count of allocations among them must be the VM's own.
fn fields(vm: &Vm) -> Option<*mut Fields> {
    if !matches!(vm.version, Version(3, 1 | 2, _)) || vm.layout.first_bitmap != 64 {
        return None;
    }
    // SAFETY: in a page struct with that layout the third word points to the page's pool. The canary is
    // in the first pool, which lies inside `rb_objspace`, after these fields.
    unsafe {
        let fields = (*(page::meta_of(&vm.layout, vm.canary) as *const *mut Fields).add(2)).sub(1);
        (fields.read_volatile().allocated == vm.keys.counter(Counter::Allocated)).then_some(fields)
    }
}

/// Runs `change`, which adds or removes hooks, and then clears the flag if no hook needs it.
///
/// # Safety
/// No other Ractor may be running, since the flag shares its word with others.
pub unsafe fn keep(vm: &Vm, change: impl FnOnce()) {
    let Some(fields) = fields(vm) else { return change() };
    // SAFETY: the fields are where they were expected, and only this thread uses them now.
    unsafe {
        let before = fields.read_volatile();
        change();
        let after = fields.read_volatile();
        let flipped = before.flags ^ after.flags;
        if before.hooked_events == 0 && after.hooked_events != 0 && flipped.is_power_of_two() {
            FLAG.store(flipped & after.flags, Relaxed);
        }
        if after.hooked_events & event::NEWOBJ == 0 {
            (&raw mut (*fields).flags).write_volatile(after.flags & !FLAG.load(Relaxed));
        }
    }
}
