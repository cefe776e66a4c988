//! One page of a replayed heap, and a view of each of its slots.

use std::collections::BTreeMap;

use super::{Fate, KindId, SiteId};
use crate::reel::wire::bits;
use crate::reel::wire::pages::{Flag, Shape};

/// See [`Slot::progress`].
pub const PROGRESS_STEPS: usize = 128;

/// Counts a reel's pages from 0 in order of appearance, alike in every replay. A page that leaves
/// the heap and comes back gets a new id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageId(pub u64);

/// A set of a page's slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Set {
    /// Dead and awaiting a finalizer; not in [`Set::Objects`].
    Zombie,
    Old,
    Shady,
    /// Marked by the latest marking.
    Marked,
    /// Pinned in a compacting cycle, at its `end_mark` and `end_sweep`.
    Pinned,
    /// The slots that hold an object, garbage included.
    Objects,
    /// At `end_mark`, the objects that it left unmarked: these die in this cycle. Else empty.
    Garbage,
    /// Has survived a marking.
    Survivors,
    /// Is old or has been.
    Tenured,
    /// First seen when the heap was read afresh, and not marked since.
    Ageless,
    /// Born since the event before. Over a reel without gaps, each allocation is in it exactly once.
    Born,
    /// Became old for the first time since the event before.
    Promoted,
    /// Moved here since the event before.
    Moved,
    /// Lost its object since the event before; it may have a new one.
    Freed,
}

const SETS: usize = Set::Freed as usize + 1;

impl From<Flag> for Set {
    fn from(flag: Flag) -> Set {
        [Set::Zombie, Set::Old, Set::Shady, Set::Marked, Set::Pinned][flag as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Birth {
    /// It was there at the first event.
    Before,
    /// `GC.count` when it was allocated; for an import, the first dump that has it.
    Cycle(u32),
    /// First seen after a gap.
    Unknown,
}

impl Birth {
    const BEFORE: u32 = u32::MAX;
    const UNKNOWN: u32 = u32::MAX - 1;

    pub(super) fn pack(self) -> u32 {
        match self {
            Birth::Before => Self::BEFORE,
            Birth::Unknown => Self::UNKNOWN,
            Birth::Cycle(cycle) => cycle,
        }
    }
}

/// What happened in a slot since the event before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Unchanged,
    Born,
    /// Its object died or moved away, and the slot has no new one.
    Freed,
    Promoted,
    Moved,
    Pinned,
    /// There is no event before, or a gap since.
    Unknown,
}

/// All the callers of an allocation that was sampled for them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WholeStack {
    pub stack: SiteId,
    /// How many of the objects with a site it stands for.
    pub weight: u32,
    /// Of what its short stack allocated of its class between the two events around it, the share up to and with it.
    pub position: f32,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub id: PageId,
    pub shape: Shape,
    /// If false, no slot of the page differs in any way from the event before.
    pub changed: bool,
    /// The heap was read afresh at this event.
    pub(super) fresh: bool,
    sets: Box<[u64]>,
    pub(super) kinds: Box<[KindId]>,
    pub(super) births: Box<[u32]>,
    /// Each site's id plus 1; empty until the page has one.
    pub(super) sites: Vec<u32>,
    /// For each object with a site, as in [`Slot::progress`].
    progress: Vec<u8>,
    /// For the few objects that have one, by their slots.
    pub(super) whole_stacks: BTreeMap<usize, WholeStack>,
    /// Each object's note from the `FateTracker`; empty in a replay without fates.
    pub(super) notes: Vec<u64>,
    /// As in [`Slot::number`]; empty in a replay that is not numbered.
    pub(super) numbers: Vec<u64>,
}

/// All that stays with an object when it moves.
#[derive(Debug, Clone, Copy)]
pub(super) struct Identity {
    birth: u32,
    site: Option<(SiteId, u8)>,
    whole_stack: Option<WholeStack>,
    pub note: Option<u64>,
    number: Option<u64>,
    /// Whether it is in each of [`HISTORY`].
    history: [bool; HISTORY.len()],
}

/// The sets that depend on an object's past, which the file does not store.
const HISTORY: [Set; 3] = [Set::Survivors, Set::Tenured, Set::Ageless];

impl Page {
    pub(super) fn new(id: PageId, shape: Shape, with_notes: bool, with_numbers: bool) -> Page {
        let slots = shape.slots as usize;
        Page {
            id,
            shape,
            changed: true,
            fresh: false,
            sets: vec![0; SETS * shape.words()].into(),
            kinds: vec![KindId::FREE; slots].into(),
            births: vec![0; slots].into(),
            sites: Vec::new(),
            progress: Vec::new(),
            whole_stacks: BTreeMap::new(),
            notes: vec![0; if with_notes { slots } else { 0 }],
            numbers: vec![0; if with_numbers { slots } else { 0 }],
        }
    }

    /// Each slot's kind: [`KindId::FREE`], [`KindId::ZOMBIE`] or that of its object.
    #[inline]
    pub fn kinds(&self) -> &[KindId] {
        &self.kinds
    }

    /// A bit for each slot.
    #[inline]
    pub fn set(&self, set: Set) -> &[u64] {
        let words = self.shape.words();
        &self.sets[set as usize * words..][..words]
    }

    #[inline]
    pub(super) fn set_mut(&mut self, set: Set) -> &mut [u64] {
        let words = self.shape.words();
        &mut self.sets[set as usize * words..][..words]
    }

    pub fn count(&self, set: Set) -> usize {
        bits::count(self.set(set))
    }

    #[inline]
    pub fn slot(&self, index: usize) -> Slot<'_> {
        Slot { page: self, index }
    }

    /// The slots of a set, in address order.
    #[inline]
    pub fn slots_in(&self, set: Set) -> impl Iterator<Item = Slot<'_>> {
        bits::ones(self.set(set)).map(|index| self.slot(index))
    }

    /// The objects that were sampled for their whole stacks, garbage included.
    pub fn whole_stacks(&self) -> impl Iterator<Item = (Slot<'_>, WholeStack)> {
        self.whole_stacks.iter().map(|(&index, &whole)| (self.slot(index), whole))
    }

    /// Makes it look as it would at a reel's first event, but that its objects keep their sites.
    pub(super) fn forget_past(&mut self) {
        self.births.fill(Birth::Before.pack());
        for set in [Set::Born, Set::Promoted, Set::Moved, Set::Freed] {
            self.set_mut(set).fill(0);
        }
        (self.changed, self.fresh) = (true, true);
    }

    /// Takes the objects in word `word` of `gone` out of the page.
    pub(super) fn vacate(&mut self, word: usize, gone: u64) {
        let gone = gone & self.set(Set::Objects)[word];
        if gone == 0 {
            return;
        }
        for set in Set::Old as usize..Set::Freed as usize {
            self.sets[set * self.shape.words() + word] &= !gone;
        }
        self.set_mut(Set::Freed)[word] |= gone;
        for bit in bits::ones_of(gone) {
            self.kinds[word * 64 + bit] = KindId::FREE;
        }
        if self.whole_stacks.range(word * 64..word * 64 + 64).next().is_some() {
            bits::ones_of(gone).for_each(|bit| _ = self.whole_stacks.remove(&(word * 64 + bit)));
        }
        self.changed = true;
    }

    /// A site comes with the object's [`Slot::progress`].
    pub(super) fn set_site(&mut self, index: usize, site: Option<(SiteId, u8)>) {
        if site.is_some() || !self.sites.is_empty() {
            self.sites.resize(self.kinds.len(), 0);
            self.progress.resize(self.kinds.len(), 0);
            (self.sites[index], self.progress[index]) = site.map_or((0, 0), |(site, progress)| (site.0 + 1, progress));
        }
    }

    pub(super) fn identity(&self, index: usize) -> Identity {
        Identity {
            birth: self.births[index],
            site: self.slot(index).site().zip(self.slot(index).progress()),
            whole_stack: self.whole_stacks.get(&index).copied(),
            note: self.notes.get(index).copied(),
            number: self.numbers.get(index).copied(),
            history: HISTORY.map(|set| self.slot(index).is(set)),
        }
    }

    /// The file shows the object in slot `index` as new, but it is one that moved or outlived a gap:
    /// gives it back what was known of it.
    pub(super) fn recognize(&mut self, index: usize, identity: Identity) {
        self.births[index] = identity.birth;
        self.set_site(index, identity.site);
        self.whole_stacks.extend(identity.whole_stack.map(|whole| (index, whole)));
        if let Some(note) = identity.note {
            self.notes[index] = note;
        }
        if let Some(number) = identity.number {
            self.numbers[index] = number;
        }
        for (set, value) in HISTORY.into_iter().zip(identity.history) {
            bits::set(self.set_mut(set), index, value);
        }
        bits::set(self.set_mut(Set::Born), index, false);
    }
}

/// One slot. What it says of an object means something only if [`Slot::is`] in [`Set::Objects`].
#[derive(Debug, Clone, Copy)]
pub struct Slot<'a> {
    pub page: &'a Page,
    pub index: usize,
}

impl Slot<'_> {
    #[inline]
    pub fn is(self, set: Set) -> bool {
        bits::get(self.page.set(set), self.index)
    }

    pub fn address(self) -> u64 {
        self.page.shape.address_of(self.index)
    }

    #[inline]
    pub fn kind(self) -> KindId {
        self.page.kinds[self.index]
    }

    #[inline]
    pub fn birth(self) -> Birth {
        match self.page.births[self.index] {
            Birth::BEFORE => Birth::Before,
            Birth::UNKNOWN => Birth::Unknown,
            cycle => Birth::Cycle(cycle),
        }
    }

    /// Also meaningful for a slot without an object.
    #[inline]
    pub fn change(self) -> Change {
        const RANKED: [(Set, Change); 5] = [
            (Set::Moved, Change::Moved),
            (Set::Born, Change::Born),
            (Set::Freed, Change::Freed),
            (Set::Pinned, Change::Pinned),
            (Set::Promoted, Change::Promoted),
        ];
        if self.page.fresh {
            return Change::Unknown;
        }
        RANKED.into_iter().find(|&(set, _)| self.is(set)).map_or(Change::Unchanged, |(_, change)| change)
    }

    /// Needs [`super::Reel::play_with`].
    #[inline]
    pub fn fate(self) -> Fate {
        self.page.notes.get(self.index).map_or(Fate::Unknown, |&note| Fate::unpack(note))
    }

    /// The object has it for life, and in every replay; no other has. Needs [`super::Player::numbered`].
    #[inline]
    pub fn number(self) -> u64 {
        self.page.numbers[self.index]
    }

    /// The stack that allocated the object, if that was recorded.
    #[inline]
    pub fn site(self) -> Option<SiteId> {
        self.page.sites.get(self.index)?.checked_sub(1).map(SiteId)
    }

    /// For an object with a site, in which of [`PROGRESS_STEPS`] equal parts of the reel's allocations it was born.
    /// Sites are recorded in order, so this is finer than a cycle.
    #[inline]
    pub fn progress(self) -> Option<u8> {
        self.site().map(|_| self.page.progress[self.index])
    }
}
