//! Pages that a few objects keep alive, and what compaction did about them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::share;
use crate::reel::wire::bits;
use crate::reel::wire::event::EventKind;
use crate::replay::{ClassId, Heap, Page, PageId, Reel, Set, Slot};

/// How many classes are named for a pool or a compaction.
const NAMED: usize = 5;
/// Pages are counted at the last major marking only if it came after this share of the allocations. An
/// earlier one shows a heap that has since changed, so the last marking of any kind is taken instead.
const RECENT_MAJOR: f64 = 0.75;
/// A page is nearly empty if at most one slot in this many is live.
const NEARLY_EMPTY_ONE_IN: u64 = 10;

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
    pub kept_by: Vec<ClassShare>,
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
    pub kept_by: Vec<ClassShare>,
}

/// How many of some slots one class has, and in how many pages they lie.
#[derive(Debug, Serialize)]
pub struct ClassShare {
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
    pub pinned_classes: Vec<ClassShare>,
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

pub(super) fn lasting_slots<'a>(heap: &Heap, page: &'a Page) -> impl Iterator<Item = Slot<'a>> + use<'a> {
    let of_word = move |(word, set)| bits::ones_of(set).map(move |bit| page.slot(word * 64 + bit));
    (0usize..).zip(lasting(heap, page)).flat_map(of_word)
}

fn live(heap: &Heap, page: &Page) -> u64 {
    lasting(heap, page).map(|word| u64::from(word.count_ones())).sum()
}

/// Whether a page holds live objects, but in at most a tenth of its slots.
pub fn is_nearly_empty(heap: &Heap, page: &Page) -> bool {
    (1..=u64::from(page.shape.slots) / NEARLY_EMPTY_ONE_IN).contains(&live(heap, page))
}

/// Counts objects and pages by class. It must be shown one page after the other.
#[derive(Default)]
struct ClassCounter(FxHashMap<ClassId, Spread>);

#[derive(Default)]
struct Spread {
    objects: u64,
    pages: u64,
    last_page: Option<PageId>,
}

impl ClassCounter {
    fn count(&mut self, reel: &Reel, slot: Slot) {
        let spread = self.0.entry(reel.kinds.kind(slot.kind()).class).or_default();
        spread.pages += u64::from(spread.last_page.replace(slot.page.id) != Some(slot.page.id));
        spread.objects += 1;
    }

    fn ranked(self, reel: &Reel) -> Vec<ClassShare> {
        let mut classes: Vec<_> = self.0.into_iter().collect();
        classes.sort_by_key(|&(class, Spread { pages, objects, .. })| {
            (Reverse((pages, objects)), &reel.kinds.class(class).name)
        });
        let class_share = |(class, Spread { pages, objects, .. })| ClassShare {
            class: reel.kinds.class(class).name.clone(),
            objects,
            pages,
        };
        classes.into_iter().take(NAMED).map(class_share).collect()
    }
}

pub(super) struct Pass<'a> {
    reel: &'a Reel,
    /// A compaction whose `end_mark` has been seen, and whose `end_sweep` is still to come.
    compacting: Option<Compaction>,
    found: Fragmentation,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel, live_at: Option<usize>) -> Self {
        let moments = &reel.moments;
        let done = |index: usize| moments[index].allocated.saturating_sub(moments[0].allocated);
        let recent =
            live_at.filter(|&index| reel.is_import() || share(done(index), done(moments.len() - 1)) >= RECENT_MAJOR);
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
        Pass { reel, compacting: None, found }
    }

    pub fn observe(&mut self, heap: &Heap) {
        // A dump of only some objects does not say which slots are free.
        if heap.index == self.found.moment && !(heap.event.kind == EventKind::Dump && heap.event.partial) {
            self.count_pages(heap);
        }
        let occupied = || heap.pages().filter(|page| live(heap, page) > 0).count() as u64;
        match (heap.event.kind, self.compacting.take()) {
            (EventKind::EndMark, _) if heap.event.compacting => {
                let mut pinned = ClassCounter::default();
                let slots = heap.pages().flat_map(|page| page.slots_in(Set::Pinned));
                slots.filter(|slot| slot.is(Set::Objects)).for_each(|slot| pinned.count(self.reel, slot));
                self.compacting = Some(Compaction {
                    cycle: heap.event.cycle,
                    moved: 0,
                    pages_before: occupied(),
                    pages_after: 0,
                    pinned: pinned.0.values().map(|spread| spread.objects).sum(),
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
        let mut pools: BTreeMap<u32, (Pool, ClassCounter)> = BTreeMap::new();
        let mut all = ClassCounter::default();
        for page in heap.pages() {
            let (pool, classes) = pools.entry(page.shape.slot_size).or_default();
            let live = live(heap, page);
            pool.slot_size = page.shape.slot_size;
            pool.slots += u64::from(page.shape.slots);
            pool.live += live;
            pool.pages += 1;
            pool.empty_pages += u64::from(live == 0);
            if is_nearly_empty(heap, page) {
                pool.nearly_empty_pages += 1;
                found.nearly_empty_bytes += u64::from(page.shape.slots) * u64::from(page.shape.slot_size);
                for slot in lasting_slots(heap, page) {
                    classes.count(reel, slot);
                    all.count(reel, slot);
                }
            }
        }
        found.kept_by = all.ranked(reel);
        for (pool, classes) in pools.into_values() {
            let pages_needed = (pool.live * pool.pages).div_ceil(pool.slots.max(1));
            found.pages += pool.pages;
            found.pages_needed += pages_needed;
            found.nearly_empty_pages += pool.nearly_empty_pages;
            found.pools.push(Pool { pages_needed, kept_by: classes.ranked(reel), ..pool });
        }
    }

    pub fn finish(self) -> Option<Fragmentation> {
        (!self.found.pools.is_empty()).then_some(self.found)
    }
}
