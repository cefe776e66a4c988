//! One of two dumps that are compared, with its references resolved.

use std::hash::{BuildHasher, Hasher};

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::import::PlacedDump;
use crate::import::dump::{Dump, Slot};

pub struct Side<'a> {
    pub placed: &'a PlacedDump,
    /// The latest generation of any object; `None` if none was traced.
    pub newest: Option<u32>,
    /// The dump has every living object of the generations before this one. Other threads can allocate and collect
    /// while it is written, so with those this is the generation of the File that it was written to.
    pub settled: Option<u32>,
    /// Where each slot's references start in `targets`. The roots come after the last slot's.
    starts: Vec<usize>,
    targets: Vec<u32>,
    /// For each slot, a hash of its text or else of the types and texts of what it refers to. No
    /// address goes into it, so a move leaves it as it is.
    pub fingerprints: Vec<u32>,
    /// For each slot, whether a root leads to it. All count as reachable if the dump cannot tell.
    pub reachable: Vec<bool>,
}

impl<'a> Side<'a> {
    pub fn new(placed: &'a PlacedDump) -> Self {
        let dump = &placed.dump;
        let by_address = AddressIndex::new(dump);
        let (mut starts, mut targets, mut newest) = (vec![0], Vec::new(), None);
        // For each slot, a hash of its type and its text. The lowest bit is set if it has a text.
        let mut own_hashes = vec![0; dump.slots().len()];
        for (slot, own_hash) in dump.slots().iter().zip(&mut own_hashes) {
            if slot.is_object() {
                let details = dump.details(slot);
                targets.extend(details.targets.iter().filter_map(|address| by_address.find(address)));
                newest = newest.max(details.generation);
                *own_hash = details.text ^ u32::from(dump.form(slot).ty.0) << 1;
            }
            starts.push(targets.len());
        }
        let roots = dump.contents.roots.iter().flat_map(|(_, addresses)| addresses);
        targets.extend(roots.filter_map(|&address| by_address.find(address)));
        starts.push(targets.len());

        let files = dump.objects().filter(|(_, slot)| dump.form(slot).ty.name() == "FILE");
        let settled =
            if dump.has_threads() { files.filter_map(|(_, slot)| dump.details(slot).generation).max() } else { newest };

        let mut side =
            Side { placed, newest, settled, starts, targets, fingerprints: Vec::new(), reachable: Vec::new() };
        let fingerprint = |(index, &own_hash): (usize, &u32)| {
            let mut hasher = FxBuildHasher.build_hasher();
            hasher.write_u32(own_hash);
            if own_hash & 1 == 0 {
                side.targets(index as u32).iter().for_each(|&target| hasher.write_u32(own_hashes[target as usize]));
            }
            hasher.finish() as u32
        };
        side.fingerprints = own_hashes.par_iter().enumerate().map(fingerprint).collect();
        side.reachable = side.reach();
        side
    }

    pub fn dump(&self) -> &'a Dump {
        &self.placed.dump
    }

    #[inline]
    pub fn slot(&self, index: u32) -> &'a Slot {
        &self.dump().slots()[index as usize]
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> + 'a {
        self.dump().objects().map(|(index, _)| index as u32)
    }

    /// Whether the slot has an internal object with this `imemo_type`.
    pub fn is_imemo(&self, index: u32, name: &[u8]) -> bool {
        let dump = self.dump();
        dump.form(self.slot(index)).imemo_type.is_some_and(|id| dump.imemo_types[id as usize] == name)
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
struct AddressIndex<'a> {
    slots: &'a [Slot],
    /// For each 4 KiB of addresses, its slots.
    blocks: FxHashMap<u64, (u32, u32)>,
}

impl<'a> AddressIndex<'a> {
    /// The low bits of an address, which vary within a block.
    const BLOCK: u32 = 12;

    fn new(dump: &'a Dump) -> Self {
        let (mut blocks, mut start) = (FxHashMap::default(), 0);
        for block in dump.slots().chunk_by(|a, b| a.address >> Self::BLOCK == b.address >> Self::BLOCK) {
            blocks.insert(block[0].address >> Self::BLOCK, (start, start + block.len() as u32));
            start += block.len() as u32;
        }
        AddressIndex { slots: dump.slots(), blocks }
    }

    #[inline]
    fn find(&self, address: u64) -> Option<u32> {
        let &(start, end) = self.blocks.get(&(address >> Self::BLOCK))?;
        let block = &self.slots[start as usize..end as usize];
        let found = block.binary_search_by_key(&address, |slot| slot.address).ok()?;
        block[found].is_object().then_some(start + found as u32)
    }
}
