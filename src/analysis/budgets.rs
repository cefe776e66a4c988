//! Limits that a run must keep.

use anyhow::Result;
use rayon::prelude::*;

use super::Report;
use crate::replay::Reel;

/// A process is idle if it allocated less than the busiest did, divided by this. A server's master is.
const IDLE_DIVISOR: u64 = 2;

#[derive(Debug, Clone, PartialEq)]
pub enum Budget {
    NoLeaks,
    /// Of one class, or of all.
    Allocated {
        class: Option<String>,
        most: u64,
    },
    GcPercent(f64),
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
}

/// One process, and the outcome of each budget for it.
pub struct CheckedReel<'a> {
    pub reel: &'a Reel,
    pub report: Report,
    pub outcomes: Vec<(&'a Budget, Outcome)>,
}

/// The objects that a process is known to have allocated, of one class or of all.
pub fn allocated(report: &Report, class: Option<&str>) -> u64 {
    match class {
        Some(name) => report.classes.iter().filter(|class| class.name == name).map(|class| class.allocated).sum(),
        None if report.coverage.exact => report.allocated,
        None => report.allocated_by_vm.unwrap_or(report.allocated),
    }
}

impl Budget {
    fn judge(&self, report: &Report) -> Outcome {
        let coverage = &report.coverage;
        let unless = |obstacles: &[(bool, Obstacle)]| {
            obstacles.iter().find(|(stands, _)| *stands).map_or(Outcome::Kept, |&(_, why)| Outcome::Unjudged(why))
        };
        match (self, &report.gc) {
            (Budget::NoLeaks, _) if !report.leaks.found.is_empty() => Outcome::Broken,
            (Budget::NoLeaks, _) => unless(&[(report.leaks.unjudged.is_some(), Obstacle::Leaks)]),
            (Budget::Allocated { class, most }, _) if allocated(report, class.as_deref()) > *most => Outcome::Broken,
            (_, None) => Outcome::Unjudged(Obstacle::Import),
            (Budget::Allocated { class, .. }, _) => unless(&[
                (class.is_some() && !coverage.exact, Obstacle::Gaps),
                (coverage.deleted_segments > 0, Obstacle::DeletedSegments),
                (!coverage.complete || coverage.ended_early.is_some(), Obstacle::Unfinished),
            ]),
            (Budget::GcPercent(most), Some(gc)) if gc.percent > *most => Outcome::Broken,
            (Budget::GcPercent(_), Some(gc)) => unless(&[
                (!coverage.exact, Obstacle::Gaps),
                (gc.cpu_ms == 0.0 || coverage.ended_early.is_some(), Obstacle::Unfinished),
            ]),
        }
    }
}

/// Checks each reel against the budgets. An idle process is listed only if it leaks or allocates too much:
/// it has done too little for its share of GC time to mean anything, or for leaks to be ruled out.
pub fn check_all<'a>(reels: &[&'a Reel], budgets: &'a [Budget]) -> Result<Vec<CheckedReel<'a>>> {
    let work = |reel: &Reel| reel.last().allocated.saturating_sub(reel.moments[0].allocated);
    let busiest = reels.iter().map(|reel| work(reel)).max().unwrap_or(0);
    let check = |&reel: &&'a Reel| {
        let report = Report::of(reel)?;
        let mut outcomes: Vec<_> = budgets.iter().map(|budget| (budget, budget.judge(&report))).collect();
        if work(reel) < busiest / IDLE_DIVISOR {
            outcomes.retain(|(budget, outcome)| *outcome == Outcome::Broken && !matches!(budget, Budget::GcPercent(_)));
        }
        Ok((!outcomes.is_empty()).then_some(CheckedReel { reel, report, outcomes }))
    };
    reels.par_iter().map(check).filter_map(Result::transpose).collect()
}
