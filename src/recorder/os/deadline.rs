//! A limit on how long the recorder works, quick enough to ask at every step.

use super::{cpu_time, now};

/// The clocks are read once in so many steps.
const STEPS: u32 = 256;

/// It passes only on both the wall clock and the CPU's, so that neither waiting for a core nor other threads count.
pub struct Deadline {
    time: u64,
    cpu_time: u64,
    steps: u32,
    pub was_reached: bool,
}

impl Deadline {
    pub fn after(nanos: u64) -> Deadline {
        Deadline { time: now() + nanos, cpu_time: cpu_time() + nanos, steps: 0, was_reached: false }
    }

    #[inline]
    pub fn has_passed(&mut self) -> bool {
        self.steps += 1;
        self.was_reached |= self.steps.is_multiple_of(STEPS) && now() > self.time && cpu_time() > self.cpu_time;
        self.was_reached
    }
}
