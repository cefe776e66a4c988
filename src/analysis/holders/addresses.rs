//! Numbers a graph's objects in the order of their addresses.
//!
//! It takes two bytes for each object, where a hash map would take over twenty.

use rustc_hash::FxHashMap;

/// An object's number in the graph.
pub type Node = u32;

#[derive(Debug, Default)]
pub struct Addresses {
    /// By an address's bits above the lowest 16.
    regions: FxHashMap<u64, Region>,
}

#[derive(Debug, Default)]
struct Region {
    first: Node,
    offsets: Vec<u16>,
}

impl Addresses {
    #[inline]
    pub fn add(&mut self, address: u64) {
        self.regions.entry(address >> 16).or_default().offsets.push(address as u16);
    }

    /// Gives the addresses their numbers, from 1 on, and tells the number after the last.
    pub fn number(&mut self) -> usize {
        let mut regions: Vec<_> = self.regions.iter_mut().collect();
        regions.sort_unstable_by_key(|&(&high, _)| high);
        regions.into_iter().fold(1, |next, (_, region)| {
            region.offsets.sort_unstable();
            region.offsets.dedup();
            region.offsets.shrink_to_fit();
            region.first = next as Node;
            next + region.offsets.len()
        })
    }

    #[inline]
    pub fn node(&self, address: u64) -> Option<Node> {
        let region = self.regions.get(&(address >> 16))?;
        Some(region.first + region.offsets.binary_search(&(address as u16)).ok()? as Node)
    }
}
