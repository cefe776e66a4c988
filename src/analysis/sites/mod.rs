//! What each line of Ruby allocated and kept.

pub mod blocks;
pub mod totals;
mod whole;

use std::cmp::Reverse;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;
use serde::Serialize;

use self::totals::{Attribution, Callers, Totals};
use self::whole::{Estimator, Progress, Stratum};
use super::classes::ClassRow;
use super::{Amount, share};
use crate::replay::{ClassId, FrameId, Heap, Reel, Set, SiteId, Slot};

/// A line of Ruby.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub method: String,
}

impl Place {
    pub fn of(reel: &Reel, id: FrameId) -> Place {
        let frame = reel.sites.frame(id);
        Place { file: frame.file.clone(), line: frame.line, method: frame.method.clone() }
    }
}

/// Objects and the bytes of their slots, scaled up if sites were sampled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Cost {
    pub allocated: u64,
    pub allocated_bytes: u64,
    /// `None` if the reel has no major marking.
    pub live: Option<u64>,
    pub live_bytes: Option<u64>,
}

impl Cost {
    /// What was allocated and what is live, each alone.
    fn halves(self) -> (Cost, Cost) {
        let none = self.live.and(Some(0));
        (Cost { live: none, live_bytes: none, ..self }, Cost { allocated: 0, allocated_bytes: 0, ..self })
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        let sum = |a: Option<u64>, b: Option<u64>| a.or(b).map(|_| a.unwrap_or(0) + b.unwrap_or(0));
        self.allocated += other.allocated;
        self.allocated_bytes += other.allocated_bytes;
        self.live = sum(self.live, other.live);
        self.live_bytes = sum(self.live_bytes, other.live_bytes);
    }
}

#[derive(Debug, Serialize)]
pub struct SiteTables {
    /// One allocation in this many has a site: above 1 the figures are estimates, at 0 there are none.
    pub site_rate: u32,
    pub sites_estimated: bool,
    /// The lines' `cumulative` comes from a sample of whole stacks. If false, it reaches as far as short stacks do.
    pub cumulative_estimated: bool,
    /// How many allocations that sample has.
    pub whole_stacks_sampled: u64,
    /// For each line and class, those that allocated most first.
    pub sites: Vec<SiteRow>,
    /// For each line on any stack, all classes together, those that allocated most first.
    pub lines: Vec<LineRow>,
    #[serde(flatten)]
    pub totals: Totals,
    /// For each short stack and class. With the objects that have no site, they add up to the classes' rows.
    #[serde(skip)]
    pub stacks: Vec<StackRow>,
    /// The same counts, shared among whole stacks by estimate.
    #[serde(skip)]
    pub whole_stacks: Vec<StackRow>,
}

#[derive(Debug, Serialize)]
pub struct SiteRow {
    #[serde(flatten)]
    pub place: Place,
    pub class: String,
    #[serde(flatten)]
    pub cost: Cost,
    pub share: f64,
    #[serde(flatten)]
    pub callers: Callers,
}

#[derive(Debug, Serialize)]
pub struct LineRow {
    #[serde(flatten)]
    pub place: Place,
    /// What the line itself allocated most of.
    pub class: Option<String>,
    #[serde(flatten)]
    pub cost: Cost,
    pub share: f64,
    /// With the allocations of what it called.
    pub cumulative: u64,
    pub cumulative_share: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct StackRow {
    pub site: Option<SiteId>,
    pub is_whole: bool,
    /// The short stack, if this whole one was sampled only from other classes that were allocated there.
    pub borrowed_for: Option<SiteId>,
    pub class: ClassId,
    pub cost: Cost,
}

#[derive(Default)]
struct StackCounts {
    allocated: Amount,
    live: Amount,
    /// The last event that showed a birth, and the objects allocated before it.
    event: usize,
    before: u64,
}

impl StackCounts {
    #[inline]
    fn born_at(&mut self, event: usize) -> &mut Amount {
        if self.event != event {
            (self.event, self.before) = (event, self.allocated.objects);
        }
        &mut self.allocated
    }

    fn progress(&self) -> Progress {
        Progress { before: self.before, now: self.allocated.objects }
    }
}

pub(super) struct Pass<'a> {
    reel: &'a Reel,
    by_stack: FxHashMap<Stratum, StackCounts>,
    whole: Estimator,
    counted_live: bool,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        Pass { reel, by_stack: FxHashMap::default(), whole: Estimator::default(), counted_live: false }
    }

    #[inline]
    fn count(&mut self, slot: Slot, column: impl Fn(&mut StackCounts) -> &mut Amount) {
        if let Some(site) = slot.site() {
            let class = self.reel.kinds.kind(slot.kind()).class;
            let Amount { objects, bytes } = column(self.by_stack.entry((site, class)).or_default());
            *objects += 1;
            *bytes += u64::from(slot.page.shape.slot_size);
        }
    }

    pub fn observe(&mut self, heap: &Heap, count_live: bool) {
        if !self.reel.has_sites() {
            return;
        }
        self.counted_live |= count_live;
        for page in heap.pages() {
            if page.changed {
                page.slots_in(Set::Born).for_each(|slot| self.count(slot, |counts| counts.born_at(heap.index)));
            }
            if count_live {
                for slot in page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage)) {
                    self.count(slot, |counts| &mut counts.live);
                }
            }
        }
        self.whole.observe(heap, &self.reel.kinds, count_live, |stratum| self.by_stack[&stratum].progress());
    }

    pub fn finish(self, classes: &[ClassRow]) -> SiteTables {
        let reel = self.reel;
        let site_rate = if self.by_stack.is_empty() { 0 } else { reel.header.site_rate.max(1) };
        let scaled = |count: u64| count.saturating_mul(site_rate.into());
        let stack_row = |(&(site, class), counts): (&(SiteId, ClassId), &StackCounts)| StackRow {
            site: Some(site),
            is_whole: false,
            borrowed_for: None,
            class,
            cost: Cost {
                allocated: scaled(counts.allocated.objects),
                allocated_bytes: scaled(counts.allocated.bytes),
                live: self.counted_live.then_some(scaled(counts.live.objects)),
                live_bytes: self.counted_live.then_some(scaled(counts.live.bytes)),
            },
        };
        let mut stacks: Vec<StackRow> = self.by_stack.iter().map(stack_row).collect();
        stacks.sort_by_key(|row| (row.site, row.class));
        let total = classes.iter().map(|class| class.allocated).sum();
        if site_rate <= 1 {
            stacks.extend(without_site(&stacks, classes));
        }
        let whole_stacks = self.whole.spread(&stacks, site_rate, reel.part().is_some());
        let attribution = Attribution::new(reel, &whole_stacks);
        // An estimate is never less than what the short stacks prove.
        let sums = (0..).map(FrameId).zip(cumulative(reel, &stacks)).zip(cumulative(reel, &whole_stacks));
        let cumulative = sums.filter_map(|((frame, short), whole)| Some((frame, short.max(whole)?))).collect();
        let (sites, lines) = tables(reel, &stacks, cumulative, attribution.callers(), total);
        SiteTables {
            site_rate,
            sites_estimated: site_rate > 1,
            cumulative_estimated: reel.has_whole_stacks(),
            whole_stacks_sampled: self.whole.samples(),
            sites,
            lines,
            totals: attribution.totals(&stacks, total),
            stacks,
            whole_stacks,
        }
    }
}

/// For each of the reel's frames, the allocations of all the stacks that it is on; `None` if it is on none.
fn cumulative(reel: &Reel, stacks: &[StackRow]) -> Vec<Option<u64>> {
    // With the last row that counted, so that a recursive line counts once.
    let mut sums: Vec<(Option<usize>, u64)> = vec![(None, 0); reel.sites.frames.len()];
    for (index, row) in stacks.iter().enumerate() {
        for frame in row.site.iter().flat_map(|&site| reel.sites.stack(site)) {
            let (last, sum) = &mut sums[frame.0 as usize];
            if last.replace(index) != Some(index) {
                *sum += row.cost.allocated;
            }
        }
    }
    sums.into_iter().map(|(last, sum)| last.and(Some(sum))).collect()
}

fn tables(
    reel: &Reel,
    stacks: &[StackRow],
    cumulative: Vec<(FrameId, u64)>,
    mut callers: FxHashMap<(FrameId, ClassId), Callers>,
    total: u64,
) -> (Vec<SiteRow>, Vec<LineRow>) {
    let mut by_class: FxHashMap<(FrameId, ClassId), Cost> = FxHashMap::default();
    for (row, site) in stacks.iter().filter_map(|row| Some((row, row.site?))) {
        *by_class.entry((reel.sites.top(site), row.class)).or_default() += row.cost;
    }
    let mut by_class: Vec<_> = by_class.into_iter().collect();
    by_class.sort_by_key(|&(key, cost)| (Reverse((cost.allocated, cost.live)), key));

    let name = |class: ClassId| reel.kinds.class(class).name.clone();
    let mut own: FxHashMap<FrameId, (ClassId, Cost)> = FxHashMap::default();
    for &((frame, class), cost) in &by_class {
        own.entry(frame).or_insert((class, Cost::default())).1 += cost;
    }
    let live = stacks.first().and_then(|row| row.cost.live).map(|_| 0);
    let line_row = |(frame, cumulative): (FrameId, u64)| {
        let cost = own.get(&frame).map_or(Cost { live, live_bytes: live, ..Cost::default() }, |&(_, cost)| cost);
        LineRow {
            place: Place::of(reel, frame),
            class: own.get(&frame).map(|&(class, _)| name(class)),
            cost,
            share: share(cost.allocated, total),
            cumulative,
            cumulative_share: share(cumulative, total),
        }
    };
    let mut lines: Vec<LineRow> = cumulative.into_iter().map(line_row).collect();
    let weight = |row: &LineRow| (row.cost.allocated, row.cost.live, row.cumulative);
    lines.sort_by(|a, b| weight(b).cmp(&weight(a)).then_with(|| a.place.cmp(&b.place)));

    let site_row = |((frame, class), cost): ((FrameId, ClassId), Cost)| SiteRow {
        place: Place::of(reel, frame),
        class: name(class),
        cost,
        share: share(cost.allocated, total),
        callers: callers.remove(&(frame, class)).unwrap_or_default(),
    };
    (by_class.into_iter().map(site_row).collect(), lines)
}

/// What is left of each class once the objects with a site are taken away.
fn without_site(stacks: &[StackRow], classes: &[ClassRow]) -> Vec<StackRow> {
    let mut sited: FxHashMap<ClassId, Cost> = FxHashMap::default();
    stacks.iter().for_each(|row| *sited.entry(row.class).or_default() += row.cost);
    let rest = |class: &ClassRow| {
        let sited = sited.get(&class.id).copied().unwrap_or_default();
        let cost = Cost {
            allocated: class.allocated - sited.allocated,
            allocated_bytes: class.allocated_bytes - sited.allocated_bytes,
            live: class.live.map(|live| live - sited.live.unwrap_or(0)),
            live_bytes: class.live_bytes.map(|bytes| bytes - sited.live_bytes.unwrap_or(0)),
        };
        (cost.allocated + cost.live.unwrap_or(0) > 0).then_some(StackRow {
            site: None,
            is_whole: false,
            borrowed_for: None,
            class: class.id,
            cost,
        })
    };
    classes.iter().filter_map(rest).collect()
}
