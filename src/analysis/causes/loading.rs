//! Where every allocation has its site: tells what was made by loading code, and when start-up ended.

use rustc_hash::FxHashMap;

use super::strata::Strata;
use super::timeline::Period;
use crate::analysis::leaks::start_up;
use crate::analysis::origin::Origins;
use crate::replay::{FrameId, PROGRESS_STEPS, Reel, SiteId};

/// A bit for each period.
type Mask = u128;

/// A file that runs for over this many periods, and into the last as many, is the program itself. It rejects taking
/// all the work for loading because a launcher loads the script.
const LONG_RUNNING: u32 = PROGRESS_STEPS as u32 / 4;
/// A period loads code if this share of its allocations does. It rejects work in which one small file is autoloaded.
const LEAST_LOADING: f64 = 0.1;

#[derive(Default)]
pub struct Loading {
    /// By stack, the periods in which it loaded code.
    periods: Vec<Mask>,
}

impl Loading {
    pub fn of(reel: &Reel, origins: &Origins, strata: &Strata) -> Loading {
        let sites = &reel.sites;
        let mut seen = vec![0 as Mask; sites.stacks.len()];
        let samples = || strata.samples.iter().filter(|sample| usize::from(sample.period) < PROGRESS_STEPS);
        samples().for_each(|sample| seen[sample.whole.0 as usize] |= 1 << sample.period);

        // With Bootsnap a file's own frame is called `<main>`, as the script's is.
        let is_top: Vec<bool> =
            sites.frames.iter().map(|frame| matches!(&*frame.method, "<top (required)>" | "<main>")).collect();
        let calls = |stack: usize| sites.stacks[stack].windows(2).filter(|call| is_top[call[0].0 as usize]);
        let file = |frame: FrameId| sites.frame(frame).file.as_str();
        let mut running = FxHashMap::<&str, Mask>::default();
        for (stack, &periods) in seen.iter().enumerate().filter(|(_, periods)| **periods != 0) {
            calls(stack).for_each(|call| *running.entry(file(call[0])).or_default() |= periods);
        }
        let is_brief = |periods: &Mask| {
            periods.leading_zeros() >= LONG_RUNNING
                || Mask::BITS - periods.leading_zeros() - periods.trailing_zeros() <= LONG_RUNNING
        };
        running.retain(|file, periods| is_brief(periods) && !file.starts_with("(eval"));

        // A file is looked for and compiled before it runs, under the line of its `require`.
        let (mut periods, mut requiring) = (vec![0 as Mask; seen.len()], FxHashMap::<FrameId, Mask>::default());
        for stack in 0..seen.len() {
            if let Some(call) = calls(stack).find(|call| running.contains_key(file(call[0]))) {
                periods[stack] = Mask::MAX;
                *requiring.entry(call[1]).or_default() |= seen[stack] | seen[stack] >> 1;
            }
        }
        for (periods, stack) in periods.iter_mut().zip(&sites.stacks) {
            let inner = stack.iter().position(|&frame| origins.is_app(frame)).map_or(&stack[..], |app| &stack[..=app]);
            inner.iter().filter_map(|frame| requiring.get(frame)).for_each(|requiring| *periods |= requiring);
        }

        // A short stack does not reach the file's frame, so its samples speak for it.
        let mut by_site = FxHashMap::<SiteId, (Mask, bool)>::default();
        for sample in samples() {
            let (whole, (loading, works)) = (periods[sample.whole.0 as usize], by_site.entry(sample.site).or_default());
            *loading |= if whole == Mask::MAX { 1 << sample.period } else { whole };
            *works |= whole != Mask::MAX;
        }
        for (site, (loading, works)) in by_site {
            periods[site.0 as usize] |= if works { loading } else { Mask::MAX };
        }
        Loading { periods }
    }

    #[inline]
    pub fn includes(&self, site: SiteId, period: Period) -> bool {
        let periods = self.periods.get(site.0 as usize).copied().unwrap_or(0);
        periods.checked_shr(period.into()).is_some_and(|rest| rest & 1 == 1)
    }

    /// For each period, whether it is in the opening run of those that load code or build data. `length` is the
    /// number of allocations in one.
    pub fn start_up(&self, strata: &Strata, length: f64) -> Vec<bool> {
        let (mut loaded, mut kept) = ([0.0; PROGRESS_STEPS], [0.0; PROGRESS_STEPS]);
        for sample in strata.samples.iter().filter(|sample| self.includes(sample.whole, sample.period)) {
            loaded[usize::from(sample.period)] += f64::from(sample.weight);
        }
        for (period, count) in strata.fates.values().flat_map(|fates| fates.alive.iter()) {
            kept[usize::from(period)] += count / length;
        }
        let mut starting = loaded.map(|loaded| loaded >= LEAST_LOADING * length);
        start_up::add_pauses_in_loading(&mut starting);
        let builds = start_up::least_survival(&kept);
        let end = (0..PROGRESS_STEPS).find(|&period| !starting[period] && kept[period] < builds);
        (0..PROGRESS_STEPS).map(|period| end.is_none_or(|end| period < end)).collect()
    }
}
