//! Which objects, pages or memory belong to a cause, at any event. Pictures and the viewer light these.

use std::ops::RangeInclusive;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Cause, Kind, Shown};
use super::evidence::Evidence;
use super::extent::{Extent, bytes_by_event};
use super::picks::{Listed, Lives, Picks, Sites, Weight};
use super::timeline::UNDATED;
use crate::analysis::fragmentation::{is_nearly_empty, lasting_slots};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::ledger::{PageUse, Run};
use crate::replay::{Birth, Heap, Page, PageId, Reel, Set, Slot};

#[derive(Debug)]
pub struct Members {
    pub shown: Shown,
    /// The event that shows the cause as it was counted. For [`Shown::Memory`] the ledger was read at it.
    pub event: usize,
    /// From the end of start-up to the last event at which the members are known.
    pub events: RangeInclusive<usize>,
    /// How many objects there are, and how many of those are of the cause's class.
    pub objects: u64,
    pub of_class: u64,
    /// They are only those whose buffers were sampled.
    pub is_sample: bool,
    /// By [`Slot::number`].
    weights: FxHashMap<u64, Weight>,
    pages: FxHashSet<PageId>,
    uses: &'static [PageUse],
    /// The pages that had one of those uses when start-up ended, in address order.
    at_start: Vec<Run>,
    picks: Picks,
    /// The cause's bytes when it was counted.
    bytes: u64,
    is_peak: bool,
}

impl Members {
    /// Needs a numbered replay. The answer is the same for all of an object's life.
    #[inline]
    pub fn includes(&self, slot: Slot) -> bool {
        slot.is(Set::Objects) && self.weights.contains_key(&slot.number())
    }

    /// For [`Shown::Pages`].
    pub fn includes_page(&self, page: PageId) -> bool {
        self.pages.contains(&page)
    }

    /// For [`Shown::Memory`]: whether a resident page has come to be used as the cause's pages are since start-up.
    pub fn includes_memory(&self, address: u64, used_for: PageUse) -> bool {
        let run = || self.at_start.get(self.at_start.partition_point(|run| run.end() <= address));
        self.uses.contains(&used_for) && run().is_none_or(|run| run.address > address)
    }

    /// The cause's bytes at each event. They are known only when it was counted; at other events they are taken to
    /// be in proportion to its members. It may take a replay.
    pub fn course(&self, reel: &Reel) -> Result<Vec<u64>> {
        let mut shape = bytes_by_event(reel, &self.picks.blocks);
        if !self.picks.sizes.is_empty() {
            let sizes = &self.picks.sizes;
            let latest = |event: usize| sizes[..sizes.partition_point(|size| size.0 <= event)].last();
            shape = (0..shape.len()).map(|event| latest(event).map_or(0, |size| size.1)).collect();
        } else if let Some(cycle) = self.picks.steady_from {
            let before = reel.moments.iter().find(|moment| moment.cycle >= cycle).map_or(0, |moment| moment.allocated);
            shape = reel.moments.iter().map(|moment| moment.allocated.saturating_sub(before)).collect();
        } else if matches!(self.shown, Shown::Objects | Shown::Pages) {
            self.add_slots(reel, &mut shape)?;
        }
        let counted = if self.is_peak { shape.iter().copied().max().unwrap_or(0) } else { shape[self.event] };
        let scale = self.bytes as f64 / counted.max(1) as f64;
        Ok(shape.into_iter().map(|bytes| (bytes as f64 * scale).round() as u64).collect())
    }

    /// Adds what the members in the heap weigh at each event. It weighs only the pages that have changed.
    fn add_slots(&self, reel: &Reel, shape: &mut [u64]) -> Result<()> {
        let onsets: FxHashSet<usize> = self.weights.values().map(|weight| weight.since).collect();
        let (mut player, mut by_page, mut total) = (reel.play().numbered(), FxHashMap::default(), 0);
        while let Some(heap) = player.advance()? {
            total -= heap.closed.iter().filter_map(|page| by_page.remove(page)).sum::<u64>();
            let weighs_all = self.shown == Shown::Pages || onsets.contains(&heap.index);
            for page in heap.pages().filter(|page| page.changed || weighs_all) {
                let bytes = self.weigh(heap, page);
                total = total + bytes - by_page.insert(page.id, bytes).unwrap_or(0);
            }
            shape[heap.index] += total;
        }
        Ok(())
    }

    /// Of fragmented pages, the slots count that have no live object.
    fn weigh(&self, heap: &Heap, page: &Page) -> u64 {
        if self.shown == Shown::Pages {
            let wasted = || u64::from(page.shape.slots) - lasting_slots(heap, page).count() as u64;
            return if self.includes_page(page.id) { wasted() * u64::from(page.shape.slot_size) } else { 0 };
        }
        let weights = page.slots_in(Set::Objects).filter_map(|slot| self.weights.get(&slot.number()));
        weights.filter(|weight| weight.since <= heap.index).map(|weight| weight.bytes).sum()
    }
}

/// Replays the reel, and gives the members of each cause. `extents` has one for each.
pub(super) fn find(evidence: &Evidence, causes: &[Cause], extents: Vec<Extent>) -> Result<Vec<Members>> {
    let search = |(cause, extent)| Search { cause, extent, found: Found::default() };
    let mut searches: Vec<Search> = causes.iter().zip(extents).map(search).collect();
    let cohorts = Cohorts::of(&searches);
    let shown = searches.iter().filter(|search| search.extent.shown != Shown::Nothing);
    let last = shown.map(|search| search.extent.event).chain(cohorts.deaths.keys().copied()).max();

    let mut player = evidence.reel.play().numbered();
    for _ in last.map_or(0..0, |last| 0..last + 1) {
        let Some(heap) = player.advance()? else { break };
        cohorts.observe(evidence, heap, &mut searches);
        searches.iter_mut().for_each(|search| search.observe(evidence.reel, heap));
    }
    Ok(searches.into_iter().map(Search::finish).collect())
}

struct Search<'a> {
    cause: &'a Cause,
    extent: Extent,
    found: Found,
}

#[derive(Default)]
struct Found {
    weights: FxHashMap<u64, Weight>,
    of_class: u64,
    pages: FxHashSet<PageId>,
    at_start: Vec<Run>,
}

impl Search<'_> {
    fn is_of_class(&self, reel: &Reel, slot: Slot) -> bool {
        let class = reel.kinds.kind(slot.kind()).class;
        match self.extent.head {
            Some(head) => class == head,
            None => self.cause.class.as_ref() == Some(&reel.kinds.class(class).name),
        }
    }

    /// Without a weight, the object weighs what its slot does.
    fn add(&mut self, reel: &Reel, slot: Slot, weight: Option<Weight>) {
        let weight = weight.unwrap_or(Weight { bytes: slot.page.shape.slot_size.into(), since: 0 });
        if self.found.weights.insert(slot.number(), weight).is_none() {
            self.found.of_class += u64::from(self.is_of_class(reel, slot));
        }
    }

    fn remove(&mut self, reel: &Reel, slot: Slot) {
        if self.found.weights.remove(&slot.number()).is_some() {
            self.found.of_class -= u64::from(self.is_of_class(reel, slot));
        }
    }

    fn observe(&mut self, reel: &Reel, heap: &Heap) {
        if heap.index == *self.extent.events.start()
            && let Some(ledger) = heap.new_ledger()
        {
            let alike = ledger.resident.iter().filter(|run| self.extent.uses.contains(&run.used_for));
            self.found.at_start = alike.copied().collect();
        }
        if heap.index != self.extent.event {
            return;
        }
        let object_at = |address| heap.slot_at(address).filter(|slot| slot.is(Set::Objects));
        for Listed { address, weight } in self.extent.picks.listed.take().into_iter().flat_map(|(_, list)| list) {
            object_at(address).into_iter().for_each(|slot| self.add(reel, slot, Some(weight)));
        }
        for owner in self.extent.picks.owners.clone() {
            let slot = object_at(owner.address).filter(|slot| (slot.kind(), slot.birth()) == (owner.kind, owner.birth));
            slot.into_iter().for_each(|slot| self.add(reel, slot, None));
        }
        match self.cause.kind {
            Kind::Fragmentation => {
                for page in heap.pages().filter(|page| is_nearly_empty(heap, page)) {
                    self.found.pages.insert(page.id);
                    lasting_slots(heap, page).for_each(|slot| self.add(reel, slot, None));
                }
            }
            Kind::GcDisabled => {
                // If no marking followed, the verdict takes all that was born in the stretch for garbage.
                let set = if heap.event.kind == EventKind::EndMark { Set::Garbage } else { Set::Objects };
                let stretch = self.cause.first_cycle.map(|cycle| Birth::Cycle(cycle as u32));
                let piled = heap.pages().flat_map(|page| page.slots_in(set)).filter(|it| Some(it.birth()) == stretch);
                piled.for_each(|slot| self.add(reel, slot, None));
            }
            _ => {}
        }
    }

    fn finish(self) -> Members {
        let Extent { shown, event, events, picks, bytes, uses, .. } = self.extent;
        let Found { weights, of_class, pages, at_start } = self.found;
        let (objects, is_sample) = (weights.len() as u64, !picks.owners.is_empty());
        let is_peak = self.cause.kind == Kind::Peak;
        Members {
            shown,
            event,
            events,
            objects,
            of_class,
            is_sample,
            weights,
            pages,
            uses,
            at_start,
            picks,
            bytes,
            is_peak,
        }
    }
}

/// By the number of a class and a site, each with the index of its cause.
type CohortsOfEvent = FxHashMap<(u32, Sites), Vec<(usize, Lives)>>;

/// The cohorts of all causes, so that one look at an object serves them all.
#[derive(Default)]
struct Cohorts {
    /// By event.
    all: FxHashMap<usize, CohortsOfEvent>,
    /// By event, the indices of the causes whose members are dead then.
    deaths: FxHashMap<usize, FxHashSet<usize>>,
}

impl Cohorts {
    fn of(searches: &[Search]) -> Cohorts {
        let mut cohorts = Cohorts::default();
        for (index, search) in searches.iter().enumerate().filter(|(_, it)| it.extent.shown == Shown::Objects) {
            for cohort in &search.extent.picks.cohorts {
                let alike = cohorts.all.entry(cohort.event).or_default().entry((cohort.class.0, cohort.site));
                alike.or_default().push((index, cohort.lives));
                if let Lives::DeadAt(event) = cohort.lives {
                    cohorts.deaths.entry(event).or_default().insert(index);
                }
            }
        }
        cohorts
    }

    fn observe(&self, evidence: &Evidence, heap: &Heap, searches: &mut [Search]) {
        let reel = evidence.reel;
        let alive = || heap.pages().flat_map(|page| page.slots_in(Set::Objects)).filter(|it| !it.is(Set::Garbage));
        for &index in self.deaths.get(&heap.index).into_iter().flatten() {
            alive().for_each(|slot| searches[index].remove(reel, slot));
        }
        let Some(cohorts) = self.all.get(&heap.index) else { return };
        for slot in alive() {
            let class = reel.kinds.kind(slot.kind()).class.0;
            let alike = [Sites::Any, Sites::Only(slot.site())].map(|site| cohorts.get(&(class, site)));
            for &(index, _) in alike.into_iter().flatten().flatten().filter(|(_, lives)| fits(evidence, slot, *lives)) {
                searches[index].add(reel, slot, None);
            }
        }
    }
}

fn fits(evidence: &Evidence, slot: Slot, lives: Lives) -> bool {
    let period = || evidence.period(slot.site(), evidence.timeline.periods.of_slot(slot));
    match (lives, slot.birth()) {
        (Lives::FromPeriod(from), _) => (from..UNDATED).contains(&period()),
        (Lives::AfterStartUp, _) => evidence.timeline.is_after_start_up(period()),
        (Lives::FromCycle(from) | Lives::FromCycleOrUndated(from), Birth::Cycle(born)) => u64::from(born) >= from,
        (Lives::FirstInDump(dump), Birth::Cycle(born)) => u64::from(born) == dump,
        (Lives::FromCycleOrUndated(_), Birth::Unknown) | (Lives::DeadAt(_), _) => true,
        _ => false,
    }
}
