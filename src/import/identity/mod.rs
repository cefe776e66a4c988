//! Decides which objects of a dump are the same as in the dump before.
//!
//! An address alone does not: a slot is reused, and a compaction moves objects. Allocation tracing
//! settles it. Without it, the two reference graphs are walked side by side from their roots.

mod caches;
mod evidence;
mod matcher;
mod relation;
mod side;

use std::collections::BTreeSet;

use self::evidence::Evidence;
use self::matcher::Matcher;
pub use self::relation::Relation;
use self::side::Side;
use super::PlacedDump;
use super::classes::Kind;
use super::table::Table;

/// The origin of an object that the dump before did not have.
pub const NEW: u32 = u32::MAX;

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
    /// A moved object has lost its trace, as before Ruby 3.4.
    pub traces_lost: bool,
    pub relation: Relation,
    /// The dump before lacks objects.
    pub after_partial: bool,
}

pub fn pair(before: &PlacedDump, now: &PlacedDump, kinds: &Table<Kind>) -> Pairing {
    let (before, now) = rayon::join(|| Side::new(before), || Side::new(now));
    let evidence = Evidence::new(&before, &now, kinds);
    // Whether the heap was compacted shows only in a pairing that allows for moves. If it was not, those
    // "moves" were lookalikes, and the pairing is done again without them.
    let following = Matcher::run(&evidence, true);
    let pinned = evidence.has_new_pins();
    let compacted = following.shows_compaction(pinned);
    let lookalikes = following.pairs().filter(|&(old, new)| evidence.has_moved(old, new)).count() as u64;
    let matcher = if compacted { following } else { Matcher::run(&evidence, false) };

    let kind_of = |(old, new)| (before.placed.kind(before.slot(old)), now.placed.kind(now.slot(new)));
    let names_it = |&(old, new): &(u32, u32)| kinds[old as usize].nameless != 0 && kinds[new as usize].nameless == 0;
    let relation = relation::find(&evidence, &matcher, compacted, pinned);
    Pairing {
        renamed: matcher.pairs().map(kind_of).filter(names_it).collect(),
        compacted: compacted || pinned,
        moved: if compacted { lookalikes } else { 0 },
        untraced: now.newest.is_none() || before.newest.is_some() && !evidence.traces_last,
        doubtful: matcher.doubtful + if compacted { 0 } else { lookalikes },
        traces_lost: (compacted || pinned) && now.dump().moves_traces() == Some(false),
        relation,
        after_partial: before.dump().is_partial(),
        origins: matcher.origins,
    }
}
