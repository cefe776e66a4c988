//! Shares the exact counts of each short stack and class among the whole stacks that were sampled from them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Cost, StackRow};
use crate::replay::{ClassId, Heap, Kinds, Set, SiteId};

/// A short stack and a class.
pub type Stratum = (SiteId, ClassId);

/// A short stack is rare in a part of the run if the general chance gives it fewer samples there than this.
const RARE_SAMPLES: u64 = 4;
/// Samples are weighed in runs of this many. The lengths of shorter runs would vary too much by chance.
const RUN: usize = 16;
/// With fewer runs than this, what happens within one matters too much.
const LEAST_RUNS: usize = 4;

#[derive(Debug, Clone, Copy)]
struct Sample {
    stack: SiteId,
    slot_size: f64,
    weight: f64,
}

#[derive(Default)]
struct Samples {
    /// In order of time, each with the number of the stratum's allocations up to and with it.
    born: Vec<(Sample, f64)>,
    live: Vec<Sample>,
}

/// How many objects a stratum had allocated by the event before, and has by this one.
pub struct Progress {
    pub before: u64,
    pub now: u64,
}

#[derive(Default)]
pub struct Estimator {
    strata: FxHashMap<Stratum, Samples>,
}

impl Estimator {
    pub fn observe(&mut self, heap: &Heap, kinds: &Kinds, count_live: bool, progress: impl Fn(Stratum) -> Progress) {
        let mut born = Vec::new();
        for (slot, whole) in heap.pages().filter(|page| page.changed || count_live).flat_map(|it| it.whole_stacks()) {
            let Some(site) = slot.site() else { continue };
            let stratum = (site, kinds.kind(slot.kind()).class);
            let (slot_size, weight) = (slot.page.shape.slot_size.into(), whole.weight.into());
            let sample = Sample { stack: whole.stack, slot_size, weight };
            if slot.is(Set::Born) {
                born.push((f64::from(whole.position), stratum, sample));
            }
            if count_live && !slot.is(Set::Garbage) {
                self.strata.entry(stratum).or_default().live.push(sample);
            }
        }
        born.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (position, stratum, sample) in born {
            let Progress { before, now } = progress(stratum);
            let ordinal = before as f64 + (position * (now - before) as f64).round().max(1.0);
            self.strata.entry(stratum).or_default().born.push((sample, ordinal));
        }
    }

    /// How many of the allocations were sampled.
    pub fn samples(&self) -> u64 {
        self.strata.values().map(|samples| samples.born.len() as u64).sum()
    }

    /// Rows with the same totals as `rows`, which are in order of their sites. A short stack without any sample stays.
    ///
    /// In a part of the run, many a rare short stack has none, since its first allocation came before. So there the
    /// allocations of all such rare ones are one pool, which is shared among all their samples.
    pub fn spread(&self, rows: &[StackRow], site_rate: u32, is_part: bool) -> Vec<StackRow> {
        let weights = self.strata.values().flat_map(|samples| &samples.born).map(|(sample, _)| sample.weight as u64);
        let rare_below = weights.max().unwrap_or(0).saturating_mul(RARE_SAMPLES * u64::from(site_rate));
        let (mut spread, mut pool) = (Vec::new(), Pool::default());
        for rows in rows.chunk_by(|a, b| a.site == b.site) {
            let samples_of = |row: &StackRow| self.strata.get(&(row.site?, row.class));
            let born_of = |row: &StackRow| samples_of(row).map_or(&[][..], |samples| &samples.born);
            let is_pooled = is_part
                && rows[0].site.is_some()
                && rows.iter().map(|row| row.cost.allocated).sum::<u64>() < rare_below
                && rows.iter().flat_map(born_of).all(|(sample, _)| sample.weight > 1.0);
            let born: Vec<Vec<Sample>> = rows
                .iter()
                .map(|row| over_time(born_of(row), row.cost.allocated / u64::from(site_rate.max(1))))
                .collect();
            let of_any_class = born.concat();
            for (row, born) in rows.iter().zip(&born) {
                // Where the fitting samples are lacking, the most similar stand in.
                let is_borrowed = |stack| {
                    born.is_empty() && samples_of(row).is_none_or(|own| own.live.iter().all(|it| it.stack != stack))
                };
                let born = if born.is_empty() { &of_any_class } else { born };
                let live = samples_of(row).map(|it| &it.live).filter(|live| !live.is_empty()).unwrap_or(born);
                let (allocated, kept) = row.cost.halves();
                if is_pooled {
                    pool.add(row.class, allocated, born_of(row));
                }
                spread.extend(spread_row(
                    StackRow { cost: if is_pooled { kept } else { row.cost }, ..*row },
                    born,
                    live,
                    is_borrowed,
                ));
            }
        }
        spread.extend(pool.rows());
        spread
    }
}

#[derive(Default)]
struct Pool {
    cost: Cost,
    samples: Vec<(ClassId, Sample)>,
}

impl Pool {
    fn add(&mut self, class: ClassId, cost: Cost, born: &[(Sample, f64)]) {
        self.cost += cost;
        self.samples.extend(born.iter().map(|&(sample, _)| (class, sample)));
    }

    fn rows(self) -> Vec<StackRow> {
        let classes: FxHashMap<SiteId, ClassId> = self.samples.iter().map(|&(class, it)| (it.stack, class)).collect();
        let samples: Vec<Sample> = self.samples.iter().map(|&(_, sample)| sample).collect();
        let row = |(stack, allocated, allocated_bytes)| {
            let cost = Cost { allocated, allocated_bytes, ..self.cost };
            StackRow { site: Some(stack), class: classes[&stack], cost, is_whole: true, borrowed_for: None }
        };
        split(self.cost.allocated, self.cost.allocated_bytes, &samples).into_iter().map(row).collect()
    }
}

fn spread_row(row: StackRow, born: &[Sample], live: &[Sample], is_borrowed: impl Fn(SiteId) -> bool) -> Vec<StackRow> {
    let (allocated, kept) = row.cost.halves();
    let nothing = Cost { allocated: 0, allocated_bytes: 0, ..allocated };
    let mut costs: BTreeMap<SiteId, Cost> = BTreeMap::new();
    for (stack, allocated, allocated_bytes) in split(row.cost.allocated, row.cost.allocated_bytes, born) {
        *costs.entry(stack).or_insert(nothing) += Cost { allocated, allocated_bytes, ..nothing };
    }
    for (stack, objects, bytes) in split(kept.live.unwrap_or(0), kept.live_bytes.unwrap_or(0), live) {
        *costs.entry(stack).or_insert(nothing) += Cost { live: Some(objects), live_bytes: Some(bytes), ..nothing };
    }
    let unsampled =
        born.is_empty().then_some(StackRow { cost: if live.is_empty() { row.cost } else { allocated }, ..row });
    let whole = |(stack, cost)| {
        let borrowed_for = row.site.filter(|_| is_borrowed(stack));
        StackRow { site: Some(stack), cost, is_whole: true, borrowed_for, ..row }
    };
    costs.into_iter().map(whole).chain(unsampled).collect()
}

/// Weighs a stratum's samples against each other, so that they add up to its `objects`.
fn over_time(born: &[(Sample, f64)], objects: u64) -> Vec<Sample> {
    if born.len() >= LEAST_RUNS * RUN { in_runs(born, objects) } else { one_by_one(born, objects) }
}

/// Each run of samples shares the exact number of objects since the run before, so a phase gets just what it allocated.
fn in_runs(born: &[(Sample, f64)], objects: u64) -> Vec<Sample> {
    let (mut weighed, mut counted, runs) = (Vec::new(), 0.0, born.len() / RUN);
    for index in 0..runs {
        let is_last = index + 1 == runs;
        let run = if is_last { &born[index * RUN..] } else { &born[index * RUN..][..RUN] };
        let end = if is_last { objects as f64 } else { run[RUN - 1].1 };
        let scale = (end - counted) / run.iter().map(|(sample, _)| sample.weight).sum::<f64>();
        weighed.extend(run.iter().map(|&(sample, _)| Sample { weight: sample.weight * scale, ..sample }));
        counted = end;
    }
    weighed
}

/// Each sample takes its share of the allocations so far from all the samples before it. Unlike a ratio of summed
/// weights, that does not favour a rare stack's early callers.
fn one_by_one(born: &[(Sample, f64)], objects: u64) -> Vec<Sample> {
    let mut left = objects as f64;
    let weigh = |(index, &(sample, ordinal)): (usize, &(Sample, f64))| {
        let weight = if index == 0 { left } else { left * (sample.weight / ordinal).min(1.0) };
        left -= weight;
        Sample { weight, ..sample }
    };
    born.iter().enumerate().rev().map(weigh).collect()
}

/// Gives each sampled stack its part of some objects and of their bytes.
fn split(objects: u64, bytes: u64, samples: &[Sample]) -> Vec<(SiteId, u64, u64)> {
    if objects == 0 {
        return Vec::new();
    }
    let mut by_stack: BTreeMap<SiteId, (f64, f64)> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| sample.weight > 0.0) {
        let (weight, slots) = by_stack.entry(sample.stack).or_default();
        (*weight, *slots) = (*weight + sample.weight, *slots + sample.weight * sample.slot_size);
    }
    let counts = apportion(objects, by_stack.values().map(|&(weight, _)| weight).collect());
    let sizes = by_stack.values().zip(&counts).map(|(&(weight, slots), &count)| count as f64 * slots / weight);
    let sizes = apportion(bytes, sizes.collect());
    let parts = by_stack.into_keys().zip(counts).zip(sizes).map(|((stack, count), size)| (stack, count, size));
    parts.filter(|&(_, count, _)| count > 0).collect()
}

/// Whole numbers in the ratio of `weights` that add up to `total`. It rounds the running sum, so no error piles up.
fn apportion(total: u64, weights: Vec<f64>) -> Vec<u64> {
    let (sum, mut running, mut given) = (weights.iter().sum::<f64>(), 0.0, 0);
    let part = |weight: f64| {
        running += weight;
        let due = ((running / sum * total as f64).round() as u64).clamp(given, total);
        due - std::mem::replace(&mut given, due)
    };
    weights.into_iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(stack: u32, slot_size: f64, weight: f64) -> Sample {
        Sample { stack: SiteId(stack), slot_size, weight }
    }

    #[test]
    fn objects_go_by_weight_and_bytes_by_size_too() {
        let samples = [sample(1, 40.0, 2.0), sample(2, 160.0, 1.0), sample(1, 40.0, 1.0), sample(3, 40.0, 1e-6)];
        let parts = split(100, 7000, &samples);
        assert_eq!(parts, [(SiteId(1), 75, 3000), (SiteId(2), 25, 4000)]);
    }

    #[test]
    fn a_phase_gets_its_exact_count_whatever_its_weights_say() {
        let phase = |stack, from: u32, step: u32| {
            (1..=32u32).map(move |n| (sample(stack, 40.0, 9.0), f64::from(from + n * step)))
        };
        let born: Vec<_> = phase(1, 0, 10).chain(phase(2, 320, 20)).collect();
        assert_eq!(split(1000, 0, &over_time(&born, 1000)), [(SiteId(1), 320, 0), (SiteId(2), 680, 0)]);
    }

    #[test]
    fn a_later_sample_takes_its_share_from_all_earlier_ones() {
        let born = [(sample(1, 40.0, 1.0), 1.0), (sample(2, 40.0, 20.0), 40.0), (sample(3, 40.0, 20.0), 100.0)];
        let weighed = over_time(&born, 100);
        assert_eq!(weighed.iter().map(|sample| sample.weight).collect::<Vec<_>>(), [20.0, 40.0, 40.0]);
    }
}
