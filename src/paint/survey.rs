//! What must be known of a whole reel before its first frame is painted.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::tiles::{Pool, TileMap};
use crate::reel::wire::event::EventKind;
use crate::replay::{FateTable, Heap, Page, PageId, Reel, Set};

/// Classes and sites are ranked by their objects at this many of a reel's markings at most, and at
/// its first and last event.
const MOST_RANKED_MARKINGS: usize = 200;

/// What a [`Survey`] gathers only for the pickers that ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Classes,
    Sites,
    Fates,
}

/// The slots at one event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SlotCounts {
    pub slots: u64,
    /// Not free, so garbage and zombies too.
    pub used: u64,
    /// Garbage and zombies.
    pub dead: u64,
    /// Objects of unknown age.
    pub ageless: u64,
}

#[derive(Debug)]
pub struct Survey {
    /// By slot size.
    pub pools: BTreeMap<u32, Pool>,
    /// One for each of [`Reel::moments`].
    pub slot_counts: Vec<SlotCounts>,
    /// The events that are dumps of only some objects, so that a slot without one may not be free.
    pub partial_dumps: Vec<usize>,
    /// With [`Need::Classes`]: how often each kind was met, by `KindId`.
    pub kinds: Vec<u64>,
    /// With [`Need::Sites`]: how often each stack was met, by `SiteId`.
    pub sites: Vec<u64>,
    /// With [`Need::Fates`]: how each object ends.
    pub fates: Option<FateTable>,
}

impl Survey {
    /// Replays the reel once, and calls `tick` at each event.
    pub fn of(reel: &Reel, needs: &[Need], tick: impl Fn()) -> Result<Survey> {
        let counters = |need, count| vec![0; if needs.contains(&need) { count } else { 0 }];
        let mut kinds = counters(Need::Classes, reel.kinds.kinds.len());
        let mut sites = counters(Need::Sites, reel.sites.stacks.len());
        let (mut tile_map, mut counter, mut slot_counts) = (TileMap::default(), SlotCounter::default(), Vec::new());
        let is_marking = |kind| matches!(kind, EventKind::EndMark | EventKind::Dump);
        let stride =
            reel.moments.iter().filter(|moment| is_marking(moment.kind)).count().div_ceil(MOST_RANKED_MARKINGS);
        let (mut markings, mut partial_dumps) = (0, Vec::new());

        let mut visit = |heap: &Heap| {
            tile_map.follow(heap);
            slot_counts.push(counter.follow(heap));
            partial_dumps.extend(is_partial_dump(heap).then_some(heap.index));
            markings += usize::from(is_marking(heap.event.kind));
            let at_an_end = heap.index == 0 || heap.index + 1 == reel.moments.len();
            if at_an_end || is_marking(heap.event.kind) && markings % stride == 0 {
                heap.pages().for_each(|page| count_objects(page, &mut kinds, &mut sites));
            }
            tick();
            Ok(())
        };
        let fates = if needs.contains(&Need::Fates) {
            Some(FateTable::learn(reel, visit)?)
        } else {
            let mut player = reel.play();
            while let Some(heap) = player.advance()? {
                visit(heap)?;
            }
            None
        };
        Ok(Survey { pools: tile_map.pools, slot_counts, partial_dumps, kinds, sites, fates })
    }
}

/// Whether the event is a dump of only some objects.
pub fn is_partial_dump(heap: &Heap) -> bool {
    heap.event.kind == EventKind::Dump && heap.event.partial
}

fn count_objects(page: &Page, kinds: &mut [u64], sites: &mut [u64]) {
    if !kinds.is_empty() {
        page.slots_in(Set::Objects).for_each(|slot| kinds[slot.kind().0 as usize] += 1);
    }
    if !sites.is_empty() {
        page.slots_in(Set::Objects).filter_map(|slot| slot.site()).for_each(|site| sites[site.0 as usize] += 1);
    }
}

/// Keeps the heap's [`SlotCounts`] by counting only the pages that changed.
#[derive(Default)]
struct SlotCounter {
    pages: FxHashMap<PageId, SlotCounts>,
    total: SlotCounts,
}

impl SlotCounter {
    fn follow(&mut self, heap: &Heap) -> SlotCounts {
        for page in &heap.closed {
            let old = self.pages.remove(page);
            self.replace(old.unwrap_or_default(), SlotCounts::default());
        }
        for page in heap.pages().filter(|page| page.changed) {
            let [ageless, old, shady] = [Set::Ageless, Set::Old, Set::Shady].map(|set| page.set(set));
            let unknown = (0..ageless.len()).map(|word| (ageless[word] & !old[word] & !shady[word]).count_ones());
            let zombies = page.count(Set::Zombie) as u64;
            let new = SlotCounts {
                slots: page.shape.slots.into(),
                used: page.count(Set::Objects) as u64 + zombies,
                dead: page.count(Set::Garbage) as u64 + zombies,
                ageless: unknown.sum::<u32>().into(),
            };
            let old = self.pages.insert(page.id, new);
            self.replace(old.unwrap_or_default(), new);
        }
        self.total
    }

    fn replace(&mut self, old: SlotCounts, new: SlotCounts) {
        let SlotCounts { slots, used, dead, ageless } = self.total;
        self.total = SlotCounts {
            slots: slots + new.slots - old.slots,
            used: used + new.used - old.used,
            dead: dead + new.dead - old.dead,
            ageless: ageless + new.ageless - old.ageless,
        };
    }
}
