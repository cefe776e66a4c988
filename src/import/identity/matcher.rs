//! Pairs the objects of two dumps, from the surest evidence to the weakest.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::NEW;
use super::evidence::Evidence;
use super::side::Side;
use crate::import::classes::Classes;
use crate::import::dump::flag;

/// Named classes, compiled code and interned strings are stable: programs hardly ever replace one with an equal
/// one. So if this many of them are found in other slots, the heap was compacted.
const LEAST_STABLE_MOVED: u64 = 16;
/// One slot may look unchanged by chance, because a similar object has taken it. This many with one
/// holder do not.
const LEAST_UNCHANGED_SIBLINGS: usize = 8;

/// What two objects must share, beside their class, to be taken for one that moved.
struct Round {
    /// The allocation site and the generation.
    by_trace: bool,
    by_fingerprint: bool,
}

/// The strictest first. The last pairs an object only if it is the one of its class on each side.
const ROUNDS: [Round; 3] = [
    Round { by_trace: true, by_fingerprint: true },
    Round { by_trace: false, by_fingerprint: true },
    Round { by_trace: false, by_fingerprint: false },
];

pub struct Matcher<'a> {
    evidence: &'a Evidence<'a>,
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
    pub fn run(evidence: &'a Evidence<'a>, follows_moves: bool) -> Self {
        let (before, now) = (evidence.before, evidence.now);
        let slots = before.dump().slots().len();
        let mut matcher = Matcher {
            evidence,
            follows_moves,
            origins: vec![NEW; now.dump().slots().len()],
            found: vec![false; slots],
            seems_to_stay: vec![false; slots],
            holders: vec![NEW; slots],
            pending: VecDeque::from([(before.root(), now.root())]),
            doubtful: 0,
        };
        for (old, new) in evidence.in_place() {
            matcher.seems_to_stay[old as usize] = evidence.is_unchanged(old, new);
            // A traced candidate has the generation that it had before. Its slot cannot have been reused, since
            // that takes a collection, after which new objects have a later generation.
            if evidence.generation(new).is_some() {
                matcher.join(old, new);
            }
        }
        matcher.join_modules();
        matcher.walk();
        matcher.join_by_fingerprint();
        if follows_moves {
            matcher.join_by_trace();
        }
        let is_left = |&(old, new): &(u32, u32)| !matcher.found[old as usize] && matcher.origins[new as usize] == NEW;
        matcher.doubtful += evidence.in_place().filter(is_left).count() as u64;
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
        let [before, now] = [self.evidence.before, self.evidence.now].map(|side| {
            let mut by_name = FxHashMap::<_, Vec<u32>>::default();
            for (address, name) in Classes::of(side.dump()).named() {
                by_name.entry(name).or_default().extend(side.dump().find(address).map(|index| index as u32));
            }
            by_name
        });
        for (name, namesakes) in &now {
            if let (Some(&[old]), &[new]) = (before.get(name).map(Vec::as_slice), &namesakes[..])
                && (self.follows_moves || !self.evidence.has_moved(old, new))
                && self.evidence.may_be_same(old, new)
            {
                self.join(old, new);
            }
        }
    }

    /// An object that the same holder refers to at the same address is the same object.
    fn walk(&mut self) {
        let evidence = self.evidence;
        while let Some((holder_before, holder_now)) = self.pending.pop_front() {
            let (held_before, held_now) = (evidence.before.targets(holder_before), evidence.now.targets(holder_now));
            held_before.iter().for_each(|&old| self.holders[old as usize] = holder_before);
            for &new in held_now {
                let old = evidence.candidates[new as usize];
                let is_held = old != NEW && self.holders[old as usize] == holder_before;
                if is_held && !self.found[old as usize] && !evidence.is_rewritten(old, new) {
                    self.join(old, new);
                }
            }
            if self.follows_moves {
                self.follow(held_before, held_now);
            }
        }
    }

    /// Pairs objects that the walk missed because their holder changed, if the slot has the same fingerprint
    /// as before. In a busy heap many reused slots have that by chance, so one of two things must also hold:
    /// no other unpaired object has this class and fingerprint, or at least half of its holder's unpaired
    /// objects are unchanged too.
    fn join_by_fingerprint(&mut self) {
        let (evidence, now) = (self.evidence, self.evidence.now);
        let appearance = |new: u32| (now.placed.kind(now.slot(new)), now.fingerprints[new as usize]);
        let earlier = |new: u32| {
            Some(evidence.candidates[new as usize]).filter(|&old| old != NEW && evidence.is_unchanged(old, new))
        };
        let left: Vec<u32> =
            now.dump().objects().map(|(new, _)| new as u32).filter(|&new| self.origins[new as usize] == NEW).collect();
        let mut counts = FxHashMap::<_, u32>::default();
        left.iter().for_each(|&new| *counts.entry(appearance(new)).or_default() += 1);

        // Garbage that has not been swept has no holder to be found by.
        let mut likely: Vec<u32> =
            left.iter().copied().filter(|&new| counts[&appearance(new)] == 1 || !now.reachable[new as usize]).collect();
        for holder in now.dump().objects().map(|(holder, _)| holder as u32) {
            let gained = || now.targets(holder).iter().copied().filter(|&new| self.origins[new as usize] == NEW);
            let stayed = gained().filter(|&new| earlier(new).is_some()).count();
            if stayed >= LEAST_UNCHANGED_SIBLINGS && stayed * 2 >= gained().count() {
                likely.extend(gained());
            }
        }
        // Without roots there was no walk that could have found the holders.
        let is_rootless = [evidence.before, now].iter().any(|side| side.targets(side.root()).is_empty());
        for new in if is_rootless { left } else { likely } {
            if let Some(old) = earlier(new).filter(|&old| self.join(old, new)) {
                self.doubtful += u64::from(evidence.before.reachable[old as usize]);
                self.walk();
            }
        }
    }

    /// Finds moved objects, by pairing the references that a holder has lost with those that it has gained.
    /// Objects of one class that agree in all that a round compares are paired in their order.
    fn follow(&mut self, held_before: &[u32], held_now: &[u32]) {
        let evidence = self.evidence;
        for Round { by_trace, by_fingerprint } in ROUNDS {
            let keyed = |side: &Side, index: u32| {
                let slot = side.slot(index);
                let (kind, ty) = (side.placed.kind(slot), side.dump().form(slot).ty);
                let class = if evidence.kinds[kind as usize].nameless == 0 { kind } else { NEW - u32::from(ty.0) };
                let trace = by_trace.then(|| (slot.site, side.dump().details(slot).generation));
                ((class, trace, by_fingerprint.then(|| side.fingerprints[index as usize])), index)
            };
            let lost =
                held_before.iter().filter(|&&old| !self.found[old as usize] && !self.seems_to_stay[old as usize]);
            let mut lost: Vec<_> = lost.map(|&old| keyed(evidence.before, old)).collect();
            if lost.is_empty() {
                return;
            }
            let gained = held_now.iter().filter(|&&new| {
                self.origins[new as usize] == NEW && evidence.generation(new) <= evidence.before.newest
            });
            let mut gained: Vec<_> = gained.map(|&new| keyed(evidence.now, new)).collect();
            for list in [&mut lost, &mut gained] {
                list.sort_by_key(|(key, _)| *key);
                list.dedup();
            }
            for gained in gained.chunk_by(|a, b| a.0 == b.0) {
                let lost = &lost[lost.partition_point(|(key, _)| *key < gained[0].0)..];
                let lost = &lost[..lost.partition_point(|(key, _)| *key == gained[0].0)];
                for (&(_, old), &(_, new)) in lost.iter().zip(gained) {
                    let is_plain =
                        by_fingerprint || (lost.len(), gained.len()) == (1, 1) && !evidence.is_rewritten(old, new);
                    if is_plain && evidence.may_be_same(old, new) {
                        self.join(old, new);
                    }
                }
            }
        }
    }

    /// An object whose generation is older than the earlier dump must have been in that dump. If it is still
    /// unpaired, it is paired with any unpaired object there that has its class, site and generation.
    fn join_by_trace(&mut self) {
        let evidence = self.evidence;
        let key = |side: &Side, index: u32| {
            let slot = side.slot(index);
            let generation = side.dump().details(slot).generation?;
            Some((side.placed.kind(slot), slot.site, generation))
        };
        let mut missing = FxHashMap::<_, Vec<u32>>::default();
        for old in evidence.before.dump().objects().map(|(old, _)| old as u32).filter(|&old| !self.found[old as usize])
        {
            if let Some(key) = key(evidence.before, old).filter(|_| evidence.before.reachable[old as usize]) {
                missing.entry(key).or_default().push(old);
            }
        }
        for new in evidence.now.dump().objects().map(|(new, _)| new as u32) {
            // One of the newest generation may as well have been allocated just after the dump.
            if self.origins[new as usize] == NEW
                && let Some(key) = key(evidence.now, new).filter(|key| Some(key.2) < evidence.before.settled)
                && let Some(old) = missing.get_mut(&key).and_then(Vec::pop)
            {
                self.join(old, new);
                self.walk();
            }
        }
    }

    pub fn shows_compaction(&self, has_pins: bool) -> bool {
        let (before, now) = (self.evidence.before, self.evidence.now);
        let named: FxHashSet<u64> = Classes::of(now.dump()).named().map(|(address, _)| address).collect();
        let (mut moved, mut stable_moved, mut stayed) = (0, 0, 0);
        for (old, new) in self.pairs() {
            if !self.evidence.has_moved(old, new) {
                stayed += 1;
                continue;
            }
            let (slot, dump) = (now.slot(new), now.dump());
            let is_code = now.is_imemo(new, b"iseq");
            let is_proof = dump.details(slot).generation.is_some_and(|born| Some(born) < before.settled);
            // While allocations are traced, no new object is without a trace.
            let was_traced = before.dump().details(before.slot(old)).generation.is_some();
            let lost_its_trace = was_traced && self.evidence.generation(new).is_none() && now.newest > before.newest;
            moved += 1;
            stable_moved +=
                u64::from(is_code || named.contains(&slot.address) || slot.is(flag::INTERNED) || lost_its_trace);
            stable_moved += u64::from(is_proof) * LEAST_STABLE_MOVED;
        }
        // A compaction leaves most of the VM's own objects in place; another process has none there.
        moved > 0 && stayed * 1000 >= moved && (has_pins || stable_moved >= LEAST_STABLE_MOVED)
    }
}
