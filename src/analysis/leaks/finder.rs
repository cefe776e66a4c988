//! Finds the classes that had kept growing up to one major marking.

use super::clock::AllocationClock;
use super::core_classes::is_core;
use super::growth::{self, Count, SURGE, Trend, WINDOWS};
use super::ranks::{LEAST_CORE, LEAST_OWN};
use super::{Basis, Unjudged};
use crate::analysis::census::{Alive, Census, Censuses, Period};
use crate::replay::{ClassId, Reel};

/// Births are used only if they are known for this share of the run. It rejects judging by a short tail
/// after a gap, in which any cache looks like a leak.
const LEAST_DATED_SHARE: f64 = 0.4;
/// Survivors must come from this many periods. It rejects a few batches that long periods spread over all windows.
const LEAST_BIRTH_PERIODS: usize = 4;
/// Counts are used only if the censuses span this share of the run. It rejects a rise within one phase of it.
const LEAST_CENSUS_SPAN: f64 = 0.5;
/// The longest step between censuses must also be under this share of their span. It rejects a single jump,
/// which a straight line between two counts would turn into steady growth.
const MOST_SPACING: f64 = 0.5;
/// A backlog is found only if no step is over this share. It rejects a queue that filled between two censuses.
const MOST_BACKLOG_SPACING: f64 = 0.15;
/// A run that is too short to judge is blamed on start-up if that took this many periods.
const LONG_START_UP: usize = 4;
/// A window has lost objects if under this share of those at an earlier census is left. It rejects a cache
/// that evicts slowly, and tolerates a leak beside a few objects that die.
const SHRUNK: f64 = 0.85;
/// A census this many windows after growth began settles whether old objects die: by then a cache has begun
/// to evict its oldest.
const WINDOWS_TO_DECIDE: usize = 5;
/// One this many windows after can only show that they do not.
const WINDOWS_TO_CONFIRM: usize = 4;
/// A period of start-up with over this many times the survivors that the pace predicts is left out of the
/// leak's size. It rejects counting a table of the same class that was built at boot.
const START_UP_EXCESS: f64 = 2.0;
/// An excess over the pace must also be this many objects. It keeps the count of a small, uneven leak exact.
const EXCESS_OBJECTS: f64 = 10.0;

/// One class's growth.
#[derive(Debug, Clone)]
pub struct ClassGrowth {
    pub class: ClassId,
    pub objects: u64,
    /// `objects` is a count, not worked out from the pace.
    pub exact: bool,
    pub basis: Basis,
    /// The period in which it began.
    pub from: Period,
    /// The window in which it began.
    pub start: usize,
    /// The evidence is too weak for a finding of its own.
    pub doubtful: bool,
}

pub struct GrowthFinder<'a> {
    reel: &'a Reel,
    periods: &'a [Period],
    start_up: &'a [bool],
    /// From the end of start-up to the census that is judged, which is the last.
    censuses: Vec<&'a Census>,
    now: &'a Census,
    /// `None` unless the births are known for enough of the run.
    pub clock: Option<AllocationClock>,
    /// The longest stretch without a census, as a share of the run; 1 if there are too few.
    spacing: f64,
    has_gaps: bool,
}

impl<'a> GrowthFinder<'a> {
    pub fn new(reel: &'a Reel, all: &'a Censuses, start_up: &'a [bool], now: &'a Census) -> Result<Self, Unjudged> {
        let periods = &all.periods[..];
        let begin = periods[start_up.iter().position(|&starting| !starting).ok_or(Unjudged::OnlyStartUp)?];
        let run = now.at.allocated.saturating_sub(begin.allocated_before) as f64;
        let since = |allocated: u64| now.at.allocated.saturating_sub(allocated) as f64 / run;

        let clock = AllocationClock::new(periods, start_up, now);
        let dated_from = (0..periods.len()).find(|&period| clock.length(period) > 0.0);
        let dated = dated_from.is_some_and(|period| since(periods[period].allocated_before) >= LEAST_DATED_SHARE);
        let clock = (dated && clock.has_enough_cycles()).then_some(clock);

        let within = |census: &&Census| (begin.first_cycle..=now.at.cycle).contains(&census.at.cycle);
        let censuses: Vec<&Census> = all.exact.iter().filter(within).collect();
        let span = censuses.first().map_or(0.0, |first| since(first.at.allocated));
        let steps = censuses.windows(2).map(|pair| since(pair[0].at.allocated) - since(pair[1].at.allocated));
        let spacing = if span >= LEAST_CENSUS_SPAN { steps.fold(0.0, f64::max) / span } else { 1.0 };

        let has_gaps = reel.has_gaps();
        if clock.is_none() && spacing >= MOST_SPACING {
            let starting = start_up.iter().filter(|&&starting| starting).count();
            return Err(match has_gaps {
                true => Unjudged::Gaps,
                false if starting >= LONG_START_UP => Unjudged::OnlyStartUp,
                false => Unjudged::TooFewCycles,
            });
        }
        Ok(GrowthFinder { reel, periods, start_up, censuses, now, clock, spacing, has_gaps })
    }

    pub fn growing(&self) -> Vec<ClassGrowth> {
        let mut found: Vec<ClassGrowth> =
            self.now.classes.iter().filter_map(|(&id, alive)| self.class(id, alive)).collect();
        found.sort_by_key(|growth| growth.class);
        found
    }

    fn class(&self, class: ClassId, alive: &Alive) -> Option<ClassGrowth> {
        let least = if is_core(self.reel.kinds.class(class)) { LEAST_CORE } else { LEAST_OWN };
        if (alive.objects as f64) < least {
            return None;
        }
        let Some(clock) = &self.clock else { return self.by_counts(class, least) };
        let (born, died) = (clock.windows(&alive.born), clock.windows(&alive.died));
        let by_births =
            growth::by_births(&born, &died, least).filter(|_| clock.occupied(&alive.born) >= LEAST_BIRTH_PERIODS);
        let by_births = by_births.and_then(|trend| {
            let interned = matches!(self.reel.kinds.class(class).name.as_str(), "String" | "Symbol");
            let doubtful = match self.shrinks(clock, class, &trend) {
                Some(true) if !interned => return None,
                Some(shrinks) => shrinks,
                None => interned && growth::may_be_revived(&born, &died, &trend),
            };
            Some(ClassGrowth { doubtful, ..self.measure(clock, class, trend) })
        });
        // A backlog is a queue that is filled faster than it is emptied. Its oldest objects die, so by births
        // it looks bounded; only counts at frequent censuses show that it grows.
        let unproven = by_births.as_ref().is_none_or(|growth| growth.doubtful);
        let backlog = unproven && self.spacing <= MOST_BACKLOG_SPACING && !growth::lasting(&born, &died);
        // A gap erases births but not counts, so with gaps the counts give the truer size.
        let countable = backlog || by_births.is_some() && self.has_gaps && self.spacing < MOST_SPACING;
        countable.then(|| self.by_counts(class, least)).flatten().or(by_births)
    }

    /// Whether objects that had long been alive at a major marking in mid-run have died since; `None`
    /// if there was no such marking.
    fn shrinks(&self, clock: &AllocationClock, class: ClassId, trend: &Trend) -> Option<bool> {
        let position = |census: &Census| {
            clock.position(self.periods.partition_point(|period| period.first_cycle < census.at.cycle)) as usize
        };
        let within = |from: usize| self.censuses.iter().find(|census| (from..WINDOWS - 1).contains(&position(census)));
        let shrank = |earlier: &&Census| {
            let (then, now) = (clock.windows(&earlier.of(class).born), clock.windows(&self.now.of(class).born));
            (trend.start + 1..position(earlier) - 1).all(|window| now[window] < SHRUNK * then[window])
        };
        // At an earlier marking the evidence of deaths is weak, so it is used only if it shows none.
        let confirmed = || within(trend.start + WINDOWS_TO_CONFIRM).map(shrank).filter(|shrank| !shrank);
        // A marking in the last window leaves objects little time to die, so it is used only if some did.
        let refuted =
            || self.censuses.iter().find(|census| position(census) >= WINDOWS - 1).map(shrank).filter(|&shrank| shrank);
        within(trend.start + WINDOWS_TO_DECIDE).map(shrank).or_else(refuted).or_else(confirmed)
    }

    /// Counts the survivors that belong to a trend. Where start-up or a cache adds objects of the same class,
    /// a period counts only with what the trend's pace predicts for it, and the result is not exact.
    fn measure(&self, clock: &AllocationClock, class: ClassId, trend: Trend) -> ClassGrowth {
        let alive = self.now.of(class);
        let (windows, core) = (clock.windows(&alive.born), is_core(self.reel.kinds.class(class)));
        let rate = trend.pace * WINDOWS as f64 / clock.total;
        let (mut objects, mut exact, mut from) = (0.0, true, None);
        for (index, (period, &born)) in self.periods.iter().zip(&alive.born).enumerate() {
            let (born, predicted) = (f64::from(born), rate * period.dated as f64);
            let (begins, ends) = (clock.position(index), clock.position(index + 1));
            let touched = &windows[(begins as usize).min(WINDOWS - 1)..(ends.ceil() as usize).clamp(1, WINDOWS)];
            let crowded = !trend.uneven && touched.iter().any(|&window| window > SURGE * trend.pace + EXCESS_OBJECTS);
            let early = ends < trend.start as f64 - 1.0 && (core || born > predicted);
            let part = if early || self.start_up[index] && born > START_UP_EXCESS * predicted + EXCESS_OBJECTS {
                0.0
            } else if crowded && born > predicted {
                predicted
            } else {
                born
            };
            exact &= part == born;
            objects += part;
            from = from.or((part > 0.0).then_some(*period));
        }
        let dated: u64 = alive.born.iter().map(|&born| u64::from(born)).sum();
        let undated = alive.objects - alive.from_before - dated;
        let from = from.unwrap_or(self.periods[0]);
        if undated > 0 {
            let predicted = rate * self.now.at.allocated.saturating_sub(from.allocated_before) as f64;
            (objects, exact) = (predicted.clamp(objects, objects + undated as f64), false);
        }
        let objects = objects.round() as u64;
        ClassGrowth { class, objects, exact, basis: Basis::Births, from, start: trend.start, doubtful: false }
    }

    fn by_counts(&self, class: ClassId, least: f64) -> Option<ClassGrowth> {
        let point = |census: &&Census| Count { at: census.at.allocated as f64, value: census.of(class).objects as f64 };
        let counts: Vec<Count> = self.censuses.iter().map(point).collect();
        let start = growth::by_counts(&counts, least)?.start;
        let (begin, end) = (counts[0].at, counts[counts.len() - 1].at);
        let began = begin + (end - begin) * start as f64 / WINDOWS as f64;
        let first = self.censuses[counts.iter().rposition(|count| count.at <= began)?];
        let objects = self.now.of(class).objects.checked_sub(first.of(class).objects)?;
        let at = first.at;
        let from = Period { first_cycle: at.cycle, time: at.time, allocated_before: at.allocated, dated: 0 };
        Some(ClassGrowth { class, objects, exact: true, basis: Basis::Counts, from, start, doubtful: false })
    }
}
