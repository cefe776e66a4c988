//! Where the resident memory was at the ledger's latest read.

use crate::reel::wire::bytes::{Cursor, Decoded, Malformed};
use crate::reel::wire::ledger::{Allocator, LedgerRecord, PageUse, Run};

/// Resident bytes by their use. They add up to the ledger's `rss`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Parts {
    /// Slots whose objects are not known to be dead.
    pub live_slots: u64,
    pub free_slots: u64,
    /// Both are `None` if the allocator could not be read. Its memory is then in `other`.
    pub malloc_used: Option<u64>,
    pub malloc_free: Option<u64>,
    pub stacks: u64,
    pub jit: u64,
    pub files: u64,
    pub other: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    /// The place in [`super::Reel::moments`] of the event at which it was read.
    pub index: usize,
    pub allocator: Allocator,
    pub rss: u64,
    pub pss: u64,
    pub private: u64,
    /// What `malloc_trim(0)` would have returned.
    pub trimmable: Option<u64>,
    /// The most that the recorder itself can have of `malloc_used`.
    pub recorder: u64,
    pub parts: Parts,
    /// Every resident page, in address order. Empty without `record --malloc`.
    pub resident: Vec<Run>,
    /// The resident parts of the heap's pages, as [`PageUse::Shared`] or [`PageUse::Private`], in address order.
    /// Empty if the system did not tell.
    pub sharing: Vec<Run>,
}

impl Ledger {
    /// Whether another process mapped the page at this address too; `None` if that is unknown.
    pub fn is_shared(&self, address: u64) -> Option<bool> {
        let run = self.sharing.get(self.sharing.partition_point(|run| run.end() <= address))?;
        (run.address <= address).then_some(run.used_for == PageUse::Shared)
    }
}

/// The chunks of a read whose event is still to come.
#[derive(Default)]
pub(super) struct PendingLedger {
    pub record: Option<LedgerRecord>,
    pub resident: Vec<Run>,
    pub sharing: Vec<Run>,
}

/// Adds the runs of one chunk to those of the chunks before.
pub(super) fn add_runs(runs: &mut Vec<Run>, payload: Cursor) -> Decoded<()> {
    for run in Run::decode_all(payload) {
        let run = run?;
        if runs.last().is_some_and(|last| last.end() > run.address) {
            return Err(Malformed("runs of pages are out of order"));
        }
        runs.push(run);
    }
    Ok(())
}

impl PendingLedger {
    /// `None` if the event has no read.
    pub fn finish(self, index: usize, live_slot_bytes: impl FnOnce() -> u64) -> Option<Ledger> {
        let LedgerRecord { allocator, rss, pss, private, slots, malloc, stacks, jit, files, recorder } = self.record?;
        let mut rest = rss;
        let mut take = |bytes: u64| {
            let taken = bytes.min(rest);
            rest -= taken;
            taken
        };
        let (slots, live) = (take(slots), live_slot_bytes());
        let parts = Parts {
            live_slots: live.min(slots),
            free_slots: slots.saturating_sub(live),
            stacks: take(stacks),
            jit: take(jit),
            files: take(files),
            malloc_free: malloc.map(|malloc| take(malloc.free)),
            malloc_used: malloc.map(|malloc| take(malloc.used)),
            other: take(u64::MAX),
        };
        let (trimmable, PendingLedger { resident, sharing, .. }) = (malloc.map(|malloc| malloc.trimmable), self);
        Some(Ledger { index, allocator, rss, pss, private, trimmable, recorder, parts, resident, sharing })
    }
}
