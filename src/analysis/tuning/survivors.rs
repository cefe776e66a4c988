//! The objects that outlive a marking, and which of them a marking at any other time would keep.
//!
//! The reel tells only between which two markings an object was born, and between which it died. Both times are
//! spread evenly there. An object that its first marking found dead is taken to have died at once.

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
    /// How many more markings make them old.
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
    fn add(&mut self, survivor: &Survivor) {
        self.objects[survivor.pool] += survivor.objects;
        self.bytes += survivor.bytes;
    }

    pub fn count(&self) -> f64 {
        self.objects.iter().sum()
    }
}

/// The survivors in the course of one run of the model.
pub struct Population<'a> {
    unborn: &'a [Survivor],
    young: Vec<Survivor>,
    old: Vec<Survivor>,
    /// The sum of `old`.
    pub old_sum: Kept,
}

impl<'a> Population<'a> {
    pub fn new(survivors: &'a [Survivor]) -> Self {
        Population { unborn: survivors, young: Vec::new(), old: Vec::new(), old_sum: Kept::default() }
    }

    /// Gives what a marking at this time keeps, and how many objects it visits.
    pub fn mark(&mut self, time: f64, major: bool) -> (Kept, f64) {
        let (born, unborn) = self.unborn.split_at(self.unborn.partition_point(|it| it.born <= time));
        self.unborn = unborn;
        for survivor in born {
            if survivor.until_old == 0 {
                self.old.push(*survivor);
                self.old_sum.add(survivor);
            } else if survivor.dies > time {
                self.young.push(*survivor);
            }
        }
        if major {
            self.old.retain(|it| it.dies > time);
            self.old_sum = Kept::default();
            self.old.iter().for_each(|it| self.old_sum.add(it));
        }
        let (mut kept, unvisited) = (self.old_sum, if major { 0.0 } else { self.old_sum.count() });
        self.young.retain_mut(|survivor| {
            if survivor.dies <= time {
                return false;
            }
            kept.add(survivor);
            survivor.until_old -= 1;
            if survivor.until_old == 0 {
                self.old.push(*survivor);
                self.old_sum.add(survivor);
            }
            survivor.until_old > 0
        });
        (kept, kept.count() - unvisited)
    }
}
