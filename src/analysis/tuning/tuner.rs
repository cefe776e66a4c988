//! Decides what to advise.

use serde::Serialize;
use serde_json::{Map, Value};

use super::figures::{Figures, Part};
use super::model::{Model, Prediction};
use super::params::Setting;
use super::search::{Candidate, Search, Worth};
use super::trace::Trace;
use super::triggers;

/// Settings are advised only if GC time falls by this share of the CPU time.
pub const LEAST_GAIN: f64 = 0.05;
/// They must also leave at most this share of the cycles. Ruby's own count varies by as much.
const MOST_CYCLES: f64 = 0.9;
/// If the cycles that settings could spare take a smaller share of the CPU time, not even the trade is shown.
const LEAST_SEARCHED: f64 = 0.02;
/// Budgets over the recorded peak: the default, and then the other points of the trade.
const BUDGETS: [f64; 5] = [1.25, 1.1, 1.5, 2.0, 3.0];
const MOST_POINTS: usize = 3;
/// Another point of the trade must differ by this share of the GC time.
const DISTINCT_TIME: f64 = 0.03;
/// So much of the room between the recorded peak and the budget is planned for. The rest is for the model's error.
const ROOM_USED: f64 = 0.85;
/// The model is not asked for advice if its replay has this many times more or fewer cycles than the reel.
const WORST_CYCLES: u64 = 3;
/// Nor if it misses the peak RSS by this factor.
const WORST_RSS: f64 = 1.5;
/// Counts that differ by no more than this agree.
pub const CYCLES_ALIKE: u64 = 2;
const MIB: u64 = 1 << 20;

/// Settings, and what the model expects of them.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Advice {
    /// The budget that they were sought for.
    pub max_rss: u64,
    /// By name, in the order in which they are printed.
    pub settings: Map<String, Value>,
    pub predicted: Figures,
    #[serde(skip)]
    pub predicted_start_up: Part,
    /// The share of the CPU time that they save, from the lower of the recorded and the replayed GC time.
    pub gain: f64,
    /// What they save after start-up, if the garbage that is left at the end is counted too.
    #[serde(skip)]
    pub lasting_gain_ms: f64,
    /// Whether they save enough to be advised.
    pub worthwhile: bool,
}

impl Advice {
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default()))
    }
}

pub fn by_name<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Map<String, Value> {
    settings.into_iter().map(|(variable, value)| (variable.name(), value.as_str().into())).collect()
}

pub struct Tuner<'a> {
    pub before: Figures,
    /// The model's run with the recorded settings; `None` if it got lost.
    pub replayed: Option<Figures>,
    pub budget: u64,
    worth: Worth,
    cpu_ms: f64,
    is_budget_given: bool,
    /// Of the model's run with the recorded settings.
    lasting_ms: f64,
    pub is_trusted: bool,
    /// `None` if the model replays the reel too badly, or no setting could save enough.
    search: Option<Search<'a>>,
}

impl<'a> Tuner<'a> {
    pub fn new(model: &'a Model<'a>, max_rss: Option<u64>) -> Self {
        let (trace, now) = (model.trace, model.predict(&[], f64::INFINITY));
        let recorded = triggers::sum(trace.cycles());
        let before = Figures::new(recorded.cycles as f64, recorded.gc_time_ms, trace.peak_rss);
        let budget = max_rss.unwrap_or((trace.peak_rss * BUDGETS[0]) as u64);
        // A gain counts only as far as both the reel and the model show it.
        let lower = |recorded: f64, part: fn(Prediction) -> f64| now.map_or(recorded, part).min(recorded);
        let worth = Worth {
            most_ms: lower(before.gc_time_ms, |now| now.gc_time_ms) - LEAST_GAIN * trace.cpu_ms,
            most_cycles: lower(before.cycles as f64, |now| now.cycles) * MOST_CYCLES,
        };
        let is_alike = |now: &Prediction| {
            let (a, b) = (now.figures().cycles, before.cycles);
            (a.abs_diff(b) <= CYCLES_ALIKE || a.max(b) <= WORST_CYCLES * a.min(b))
                && trace.peak_rss.max(now.peak_rss) <= WORST_RSS * trace.peak_rss.min(now.peak_rss)
        };
        let most_rss = (budget as f64).max(trace.peak_rss * BUDGETS[BUDGETS.len() - 1]);
        let is_trusted = now.as_ref().is_some_and(is_alike);
        let search = now
            .filter(|_| is_trusted && trace.avoidable_ms() >= LEAST_SEARCHED * trace.cpu_ms)
            .map(|now| Search::new(model, now, worth, most_rss));
        Tuner {
            cpu_ms: trace.cpu_ms.max(1.0),
            is_budget_given: max_rss.is_some(),
            is_trusted,
            lasting_ms: now.map_or(0.0, |now| now.lasting_ms()),
            before,
            replayed: now.map(|now| now.figures()),
            budget,
            worth,
            search,
        }
    }

    /// The events can miss a peak that a real run shows. The default budget then counts from that.
    pub fn learn_peak(&mut self, real: u64) {
        if !self.is_budget_given {
            self.budget = self.budget.max((real as f64 * BUDGETS[0]) as u64);
        }
    }

    /// The best settings for a budget, worthwhile or not; `None` if those in effect are.
    pub fn best_within(&mut self, budget: u64) -> Option<Advice> {
        let planned = self.planned(budget);
        let Candidate { settings, prediction } = self.search.as_mut()?.thoroughly(planned)?;
        (!settings.is_empty()).then(|| Advice {
            max_rss: budget,
            settings: by_name(&settings),
            predicted: prediction.figures(),
            predicted_start_up: prediction.start_up(),
            gain: LEAST_GAIN + (self.worth.most_ms - prediction.gc_time_ms) / self.cpu_ms,
            lasting_gain_ms: self.lasting_ms - prediction.lasting_ms(),
            worthwhile: self.worth.is_met(&prediction),
        })
    }

    /// What other budgets would buy, from the smallest.
    pub fn other_points(&mut self, chosen: Option<&Advice>) -> Vec<Advice> {
        let mut times = vec![self.before.gc_time_ms, chosen.map_or(f64::INFINITY, |it| it.predicted.gc_time_ms)];
        let mut points = Vec::new();
        // Points that save more come first.
        let (larger, smaller): (Vec<u64>, Vec<u64>) = self.budgets().partition(|&budget| budget > self.budget + MIB);
        for budget in larger.into_iter().chain(smaller) {
            let Some(point) = (points.len() < MOST_POINTS).then(|| self.best_within(budget)).flatten() else {
                continue;
            };
            let time = point.predicted.gc_time_ms;
            if point.gain > 0.0 && times.iter().all(|other| (other - time).abs() > DISTINCT_TIME * times[0]) {
                times.push(time);
                points.push(point);
            }
        }
        points.sort_by_key(|point| point.max_rss);
        points
    }

    /// In whole MiB, so that they can be typed.
    fn budgets(&self) -> impl Iterator<Item = u64> + use<> {
        BUDGETS.map(|times| ((self.before.peak_rss as f64 * times) as u64).next_multiple_of(MIB)).into_iter()
    }

    /// The most RSS that the model may predict.
    fn planned(&self, budget: u64) -> f64 {
        let room = budget as f64 - self.before.peak_rss as f64;
        budget as f64 - (1.0 - ROOM_USED) * room.max(0.0)
    }
}

/// That `heapreel tune` has advice for a reel.
#[derive(Debug, Clone, Copy)]
pub struct Prospect {
    /// The budget that it needs for that, if the default is too small.
    pub max_rss: Option<u64>,
}

impl Prospect {
    /// It tries only the search's first guesses, and at most twice the RSS.
    pub fn of(trace: &Trace) -> Option<Prospect> {
        if trace.avoidable_ms() < LEAST_GAIN * trace.cpu_ms {
            return None;
        }
        let model = Model::new(trace);
        let mut tuner = Tuner::new(&model, None);
        let larger = tuner.budgets().skip(2).take(2).map(Some);
        let max_rss = [None].into_iter().chain(larger).find(|budget| {
            let planned = tuner.planned(budget.unwrap_or(tuner.budget));
            let found = tuner.search.as_mut().and_then(|search| search.quickly(planned));
            found.is_some_and(|found| tuner.worth.is_met(&found.prediction))
        })?;
        Some(Prospect { max_rss })
    }
}
