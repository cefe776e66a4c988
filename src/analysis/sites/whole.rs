//! Shares the exact counts of each short stack and class among the whole stacks that were sampled from them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Cost, StackRow};
use crate::replay::{ClassId, Heap, Kinds, Set, SiteId};

/// A short stack and a class.
pub type Stratum = (SiteId, ClassId);

#[derive(Debug, Clone, Copy)]
struct Sample {
    stack: SiteId,
    slot_size: f64,
    /// Only its ratio to those of the stratum's other samples counts.
    weight: f64,
}

#[derive(Default)]
struct Samples {
    /// Those of each event, weighed by the share of the stratum's allocations so far that they stand for.
    born: Vec<Vec<Sample>>,
    live: Vec<Sample>,
}

#[derive(Default)]
pub struct Estimator {
    strata: FxHashMap<Stratum, Samples>,
}

impl Estimator {
    /// `allocated` tells how many objects a stratum has allocated, up to and with this event.
    pub fn observe(&mut self, heap: &Heap, kinds: &Kinds, count_live: bool, allocated: impl Fn(Stratum) -> u64) {
        let mut born: FxHashMap<Stratum, Vec<Sample>> = FxHashMap::default();
        for (slot, whole) in heap.pages().filter(|page| page.changed || count_live).flat_map(|it| it.whole_stacks()) {
            let Some(site) = slot.site() else { continue };
            let stratum = (site, kinds.kind(slot.kind()).class);
            let (slot_size, weight) = (slot.page.shape.slot_size.into(), whole.weight.into());
            let sample = Sample { stack: whole.stack, slot_size, weight };
            if slot.is(Set::Born) {
                born.entry(stratum).or_default().push(Sample { weight: weight / allocated(stratum) as f64, ..sample });
            }
            if count_live && !slot.is(Set::Garbage) {
                self.strata.entry(stratum).or_default().live.push(sample);
            }
        }
        born.into_iter().for_each(|(stratum, samples)| self.strata.entry(stratum).or_default().born.push(samples));
    }

    /// Rows with the same totals as `rows`, which are in order of their sites; and how many of the allocations
    /// have a whole stack in them. A short stack without any sample stays as it is.
    pub fn spread(&self, rows: &[StackRow]) -> (Vec<StackRow>, u64) {
        let (mut spread, mut covered) = (Vec::new(), 0);
        for rows in rows.chunk_by(|a, b| a.site == b.site) {
            let samples_of = |row: &StackRow| self.strata.get(&(row.site?, row.class));
            let born_of = |row: &StackRow| samples_of(row).map_or(Vec::new(), |it| over_time(&it.born, row.cost));
            let born: Vec<Vec<Sample>> = rows.iter().map(born_of).collect();
            let of_any_class = born.concat();
            for (row, born) in rows.iter().zip(&born) {
                // Where the fitting samples are lacking, the most similar stand in.
                let born = if born.is_empty() { &of_any_class } else { born };
                let live = samples_of(row).map(|it| &it.live).filter(|live| !live.is_empty()).unwrap_or(born);
                covered += if born.is_empty() { 0 } else { row.cost.allocated };

                let Cost { allocated, allocated_bytes, live: alive, live_bytes } = row.cost;
                let nothing = Cost { live: alive.and(Some(0)), live_bytes: alive.and(Some(0)), ..Cost::default() };
                let mut costs: BTreeMap<Option<SiteId>, Cost> = BTreeMap::new();
                for (site, allocated, allocated_bytes) in split(row.site, allocated, allocated_bytes, born) {
                    *costs.entry(site).or_insert(nothing) += Cost { allocated, allocated_bytes, ..nothing };
                }
                for (site, objects, bytes) in split(row.site, alive.unwrap_or(0), live_bytes.unwrap_or(0), live) {
                    *costs.entry(site).or_insert(nothing) +=
                        Cost { live: Some(objects), live_bytes: Some(bytes), ..nothing };
                }
                spread.extend(costs.into_iter().map(|(site, cost)| StackRow { site, class: row.class, cost }));
            }
        }
        (spread, covered)
    }
}

/// Weighs the samples of all events against each other, in objects. Each event's take their share from those of all
/// the events before. Unlike a ratio of summed weights, that does not favour the early callers of a rare stack.
fn over_time(events: &[Vec<Sample>], cost: Cost) -> Vec<Sample> {
    let (mut weighed, mut left) = (Vec::new(), cost.allocated as f64);
    for (index, samples) in events.iter().enumerate().rev() {
        let sum: f64 = samples.iter().map(|sample| sample.weight).sum();
        let taken = if index == 0 { left } else { left * sum.min(1.0) };
        weighed.extend(samples.iter().map(|&sample| Sample { weight: taken * sample.weight / sum, ..sample }));
        left -= taken;
    }
    weighed
}

/// Gives each sampled stack its part of some objects and of their bytes; without samples, `short` gets all.
fn split(short: Option<SiteId>, objects: u64, bytes: u64, samples: &[Sample]) -> Vec<(Option<SiteId>, u64, u64)> {
    if objects == 0 || samples.is_empty() {
        return Vec::from_iter((objects > 0).then_some((short, objects, bytes)));
    }
    let mut by_stack: BTreeMap<SiteId, (f64, f64)> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| sample.weight > 0.0) {
        let (weight, slots) = by_stack.entry(sample.stack).or_default();
        (*weight, *slots) = (*weight + sample.weight, *slots + sample.weight * sample.slot_size);
    }
    let counts = apportion(objects, by_stack.values().map(|&(weight, _)| weight).collect());
    let sizes = by_stack.values().zip(&counts).map(|(&(weight, slots), &count)| count as f64 * slots / weight);
    let sizes = apportion(bytes, sizes.collect());
    let parts = by_stack.into_keys().zip(counts).zip(sizes).map(|((stack, count), size)| (Some(stack), count, size));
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
        let parts = split(None, 100, 7000, &samples);
        assert_eq!(parts, [(Some(SiteId(1)), 75, 3000), (Some(SiteId(2)), 25, 4000)]);
    }

    #[test]
    fn a_later_sample_takes_its_share_from_all_earlier_ones() {
        let events = [vec![sample(1, 40.0, 0.1)], vec![sample(2, 40.0, 0.5)], vec![sample(3, 40.0, 0.2)]];
        let weighed = over_time(&events, Cost { allocated: 100, ..Cost::default() });
        assert_eq!(weighed.iter().map(|sample| sample.weight).collect::<Vec<_>>(), [20.0, 40.0, 40.0]);
    }
}
