//! A census counts the live objects at one marking, by class and by time of birth. The leak rules work
//! from a bounded number of them, however long the reel is.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, ClassId, FrameId, Heap, Moment, Reel, Set};

/// A period ends once it has more than one in this many of the run's allocations, or of its cycles.
const PERIODS: u64 = 48;
/// The run is cut into this many parts, and a census is taken at the last major marking in each.
const CENSUSES: u64 = 20;
/// An object is old once it has survived this many cycles.
pub const OLD_AGE: u64 = 3;

/// Whether the objects that an event leaves alive are free of old garbage.
pub fn is_exact(kind: EventKind, major: bool) -> bool {
    kind == EventKind::Dump || kind == EventKind::EndMark && major
}

/// The place of the last such event in the reel's moments.
pub fn last_exact(reel: &Reel) -> Option<usize> {
    reel.moments.iter().rposition(|moment| is_exact(moment.kind, moment.major))
}

/// A run of whole cycles, up to the first of the next period.
#[derive(Debug, Clone, Copy, Default)]
pub struct Period {
    pub first_cycle: u64,
    /// When it began, in nanoseconds.
    pub time: u64,
    /// `total_allocated_objects` when it began.
    pub allocated_before: u64,
    /// The allocations in it whose time of birth no gap has erased.
    pub dated: u64,
}

/// The objects of one class at one marking.
#[derive(Debug, Clone, Default)]
pub struct Alive {
    pub objects: u64,
    pub bytes: u64,
    /// How many of them were there at the first event.
    pub from_before: u64,
    /// How many of them were born in each period; empty if none was.
    pub born: Vec<u32>,
    /// How many objects from each period grew old and have died since; empty if none has.
    pub died: Vec<u32>,
}

#[derive(Debug)]
pub struct Census {
    pub at: Moment,
    pub classes: FxHashMap<ClassId, Alive>,
}

impl Census {
    pub fn of(&self, class: ClassId) -> &Alive {
        static NONE: Alive = Alive { objects: 0, bytes: 0, from_before: 0, born: Vec::new(), died: Vec::new() };
        self.classes.get(&class).unwrap_or(&NONE)
    }
}

#[derive(Debug, Default)]
pub struct Censuses {
    pub periods: Vec<Period>,
    /// At major markings, the last one always among them; for an import, at the last dump.
    pub exact: Vec<Census>,
    /// At the last marking if that is a minor one, which counts old garbage as alive.
    pub latest: Option<Census>,
    /// The periods of birth of the objects in the last of `exact`, for each line that allocated them.
    pub lines: BTreeMap<(ClassId, FrameId), Vec<u32>>,
}

pub struct Pass<'a> {
    reel: &'a Reel,
    live_at: Option<usize>,
    /// The events at which to count.
    chosen: BTreeSet<usize>,
    /// By class, as in [`Alive::died`].
    died: Vec<Vec<u32>>,
    /// `major_gc_count` at the event before.
    majors: Option<u64>,
    found: Censuses,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel, live_at: Option<usize>) -> Self {
        let (chosen, periods) = if reel.is_import() {
            let period = |first_cycle| Period { first_cycle, ..Period::default() };
            (live_at.into_iter().collect(), vec![period(0), period(2), period(3)])
        } else {
            let chosen = choose(&reel.moments);
            let periods = cut(&reel.moments, &chosen);
            (chosen, periods)
        };
        let (died, found) = (vec![Vec::new(); reel.kinds.classes.len()], Censuses { periods, ..Censuses::default() });
        Pass { reel, live_at, chosen, died, majors: None, found }
    }

    pub fn periods(&self) -> &[Period] {
        &self.found.periods
    }

    pub fn observe(&mut self, heap: &Heap) {
        let moment = self.reel.moments[heap.index];
        let majors = self.reel.header.stat_index("major_gc_count").and_then(|at| heap.event.stats.get(at).copied());
        if std::mem::replace(&mut self.majors, majors) != majors && moment.fresh {
            // A major cycle ran unseen in the gap and may have freed any object, so all earlier births are lost.
            let earlier = self.found.periods.iter_mut().filter(|period| period.first_cycle < moment.cycle);
            earlier.for_each(|period| period.dated = 0);
        }
        if moment.kind == EventKind::EndMark && moment.major {
            self.count_deaths(heap);
        }
        if self.chosen.contains(&heap.index) {
            let census = Census { at: moment, classes: self.count_living(heap) };
            if is_exact(moment.kind, moment.major) {
                self.found.exact.push(census);
            } else {
                self.found.latest = Some(census);
            }
        }
    }

    fn count_deaths(&mut self, heap: &Heap) {
        let mut counter = PeriodCounter::new(&self.found.periods);
        for slot in heap.pages().filter(|page| page.changed).flat_map(|page| page.slots_in(Set::Garbage)) {
            if let Birth::Cycle(born) = slot.birth()
                && heap.event.cycle > u64::from(born) + OLD_AGE
            {
                counter.count(born, &mut self.died[self.reel.kinds.kind(slot.kind()).class.0 as usize]);
            }
        }
    }

    fn count_living(&mut self, heap: &Heap) -> FxHashMap<ClassId, Alive> {
        let mut classes = vec![Alive::default(); self.died.len()];
        let mut counter = PeriodCounter::new(&self.found.periods);
        let with_lines = Some(heap.index) == self.live_at;
        for page in heap.pages() {
            for slot in page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage)) {
                let class = self.reel.kinds.kind(slot.kind()).class;
                let alive = &mut classes[class.0 as usize];
                alive.objects += 1;
                alive.bytes += u64::from(page.shape.slot_size);
                match slot.birth() {
                    Birth::Before => alive.from_before += 1,
                    Birth::Unknown => {}
                    Birth::Cycle(born) => {
                        counter.count(born, &mut alive.born);
                        if with_lines && let Some(site) = slot.site() {
                            let line = self.found.lines.entry((class, self.reel.sites.top(site)));
                            counter.count(born, line.or_default());
                        }
                    }
                }
            }
        }
        let present = classes.into_iter().enumerate().filter(|(_, alive)| alive.objects > 0);
        present.map(|(id, alive)| (ClassId(id as u32), Alive { died: self.died[id].clone(), ..alive })).collect()
    }

    pub fn finish(self) -> Censuses {
        self.found
    }
}

/// Counts objects by their period of birth. Neighbouring objects are mostly of one age, so it remembers
/// the last answer.
struct PeriodCounter<'a> {
    periods: &'a [Period],
    last_born: u32,
    last_period: usize,
}

impl<'a> PeriodCounter<'a> {
    fn new(periods: &'a [Period]) -> Self {
        PeriodCounter { periods, last_born: 0, last_period: 0 }
    }

    #[inline]
    fn count(&mut self, born: u32, counts: &mut Vec<u32>) {
        if self.last_born != born {
            let later = self.periods.partition_point(|period| period.first_cycle <= u64::from(born));
            (self.last_born, self.last_period) = (born, later.saturating_sub(1));
        }
        if counts.is_empty() {
            counts.resize(self.periods.len(), 0);
        }
        counts[self.last_period] = counts[self.last_period].saturating_add(1);
    }
}

/// Major markings spread over the allocations and over the cycles, the last two, and the last marking.
fn choose(moments: &[Moment]) -> BTreeSet<usize> {
    let markings = || (0..moments.len()).filter(|&index| moments[index].kind == EventKind::EndMark);
    let majors: Vec<usize> = markings().filter(|&index| moments[index].major).collect();
    let first = moments[0].allocated;
    let step = (moments[moments.len() - 1].allocated.saturating_sub(first) / CENSUSES).max(1);
    let part = |index: usize| (moments[index].allocated.saturating_sub(first) / step).min(CENSUSES);
    let mut chosen: BTreeSet<usize> = markings().next_back().into_iter().collect();
    chosen.extend(majors.windows(2).filter(|pair| part(pair[0]) < part(pair[1])).map(|pair| pair[0]));
    chosen.extend(majors.iter().step_by(majors.len() / CENSUSES as usize + 1));
    chosen.extend(majors.iter().rev().take(2));
    chosen
}

/// Cuts the run into periods, so that each census falls between two.
fn cut(moments: &[Moment], censuses: &BTreeSet<usize>) -> Vec<Period> {
    let (first, last) = (moments[0], moments[moments.len() - 1]);
    let most_allocations = last.allocated.saturating_sub(first.allocated) / PERIODS;
    let most_cycles = (last.cycle - first.cycle) / PERIODS;
    let census_cycles: BTreeSet<u64> = censuses.iter().map(|&index| moments[index].cycle).collect();
    let gaps: BTreeSet<u64> = moments.windows(2).filter(|pair| pair[1].fresh).map(|pair| pair[0].cycle).collect();

    let begin = |at: &Moment| Period { first_cycle: at.cycle, time: at.time, allocated_before: at.allocated, dated: 0 };
    let (mut periods, mut open) = (Vec::new(), begin(&first));
    for pair in moments.windows(2) {
        let (before, now) = (&pair[0], &pair[1]);
        // Only the objects that are old at a gap are recognized after it.
        if gaps.range(before.cycle..before.cycle + OLD_AGE).next().is_none() {
            open.dated = open.dated.saturating_add(now.allocated.saturating_sub(before.allocated));
        }
        let full = now.allocated.saturating_sub(open.allocated_before) > most_allocations
            || now.cycle - open.first_cycle > most_cycles;
        if now.cycle > before.cycle && (full || census_cycles.contains(&now.cycle)) {
            periods.push(std::mem::replace(&mut open, begin(now)));
        }
    }
    periods.push(open);
    periods
}
