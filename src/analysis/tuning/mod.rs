//! Works out GC settings from a reel: `docs/internals/tuning.md` has the method.
//!
//! `pass` reads a `trace` of what the program asks of any collector. `model` plays it under some `params`, with
//! `survivors`, `pools`, `sweep` and `costs`. `search` tries many, `tuner` decides, and `proof` checks on real runs.

mod costs;
mod figures;
mod model;
mod params;
mod pass;
mod pools;
mod proof;
mod search;
mod survivors;
mod sweep;
mod trace;
mod triggers;
mod tuner;
mod uncounted;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::figures::{Figures, Part};
use self::model::Model;
pub(super) use self::pass::Pass;
pub use self::pass::{LEAST_CYCLES, Refusal};
use self::proof::Proof;
pub use self::proof::{Measured, Outcome, Runner, Trial};
pub use self::trace::Trace;
pub use self::triggers::{Call, Trigger};
pub use self::tuner::{Advice, CYCLES_ALIKE, LEAST_GAIN, Prospect};
use self::tuner::{Tuner, by_name};
pub use self::uncounted::Unpriced;

/// All that `heapreel tune` finds. It serializes as `docs/reference/tune.md` describes.
#[derive(Debug, Serialize)]
pub struct Tuning {
    /// Empty if there is no advice.
    pub settings: Map<String, Value>,
    pub before: Figures,
    /// Without advice, the same as `before`.
    pub predicted: Figures,
    /// Real runs under `settings`, if any were made.
    pub measured: Option<Measured>,
    pub measured_before: Option<Measured>,
    pub trials: Vec<Trial>,
    pub max_rss: u64,
    pub cpu_ms: f64,
    /// The part of the recorded GC time that is sweeping.
    pub sweeping_ms: f64,
    /// As [`Advice::gain`]; 0 without advice.
    pub gain: f64,
    pub unpriced: Vec<Unpriced>,
    /// The best settings in the budget, if they save too little to be advised.
    #[serde(skip)]
    pub too_little: Option<Advice>,
    pub other_points: Vec<Advice>,
    /// The model's run with the recorded settings.
    pub replayed: Option<Figures>,
    /// If false, that was so far off that the model was not asked for advice.
    pub trusted: bool,
    pub settings_in_effect: Map<String, Value>,
    /// Those that were set, but that this Ruby does not read or whose values it rejects.
    pub settings_ignored: Map<String, Value>,
    pub triggers: Vec<Trigger>,
    pub calls: Vec<Call>,
    /// `None` unless both had cycles, and start-up more than a few.
    pub phases: Option<Phases>,
}

#[derive(Debug, Serialize)]
pub struct Phases {
    pub start_up: Phase,
    pub steady: Phase,
    /// The share of its CPU time that a process saves which goes on with the steady work for good. It can be negative.
    pub lasting_gain: f64,
}

#[derive(Debug, Serialize)]
pub struct Phase {
    pub cpu_ms: f64,
    pub before: Part,
    pub predicted: Part,
}

impl Tuning {
    pub fn of(trace: &Trace, max_rss: Option<u64>) -> Tuning {
        let model = Model::new(trace);
        let mut tuner = Tuner::new(&model, max_rss);
        let best = tuner.best_within(tuner.budget);
        Tuning::new(&model, &mut tuner, best, None)
    }

    /// Any advice is tried in so many runs with it, and as many without.
    pub fn proved(trace: &Trace, max_rss: Option<u64>, runs: usize, runner: &mut impl Runner) -> Result<Tuning> {
        let model = Model::new(trace);
        let mut tuner = Tuner::new(&model, max_rss);
        let best = tuner.best_within(tuner.budget);
        let Some(advice) = best.clone().filter(|best| best.worthwhile) else {
            return Ok(Tuning::new(&model, &mut tuner, best, None));
        };
        let proof = proof::prove(&mut tuner, advice, runs, runner)?;
        let kept = proof.trials.last().filter(|it| it.outcome == Outcome::Helped).map(|it| it.advice.clone());
        Ok(Tuning::new(&model, &mut tuner, kept, Some(proof)))
    }

    fn new(model: &Model, tuner: &mut Tuner, best: Option<Advice>, proof: Option<Proof>) -> Tuning {
        let (trace, before) = (model.trace, tuner.before);
        let (advice, too_little) = (best.clone().filter(|it| it.worthwhile), best.filter(|it| !it.worthwhile));
        let (measured_before, trials): (_, Vec<Trial>) =
            proof.map(|proof| (Some(proof.without), proof.trials)).unwrap_or_default();
        let other_points = tuner.other_points(advice.as_ref().or(trials.first().map(|trial| &trial.advice)));
        let (in_effect, ignored): (Vec<_>, Vec<_>) =
            trace.settings.iter().partition(|setting| model.recorded.taken.contains(&setting.0));
        Tuning {
            before,
            predicted: advice.as_ref().map_or(before, |advice| advice.predicted),
            measured: if advice.is_some() { trials.last().and_then(|it| it.measured) } else { measured_before },
            measured_before,
            trials,
            max_rss: tuner.budget,
            cpu_ms: trace.cpu_ms.round(),
            sweeping_ms: trace.cycles().map(|cycle| cycle.sweeping_ms).sum::<f64>().round(),
            gain: advice.as_ref().map_or(0.0, |advice| advice.gain),
            unpriced: trace.unpriced.clone(),
            too_little,
            other_points,
            replayed: tuner.replayed,
            trusted: tuner.is_trusted,
            settings_in_effect: by_name(in_effect),
            settings_ignored: by_name(ignored),
            triggers: triggers::triggers(trace),
            calls: triggers::calls(trace),
            phases: Phases::of(trace, before, advice.as_ref()),
            settings: advice.map(|advice| advice.settings).unwrap_or_default(),
        }
    }
}

impl Phases {
    fn of(trace: &Trace, whole: Figures, advice: Option<&Advice>) -> Option<Phases> {
        let before = triggers::sum(trace.cycles().take(trace.start_up));
        let cpu_ms = trace.spans[trace.start_up.checked_sub(1)?].cpu_ms;
        let (all_predicted, predicted) = advice.map_or((whole, before), |it| (it.predicted, it.predicted_start_up));
        (CYCLES_ALIKE < before.cycles && before.cycles < whole.cycles).then(|| Phases {
            lasting_gain: advice.map_or(0.0, |it| it.lasting_gain_ms / (trace.cpu_ms - cpu_ms).max(1.0)),
            start_up: Phase { cpu_ms: cpu_ms.round(), before, predicted },
            steady: Phase {
                cpu_ms: (trace.cpu_ms - cpu_ms).round(),
                before: whole.less(before),
                predicted: all_predicted.less(predicted),
            },
        })
    }
}
