//! Which of the VM's hooks are on and which methods are spliced, and what keeps any from being so.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};

use super::{faults, safe_points};
use crate::vm::Vm;
use crate::vm::access::{self, Jumps, SafePoint};
use crate::vm::hook_events::event;
use crate::vm::hooks::Hook;
use crate::vm::splice::{self, Spliced};

/// The events of each [`Hook`].
static EVENTS: [AtomicU32; Hook::ALL.len()] = [const { AtomicU32::new(0) }; Hook::ALL.len()];
/// The events of the hooks that should be on, and that the VM no longer calls.
static DROPPED: AtomicU32 = AtomicU32::new(0);
static SPLICED: AtomicU8 = AtomicU8::new(Spliced::None as u8);
/// A bit for each [`Loss`] that the observers have not been told of.
static LOSSES: AtomicU8 = AtomicU8::new(0);
/// One more than the [`Ban`], or 0.
static BAN: AtomicU8 = AtomicU8::new(0);
static RACTORS: AtomicBool = AtomicBool::new(false);
static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

/// Why no hook may be on any more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ban {
    Fault,
    RactorBug,
    Exit,
}

impl Ban {
    pub fn reason(self) -> &'static str {
        match self {
            Ban::Fault => "the recorder has stopped",
            Ban::RactorBug => {
                "a Ractor starts, and on this Ruby that can crash a process that has GC hooks \
                 (Ruby bug 18464; use 3.1.4, 3.2.3 or later)"
            }
            Ban::Exit => "Ruby is shutting down",
        }
    }
}

/// Events that were wanted and cannot be had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    /// From a near overflow of the machine stack up to the next cycle.
    AllocationsOnFullStack,
    AllocationsBesideRactors,
    CodeEventsOnFullStack,
    /// The layout of methods is not the expected one.
    Splice,
}

impl Loss {
    const ALL: [Loss; 4] =
        [Loss::AllocationsOnFullStack, Loss::AllocationsBesideRactors, Loss::CodeEventsOnFullStack, Loss::Splice];

    /// For the reel's readers.
    pub fn notice(self) -> &'static str {
        match self {
            Loss::AllocationsOnFullStack => {
                "the machine stack nearly overflowed, and from there to the next cycle allocations went unseen"
            }
            Loss::AllocationsBesideRactors => {
                "allocation sites and create probes end where a Ractor starts, as an allocation hook then crashes \
                 Ruby 3.4; Ruby 4.0 has them all"
            }
            Loss::CodeEventsOnFullStack => {
                "the machine stack nearly overflowed, and the probes near its end are left out, those of methods up to the \
                 next cycle"
            }
            Loss::Splice => "this Ruby's `require` is not built as heapreel expects, so the require probes cannot fire",
        }
    }

    fn note(self) {
        LOSSES.fetch_or(1 << self as u8, Relaxed);
    }

    /// Those that have been noted since the last call.
    pub fn take() -> impl Iterator<Item = Loss> {
        let noted = LOSSES.swap(0, Relaxed);
        Loss::ALL.into_iter().filter(move |&loss| noted >> loss as u8 & 1 == 1)
    }
}

/// Leaves on just the hooks for these events, as far as they are allowed, and puts back those that were dropped.
pub fn set_hooks(safe_point: &mut SafePoint, vm: &Vm, mut wanted: u32) -> Jumps<()> {
    if ban().is_some() {
        wanted = 0;
    }
    if wanted & event::NEWOBJ != 0 && ractors_started() && vm.version.allocation_hooks_crash_ractors() {
        wanted &= !event::NEWOBJ;
        Loss::AllocationsBesideRactors.note();
    }
    let dropped = if access::is_stack_nearly_full() { 0 } else { DROPPED.swap(0, Relaxed) };
    for hook in Hook::ALL {
        let (events, before) = (hook.events_for(wanted), &EVENTS[hook as usize]);
        if before.swap(events, Relaxed) != events || events & dropped != 0 {
            hook.set(safe_point, events).inspect_err(|_| before.store(0, Relaxed))?;
        }
    }
    Ok(())
}

/// Leaves just these methods spliced. Tells whether that has put stand-ins in place.
pub fn set_splice(safe_point: &mut SafePoint, vm: &'static Vm, wanted: Spliced) -> Jumps<bool> {
    let wanted = if ban().is_some() { Spliced::None } else { wanted };
    let before = SPLICED.swap(wanted as u8, Relaxed);
    // At exit no more code is loaded, and searching the heap for the methods would only take time.
    if before == wanted as u8 || is_shutting_down() {
        return Ok(false);
    }
    let is_proven = splice::set(safe_point, vm, wanted)?;
    if !is_proven {
        Loss::Splice.note();
    }
    Ok(is_proven && wanted as u8 > before)
}

/// A hook has not passed these events on, since the machine stack is nearly full. Those for allocations and for
/// calls have also taken themselves off.
pub fn note_skipped(events: u32) {
    if events == event::NEWOBJ { Loss::AllocationsOnFullStack } else { Loss::CodeEventsOnFullStack }.note();
    if events & (event::NEWOBJ | event::CALLS) != 0 {
        DROPPED.fetch_or(events, Relaxed);
        safe_points::request_at_next_marking();
    }
}

/// The VM calls none of the hooks any more. [`set_hooks`] adds them again, for the Ractor that is running.
pub fn note_all_dropped() {
    DROPPED.store(u32::MAX, Relaxed);
}

pub fn is_on(hook: Hook) -> bool {
    EVENTS[hook as usize].load(Relaxed) != 0
}

pub fn any_is_on() -> bool {
    Hook::ALL.into_iter().any(is_on)
}

/// From the next [`set_hooks`] on there are no hooks. The first reason stays.
pub fn set_ban(ban: Ban) {
    let _ = BAN.compare_exchange(0, ban as u8 + 1, Relaxed, Relaxed);
}

pub fn ban() -> Option<Ban> {
    [Ban::Fault, Ban::RactorBug, Ban::Exit].get(usize::from(BAN.load(Relaxed)).checked_sub(1)?).copied()
}

/// Why the recorder has stopped for good, if it has.
pub fn obstacle() -> Option<&'static str> {
    ban().or(faults::has_given_up().then_some(Ban::Fault)).map(Ban::reason)
}

/// Tells whether it is the first.
pub fn note_ractor_starts() -> bool {
    !RACTORS.swap(true, Relaxed)
}

/// Whether this is a Ruby 3 in which a second Ractor has been started.
#[inline]
pub fn ractors_started() -> bool {
    RACTORS.load(Relaxed)
}

/// Ruby has run its exit handlers, ended its other threads and removed every hook.
pub fn note_shutdown() {
    SHUTTING_DOWN.store(true, Relaxed);
    note_all_dropped();
}

pub fn is_shutting_down() -> bool {
    SHUTTING_DOWN.load(Relaxed)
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
