//! A look is all that the browser knows of a slot: its entry in each legend, and what lies in it.
//! Many slots look alike, so a frame is a look's number for each pixel.
//!
//! Looks are numbered with a plain map and a list. That is done for each pixel that changes, and `IndexSet`
//! takes a quarter longer: 237 ns against 186, among 200,000 looks.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::occupant::{Death, Object, Occupant};
use crate::analysis::sites::Place;
use crate::film::PICKERS;
use crate::present::words::place;
use crate::reel::text::printable;
use crate::reel::wire::bytes::Put;
use crate::replay::{Birth, ClassId, FrameId, Reel};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SlotLook {
    /// The palette index for each picker of the plan; 0 for those that paint no slots.
    pub inks: [u8; PICKERS.len()],
    pub occupant: Occupant,
    /// The number of the set of highlights that light it.
    pub lights: u32,
}

/// Numbers looks in order of appearance. Number 0 is the background.
pub struct SlotLooks {
    all: Vec<SlotLook>,
    numbers: FxHashMap<SlotLook, u32>,
    /// Sets of highlights, by their numbers. The first is empty.
    pub lit_sets: IndexSet<Vec<usize>, FxBuildHasher>,
}

impl SlotLooks {
    pub fn new() -> SlotLooks {
        SlotLooks {
            all: vec![SlotLook::default()],
            numbers: FxHashMap::default(),
            lit_sets: [Vec::new()].into_iter().collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    #[inline]
    pub fn number_of_set(&mut self, highlights: &[usize]) -> u32 {
        if highlights.is_empty() {
            return 0;
        }
        self.lit_sets.get_index_of(highlights).unwrap_or_else(|| self.lit_sets.insert_full(highlights.to_vec()).0)
            as u32
    }

    /// The classes of the objects that any look has.
    pub fn classes<'a>(&'a self, reel: &'a Reel) -> impl Iterator<Item = ClassId> + 'a {
        self.all.iter().filter_map(|look| match look.occupant {
            Occupant::Object(object) => Some(reel.kinds.kind(object.kind).class),
            _ => None,
        })
    }

    /// `likely` are numbers to try before the table is asked.
    pub fn number(&mut self, look: SlotLook, likely: [u32; 2]) -> u32 {
        likely.into_iter().find(|&number| self.all[number as usize] == look).unwrap_or_else(|| {
            *self.numbers.entry(look).or_insert_with(|| {
                self.all.push(look);
                self.all.len() as u32 - 1
            })
        })
    }

    /// The words that the looks use, and the looks column by column: a word's number for class, type,
    /// birth, death and site, the cycle of the death, whether it is garbage, its lights, and an ink for each picker.
    pub fn encode(&self, reel: &Reel, pickers: usize) -> (Vec<String>, Vec<u8>) {
        let (mut used, mut out) = (IndexSet::<Fact, FxBuildHasher>::default(), Vec::new());
        for column in 0..5 {
            for look in &self.all {
                out.uint(facts(reel, look.occupant)[column].map_or(0, |fact| used.insert_full(fact).0 as u64 + 1));
            }
        }
        self.all.iter().for_each(|look| match look.occupant {
            Occupant::Object(Object { death: Death::Cycle(cycle), .. }) => out.uint(cycle.into()),
            _ => out.uint(0),
        });
        let is_garbage = |look: &SlotLook| matches!(look.occupant, Occupant::Object(Object { is_garbage: true, .. }));
        self.all.iter().for_each(|look| out.uint(is_garbage(look).into()));
        self.all.iter().for_each(|look| out.uint(look.lights.into()));
        for picker in 0..pickers {
            self.all.iter().for_each(|look| out.uint(look.inks[picker].into()));
        }
        let words = used.iter().map(|fact| printable(&fact.words(reel)).into_owned());
        ([String::new()].into_iter().chain(words).collect(), out)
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
        Occupant::Object(Object { kind, birth, death, line, .. }) => {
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
            (Fact::Death(Death::Cycle(dump)), true) => format!("not in dump {dump}"),
            (Fact::Death(Death::NotSeen), false) => "no marking finds it dead".into(),
            (Fact::Death(Death::NotSeen), true) => "still in the last dump".into(),
            (Fact::Death(Death::Untested), _) => "unknown: no marking came after its birth".into(),
            (Fact::Birth(Birth::Unknown) | Fact::Death(Death::Unknown), _) => "unknown".into(),
        }
    }
}
