//! Gathers what `Heapreel.after_gc` tells of each cycle, inside the collection, and queues it.

use std::collections::VecDeque;

use super::census::{self, Counts, Tally};
use crate::state::{Continuity, Scene, Sink};
use crate::vm::stats;
use crate::wire::event::{EventKind, InfoValue, Pause};
use crate::{os, tend};

/// How many of the cycles that the blocks themselves set off one round delivers. The rest wait for a
/// later round, or a block that always collects would never let the program go on.
const SPARE: usize = 16;

/// Times are in nanoseconds.
#[derive(Default)]
pub struct Cycle {
    pub major: bool,
    pub reason: String,
    /// Since the Unix epoch.
    pub started_at: u64,
    pub duration: u64,
    pub pause: u64,
    pub marked: Objects,
    pub freed: Objects,
    pub path: String,
    pub line: u32,
}

#[derive(Default)]
pub struct Objects {
    pub count: u64,
    /// A [`census::table`].
    pub table: String,
}

/// The cycle under way.
struct Open {
    number: u64,
    /// A time of [`os::now`].
    start: u64,
    reached: EventKind,
    cycle: Cycle,
}

#[derive(Default)]
pub struct Cycles {
    subscriptions: usize,
    continuity: Continuity,
    tally: Tally,
    open: Option<Open>,
    /// The last cycle that was queued, or that came before the subscriptions.
    accounted: u64,
    /// Each cycle's number in turn, with nothing more if the VM hid it.
    queue: VecDeque<(u64, Option<Cycle>)>,
    /// How many more the round may deliver.
    due: usize,
    /// There is news for which no round has been asked.
    news: bool,
    /// The thread of the round under way, and the number of the cycle that it is delivering.
    round: Option<(usize, Option<u64>)>,
}

impl Cycles {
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
        let Cycles { subscriptions, round, .. } = *self;
        *self = Cycles { subscriptions, round, accounted: stats::cycle(), ..Cycles::default() };
    }

    /// Queues every cycle up to `last`. One whose start or marking went unseen counts as hidden.
    fn account_for(&mut self, last: u64) {
        let mut open = self.open.take().filter(|open| open.reached != EventKind::Start);
        for number in self.accounted + 1..=last {
            self.queue.push_back((number, open.take_if(|open| open.number == number).map(|open| open.cycle)));
            self.accounted = number;
            if !self.is_own_round() {
                (self.due, self.news) = (self.due + 1, true);
                tend::soon();
            }
        }
    }

    /// Between cycles: makes all that has happened due.
    pub fn settle(&mut self) {
        if self.subscriptions > 0 {
            self.account_for(stats::cycle());
            (self.due, self.news) = (self.queue.len(), !self.queue.is_empty());
        }
    }

    /// The number of the oldest cycle that not every block has returned from.
    pub fn undelivered(&self) -> Option<u64> {
        self.round.and_then(|(_, number)| number).or(self.queue.front().map(|&(number, _)| number))
    }

    /// Whether a round must be started. It says so once.
    pub fn wants_round(&mut self) -> bool {
        std::mem::take(&mut self.news) && self.round.is_none()
    }

    pub fn is_own_round(&self) -> bool {
        self.round.is_some_and(|(thread, _)| thread == os::pthread_self())
    }

    /// Makes the running thread the one that delivers, unless another is.
    pub fn begin_round(&mut self) -> bool {
        let free = self.round.is_none();
        if free {
            (self.round, self.due) = (Some((os::pthread_self(), None)), self.due + SPARE);
        }
        free
    }

    pub fn has_due(&self) -> bool {
        self.due > 0 && !self.queue.is_empty()
    }

    /// The next cycle to deliver. Asking tells that the one before has been.
    pub fn next(&mut self) -> Option<(u64, Option<Cycle>)> {
        let next = self.has_due().then(|| self.queue.pop_front()).flatten();
        self.due -= usize::from(next.is_some());
        self.round = self.round.map(|(thread, _)| (thread, next.as_ref().map(|&(number, _)| number)));
        next
    }

    /// The round has also dealt with any cycle that its own thread caused as it began.
    pub fn end_round(&mut self) {
        (self.round, self.due, self.news) = (None, 0, false);
    }
}

impl Sink for Cycles {
    fn stands_alone(&self) -> bool {
        self.subscriptions > 0
    }

    fn event(&mut self, scene: &mut Scene) {
        let event = scene.event;
        if self.subscriptions == 0 {
            return;
        }
        if self.continuity.step(scene.vm, event).gap || event.major && event.kind == EventKind::EndMark {
            self.tally = Tally::default();
        }
        if event.kind == EventKind::Start {
            self.account_for(event.cycle - 1);
            let cause = scene.vm.keys.info_names.iter().zip(&event.info).find(|(name, _)| *name == "gc_by");
            let reason = if let Some((_, InfoValue::Symbol(name))) = cause { name } else { "unknown" }.into();
            let started_at = os::epoch_time().saturating_sub(os::now() - event.time);
            let cycle = Cycle { reason, started_at, path: event.path.clone(), line: event.line, ..Cycle::default() };
            self.open = Some(Open { number: event.cycle, start: event.time, reached: event.kind, cycle });
        }
        let Some(open) = self.open.as_mut().filter(|open| open.number == event.cycle) else { return };
        match (open.reached, event.kind) {
            (EventKind::Start, EventKind::EndMark) => {
                let (marked, freed) = self.tally.count(scene.pages, scene.classes);
                let objects = |counts: Counts| Objects {
                    count: counts.values().sum(),
                    table: census::table(&counts, scene.classes),
                };
                (open.cycle.major, open.cycle.marked, open.cycle.freed) =
                    (event.major, objects(marked), objects(freed));
                open.reached = event.kind;
            }
            (EventKind::EndMark, EventKind::EndSweep) => open.reached = event.kind,
            _ => {}
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if let Some(open) = self.open.as_mut().filter(|open| open.number == pause.cycle) {
            open.cycle.duration = (pause.start + pause.length).saturating_sub(open.start);
            open.cycle.pause += pause.length.saturating_sub(pause.own);
            if open.reached == EventKind::EndSweep {
                self.account_for(pause.cycle);
            }
        }
    }

    /// The parent's cycles are the parent's to deliver, and only the thread that forked lives on.
    fn forked(&mut self) -> bool {
        self.round = self.round.filter(|_| self.is_own_round());
        self.start_afresh();
        true
    }
}
