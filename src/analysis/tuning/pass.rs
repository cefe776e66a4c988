//! Reads a trace from a replay, or says why the reel cannot give one.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::params::Series;
use super::trace::{ByPool, Cohort, Cycle, Fate, Opening, SLOT_BYTES, Span, Trace};
use super::uncounted;
use crate::analysis::{census, leaks, milliseconds};
use crate::reel::wire::bits;
use crate::reel::wire::event::{Event, EventKind, InfoValue, Pause};
use crate::reel::wire::gc_variables::{GcVariable, POOLS};
use crate::reel::wire::rubies::Ruby;
use crate::replay::{Birth, Heap, Page, Reel, Set};

/// With fewer cycles, too little is known of how long objects live and what marking costs.
pub const LEAST_CYCLES: u64 = 4;

/// Why a reel cannot support a prediction.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    Import,
    /// It was recorded before the recorder kept the settings and the counts of malloc.
    Old,
    UnknownRuby,
    Gaps,
    /// It is a part of a reel.
    Part,
    FewCycles(u64),
    Stress,
}

impl Trace {
    /// Of the whole reel.
    pub fn of(reel: &Reel) -> Result<Result<Trace, Refusal>> {
        let mut pass = match Pass::new(reel, usize::MAX) {
            Ok(pass) => pass,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (mut censuses, mut player) = (census::Pass::new(reel, census::last_exact(reel)), reel.play());
        while let Some(heap) = player.advance()? {
            pass.observe(heap);
            censuses.observe(heap);
        }
        Ok(pass.finish(leaks::find(reel, &censuses.finish()).start_up_until))
    }
}

pub struct Pass<'a> {
    reel: &'a Reel,
    trace: Trace,
    /// The cycle that ends the first span.
    first_cycle: u64,
    first_event: usize,
    /// The event that ends the last span: the marking of heapreel's own final cycle, or the reel's last event.
    last_event: usize,
    cohorts: FxHashMap<Fate, f64>,
    born_by_kind: Vec<u64>,
    /// When each cycle's marking ended.
    marked_at: Vec<u64>,
    /// The cycle that has started and is not marked yet.
    started: Cycle,
    /// The VM's count of malloc'ed bytes, as the last pause left it.
    malloc_count: u64,
    first_cpu: u64,
    own_cpu: u64,
}

impl<'a> Pass<'a> {
    /// It takes only the reel's last `most_cycles`, since a trace grows with them.
    pub fn new(reel: &'a Reel, most_cycles: usize) -> Result<Self, Refusal> {
        let header = &reel.header;
        if reel.is_import() {
            return Err(Refusal::Import);
        }
        let variables = header.gc_variables.as_ref().ok_or(Refusal::Old)?;
        let series = Ruby::of(&header.ruby).ok().and_then(|ruby| Series::of(ruby.series));
        let series = series.filter(|_| header.page_size >= 1 << 12).ok_or(Refusal::UnknownRuby)?;
        if reel.has_gaps() {
            return Err(Refusal::Gaps);
        }
        if reel.part().is_some() {
            return Err(Refusal::Part);
        }
        let setting = |it: GcVariable| Some((it, variables.iter().find(|(name, _)| *name == it.name())?.1.clone()));
        let mut ends = (0..reel.moments.len()).filter(|&index| reel.moments[index].kind == EventKind::EndSweep);
        let first_event = ends.nth_back(most_cycles).unwrap_or(0);
        let first = &reel.moments[first_event];
        let is_collected = reel.last().kind == EventKind::Finish && (header.final_gc || header.holders);
        let own_marking = reel.moments.iter().rposition(|moment| moment.kind == EventKind::EndMark && is_collected);
        Ok(Pass {
            reel,
            trace: Trace {
                series,
                settings: GcVariable::all().filter_map(setting).collect(),
                page_bytes: header.page_size.into(),
                opening: Opening::default(),
                spans: vec![Span::default()],
                start_up: 0,
                cohorts: Vec::new(),
                transient_bytes: 0.0,
                unpriced: Vec::new(),
                cpu_ms: 0.0,
                peak_rss: 0.0,
                goes_on: header.attached || reel.last().kind != EventKind::Finish || reel.was_interrupted(),
            },
            first_cycle: first.cycle + u64::from(first.kind != EventKind::Start),
            first_event,
            last_event: own_marking.unwrap_or(reel.moments.len() - 1),
            cohorts: FxHashMap::default(),
            born_by_kind: vec![0; reel.kinds.kinds.len()],
            marked_at: Vec::new(),
            started: Cycle::default(),
            malloc_count: 0,
            first_cpu: 0,
            own_cpu: 0,
        })
    }

    pub fn observe(&mut self, heap: &Heap) {
        let event = &heap.event;
        if !(self.first_event..=self.last_event).contains(&heap.index) {
            return;
        }
        if heap.index == self.first_event {
            self.open(heap);
        } else {
            heap.pauses.iter().for_each(|pause| self.pause(pause));
        }
        self.measure(heap);
        if event.kind == EventKind::Start {
            self.started = Cycle { file: event.path.clone(), line: event.line, ..Cycle::default() };
        }
        let is_marking = event.kind == EventKind::EndMark && heap.index > self.first_event;
        let cycle = is_marking.then(|| self.marking(heap));
        if heap.index == self.last_event {
            self.close(heap);
        } else if is_marking {
            self.marked_at.push(event.time);
            self.span().cycle = cycle;
            let outside_bytes = self.span().outside_bytes;
            self.trace.spans.push(Span { outside_bytes, ..Span::default() });
        }
    }

    /// `start_up_until` is the cycle after which the work began.
    pub fn finish(mut self, start_up_until: Option<u64>) -> Result<Trace, Refusal> {
        let cycles = self.trace.cycles().count() as u64;
        if self.trace.cycles().any(Cycle::is_stress) {
            return Err(Refusal::Stress);
        }
        if cycles < LEAST_CYCLES {
            return Err(Refusal::FewCycles(cycles));
        }
        self.trace.transient_bytes =
            uncounted::transient_bytes(self.trace.series, &self.reel.kinds, &self.born_by_kind);
        self.trace.unpriced = uncounted::unpriced(&self.reel.kinds, &self.born_by_kind);
        self.trace.start_up = self.trace.cycles().filter(|cycle| Some(cycle.number) <= start_up_until).count();
        self.trace.cohorts = self.cohorts.into_iter().map(|(fate, objects)| Cohort { fate, objects }).collect();
        self.trace.cohorts.sort_by_key(|cohort| cohort.fate);
        Ok(self.trace)
    }

    fn span(&mut self) -> &mut Span {
        self.trace.spans.last_mut().expect("there is always a span")
    }

    fn stat(&self, event: &Event, key: &str) -> f64 {
        self.reel.header.stat_index(key).and_then(|at| event.stats.get(at)).map_or(0.0, |&value| value as f64)
    }

    fn symbol(&self, event: &Event, key: &str) -> String {
        match self.reel.header.info_index(key).and_then(|at| event.info.get(at)) {
            Some(InfoValue::Symbol(name)) => name.clone(),
            _ => String::new(),
        }
    }

    fn open(&mut self, heap: &Heap) {
        let stat = |key| self.stat(&heap.event, key);
        let opening = Opening {
            pages: by_pool(heap, |_| 1),
            objects: by_pool(heap, |page| page.count(Set::Objects)),
            allocatable: stat("heap_allocatable_pages") + stat("heap_allocatable_slots"),
            freed: stat("total_freed_objects"),
            old_limit: stat("old_objects_limit"),
            malloc: stat("malloc_increase_bytes"),
            malloc_limit: stat("malloc_increase_bytes_limit"),
            old_malloc: stat("oldmalloc_increase_bytes"),
            old_malloc_limit: stat("oldmalloc_increase_bytes_limit"),
        };
        (self.malloc_count, self.first_cpu) = (opening.old_malloc as u64, heap.event.cpu_time);
        self.trace.opening = opening;
    }

    /// A pause is reported at the event after it.
    fn pause(&mut self, pause: &Pause) {
        let index = pause.cycle.checked_sub(self.first_cycle).map(|index| index as usize);
        let marked_at = index.and_then(|index| self.marked_at.get(index).copied());
        let cpu_ms = milliseconds(pause.cpu.saturating_sub(pause.own_cpu));
        let malloced = pause.malloc.at_entry as f64 - self.malloc_count as f64;
        self.malloc_count = pause.malloc.at_exit;
        self.own_cpu = self.own_cpu.saturating_add(pause.own_cpu);

        let Some((index, marked_at)) = index.zip(marked_at) else {
            self.span().malloced += malloced;
            self.started.marking_ms += if index.is_some() { cpu_ms } else { 0.0 };
            return;
        };
        self.trace.spans[index + usize::from(pause.start > marked_at)].malloced += malloced;
        let Some(cycle) = &mut self.trace.spans[index].cycle else { return };
        let before_marked = marked_at.saturating_sub(pause.start).saturating_sub(pause.own_cpu_at_start);
        let marking = (before_marked as f64 / pause.length.saturating_sub(pause.own).max(1) as f64).min(1.0);
        cycle.marking_ms += cpu_ms * marking;
        cycle.sweeping_ms += cpu_ms * (1.0 - marking);
        if !cycle.major || pause.start > marked_at {
            let freed = pause.malloc.at_entry.saturating_sub(pause.malloc.at_exit) as f64;
            cycle.freed_bytes += freed;
            cycle.freed_later_bytes += if pause.start > marked_at { freed } else { 0.0 };
        }
    }

    /// Takes in what every event shows.
    fn measure(&mut self, heap: &Heap) {
        let recorder = heap.ledger.as_ref().map_or(0, |ledger| ledger.recorder);
        let rss = heap.event.rss.saturating_sub(recorder) as f64;
        let outside = rss - heap.pages().len() as f64 * self.trace.page_bytes;
        let cpu_ms = milliseconds(heap.event.cpu_time.saturating_sub(self.first_cpu).saturating_sub(self.own_cpu));
        (self.trace.peak_rss, self.trace.cpu_ms) = (self.trace.peak_rss.max(rss), cpu_ms);
        let span = self.span();
        (span.outside_bytes, span.cpu_ms) = (span.outside_bytes.max(outside), cpu_ms);
        if heap.index > self.first_event {
            for page in heap.pages().filter(|page| page.changed) {
                self.span().born[pool(page)] += page.count(Set::Born) as f64;
                page.slots_in(Set::Born).for_each(|slot| self.born_by_kind[slot.kind().0 as usize] += 1);
            }
        }
    }

    fn marking(&mut self, heap: &Heap) -> Cycle {
        let (event, span) = (&heap.event, self.trace.spans.len() as u32 - 1);
        let (mut visited, mut at_once) = (0, 0);
        for page in heap.pages() {
            self.add_cohorts(page, Some(span), |garbage, has_survived| garbage & has_survived);
            let (objects, garbage, old) = (page.set(Set::Objects), page.set(Set::Garbage), page.set(Set::Old));
            let kept = |word: usize| objects[word] & !garbage[word] & if event.major { !0 } else { !old[word] };
            visited += (0..objects.len()).map(|word| kept(word).count_ones() as usize).sum::<usize>();
            visited += if event.major { 0 } else { page.count(Set::Promoted) };
            at_once += page.slots_in(Set::Promoted).filter(|slot| self.span_of(slot.birth()) >= Some(span)).count();
        }
        self.span().promoted_at_once = at_once as f64;
        let free = |page: &Page| page.shape.slots as usize + page.count(Set::Garbage) - page.count(Set::Objects);
        let empty = by_pool(heap, |page| Some(free(page)).filter(|&it| it == page.shape.slots as usize).unwrap_or(0));
        let free = by_pool(heap, free);
        Cycle {
            number: event.cycle,
            major: event.major,
            reason: self.symbol(event, "gc_by"),
            major_by: self.symbol(event, "major_by"),
            visited: visited as f64,
            freed: heap.count(Set::Garbage) as f64,
            unused: heap.slots().saturating_sub(heap.count(Set::Objects)) as f64,
            slots: by_pool(heap, |page| page.shape.slots as usize),
            in_empty_pages: std::array::from_fn(|pool| empty[pool] / free[pool].max(1.0)),
            ..std::mem::take(&mut self.started)
        }
    }

    fn close(&mut self, heap: &Heap) {
        heap.pages().for_each(|page| self.add_cohorts(page, None, |garbage, has_survived| has_survived & !garbage));
        let malloced = self.stat(&heap.event, "oldmalloc_increase_bytes") - self.malloc_count as f64;
        // Within a cycle the count may have been reset since the last pause that was reported.
        self.span().malloced += malloced.max(0.0);
    }

    /// Counts the objects of a page that `pick` takes from a word of its garbage and one of its survivors.
    fn add_cohorts(&mut self, page: &Page, dead: Option<u32>, pick: impl Fn(u64, u64) -> u64) {
        let (garbage, survivors, tenured) = (page.set(Set::Garbage), page.set(Set::Survivors), page.set(Set::Tenured));
        for word in 0..garbage.len() {
            for bit in bits::ones_of(pick(garbage[word], survivors[word] | tenured[word])) {
                let slot = page.slot(word * 64 + bit);
                let (born, was_old) = (self.span_of(slot.birth()), slot.is(Set::Tenured));
                *self.cohorts.entry(Fate { born, dead, pool: pool(page) as u8, was_old }).or_default() += 1.0;
            }
        }
    }

    fn span_of(&self, birth: Birth) -> Option<u32> {
        let Birth::Cycle(cycle) = birth else { return None };
        Some((u64::from(cycle) + 1).checked_sub(self.first_cycle)?.min(self.trace.spans.len() as u64 - 1) as u32)
    }
}

fn pool(page: &Page) -> usize {
    ((page.shape.slot_size / SLOT_BYTES as u32).max(1).ilog2() as usize).min(POOLS - 1)
}

fn by_pool(heap: &Heap, count: impl Fn(&Page) -> usize) -> ByPool {
    let mut sums = ByPool::default();
    heap.pages().for_each(|page| sums[pool(page)] += count(page) as f64);
    sums
}
