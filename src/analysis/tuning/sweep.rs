//! A lazy sweep, and when it frees the garbage's bytes. Those are taken off the count that starts the next cycle.
//!
//! It goes through the pages in their order, and advances as the program takes the slots that it finds. So what was
//! allocated during the sweep before lies at its beginning, and what was allocated after that had ended lies at its end.

/// One step ends when it has found this many slots for the program.
pub const STEP: f64 = 2048.0;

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
    /// `late` is the share of the garbage that was allocated after the last sweep had ended.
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
