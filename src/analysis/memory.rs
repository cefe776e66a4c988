//! Where the resident memory is, over time.

use serde::Serialize;

use super::leaks::growth::{self, Count};
use super::ledger::{LedgerRead, Ledgers};
use super::seconds;
use crate::reel::wire::event::EventKind;
use crate::replay::{Heap, Moment, Reel, SlotBytes};

/// A run with more markings than this has a sample at only every second, third or later one.
const MOST_SAMPLES: usize = 500;
/// Less growth than this is not reported: RSS swings by as much from `malloc`'s caches and from garbage
/// that awaits a collection.
pub const NOTABLE_BYTES: u64 = 16 << 20;
/// Memory outside the slots "keeps growing" only if the steady part of its growth is this large. It
/// rejects one large step followed by a slow creep.
const LEAST_STEADY_BYTES: f64 = NOTABLE_BYTES as f64 / 2.0;
/// With fewer samples than this, a few steps cannot be told from steady growth.
const LEAST_SAMPLES: usize = 6;
/// A reel ends without garbage if at most this many objects were allocated after a major cycle. Ending the
/// program takes a few.
const MOST_LATE_OBJECTS: u64 = 100;

#[derive(Debug, Serialize)]
pub struct Memory {
    /// At the first event, after markings, and at the last event.
    pub samples: Vec<Sample>,
    /// The highest RSS at any event.
    pub peak_rss: u64,
    /// From the end of start-up to the last event.
    pub growth: MemoryGrowth,
    /// No major cycle ran just before the last event, so what is in use there includes garbage and its buffers.
    pub ends_with_garbage: bool,
    #[serde(flatten)]
    pub reads: Ledgers,
}

impl Memory {
    /// The two reads of the ledger that show best where the growth since start-up went.
    pub fn compared_reads(&self) -> Option<(LedgerRead, LedgerRead)> {
        // A read that could not split malloc's memory is of no use beside one that could.
        let (reads, near) = (self.reads.ledgers.as_ref()?, self.reads.start_ledger?);
        let any_knows = reads.iter().any(LedgerRead::knows_malloc);
        let usable = || reads.iter().filter(|read| read.knows_malloc() || !any_knows);
        let start = usable().min_by_key(|read| (read.rss.abs_diff(near.rss), read.moment.abs_diff(near.moment)))?;
        Some((*start, *usable().next_back()?))
    }
}

/// In bytes. The three parts add up to `rss`, unless some pages are not resident.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Sample {
    /// The place of its event in the reel's moments.
    #[serde(skip)]
    pub moment: usize,
    pub cycle: u64,
    pub event: &'static str,
    pub time_s: f64,
    pub rss: u64,
    /// Slots whose objects are not known to be dead.
    pub live_slots: u64,
    pub free_slots: u64,
    pub rest: u64,
}

impl Sample {
    pub fn of(heap: &Heap) -> Sample {
        let (event, SlotBytes { total, live: live_slots }) = (&heap.event, heap.slot_bytes());
        Sample {
            moment: heap.index,
            cycle: event.cycle,
            event: event.kind.name(),
            time_s: seconds(event.time),
            rss: event.rss,
            live_slots,
            free_slots: total - live_slots,
            rest: event.rss.saturating_sub(total),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct MemoryGrowth {
    pub from_cycle: u64,
    pub rss: i64,
    /// Live or free.
    pub slots: i64,
    pub rest: i64,
    /// Whether `rest` grew in every part of the run; `None` with too few samples to tell.
    pub rest_keeps_growing: Option<bool>,
}

pub(super) struct Pass<'a> {
    moments: &'a [Moment],
    /// Taking it allocates a little after the last collection.
    ends_with_graph: bool,
    stride: usize,
    markings: usize,
    peak: u64,
    samples: Vec<Sample>,
    reads: Vec<LedgerRead>,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        Pass {
            moments: &reel.moments,
            ends_with_graph: reel.last().kind == EventKind::Finish
                && reel.graphs().last().is_some_and(|graph| graph.cycle == reel.last().cycle),
            stride: reel.cycles() as usize / MOST_SAMPLES + 1,
            markings: 0,
            peak: 0,
            samples: Vec::new(),
            reads: Vec::new(),
        }
    }

    pub fn observe(&mut self, heap: &Heap) {
        let event = &heap.event;
        self.peak = self.peak.max(event.rss);
        self.markings += usize::from(event.kind == EventKind::EndMark);
        let due = event.kind == EventKind::EndMark && self.markings.is_multiple_of(self.stride);
        if event.rss > 0 && (due || heap.index == 0 || heap.index + 1 == self.moments.len()) {
            self.samples.push(Sample::of(heap));
        }
        self.reads.extend(LedgerRead::of(heap));
    }

    pub fn finish(self, start_up_until: Option<u64>) -> Option<Memory> {
        let begin = self.samples.iter().position(|sample| Some(sample.cycle) >= start_up_until);
        let run = &self.samples[begin.unwrap_or(self.samples.len().checked_sub(1)?)..];
        let (first, last) = (run[0], run[run.len() - 1]);
        let change = |part: fn(Sample) -> u64| (part(last) as i64).wrapping_sub(part(first) as i64);
        let allocated = |index: usize| self.moments[index].allocated as f64;
        let rest: Vec<_> =
            run.iter().map(|sample| Count { at: allocated(sample.moment), value: sample.rest as f64 }).collect();
        let growth = MemoryGrowth {
            from_cycle: first.cycle,
            rss: change(|sample| sample.rss),
            slots: change(|sample| sample.live_slots + sample.free_slots),
            rest: change(|sample| sample.rest),
            rest_keeps_growing: (run.len() >= LEAST_SAMPLES)
                .then(|| growth::by_counts(&rest, LEAST_STEADY_BYTES).is_some()),
        };
        Some(Memory {
            reads: Ledgers::of(self.reads, first.moment, first.rss),
            ends_with_garbage: !self.ends_with_graph && !ends_collected(self.moments),
            samples: self.samples,
            peak_rss: self.peak,
            growth,
        })
    }
}

/// Whether a major cycle was swept to its end with next to nothing allocated since its marking.
fn ends_collected(moments: &[Moment]) -> bool {
    let allocated = moments.last().map_or(0, |last| last.allocated);
    let late = moments.iter().rev().take_while(|it| allocated.saturating_sub(it.allocated) <= MOST_LATE_OBJECTS);
    late.skip_while(|it| it.kind != EventKind::EndSweep).any(|it| it.kind == EventKind::EndMark && it.major)
}
