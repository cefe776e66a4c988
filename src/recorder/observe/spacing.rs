//! Spaces costly work by what it costs, so that it stays a small share of the run whatever the process's size.

use crate::os;
use crate::wire::event::Event;

/// For a process that is mostly idle, this much time on the wall clock counts as much as its CPU time.
const IDLE_FACTOR: u64 = 8;

pub struct Spacing {
    /// When the work was last done, on the wall clock and on the CPU's, and how long it took.
    time: u64,
    cpu_time: u64,
    cost: u64,
    /// `HEAPREEL_LEDGER_SPACING=0` has it done whenever it can be, for tests.
    is_off: bool,
}

impl Default for Spacing {
    fn default() -> Spacing {
        let is_off = std::env::var_os("HEAPREEL_LEDGER_SPACING").is_some_and(|value| value == "0");
        Spacing { time: 0, cpu_time: 0, cost: 0, is_off }
    }
}

impl Spacing {
    /// Whether the program has since run for `factor` times as long as the work last took.
    pub fn allows(&self, event: &Event, factor: u64) -> bool {
        let since = run_time(event.time.saturating_sub(self.time), event.cpu_time.saturating_sub(self.cpu_time));
        self.is_off || since >= self.cost * factor
    }

    pub fn time(&mut self, work: impl FnOnce()) {
        self.cost = timed(work).1;
        (self.time, self.cpu_time) = (os::now(), os::cpu_time());
    }
}

/// How long the program counts as having run in a span of these lengths on the two clocks.
pub fn run_time(time: u64, cpu_time: u64) -> u64 {
    cpu_time.max(time / IDLE_FACTOR)
}

/// Does the work, and tells how many nanoseconds it cost.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let (time, cpu_time) = (os::now(), os::cpu_time());
    let result = work();
    // The one clock also counts waiting for a core, and the other the process's other threads.
    (result, (os::now() - time).min(os::cpu_time().saturating_sub(cpu_time)))
}
