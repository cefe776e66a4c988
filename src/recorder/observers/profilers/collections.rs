//! `GC.enable_profiling`: what each cycle took and freed.

use crate::heap::census::{self, Amount, Marked};
use crate::heap::cycles::CycleSummary;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::os::collections::List;
use crate::vm::stats;
use crate::wire::event::EventKind;

pub struct CollectionProfiler {
    /// `GC.count` when profiling began.
    since: u64,
    last_marking: Marked<Amount>,
    /// The cycles that were seen whole.
    pub cycles: List<(CycleSummary, Marked<Amount>)>,
}

impl CollectionProfiler {
    pub fn new() -> CollectionProfiler {
        CollectionProfiler { since: stats::cycle(), last_marking: Marked::default(), cycles: List::default() }
    }

    pub fn missed(&self) -> u64 {
        stats::cycle() - self.since - self.cycles.len() as u64
    }
}

impl Observer for CollectionProfiler {
    fn wants(&self) -> Wants {
        Wants::HEAP
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, _: &mut ()) {
        if heap.event.kind == EventKind::EndMark {
            self.last_marking = census::weigh_marking(heap.pages);
        }
    }

    fn cycle_end(&mut self, summary: &CycleSummary, _: &mut ()) {
        if summary.is_whole && summary.number > self.since {
            self.cycles.push((summary.clone(), std::mem::take(&mut self.last_marking)));
        }
    }
}
