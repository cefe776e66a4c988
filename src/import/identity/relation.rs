//! Whether two dumps can be those of one process, the second taken after the first.

use rustc_hash::FxHashSet;

use super::NEW;
use super::caches::Caches;
use super::evidence::Evidence;
use super::matcher::Matcher;
use super::side::Side;
use crate::import::classes::Classes;
use crate::import::dump::flag;
use crate::reel::wire::kinds::Type;

/// Dumps of one process keep more than one in this many objects in place. It rejects addresses that agree by chance.
const STAYING_DIVISOR: usize = 1000;
/// So many objects must contradict an order, or one process. It rejects the few that the act of dumping makes or
/// hides, and slots that were reused by chance.
const LEAST_CONTRADICTIONS: usize = 8;
/// With so much young garbage in both dumps, no collection ran between them. It rejects what writing a dump leaves.
const LEAST_KEPT_GARBAGE: usize = 100;
/// Objects must have grown younger this many times as often as older. It rejects a cache whose old entries were
/// replaced by ones that look the same.
const YOUNGER_OVER_OLDER: usize = 10;
/// Moves are no compaction's if this many tenths of them end in a page that objects also left. A compaction empties
/// some pages into others, and only several in a row do both to a page.
const SHUFFLED_TENTHS: usize = 9;
/// The same if the dumps also seem to be the first of two processes.
const SHUFFLED_TENTHS_IF_APART: usize = 3;
/// Pages of this many address bits are the smallest of any Ruby.
const PAGE_BITS: u32 = 14;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Relation {
    /// Nothing speaks against it.
    #[default]
    InOrder,
    Backwards,
    /// They have almost no object in common.
    Strangers,
    /// They have a past in common and then part, as forked processes do.
    Siblings,
}

/// `compacted` tells whether `matcher` has followed moves, and `pinned` whether new pins prove a compaction.
pub fn find(evidence: &Evidence, matcher: &Matcher, compacted: bool, pinned: bool) -> Relation {
    let (before, now) = (evidence.before, evidence.now);
    let is_whole = !before.dump().is_partial() && !now.dump().is_partial();
    let stayed = matcher.pairs().filter(|&(old, new)| !evidence.has_moved(old, new)).count();
    let few_stayed = stayed * STAYING_DIVISOR < before.dump().objects().count();
    if if is_whole { few_stayed } else { classes(before).is_disjoint(&classes(now)) } {
        return Relation::Strangers;
    }
    let nothing_moved = !compacted && !pinned;
    let caches = if is_whole && !pinned { Caches::of(before, now) } else { Caches::default() };
    if nothing_moved && caches.dumped_apart {
        return Relation::Siblings;
    }

    let ages = Ages::of(evidence);
    let traces_recede = now.newest.is_some() && now.newest < before.newest && ages.older <= ages.younger;
    let heap_recedes = || {
        let shapes = |side: &Side| side.dump().contents.shapes.iter().map(|(id, _)| *id).max();
        // Ruby never forgets a shape.
        let has_fewer_shapes = shapes(now).is_some() && shapes(now) < shapes(before);
        let has_less_code = has_fewer_shapes || caches.only_dropped || only_loses_modules(before, now);
        has_less_code || ages.run_backwards(evidence) || only_loses(evidence)
    };
    if traces_recede || is_whole && now.newest <= before.newest && heap_recedes() {
        return Relation::Backwards;
    }

    let shuffled_tenths = if caches.dumped_apart { SHUFFLED_TENTHS_IF_APART } else { SHUFFLED_TENTHS };
    // Before Ruby 3.4 a compaction leaves traces with the wrong objects.
    let traces_hold = is_whole && (nothing_moved || now.dump().moves_traces() == Some(true));
    let have_parted = nothing_moved && caches.replaced
        || compacted && !pinned && moves_are_false(evidence, matcher, shuffled_tenths)
        || traces_hold && unborn(evidence, matcher) >= LEAST_CONTRADICTIONS;
    if have_parted { Relation::Siblings } else { Relation::InOrder }
}

/// The addresses of the classes that objects have. Those of String and its like never move.
fn classes(side: &Side) -> FxHashSet<u64> {
    side.dump().forms.iter().map(|form| form.class).filter(|&class| class != 0).collect()
}

/// Whether many names of classes and modules are gone, and none is new. Reloading code brings its names back.
fn only_loses_modules(before: &Side, now: &Side) -> bool {
    let [had, has]: [FxHashSet<&[u8]>; 2] =
        [before, now].map(|side| Classes::of(side.dump()).named().map(|(_, name)| name).collect());
    has.len() + LEAST_CONTRADICTIONS <= had.len() && has.is_subset(&had)
}

/// Whether no compaction can have made the moves that `matcher` found.
fn moves_are_false(evidence: &Evidence, matcher: &Matcher, tenths: usize) -> bool {
    let moves = || matcher.pairs().filter(|&(old, new)| evidence.has_moved(old, new));
    let trace = |old| evidence.before.dump().details(evidence.before.slot(old)).generation;
    let traced = || moves().filter(|&(old, _)| trace(old).is_some());
    // Before Ruby 3.4, an object that a compaction moves loses its trace.
    if evidence.now.dump().moves_traces() == Some(false) && traced().next().is_some() {
        return traced().filter(|&(old, new)| trace(old) == evidence.generation(new)).count() * 2 > traced().count();
    }
    let left: FxHashSet<u64> = moves().map(|(old, _)| evidence.before.slot(old).address >> PAGE_BITS).collect();
    let into_left = moves().filter(|&(_, new)| left.contains(&(evidence.now.slot(new).address >> PAGE_BITS)));
    into_left.count() * 10 >= moves().count() * tenths
}

/// Counts the objects whose trace says that the dump before must have had them, though it does not.
fn unborn(evidence: &Evidence, matcher: &Matcher) -> usize {
    let is_new = |&new: &u32| matcher.origins[new as usize] == NEW;
    let born = evidence.now.objects().filter(is_new).filter_map(|new| evidence.generation(new));
    born.filter(|&born| Some(born) < evidence.before.settled).count()
}

/// How the reachable objects that look the same in one slot have changed their generation.
#[derive(Default)]
struct Ages {
    older: usize,
    younger: usize,
    /// Those of `younger` that a program does not replace: classes, code and methods.
    stable_younger: usize,
}

impl Ages {
    fn of(evidence: &Evidence) -> Ages {
        let (before, now, mut ages) = (evidence.before, evidence.now, Ages::default());
        let has_flags = before.dump().contents.has_flags && now.dump().contents.has_flags;
        for (old, new) in
            before.dump().same_slots(now.dump()).filter(|&(old, new)| has_flags && looks_same(evidence, old, new))
        {
            let (a, b) = (before.slot(old), now.slot(new));
            if before.reachable[old as usize] && now.reachable[new as usize] && !b.is(flag::UNPROTECTED) {
                let younger = a.is(flag::OLD) && !b.is(flag::OLD);
                let is_stable =
                    || now.dump().form(b).ty == Type::CLASS || now.is_imemo(new, b"iseq") || now.is_imemo(new, b"ment");
                ages.older += usize::from(!a.is(flag::OLD) && b.is(flag::OLD));
                ages.younger += usize::from(younger);
                ages.stable_younger += usize::from(younger && is_stable());
            }
        }
        ages
    }

    /// Other objects than stable ones may have been replaced, so they count only if the heap has shrunk as well.
    fn run_backwards(&self, evidence: &Evidence) -> bool {
        let reachable = |side: &Side| side.objects().filter(|&index| side.reachable[index as usize]).count();
        let has_shrunk = reachable(evidence.now) + LEAST_CONTRADICTIONS <= reachable(evidence.before);
        self.younger >= LEAST_CONTRADICTIONS.max(self.older * YOUNGER_OVER_OLDER)
            && (self.stable_younger >= LEAST_CONTRADICTIONS || has_shrunk)
    }
}

/// Whether objects are gone though no collection ran, and none is new, not even the File that was dumped to.
fn only_loses(evidence: &Evidence) -> bool {
    let (before, now) = (evidence.before, evidence.now);
    let (mut stayed, mut garbage, mut revived) = (0, 0, 0);
    let same_object = |&(old, new): &(u32, u32)| {
        let (a, b) = (before.slot(old), now.slot(new));
        before.placed.kind(a) == now.placed.kind(b) && a.is(flag::OLD) == b.is(flag::OLD)
    };
    for (old, new) in before.dump().same_slots(now.dump()).filter(same_object) {
        let was_garbage = !before.reachable[old as usize] && !before.slot(old).is(flag::OLD);
        stayed += 1;
        garbage += usize::from(was_garbage && evidence.is_unchanged(old, new));
        revived += usize::from(was_garbage && now.reachable[new as usize]);
    }
    // With little garbage, it is enough that the earlier dump's File and its like have come back to life.
    stayed == now.objects().count()
        && stayed + LEAST_CONTRADICTIONS <= before.objects().count()
        && (garbage >= LEAST_KEPT_GARBAGE || revived > 0)
}

fn looks_same(evidence: &Evidence, old: u32, new: u32) -> bool {
    let (before, now) = (evidence.before, evidence.now);
    before.placed.kind(before.slot(old)) == now.placed.kind(now.slot(new))
        && evidence.is_unchanged(old, new)
        && before.dump().details(before.slot(old)).generation == evidence.generation(new)
}
