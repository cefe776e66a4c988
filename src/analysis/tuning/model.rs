//! Plays a trace through Ruby's triggers, and gives the cycles, the GC time and the peak RSS.

use super::costs::Costs;
use super::figures::{Figures, Part};
use super::params::{Limit, Params, Series, Setting};
use super::pools::{Marking, Pools};
use super::survivors::{self, OLD_AGE, Population, Survivor};
use super::sweep::{Habits, Sweep, Swept};
use super::trace::{Span, Trace};

/// A major cycle marks in steps, while the program takes this share of the free slots.
const MARKING_SHARE: f64 = 1.0 / 6.0;
/// Ruby's count of cycles is erratic: a few more objects can double a pool. So each figure is the mean of runs
/// with so many times the objects, which keeps the search from choosing a lucky one.
const SCALES: [f64; 3] = [1.0, 0.98, 1.02];
/// A longer trace is played only once, to save time.
const MOST_SPANS_FOR_SCALES: usize = 1000;
/// A run that needs more steps for one span has nothing to do with the recorded one.
const MOST_STEPS: u32 = 100_000;

pub struct Model<'a> {
    pub trace: &'a Trace,
    /// Those that were in effect.
    pub recorded: Params,
    survivors: Vec<Survivor>,
    costs: Costs,
    habits: Habits,
    /// For each span, the most malloc'ed and transient bytes that were held up to its end. The recorded RSS has room
    /// for those.
    recorded_held: Vec<f64>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Prediction {
    pub cycles: f64,
    pub gc_time_ms: f64,
    pub peak_rss: f64,
    /// Of all the runs, and with bad luck in when the major cycles come.
    pub highest_rss: f64,
    start_up_cycles: f64,
    start_up_ms: f64,
    /// What one more cycle would take at the end, where `gc_time_ms` does not have that.
    owed_ms: f64,
}

impl Prediction {
    pub fn figures(&self) -> Figures {
        Figures::new(self.cycles, self.gc_time_ms, self.peak_rss)
    }

    /// The GC time after start-up, with that of the garbage which is left at the end.
    pub fn lasting_ms(&self) -> f64 {
        self.gc_time_ms - self.start_up_ms + self.owed_ms
    }

    pub fn start_up(&self) -> Part {
        Part::new(self.start_up_cycles, self.start_up_ms)
    }
}

impl<'a> Model<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let survivors = survivors::sample(trace);
        let (mut population, mut kept_bytes, mut most) = (Population::new(&survivors), 0.0, 0f64);
        let mut most_born = 0f64;
        let recorded_held = trace.spans.iter().enumerate().map(|(index, span)| {
            let held = kept_bytes + span.malloced.max(0.0);
            most_born = most_born.max(span.born.iter().sum());
            let major = span.cycle.as_ref().is_some_and(|cycle| cycle.major);
            (most, kept_bytes) = (most.max(held), held.min(population.mark(index as f64 + 1.0, major).0.bytes));
            most + most_born * trace.transient_bytes
        });
        let (recorded_held, recorded) = (recorded_held.collect(), Params::new(trace.series, trace.settings.iter()));
        Model { trace, recorded, costs: Costs::of(trace), habits: Habits::of(trace), survivors, recorded_held }
    }

    /// With these settings on top of the recorded ones. `None` as soon as the RSS passes `most_rss`, or the model is lost.
    pub fn predict(&self, settings: &[Setting], most_rss: f64) -> Option<Prediction> {
        let params = Params::new(self.trace.series, self.trace.settings.iter().chain(settings));
        let scales = if self.trace.spans.len() > MOST_SPANS_FOR_SCALES { &SCALES[..1] } else { &SCALES[..] };
        let (mut mean, share) = (Prediction::default(), 1.0 / scales.len() as f64);
        for &scale in scales {
            let run = Run::new(self, &params, scale).play(most_rss)?;
            mean.cycles += share * run.cycles;
            mean.gc_time_ms += share * run.gc_time_ms;
            mean.peak_rss += share * run.peak_rss;
            mean.highest_rss = mean.highest_rss.max(run.peak_rss).max(run.highest_rss);
            mean.start_up_cycles += share * run.start_up_cycles;
            mean.owed_ms += share * run.owed_ms;
            mean.start_up_ms += share * run.start_up_ms;
        }
        Some(mean)
    }
}

/// One of the VM's two counts of malloc'ed bytes.
struct Counter {
    bytes: f64,
    limit: f64,
}

struct Run<'a> {
    model: &'a Model<'a>,
    params: &'a Params,
    scale: f64,
    pools: Pools<'a>,
    population: Population<'a>,
    span: usize,
    /// The part of the span that has passed.
    within: f64,
    /// The sweep waits for a marking that takes so many more allocations.
    marking_for: f64,
    sweep: Sweep,
    malloc: Counter,
    old_malloc: Counter,
    /// The malloc'ed bytes that are not freed yet, and the most there were. Freed ones stay resident.
    held_bytes: f64,
    most_held: f64,
    /// The same for the transient heap, which each cycle empties.
    transient: f64,
    most_transient: f64,
    old_limit: f64,
    since_major: u32,
    needs_major: bool,
    /// The next major cycle is for `old_malloc`.
    is_old_malloc_due: bool,
    result: Prediction,
}

impl<'a> Run<'a> {
    fn new(model: &'a Model, params: &'a Params, scale: f64) -> Self {
        let (opening, recorded) = (&model.trace.opening, &model.recorded);
        let limit = |new: Limit, old: Limit, was: f64| if new == old { was } else { new.least };
        // Ruby 3.1 applies its malloc limit only from the first cycle on.
        let first_malloc = if params.series == Series::Ruby31 { recorded.malloc } else { params.malloc };
        let pools = Pools::new(model.trace, recorded, params);
        Run {
            model,
            params,
            scale,
            old_limit: if pools.is_unmarked { 0.0 } else { opening.old_limit },
            pools,
            population: Population::new(&model.survivors),
            span: 0,
            within: 0.0,
            marking_for: 0.0,
            sweep: Sweep::default(),
            malloc: Counter {
                bytes: opening.malloc,
                limit: limit(first_malloc, recorded.malloc, opening.malloc_limit),
            },
            old_malloc: Counter {
                bytes: opening.old_malloc,
                limit: limit(params.old_malloc, recorded.old_malloc, opening.old_malloc_limit),
            },
            held_bytes: 0.0,
            most_held: 0.0,
            transient: 0.0,
            most_transient: 0.0,
            since_major: 0,
            needs_major: false,
            is_old_malloc_due: false,
            result: Prediction::default(),
        }
    }

    fn play(mut self, most_rss: f64) -> Option<Prediction> {
        for (index, span) in self.model.trace.spans.iter().enumerate() {
            (self.span, self.within) = (index, 0.0);
            let mut steps = 0..MOST_STEPS;
            while self.within < 1.0 {
                steps.next()?;
                self.step(span);
            }
            if let Some(cycle) = span.cycle.as_ref().filter(|cycle| cycle.is_asked()) {
                self.collect(cycle.major);
                self.finish_cycle();
            }
            if index < self.model.trace.start_up {
                (self.result.start_up_cycles, self.result.start_up_ms) = (self.result.cycles, self.result.gc_time_ms);
            }
            if self.result.peak_rss > most_rss {
                return None;
            }
        }
        let ended = self.result;
        self.collect(false);
        self.finish_cycle();
        Some(match self.model.trace.goes_on {
            true => Prediction { cycles: ended.cycles, ..self.result },
            false => Prediction { owed_ms: self.result.gc_time_ms - ended.gc_time_ms, ..ended },
        })
    }

    /// Lets the program run until a pool is full, malloc is at its limit, or the sweep or the span ends.
    fn step(&mut self, span: &Span) {
        let (born, malloced) = (span.born.map(|objects| objects * self.scale), span.malloced.max(0.0));
        let until = |amount: f64, rate: f64| if rate > 0.0 { (amount / rate).max(0.0) } else { f64::INFINITY };
        let until_full =
            (0..born.len()).map(|pool| (until(self.pools.usable(pool, self.needs_major), born[pool]), pool));
        let (until_full, pool) = until_full.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are pools");
        let (pace, is_marking) = (born.into_iter().fold(0.0, f64::max), self.marking_for > 0.0);
        let sweeping = self.sweep.current().filter(|_| !is_marking);
        let (stretch, freed_per_slot) = sweeping.unwrap_or((f64::INFINITY, 0.0));
        let until_next = until(if is_marking { self.marking_for } else { stretch }, pace);
        let until_limit = until(self.malloc.limit - self.malloc.bytes, malloced - pace * freed_per_slot);
        let length = until_full.min(until_limit).min(until_next).min(1.0 - self.within);

        self.within = if length == 1.0 - self.within { 1.0 } else { self.within + length };
        self.pools.used.iter_mut().zip(born).for_each(|(used, born)| *used += born * length);
        self.add_bytes(malloced * length);
        self.transient += born.iter().sum::<f64>() * length * self.model.trace.transient_bytes;
        if is_marking {
            self.marking_for = if length == until_next { 0.0 } else { self.marking_for - pace * length };
        } else if sweeping.is_some() {
            self.advance_sweep(if length == until_next { stretch } else { pace * length });
        }
        self.note_rss();

        if length == until_limit {
            self.pass_malloc_limit(is_marking);
        } else if length == until_full {
            self.make_room(pool);
        }
    }

    /// `objspace_malloc_increase`.
    fn pass_malloc_limit(&mut self, is_marking: bool) {
        self.malloc.bytes = self.malloc.limit + 1.0;
        let was_sweeping = self.sweep.current().is_some() && !is_marking;
        self.finish_cycle();
        // After finishing a sweep, but not a marking, Ruby looks at the count again.
        if was_sweeping && self.malloc.bytes < self.malloc.limit {
            return;
        }
        if !is_marking {
            // Had this cycle been major, the program would have taken the limit once more during its marking.
            let risk = (self.malloc.limit - self.model.recorded.malloc.most).max(0.0);
            self.result.highest_rss = self.result.highest_rss.max(self.rss() + risk);
        }
        let marking_slots = self.pools.free(0) * MARKING_SHARE;
        if !self.collect(false) {
            self.advance_sweep(self.model.habits.first_step);
            if !(self.needs_major && self.model.habits.hastens_majors) {
                return;
            }
            self.collect(false);
        }
        self.marking_for = marking_slots;
    }

    fn make_room(&mut self, pool: usize) {
        // Ruby learns that a major cycle is due only as the sweep ends, and 3.1 has one pool to sweep.
        let is_sweeping = self.sweep.current().is_some() && self.params.series != Series::Ruby31;
        if self.pools.grow(pool, self.needs_major && !is_sweeping) {
            return;
        }
        loop {
            let was_major = self.collect(false);
            self.advance_sweep(self.model.habits.first_step);
            if self.pools.free(pool) >= 1.0 || self.pools.grow(pool, false) {
                return;
            }
            if was_major || !self.needs_major {
                return self.pools.force_page(pool);
            }
        }
    }

    /// Starts a cycle, and tells whether it was major.
    fn collect(&mut self, is_major_asked: bool) -> bool {
        self.finish_cycle();
        let major = std::mem::take(&mut self.needs_major) || is_major_asked;
        self.since_major = if major { 0 } else { self.since_major + 1 };
        self.reset_malloc(major);
        self.transient = 0.0;

        let trace = self.model.trace;
        let (kept, visited) = self.population.mark(self.span as f64 + self.within, major);
        let nearest = trace.spans[..=self.span].iter().rev().find_map(|span| span.cycle.as_ref());
        let before = self.pools.used;
        let unused: f64 = (0..before.len()).map(|pool| self.pools.free(pool)).sum();
        let shortage = self.pools.sweep(&Marking {
            kept: kept.objects.map(|objects| objects * self.scale),
            major,
            is_near_major: self.since_major < OLD_AGE,
            in_empty_pages: nearest.map(|cycle| cycle.in_empty_pages).unwrap_or_default(),
        });
        let old = self.population.old_sum.count();
        if major || shortage.counts_as_major {
            self.old_limit = old * self.params.old_object_factor;
        }
        self.needs_major |= shortage.needs_major || old > self.old_limit;

        let freed = before.iter().zip(self.pools.used).map(|(before, after)| before - after);
        self.result.cycles += 1.0;
        self.result.gc_time_ms += self.model.costs.marking(self.span, major, visited);
        let all = Swept {
            bytes: (self.held_bytes - kept.bytes).max(0.0),
            time_ms: self.model.costs.sweeping(freed.clone().sum(), unused),
        };
        // Each step works on every pool, so the largest sets the length.
        let free = (0..before.len()).map(|pool| self.pools.free(pool)).fold(0.0, f64::max);
        self.sweep = Sweep::new(free, freed.fold(0.0, f64::max), self.model.habits.late, all);
        major
    }

    /// `gc_reset_malloc_info`.
    fn reset_malloc(&mut self, major: bool) {
        let (Params { malloc, old_malloc, .. }, bytes) = (self.params, std::mem::take(&mut self.malloc.bytes));
        self.malloc.limit = match bytes > self.malloc.limit {
            true => (bytes * malloc.growth).min(malloc.most),
            false => (self.malloc.limit * 0.98).max(malloc.least),
        };
        let Counter { bytes, limit } = &mut self.old_malloc;
        if major {
            *bytes = 0.0;
            if !std::mem::take(&mut self.is_old_malloc_due) {
                *limit = (*limit / ((old_malloc.growth - 1.0) / 10.0 + 1.0)).max(old_malloc.least);
            }
        } else if bytes > limit {
            *limit = (*limit * old_malloc.growth).min(old_malloc.most);
            (self.needs_major, self.is_old_malloc_due) = (true, true);
        }
    }

    fn advance_sweep(&mut self, slots: f64) {
        let Swept { bytes, time_ms } = self.sweep.advance(slots);
        self.result.gc_time_ms += time_ms;
        self.add_bytes(-bytes);
    }

    fn finish_cycle(&mut self) {
        self.marking_for = 0.0;
        self.advance_sweep(f64::INFINITY);
    }

    fn add_bytes(&mut self, bytes: f64) {
        for count in [&mut self.malloc.bytes, &mut self.old_malloc.bytes, &mut self.held_bytes] {
            *count = (*count + bytes).max(0.0);
        }
    }

    fn note_rss(&mut self) {
        self.most_held = self.most_held.max(self.held_bytes);
        self.most_transient = self.most_transient.max(self.transient);
        self.result.peak_rss = self.result.peak_rss.max(self.rss());
    }

    fn rss(&self) -> f64 {
        let (Model { trace, recorded_held, .. }, span) = (self.model, self.span);
        let now = |at_end: &dyn Fn(usize) -> f64| {
            let before = at_end(span.saturating_sub(1));
            before + self.within * (at_end(span) - before)
        };
        let (outside, had_room_for) = (now(&|span| trace.spans[span].outside_bytes), now(&|span| recorded_held[span]));
        let beyond = (self.most_held + self.most_transient - had_room_for).max(0.0);
        self.pools.all_pages() * trace.page_bytes + outside + beyond
    }
}
