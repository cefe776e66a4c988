//! What lies in a slot, as far as the viewer tells it.

use crate::replay::{Birth, Fate, FrameId, KindId, Reel, Set, Slot};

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
    pub line: Option<FrameId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Death {
    Cycle(u32),
    NotSeen,
    Unknown,
}

impl Occupant {
    pub fn of(reel: &Reel, slot: Slot, in_partial_dump: bool) -> Occupant {
        match slot.kind() {
            kind if slot.is(Set::Objects) => Occupant::Object(Object {
                kind,
                birth: slot.birth(),
                death: match slot.fate() {
                    Fate::DiesYoung(cycle) | Fate::DiesOld(cycle) => Death::Cycle(cycle),
                    Fate::Lives => Death::NotSeen,
                    Fate::Unknown => Death::Unknown,
                },
                line: slot.site().map(|site| reel.sites.top(site)),
            }),
            _ if in_partial_dump => Occupant::Unlisted,
            KindId::ZOMBIE => Occupant::Zombie,
            _ => Occupant::Nothing,
        }
    }
}
