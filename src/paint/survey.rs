//! What must be known of a whole reel before its first frame is painted.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Need;
use super::seating::{Pool, Seating};
use crate::reel::wire::event::EventKind;
use crate::replay::{FateTable, Heap, Page, PageId, Reel, Set};

/// Classes and sites are ranked by their objects at this many of a reel's markings at most, and at
/// its first and last event.
const CENSUSES: usize = 200;

/// The slots at one event.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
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
    pub tallies: Vec<Tally>,
    /// The events that are dumps of only some objects, so that a slot without one may not be free.
    pub partial_dumps: Vec<usize>,
    /// With [`Need::Classes`]: how often each kind was met, by `KindId`.
    pub kinds: Vec<u64>,
    /// With [`Need::Sites`]: how often each stack was met, by `SiteId`.
    pub sites: Vec<u64>,
    /// With [`Need::Fates`].
    pub fates: Option<FateTable>,
}

impl Survey {
    /// Replays the reel once, and calls `tick` at each event.
    pub fn take(reel: &Reel, needs: &[Need], tick: impl Fn()) -> Result<Survey> {
        let counters = |need, count| vec![0; if needs.contains(&need) { count } else { 0 }];
        let mut kinds = counters(Need::Classes, reel.kinds.kinds.len());
        let mut sites = counters(Need::Sites, reel.sites.stacks.len());
        let (mut seating, mut ledger, mut tallies) = (Seating::default(), Ledger::default(), Vec::new());
        let is_marking = |kind| matches!(kind, EventKind::EndMark | EventKind::Dump);
        let stride = reel.moments.iter().filter(|moment| is_marking(moment.kind)).count().div_ceil(CENSUSES);
        let (mut markings, mut partial_dumps) = (0, Vec::new());

        let mut visit = |heap: &Heap| {
            seating.follow(heap);
            tallies.push(ledger.follow(heap));
            partial_dumps.extend(is_partial_dump(heap).then_some(heap.index));
            markings += usize::from(is_marking(heap.event.kind));
            let at_an_end = heap.index == 0 || heap.index + 1 == reel.moments.len();
            if at_an_end || is_marking(heap.event.kind) && markings % stride == 0 {
                heap.pages().for_each(|page| census(page, &mut kinds, &mut sites));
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
        Ok(Survey { pools: seating.pools, tallies, partial_dumps, kinds, sites, fates })
    }
}

/// Whether the event is a dump of only some objects.
pub fn is_partial_dump(heap: &Heap) -> bool {
    heap.event.kind == EventKind::Dump && heap.event.partial
}

fn census(page: &Page, kinds: &mut [u64], sites: &mut [u64]) {
    if !kinds.is_empty() {
        page.slots_in(Set::Objects).for_each(|slot| kinds[slot.kind().0 as usize] += 1);
    }
    if !sites.is_empty() {
        page.slots_in(Set::Objects).filter_map(|slot| slot.site()).for_each(|site| sites[site.0 as usize] += 1);
    }
}

/// Keeps the heap's [`Tally`] by counting only the pages that changed.
#[derive(Default)]
struct Ledger {
    pages: FxHashMap<PageId, Tally>,
    total: Tally,
}

impl Ledger {
    fn follow(&mut self, heap: &Heap) -> Tally {
        for page in &heap.closed {
            let old = self.pages.remove(page);
            self.replace(old.unwrap_or_default(), Tally::default());
        }
        for page in heap.pages().filter(|page| page.changed) {
            let [ageless, old, shady] = [Set::Ageless, Set::Old, Set::Shady].map(|set| page.set(set));
            let unknown = (0..ageless.len()).map(|word| (ageless[word] & !old[word] & !shady[word]).count_ones());
            let zombies = page.count(Set::Zombie) as u64;
            let new = Tally {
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

    fn replace(&mut self, old: Tally, new: Tally) {
        let Tally { slots, used, dead, ageless } = self.total;
        self.total = Tally {
            slots: slots + new.slots - old.slots,
            used: used + new.used - old.used,
            dead: dead + new.dead - old.dead,
            ageless: ageless + new.ageless - old.ageless,
        };
    }
}
