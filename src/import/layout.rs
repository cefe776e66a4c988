//! Works out a dump's pages from the addresses in it.
//!
//! CRuby aligns each page to its size, starts it with one word, and fills the rest with slots of one
//! size. So one slot's address and size give the whole page.

use std::ops::Range;

use super::dump::{Dump, Slot};
use crate::reel::wire::pages::{MAX_SLOTS, Shape};

/// Up to Ruby 3.1, and from 3.2 on, where dumps also state each slot's size.
const SMALL_PAGE: u64 = 16 << 10;
const LARGE_PAGE: u64 = 64 << 10;
/// Of the usual build, of debug builds, and of 32-bit ones.
const SLOT_SIZES: [u64; 5] = [40, 48, 56, 24, 20];
/// What Ruby 2.7 leaves unused at the end of a page, for `malloc`.
const MALLOC_ROOM: u64 = 40;
/// So many slots from the start of a dump are enough to find its geometry.
const SAMPLE: usize = 200_000;
/// So many pages must end just before [`MALLOC_ROOM`], and none after it, to show that it is left unused.
const FULL_PAGES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Geometry {
    pub page_size: u64,
    /// For slots that state no size.
    slot_size: u64,
    /// The bytes at a page's end that no slot uses.
    tail: u64,
    /// A reel's addresses are multiples of 8, so those of a 32-bit Ruby are doubled.
    pub scale: u64,
}

#[derive(Debug, Clone)]
pub struct Page {
    pub shape: Shape,
    /// Which of the dump's slots lie in it.
    pub slots: Range<usize>,
}

impl Geometry {
    pub fn of(dump: &Dump) -> Geometry {
        let sample = &dump.slots()[..dump.slots().len().min(SAMPLE)];
        let steps = || {
            sample
                .windows(2)
                .map(|pair| (pair[0].address, pair[1].address))
                .filter(|(a, b)| a / SMALL_PAGE == b / SMALL_PAGE)
        };
        let fits = |size: &u64| steps().filter(|(a, b)| (b - a) % size != 0).count() * 100 <= steps().count();
        let slot_size = SLOT_SIZES.into_iter().find(fits).unwrap_or(SLOT_SIZES[0]);
        let scale = if dump.slots().iter().all(|slot| slot.address.is_multiple_of(8)) { 1 } else { 2 };
        let mut geometry = Geometry { page_size: SMALL_PAGE, slot_size, tail: 0, scale };

        let end = |slot: &Slot| slot.address % SMALL_PAGE + geometry.size_of(dump, slot);
        let ending = |from, to| sample.iter().filter(|slot| (from + 1..=to).contains(&end(slot))).count();
        let states_sizes = dump.forms.iter().any(|form| form.slot_size != 0);
        let last = SMALL_PAGE - MALLOC_ROOM;
        if states_sizes || ending(SMALL_PAGE, u64::MAX) > 0 {
            geometry.page_size = LARGE_PAGE;
        } else if ending(last, SMALL_PAGE) == 0 && ending(last - slot_size, last) >= FULL_PAGES {
            geometry.tail = MALLOC_ROOM;
        }
        geometry
    }

    /// The geometry for a later dump: this one, unless that dump shows it to be wrong.
    pub fn fitted_to(self, later: &Dump) -> Geometry {
        let own = Geometry::of(later);
        let is_wrong = own.page_size > self.page_size || own.scale > self.scale;
        if is_wrong { own } else { self }
    }

    #[inline]
    fn size_of(&self, dump: &Dump, slot: &Slot) -> u64 {
        match u64::from(dump.form(slot).slot_size) {
            size @ 16..=SMALL_PAGE if size.is_multiple_of(8 / self.scale) => size,
            _ => self.slot_size,
        }
    }

    /// In address order. A slot that does not line up with those before it starts a page of its own,
    /// so every slot has a place.
    pub fn pages(&self, dump: &Dump) -> Vec<Page> {
        let (slots, mut pages) = (dump.slots(), Vec::new());
        let (mut start, mut floor) = (0, 0);
        while let Some(first) = slots.get(start) {
            let (size, base) = (self.size_of(dump, first), first.address / self.page_size * self.page_size);
            let lines_up = |slot: &&Slot| {
                let offset = slot.address - first.address;
                slot.address < base + self.page_size
                    && (offset as u32).is_multiple_of(size as u32)
                    && self.size_of(dump, slot) == size
            };
            let end = start + slots[start..].iter().take_while(lines_up).count();
            let room_before = first.address.saturating_sub(floor.max(base + 8 / self.scale));
            let address = first.address - room_before / size * size;
            let ceiling = slots.get(end).map_or(u64::MAX, |next| next.address).min(base + self.page_size - self.tail);
            let count = (ceiling.saturating_sub(address) / size).max((slots[end - 1].address - address) / size + 1);
            debug_assert!(count as usize <= MAX_SLOTS);
            let shape =
                Shape { address: address * self.scale, slot_size: (size * self.scale) as u32, slots: count as u32 };
            pages.push(Page { shape, slots: start..end });
            (start, floor) = (end, address + count * size);
        }
        pages
    }
}
