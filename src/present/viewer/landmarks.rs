//! The events that catch the eye on the timeline. A click is likely to be meant for one, so the file keeps them.

use std::ops::RangeInclusive;

use crate::analysis::Report;
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

/// A pause stands out with this many times the median's length. It rejects the ripple among ordinary cycles.
const STANDS_OUT: f64 = 2.0;
/// More than this many are a pattern, and no longer stand out.
const MOST_PAUSES: usize = 100;

pub struct Landmarks {
    /// The markings of the cycle with the longest pause and of those whose pauses stand out, the longest first.
    pub pauses: Vec<usize>,
    /// The markings of the cycles that compacted, in order.
    pub compactions: Vec<usize>,
    /// The read with the highest RSS, and the events after a gap.
    others: Vec<usize>,
}

impl Landmarks {
    pub fn new(reel: &Reel, report: &Report, range: RangeInclusive<usize>) -> Landmarks {
        let moments = &reel.moments;
        // A range may begin or end inside a cycle.
        let cycles = moments[*range.start()].cycle..=moments[*range.end()].cycle;
        let is_marking =
            |&event: &usize| moments[event].kind == EventKind::EndMark && cycles.contains(&moments[event].cycle);
        let markings = (0..moments.len()).filter(is_marking);
        let mut pauses: Vec<(f64, usize)> =
            markings.clone().filter_map(|event| Some((longest_pause(report, moments[event].cycle)?, event))).collect();
        pauses.sort_by(|a, b| b.0.total_cmp(&a.0));
        let median = pauses.get(pauses.len() / 2).map_or(0.0, |pause| pause.0);
        let tall = pauses.iter().enumerate().take_while(|(rank, pause)| *rank == 0 || pause.0 >= STANDS_OUT * median);
        let peak = report.memory.as_ref().and_then(|memory| memory.reads.peak_ledger).map(|read| read.moment);
        Landmarks {
            pauses: tall.take(MOST_PAUSES).map(|(_, pause)| pause.1).collect(),
            compactions: markings.filter(|&event| moments[event].compacting).collect(),
            others: peak.into_iter().chain(range.skip(1).filter(|&event| moments[event].fresh)).collect(),
        }
    }

    /// One of each sort in turn, so that many of one sort do not crowd out the others.
    pub fn ranked(&self) -> Vec<usize> {
        let sorts = [&self.pauses, &self.compactions, &self.others];
        let longest = sorts.iter().map(|sort| sort.len()).max().unwrap_or(0);
        (0..longest).flat_map(|rank| sorts.into_iter().filter_map(move |sort| sort.get(rank).copied())).collect()
    }
}

/// In milliseconds.
pub fn longest_pause(report: &Report, cycle: u64) -> Option<f64> {
    let cycles = &report.gc.as_ref()?.cycles;
    let row = &cycles[cycles.binary_search_by_key(&cycle, |row| row.cycle).ok()?];
    (row.pauses > 0).then_some(row.longest_pause_ms)
}
