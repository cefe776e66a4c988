//! The sampled blocks of `record --malloc` at one event.

use std::collections::BTreeMap;

use super::{Birth, KindId, SiteId, Sites, Slot};
use crate::reel::wire::blocks::{BlockChange, BlockRecord, NativeFrame};

/// The object that pointed to a block when owners were last looked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Owner {
    /// As of that search; a later compaction may have moved it.
    pub address: u64,
    pub kind: KindId,
    pub birth: Birth,
    pub site: Option<SiteId>,
}

/// When a block was allocated or freed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct When {
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// `GC.count`.
    pub cycle: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub id: u64,
    /// What it takes of the allocator.
    pub size: u64,
    /// The bytes that it stands for. A sum of these estimates all that was allocated.
    pub weight: u64,
    /// How much of `size` is resident. That is measured only for large blocks.
    pub resident: u64,
    /// `None` if it is older than the reel, as what a forked child inherits is.
    pub born: Option<When>,
    pub freed: Option<When>,
    /// The caller of `malloc` first. [`super::Reel::libraries`] has the libraries.
    pub native: Vec<NativeFrame>,
    pub owner: Option<Owner>,
    stack: Option<SiteId>,
    is_moved: bool,
}

impl Block {
    /// How many blocks it stands for.
    pub fn count(&self) -> f64 {
        self.weight as f64 / self.size as f64
    }

    /// The resident bytes that it stands for. A sum of these estimates a part of the ledger's `malloc_used`.
    pub fn resident_weight(&self) -> u64 {
        (self.count() * self.resident as f64).round() as u64
    }

    /// The Ruby stack that asked for it. Where Ruby has only moved an object's contents into it, that object's site.
    pub fn site(&self) -> Option<SiteId> {
        if self.is_moved { self.owner?.site } else { self.stack }
    }
}

#[derive(Debug, Default)]
pub struct Blocks {
    live: BTreeMap<u64, Block>,
    freed: Vec<Block>,
}

impl Blocks {
    /// Those that have not been freed, oldest first.
    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.live.values()
    }

    /// Those that were freed since the event before.
    pub fn freed(&self) -> &[Block] {
        &self.freed
    }

    /// Takes in the changes of one event. `object_at` gives a slot of that event's heap that holds an object.
    pub(super) fn apply<'a>(
        &mut self,
        changes: impl Iterator<Item = BlockChange>,
        sites: &Sites,
        object_at: impl Fn(u64) -> Option<Slot<'a>>,
    ) {
        self.freed.clear();
        for change in changes {
            match change {
                BlockChange::Born(BlockRecord { id, size, weight, time, cycle, stack, is_moved, native }) => {
                    self.live.entry(id).or_insert_with(|| Block {
                        id,
                        size,
                        weight,
                        resident: size,
                        born: time.map(|time| When { time, cycle }),
                        freed: None,
                        native,
                        owner: None,
                        stack: stack.and_then(|stack| sites.resolve(stack)),
                        is_moved,
                    });
                }
                BlockChange::Freed { id, time, cycle } => {
                    let freed = Some(When { time, cycle });
                    self.freed.extend(self.live.remove(&id).map(|block| Block { freed, ..block }));
                }
                BlockChange::Owned { id, address } => {
                    if let (Some(block), Some(slot)) = (self.live.get_mut(&id), object_at(address)) {
                        block.owner =
                            Some(Owner { address, kind: slot.kind(), birth: slot.birth(), site: slot.site() });
                    }
                }
                BlockChange::Placed { id, stack } => {
                    self.live.entry(id).and_modify(|block| block.stack = sites.resolve(stack));
                }
                BlockChange::Resident { id, bytes } => {
                    self.live.entry(id).and_modify(|block| block.resident = bytes.min(block.size));
                }
            }
        }
    }

    /// Makes the live blocks older than the reel.
    pub(super) fn forget_past(&mut self) {
        self.freed.clear();
        for block in self.live.values_mut() {
            block.born = None;
            block.owner.iter_mut().for_each(|owner| owner.birth = Birth::Before);
        }
    }

    /// After damage, it is unknown which blocks were freed meanwhile. The next segment tells which live.
    pub(super) fn forget(&mut self) {
        self.live.clear();
    }
}
