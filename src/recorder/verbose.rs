//! `record --verbose`: a line on standard error as each cycle ends.

use crate::os;
use crate::state::{Scene, Sink};
use crate::vm::layout::Bitmap;
use crate::vm::page;
use crate::vm::stats::Counter;
use crate::wire::event::{EventKind, Pause};

/// What is known of the cycle under way.
#[derive(Default)]
pub struct Verbose {
    cycle: u64,
    major: bool,
    /// Slots in use at the end of marking, and those of them that survive.
    marked: Option<(u64, u64)>,
    /// Known once the sweep has ended.
    capacity: Option<u64>,
    nanos: u64,
}

impl Sink for Verbose {
    fn event(&mut self, scene: &mut Scene) {
        let keys = &scene.vm.keys;
        if self.cycle != scene.event.cycle {
            *self = Verbose { cycle: scene.event.cycle, ..Verbose::default() };
        }
        self.major = scene.event.major;
        match scene.event.kind {
            EventKind::EndMark => {
                let survivors: usize = scene.pages.all.iter().map(|page| page::count(page, Bitmap::Marked)).sum();
                self.marked = Some((keys.counter(Counter::LiveSlots), survivors as u64));
            }
            EventKind::EndSweep => self.capacity = Some(keys.counter(Counter::AvailableSlots)),
            _ => {}
        }
    }

    fn pause(&mut self, pause: &Pause) {
        self.nanos += pause.length.saturating_sub(pause.own);
        if let (Some((before, after)), Some(capacity)) = (self.marked, self.capacity.take()) {
            let (pid, cycle, millis) = (std::process::id(), self.cycle, self.nanos as f64 / 1e6);
            let kind = if self.major { "major" } else { "minor" };
            os::say(&format!(
                "[{pid}] GC {cycle} {kind}: {before} -> {after} objects, capacity {capacity} slots, {millis:.2} ms"
            ));
        }
    }
}
