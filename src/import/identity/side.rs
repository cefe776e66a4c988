//! One of two dumps that are compared, with its references resolved.

use std::hash::{BuildHasher, Hasher};

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::import::Census;
use crate::import::dump::{Dump, Slot};

pub struct Side<'a> {
    pub census: &'a Census,
    /// The latest generation of any object; `None` if none was traced.
    pub newest: Option<u32>,
    /// Where each slot's references start in `targets`. The roots come after the last slot's.
    starts: Vec<usize>,
    targets: Vec<u32>,
    /// For each slot, a hash of its text or else of the types and texts of what it refers to. No
    /// address goes into it, so a move leaves it as it is.
    pub prints: Vec<u32>,
    /// For each slot, whether a root leads to it. All count as reachable if the dump cannot tell.
    pub reachable: Vec<bool>,
}

impl<'a> Side<'a> {
    pub fn new(census: &'a Census) -> Self {
        let dump = &census.dump;
        let finder = Finder::new(dump);
        let (mut starts, mut targets, mut newest) = (vec![0], Vec::new(), None);
        // Each slot's own part of a print.
        let mut marks = vec![0; dump.slots().len()];
        for (slot, mark) in dump.slots().iter().zip(&mut marks) {
            if slot.is_object() {
                let details = dump.details(slot);
                targets.extend(details.targets.iter().filter_map(|address| finder.find(address)));
                newest = newest.max(details.generation);
                *mark = details.text ^ u32::from(dump.form(slot).ty.0) << 1;
            }
            starts.push(targets.len());
        }
        let roots = dump.contents.roots.iter().flat_map(|(_, addresses)| addresses);
        targets.extend(roots.filter_map(|&address| finder.find(address)));
        starts.push(targets.len());

        let mut side = Side { census, newest, starts, targets, prints: Vec::new(), reachable: Vec::new() };
        let print = |(index, &mark): (usize, &u32)| {
            let mut hasher = FxBuildHasher.build_hasher();
            hasher.write_u32(mark);
            if mark & 1 == 0 {
                side.targets(index as u32).iter().for_each(|&target| hasher.write_u32(marks[target as usize]));
            }
            hasher.finish() as u32
        };
        side.prints = marks.par_iter().enumerate().map(print).collect();
        side.reachable = side.reach();
        side
    }

    pub fn dump(&self) -> &'a Dump {
        &self.census.dump
    }

    #[inline]
    pub fn slot(&self, index: u32) -> &'a Slot {
        &self.dump().slots()[index as usize]
    }

    /// The index that stands for the roots in [`Side::targets`].
    pub fn root(&self) -> u32 {
        self.dump().slots().len() as u32
    }

    #[inline]
    pub fn targets(&self, index: u32) -> &[u32] {
        &self.targets[self.starts[index as usize]..self.starts[index as usize + 1]]
    }

    fn reach(&self) -> Vec<bool> {
        let cannot_tell = self.dump().contents.roots.is_empty() || self.dump().cut;
        let mut reached = vec![cannot_tell; self.dump().slots().len()];
        let mut pending = vec![self.root()];
        while let Some(index) = pending.pop() {
            let fresh = |target: &&u32| !std::mem::replace(&mut reached[**target as usize], true);
            pending.extend(self.targets(index).iter().filter(fresh));
        }
        reached
    }
}

/// Finds an object by its address, faster than a search of all slots.
struct Finder<'a> {
    slots: &'a [Slot],
    /// For each 4 KiB of addresses, its slots.
    blocks: FxHashMap<u64, (u32, u32)>,
}

impl<'a> Finder<'a> {
    const BLOCK: u32 = 12;

    fn new(dump: &'a Dump) -> Self {
        let (mut blocks, mut start) = (FxHashMap::default(), 0);
        for block in dump.slots().chunk_by(|a, b| a.address >> Self::BLOCK == b.address >> Self::BLOCK) {
            blocks.insert(block[0].address >> Self::BLOCK, (start, start + block.len() as u32));
            start += block.len() as u32;
        }
        Finder { slots: dump.slots(), blocks }
    }

    #[inline]
    fn find(&self, address: u64) -> Option<u32> {
        let &(start, end) = self.blocks.get(&(address >> Self::BLOCK))?;
        let block = &self.slots[start as usize..end as usize];
        let found = block.binary_search_by_key(&address, |slot| slot.address).ok()?;
        block[found].is_object().then_some(start + found as u32)
    }
}
