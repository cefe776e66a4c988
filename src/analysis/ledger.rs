//! The reads of the ledger: RSS split by what it is used for.

use std::ops::Index;

use serde::{Serialize, Serializer};

use super::seconds;
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::ledger::{Allocator, LedgerRecord};
use crate::replay::{Heap, Parts, Reel};

/// A run with more reads than this lists only every second, third or later one.
const MOST_READS: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    LiveSlots,
    FreeSlots,
    MallocUsed,
    MallocFree,
    Stacks,
    Jit,
    Files,
    Other,
}

impl Part {
    pub const ALL: [Part; 8] = {
        use Part::*;
        [LiveSlots, FreeSlots, MallocUsed, MallocFree, Stacks, Jit, Files, Other]
    };

    /// As in JSON.
    pub fn key(self) -> &'static str {
        ["live_slots", "free_slots", "malloc_used", "malloc_free", "stacks", "jit", "files", "other"][self as usize]
    }

    pub fn bytes(self, parts: &Parts) -> Option<u64> {
        match self {
            Part::LiveSlots => Some(parts.live_slots),
            Part::FreeSlots => Some(parts.free_slots),
            Part::MallocUsed => parts.malloc_used,
            Part::MallocFree => parts.malloc_free,
            Part::Stacks => Some(parts.stacks),
            Part::Jit => Some(parts.jit),
            Part::Files => Some(parts.files),
            Part::Other => Some(parts.other),
        }
    }
}

/// A value for each part. It serializes as an object with the parts' keys.
#[derive(Debug, Clone, Copy)]
pub struct ByPart<T>([T; Part::ALL.len()]);

impl<T> ByPart<T> {
    pub fn new(value: impl FnMut(Part) -> T) -> ByPart<T> {
        ByPart(Part::ALL.map(value))
    }
}

impl<T> Index<Part> for ByPart<T> {
    type Output = T;

    fn index(&self, part: Part) -> &T {
        &self.0[part as usize]
    }
}

impl<T: Serialize> Serialize for ByPart<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Part::ALL.map(|part| (part.key(), &self[part])))
    }
}

/// One read of the ledger, in resident bytes. What is unknown is `None`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct LedgerRead {
    /// The place of its event in the reel's moments.
    #[serde(skip)]
    pub moment: usize,
    pub cycle: u64,
    pub event: &'static str,
    pub time_s: f64,
    pub allocator: Option<&'static str>,
    pub rss: u64,
    pub pss: u64,
    pub private: u64,
    /// What `malloc_trim(0)` would have returned.
    pub trimmable: Option<u64>,
    /// The most that the recorder itself can have of `malloc_used`.
    pub recorder: u64,
    /// Those that are known add up to `rss`.
    pub parts: ByPart<Option<u64>>,
}

impl LedgerRead {
    /// `None` unless the ledger was read at this very event.
    pub fn of(heap: &Heap) -> Option<LedgerRead> {
        let ledger = heap.new_ledger()?;
        Some(LedgerRead {
            moment: heap.index,
            cycle: heap.event.cycle,
            event: heap.event.kind.name(),
            time_s: seconds(heap.event.time),
            allocator: allocator_name(ledger.allocator),
            rss: ledger.rss,
            pss: ledger.pss,
            private: ledger.private,
            trimmable: ledger.trimmable,
            recorder: ledger.recorder,
            parts: ByPart::new(|part| part.bytes(&ledger.parts)),
        })
    }

    /// If not, malloc's memory is in [`Part::Other`].
    pub fn knows_malloc(&self) -> bool {
        self.parts[Part::MallocUsed].is_some()
    }

    /// The most by which the recorder's own blocks have grown.
    pub fn recorder_growth_since(&self, earlier: &LedgerRead) -> i64 {
        self.recorder.saturating_sub(earlier.recorder) as i64
    }

    /// How much a part grew since an earlier read; `None` unless both reads count the same things in it.
    pub fn growth_since(&self, earlier: &LedgerRead, part: Part) -> Option<i64> {
        let comparable = part != Part::Other || self.knows_malloc() == earlier.knows_malloc();
        comparable.then_some(self.parts[part]? as i64 - earlier.parts[part]? as i64)
    }
}

/// The allocator of a reel's process, without a replay. `None` if it is unknown, or the reel has no ledger.
pub fn allocator(reel: &Reel) -> Option<&'static str> {
    let mut last = Allocator::Unknown;
    let read = reel.each_chunk(Tag::LEDGER, |payload| {
        last = LedgerRecord::decode(payload)?.allocator;
        Ok(())
    });
    read.ok().and(allocator_name(last))
}

pub(super) fn allocator_name(allocator: Allocator) -> Option<&'static str> {
    match allocator {
        Allocator::Unknown => None,
        Allocator::Glibc => Some("glibc"),
        Allocator::Jemalloc => Some("jemalloc"),
    }
}

/// All are `None` for a reel without a ledger.
#[derive(Debug, Default, Serialize)]
pub struct Ledgers {
    /// The last read.
    pub ledger: Option<LedgerRead>,
    /// The read with the highest RSS.
    pub peak_ledger: Option<LedgerRead>,
    /// The read that is nearest to the end of start-up.
    pub start_ledger: Option<LedgerRead>,
    /// Over time, with the first read and these three among them.
    pub ledgers: Option<Vec<LedgerRead>>,
}

impl Ledgers {
    /// Start-up ended at the event `start`, with an RSS of `start_rss`.
    pub(super) fn of(mut reads: Vec<LedgerRead>, start: usize, start_rss: u64) -> Ledgers {
        let Some(&last) = reads.last() else { return Ledgers::default() };
        let peak_ledger = reads.iter().max_by_key(|read| read.rss).copied();
        // Reads are sparse. Of the two around the end of start-up, the one that is nearer in RSS is more like it.
        let next = reads.partition_point(|read| read.moment < start);
        let around = reads[next.saturating_sub(1)..].iter().take(2).rev();
        let start_ledger = around.min_by_key(|read| read.rss.abs_diff(start_rss)).copied();

        let (stride, mut places) = (reads.len().div_ceil(MOST_READS), 0usize..);
        let named = [Some(last), peak_ledger, start_ledger].map(|read| read.map(|read| read.moment));
        reads.retain(|read| {
            places.next().is_some_and(|place| place.is_multiple_of(stride)) || named.contains(&Some(read.moment))
        });
        Ledgers { ledger: Some(last), peak_ledger, start_ledger, ledgers: Some(reads) }
    }
}
