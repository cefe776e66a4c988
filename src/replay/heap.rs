//! The heap at one event.

use std::collections::BTreeMap;

use super::{Blocks, Ledger, Page, PageId, Set};
use crate::reel::wire::event::{Event, Pause};

/// The most slots that a replayed heap may have: at least 8 GB of Ruby heap.
pub const MAX_SLOTS: u64 = 200_000_000;

#[derive(Debug, Default)]
pub struct Heap {
    /// This event's place in [`super::Reel::moments`].
    pub index: usize,
    /// With `major` and `compacting` known at `start` too.
    pub event: Event,
    /// The pauses that ended since the event before. The one that an event lies in comes later.
    pub pauses: Vec<Pause>,
    /// The pages that left the heap since the event before.
    pub closed: Vec<PageId>,
    /// The latest read of the resident memory, at this event or before it.
    pub ledger: Option<Ledger>,
    pub blocks: Blocks,
    pub(super) pages: BTreeMap<u64, Page>,
    pub(super) slots: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SlotBytes {
    /// Of all slots, free or not.
    pub total: u64,
    /// Of the slots whose objects are not known to be dead.
    pub live: u64,
}

impl Heap {
    /// The ledger, if it was read at this very event.
    pub fn new_ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref().filter(|ledger| ledger.index == self.index)
    }

    /// In address order.
    pub fn pages(&self) -> impl ExactSizeIterator<Item = &Page> + Clone {
        self.pages.values()
    }

    /// How many slots there are, free or not.
    pub fn slots(&self) -> u64 {
        self.slots
    }

    pub fn count(&self, set: Set) -> u64 {
        self.pages().map(|page| page.count(set) as u64).sum()
    }

    pub fn slot_bytes(&self) -> SlotBytes {
        self.pages().fold(SlotBytes::default(), |sum, page| {
            let (size, alive) = (u64::from(page.shape.slot_size), page.count(Set::Objects) - page.count(Set::Garbage));
            SlotBytes { total: sum.total + size * u64::from(page.shape.slots), live: sum.live + size * alive as u64 }
        })
    }

    /// The slot that starts at `address`.
    pub fn slot_at(&self, address: u64) -> Option<super::Slot<'_>> {
        let (_, page) = self.pages.range(..=address).next_back()?;
        Some(page.slot(page.shape.slot_at(address)?))
    }

    /// Makes this look like a reel's first event: whatever is there was born before it.
    pub(super) fn forget_past(&mut self) {
        self.pauses.clear();
        self.closed.clear();
        self.pages.values_mut().for_each(Page::forget_past);
        self.blocks.forget_past();
    }

    pub(super) fn slot_at_mut(&mut self, address: u64) -> Option<(&mut Page, usize)> {
        let (_, page) = self.pages.range_mut(..=address).next_back()?;
        let index = page.shape.slot_at(address)?;
        Some((page, index))
    }
}
