//! Finds the periods in which a program was starting up. What they leave behind is not a leak.

use std::ops::Range;

use super::clock::{AllocationClock, count_in};
use super::core_classes::CODE;
use super::growth::{self, WINDOWS};
use crate::analysis::census::{Census, Period};
use crate::replay::{ClassId, Kinds};

/// Code leaks if every window after the first leaves this share of the median window's. It rejects
/// loading, which comes in bursts, and keeps an `eval` in each request from passing for start-up.
const EVEN_PACE: Range<f64> = 0.9..1.1;
/// A period loads code only if this many of its pieces of code survive. It rejects the few that a running
/// program compiles, such as a template.
const LEAST_CODE: f64 = 30.0;
/// It must also have one for every so many allocations. It rejects a long period of work in which one file
/// was autoloaded.
const MOST_ALLOCATIONS_PER_CODE: f64 = 1000.0;
/// Up to the end of loading, more than two in this many periods load code. It rejects a late `require`,
/// which would otherwise turn all the work before it into start-up.
const LOADING_TWO_IN: usize = 3;
/// A period builds data only if this share of its objects survives. It rejects ordinary work, of which
/// nearly everything dies.
const LEAST_SURVIVAL: f64 = 0.2;
/// Its share must also be this many times that at the end of the run. It rejects a leak that keeps much
/// of what it allocates from beginning to end.
const SURVIVAL_OVER_LATE: f64 = 5.0;
/// The end of the run is one in this many of its periods, and at least as many as this.
const LATE_PART: usize = 4;
/// A run with fewer periods has no end to compare its beginning with, so none of it counts as building data.
const LEAST_PERIODS_TO_COMPARE: usize = 8;

/// Tells for each period whether the program was starting up in it: loading code, at any time, or
/// building data before all else.
pub fn find(kinds: &Kinds, periods: &[Period], census: &Census) -> Vec<bool> {
    let mut starting = loading_code(kinds, periods, census);
    let before_census = &periods[..periods.partition_point(|period| period.first_cycle < census.at.cycle)];
    add_pauses_in_loading(&mut starting[..before_census.len()]);
    add_building_data(&mut starting, before_census, census);
    add_outsized_first_period(&mut starting, before_census);
    starting
}

/// For each period, whether much compiled code survives from it.
fn loading_code(kinds: &Kinds, periods: &[Period], census: &Census) -> Vec<bool> {
    let code = kinds.classes.iter().position(|class| class.name == CODE);
    let code = code.map_or(&[][..], |code| &census.of(ClassId(code as u32)).born);

    let pace = AllocationClock::new(periods, &vec![false; periods.len()], census).windows(code);
    let usual = growth::median(&pace);
    let even = EVEN_PACE.start * usual..EVEN_PACE.end * usual;
    let code_leaks = usual > 0.0 && pace[1..].iter().all(|window| even.contains(window));
    let loads = |(index, period): (usize, &Period)| {
        count_in(code, index) >= f64::max(LEAST_CODE, period.dated as f64 / MOST_ALLOCATIONS_PER_CODE) && !code_leaks
    };
    periods.iter().enumerate().map(loads).collect()
}

/// While a program boots, some periods compile nothing, as when a library builds its tables. So this finds
/// the last period that loads code and up to which most periods did, and marks all before it.
pub fn add_pauses_in_loading(starting: &mut [bool]) {
    let loading_up_to = |end: usize| starting[..=end].iter().filter(|&&loads| loads).count();
    let ends_loading = |&end: &usize| starting[end] && loading_up_to(end) * LOADING_TWO_IN > (end + 1) * 2;
    if let Some(end) = (0..starting.len()).rfind(ends_loading) {
        starting[..end].fill(true);
    }
}

/// Given the share of each period's objects that survive, the share from which a period builds data.
pub fn least_survival(survival: &[f64]) -> f64 {
    let late = match survival.len() {
        ..LEAST_PERIODS_TO_COMPARE => 1.0,
        count => growth::median(&survival[count - (count / LATE_PART).max(LATE_PART)..]),
    };
    f64::max(LEAST_SURVIVAL, SURVIVAL_OVER_LATE * late)
}

/// Marks the periods at the beginning from which far more objects survive than from those at the end.
fn add_building_data(starting: &mut [bool], periods: &[Period], census: &Census) {
    let count = periods.len();
    let survivors = |period| census.classes.values().map(|alive| count_in(&alive.born, period)).sum::<f64>();
    let survival: Vec<f64> = (0..count).map(|index| survivors(index) / periods[index].dated.max(1) as f64).collect();
    let least = least_survival(&survival);
    let builds = |survival: f64| survival >= least;

    // These sum the periods since the last one that was found to build data. Their survival must be high as
    // a whole, so that one burst in mid-run does not turn the work before it into start-up.
    let (mut kept, mut born) = (0.0, 0.0);
    for index in 0..count {
        if !starting[index] {
            (kept, born) = (kept + survivors(index), born + periods[index].dated as f64);
        }
        if builds(survival[index]) && builds(kept / born) {
            starting[..=index].fill(true);
            (kept, born) = (0.0, 0.0);
        }
    }
}

/// Start-up ends in the middle of a cycle, so the first period of work has some of it too. If that period
/// allocated more than all later ones together, it is counted as start-up.
fn add_outsized_first_period(starting: &mut [bool], periods: &[Period]) {
    let work: Vec<usize> = (0..periods.len()).filter(|&index| !starting[index] && periods[index].dated > 0).collect();
    if let [first, rest @ ..] = &work[..]
        && rest.len() >= WINDOWS
        && periods[*first].dated > rest.iter().map(|&index| periods[index].dated).sum()
    {
        starting[*first] = true;
    }
}
