//! A lazy sweep, and when it frees the garbage's bytes. Those are taken off the count that starts the next cycle.
//!
//! It goes through the pages in their order, and advances as the program takes the slots that it finds. So most garbage
//! lies at its beginning, where the sweep before it found the first slots.

use super::trace::{Cycle, Trace};

/// One step ends with the page at which it has found this many slots for the program.
const STEP: f64 = 2048.0;
/// A first step has reached all the garbage if it left at most this share of its bytes.
const LEFT_OVER: f64 = 0.05;

/// How sweeps go when malloc starts the cycles. That depends on which pages the garbage lies in, which the model does
/// not follow. So it is taken from the reel's own such cycles.
pub struct Habits {
    /// The slots that a first step reaches. Whole pages make that up to twice [`STEP`].
    pub first_step: f64,
    /// The share of the garbage that lies in the last pages.
    pub late: f64,
    /// A sweep holds back all of some pool's free slots for a major cycle that is due, so that it starts at once.
    pub hastens_majors: bool,
}

impl Habits {
    pub fn of(trace: &Trace) -> Habits {
        let cycles = trace.cycles().filter(|cycle| cycle.reason == "malloc" && !cycle.major);
        let reached = cycles.clone().filter(|cycle| cycle.freed_later_bytes < LEFT_OVER * cycle.freed_bytes);
        let first_step = reached.map(|cycle| cycle.freed).fold(STEP, f64::max).min(2.0 * STEP);
        // Garbage beyond the first step is freed later wherever it lies.
        let beyond = |cycle: &Cycle| cycle.freed_bytes * (1.0 - first_step / cycle.freed.max(first_step));
        let late: f64 = cycles.clone().map(|cycle| cycle.freed_later_bytes - beyond(cycle)).sum();
        let late = (late / cycles.map(|cycle| cycle.freed_bytes).sum::<f64>().max(1.0)).clamp(0.0, 1.0);
        let pairs = trace.cycles().zip(trace.cycles().skip(1));
        let majors = pairs.filter(|(before, cycle)| before.reason == "malloc" && cycle.major_by == "oldmalloc");
        let votes = majors.map(|(_, cycle)| if cycle.reason == "newobj" { 1 } else { -1 });
        Habits { first_step, late, hastens_majors: votes.sum::<i64>() > 0 }
    }
}

/// What a part of a sweep frees and costs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Swept {
    pub bytes: f64,
    pub time_ms: f64,
}

/// A stretch of free slots, over which some bytes are freed evenly.
#[derive(Debug, Clone, Copy, Default)]
struct Stretch {
    slots: f64,
    bytes: f64,
}

/// What is left of one. The default has ended.
#[derive(Debug, Default)]
pub struct Sweep {
    /// The early garbage, the slots that were free already, and the late garbage.
    stretches: [Stretch; 3],
    ms_per_slot: f64,
}

impl Sweep {
    /// `late` is the share of the garbage that lies at its end.
    pub fn new(free_slots: f64, freed_slots: f64, late: f64, all: Swept) -> Sweep {
        let freed = freed_slots.max(1.0);
        let garbage = |share: f64| Stretch { slots: share * freed, bytes: share * all.bytes };
        let unused = Stretch { slots: (free_slots - freed).max(0.0), bytes: 0.0 };
        Sweep {
            stretches: [garbage(1.0 - late), unused, garbage(late)],
            ms_per_slot: all.time_ms / (freed + unused.slots),
        }
    }

    /// The slots of the stretch that it is in, and the bytes that it frees there for each. `None` once it has ended.
    pub fn current(&self) -> Option<(f64, f64)> {
        self.stretches.iter().find(|it| it.slots > 0.0).map(|it| (it.slots, it.bytes / it.slots))
    }

    pub fn advance(&mut self, mut slots: f64) -> Swept {
        let mut swept = Swept::default();
        for stretch in self.stretches.iter_mut().filter(|stretch| stretch.slots > 0.0) {
            let taken = slots.min(stretch.slots);
            let bytes = stretch.bytes * (taken / stretch.slots);
            *stretch = Stretch { slots: stretch.slots - taken, bytes: stretch.bytes - bytes };
            swept = Swept { bytes: swept.bytes + bytes, time_ms: swept.time_ms + taken * self.ms_per_slot };
            slots -= taken;
        }
        swept
    }
}
