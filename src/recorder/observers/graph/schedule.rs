//! When a graph is taken while the program runs.

/// A graph is due when the bytes in use, or the allocations, have grown by this fraction. It rejects a heap that only
/// wavers, and keeps the last graph within the last fifth of a run.
const GROWTH_FRACTION: u64 = 4;
/// It rejects the wavering of a heap of a few megabytes, and of the samples that measure it.
const LEAST_GROWTH: u64 = 1 << 20;
/// A graph is due after this many segments, a quarter of what `--max-size` keeps. It rejects a reel that is cut so
/// often that its newest graph is deleted before the allocations have grown enough for the next.
const MOST_SEGMENTS: u64 = 4;
/// A program that keeps most of what it makes, as one that loads a document does, would spend a quarter of its time on
/// graphs. So once they take over this fraction of the run, they wait until such a heap has grown by this factor.
const COSTLY_FRACTION: u64 = 12;
const LOADING_STEP: f64 = 1.7;
/// Its objects grow by at least this factor from graph to graph. It rejects a leak beside a large, steady heap.
const LOADING_OBJECTS: f64 = 1.1;
/// Its bytes grow at most so many times as fast as its allocations. It rejects a peak in a program that has been running.
const LOADING_SLOPE: f64 = 1.5;
/// What the first graph is expected to take for each object.
const FIRST_NANOS_PER_OBJECT: u64 = 150;
/// Unless the heap is at a new height, one graph follows another only after so many times as long as it takes, and
/// after this time at least. They reject spending the budget on a run's first cycles.
const PACE: u64 = 5;
const LEAST_PAUSE_NANOS: u64 = 150_000_000;

/// How long graphs may take in all: a fixed time, so that a short run gets some, and a share of the run so far.
struct Budget {
    nanos: u64,
    per_mille: u64,
}

const USUAL: Budget = Budget { nanos: 1_000_000_000, per_mille: 20 };
/// For a heap that is a step larger than at any graph. What it has beyond [`USUAL`] is thus kept for a peak, which
/// does not wait. In a run of a minute it is 4.5%.
const AT_NEW_HEIGHT: Budget = Budget { nanos: 1_200_000_000, per_mille: 25 };

/// The process after a cycle. Times and counts start with the reel.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// The slots that the cycle has kept, and what is in use of `malloc`.
    pub bytes: u64,
    pub objects: u64,
    pub allocated: u64,
    /// Those of `allocated` since the cycle before.
    pub allocated_lately: u64,
    pub segment: u64,
    pub nanos: u64,
}

#[derive(Default)]
pub struct Schedule {
    /// At the last graph.
    last: Progress,
    /// The fewest bytes since then, so that garbage which has gone since does not count.
    floor: u64,
    /// The most bytes at any graph, or as the reel began.
    height: u64,
    spent: u64,
    nanos_per_object: Option<u64>,
}

impl Schedule {
    /// For a reel that begins with a heap of so many bytes.
    pub fn new(bytes: u64) -> Schedule {
        Schedule { floor: bytes, height: bytes, ..Schedule::default() }
    }

    pub fn is_due(&self, now: &Progress) -> bool {
        let step = |from: u64| from + from / GROWTH_FRACTION;
        let has_outgrown = |bytes: u64| now.bytes >= step(bytes).max(bytes + LEAST_GROWTH);
        let cost = now.objects * self.nanos_per_object.unwrap_or(FIRST_NANOS_PER_OBJECT);
        let fits = |budget: Budget| self.spent + cost <= budget.nanos + now.nanos / 1000 * budget.per_mille;
        if (self.spent + cost) * COSTLY_FRACTION > now.nanos && self.is_loading(now) {
            return false;
        }
        // Cycles can be far apart, and the run may end before the next.
        let is_stale = now.allocated + now.allocated_lately >= step(self.last.allocated)
            || now.segment >= self.last.segment + MOST_SEGMENTS;
        let has_waited = now.nanos >= self.last.nanos + LEAST_PAUSE_NANOS.max(cost * PACE);
        has_outgrown(self.height) && fits(AT_NEW_HEIGHT)
            || (has_outgrown(self.floor) || is_stale) && has_waited && fits(USUAL)
    }

    /// Whether the heap has grown in step with the allocations since the last graph, and not yet by [`LOADING_STEP`].
    fn is_loading(&self, now: &Progress) -> bool {
        let factor = |count: fn(&Progress) -> u64| count(now) as f64 / count(&self.last).max(1) as f64;
        let (bytes, objects, allocated) = (factor(|it| it.bytes), factor(|it| it.objects), factor(|it| it.allocated));
        objects >= LOADING_OBJECTS
            && bytes - 1.0 <= (allocated - 1.0) * LOADING_SLOPE
            && bytes.max(allocated) < LOADING_STEP
    }

    pub fn note_sweep(&mut self, now: &Progress) {
        self.floor = self.floor.min(now.bytes);
    }

    /// A graph has been tried, which took so long.
    pub fn note_try(&mut self, now: &Progress, nanos: u64, has_walked: bool) {
        (self.last, self.floor, self.height) = (*now, now.bytes, self.height.max(now.bytes));
        self.spent += nanos;
        if has_walked {
            self.nanos_per_object = Some(nanos / now.objects.max(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Runs so many cycles of 50 ms, with objects of 100 bytes that take 100 ns each. Gives the cycles that got a graph,
    /// and the share of the time that those took.
    fn run(cycles: u64, mib: impl Fn(u64) -> u64) -> (Vec<u64>, f64) {
        let (mut schedule, mut taken) = (Schedule::new(mib(0) * MIB), Vec::new());
        for cycle in 1..=cycles {
            let (bytes, allocated, nanos) = (mib(cycle) * MIB, cycle * 1000, cycle * 50_000_000);
            let now = Progress { bytes, objects: bytes / 100, allocated, allocated_lately: 1000, segment: 1, nanos };
            schedule.note_sweep(&now);
            if schedule.is_due(&now) {
                schedule.note_try(&now, bytes, true);
                taken.push(cycle);
            }
        }
        (taken, schedule.spent as f64 / (cycles * 50_000_000) as f64)
    }

    #[test]
    fn a_steady_heap_has_a_graph_in_the_last_fifth_of_any_run() {
        for cycles in 20..300 {
            assert!(run(cycles, |_| 20).0.last().unwrap() * 5 >= cycles * 4, "{cycles}");
        }
    }

    #[test]
    fn graphs_take_at_most_a_twentieth_of_a_minute() {
        for mib in [10, 100, 1000] {
            assert!(run(1200, |cycle| mib + cycle % 2 * mib).1 < 0.05);
            assert!(run(1200, |cycle| mib + cycle * mib / 50).1 < 0.05);
        }
    }

    #[test]
    fn a_heap_that_keeps_all_gets_fewer_graphs_and_a_climb_in_mid_run_does_not() {
        let loading = run(80, |cycle| cycle * 2).0;
        assert!(loading.len() < 10 && loading.last() > Some(&45), "{loading:?}");
        let climb = run(80, |cycle| 5 + cycle.saturating_sub(60) * 6).0;
        assert!(climb.last() >= Some(&76), "{climb:?}");
    }

    #[test]
    fn a_peak_gets_a_graph_when_a_wavering_heap_has_spent_the_usual_budget() {
        assert!(run(400, |cycle| if cycle == 333 { 200 } else { 40 + cycle % 2 * 20 }).0.contains(&333));
    }

    #[test]
    fn garbage_that_has_gone_hides_no_lower_peak() {
        let mib = |cycle| match cycle {
            300..310 => 150,
            320 => 30,
            _ => 5,
        };
        assert!(run(400, mib).0.contains(&320));
    }
}
