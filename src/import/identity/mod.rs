//! Decides which objects of a dump are the same as in the dump before.
//!
//! An address alone does not: a slot is reused, and a compaction moves objects. Allocation tracing
//! settles it. Without it, the two reference graphs are walked side by side from their roots.

mod side;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use self::side::Side;
use super::Census;
use super::classes::{Classes, Kind};
use super::dump::flag;
use crate::reel::wire::kinds::Type;

/// The origin of an object that the dump before did not have.
pub const NEW: u32 = u32::MAX;

/// So many classes, pieces of code and interned strings in other slots prove a compaction, since
/// programs hardly ever replace these with equal ones.
const LANDMARKS: u64 = 16;

#[derive(Debug, Default)]
pub struct Pairing {
    /// For each slot, the index of the same object in the dump before, or [`NEW`].
    pub origins: Vec<u32>,
    /// Kinds whose class had no name in the dump before, each with the kind that it has now.
    pub renamed: BTreeSet<(u32, u32)>,
    pub compacted: bool,
    pub moved: u64,
    /// Allocations between the dumps were not traced.
    pub untraced: bool,
    /// The untraced objects for which the evidence points both ways.
    pub doubtful: u64,
    /// The later dump has only older objects.
    pub backwards: bool,
    /// The dumps seem to be of different processes.
    pub unrelated: bool,
    /// The dump before lacks objects.
    pub after_partial: bool,
}

pub fn pair(before: &Census, now: &Census, kinds: &[Kind]) -> Pairing {
    let (before, now) = rayon::join(|| Side::new(before), || Side::new(now));
    let judge = Judge::new(&before, &now, kinds);
    // Only following moves shows whether there were any.
    let following = Matcher::run(&judge, true);
    let compacted = following.shows_compaction();
    let lookalikes = following.pairs().filter(|&(old, new)| judge.has_moved(old, new)).count() as u64;
    let matcher = if compacted { following } else { Matcher::run(&judge, false) };

    let kind_of = |(old, new)| (before.census.kind(before.slot(old)), now.census.kind(now.slot(new)));
    let names_it = |&(old, new): &(u32, u32)| kinds[old as usize].nameless != 0 && kinds[new as usize].nameless == 0;
    let (objects, is_partial) = (before.dump().objects().count(), before.dump().is_partial());
    let stayed = matcher.pairs().filter(|&(old, new)| !judge.has_moved(old, new)).count();
    Pairing {
        renamed: matcher.pairs().map(kind_of).filter(names_it).collect(),
        compacted,
        moved: if compacted { lookalikes } else { 0 },
        untraced: now.newest.is_none() || before.newest.is_some() && !judge.traces_last,
        doubtful: matcher.doubtful + if compacted { 0 } else { lookalikes },
        backwards: now.newest.is_some() && now.newest < before.newest && stayed > 0,
        unrelated: stayed * 1000 < objects && !is_partial && !now.dump().is_partial(),
        after_partial: is_partial,
        origins: matcher.origins,
    }
}

/// Says what two records, one of each dump, can tell of each other.
struct Judge<'a> {
    before: &'a Side<'a>,
    now: &'a Side<'a>,
    kinds: &'a [Kind],
    /// For each slot now, the object that was at its address if it may be the same; else [`NEW`].
    candidates: Vec<u32>,
    /// The traces of the dump before were not cleared.
    traces_last: bool,
}

impl<'a> Judge<'a> {
    fn new(before: &'a Side<'a>, now: &'a Side<'a>, kinds: &'a [Kind]) -> Self {
        let mut candidates = vec![NEW; now.dump().slots().len()];
        let mut earlier = before.dump().objects().peekable();
        for (index, slot) in now.dump().objects() {
            while earlier.next_if(|(_, old)| old.address < slot.address).is_some() {}
            candidates[index] =
                earlier.next_if(|(_, old)| old.address == slot.address).map_or(NEW, |(old, _)| old as u32);
        }
        let generation = |slot| now.dump().details(slot).generation;
        let traces_last =
            now.dump().objects().any(|(_, slot)| generation(slot).is_some_and(|born| Some(born) <= before.newest));
        let mut judge = Judge { before, now, kinds, candidates: Vec::new(), traces_last };
        for (new, old) in candidates.iter_mut().enumerate() {
            if *old != NEW && !judge.may_be_same(*old, new as u32) {
                *old = NEW;
            }
        }
        judge.candidates = candidates;
        judge
    }

    /// Whether nothing rules it out.
    fn may_be_same(&self, old: u32, new: u32) -> bool {
        let (a, b) = (self.before.slot(old), self.now.slot(new));
        let (was, is) = (self.before.dump().details(a), self.now.dump().details(b));
        let (form_before, form_now) = (self.before.dump().form(a), self.now.dump().form(b));
        let kinds = [self.before.census.kind(a), self.now.census.kind(b)];
        let [name_before, name_now] = kinds.map(|kind| self.kinds[kind as usize].nameless == 0);
        let same_class = match (name_before, name_now) {
            (true, true) => kinds[0] == kinds[1],
            (false, false) => form_before.ty == form_now.ty,
            _ => form_before.ty == form_now.ty && form_before.class == form_now.class,
        };
        if !same_class {
            return false;
        }
        match (was.generation, is.generation) {
            (Some(_), Some(_)) => return was.generation == is.generation && a.site == b.site,
            (None, Some(_)) => return false,
            (Some(_), None) if self.traces_last => return false,
            _ => {}
        }
        let has_flags = self.before.dump().contents.has_flags && self.now.dump().contents.has_flags && form_now.whole;
        // An old object turns young only by losing its write barrier, which it never gets back.
        let grew_younger =
            has_flags && !b.is(flag::UNPROTECTED) && (a.is(flag::UNPROTECTED) || a.is(flag::OLD) && !b.is(flag::OLD));
        let thawed =
            a.is(flag::FROZEN) && (!b.is(flag::FROZEN) || was.text != is.text && was.text != 0 && is.text != 0);
        let revived = !self.before.reachable[old as usize] && self.now.reachable[new as usize];
        !(grew_younger || thawed && form_now.whole || revived && !self.now.dump().is_partial())
    }

    fn is_traced(&self, new: u32) -> bool {
        self.now.dump().details(self.now.slot(new)).generation.is_some()
    }

    fn is_unchanged(&self, old: u32, new: u32) -> bool {
        self.before.prints[old as usize] == self.now.prints[new as usize]
    }

    fn has_moved(&self, old: u32, new: u32) -> bool {
        self.before.slot(old).address != self.now.slot(new).address
    }

    /// Whether both are strings with different text. Unless it is a buffer that has long been there,
    /// a reused slot is far more likely than a change.
    fn is_rewritten(&self, old: u32, new: u32) -> bool {
        let (a, b) = (self.before.slot(old), self.now.slot(new));
        let (was, is) = (self.before.dump().details(a), self.now.dump().details(b));
        was.text != 0 && is.text != 0 && was.text != is.text && !(a.is(flag::OLD) && is.size > was.size)
    }
}

struct Matcher<'a> {
    judge: &'a Judge<'a>,
    follows_moves: bool,
    origins: Vec<u32>,
    /// For each slot before, whether its object has been found.
    found: Vec<bool>,
    /// For each slot before, whether its address now has an object that looks the same.
    seems_to_stay: Vec<bool>,
    /// For each slot before, the last object walked that refers to it.
    holders: Vec<u32>,
    /// The pairs whose references are still to be compared.
    pending: VecDeque<(u32, u32)>,
    doubtful: u64,
}

impl<'a> Matcher<'a> {
    fn run(judge: &'a Judge<'a>, follows_moves: bool) -> Self {
        let (before, now) = (judge.before, judge.now);
        let slots = before.dump().slots().len();
        let mut matcher = Matcher {
            judge,
            follows_moves,
            origins: vec![NEW; now.dump().slots().len()],
            found: vec![false; slots],
            seems_to_stay: vec![false; slots],
            holders: vec![NEW; slots],
            pending: VecDeque::from([(before.root(), now.root())]),
            doubtful: 0,
        };
        let in_place =
            || judge.candidates.iter().zip(0..).filter(|(old, _)| **old != NEW).map(|(old, new)| (*old, new));
        for (old, new) in in_place() {
            matcher.seems_to_stay[old as usize] = judge.is_unchanged(old, new);
            // A slot is freed only by a collection, which starts the next generation.
            if judge.is_traced(new) {
                matcher.join(old, new);
            }
        }
        matcher.join_modules();
        matcher.walk();
        for (old, new) in in_place() {
            if judge.is_unchanged(old, new) && matcher.join(old, new) {
                matcher.doubtful += u64::from(before.reachable[old as usize]);
                matcher.walk();
            }
        }
        if follows_moves {
            matcher.join_by_trace();
        }
        let is_left = |&(old, new): &(u32, u32)| !matcher.found[old as usize] && matcher.origins[new as usize] == NEW;
        matcher.doubtful += in_place().filter(is_left).count() as u64;
        matcher
    }

    fn pairs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.origins.iter().zip(0..).filter(|(old, _)| **old != NEW).map(|(old, new)| (*old, new))
    }

    /// Makes the two one object, unless either is taken.
    fn join(&mut self, old: u32, new: u32) -> bool {
        let is_free = !self.found[old as usize] && self.origins[new as usize] == NEW;
        if is_free {
            (self.found[old as usize], self.origins[new as usize]) = (true, old);
            self.pending.push_back((old, new));
        }
        is_free
    }

    /// Classes and modules are known by their names.
    fn join_modules(&mut self) {
        let [before, now] = [self.judge.before, self.judge.now].map(|side| {
            let mut by_name = FxHashMap::<_, Vec<u32>>::default();
            for (address, name) in Classes::of(side.dump()).named() {
                by_name.entry(name).or_default().extend(side.dump().find(address).map(|index| index as u32));
            }
            by_name
        });
        for (name, namesakes) in &now {
            if let (Some(&[old]), &[new]) = (before.get(name).map(Vec::as_slice), &namesakes[..])
                && (self.follows_moves || !self.judge.has_moved(old, new))
                && self.judge.may_be_same(old, new)
            {
                self.join(old, new);
            }
        }
    }

    /// An object that the same holder refers to at the same address is the same object.
    fn walk(&mut self) {
        let judge = self.judge;
        while let Some((holder_before, holder_now)) = self.pending.pop_front() {
            let (held_before, held_now) = (judge.before.targets(holder_before), judge.now.targets(holder_now));
            held_before.iter().for_each(|&old| self.holders[old as usize] = holder_before);
            for &new in held_now {
                let old = judge.candidates[new as usize];
                let is_held = old != NEW && self.holders[old as usize] == holder_before;
                if is_held && !self.found[old as usize] && !judge.is_rewritten(old, new) {
                    self.join(old, new);
                }
            }
            if self.follows_moves {
                self.follow(held_before, held_now);
            }
        }
    }

    /// Pairs what a holder has lost with what it has gained: first those that look the same, in their
    /// order, then those that are the only ones of their class.
    fn follow(&mut self, held_before: &[u32], held_now: &[u32]) {
        let judge = self.judge;
        for by_looks in [true, false] {
            let keyed = |side: &Side, index: u32| {
                let slot = side.slot(index);
                let (kind, ty) = (side.census.kind(slot), side.dump().form(slot).ty);
                let class = if judge.kinds[kind as usize].nameless == 0 { kind } else { NEW - u32::from(ty.0) };
                let generation = side.dump().details(slot).generation;
                ((class, slot.site, generation, if by_looks { side.prints[index as usize] } else { 0 }), index)
            };
            let lost =
                held_before.iter().filter(|&&old| !self.found[old as usize] && !self.seems_to_stay[old as usize]);
            let mut lost: Vec<_> = lost.map(|&old| keyed(judge.before, old)).collect();
            if lost.is_empty() {
                return;
            }
            let gained = held_now.iter().filter(|&&new| self.origins[new as usize] == NEW);
            let mut gained: Vec<_> = gained.map(|&new| keyed(judge.now, new)).collect();
            for list in [&mut lost, &mut gained] {
                list.sort_by_key(|(key, _)| *key);
                list.dedup();
            }
            for gained in gained.chunk_by(|a, b| a.0 == b.0) {
                let lost = &lost[lost.partition_point(|(key, _)| *key < gained[0].0)..];
                let lost = &lost[..lost.partition_point(|(key, _)| *key == gained[0].0)];
                for (&(_, old), &(_, new)) in lost.iter().zip(gained) {
                    let is_plain = by_looks || (lost.len(), gained.len()) == (1, 1) && !judge.is_rewritten(old, new);
                    if is_plain && judge.may_be_same(old, new) {
                        self.join(old, new);
                    }
                }
            }
        }
    }

    /// An object that was allocated before the earlier dump was in it. It is one of those of its
    /// class, site and generation that are missing.
    fn join_by_trace(&mut self) {
        let judge = self.judge;
        let key = |side: &Side, index: u32| {
            let slot = side.slot(index);
            let generation = side.dump().details(slot).generation?;
            Some((side.census.kind(slot), slot.site, generation))
        };
        let mut missing = FxHashMap::<_, Vec<u32>>::default();
        for old in judge.before.dump().objects().map(|(old, _)| old as u32).filter(|&old| !self.found[old as usize]) {
            if let Some(key) = key(judge.before, old).filter(|_| judge.before.reachable[old as usize]) {
                missing.entry(key).or_default().push(old);
            }
        }
        for new in judge.now.dump().objects().map(|(new, _)| new as u32) {
            // One of the newest generation may as well have been allocated just after the dump.
            if self.origins[new as usize] == NEW
                && let Some(key) = key(judge.now, new).filter(|key| Some(key.2) < judge.before.newest)
                && let Some(old) = missing.get_mut(&key).and_then(Vec::pop)
            {
                self.join(old, new);
                self.walk();
            }
        }
    }

    fn shows_compaction(&self) -> bool {
        let (before, now) = (self.judge.before, self.judge.now);
        // From Ruby 3.1 on, only a compaction pins objects, until the next major collection.
        let has_pins =
            now.dump().contents.has_superclasses && now.dump().slots().iter().any(|slot| slot.is(flag::PINNED));
        let (mut moved, mut landmarks, mut stayed) = (0, 0, 0);
        for (old, new) in self.pairs() {
            if !self.judge.has_moved(old, new) {
                stayed += 1;
                continue;
            }
            let (slot, dump) = (now.slot(new), now.dump());
            let form = dump.form(slot);
            let is_code = form.imemo_type.is_some_and(|id| dump.imemo_types[id as usize] == b"iseq");
            let is_proof = dump.details(slot).generation.is_some_and(|born| Some(born) < before.newest);
            moved += 1;
            landmarks += u64::from(is_code || form.ty == Type::CLASS || slot.is(flag::INTERNED));
            landmarks += u64::from(is_proof) * LANDMARKS;
        }
        // A compaction leaves most of the VM's own objects in place; another process has none there.
        moved > 0 && stayed * 1000 >= moved && (has_pins || landmarks >= LANDMARKS)
    }
}
