//! What must be known of a whole reel before its first frame is painted.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::memory_layout::ResidentPages;
use super::tiles::{Pool, TileMap};
use crate::reel::wire::event::EventKind;
use crate::replay::{FateTable, Heap, Page, PageId, Parts, Reel, Set};

/// Classes and sites are ranked by their objects at this many of a reel's markings at most, and at
/// its first and last event. For a single picture, they are ranked at its event alone.
const MOST_RANKED_MARKINGS: usize = 200;

/// What a picker needs beside the heap. A [`Survey`] gathers the costly things only for those that ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Classes,
    Sites,
    Fates,
    /// A replay in which each object has a number.
    Numbers,
    /// The ledger's map of all resident pages.
    Resident,
    /// The ledger's map of shared pages.
    Sharing,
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
    /// The size of all slots, and of those that are used and not dead.
    pub bytes: u64,
    pub live_bytes: u64,
}

/// A read of the ledger, without its pages.
#[derive(Debug, Clone, Copy)]
pub struct Read {
    pub event: usize,
    pub rss: u64,
    pub private: u64,
    pub parts: Parts,
    /// Of the heap's pages at that event.
    pub newest_page: Option<PageId>,
}

#[derive(Debug)]
pub struct Survey {
    /// By slot size.
    pub pools: BTreeMap<u32, Pool>,
    /// One for each of [`Reel::moments`].
    pub slot_counts: Vec<SlotCounts>,
    /// Also one for each event; 0 where it is unknown.
    pub rss: Vec<u64>,
    pub reads: Vec<Read>,
    /// Empty without [`Need::Resident`].
    pub resident: ResidentPages,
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
    /// Replays the reel once, and calls `tick` at each event. `still` is the event of a single picture, and `garbage`
    /// tells whether dead objects will have a colour of their own.
    pub fn of(reel: &Reel, needs: &[Need], still: Option<usize>, garbage: bool, tick: impl Fn()) -> Result<Survey> {
        let only_live = garbage && still.is_some();
        let counters = |need, count| vec![0; if needs.contains(&need) { count } else { 0 }];
        let mut kinds = counters(Need::Classes, reel.kinds.kinds.len());
        let mut sites = counters(Need::Sites, reel.sites.stacks.len());
        let (mut tile_map, mut counter, mut slot_counts) = (TileMap::default(), SlotCounter::default(), Vec::new());
        let stride =
            reel.moments.iter().filter(|moment| is_marking(moment.kind)).count().div_ceil(MOST_RANKED_MARKINGS);
        let (mut markings, mut partial_dumps) = (0, Vec::new());
        let (mut rss, mut reads, mut resident) = (Vec::new(), Vec::new(), ResidentPages::default());

        let mut visit = |heap: &Heap| {
            tile_map.follow(heap);
            slot_counts.push(counter.follow(heap));
            rss.push(heap.event.rss);
            if let Some(ledger) = heap.new_ledger() {
                let (event, newest_page) = (heap.index, heap.pages().map(|page| page.id).max());
                reads.push(Read { event, rss: ledger.rss, private: ledger.private, parts: ledger.parts, newest_page });
                if needs.contains(&Need::Resident) {
                    resident.add(ledger);
                }
            }
            partial_dumps.extend(is_partial_dump(heap).then_some(heap.index));
            markings += usize::from(is_marking(heap.event.kind));
            let at_an_end = heap.index == 0 || heap.index + 1 == reel.moments.len();
            let is_ranked = match still {
                Some(only) => heap.index == only,
                None => at_an_end || is_marking(heap.event.kind) && markings % stride == 0,
            };
            if is_ranked {
                heap.pages().for_each(|page| count_objects(page, only_live, &mut kinds, &mut sites));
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
        Ok(Survey { pools: tile_map.pools, slot_counts, rss, reads, resident, partial_dumps, kinds, sites, fates })
    }

    /// The read at this event, or else the last one before it.
    pub fn latest_read(&self, event: usize) -> Option<&Read> {
        self.reads[..self.reads.partition_point(|read| read.event <= event)].last()
    }

    /// For each event, the slots at the latest marking; none before the first.
    pub fn at_latest_marking(&self, reel: &Reel) -> impl Iterator<Item = SlotCounts> {
        reel.moments.iter().zip(&self.slot_counts).scan(SlotCounts::default(), |marked, (moment, &counts)| {
            if is_marking(moment.kind) {
                *marked = counts;
            }
            Some(*marked)
        })
    }
}

fn is_marking(kind: EventKind) -> bool {
    matches!(kind, EventKind::EndMark | EventKind::Dump)
}

/// Whether the event is a dump of only some objects.
pub fn is_partial_dump(heap: &Heap) -> bool {
    heap.event.kind == EventKind::Dump && heap.event.partial
}

fn count_objects(page: &Page, only_live: bool, kinds: &mut [u64], sites: &mut [u64]) {
    let objects = || page.slots_in(Set::Objects).filter(|slot| !(only_live && slot.is(Set::Garbage)));
    if !kinds.is_empty() {
        objects().for_each(|slot| kinds[slot.kind().0 as usize] += 1);
    }
    if !sites.is_empty() {
        objects().filter_map(|slot| slot.site()).for_each(|site| sites[site.0 as usize] += 1);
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
            let (objects, garbage) = (page.count(Set::Objects) as u64, page.count(Set::Garbage) as u64);
            let (slots, slot_size) = (u64::from(page.shape.slots), u64::from(page.shape.slot_size));
            let new = SlotCounts {
                slots,
                used: objects + zombies,
                dead: garbage + zombies,
                ageless: unknown.sum::<u32>().into(),
                bytes: slots * slot_size,
                live_bytes: (objects - garbage) * slot_size,
            };
            let old = self.pages.insert(page.id, new);
            self.replace(old.unwrap_or_default(), new);
        }
        self.total
    }

    fn replace(&mut self, old: SlotCounts, new: SlotCounts) {
        let SlotCounts { slots, used, dead, ageless, bytes, live_bytes } = self.total;
        self.total = SlotCounts {
            slots: slots + new.slots - old.slots,
            used: used + new.used - old.used,
            dead: dead + new.dead - old.dead,
            ageless: ageless + new.ageless - old.ageless,
            bytes: bytes + new.bytes - old.bytes,
            live_bytes: live_bytes + new.live_bytes - old.live_bytes,
        };
    }
}
