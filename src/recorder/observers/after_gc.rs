//! Gathers what `Heapreel.after_gc` tells of each cycle, inside the collection, and queues it.
//!
//! The queue is delivered in *rounds*: a thread is started, calls the blocks for all that is due, and ends.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use crate::heap::census::{ByClass, Marked, MarkingCensus};
use crate::heap::cycles::CycleSummary;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::os;
use crate::runtime::safe_points;
use crate::vm::page_list::Relocation;
use crate::vm::stats;
use crate::wire::event::EventKind;

/// How many of the cycles that the blocks themselves set off one round delivers. The rest wait for a
/// later round, or a block that always collects would never let the program go on.
const MOST_OWN_CYCLES: u64 = 16;
/// While a block is stuck, the cycles past either bound are only counted, as missed.
const MOST_QUEUED_CYCLES: usize = 1000;
const MOST_QUEUED_BYTES: usize = 16 << 20;
/// A thread that is killed before it has run never says so. After this long another may be started.
const THREAD_START_TIMEOUT_NANOS: u64 = 1_000_000_000;

pub struct Cycle {
    pub summary: CycleSummary,
    /// In nanoseconds since the Unix epoch.
    pub started_at: u64,
    pub objects: Marked<ByClass>,
}

impl Cycle {
    fn bytes(&self) -> usize {
        self.objects.kept.table.len() + self.objects.freed.table.len()
    }
}

struct Round {
    thread: usize,
    /// The number of the cycle that it is delivering.
    delivering: Option<u64>,
}

#[derive(Default)]
pub struct AfterGc {
    subscriptions: usize,
    census: MarkingCensus,
    /// What the last marking found, after its cycle's number.
    counted: Option<(u64, Marked<ByClass>)>,
    /// The cycles after `delivered` and up to `ended` are to be delivered. Those that `queue` lacks were missed.
    delivered: u64,
    ended: u64,
    queue: VecDeque<Cycle>,
    queued_bytes: usize,
    /// How many more the round may deliver.
    due: u64,
    /// A cycle has ended for which no round has been asked.
    needs_round: bool,
    /// When a round's thread was started that has not run yet.
    starting_since: Option<u64>,
    round: Option<Round>,
    /// The round that has been started and not yet waited for. Its thread sends once as it begins, and hangs
    /// up as it ends.
    pub awaited: Option<Receiver<()>>,
}

impl AfterGc {
    pub fn subscribe(&mut self) {
        if self.subscriptions == 0 {
            self.start_afresh();
        }
        self.subscriptions += 1;
    }

    pub fn unsubscribe(&mut self) {
        self.subscriptions = self.subscriptions.saturating_sub(1);
        if self.subscriptions == 0 {
            self.start_afresh();
        }
    }

    fn start_afresh(&mut self) {
        (self.census, self.counted, self.queue, self.queued_bytes, self.due, self.needs_round) = Default::default();
        (self.delivered, self.ended) = (stats::cycle(), stats::cycle());
    }

    /// Every cycle up to `last` is over, whether or not it was seen.
    fn end_up_to(&mut self, last: u64) {
        let new = last.saturating_sub(self.ended);
        self.ended += new;
        if new > 0 && !self.is_own_round() {
            (self.due, self.needs_round) = (self.due + new, true);
            safe_points::request();
        }
    }

    /// Between cycles: makes all that has happened due.
    pub fn settle(&mut self) {
        if self.subscriptions > 0 {
            self.end_up_to(stats::cycle());
            (self.due, self.needs_round) = (self.ended - self.delivered, self.ended > self.delivered);
        }
    }

    /// The number of the oldest cycle that not every block has returned from.
    pub fn undelivered(&self) -> Option<u64> {
        let next = (self.ended > self.delivered).then_some(self.delivered + 1);
        self.round.as_ref().and_then(|round| round.delivering).or(next)
    }

    /// Whether a round's thread must be started now. Starting one can collect, which asks for another round, so
    /// none is started while the last has not run: else that could go on for ever before any of them has.
    pub fn claim_thread(&mut self) -> bool {
        let is_starting = self.starting_since.is_some_and(|since| os::now() - since < THREAD_START_TIMEOUT_NANOS);
        let claimed = !is_starting && std::mem::take(&mut self.needs_round) && self.round.is_none();
        if claimed {
            self.starting_since = Some(os::now());
        }
        claimed
    }

    /// The wait for the claimed thread counts from here, since starting it can take many cycles.
    pub fn note_thread(&mut self, is_started: bool) {
        self.starting_since = is_started.then(os::now);
    }

    pub fn is_own_round(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.thread == os::thread_id())
    }

    /// Makes the running thread the one that delivers, unless another is.
    pub fn begin_round(&mut self) -> bool {
        self.starting_since = None;
        let is_free = self.round.is_none();
        if is_free {
            self.round = Some(Round { thread: os::thread_id(), delivering: None });
            self.due += MOST_OWN_CYCLES;
        }
        is_free
    }

    pub fn has_due(&self) -> bool {
        self.due > 0 && self.ended > self.delivered
    }

    /// The next cycle's number, with nothing more if it was missed. Asking tells that the one before is delivered.
    pub fn next(&mut self) -> Option<(u64, Option<Cycle>)> {
        let number = self.has_due().then_some(self.delivered + 1);
        if let Some(round) = &mut self.round {
            round.delivering = number;
        }
        (self.delivered, self.due) = (number?, self.due - 1);
        let is_queued = self.queue.front().is_some_and(|cycle| cycle.summary.number == self.delivered);
        let cycle = is_queued.then(|| self.queue.pop_front()).flatten();
        self.queued_bytes -= cycle.as_ref().map_or(0, Cycle::bytes);
        Some((self.delivered, cycle))
    }

    /// The round has also dealt with any cycle that its own thread caused as it began.
    pub fn end_round(&mut self) {
        (self.round, self.due, self.needs_round) = (None, 0, false);
    }

    fn has_room(&self) -> bool {
        self.queue.len() < MOST_QUEUED_CYCLES && self.queued_bytes < MOST_QUEUED_BYTES
    }
}

impl Observer for AfterGc {
    fn wants(&self) -> Wants {
        Wants { heap: self.subscriptions > 0, ..Wants::default() }
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, _: &mut ()) {
        match heap.event.kind {
            _ if self.subscriptions == 0 => {}
            EventKind::Start => self.end_up_to(heap.event.cycle - 1),
            EventKind::EndMark => {
                self.counted = Some((heap.event.cycle, self.census.count(heap.pages, heap.tables, heap.event.major)));
            }
            _ => {}
        }
    }

    fn cycle_end(&mut self, summary: &CycleSummary, _: &mut ()) {
        let Some((number, objects)) = self.counted.take().filter(|&(number, _)| number == summary.number) else {
            return;
        };
        if number > self.ended && self.has_room() {
            let started_at = os::epoch_time().saturating_sub(os::now() - summary.start);
            let cycle = Cycle { summary: summary.clone(), started_at, objects };
            self.queued_bytes += cycle.bytes();
            self.queue.push_back(cycle);
        }
        self.end_up_to(number);
    }

    /// The census knows its objects by their slots.
    fn compaction(&mut self, _: &Relocation, _: &mut ()) {
        self.census = MarkingCensus::default();
    }

    /// The parent's cycles are the parent's to deliver, and only the thread that forked lives on.
    fn forked(&mut self) {
        if !self.is_own_round() {
            self.round = None;
        }
        // The other end may have been in use by a thread that does not exist here.
        std::mem::forget(self.awaited.take());
        self.starting_since = None;
        self.start_afresh();
    }
}
