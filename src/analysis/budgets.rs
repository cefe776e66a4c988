//! Limits that a run must keep.

use anyhow::Result;
use rayon::prelude::*;

use super::Report;
use super::causes::Cause;
use super::leaks::Unjudged;
use crate::replay::{Reel, Role};

/// A process is idle if it allocated less than the busiest did, divided by this. A server's master is.
const IDLE_DIVISOR: u64 = 2;
/// A process has left start-up only if it allocated more than this afterwards. It rejects a run in which nothing
/// but collections and the exit follow start-up, where no growth could show.
const MOST_EXIT_OBJECTS: u64 = 100;

#[derive(Debug, Clone, PartialEq)]
pub enum Budget {
    NoLeaks,
    /// Of one class, or of all.
    Allocated {
        class: Option<String>,
        most: u64,
    },
    GcPercent(f64),
    /// Bytes of RSS at the peak.
    Rss(u64),
    /// Bytes of RSS at the end, less those at the end of start-up.
    Growth(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Kept,
    Broken,
    Unjudged(Obstacle),
}

/// What keeps a recording from judging a budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// As [`super::leaks::Leaks::unjudged`] says.
    Leaks,
    Import,
    Gaps,
    DeletedSegments,
    Unfinished,
    NoRss,
    OnlyStartUp,
}

/// One process, and the outcome of each budget for it.
pub struct CheckedReel<'a> {
    pub reel: &'a Reel,
    pub report: Report,
    pub outcomes: Vec<(&'a Budget, Outcome)>,
}

/// The objects that a process is known to have allocated, of one class or of all.
pub fn allocated(report: &Report, class: Option<&str>) -> u64 {
    let before_exec = report.coverage.before_exec.allocated;
    match class {
        Some(name) => report.classes.iter().filter(|class| class.name == name).map(|class| class.allocated).sum(),
        None if report.coverage.exact => report.allocated + before_exec,
        None => report.allocated_by_vm.unwrap_or(report.allocated) + before_exec,
    }
}

/// The highest RSS that a process is known to have had.
pub fn peak_rss(report: &Report) -> u64 {
    report.memory.as_ref().map_or(0, |memory| memory.peak_rss.max(report.coverage.before_exec.rss))
}

/// How much its RSS grew after start-up.
pub fn growth(report: &Report) -> i64 {
    let Some(memory) = &report.memory else { return 0 };
    let last = memory.samples.last().filter(|_| report.coverage.before_exec.rss > 0);
    memory.growth.rss + last.map_or(0, |last| report.coverage.before_exec.rss as i64 - last.rss as i64)
}

/// Whether work and a collection followed the cycle from which growth is measured.
fn left_start_up(reel: &Reel, report: &Report) -> bool {
    let (from, last) = (report.memory.as_ref().map(|memory| memory.growth.from_cycle), reel.last());
    let start = from.and_then(|from| reel.moments.iter().find(|moment| moment.cycle >= from));
    start.is_some_and(|it| it.cycle < last.cycle && last.allocated.saturating_sub(it.allocated) > MOST_EXIT_OBJECTS)
}

impl Budget {
    /// Whether what a size limit has deleted could have broken it unseen.
    pub fn needs_whole_run(&self) -> bool {
        matches!(self, Budget::Allocated { .. } | Budget::Rss(_) | Budget::Growth(_))
    }

    fn judge(&self, reel: &Reel, report: &Report) -> Outcome {
        let coverage = &report.coverage;
        let no_start = (coverage.deleted_segments > 0, Obstacle::DeletedSegments);
        let no_end = (!reel.is_intact() || coverage.ended_early.is_some(), Obstacle::Unfinished);
        let no_rss = (report.memory.is_none(), Obstacle::NoRss);
        let unless = |obstacles: &[(bool, Obstacle)]| {
            obstacles.iter().find(|(stands, _)| *stands).map_or(Outcome::Kept, |&(_, why)| Outcome::Unjudged(why))
        };
        match (self, &report.gc) {
            (Budget::NoLeaks, _) if report.causes.iter().any(|cause| cause.is_leak() && cause.certain) => {
                Outcome::Broken
            }
            (Budget::NoLeaks, _) => unless(&[(report.leaks.unjudged.is_some(), Obstacle::Leaks)]),
            (Budget::Allocated { class, most }, _) if allocated(report, class.as_deref()) > *most => Outcome::Broken,
            (_, None) => Outcome::Unjudged(Obstacle::Import),
            (Budget::Allocated { class, .. }, _) => {
                unless(&[(class.is_some() && !coverage.exact, Obstacle::Gaps), no_start, no_end])
            }
            (Budget::Rss(most), _) if peak_rss(report) > *most => Outcome::Broken,
            (Budget::Rss(_), _) => unless(&[no_rss, no_start, no_end, (!coverage.exact, Obstacle::Gaps)]),
            // Without its start, the reel cannot say what the RSS was at the end of start-up.
            (Budget::Growth(most), _) if growth(report) > *most as i64 && !no_start.0 => Outcome::Broken,
            (Budget::Growth(_), _) => {
                unless(&[no_rss, no_start, no_end, (!left_start_up(reel, report), Obstacle::OnlyStartUp)])
            }
            (Budget::GcPercent(most), Some(gc)) if gc.percent > *most => Outcome::Broken,
            (Budget::GcPercent(_), Some(gc)) => unless(&[
                (!coverage.exact, Obstacle::Gaps),
                (gc.cpu_ms == 0.0 && !coverage.ended_by_exec || coverage.ended_early.is_some(), Obstacle::Unfinished),
            ]),
        }
    }
}

/// Checks each reel against the budgets. An idle process is listed only if it leaks, allocates too much or takes too
/// much memory: it has done too little for its share of GC time to mean anything, or for leaks to be ruled out. A
/// launcher counts as idle beside any other process.
pub fn check_all<'a>(reels: &[&'a Reel], budgets: &'a [Budget]) -> Result<Vec<CheckedReel<'a>>> {
    let has_others = reels.iter().any(|reel| reel.role != Some(Role::Launcher));
    let only_launched = |reel: &Reel| has_others && reel.role == Some(Role::Launcher);
    let work = |reel: &Reel| {
        reel.exec.map_or(reel.last().allocated, |it| it.allocated).saturating_sub(reel.moments[0].allocated)
    };
    let busiest = reels.iter().filter(|reel| !only_launched(reel)).map(|reel| work(reel)).max().unwrap_or(0);
    let reports = reels.par_iter().map(|reel| Report::with_causes(reel)).collect::<Result<Vec<_>>>()?;
    // A master that preloads the application may allocate as much as its workers, but all of it in start-up.
    let later_work = |(reel, report): (&&Reel, &Report)| {
        let start = reel.moments.iter().find(|moment| Some(moment.cycle) >= report.leaks.start_up_until);
        start.map_or(0, |start| reel.last().allocated.saturating_sub(start.allocated))
    };
    let busiest_later =
        reels.iter().zip(&reports).filter(|(reel, _)| !only_launched(reel)).map(later_work).max().unwrap_or(0);
    let check = |(&reel, report): (&&'a Reel, Report)| {
        let is_idle = only_launched(reel) || work(reel) < busiest / IDLE_DIVISOR;
        let only_started = report.leaks.unjudged == Some(Unjudged::OnlyStartUp)
            && later_work((&reel, &report)) < busiest_later / IDLE_DIVISOR;
        let mut outcomes: Vec<_> = budgets.iter().map(|budget| (budget, budget.judge(reel, &report))).collect();
        outcomes.retain(|&(budget, outcome)| match budget {
            Budget::NoLeaks if is_idle || only_started => report.causes.iter().any(Cause::is_leak),
            Budget::Growth(_) if only_started => outcome != Outcome::Unjudged(Obstacle::OnlyStartUp),
            _ if !is_idle => true,
            Budget::GcPercent(_) => false,
            // What was deleted may be all its work, and its peak.
            Budget::Rss(_) | Budget::Growth(_) if reel.deleted_segments > 0 => true,
            _ => outcome == Outcome::Broken,
        });
        (!outcomes.is_empty()).then_some(CheckedReel { reel, report, outcomes })
    };
    Ok(reels.iter().zip(reports).filter_map(check).collect())
}
