//! Pages that a few objects keep alive, and what compaction did about them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::share;
use crate::reel::wire::bits;
use crate::reel::wire::event::EventKind;
use crate::replay::{ClassId, Heap, Page, Reel, Set, Slot};

/// How many classes are named for a pool or a compaction.
const NAMED: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Fragmentation {
    /// The index of the event that the pages were counted at.
    #[serde(skip)]
    pub moment: usize,
    pub as_of: u64,
    /// No major marking was near the end, so old garbage counts as alive.
    pub counts_old_garbage: bool,
    pub pages: u64,
    /// If the live objects of each pool were packed tight.
    pub pages_needed: u64,
    pub nearly_empty_pages: u64,
    pub nearly_empty_bytes: u64,
    /// The classes in the nearly empty pages, those in most pages first.
    pub kept_by: Vec<Keeper>,
    pub pools: Vec<Pool>,
    pub compactions: Vec<Compaction>,
}

#[derive(Debug, Default, Serialize)]
pub struct Pool {
    pub slot_size: u32,
    pub slots: u64,
    pub live: u64,
    pub pages: u64,
    pub pages_needed: u64,
    pub empty_pages: u64,
    pub nearly_empty_pages: u64,
    pub kept_by: Vec<Keeper>,
}

/// A class's part in some slots.
#[derive(Debug, Serialize)]
pub struct Keeper {
    pub class: String,
    pub objects: u64,
    pub pages: u64,
}

#[derive(Debug, Serialize)]
pub struct Compaction {
    pub cycle: u64,
    pub moved: u64,
    /// Pages with a live object in them.
    pub pages_before: u64,
    pub pages_after: u64,
    pub pinned: u64,
    pub pinned_classes: Vec<Keeper>,
}

/// The objects that the latest marking kept: without its garbage, and without what lazy sweeping has
/// let in since.
fn lasting<'a>(heap: &Heap, page: &'a Page) -> impl Iterator<Item = u64> + use<'a> {
    let swept = heap.event.kind == EventKind::EndSweep;
    (0..page.shape.words()).map(move |word| {
        let kept = if swept { page.set(Set::Survivors)[word] | page.set(Set::Ageless)[word] } else { u64::MAX };
        page.set(Set::Objects)[word] & !page.set(Set::Garbage)[word] & kept
    })
}

fn live(heap: &Heap, page: &Page) -> u64 {
    lasting(heap, page).map(|word| u64::from(word.count_ones())).sum()
}

/// Whether a page holds live objects, but in at most a tenth of its slots.
pub fn is_nearly_empty(heap: &Heap, page: &Page) -> bool {
    (1..=u64::from(page.shape.slots) / 10).contains(&live(heap, page))
}

/// Counts objects and pages by class. It must be shown one page after the other.
#[derive(Default)]
struct Keepers(FxHashMap<ClassId, (u64, u64, u64)>);

impl Keepers {
    fn count(&mut self, reel: &Reel, slot: Slot) {
        let (pages, objects, last) = self.0.entry(reel.kinds.kind(slot.kind()).class).or_insert((0, 0, u64::MAX));
        *pages += u64::from(std::mem::replace(last, slot.page.id.0) != slot.page.id.0);
        *objects += 1;
    }

    fn ranked(self, reel: &Reel) -> Vec<Keeper> {
        let mut classes: Vec<_> = self.0.into_iter().collect();
        classes.sort_by_key(|&(class, (pages, objects, _))| (Reverse((pages, objects)), class));
        let keeper =
            |(class, (pages, objects, _))| Keeper { class: reel.kinds.class(class).name.clone(), objects, pages };
        classes.into_iter().take(NAMED).map(keeper).collect()
    }
}

pub(super) struct Survey<'a> {
    reel: &'a Reel,
    /// Seen at its `end_mark`.
    compacting: Option<Compaction>,
    found: Fragmentation,
}

impl<'a> Survey<'a> {
    pub fn new(reel: &'a Reel, live_at: Option<usize>) -> Self {
        let moments = &reel.moments;
        let done = |index: usize| moments[index].allocated.saturating_sub(moments[0].allocated);
        let recent = live_at.filter(|&index| reel.is_import() || share(done(index), done(moments.len() - 1)) >= 0.75);
        let marking = recent.or_else(|| moments.iter().rposition(|moment| moment.kind == EventKind::EndMark));
        let swept =
            |index: usize| moments.get(index + 1).is_some_and(|next| next.kind == EventKind::EndSweep && !next.fresh);
        let moment = marking.map_or(moments.len() - 1, |index| index + usize::from(swept(index)));
        let found = Fragmentation {
            moment,
            as_of: moments[moment].cycle,
            counts_old_garbage: recent.is_none() && !moments[moment].major,
            ..Fragmentation::default()
        };
        Survey { reel, compacting: None, found }
    }

    pub fn see(&mut self, heap: &Heap) {
        // A dump of only some objects does not say which slots are free.
        if heap.index == self.found.moment && !(heap.event.kind == EventKind::Dump && heap.event.partial) {
            self.count_pages(heap);
        }
        let occupied = || heap.pages().filter(|page| live(heap, page) > 0).count() as u64;
        match (heap.event.kind, self.compacting.take()) {
            (EventKind::EndMark, _) if heap.event.compacting => {
                let mut pinned = Keepers::default();
                let slots = heap.pages().flat_map(|page| page.slots_in(Set::Pinned));
                slots.filter(|slot| slot.is(Set::Objects)).for_each(|slot| pinned.count(self.reel, slot));
                self.compacting = Some(Compaction {
                    cycle: heap.event.cycle,
                    moved: 0,
                    pages_before: occupied(),
                    pages_after: 0,
                    pinned: pinned.0.values().map(|&(_, objects, _)| objects).sum(),
                    pinned_classes: pinned.ranked(self.reel),
                });
            }
            (EventKind::EndSweep, Some(began)) if !self.reel.moments[heap.index].fresh => {
                self.found.compactions.push(Compaction {
                    moved: heap.count(Set::Moved),
                    pages_after: occupied(),
                    ..began
                });
            }
            _ => {}
        }
    }

    fn count_pages(&mut self, heap: &Heap) {
        let (reel, found) = (self.reel, &mut self.found);
        let mut pools: BTreeMap<u32, (Pool, Keepers)> = BTreeMap::new();
        let mut all = Keepers::default();
        for page in heap.pages() {
            let (pool, keepers) = pools.entry(page.shape.slot_size).or_default();
            let live = live(heap, page);
            pool.slot_size = page.shape.slot_size;
            pool.slots += u64::from(page.shape.slots);
            pool.live += live;
            pool.pages += 1;
            pool.empty_pages += u64::from(live == 0);
            if is_nearly_empty(heap, page) {
                pool.nearly_empty_pages += 1;
                found.nearly_empty_bytes += u64::from(page.shape.slots) * u64::from(page.shape.slot_size);
                for slot in bits::ones(&lasting(heap, page).collect::<Vec<_>>()).map(|index| page.slot(index)) {
                    keepers.count(reel, slot);
                    all.count(reel, slot);
                }
            }
        }
        found.kept_by = all.ranked(reel);
        for (pool, keepers) in pools.into_values() {
            let pages_needed = (pool.live * pool.pages).div_ceil(pool.slots.max(1));
            found.pages += pool.pages;
            found.pages_needed += pages_needed;
            found.nearly_empty_pages += pool.nearly_empty_pages;
            found.pools.push(Pool { pages_needed, kept_by: keepers.ranked(reel), ..pool });
        }
    }

    pub fn finish(self) -> Option<Fragmentation> {
        (!self.found.pools.is_empty()).then_some(self.found)
    }
}
