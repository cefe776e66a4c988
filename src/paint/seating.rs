//! Gives each page a place in its pool for as long as it lives.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::replay::{Heap, PageId};

/// A page's place. [`super::Layout`] turns it into pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
    pub slot_size: u32,
    /// Counts the places of one pool from 0.
    pub number: usize,
}

/// The room that a pool has needed so far.
#[derive(Debug, Clone, Default)]
pub struct Pool {
    /// The most pages that it had at once.
    pub seats: usize,
    /// The most slots that one of them had.
    pub slots: usize,
    free: BTreeSet<usize>,
}

/// Every replay of a reel seats its pages alike, so nothing is kept of pages that have left.
#[derive(Debug, Default)]
pub struct Seating {
    /// By slot size.
    pub pools: BTreeMap<u32, Pool>,
    seats: FxHashMap<PageId, Seat>,
}

impl Seating {
    /// Takes in the next event, and gives the seats that pages have left. A new page takes the first free one.
    pub fn follow(&mut self, heap: &Heap) -> Vec<Seat> {
        let left: Vec<Seat> = heap.closed.iter().filter_map(|page| self.seats.remove(page)).collect();
        for seat in &left {
            self.pools.entry(seat.slot_size).or_default().free.insert(seat.number);
        }
        if self.seats.len() < heap.pages().len() {
            for page in heap.pages().filter(|page| page.changed) {
                self.seats.entry(page.id).or_insert_with(|| {
                    let pool = self.pools.entry(page.shape.slot_size).or_default();
                    let number = pool.free.pop_first().unwrap_or(pool.seats);
                    pool.seats = pool.seats.max(number + 1);
                    pool.slots = pool.slots.max(page.shape.slots as usize);
                    Seat { slot_size: page.shape.slot_size, number }
                });
            }
        }
        left
    }

    /// Of a page in the heap last followed.
    pub fn seat(&self, page: PageId) -> Seat {
        self.seats[&page]
    }
}
