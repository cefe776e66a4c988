//! What marking and sweeping cost, as the reel's own pauses show it.

use super::trace::{Cycle, Trace};

/// What a minor cycle costs beside its young objects is the mean of so many cycles to either side.
const NEIGHBOURS: usize = 2;

/// In milliseconds.
pub struct Costs {
    per_object_in_major: f64,
    per_young_object: f64,
    /// For each span: roots, and old objects that point to young ones. It grows with the program.
    per_minor: Vec<f64>,
    /// Under any settings the same objects die, and freeing one costs the same.
    per_freed_object: f64,
    /// A sweep also looks at the slots that are free already.
    per_unused_slot: f64,
}

impl Costs {
    pub fn of(trace: &Trace) -> Costs {
        let rate = |major: bool| {
            let cycles = trace.cycles().filter(|cycle| cycle.major == major);
            let visited: f64 = cycles.clone().map(|cycle| cycle.visited).sum();
            (visited > 0.0).then(|| cycles.map(|cycle| cycle.marking_ms).sum::<f64>() / visited)
        };
        let sum = |part: fn(&Cycle) -> f64| trace.cycles().map(part).sum::<f64>();
        // It costs at most what the cheapest sweep paid for any slot. The last sweep may be unfinished.
        let whole_sweeps = trace.cycles().take(trace.cycles().count() - 1);
        let per_slot = whole_sweeps.map(|cycle| cycle.sweeping_ms / (cycle.freed + cycle.unused).max(1.0));
        let per_unused_slot = per_slot.reduce(f64::min).unwrap_or(0.0);
        let freeing_ms = sum(|cycle| cycle.sweeping_ms) - per_unused_slot * sum(|cycle| cycle.unused);
        let per_freed_object = freeing_ms.max(0.0) / sum(|cycle| cycle.freed).max(1.0);
        // A rate also has in it what every cycle costs, which the slope leaves out.
        let per_young_object = [rate(true), rate(false)].into_iter().flatten().fold(slope(trace), f64::min);
        // Without a major cycle to tell, marking an object is taken to cost at least what freeing one does.
        let per_object_in_major = rate(true).unwrap_or(per_young_object.max(per_freed_object));

        let rest = |cycle: &Cycle| cycle.marking_ms - cycle.visited * per_young_object;
        let minors = Vec::from_iter(trace.cycles().enumerate().filter(|it| !it.1.major).map(|it| (it.0, rest(it.1))));
        let per_minor = (0..trace.spans.len()).map(|span| {
            let at = minors.partition_point(|minor| minor.0 < span);
            let near = &minors[at.saturating_sub(NEIGHBOURS)..minors.len().min(at + NEIGHBOURS + 1)];
            near.iter().map(|minor| minor.1).sum::<f64>() / near.len().max(1) as f64
        });
        Costs {
            per_object_in_major,
            per_young_object,
            per_minor: per_minor.map(|cost| cost.max(0.0)).collect(),
            per_freed_object,
            per_unused_slot,
        }
    }

    pub fn sweeping(&self, freed: f64, unused: f64) -> f64 {
        freed * self.per_freed_object + unused * self.per_unused_slot
    }

    pub fn marking(&self, span: usize, major: bool, visited: f64) -> f64 {
        let as_minor = visited * self.per_young_object + self.per_minor[span];
        if major { as_minor.max(visited * self.per_object_in_major) } else { as_minor }
    }
}

/// By least squares, what one more visited object adds to a marking.
fn slope(trace: &Trace) -> f64 {
    let mean = trace.cycles().map(|cycle| cycle.visited).sum::<f64>() / trace.cycles().count() as f64;
    let weighted = |part: fn(&Cycle) -> f64| trace.cycles().map(|it| (it.visited - mean) * part(it)).sum::<f64>();
    (weighted(|cycle| cycle.marking_ms) / weighted(|cycle| cycle.visited).max(1.0)).max(0.0)
}
