//! What a replay tells of the objects of each class and site: when they were born, and which of them lasted.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::counts::{self, Counts};
use super::timeline::{Period, Periods, Scale};
use crate::analysis::census::OLD_AGE;
use crate::analysis::fragmentation::is_nearly_empty;
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, ClassId, Heap, Reel, Set, SiteId, Slot};

/// How many of a site's whole stacks are kept.
const MOST_CALLERS: usize = 16;

/// The objects of one class from one site.
pub type Stratum = (ClassId, Option<SiteId>);

#[derive(Default)]
pub struct Fates {
    /// At [`Strata::counted_at`], by birth, with their slots' bytes.
    pub alive: Counts,
    pub slot_bytes: u64,
    /// How many of those lie in nearly empty pages.
    pub scattered: u64,
    /// Those that lasted for a while and have died: by birth, and by when they were found dead.
    pub died: Counts,
    pub found_dead: Counts,
}

/// An allocation whose whole stack was taken.
pub struct Sample {
    pub site: SiteId,
    pub whole: SiteId,
    pub period: Period,
    pub weight: u32,
}

#[derive(Default)]
pub struct Strata {
    pub fates: FxHashMap<Stratum, Fates>,
    /// The event at which the living were counted.
    pub counted_at: usize,
    /// By site, all its allocations; only for [`Scale::Allocations`].
    born: Vec<Counts>,
    pub samples: Vec<Sample>,
    /// For each site, its commonest whole stacks with their weights, the commonest first.
    callers: FxHashMap<SiteId, Vec<(SiteId, u64)>>,
    /// By class, the old objects at the first event.
    pub old_at_first: Vec<u64>,
}

impl Strata {
    pub fn new(reel: &Reel, counted_at: usize) -> Strata {
        let (born, old_at_first) =
            (vec![Counts::default(); reel.sites.stacks.len()], vec![0; reel.kinds.classes.len()]);
        Strata { counted_at, born, old_at_first, ..Strata::default() }
    }

    pub fn observe(&mut self, reel: &Reel, periods: &Periods, heap: &Heap) {
        let stratum = |slot: Slot| (reel.kinds.kind(slot.kind()).class, slot.site());
        let now = periods.containing(periods.at(heap.index));
        // With whole cycles for periods, an object in use at one marking says nothing.
        let has_lasted = |slot: Slot| match slot.birth() {
            Birth::Cycle(born) if periods.scale != Scale::Allocations => heap.event.cycle > u64::from(born) + OLD_AGE,
            _ => slot.is(Set::Survivors),
        };
        for page in heap.pages().filter(|page| page.changed) {
            if periods.scale == Scale::Allocations {
                for (site, period) in page.slots_in(Set::Born).filter_map(|slot| slot.site().zip(slot.progress())) {
                    self.born[site.0 as usize].add(period, 1);
                }
            }
            for (slot, whole) in page.whole_stacks().filter(|(slot, _)| slot.is(Set::Born)) {
                let (whole, period, weight) = (whole.stack, periods.of_slot(slot), whole.weight);
                self.samples.extend(slot.site().map(|site| Sample { site, whole, period, weight }));
            }
            if heap.event.kind == EventKind::EndMark {
                for slot in page.slots_in(Set::Garbage).filter(|&slot| has_lasted(slot)) {
                    let fates = self.fates.entry(stratum(slot)).or_default();
                    fates.died.add(periods.of_slot(slot), 1);
                    fates.found_dead.add(now, 1);
                }
            }
        }
        if heap.index == 0 {
            let old = heap.pages().flat_map(|page| page.slots_in(Set::Old)).filter(|slot| slot.is(Set::Objects));
            old.for_each(|slot| self.old_at_first[stratum(slot).0.0 as usize] += 1);
        }
        if heap.index == self.counted_at {
            for page in heap.pages() {
                let is_scattered = is_nearly_empty(heap, page);
                for slot in page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage)) {
                    let fates = self.fates.entry(stratum(slot)).or_default();
                    fates.alive.add(periods.of_slot(slot), 1);
                    fates.slot_bytes += u64::from(page.shape.slot_size);
                    fates.scattered += u64::from(is_scattered);
                }
            }
        }
    }

    /// After the last event.
    pub fn finish(&mut self) {
        let mut weights = FxHashMap::<_, u64>::default();
        self.samples.iter().for_each(|it| *weights.entry((it.site, it.whole)).or_default() += u64::from(it.weight));
        weights.into_iter().for_each(|((site, whole), it)| self.callers.entry(site).or_default().push((whole, it)));
        for callers in self.callers.values_mut() {
            callers.sort_unstable_by_key(|&(whole, weight)| (Reverse(weight), whole));
            callers.truncate(MOST_CALLERS);
        }
    }

    pub fn born(&self, site: SiteId) -> &Counts {
        &self.born[site.0 as usize]
    }

    pub fn callers(&self, site: SiteId) -> &[(SiteId, u64)] {
        self.callers.get(&site).map_or(&[], Vec::as_slice)
    }

    pub fn died(&self, stratum: Stratum) -> &Counts {
        self.fates.get(&stratum).map_or(&counts::NONE, |fates| &fates.died)
    }
}
