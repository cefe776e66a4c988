//! Cuts a run into periods, by which objects and blocks are told apart in age. Time is counted in allocations, so
//! that idle time does not matter.

use crate::analysis::census;
use crate::replay::{Birth, Moment, PROGRESS_STEPS, Reel, Slot};

/// A period's number, or one of the two below.
pub type Period = u8;
/// Born before the reel, or by loading code.
pub const OLDER: Period = u8::MAX;
/// A gap in the reel hides when it was born.
pub const UNDATED: Period = u8::MAX - 1;

/// What the reel knows of an object's birth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Its place among all allocations, as each has its site.
    Allocations,
    Cycles,
    /// The first dump that has it. Time is then counted in dumps.
    Dumps,
}

pub struct Periods<'a> {
    moments: &'a [Moment],
    pub scale: Scale,
    /// When each begins, and when the last ends.
    bounds: Vec<f64>,
    /// For [`Scale::Cycles`].
    first_cycles: Vec<u64>,
}

impl<'a> Periods<'a> {
    pub fn new(reel: &'a Reel, by_cycles: &[census::Period]) -> Self {
        let moments = &reel.moments[..];
        let equal = |count: usize, from: f64, to: f64| {
            (0..=count).map(|index| from + (to - from) * index as f64 / count as f64).collect::<Vec<_>>()
        };
        let (first, last) = (moments[0].allocated as f64, reel.last().allocated as f64);
        let (scale, bounds) = if reel.is_import() {
            (Scale::Dumps, equal((moments.len() - 1).clamp(1, PROGRESS_STEPS), 0.0, (moments.len() - 1) as f64))
        } else if reel.header.site_rate == 1 && reel.has_sites() && !reel.has_gaps() {
            (Scale::Allocations, equal(PROGRESS_STEPS, first, last.max(first)))
        } else {
            let starts = by_cycles.iter().take(UNDATED.into()).map(|period| period.allocated_before as f64);
            (Scale::Cycles, starts.chain([last]).collect())
        };
        let first_cycles = by_cycles.iter().take(bounds.len() - 1).map(|period| period.first_cycle).collect();
        Periods { moments, scale, bounds, first_cycles }
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn start(&self, period: usize) -> f64 {
        self.bounds[period]
    }

    pub fn end(&self) -> f64 {
        self.bounds[self.count()]
    }

    /// The time of an event.
    pub fn at(&self, moment: usize) -> f64 {
        if self.scale == Scale::Dumps { moment as f64 } else { self.moments[moment].allocated as f64 }
    }

    pub fn containing(&self, time: f64) -> Period {
        self.bounds[1..self.count()].partition_point(|&bound| bound <= time) as Period
    }

    #[inline]
    pub fn of_slot(&self, slot: Slot) -> Period {
        match (slot.birth(), slot.progress()) {
            (Birth::Before, _) => OLDER,
            (Birth::Unknown, _) => UNDATED,
            (_, Some(progress)) if self.scale == Scale::Allocations => progress,
            (Birth::Cycle(cycle), _) => self.of_cycle(cycle.into()),
        }
    }

    pub fn of_cycle(&self, cycle: u64) -> Period {
        let start = |cycle| self.at(self.moments.partition_point(|it| it.cycle < cycle).min(self.moments.len() - 1));
        match self.scale {
            Scale::Allocations => self.containing((start(cycle) + start(cycle + 1)) / 2.0),
            Scale::Cycles => self.first_cycles.partition_point(|&first| first <= cycle).saturating_sub(1) as Period,
            Scale::Dumps => self.containing(cycle as f64 - 1.5),
        }
    }

    /// The time of something that happened so many nanoseconds into the reel.
    pub fn of_clock(&self, nanoseconds: u64) -> f64 {
        self.convert(nanoseconds as f64, |it| it.time as f64, |it| it.allocated as f64)
    }

    pub fn seconds(&self, time: f64) -> f64 {
        self.convert(time, |it| it.allocated as f64, |it| it.time as f64) / 1e9
    }

    /// The cycle in which objects of that time are born; for an import, their first dump.
    pub fn cycle(&self, time: f64) -> u64 {
        match self.scale {
            Scale::Dumps => time as u64 + 2,
            _ => self.moments[self.moments.partition_point(|it| it.allocated as f64 <= time).saturating_sub(1)].cycle,
        }
    }

    /// Interpolates between the two events around `value`.
    fn convert(&self, value: f64, from: fn(&Moment) -> f64, to: fn(&Moment) -> f64) -> f64 {
        let next = self.moments.partition_point(|it| from(it) < value).min(self.moments.len() - 1);
        let (before, after) = (&self.moments[next.saturating_sub(1)], &self.moments[next]);
        let part = ((value - from(before)) / (from(after) - from(before)).max(1.0)).clamp(0.0, 1.0);
        to(before) + (to(after) - to(before)) * part
    }
}

/// The periods, and which of them were start-up.
pub struct Timeline<'a> {
    pub periods: Periods<'a>,
    pub start_up: Vec<bool>,
}

impl Timeline<'_> {
    /// The first period after start-up, or the number of periods.
    pub fn begin(&self) -> usize {
        self.start_up.iter().position(|&starting| !starting).unwrap_or(self.start_up.len())
    }

    #[inline]
    pub fn is_after_start_up(&self, period: Period) -> bool {
        self.start_up.get(usize::from(period)) == Some(&false)
    }

    pub fn until(&self, time: f64) -> Clock {
        let whole = |period| (self.periods.start(period + 1).min(time) - self.periods.start(period)).max(0.0);
        let spans: Vec<f64> = (0..self.periods.count()).map(whole).collect();
        Clock::new(spans, &self.start_up, self.periods.scale)
    }

    /// How much of the run after start-up had passed by then, from 0 to 1.
    pub fn progress(&self, time: f64) -> f64 {
        self.until(time).total / self.until(self.periods.end()).total.max(f64::MIN_POSITIVE)
    }
}

/// The run up to some moment. It stands still during start-up.
pub struct Clock {
    pub scale: Scale,
    /// For each period, the reading when it begins; then the reading at the end.
    readings: Vec<f64>,
    pub total: f64,
    /// How long start-up took.
    pub start_up: f64,
}

impl Clock {
    pub fn new(spans: Vec<f64>, start_up: &[bool], scale: Scale) -> Clock {
        let mut readings = vec![0.0];
        for (period, span) in spans.iter().enumerate() {
            readings.push(readings[period] + if start_up[period] { 0.0 } else { *span });
        }
        let total = readings[spans.len()];
        Clock { scale, readings, total, start_up: spans.iter().sum::<f64>() - total }
    }

    pub fn start(&self, period: Period) -> f64 {
        self.readings.get(usize::from(period)).copied().unwrap_or(self.total)
    }

    /// 0 for a period of start-up, or one that lies ahead.
    pub fn length(&self, period: Period) -> f64 {
        self.readings.get(usize::from(period) + 1).map_or(0.0, |end| end - self.start(period))
    }

    pub fn lengths(&self) -> impl Iterator<Item = f64> + Clone {
        self.readings.windows(2).map(|pair| pair[1] - pair[0])
    }
}
