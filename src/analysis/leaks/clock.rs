//! The part of a run in which to look for growth, measured in allocations.

use super::grouping::CODE;
use super::growth::{self, WINDOWS, Windows};
use crate::analysis::census::{Census, Period};
use crate::replay::{ClassId, Kinds};

fn at(counts: &[u32], period: usize) -> f64 {
    counts.get(period).map_or(0.0, |&count| count.into())
}

/// Tells for each period whether the program was starting up in it: loading code, at any time, or
/// building data before all else.
pub fn start_up(kinds: &Kinds, periods: &[Period], census: &Census) -> Vec<bool> {
    let code = kinds.classes.iter().position(|class| class.name == CODE);
    let code = code.map_or(&[][..], |code| &census.of(ClassId(code as u32)).born);
    let seen = periods.partition_point(|period| period.first_cycle < census.at.cycle);

    // Code that piles up at one pace all along is a leak like any other.
    let pace = Clock::new(periods, &vec![false; periods.len()], census).windows(code);
    let usual = growth::median(&pace);
    let piles_up = usual > 0.0 && pace[1..].iter().all(|&window| (0.9 * usual..1.1 * usual).contains(&window));
    let loads = |(index, period): (usize, &Period)| {
        at(code, index) >= f64::max(30.0, period.dated as f64 / 1000.0) && !piles_up
    };
    let mut starting: Vec<bool> = periods.iter().enumerate().map(loads).collect();

    // Loading has its lulls.
    let mostly = |end: &usize| starting[*end] && starting[..=*end].iter().filter(|&&it| it).count() * 3 > end * 2 + 2;
    if let Some(end) = (0..seen).rfind(mostly) {
        starting[..end].fill(true);
    }

    let survivors = |period| census.classes.values().map(|alive| at(&alive.born, period)).sum::<f64>();
    let kept: Vec<f64> = (0..seen).map(|index| survivors(index) / periods[index].dated.max(1) as f64).collect();
    let later = if seen < 8 { 1.0 } else { growth::median(&kept[seen - (seen / 4).max(4)..]) };
    let builds = |kept: f64| kept >= f64::max(0.2, 5.0 * later);
    // Since start-up was last seen to go on.
    let (mut all_kept, mut all_born) = (0.0, 0.0);
    for index in 0..seen {
        if !starting[index] {
            (all_kept, all_born) = (all_kept + survivors(index), all_born + periods[index].dated as f64);
        }
        if builds(kept[index]) && builds(all_kept / all_born) {
            starting[..=index].fill(true);
            (all_kept, all_born) = (0.0, 0.0);
        }
    }

    // Start-up ends within a cycle, and that one may outweigh many that follow.
    let work: Vec<usize> = (0..seen).filter(|&index| !starting[index] && periods[index].dated > 0).collect();
    if let [first, rest @ ..] = &work[..]
        && rest.len() >= WINDOWS
        && periods[*first].dated > rest.iter().map(|&index| periods[index].dated).sum()
    {
        starting[*first] = true;
    }
    starting
}

/// The length of each period up to a census. Start-up has none, and neither has a gap.
pub struct Clock {
    lengths: Vec<f64>,
    pub total: f64,
}

impl Clock {
    pub fn new(periods: &[Period], start_up: &[bool], census: &Census) -> Clock {
        let length = |(period, &starting): (&Period, &bool)| {
            if starting || period.first_cycle >= census.at.cycle { 0.0 } else { period.dated as f64 }
        };
        let lengths: Vec<f64> = periods.iter().zip(start_up).map(length).collect();
        Clock { total: lengths.iter().sum(), lengths }
    }

    /// Whether it has enough cycles to tell when objects were born.
    pub fn is_fine(&self) -> bool {
        let ticks = self.lengths.iter().filter(|&&length| length > self.total / 256.0).count();
        ticks >= 4 && self.lengths.iter().all(|&length| length <= self.total / 2.0)
    }

    pub fn length(&self, period: usize) -> f64 {
        self.lengths[period]
    }

    /// Sorts counts by period into the windows.
    pub fn windows(&self, counts: &[u32]) -> Windows {
        growth::windows(self.lengths.iter().enumerate().map(|(period, &length)| (length, at(counts, period))))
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
