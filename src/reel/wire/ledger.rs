//! One read of where the process's resident memory is: its sums, and which page is what.

use super::bytes::{Cursor, Decoded, Malformed, Put};

/// Runs count in pages of this size, whatever the system's own.
pub const PAGE_BYTES: u64 = 4096;

/// Whose `malloc` the process calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Allocator {
    #[default]
    Unknown,
    Glibc,
    Jemalloc,
}

/// The memory that `malloc` has, in resident bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MallocBytes {
    pub used: u64,
    pub free: u64,
    /// The part of `free` that `malloc_trim(0)` would return.
    pub trimmable: u64,
}

/// The payload of a `LEDGER` chunk, which comes before its event. All sizes are resident bytes. What the parts leave
/// of `rss` is unexplained.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LedgerRecord {
    pub allocator: Allocator,
    pub rss: u64,
    pub pss: u64,
    /// What no other process maps.
    pub private: u64,
    /// The heap's pages, empty ones included.
    pub slots: u64,
    /// `None` if the allocator is unknown, or another thread changed it under the read.
    pub malloc: Option<MallocBytes>,
    pub stacks: u64,
    pub jit: u64,
    /// Mapped files and shared memory, with the variables of libraries.
    pub files: u64,
    /// What the recorder itself has asked of `malloc`; not all of it need be resident.
    pub recorder: u64,
}

impl LedgerRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let LedgerRecord { allocator, rss, pss, private, slots, malloc, stacks, jit, files, recorder } = *self;
        out.extend([allocator as u8, malloc.is_some().into()]);
        let MallocBytes { used, free, trimmable } = malloc.unwrap_or_default();
        for bytes in [rss, pss, private, slots, used, free, trimmable, stacks, jit, files, recorder] {
            out.uint(bytes);
        }
    }

    pub fn decode(mut input: Cursor) -> Decoded<LedgerRecord> {
        let known = [Allocator::Glibc, Allocator::Jemalloc];
        let (allocator, has_malloc) = (input.byte()?, input.byte()? != 0);
        let mut bytes = || input.uint().and_then(plausible);
        Ok(LedgerRecord {
            allocator: known.into_iter().find(|&known| known as u8 == allocator).unwrap_or_default(),
            rss: bytes()?,
            pss: bytes()?,
            private: bytes()?,
            slots: bytes()?,
            malloc: Some(MallocBytes { used: bytes()?, free: bytes()?, trimmable: bytes()? }).filter(|_| has_malloc),
            stacks: bytes()?,
            jit: bytes()?,
            files: bytes()?,
            recorder: bytes()?,
        })
    }
}

/// Refuses a size that no process has, so that sums of sizes cannot overflow.
pub(super) fn plausible(bytes: u64) -> Decoded<u64> {
    if bytes < 1 << 44 { Ok(bytes) } else { Err(Malformed("a size is larger than any memory")) }
}

/// What a resident page is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum PageUse {
    Other,
    /// Part of a heap page. The heap tells whether its slots are live.
    Slots,
    /// Less than half of it is free.
    MallocUsed,
    /// Half or more is free, and the rest keeps it from being returned.
    MallocMostlyFree,
    MallocFree,
    /// The allocator does not tell which of its pages are in use, as jemalloc does not.
    Malloc,
    Stack,
    Jit,
    /// A file's resident pages stand together, at the start of its mapping.
    File,
    /// Only in `SHARING`: another process maps the same page.
    Shared,
    /// Only in `SHARING`.
    Private,
}

/// Neighbouring resident pages of one use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub address: u64,
    pub pages: u64,
    pub used_for: PageUse,
}

impl Run {
    pub fn end(&self) -> u64 {
        self.address + self.pages * PAGE_BYTES
    }

    /// The payload of one `RESIDENT` or `SHARING` chunk. The runs are in address order.
    pub fn encode_all(out: &mut Vec<u8>, runs: &[Run]) {
        let mut end = 0;
        for run in runs {
            out.uint((run.address - end) / PAGE_BYTES);
            out.uint(run.pages << 4 | run.used_for as u64);
            end = run.end();
        }
    }

    pub fn decode_all(input: Cursor) -> impl Iterator<Item = Decoded<Run>> {
        use PageUse::*;
        const USES: [PageUse; 11] =
            [Other, Slots, MallocUsed, MallocMostlyFree, MallocFree, Malloc, Stack, Jit, File, Shared, Private];
        let mut end = 0u64;
        input.each(move |input| {
            let (gap, word) = (input.uint()?, input.uint()?);
            let (first, pages) = ((end / PAGE_BYTES).saturating_add(gap), word >> 4);
            if first >= 1 << 48 || pages >= 1 << 32 {
                return Err(Malformed("a run of pages lies beyond any memory"));
            }
            let used_for = USES.get(word as usize & 15).copied().unwrap_or(Other);
            let run = Run { address: first * PAGE_BYTES, pages, used_for };
            end = run.end();
            Ok(run)
        })
    }
}
