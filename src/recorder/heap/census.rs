//! Counts the heap's objects, by class or by size.

use super::classes::ClassTable;
use super::mirror::{FREE, ZOMBIE};
use super::tables::{Epoch, Tables};
use crate::os::collections::{List, Table};
use crate::vm::page::PageSource;
use crate::vm::page_list::Pages;
use crate::wire::bits::{self, MAX_WORDS};
use crate::wire::pages::Flag;

/// A number for each kind id.
type Counts = Table<u32, u64>;

/// Objects counted by class.
#[derive(Default)]
pub struct ByClass {
    pub total: u64,
    /// As Ruby gets them, in one String so that it need not allocate for each class: a count, a space, a name
    /// and a NUL for each kind. Several kinds can have one name.
    pub table: List<u8>,
}

impl ByClass {
    fn new(counts: &Counts, classes: &ClassTable) -> ByClass {
        let mut table = List::default();
        for (&id, count) in counts.iter() {
            let name = classes.kind(id).map_or("(internal ZOMBIE)", |kind| kind.name.text());
            table.extend(format!("{count} {name}\0").bytes());
        }
        ByClass { total: counts.values().sum(), table }
    }
}

/// Between cycles: the number of free slots, and the others by class.
pub fn count_slots(pages: Pages, classes: &mut ClassTable) -> (u64, ByClass) {
    classes.learn_names(pages);
    let mut counts = Counts::default();
    for page in pages.all {
        for slot in 0..page.shape().slots as usize {
            *counts.entry(classes.classify(&pages, page.head(slot))).or_default() += 1;
        }
    }
    (counts.remove(&FREE).unwrap_or(0), ByClass::new(&counts, classes))
}

/// A number of objects, and the bytes of their slots.
#[derive(Default, Clone, Copy)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

/// What a marking keeps, and what it leaves to the sweep.
#[derive(Default)]
pub struct Marked<T> {
    pub kept: T,
    pub freed: T,
}

/// At `end_mark`.
pub fn weigh_marking(pages: Pages) -> Marked<Amount> {
    let (mut result, mut marked) = (Marked::<Amount>::default(), [0; MAX_WORDS]);
    for page in pages.all {
        let shape = page.shape();
        let marked = &mut marked[..shape.words()];
        page.flag(Flag::Marked, marked);
        let dead = (0..shape.slots as usize).filter(|&slot| !bits::get(marked, slot) && page.head(slot).holds_object());
        for (amount, objects) in [(&mut result.kept, bits::count(marked)), (&mut result.freed, dead.count())] {
            amount.objects += objects as u64;
            amount.bytes += objects as u64 * u64::from(shape.slot_size);
        }
    }
    result
}

/// Counts each marking by class.
///
/// A minor cycle neither frees nor moves an old object, so those are counted once, and the cost of
/// such a cycle follows the young part of the heap.
#[derive(Default)]
pub struct MarkingCensus {
    epoch: Epoch,
    /// By page address, the slots whose objects are in `old`.
    counted: Table<u64, Vec<u64>>,
    old: Counts,
}

impl MarkingCensus {
    /// At every `end_mark`. After a compaction a new census must take over.
    pub fn count(&mut self, pages: Pages, tables: &mut Tables, is_major: bool) -> Marked<ByClass> {
        if is_major || self.epoch != tables.epoch() {
            *self = MarkingCensus { epoch: tables.epoch(), ..MarkingCensus::default() };
        }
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
                    for bit in bits::ones_of(set & unread) {
                        let kind = tables.classes.classify(&pages, page.head(index * 64 + bit));
                        if kind > ZOMBIE {
                            *counts.entry(kind).or_default() += 1;
                        }
                    }
                }
                *counted |= old;
            }
        }
        self.old.iter().for_each(|(&kind, count)| *young.entry(kind).or_default() += count);
        Marked { kept: ByClass::new(&young, &tables.classes), freed: ByClass::new(&dead, &tables.classes) }
    }
}
