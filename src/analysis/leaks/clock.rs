//! Measures a run in allocations and not in seconds, so that idle time does not count.

use super::growth::{self, Stretch, WINDOWS, Windows};
use crate::analysis::census::{Census, Period};

/// A period shorter than this share of the run does not count as a cycle of its own. It rejects a burst of
/// `GC.start` calls with no work between them.
const LEAST_PERIOD_SHARE: f64 = 1.0 / 256.0;
/// With fewer periods than this, objects born all at once look the same as objects born all along.
const LEAST_PERIODS: usize = 4;
/// One period may be at most this share of the run. A longer one would spread the objects of a single
/// moment over most windows, where they would look like steady growth.
const MOST_PERIOD_SHARE: f64 = 0.5;

/// The count for one period, from a list that is empty if all are 0.
pub fn count_in(counts: &[u32], period: usize) -> f64 {
    counts.get(period).map_or(0.0, |&count| count.into())
}

/// Whether periods of these lengths can tell when objects were born.
pub fn has_enough_cycles(mut lengths: impl Iterator<Item = f64> + Clone) -> bool {
    let total: f64 = lengths.clone().sum();
    let counted = lengths.clone().filter(|&length| length > total * LEAST_PERIOD_SHARE).count();
    counted >= LEAST_PERIODS && lengths.all(|length| length <= total * MOST_PERIOD_SHARE)
}

/// The length of each period up to a census, in allocations. Those of start-up count as 0, and so do
/// those whose time of birth a gap has erased.
pub struct AllocationClock {
    lengths: Vec<f64>,
    pub total: f64,
}

impl AllocationClock {
    pub fn new(periods: &[Period], start_up: &[bool], census: &Census) -> AllocationClock {
        let length = |(period, &starting): (&Period, &bool)| {
            if starting || period.first_cycle >= census.at.cycle { 0.0 } else { period.dated as f64 }
        };
        let lengths: Vec<f64> = periods.iter().zip(start_up).map(length).collect();
        AllocationClock { total: lengths.iter().sum(), lengths }
    }

    pub fn has_enough_cycles(&self) -> bool {
        has_enough_cycles(self.lengths.iter().copied())
    }

    pub fn length(&self, period: usize) -> f64 {
        self.lengths[period]
    }

    /// Sorts counts by period into the windows.
    pub fn windows(&self, counts: &[u32]) -> Windows {
        growth::windows(
            self.lengths
                .iter()
                .enumerate()
                .map(|(period, &length)| Stretch { length, amount: count_in(counts, period) }),
        )
    }

    /// In how many of its periods something was counted.
    pub fn occupied(&self, counts: &[u32]) -> usize {
        self.lengths.iter().zip(counts).filter(|&(&length, &count)| length > 0.0 && count > 0).count()
    }

    /// How many windows have passed when `period` begins.
    pub fn position(&self, period: usize) -> f64 {
        self.lengths[..period].iter().sum::<f64>() / self.total * WINDOWS as f64
    }
}
