//! Pairs the objects of two dumps, from the surest evidence to the weakest.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::NEW;
use super::judge::Judge;
use super::side::Side;
use crate::import::classes::Classes;
use crate::import::dump::flag;
use crate::reel::wire::kinds::Type;

/// So many classes, pieces of code and interned strings in other slots prove a compaction, since
/// programs hardly ever replace these with equal ones.
const LANDMARKS: u64 = 16;
/// So many objects of one holder do not all look unchanged by chance.
const COMPANY: usize = 8;

pub struct Matcher<'a> {
    judge: &'a Judge<'a>,
    follows_moves: bool,
    pub origins: Vec<u32>,
    /// For each slot before, whether its object has been found.
    found: Vec<bool>,
    /// For each slot before, whether its address now has an object that looks the same.
    seems_to_stay: Vec<bool>,
    /// For each slot before, the last object walked that refers to it.
    holders: Vec<u32>,
    /// The pairs whose references are still to be compared.
    pending: VecDeque<(u32, u32)>,
    pub doubtful: u64,
}

impl<'a> Matcher<'a> {
    pub fn run(judge: &'a Judge<'a>, follows_moves: bool) -> Self {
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
            if judge.generation(new).is_some() {
                matcher.join(old, new);
            }
        }
        matcher.join_modules();
        matcher.walk();
        matcher.join_by_looks();
        if follows_moves {
            matcher.join_by_trace();
        }
        let is_left = |&(old, new): &(u32, u32)| !matcher.found[old as usize] && matcher.origins[new as usize] == NEW;
        matcher.doubtful += in_place().filter(is_left).count() as u64;
        matcher
    }

    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32)> {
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

    /// An object with another holder, whose slot looks as it did. In a busy heap many slots do so by chance,
    /// so it must be the only one that looks so, or be held with many others that have all stayed.
    fn join_by_looks(&mut self) {
        let (judge, now) = (self.judge, self.judge.now);
        let looks = |new: u32| (now.census.kind(now.slot(new)), now.prints[new as usize]);
        let earlier =
            |new: u32| Some(judge.candidates[new as usize]).filter(|&old| old != NEW && judge.is_unchanged(old, new));
        let left: Vec<u32> =
            now.dump().objects().map(|(new, _)| new as u32).filter(|&new| self.origins[new as usize] == NEW).collect();
        let mut counts = FxHashMap::<_, u32>::default();
        left.iter().for_each(|&new| *counts.entry(looks(new)).or_default() += 1);

        // Garbage that has not been swept has no holder to be found by.
        let mut likely: Vec<u32> =
            left.iter().copied().filter(|&new| counts[&looks(new)] == 1 || !now.reachable[new as usize]).collect();
        for holder in now.dump().objects().map(|(holder, _)| holder as u32) {
            let gained = || now.targets(holder).iter().copied().filter(|&new| self.origins[new as usize] == NEW);
            let stayed = gained().filter(|&new| earlier(new).is_some()).count();
            if stayed >= COMPANY && stayed * 2 >= gained().count() {
                likely.extend(gained());
            }
        }
        // Without roots there was no walk that could have found the holders.
        let is_rootless = [judge.before, now].iter().any(|side| side.targets(side.root()).is_empty());
        for new in if is_rootless { left } else { likely } {
            if let Some(old) = earlier(new).filter(|&old| self.join(old, new)) {
                self.doubtful += u64::from(judge.before.reachable[old as usize]);
                self.walk();
            }
        }
    }

    /// Pairs what a holder has lost with what it has gained: first those that look the same, in their
    /// order and by their traces if they have kept them, then those that are the only ones of their class.
    fn follow(&mut self, held_before: &[u32], held_now: &[u32]) {
        let judge = self.judge;
        for (by_trace, by_looks) in [(true, true), (false, true), (false, false)] {
            let keyed = |side: &Side, index: u32| {
                let slot = side.slot(index);
                let (kind, ty) = (side.census.kind(slot), side.dump().form(slot).ty);
                let class = if judge.kinds[kind as usize].nameless == 0 { kind } else { NEW - u32::from(ty.0) };
                let trace = by_trace.then(|| (slot.site, side.dump().details(slot).generation));
                ((class, trace, by_looks.then(|| side.prints[index as usize])), index)
            };
            let lost =
                held_before.iter().filter(|&&old| !self.found[old as usize] && !self.seems_to_stay[old as usize]);
            let mut lost: Vec<_> = lost.map(|&old| keyed(judge.before, old)).collect();
            if lost.is_empty() {
                return;
            }
            let gained = held_now
                .iter()
                .filter(|&&new| self.origins[new as usize] == NEW && judge.generation(new) <= judge.before.newest);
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

    pub fn shows_compaction(&self) -> bool {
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
            // While allocations are traced, no new object is without a trace.
            let was_traced = before.dump().details(before.slot(old)).generation.is_some();
            let lost_its_trace = was_traced && self.judge.generation(new).is_none() && now.newest > before.newest;
            moved += 1;
            landmarks += u64::from(is_code || form.ty == Type::CLASS || slot.is(flag::INTERNED) || lost_its_trace);
            landmarks += u64::from(is_proof) * LANDMARKS;
        }
        // A compaction leaves most of the VM's own objects in place; another process has none there.
        moved > 0 && stayed * 1000 >= moved && (has_pins || landmarks >= LANDMARKS)
    }
}
