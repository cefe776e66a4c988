//! Finds a stretch in which the heap grew and no collection ran, although one was due.

use super::cause::{Cause, Kind};
use crate::analysis::share;
use crate::reel::wire::event::EventKind;
use crate::replay::{Heap, Reel, Set};

/// A collection is overdue after this many times the allocations that the heap had room for. Ruby's counters of that
/// room are not exact.
const OVERDUE: f64 = 1.5;
/// RSS must have grown by this much. It rejects a short section that the program guards with `GC.disable`.
const LEAST_BYTES: u64 = 8 << 20;
const SMALLEST_SLOT: u64 = 40;

#[derive(Default)]
pub struct Stretches {
    /// At the event before, if that ended a cycle.
    before: Option<Start>,
    /// The stretch that the next marking ends, with its allocations.
    open: Option<(Cause, u64)>,
    largest: Option<Cause>,
}

struct Start {
    cycle: u64,
    allocated: u64,
    rss: u64,
    /// How many objects fit before Ruby would collect.
    room: u64,
}

impl Stretches {
    pub fn observe(&mut self, reel: &Reel, heap: &Heap) {
        let (moment, rss) = (reel.moments[heap.index], heap.event.rss);
        let stat = |key| reel.header.stat_index(key).and_then(|at| heap.event.stats.get(at).copied()).unwrap_or(0);
        if moment.kind == EventKind::EndMark
            && let Some((cause, allocations)) = &mut self.open
        {
            cause.bytes = (cause.bytes as f64 * share(heap.count(Set::Garbage), *allocations).min(1.0)) as u64;
            self.close();
        }
        if let Some(start) = self.before.take().filter(|_| !moment.fresh) {
            let allocations = moment.allocated.saturating_sub(start.allocated);
            if allocations as f64 > OVERDUE * start.room as f64 {
                let (first_cycle, last_cycle) = (Some(start.cycle), Some(moment.cycle));
                let cause =
                    Cause { first_cycle, last_cycle, ..Cause::new(Kind::GcDisabled, rss.saturating_sub(start.rss)) };
                self.open = Some((cause, allocations));
            }
        }
        if matches!(moment.kind, EventKind::Begin | EventKind::EndSweep) {
            let pages = ["heap_allocatable_pages", "heap_tomb_pages", "heap_empty_pages"].map(stat);
            let spare = pages
                .into_iter()
                .fold(0, u64::saturating_add)
                .saturating_mul(u64::from(reel.header.page_size) / SMALLEST_SLOT);
            let free = heap.slots() - heap.count(Set::Objects);
            let room = [free, spare, stat("heap_allocatable_slots")].into_iter().fold(0, u64::saturating_add);
            self.before = Some(Start { cycle: moment.cycle, allocated: moment.allocated, rss, room });
        }
    }

    fn close(&mut self) {
        let found = self.open.take().map(|(cause, _)| cause).filter(|cause| cause.bytes >= LEAST_BYTES);
        self.largest = self.largest.take().into_iter().chain(found).max_by_key(|cause| cause.bytes);
    }

    pub fn finish(mut self) -> Option<Cause> {
        self.close();
        self.largest
    }
}
