//! The objects that outlive a marking, and which of them a marking at any other time would keep.
//!
//! The reel tells only between which two markings an object was born, and between which it died. Both times are
//! spread evenly there. An object that its first marking found dead is taken to have died at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::trace::{ByPool, Cohort, Trace};
use crate::reel::wire::gc_variables::POOLS;

/// An object is old once it has survived this many markings.
pub const OLD_AGE: u32 = 3;
/// A full pool is stood for by about this many samples.
const SAMPLES_PER_POOL: f64 = 400.0;
/// Steps that never repeat, and so spread a series of points evenly over the unit square.
const SPREAD: [f64; 3] = [0.819_172_513, 0.671_043_607, 0.549_700_478];

/// It stands for a number of objects.
#[derive(Debug, Clone, Copy)]
pub struct Survivor {
    born: f64,
    dies: f64,
    objects: f64,
    /// What they own outside their slots.
    bytes: f64,
    pool: usize,
    /// How many markings make them old.
    until_old: u32,
}

/// In order of birth.
pub fn sample(trace: &Trace) -> Vec<Survivor> {
    let most_slots = |pool: usize| trace.cycles().map(|cycle| cycle.slots[pool]).fold(0.0, f64::max);
    let weights: ByPool = std::array::from_fn(|pool| (most_slots(pool) / SAMPLES_PER_POOL).max(1.0));
    // For each span, when the last major marking before it was.
    let last_major = Vec::from_iter(trace.spans.iter().enumerate().scan(0.0, |at, (index, span)| {
        let is_major = span.cycle.as_ref().is_some_and(|cycle| cycle.major);
        Some(std::mem::replace(at, if is_major { index as f64 + 1.0 } else { *at }))
    }));
    let kept_bytes = kept_bytes(trace);

    let (mut survivors, mut owed, mut bytes_owed) = (Vec::new(), [0.5; POOLS], 0.0);
    let mut spans_done = 0;
    for cohorts in trace.cohorts.chunk_by(|a, b| a.fate.born == b.fate.born) {
        let (first, span) = (survivors.len(), cohorts[0].fate.born.map(|span| span as usize));
        let old: f64 = cohorts.iter().filter(|it| it.fate.was_old).map(|it| it.objects).sum();
        let share_at_once = span.map_or(0.0, |span| trace.spans[span].promoted_at_once / old.max(1.0));
        for &Cohort { fate, objects } in cohorts {
            let pool = usize::from(fate.pool);
            owed[pool] += objects / weights[pool];
            while owed[pool] >= 1.0 {
                owed[pool] -= 1.0;
                let [birth, death, chance] = SPREAD.map(|step| (step * survivors.len() as f64).fract());
                let until_old = match span {
                    None if fate.was_old => 0,
                    Some(_) if fate.was_old && chance < share_at_once => 1,
                    _ => OLD_AGE,
                };
                // Only a major marking finds an old object dead, so it may have died at any time since the last.
                let dies = fate.dead.map_or(f64::INFINITY, |dead| {
                    let old_at = f64::from(fate.born.unwrap_or(0) + until_old);
                    let last_seen = old_at.max(last_major[dead as usize]).min(dead.into());
                    last_seen + death * (f64::from(dead) + 1.0 - last_seen)
                });
                let born = span.map_or(0.0, |span| span as f64 + birth);
                survivors.push(Survivor { born, dies, objects: weights[pool], bytes: 0.0, pool, until_old });
            }
        }
        // The reel does not tell who owns the bytes that a span left behind, so all its survivors share them.
        let spans = span.map_or(0, |span| span + 1);
        bytes_owed += kept_bytes[std::mem::replace(&mut spans_done, spans)..spans].iter().sum::<f64>();
        let objects: f64 = survivors[first..].iter().map(|it| it.objects).sum();
        if objects > 0.0 {
            let each = std::mem::take(&mut bytes_owed) / objects;
            survivors[first..].iter_mut().for_each(|it| it.bytes = it.objects * each);
        }
    }
    survivors.sort_by(|a, b| a.born.total_cmp(&b.born));
    survivors
}

/// For each span, the bytes that it malloc'ed and its cycle did not free.
fn kept_bytes(trace: &Trace) -> Vec<f64> {
    let (mut outside_before, mut share_in_minor) = (0.0, 1.0);
    let kept = trace.spans.iter().map(|span| {
        let growth = span.outside_bytes - std::mem::replace(&mut outside_before, span.outside_bytes);
        let Some(cycle) = &span.cycle else { return 0.0 };
        let not_seen_freed = (span.malloced - cycle.freed_bytes).max(0.0);
        if cycle.major {
            // The counter misses much of this sweep. It is taken to keep no more than the minor cycle before it
            // did, and what it keeps must show in the RSS.
            return not_seen_freed.min(share_in_minor * span.malloced.max(0.0)).min(growth);
        }
        share_in_minor = not_seen_freed / span.malloced.max(1.0);
        not_seen_freed
    });
    kept.collect()
}

/// Some objects, and what they own outside their slots.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kept {
    pub objects: ByPool,
    pub bytes: f64,
}

impl Kept {
    fn add(&mut self, survivor: &Survivor, times: f64) {
        self.objects[survivor.pool] += times * survivor.objects;
        self.bytes += times * survivor.bytes;
    }

    pub fn count(&self) -> f64 {
        self.objects.iter().sum()
    }
}

/// The survivors in the course of one run of the model. It knows them by their places among all.
pub struct Population<'a> {
    all: &'a [Survivor],
    born: usize,
    /// With the markings that each has survived.
    young: Vec<(usize, u32)>,
    /// The old ones that will die, by the bits of that time, which rise with it.
    old: BinaryHeap<Reverse<(u64, usize)>>,
    /// All old ones.
    pub old_sum: Kept,
}

impl<'a> Population<'a> {
    pub fn new(all: &'a [Survivor]) -> Self {
        Population { all, born: 0, young: Vec::new(), old: BinaryHeap::new(), old_sum: Kept::default() }
    }

    /// Gives what a marking at this time keeps, and how many objects it visits.
    pub fn mark(&mut self, time: f64, major: bool) -> (Kept, f64) {
        while let Some(survivor) = self.all.get(self.born).filter(|it| it.born <= time) {
            if survivor.until_old == 0 {
                self.promote(self.born);
            } else if survivor.dies > time {
                self.young.push((self.born, 0));
            }
            self.born += 1;
        }
        while let Some(&Reverse((_, index))) = self.old.peek().filter(|it| major && self.all[it.0.1].dies <= time) {
            self.old.pop();
            self.old_sum.add(&self.all[index], -1.0);
        }
        let (mut kept, unvisited) = (self.old_sum, if major { 0.0 } else { self.old_sum.count() });
        let mut young = std::mem::take(&mut self.young);
        young.retain_mut(|(index, age)| {
            let survivor = &self.all[*index];
            if survivor.dies <= time {
                return false;
            }
            kept.add(survivor, 1.0);
            *age += 1;
            if *age == survivor.until_old {
                self.promote(*index);
            }
            *age < survivor.until_old
        });
        self.young = young;
        (kept, kept.count() - unvisited)
    }

    fn promote(&mut self, index: usize) {
        let survivor = &self.all[index];
        self.old_sum.add(survivor, 1.0);
        self.old.extend(survivor.dies.is_finite().then_some(Reverse((survivor.dies.to_bits(), index))));
    }
}
