//! Tries advice on real runs, and keeps it only if it helps and stays in the budget.

use anyhow::Result;
use serde::Serialize;

use super::figures::Figures;
use super::tuner::{Advice, LEAST_GAIN, Tuner};

/// How many settings are tried before the budget is given up on.
const MOST_TRIALS: usize = 4;
/// A step back aims at this share of what the last run suggests.
const STEP_BACK: f64 = 0.9;
/// Advice has helped if the runs show this part of the gain that it needed to be given. Runs are noisy.
const PART_OF_GAIN: f64 = 0.5;

/// One unrecorded run, or the middle of several.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Measured {
    #[serde(flatten)]
    pub figures: Figures,
    pub cpu_ms: f64,
}

impl Measured {
    /// The medians, but the highest RSS.
    fn of(runs: &[Measured]) -> Measured {
        let median = |part: fn(&Measured) -> f64| {
            let mut values = Vec::from_iter(runs.iter().map(part));
            values.sort_by(f64::total_cmp);
            (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
        };
        let peak = runs.iter().map(|run| run.figures.peak_rss).max().unwrap_or(0);
        Measured {
            figures: Figures::new(
                median(|it| it.figures.cycles as f64),
                median(|it| it.figures.gc_time_ms),
                peak as f64,
            ),
            cpu_ms: median(|it| it.cpu_ms).round(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Helped,
    OverBudget,
    NoHelp,
    /// The command failed under these settings.
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub advice: Advice,
    /// `None` if the first run failed.
    pub measured: Option<Measured>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub struct Proof {
    /// Under the settings that were in effect.
    pub without: Measured,
    /// In order. Only the last can have helped. There is none if the command passes the budget by itself.
    pub trials: Vec<Trial>,
}

/// Runs the command unrecorded.
pub trait Runner {
    fn without_advice(&mut self) -> Result<Measured>;
    /// `None` if the command failed.
    fn with_advice(&mut self, advice: &Advice) -> Result<Option<Measured>>;
}

/// Runs with and without advice take turns, so that both meet the same noise.
pub fn prove(tuner: &mut Tuner, mut advice: Advice, runs: usize, runner: &mut impl Runner) -> Result<Proof> {
    let (mut without, mut trials) = (vec![runner.without_advice()?], Vec::new());
    tuner.learn_peak(without[0].figures.peak_rss);
    if without[0].figures.peak_rss >= tuner.budget {
        return Ok(Proof { without: without[0], trials });
    }
    loop {
        let (mut with, mut outcome) = (Vec::new(), Outcome::Helped);
        while with.len() < runs && outcome == Outcome::Helped {
            if without.len() == with.len() {
                without.push(runner.without_advice()?);
            }
            let run = runner.with_advice(&advice)?;
            outcome = match run {
                None => Outcome::Failed,
                Some(run) if run.figures.peak_rss > tuner.budget => Outcome::OverBudget,
                Some(_) => Outcome::Helped,
            };
            with.extend(run);
        }
        let (before, measured) = (Measured::of(&without), (!with.is_empty()).then(|| Measured::of(&with)));
        if outcome == Outcome::Helped && !measured.is_some_and(|after| has_helped(before, after)) {
            outcome = Outcome::NoHelp;
        }
        let may_step_back = outcome == Outcome::OverBudget && trials.len() + 1 < MOST_TRIALS;
        let smaller = measured.filter(|_| may_step_back).and_then(|after| step_back(tuner, &advice, before, after));
        trials.push(Trial { advice, measured, outcome });
        match smaller {
            Some(smaller) => advice = smaller,
            None => return Ok(Proof { without: before, trials }),
        }
    }
}

fn has_helped(before: Measured, after: Measured) -> bool {
    let gain = before.figures.gc_time_ms - after.figures.gc_time_ms;
    after.figures.cycles < before.figures.cycles && gain >= PART_OF_GAIN * LEAST_GAIN * before.cpu_ms
}

/// Asks the model for as much less memory as the run took too much.
fn step_back(tuner: &mut Tuner, advice: &Advice, before: Measured, after: Measured) -> Option<Advice> {
    let (recorded, real) = (tuner.before.peak_rss, before.figures.peak_rss);
    let share = tuner.budget.checked_sub(real)? as f64 / after.figures.peak_rss.checked_sub(real)?.max(1) as f64;
    let room = advice.predicted.peak_rss.saturating_sub(recorded) as f64 * share * STEP_BACK;
    tuner.best_within(recorded + room as u64).filter(|it| it.worthwhile && it.settings != advice.settings)
}
