//! Gives each page a tile of the frame, which it keeps for as long as it is in the heap.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::replay::{Heap, PageId};

/// Names one tile. [`super::Layout`] turns it into pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TileId {
    pub slot_size: u32,
    /// Counts the tiles of one pool from 0.
    pub number: usize,
}

/// The room that the pages of one slot size have needed so far.
#[derive(Debug, Clone, Default)]
pub struct Pool {
    /// The most pages that it had at once.
    pub tiles: usize,
    /// The most slots that one of them had.
    pub slots: usize,
    free: BTreeSet<usize>,
}

/// Which page has which tile. Every replay of a reel hands out the same tiles in the same order, so a
/// later replay makes its own map, and pages that have left the heap need not be remembered.
#[derive(Debug, Default)]
pub struct TileMap {
    /// By slot size.
    pub pools: BTreeMap<u32, Pool>,
    by_page: FxHashMap<PageId, TileId>,
}

impl TileMap {
    /// Takes in the next event, and gives the tiles that pages have left. A new page takes the first free one.
    pub fn follow(&mut self, heap: &Heap) -> Vec<TileId> {
        let left: Vec<TileId> = heap.closed.iter().filter_map(|page| self.by_page.remove(page)).collect();
        for tile_id in &left {
            self.pools.entry(tile_id.slot_size).or_default().free.insert(tile_id.number);
        }
        if self.by_page.len() < heap.pages().len() {
            for page in heap.pages().filter(|page| page.changed) {
                self.by_page.entry(page.id).or_insert_with(|| {
                    let pool = self.pools.entry(page.shape.slot_size).or_default();
                    let number = pool.free.pop_first().unwrap_or(pool.tiles);
                    pool.tiles = pool.tiles.max(number + 1);
                    pool.slots = pool.slots.max(page.shape.slots as usize);
                    TileId { slot_size: page.shape.slot_size, number }
                });
            }
        }
        left
    }

    /// Of a page in the heap last followed.
    pub fn of(&self, page: PageId) -> TileId {
        self.by_page[&page]
    }
}
