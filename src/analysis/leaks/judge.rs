//! Finds the classes that had kept growing up to one major marking.

use super::clock::Clock;
use super::growth::{self, Trend, WINDOWS};
use super::{Basis, Unjudged, grouping};
use crate::analysis::census::{Alive, Census, Censuses, Period};
use crate::replay::{ClassId, Reel};

/// The least growth that counts: for one of the program's classes, and for one that all code uses.
const LEAST_OWN: f64 = 20.0;
const LEAST_CORE: f64 = 50.0;

/// One class's growth.
#[derive(Debug, Clone)]
pub struct Growth {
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

pub struct Judge<'a> {
    reel: &'a Reel,
    periods: &'a [Period],
    start_up: &'a [bool],
    /// From the end of start-up to the census that is judged, which is the last.
    censuses: Vec<&'a Census>,
    now: &'a Census,
    /// If the births are known for long enough.
    pub clock: Option<Clock>,
    /// The longest stretch without a census, as a share of the run; 1 if there are too few.
    spacing: f64,
    has_gaps: bool,
}

impl<'a> Judge<'a> {
    pub fn new(reel: &'a Reel, all: &'a Censuses, start_up: &'a [bool], now: &'a Census) -> Result<Self, Unjudged> {
        let periods = &all.periods[..];
        let begin = periods[start_up.iter().position(|&starting| !starting).ok_or(Unjudged::OnlyStartUp)?];
        let run = now.at.allocated.saturating_sub(begin.allocated_before) as f64;
        let since = |allocated: u64| now.at.allocated.saturating_sub(allocated) as f64 / run;

        let clock = Clock::new(periods, start_up, now);
        let dated_from = (0..periods.len()).find(|&period| clock.length(period) > 0.0);
        let dated = dated_from.is_some_and(|period| since(periods[period].allocated_before) >= 0.4);
        let clock = (dated && clock.is_fine()).then_some(clock);

        let within = |census: &&Census| (begin.first_cycle..=now.at.cycle).contains(&census.at.cycle);
        let censuses: Vec<&Census> = all.exact.iter().filter(within).collect();
        let span = censuses.first().map_or(0.0, |first| since(first.at.allocated));
        let steps = censuses.windows(2).map(|pair| since(pair[0].at.allocated) - since(pair[1].at.allocated));
        let spacing = if span >= 0.5 { steps.fold(0.0, f64::max) / span } else { 1.0 };

        let has_gaps = reel.moments[1..].iter().any(|moment| moment.fresh);
        if clock.is_none() && spacing >= 0.5 {
            let starting = start_up.iter().filter(|&&starting| starting).count();
            return Err(match has_gaps {
                true => Unjudged::Gaps,
                false if starting >= 4 => Unjudged::OnlyStartUp,
                false => Unjudged::TooFewCycles,
            });
        }
        Ok(Judge { reel, periods, start_up, censuses, now, clock, spacing, has_gaps })
    }

    pub fn growing(&self) -> Vec<Growth> {
        let mut found: Vec<Growth> = self.now.classes.iter().filter_map(|(&id, alive)| self.class(id, alive)).collect();
        found.sort_by_key(|growth| growth.class);
        found
    }

    fn class(&self, class: ClassId, alive: &Alive) -> Option<Growth> {
        let least = if grouping::is_core(self.reel.kinds.class(class)) { LEAST_CORE } else { LEAST_OWN };
        if (alive.objects as f64) < least {
            return None;
        }
        let Some(clock) = &self.clock else { return self.by_counts(class, least) };
        let (born, died) = (clock.windows(&alive.born), clock.windows(&alive.died));
        let by_births = growth::by_births(&born, &died, least).filter(|_| clock.occupied(&alive.born) >= 4);
        let by_births = by_births.and_then(|trend| {
            let interned = matches!(self.reel.kinds.class(class).name.as_str(), "String" | "Symbol");
            let doubtful = match self.shrinks(clock, class, &trend) {
                Some(true) if !interned => return None,
                Some(shrinks) => shrinks,
                None => interned && growth::may_be_revived(&born, &died, &trend),
            };
            Some(Growth { doubtful, ..self.measure(clock, class, trend) })
        });
        // A backlog grows although its objects die, and only close counts can show that.
        let unproven = by_births.as_ref().is_none_or(|growth| growth.doubtful);
        let backlog = unproven && self.spacing <= 0.15 && !growth::lasting(&born, &died);
        // Counts reach back across a gap.
        let countable = backlog || by_births.is_some() && self.has_gaps && self.spacing < 0.5;
        countable.then(|| self.by_counts(class, least)).flatten().or(by_births)
    }

    /// Whether objects that had long been alive at a major marking in mid-run have died since; `None`
    /// if there was no such marking.
    fn shrinks(&self, clock: &Clock, class: ClassId, trend: &Trend) -> Option<bool> {
        let position = |census: &Census| {
            clock.position(self.periods.partition_point(|period| period.first_cycle < census.at.cycle)) as usize
        };
        let within = |from: usize| self.censuses.iter().find(|census| (from..WINDOWS - 1).contains(&position(census)));
        let shrank = |earlier: &&Census| {
            let (then, now) = (clock.windows(&earlier.of(class).born), clock.windows(&self.now.of(class).born));
            (trend.start + 1..position(earlier) - 1).all(|window| now[window] < 0.85 * then[window])
        };
        // At an earlier marking a cache may still have held the oldest objects, so it can only confirm.
        let confirmed = || within(trend.start + 4).map(shrank).filter(|shrank| !shrank);
        // A later one leaves the objects little time to die, so it can only refute.
        let refuted =
            || self.censuses.iter().find(|census| position(census) >= WINDOWS - 1).map(shrank).filter(|&shrank| shrank);
        within(trend.start + 5).map(shrank).or_else(refuted).or_else(confirmed)
    }

    /// Counts the survivors that belong to a trend.
    fn measure(&self, clock: &Clock, class: ClassId, trend: Trend) -> Growth {
        let alive = self.now.of(class);
        let (windows, core) = (clock.windows(&alive.born), grouping::is_core(self.reel.kinds.class(class)));
        let rate = trend.pace * WINDOWS as f64 / clock.total;
        let (mut objects, mut exact, mut from) = (0.0, true, None);
        for (index, (period, &born)) in self.periods.iter().zip(&alive.born).enumerate() {
            let (born, due) = (f64::from(born), rate * period.dated as f64);
            let (begins, ends) = (clock.position(index), clock.position(index + 1));
            let touched = &windows[(begins as usize).min(WINDOWS - 1)..(ends.ceil() as usize).clamp(1, WINDOWS)];
            let crowded = !trend.uneven && touched.iter().any(|&window| window > 1.5 * trend.pace + 10.0);
            let early = ends < trend.start as f64 - 1.0 && (core || born > due);
            let part = if early || self.start_up[index] && born > 2.0 * due + 10.0 {
                0.0
            } else if crowded && born > due {
                due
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
            let due = rate * self.now.at.allocated.saturating_sub(from.allocated_before) as f64;
            (objects, exact) = (due.clamp(objects, objects + undated as f64), false);
        }
        let objects = objects.round() as u64;
        Growth { class, objects, exact, basis: Basis::Births, from, start: trend.start, doubtful: false }
    }

    fn by_counts(&self, class: ClassId, least: f64) -> Option<Growth> {
        let point = |census: &&Census| (census.at.allocated as f64, census.of(class).objects as f64);
        let counts: Vec<(f64, f64)> = self.censuses.iter().map(point).collect();
        let start = growth::by_counts(&counts, least)?.start;
        let (begin, end) = (counts[0].0, counts[counts.len() - 1].0);
        let began = begin + (end - begin) * start as f64 / WINDOWS as f64;
        let first = self.censuses[counts.iter().rposition(|&(at, _)| at <= began)?];
        let objects = self.now.of(class).objects.checked_sub(first.of(class).objects)?;
        let at = first.at;
        let from = Period { first_cycle: at.cycle, time: at.time, allocated_before: at.allocated, dated: 0 };
        Some(Growth { class, objects, exact: true, basis: Basis::Counts, from, start, doubtful: false })
    }
}
