//! Judges whether a group of objects or blocks keeps growing, by when its members were born and by what it held
//! earlier. `docs/internals/causes.md` has the reasons.

use super::counts::Counts;
use super::timeline::{Clock, Period, Scale};
use crate::analysis::leaks::growth::{self, CHANCE_DEVIATIONS, Stretch};

/// Members must come from this many periods. It rejects what was made in one go.
const LEAST_PERIODS: usize = 4;
/// Growth begins once this share of the members is born. It rejects a stray early one as the start of a late leak.
const STRAYS: f64 = 0.02;
/// Growth spans this share of the run. It rejects the objects of the work in hand, `_______▅`.
const LEAST_SPAN: f64 = 0.05;
/// Growth is certain only if it spans this share. It rejects a cache that has only just begun to fill, `_____███`.
const CERTAIN_SPAN: f64 = 0.5;
/// Births have stopped after a silence of this share of their span. It rejects a table that is full, `██████__`.
const SILENCE: f64 = 0.1;
/// The silence must also be this many times their longest pause, which lets a sparse leak pass.
const SILENCE_IN_PAUSES: f64 = 2.0;
/// No pause or silence is longer than this share of the span. It rejects two unrelated batches, `█______▂`.
const LONGEST_PAUSE: f64 = 0.45;
/// Births come in bursts if they fill under this share of their span.
const BURSTS: f64 = 0.5;
/// It takes this many bursts, and one more to be certain. It rejects a few tables, each built on first use.
const LEAST_BURSTS: usize = 4;
/// Bursts fade if the second half has under this share of the first, `█_▅_▁_▁_`.
const FADING_BURSTS: f64 = 0.3;
/// Other births fade if the last quarter has under this share of the second. It rejects a memo of a bounded set of
/// keys, `█▆▄▃▂▂▁▁`.
const FADING: f64 = 0.5;
/// Under this share they may be such a memo that is not yet half full, and are not certain.
const SLOWING: f64 = 0.75;
/// A first quarter or start-up with over this many times the later pace is a table, and no part of the growth,
/// `█▁▁▁▁▁▁▁`.
const SURGE: f64 = 4.0;
/// A group loses members if this share of those at an earlier look is gone. It tolerates a few that were in use.
const LOST: f64 = 0.1;
/// It evicts if it has lost that share of the oldest one in this many. It rejects a cache that has only just filled.
const OLDEST_ONE_IN: f64 = 4.0;
/// Either loss is also this share of all that it has now, and at least [`LEAST_LOST`].
const LOST_OF_PRESENT: f64 = 0.01;
const LEAST_LOST: f64 = 2.0;
/// Before this share of the run, even a leak's oldest members may be merely in use.
const EARLY: f64 = 0.25;
/// Where old members die, they thin out if the first quarter has under this share of the third. It rejects eviction
/// at random, `▃▃▃▃▄▅▆█`.
const THINNING: f64 = 0.8;
/// Sizes are compared only this share of the run apart. Nearer ones differ by chance.
const LEAST_STEP: f64 = 0.08;
/// A group that loses members is a leak only if each step adds this share of what its pace predicts. It rejects a
/// cache that has levelled off, and batches.
const STEADY: f64 = 0.45;
/// And only if it grows by this share, over at least [`EARLY`] of the run. It rejects a queue whose length wanders.
const BACKLOG_GROWTH: f64 = 0.2;
/// Members have outlived their use if they were born before a look at no later than this share of the run.
const SETTLED: f64 = 0.85;
/// Between dumps, so many objects of the program's classes make a leak. It rejects a singleton.
pub const LEAST_IN_DUMPS: f64 = 2.0;
/// Between dumps, growth has stopped if the last interval has under this share of the one before. The work between
/// dumps is unknown, so only a steep fall tells.
const STOPPED_IN_DUMPS: f64 = 0.1;

/// What a group held at one moment.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    /// The clock's reading.
    pub at: f64,
    pub members: &'a Counts,
}

pub struct History<'a> {
    pub clock: &'a Clock,
    pub members: &'a Counts,
    /// Oldest first.
    pub earlier: Vec<Look<'a>>,
    /// Others of their kind that lived for a while and have died. It stands in where no earlier look has the group.
    pub died: &'a Counts,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Judgement {
    Grows(Growth),
    /// Its old members die, and it does not keep growing.
    Evicts,
    Still,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Growth {
    /// The members from this period on are part of it.
    pub from: Period,
    /// The share of the run that it spans.
    pub span: f64,
    /// The share of those members that is growth, and not a table or in use.
    pub share: f64,
    pub certain: bool,
    /// Its oldest members die, but more are born.
    pub is_backlog: bool,
}

impl Judgement {
    pub fn growth(self) -> Option<Growth> {
        if let Judgement::Grows(growth) = self { Some(growth) } else { None }
    }
}

/// The members that are gone by a later moment: of all, or of the oldest one in `one_in`. With how many those were.
fn lost(then: &Counts, later: &Counts, one_in: f64) -> (f64, f64) {
    let older = (then.older as f64, later.older as f64);
    let (enough, mut lost, mut seen) = (then.total() / one_in, 0.0, 0.0);
    for (then, later) in [older].into_iter().chain(then.iter().map(|(period, count)| (count, later.get(period)))) {
        if seen < enough {
            (lost, seen) = (lost + (then - later).max(0.0), seen + then);
        }
    }
    (lost, seen)
}

fn loses(then: &Counts, later: &Counts, one_in: f64) -> bool {
    let (lost, of) = lost(then, later, one_in);
    lost >= (LOST * of).max(LOST_OF_PRESENT * later.total()).max(LEAST_LOST)
}

/// Whether `value` is under `share` of `base`, and by more than chance would make it.
fn falls(value: f64, share: f64, base: f64) -> bool {
    value < share * base && base - value > CHANCE_DEVIATIONS * (base + value).sqrt()
}

impl<'a> History<'a> {
    pub fn judge(&self) -> Judgement {
        let now = Look { at: self.clock.total, members: self.members };
        let earlier = self.earlier.iter().copied().skip_while(|look| look.members.total() == 0.0);
        let looks: Vec<Look> = earlier.chain([now]).collect();
        let earlier = &looks[..looks.len() - 1];
        let first_late = earlier.iter().position(|look| look.at >= EARLY * now.at);
        let telling = &earlier[first_late.filter(|_| self.clock.scale != Scale::Dumps).unwrap_or(0)..];
        let any_loses = |one_in| telling.iter().any(|look| loses(look.members, now.members, one_in));

        if any_loses(OLDEST_ONE_IN) {
            return self.backlog(&looks).map_or(Judgement::Evicts, Judgement::Grows);
        }
        let growth = match self.clock.scale {
            Scale::Dumps => self.by_dumps(&looks),
            _ if any_loses(1.0) => self.beneath_turnover(&looks),
            _ => self.by_births(self.clock.total),
        };
        match growth {
            Some(growth) if earlier.is_empty() && self.deaths_explain(&growth) => Judgement::Evicts,
            growth => growth.map_or(Judgement::Still, Judgement::Grows),
        }
    }

    /// Judges the members that were born before `end`, as if none had ever died.
    fn by_births(&self, end: f64) -> Option<Growth> {
        let clock = self.clock;
        let counts = |&(period, _): &(Period, f64)| clock.length(period) > 0.0 && clock.start(period) < end;
        let all: Vec<(Period, f64)> = self.members.iter().filter(counts).collect();
        let total: f64 = all.iter().map(|(_, count)| count).sum();
        let mut sum = 0.0;
        let born = &all[all.iter().position(|(_, count)| (sum += count, sum > STRAYS * total).1)?..];
        let (start, stop) =
            (|period| clock.start(period), |period| (clock.start(period) + clock.length(period)).min(end));
        let begin = start(born[0].0);
        let span = end - begin;
        if born.len() < LEAST_PERIODS || span < LEAST_SPAN * end {
            return None;
        }

        let pauses = || born.windows(2).map(|pair| start(pair[1].0) - stop(pair[0].0));
        let (pause, silence) = (pauses().fold(0.0, f64::max), end - stop(born[born.len() - 1].0));
        if pause.max(silence) > LONGEST_PAUSE * span || silence > (SILENCE * span).max(SILENCE_IN_PAUSES * pause) {
            return None;
        }
        let quarter = |number: f64| {
            let (from, to) = (begin + span * number / 4.0, begin + span * (number + 1.0) / 4.0);
            let overlap = |period| (stop(period).min(to) - start(period).max(from)).max(0.0) / clock.length(period);
            born.iter().map(|&(period, count)| count * overlap(period)).sum::<f64>()
        };
        let [first, second, third, last] = [0.0, 1.0, 2.0, 3.0].map(quarter);
        let has_table = first > SURGE * second.max(third).max(last) + LEAST_PERIODS as f64;
        let certain = if pauses().sum::<f64>() + silence > (1.0 - BURSTS) * span {
            let bursts = 1 + pauses().filter(|&pause| pause > 0.0).count();
            let early = if has_table { 2.0 * second } else { first + second };
            if bursts < LEAST_BURSTS || falls(third + last, FADING_BURSTS, early) {
                return None;
            }
            bursts > LEAST_BURSTS
        } else if falls(last, FADING, second) {
            return None;
        } else {
            // A memo slows by the same share in each quarter. A leak that makes each request allocate more slows
            // steeply at first, and ever less.
            !falls(last, SLOWING, second) || !has_table && first / second > second / last
        };

        let in_start_up = self.members.sum(|period| clock.length(period) == 0.0);
        let began_in_start_up = in_start_up <= SURGE * clock.start_up * total / span + LEAST_PERIODS as f64;
        Some(Growth {
            from: if began_in_start_up { self.members.iter().next()?.0 } else { all[0].0 },
            span: span / end,
            share: if has_table { (second + third + last) * 4.0 / 3.0 / total } else { 1.0 },
            certain: certain && span >= CERTAIN_SPAN * end,
            is_backlog: false,
        })
    }

    /// Most of a group's new members go again, and its old ones stay. It leaks if those that stay keep coming.
    fn beneath_turnover(&self, looks: &[Look]) -> Option<Growth> {
        let total = self.clock.total;
        let Some(at) = looks.iter().rposition(|look| (EARLY * total..=SETTLED * total).contains(&look.at)) else {
            return self.by_births(total).map(|growth| Growth { certain: false, ..growth });
        };
        let (settled, growth) = (looks[at], self.by_births(looks[at].at)?);
        let stayed = self.members.sum(|period| period >= growth.from && self.clock.start(period) < settled.at);
        let expected = growth.share * stayed / (growth.span * settled.at) * (total - settled.at);
        let most = looks[at..].iter().map(|look| look.members.total()).fold(0.0, f64::max);
        let share = (growth.share * stayed + expected) / self.members.sum(|period| period >= growth.from);
        let span = 1.0 - (1.0 - growth.span) * settled.at / total;
        (most - settled.members.total() >= STEADY * expected).then_some(Growth {
            share: share.min(1.0),
            span,
            ..growth
        })
    }

    /// A cache grows until it first evicts. A backlog goes on growing.
    fn backlog(&self, looks: &[Look]) -> Option<Growth> {
        let total = self.clock.total;
        let evicts = |pair: &[Look]| loses(pair[0].members, pair[1].members, OLDEST_ONE_IN);
        // One batch may end, and the next be growing still.
        let shrinks = |pair: &[Look]| falls(pair[1].members.total(), 1.0 - BACKLOG_GROWTH, pair[0].members.total());
        if looks.windows(2).any(shrinks) || looks.windows(2).filter(|pair| evicts(pair)).count() < 2 {
            return None;
        }
        let onset = looks.windows(2).position(evicts)? + 1;
        let mut sizes: Vec<(f64, f64)> = Vec::new();
        for look in looks[onset..].iter().rev() {
            if sizes.last().is_none_or(|later| later.0 - look.at >= LEAST_STEP * total) {
                sizes.push((look.at, look.members.total()));
            }
        }
        let [(end, size), _, .., (begin, first)] = sizes[..] else { return None };
        let pace = (size - first) / (end - begin);
        let is_steady = sizes.windows(2).all(|pair| pair[0].1 - pair[1].1 >= STEADY * pace * (pair[0].0 - pair[1].0));
        let span = (size / pace / total).min(1.0);
        (is_steady && end - begin >= EARLY * total && falls(first, 1.0 - BACKLOG_GROWTH, size)).then_some(Growth {
            from: 0,
            span,
            share: (pace * total / size).min(1.0),
            certain: span >= CERTAIN_SPAN,
            is_backlog: true,
        })
    }

    /// A leak has survivors from at least the last two intervals. Of three dumps the last is often taken only to let
    /// garbage die, so there the first interval alone may be one.
    fn by_dumps(&self, looks: &[Look]) -> Option<Growth> {
        let periods = self.clock.lengths().filter(|&length| length > 0.0).count() as Period;
        if self.members.sum(|_| true) < LEAST_IN_DUMPS {
            return None;
        }
        if periods == 2 && self.members.get(1) < STOPPED_IN_DUMPS * self.members.get(0) {
            return Some(Growth { from: 0, span: 1.0, share: 1.0, certain: false, is_backlog: false });
        }
        let from = (0..periods).rev().take_while(|&period| self.members.get(period) > 0.0).last()?;
        let [before, last] = [2, 1].map(|back| periods.checked_sub(back).map_or(0.0, |it| self.members.get(it)));
        let grew = looks.windows(2).last().is_none_or(|pair| pair[1].members.total() > pair[0].members.total());
        let span = 1.0 - self.clock.start(from) / self.clock.total;
        let certain = span >= CERTAIN_SPAN && !falls(last, FADING_BURSTS, before);
        (before > 0.0 && last >= STOPPED_IN_DUMPS * before && grew).then_some(Growth {
            from,
            span,
            share: 1.0,
            certain,
            is_backlog: false,
        })
    }

    /// Whether the dead show that the members are only the newest of a cache or queue.
    fn deaths_explain(&self, growth: &Growth) -> bool {
        let clock = self.clock;
        let windows = |counts: &Counts| {
            let stretch = |(length, period)| Stretch { length, amount: counts.get(period) };
            growth::windows(clock.lengths().zip(0..=Period::MAX).map(stretch))
        };
        let (alive, died) = (windows(self.members), windows(self.died));
        if growth::by_births(&alive, &Default::default(), 0.0).is_some() {
            let half = growth::WINDOWS / 2;
            let thins_out = falls(alive[..2].iter().sum(), THINNING, alive[half..half + 2].iter().sum())
                && !growth::lasting(&alive[..half], &died[..half]);
            return thins_out || growth::by_births(&alive, &died, 0.0).is_none();
        }
        let since = (1.0 - 2.0 * growth.span) * clock.total;
        let recent = |period| clock.length(period) > 0.0 && clock.start(period) + clock.length(period) > since;
        self.died.sum(recent) >= (LOST * self.members.sum(recent)).max(LEAST_LOST)
    }
}
