//! Counts the heap's objects by class.

use std::fmt::Write;

use crate::classes::Classes;
use crate::hash::WordMap;
use crate::scan::{FREE, PageSource, ZOMBIE};
use crate::vm::listing::Pages;
use crate::wire::bits::{self, MAX_WORDS};
use crate::wire::pages::Flag;

/// A number for each kind id.
pub type Counts = WordMap<u32, u64>;

/// Counts as Ruby gets them, in one String so that it need not allocate for each class: a count, a
/// space, a name and a NUL for each kind. Several kinds can have one name.
pub fn table(counts: &Counts, classes: &Classes) -> String {
    let mut table = String::new();
    for (&id, count) in counts {
        let name = classes.kind(id).map_or_else(|| "(internal ZOMBIE)".into(), |kind| kind.class_name());
        let _ = write!(table, "{count} {name}\0");
    }
    table
}

/// Between cycles: the number of slots, that of free slots, and a [`table`] of the others.
pub fn of_slots(pages: Pages) -> (u64, u64, String) {
    // The recorder's own table of classes is good only while its hooks are on.
    let (mut classes, mut counts) = (Classes::new(), Counts::default());
    for page in pages.all {
        for (flags, class) in (0..page.shape().slots as usize).map(|slot| page.head(slot)) {
            *counts.entry(classes.classify(&pages, flags, class)).or_default() += 1;
        }
    }
    let total = counts.values().sum();
    (total, counts.remove(&FREE).unwrap_or(0), table(&counts, &classes))
}

/// Counts what each marking keeps and what it leaves to the sweep.
///
/// A minor cycle neither frees nor moves an old object, so those are counted once, and the cost of
/// such a cycle follows the young part of the heap.
#[derive(Default)]
pub struct Tally {
    /// By page address, the slots whose objects are in `old`.
    counted: WordMap<u64, Vec<u64>>,
    old: Counts,
}

impl Tally {
    /// At `end_mark`: the marked objects and the unmarked. Make a new `Tally` for a major cycle, and after a gap.
    pub fn count(&mut self, pages: Pages, classes: &mut Classes) -> (Counts, Counts) {
        let (mut young, mut dead) = (Counts::default(), Counts::default());
        let (mut marked, mut old) = (vec![0; MAX_WORDS], vec![0; MAX_WORDS]);
        for page in pages.all {
            let shape = page.shape();
            page.flag(Flag::Marked, &mut marked[..shape.words()]);
            page.flag(Flag::Old, &mut old[..shape.words()]);
            // A page without old objects may have been freed, and its address given to another pool.
            let counted = self.counted.entry(shape.address).or_default();
            counted.resize(shape.words(), 0);
            for (index, counted) in counted.iter_mut().enumerate() {
                let unread = bits::all(shape.slots as usize, index) & !*counted;
                let (marked, old) = (marked[index], marked[index] & old[index]);
                for (set, counts) in [(old, &mut self.old), (marked & !old, &mut young), (!marked, &mut dead)] {
                    for (flags, class) in bits::ones_of(set & unread).map(|bit| page.head(index * 64 + bit)) {
                        let kind = classes.classify(&pages, flags, class);
                        if kind > ZOMBIE {
                            *counts.entry(kind).or_default() += 1;
                        }
                    }
                }
                *counted |= old;
            }
        }
        self.old.iter().for_each(|(&kind, count)| *young.entry(kind).or_default() += count);
        (young, dead)
    }
}
