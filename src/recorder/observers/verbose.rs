//! `record --verbose`: a line on standard error as each cycle ends.

use crate::heap::cycles::CycleSummary;
use crate::observe::reel_file::ReelFile;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::vm::stats::Counter;
use crate::wire::event::EventKind;
use crate::wire::pages::Flag;

/// What is known of the cycle under way.
#[derive(Default)]
pub struct Verbose {
    /// Slots in use at the end of marking, and those of them that survive.
    objects: u64,
    survivors: usize,
    /// Slots at the end of the sweep.
    capacity: u64,
}

impl Observer<ReelFile> for Verbose {
    fn wants(&self) -> Wants {
        Wants::HEAP
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, _: &mut ReelFile) {
        let stats = &heap.pages.still.vm.stats;
        if heap.event.kind == EventKind::EndMark {
            self.objects = stats.counter(Counter::LiveSlots);
            self.survivors = heap.pages.all.iter().map(|page| page.count(Flag::Marked)).sum();
        }
        self.capacity = stats.counter(Counter::AvailableSlots);
    }

    fn cycle_end(&mut self, cycle: &CycleSummary, out: &mut ReelFile) {
        let Verbose { objects, survivors, capacity } = self;
        let (pid, number, millis) = (out.pid(), cycle.number, cycle.paused as f64 / 1e6);
        let kind = if cycle.major { "major" } else { "minor" };
        if cycle.is_whole {
            out.recording.say(&format!(
                "[{pid}] GC {number} {kind}: {objects} -> {survivors} objects, capacity {capacity} slots, {millis:.2} ms"
            ));
        }
    }
}
