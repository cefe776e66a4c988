//! Finds the settings with the least GC time in a budget of RSS.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::model::{Model, Prediction};
use super::params::{Series, Setting};
use super::trace::{ByPool, SLOT_BYTES};
use crate::reel::wire::gc_variables::GcVariable::{self, *};

/// Each variable that is named must save this share of the GC time.
const PRICE_OF_A_VARIABLE: f64 = 0.02;
/// And so must a doubling of the RSS.
const PRICE_OF_RSS: f64 = 0.03;
/// Ruby 3.1 aborts if its first size is below what it has already.
const LEAST_INIT_SLOTS: f64 = 20_000.0;
/// The ratios between two rungs of a ladder, and between two sizes of the first guesses.
const SLOTS_RATIO: f64 = 1.07;
const BYTES_RATIO: f64 = 1.26;
const GUESS_RATIO: f64 = 1.3;
/// How many rungs a knob is turned by, up and down.
const TURNS: [usize; 4] = [1, 3, 8, 20];
/// The least, wanted and most free shares of the heap. Ruby ignores them in any other order.
const FREE_RATIOS: [[Option<&str>; 3]; 7] = [
    [Some("0.3"), None, None],
    [Some("0.39"), None, None],
    [None, Some("0.5"), None],
    [None, Some("0.6"), None],
    [Some("0.4"), Some("0.5"), None],
    [Some("0.5"), Some("0.6"), None],
    [Some("0.65"), Some("0.75"), Some("0.85")],
];

/// Something to turn: a ladder of settings, of which the lowest rung changes nothing.
struct Knob {
    rungs: Vec<Vec<Setting>>,
    /// The slots or bytes of each rung, if it has any.
    amounts: Vec<f64>,
}

impl Knob {
    fn new(rungs: impl Iterator<Item = (f64, Vec<Setting>)>) -> Knob {
        let (amounts, rungs) = [(0.0, Vec::new())].into_iter().chain(rungs).unzip();
        Knob { rungs, amounts }
    }

    /// Round numbers above `from`, up to the first that passes `to`.
    fn ladder(from: f64, to: f64, ratio: f64, settings: impl Fn(f64) -> Vec<GcVariable>) -> Knob {
        let next = |amount: f64| {
            let unit = 10f64.powi((amount * ratio).log10() as i32 - 1).max(1.0);
            (amount * ratio / unit).ceil() * unit
        };
        let amounts = std::iter::successors(Some(from), |&amount| (amount < to).then(|| next(amount))).skip(1);
        Knob::new(amounts.map(|it| (it, settings(it).into_iter().map(|name| (name, format!("{it}"))).collect())))
    }

    fn rung_below(&self, amount: f64) -> usize {
        self.amounts.partition_point(|&it| it <= amount).saturating_sub(1)
    }
}

/// A rung for each knob.
type Choice = Vec<usize>;

#[derive(Debug, Clone)]
pub struct Candidate {
    pub settings: Vec<Setting>,
    pub prediction: Prediction,
}

/// What settings must achieve to be worth advising.
#[derive(Debug, Clone, Copy)]
pub struct Worth {
    pub most_ms: f64,
    pub most_cycles: f64,
}

impl Worth {
    pub fn is_met(&self, prediction: &Prediction) -> bool {
        prediction.gc_time_ms <= self.most_ms && prediction.cycles <= self.most_cycles
    }
}

pub struct Search<'a> {
    model: &'a Model<'a>,
    /// The model's run with the recorded settings.
    now: Prediction,
    worth: Worth,
    most_rss: f64,
    /// Those of the first sizes come first.
    knobs: Vec<Knob>,
    guesses: Vec<Choice>,
    tried: FxHashMap<Choice, Option<Prediction>>,
}

impl<'a> Search<'a> {
    /// No later budget may be above `most_rss`.
    pub fn new(model: &'a Model<'a>, now: Prediction, worth: Worth, most_rss: f64) -> Self {
        let (trace, recorded) = (model.trace, &model.recorded);
        let (born, malloced) = (trace.born(), trace.spans.iter().map(|span| span.malloced.max(0.0)).sum::<f64>());
        let sized_pools = if trace.series <= Series::Ruby32 { 1 } else { trace.series.pools() };
        let init = |pool: usize| {
            let all = trace.opening.objects[pool] + trace.opening.freed + born[pool];
            let from = recorded.init_slots[pool].max(LEAST_INIT_SLOTS / SLOTS_RATIO);
            let to = all.min(most_rss / SLOT_BYTES / f64::from(1 << pool));
            Knob::ladder(from, to, SLOTS_RATIO, |_| vec![trace.series.init_variable(pool)])
        };
        // A limit without its maximum falls back to that after one cycle.
        let limit = |from: f64, most: f64, [limit, max]: [GcVariable; 2]| {
            let names = |bytes: f64| if bytes > most { vec![limit, max] } else { vec![limit] };
            Knob::ladder(from, malloced.min(most_rss), BYTES_RATIO, names)
        };
        let ratios = FREE_RATIOS.iter().map(|ratios| {
            let named = [MinFreeRatio, GoalFreeRatio, MaxFreeRatio].into_iter().zip(ratios);
            (0.0, named.filter_map(|(name, ratio)| Some((name, (*ratio)?.into()))).collect())
        });
        let old_factors = [3.0, 5.0].into_iter().filter(|&factor| factor > recorded.old_object_factor);
        let others = [
            limit(recorded.malloc.least, recorded.malloc.most, [MallocLimit, MallocLimitMax]),
            limit(recorded.old_malloc.least, recorded.old_malloc.most, [OldMallocLimit, OldMallocLimitMax]),
            Knob::new(ratios),
            Knob::new(old_factors.map(|factor| (factor, vec![(OldObjectFactor, format!("{factor}"))]))),
        ];
        let knobs = (0..sized_pools).map(init).chain(others).collect();
        let mut search =
            Search { model, now, worth, most_rss, knobs, guesses: Vec::new(), tried: FxHashMap::default() };
        search.guesses = search.guess(sized_pools, born);
        search
    }

    /// A grid of sizes that fill all pools at the same pace, and of limits on malloc.
    fn guess(&self, sized_pools: usize, born: ByPool) -> Vec<Choice> {
        let trace = self.model.trace;
        let mut kept = ByPool::default();
        for cohort in trace.cohorts.iter().filter(|cohort| cohort.fate.dead.is_none()) {
            kept[usize::from(cohort.fate.pool)] += cohort.objects;
        }
        let shares = std::iter::successors(Some(2.0), |share| Some(share / GUESS_RATIO));
        let sizes = shares.take_while(|share| share * trace.spans.len() as f64 > 1.0).chain([0.0]).map(|share| {
            let rung =
                |pool: usize| self.knobs[pool].rung_below(kept[pool] * f64::from(share > 0.0) + share * born[pool]);
            Vec::from_iter((0..sized_pools).map(rung))
        });
        let (malloc, old_malloc) = (&self.knobs[sized_pools], &self.knobs[sized_pools + 1]);
        let limits = (0..malloc.rungs.len()).step_by(2).flat_map(|rung| {
            [0, old_malloc.rung_below(4.0 * malloc.amounts[rung])].map(|old_rung| [rung, old_rung, 0, 0])
        });
        let mut guesses =
            Vec::from_iter(sizes.flat_map(|it| limits.clone().map(move |rest| [&it[..], &rest].concat())));
        guesses.sort();
        guesses.dedup();
        guesses
    }

    /// The best of the first guesses. It is worthwhile, if any is.
    pub fn quickly(&mut self, budget: f64) -> Option<Candidate> {
        self.best_of(self.guesses.clone(), budget).map(|choice| self.candidate(&choice))
    }

    /// From the best guess, turns one knob at a time for as long as that helps. The answer may name no setting.
    pub fn thoroughly(&mut self, budget: f64) -> Option<Candidate> {
        let mut best = self.best_of(self.guesses.clone(), budget)?;
        loop {
            let before = best.clone();
            for knob in 0..self.knobs.len() {
                let (at, top) = (best[knob], self.knobs[knob].rungs.len() - 1);
                let near = TURNS.iter().flat_map(|turn| [at.saturating_sub(*turn), top.min(at + turn)]);
                // From the lowest rung, any other may be the first to matter.
                let far = (0..=top).step_by(top / TURNS.len() / 2 + 1).filter(|&rung| at == 0 || rung == 0);
                let turned = |rung| [&best[..knob], &[rung], &best[knob + 1..]].concat();
                let choices = [at].into_iter().chain(near).chain(far).map(turned).collect();
                best = self.best_of(choices, budget)?;
            }
            if best == before {
                return Some(self.candidate(&best));
            }
        }
    }

    /// Of equals, the first.
    fn best_of(&mut self, choices: Vec<Choice>, budget: f64) -> Option<Choice> {
        let mut new = Vec::from_iter(choices.iter().filter(|choice| !self.tried.contains_key(*choice)));
        new.dedup();
        let predict = |choice: &Choice| (choice.clone(), self.model.predict(&self.settings(choice), self.most_rss));
        let predicted: Vec<_> = new.into_par_iter().map(predict).collect();
        self.tried.extend(predicted);

        let score = |choice: Choice| {
            let found = self.tried[&choice].filter(|found| found.highest_rss <= budget)?;
            let variables: usize = self.knobs.iter().zip(&choice).map(|(knob, &rung)| knob.rungs[rung].len()).sum();
            let price =
                PRICE_OF_A_VARIABLE * variables as f64 + PRICE_OF_RSS * (found.peak_rss / self.now.peak_rss).log2();
            Some((!self.worth.is_met(&found), found.gc_time_ms + price * self.now.gc_time_ms, choice))
        };
        choices.into_iter().filter_map(score).min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|best| best.2)
    }

    fn settings(&self, choice: &Choice) -> Vec<Setting> {
        self.knobs.iter().zip(choice).flat_map(|(knob, &rung)| knob.rungs[rung].clone()).collect()
    }

    fn candidate(&self, choice: &Choice) -> Candidate {
        Candidate { settings: self.settings(choice), prediction: self.tried[choice].expect("it was chosen for that") }
    }
}
