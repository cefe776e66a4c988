//! What lies in a slot, as far as the viewer tells it.

use crate::paint::is_partial_dump;
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Fate, FrameId, Heap, KindId, Reel, Set, Slot};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Occupant {
    /// Also where there is no slot.
    #[default]
    Nothing,
    Zombie,
    /// A dump of only some objects says nothing of the slot.
    Unlisted,
    Object(Object),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object {
    pub kind: KindId,
    pub birth: Birth,
    pub death: Death,
    /// This event's marking has found it dead.
    pub is_garbage: bool,
    pub line: Option<FrameId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Death {
    Cycle(u32),
    NotSeen,
    /// No marking has looked at it.
    Untested,
    Unknown,
}

/// What an event tells of all its slots.
#[derive(Clone, Copy)]
pub struct Setting {
    in_partial_dump: bool,
    after_last_marking: bool,
}

impl Setting {
    pub fn of(reel: &Reel, heap: &Heap) -> Setting {
        let is_marking = |kind| matches!(kind, EventKind::EndMark | EventKind::Dump);
        let after_last_marking = !reel.moments[heap.index..].iter().any(|moment| is_marking(moment.kind));
        Setting { in_partial_dump: is_partial_dump(heap), after_last_marking }
    }
}

impl Occupant {
    pub fn of(reel: &Reel, slot: Slot, setting: Setting) -> Occupant {
        match slot.kind() {
            kind if slot.is(Set::Objects) => Occupant::Object(Object {
                kind,
                birth: slot.birth(),
                death: match slot.fate() {
                    Fate::DiesYoung(cycle) | Fate::DiesOld(cycle) => Death::Cycle(cycle),
                    Fate::Lives if setting.after_last_marking && !slot.is(Set::Survivors) => Death::Untested,
                    Fate::Lives => Death::NotSeen,
                    Fate::Unknown => Death::Unknown,
                },
                is_garbage: slot.is(Set::Garbage),
                line: slot.site().map(|site| reel.sites.top(site)),
            }),
            _ if setting.in_partial_dump => Occupant::Unlisted,
            KindId::ZOMBIE => Occupant::Zombie,
            _ => Occupant::Nothing,
        }
    }
}
