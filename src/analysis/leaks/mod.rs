//! The report's `leaks`, and how censuses find them: classes whose objects keep being born and never die. The
//! causes start from these where a reel has no graph. `docs/internals/causes.md` describes the method.

pub(super) mod clock;
mod core_classes;
mod finder;
mod grouping;
pub(super) mod growth;
mod ranks;
pub(super) mod start_up;

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde::Serialize;

use self::clock::AllocationClock;
pub(super) use self::core_classes::is_core;
use self::finder::{ClassGrowth, GrowthFinder};
pub(super) use self::ranks::{Rank, Ranks};
use super::census::{Census, Censuses};
use super::holders::Row;
use super::sites::Place;
use super::{seconds, share};
use crate::reel::wire::kinds::Role;
use crate::replay::{Birth, ClassId, FrameId, Reel};

/// A leak is reported only if the last major marking came after this share of the allocations. It rejects
/// early growth that may have stopped long before the end.
const PROGRESS_TO_FIND_LEAK: f64 = 0.4;
/// "No leak" is reported only if it came after this share. It rejects a verdict that has not seen a leak
/// which began in mid-run.
const PROGRESS_TO_RULE_OUT: f64 = 0.75;
/// Released objects are looked for at a census before this share of the last one's progress. It rejects
/// comparing two collections that ran back to back at the exit.
const DISTINCTLY_EARLIER: f64 = 0.999;
/// Growth was released if this many tenths of its objects are gone. It rejects a cache that was only trimmed.
const RELEASED_TENTHS: u64 = 9;
/// The program was not ending when they were freed if it went on for this many cycles, and this share of all. It
/// tolerates a few `GC.start` at the end of a script.
const WENT_ON_CYCLES: u64 = 5;
const WENT_ON_SHARE: f64 = 0.25;
/// A minor marking can show that growth stopped only if the stretch since the last major one is this share
/// of the growth's length. It rejects taking the pause between two bursts for the end.
const LEAST_STRETCH_TO_STOP: f64 = 0.15;
/// Growth goes on if it has kept this share of its pace since. It rejects a table that filled up after the
/// last major marking.
const CONTINUED_PACE: f64 = 0.4;
/// Between dumps, the fewest internal objects that make a leak. It rejects those that writing a dump leaves behind.
const LEAST_INTERNAL_IN_DUMPS: u64 = 100;
/// The same for a core class such as String.
const LEAST_CORE_IN_DUMPS: u64 = 20;
/// The number of windows in which a line was seen is divided by this, so that it only breaks ties between medians.
const TIE_BREAK_DIVISOR: f64 = 1e3;
/// The most lines that are named for a leak.
const MOST_SITES: usize = 5;
/// A line is named only with this share of the leak. It rejects lines that left a few objects of the same class.
const LEAST_SITE_SHARE: f64 = 0.05;

#[derive(Debug, Default, Serialize)]
pub struct Leaks {
    /// The largest first.
    #[serde(rename = "leaks")]
    pub found: Vec<Leak>,
    /// Why an empty list does not mean that nothing leaks.
    #[serde(rename = "leaks_unjudged")]
    pub unjudged: Option<Unjudged>,
    /// The program's classes that grew like a leak for most of the run, and were gone at the last major marking.
    pub released: Vec<Leak>,
    /// The first cycle after start-up.
    pub start_up_until: Option<u64>,
    /// For each period of the censuses, whether it was start-up.
    #[serde(skip)]
    pub start_up: Vec<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unjudged {
    NoMajor,
    /// The last major marking came too early in the run.
    EarlyMajor,
    TooFewCycles,
    OnlyStartUp,
    /// Gaps erased the births, and the major markings are too few to do without.
    Gaps,
    TooFewDumps,
    /// As [`Reel::doubt_about_dumps`] says.
    DoubtfulDumps,
    /// Something grows, and the recording cannot tell it from a cache that is still filling.
    UncertainGrowth,
}

/// What shows a leak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Objects from all through the run were alive at a major marking.
    Births,
    /// The count rose from one major marking to the next.
    Counts,
    /// Objects born between the first two dumps are in the last.
    Dumps,
    /// The objects themselves kept growing.
    Sizes,
}

#[derive(Debug, Clone, Serialize)]
pub struct Leak {
    /// The class that names the leak.
    #[serde(flatten)]
    pub head: Leaked,
    /// The classes that grew in step with it.
    pub with: Vec<Leaked>,
    /// Slot bytes of all these together.
    pub total_bytes: u64,
    pub basis: Basis,
    /// As in its cause.
    pub certain: bool,
    /// The leaked objects were born from this cycle on; for an import, in this dump alone.
    pub first_cycle: u64,
    /// The marking or dump at which they were counted.
    pub last_cycle: u64,
    /// Objects of `head`; `None` for an import.
    pub per_second: Option<f64>,
    pub per_cycle: Option<f64>,
    /// The lines that allocated most of `head`, the busiest first.
    pub sites: Vec<LeakSite>,
    /// The most common way in which the leaked objects of `head` are held, if the reel has a graph.
    pub holder: Option<Row>,
    /// All the ways.
    #[serde(skip)]
    pub holders: Vec<Row>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Leaked {
    #[serde(skip)]
    pub id: ClassId,
    pub class: String,
    pub objects: u64,
    /// If false, the class has other survivors too, and `objects` is worked out from the pace.
    pub exact: bool,
    /// Slot bytes, at the mean size of the class's live objects.
    pub bytes: u64,
    /// All live objects of the class.
    pub live: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct LeakSite {
    #[serde(flatten)]
    pub place: Place,
    /// Of the leaked objects, from 0 to 1.
    pub share: f64,
}

pub(super) fn find(reel: &Reel, censuses: &Censuses) -> Leaks {
    let unjudged = |why| Leaks { unjudged: Some(why), ..Leaks::default() };
    let now = censuses.exact.last();
    if reel.is_import() {
        let now = now.filter(|_| reel.moments.len() >= 3);
        return now.map_or(unjudged(Unjudged::TooFewDumps), |now| between_dumps(reel, censuses, now));
    }
    let Some(latest) = censuses.latest.as_ref().or(now) else { return unjudged(Unjudged::NoMajor) };
    let start_up = start_up::find(&reel.kinds, &censuses.periods, latest);
    let begin = start_up.iter().position(|&starting| !starting).map(|period| censuses.periods[period]);
    let began = begin.map_or(0, |period| period.allocated_before);
    let progress =
        |census: &Census| share(census.at.allocated.saturating_sub(began), reel.last().allocated.saturating_sub(began));
    let judged = |now: &Census| {
        let finder = GrowthFinder::new(reel, censuses, &start_up, now);
        if progress(now) < PROGRESS_TO_FIND_LEAK && now.at.cycle < reel.last().cycle {
            return Err(Unjudged::EarlyMajor);
        }
        let finder = finder?;
        let mut growing = finder.growing();
        growing.retain(|growth| goes_on(growth, now, latest));
        let found = findings(reel, censuses, now, finder.clock.as_ref(), growing);
        if found.is_empty() && progress(now) < PROGRESS_TO_RULE_OUT {
            return Err(Unjudged::EarlyMajor);
        }
        let earlier = censuses
            .exact
            .iter()
            .rfind(|census| (PROGRESS_TO_RULE_OUT..DISTINCTLY_EARLIER * progress(now)).contains(&progress(census)));
        let released = earlier.and_then(|then| {
            let mut growing = GrowthFinder::new(reel, censuses, &start_up, then).ok()?.growing();
            let gone = |class| then.of(class).objects.saturating_sub(now.of(class).objects);
            growing.retain(|growth| gone(growth.class) * 10 >= growth.objects * RELEASED_TENTHS);
            let leaked: FxHashSet<ClassId> = found.iter().flat_map(Leak::classes).collect();
            growing.retain(|growth| !leaked.contains(&growth.class));
            let mut released = findings(reel, &Censuses::default(), then, None, growing);
            released.retain(|leak| !is_core(reel.kinds.class(leak.head.id)));
            Some(released)
        });
        Ok(Leaks { found, released: released.unwrap_or_default(), ..Leaks::default() })
    };
    let leaks = now.ok_or(Unjudged::NoMajor).and_then(judged).unwrap_or_else(unjudged);
    Leaks { start_up_until: Some(begin.map_or(reel.last().cycle, |period| period.first_cycle)), start_up, ..leaks }
}

impl Leaks {
    /// Takes out of `released` what was freed well before the end, such as an import that was then filtered. Progress
    /// by allocations cannot tell that if the program allocates little afterwards.
    pub(super) fn forget_early_releases(&mut self, reel: &Reel, censuses: &Censuses) {
        self.released.retain(|leak| {
            let count = |census: &Census| census.of(leak.head.id).objects;
            let (most, left) = (censuses.exact.iter().map(count).max(), censuses.exact.last().map(count));
            let halfway = most.unwrap_or(0).midpoint(left.unwrap_or(0));
            let freed_at = censuses.exact.iter().rev().take_while(|census| count(census) < halfway).last();
            let later = freed_at.map_or(0, |census| reel.last().cycle.saturating_sub(census.at.cycle));
            later < WENT_ON_CYCLES || share(later, reel.cycles()) < WENT_ON_SHARE
        });
    }
}

impl Leak {
    /// Whether an object of its class with this birth may be one of the leaked.
    pub fn includes(&self, birth: Birth) -> bool {
        match (self.basis, birth) {
            (Basis::Dumps, birth) => birth == Birth::Cycle(self.first_cycle as u32),
            (_, Birth::Cycle(cycle)) => u64::from(cycle) >= self.first_cycle,
            (basis, Birth::Unknown) => basis == Basis::Counts,
            (_, Birth::Before) => false,
        }
    }

    /// The classes of all the leaked objects.
    pub fn classes(&self) -> impl Iterator<Item = ClassId> {
        std::iter::once(&self.head).chain(&self.with).map(|leaked| leaked.id)
    }
}

/// Whether growth went on after the last major marking, `now`. The `latest` marking may be a minor one,
/// which counts old garbage as alive. So if even its count has hardly risen, the growth has stopped.
fn goes_on(growth: &ClassGrowth, now: &Census, latest: &Census) -> bool {
    let since = latest.at.allocated.saturating_sub(now.at.allocated);
    let stretch = share(since, now.at.allocated.saturating_sub(growth.from.allocated_before));
    let grown = latest.of(growth.class).objects.saturating_sub(now.of(growth.class).objects);
    stretch < LEAST_STRETCH_TO_STOP || grown as f64 >= CONTINUED_PACE * stretch * growth.objects as f64
}

/// The period of an import that lies between its first two dumps.
const SECOND_DUMP: usize = 1;

fn between_dumps(reel: &Reel, censuses: &Censuses, now: &Census) -> Leaks {
    let kept = now.classes.iter().filter_map(|(&class, alive)| {
        let least = match reel.kinds.class(class) {
            class if class.role != Role::Instance => LEAST_INTERNAL_IN_DUMPS,
            class if is_core(class) => LEAST_CORE_IN_DUMPS,
            _ => 1,
        };
        let objects = u64::from(*alive.born.get(SECOND_DUMP)?);
        let from = censuses.periods[SECOND_DUMP];
        (objects >= least).then_some(ClassGrowth {
            class,
            objects,
            exact: true,
            basis: Basis::Dumps,
            from,
            start: 0,
            doubtful: false,
        })
    });
    let mut kept: Vec<ClassGrowth> = kept.collect();
    kept.sort_by_key(|growth| growth.class);
    Leaks { found: findings(reel, censuses, now, None, kept), ..Leaks::default() }
}

fn findings(
    reel: &Reel,
    censuses: &Censuses,
    now: &Census,
    clock: Option<&AllocationClock>,
    growing: Vec<ClassGrowth>,
) -> Vec<Leak> {
    let leaked = |growth: &ClassGrowth| {
        let alive = now.of(growth.class);
        Leaked {
            id: growth.class,
            class: reel.kinds.class(growth.class).name.clone(),
            objects: growth.objects,
            exact: growth.exact,
            bytes: (alive.bytes as f64 * share(growth.objects, alive.objects)).round() as u64,
            live: alive.objects,
        }
    };
    let finding = |group: Vec<ClassGrowth>| {
        let (first, head) = (&group[0], leaked(&group[0]));
        let mut with: Vec<Leaked> = group[1..].iter().map(leaked).collect();
        with.sort_by_key(|leaked| Reverse(leaked.objects));
        let per = |span: f64| (first.basis != Basis::Dumps && span > 0.0).then(|| first.objects as f64 / span);
        Leak {
            total_bytes: head.bytes + with.iter().map(|leaked| leaked.bytes).sum::<u64>(),
            basis: first.basis,
            first_cycle: first.from.first_cycle,
            last_cycle: now.at.cycle,
            per_second: per(seconds(now.at.time.saturating_sub(first.from.time))),
            per_cycle: per(now.at.cycle.saturating_sub(first.from.first_cycle) as f64),
            sites: sites(reel, censuses, clock, first),
            certain: true,
            holder: None,
            holders: Vec::new(),
            head,
            with,
        }
    };
    let mut leaks: Vec<Leak> = grouping::group(&reel.kinds, growing).into_iter().map(finding).collect();
    leaks.sort_by_key(|leak| Reverse(leak.total_bytes));
    leaks
}

/// Ranks a class's lines by what they kept in mid-run, where neither start-up nor a cache counts.
fn sites(reel: &Reel, censuses: &Censuses, clock: Option<&AllocationClock>, growth: &ClassGrowth) -> Vec<LeakSite> {
    let weight = |born: &[u32]| match (growth.basis, clock) {
        (Basis::Dumps, _) => born[SECOND_DUMP].into(),
        (Basis::Births, Some(clock)) if !growth.exact => {
            let windows = &clock.windows(born)[growth.start..];
            // Where a sample is too thin for a median, the line seen in most windows wins.
            growth::median(windows) + windows.iter().filter(|&&window| window > 0.0).count() as f64 / TIE_BREAK_DIVISOR
        }
        _ => {
            let since = censuses.periods.iter().zip(born).filter(|(at, _)| at.first_cycle >= growth.from.first_cycle);
            since.map(|(_, &born)| f64::from(born)).sum()
        }
    };
    let of_class = censuses.lines.range((growth.class, FrameId(0))..=(growth.class, FrameId(u32::MAX)));
    ranked_sites(reel, of_class.map(|(&(_, frame), born)| (weight(born), frame)).collect())
}

/// The heaviest of some lines, each with its weight.
pub(super) fn ranked_sites(reel: &Reel, mut lines: Vec<(f64, FrameId)>) -> Vec<LeakSite> {
    lines.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let total: f64 = lines.iter().map(|(weight, _)| weight).sum();
    let site = |&(weight, frame): &(f64, _)| LeakSite { place: Place::of(reel, frame), share: weight / total };
    lines.iter().map(site).take(MOST_SITES).take_while(|site| site.share >= LEAST_SITE_SHARE).collect()
}
