//! A look is all that the page knows of a slot: its entry in each legend, and what lies in it.
//! Many slots look alike, so a frame is a look's number for each pixel.

use rustc_hash::FxHashMap;

use super::lights::Light;
use crate::analysis::sites::Place;
use crate::film::PICKERS;
use crate::present::words::place;
use crate::reel::text::printable;
use crate::reel::wire::bytes::Put;
use crate::replay::{Birth, ClassId, Fate, FrameId, KindId, Reel, Set, Slot};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Look {
    /// The palette index for each picker of the take.
    pub inks: [u8; PICKERS.len()],
    pub occupant: Occupant,
}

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

/// Numbers looks in order of appearance. Number 0 is the background.
pub struct Looks {
    all: Vec<Look>,
    numbers: FxHashMap<Look, u32>,
}

impl Looks {
    pub fn new() -> Looks {
        Looks { all: vec![Look::default()], numbers: FxHashMap::default() }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// `likely` are numbers to try before the table is asked.
    pub fn number(&mut self, look: Look, likely: [u32; 2]) -> u32 {
        likely.into_iter().find(|&number| self.all[number as usize] == look).unwrap_or_else(|| {
            *self.numbers.entry(look).or_insert_with(|| {
                self.all.push(look);
                self.all.len() as u32 - 1
            })
        })
    }

    /// The words that the looks use, and the looks column by column: a word's number for class, type,
    /// birth, death and site, a bit for each of `lights`, and an ink for each picker.
    pub fn encode(&self, reel: &Reel, lights: &[Option<Light>], pickers: usize) -> (Vec<String>, Vec<u8>) {
        let (mut words, mut numbers, mut out) = (vec![String::new()], FxHashMap::default(), Vec::new());
        for column in 0..5 {
            for look in &self.all {
                out.uint(facts(reel, look.occupant)[column].map_or(0, |fact| {
                    *numbers.entry(fact).or_insert_with(|| {
                        words.push(printable(&fact.words(reel)).into_owned());
                        words.len() as u64 - 1
                    })
                }));
            }
        }
        for look in &self.all {
            let lit = |light: &Option<Light>| light.as_ref().is_some_and(|light| light.falls_on(reel, look.occupant));
            out.uint(lights.iter().enumerate().map(|(bit, light)| u64::from(lit(light)) << bit).sum());
        }
        for picker in 0..pickers {
            self.all.iter().for_each(|look| out.uint(look.inks[picker].into()));
        }
        (words, out)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    Plain(&'static str),
    Class(ClassId),
    Birth(Birth),
    Death(Death),
    Site(FrameId),
}

fn facts(reel: &Reel, occupant: Occupant) -> [Option<Fact>; 5] {
    let only = |words| [None, Some(Fact::Plain(words)), None, None, None];
    match occupant {
        Occupant::Nothing => only("Empty slot"),
        Occupant::Zombie => only("Dead, and awaiting its finalizer"),
        Occupant::Unlisted => only("Not listed in this dump"),
        Occupant::Object(Object { kind, birth, death, line }) => {
            let kind = reel.kinds.kind(kind);
            let (class, ty) = (Fact::Class(kind.class), Fact::Plain(kind.ty.name()));
            [Some(class), Some(ty), Some(Fact::Birth(birth)), Some(Fact::Death(death)), line.map(Fact::Site)]
        }
    }
}

impl Fact {
    fn words(self, reel: &Reel) -> String {
        match (self, reel.is_import()) {
            (Fact::Plain(words), _) => words.into(),
            (Fact::Class(class), _) => reel.kinds.class(class).name.clone(),
            (Fact::Site(line), _) => place(&Place::of(reel, line)),
            (Fact::Birth(Birth::Before), false) => "before the reel".into(),
            (Fact::Birth(Birth::Before), true) => "before the first dump".into(),
            (Fact::Birth(Birth::Cycle(cycle)), false) => format!("cycle {cycle}"),
            (Fact::Birth(Birth::Cycle(dump)), true) => format!("first seen in dump {dump}"),
            (Fact::Death(Death::Cycle(cycle)), false) => format!("found dead in cycle {cycle}"),
            (Fact::Death(Death::Cycle(dump)), true) => format!("gone in dump {dump}"),
            (Fact::Death(Death::NotSeen), false) => "no marking finds it dead".into(),
            (Fact::Death(Death::NotSeen), true) => "still in the last dump".into(),
            (Fact::Birth(Birth::Unknown) | Fact::Death(Death::Unknown), _) => "unknown".into(),
        }
    }
}
