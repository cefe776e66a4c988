//! When each series of Ruby adds pages to its heap, and when it gives them back.
//!
//! The rules are those of CRuby's `gc.c`, from 3.4 `gc/default/default.c`. Each function names its original.

use super::params::{Params, Series};
use super::trace::{ByPool, Trace};

/// A pool takes this fraction of its pages at a time, which saves the model steps. Ruby takes one.
const STEP_FRACTION: f64 = 32.0;
/// A sweep holds at least so many of a pool's slots back for the steps of a major cycle that is due.
const HELD_FOR_MARKING: f64 = 1024.0;

pub struct Pools<'a> {
    params: &'a Params,
    per_page: ByPool,
    pages: ByPool,
    /// The slots that hold an object, live or dead.
    pub used: ByPool,
    /// Up to Ruby 3.3: the pages that each pool may still take.
    allowed_pages: ByPool,
    /// From 3.4 on: the slots that any may.
    allowed_slots: f64,
    /// Ruby 4.0's pages that belong to no pool.
    empty_pages: f64,
    /// The first size is so large that Ruby's own start has run no cycle.
    pub is_unmarked: bool,
}

/// What a marking has found.
pub struct Marking {
    pub kept: ByPool,
    pub major: bool,
    /// It is major or one of the two after that. Only those let the heap grow.
    pub is_near_major: bool,
    /// For each pool, the share of its free slots that lie in wholly empty pages.
    pub in_empty_pages: ByPool,
}

/// What Ruby concludes from a marking.
#[derive(Default)]
pub struct Shortage {
    pub needs_major: bool,
    /// The heap as a whole is short of slots, and the marking counts as a major one for the limit on old objects.
    pub counts_as_major: bool,
}

impl<'a> Pools<'a> {
    /// The heap at the first event, had Ruby been started with `params` in place of `recorded`: `gc_set_initial_pages`.
    pub fn new(trace: &Trace, recorded: &Params, params: &'a Params) -> Self {
        let (opening, series) = (&trace.opening, params.series);
        let mut pools = Pools {
            params,
            per_page: std::array::from_fn(|pool| trace.slots_per_page(pool)),
            pages: opening.pages,
            used: opening.objects,
            allowed_pages: ByPool::default(),
            allowed_slots: if series >= Series::Ruby34 { opening.allocatable } else { 0.0 },
            empty_pages: 0.0,
            is_unmarked: false,
        };
        let objects: f64 = opening.objects.iter().sum();
        let mut others_allowed = 0.0;
        for pool in (0..series.pools()).rev() {
            let init = params.init_slots[pool];
            // A first size that holds all that Ruby's own start made leaves its garbage in the heap.
            let made = opening.objects[pool] * (1.0 + opening.freed / objects.max(1.0));
            if init > recorded.init_slots[pool] && init > made {
                pools.used[pool] = made;
                pools.is_unmarked |= pool == 0;
                let slots = if series == Series::Ruby31 { init } else { made };
                pools.pages[pool] = pools.pages[pool].max(pools.pages_for(pool, slots));
            }
            // `GC.stat` has only the sum of what the pools may take. What their first sizes do not explain goes to the first.
            let lacking = |params: &Params| pools.pages_for(pool, params.init_slots[pool] - pools.slots(pool));
            let (allowed, was_allowed) = (lacking(params), lacking(recorded));
            pools.allowed_pages[pool] = allowed.max(if pool == 0 { opening.allocatable - others_allowed } else { 0.0 });
            others_allowed += was_allowed;
        }
        pools
    }

    pub fn slots(&self, pool: usize) -> f64 {
        self.pages[pool] * self.per_page[pool]
    }

    pub fn free(&self, pool: usize) -> f64 {
        (self.slots(pool) - self.used[pool]).max(0.0)
    }

    /// The free slots that the program can take before the next cycle starts.
    pub fn usable(&self, pool: usize, is_major_due: bool) -> f64 {
        let held_back = if is_major_due && self.params.series >= Series::Ruby32 { HELD_FOR_MARKING } else { 0.0 };
        (self.free(pool) - held_back).max(0.0)
    }

    pub fn all_pages(&self) -> f64 {
        self.pages.iter().sum::<f64>() + self.empty_pages
    }

    fn pages_for(&self, pool: usize, slots: f64) -> f64 {
        (slots / self.per_page[pool]).ceil().max(0.0)
    }

    /// Gives a full pool more pages, if it may have them without a collection: `heap_prepare`.
    pub fn grow(&mut self, pool: usize, is_major_due: bool) -> bool {
        let step = (self.pages[pool] / STEP_FRACTION).ceil().max(1.0);
        let pages = if self.params.series <= Series::Ruby33 {
            let pages = if is_major_due { 0.0 } else { step.min(self.allowed_pages[pool]) };
            self.allowed_pages[pool] -= pages;
            pages
        } else {
            // The last step of a sweep holds its slots back for a major cycle that is due. That cycle then starts,
            // although the pool is below its first size.
            let lacking = if is_major_due { 0.0 } else { self.params.init_slots[pool] - self.slots(pool) };
            let below_init = self.pages_for(pool, lacking);
            let free_of_charge = step.min(below_init.max(self.empty_pages));
            self.empty_pages = (self.empty_pages - free_of_charge).max(0.0);
            let charged = if free_of_charge > 0.0 { 0.0 } else { step.min(self.pages_for(pool, self.allowed_slots)) };
            self.allowed_slots = (self.allowed_slots - charged * self.per_page[pool]).max(0.0);
            free_of_charge + charged
        };
        self.pages[pool] += pages;
        pages > 0.0
    }

    /// For a pool that even a major cycle has left without a slot.
    pub fn force_page(&mut self, pool: usize) {
        self.pages[pool] = self.pages[pool].max(self.pages_for(pool, self.used[pool])) + 1.0;
    }

    /// Frees the slots of the dead, and decides how far the heap may grow.
    pub fn sweep(&mut self, marking: &Marking) -> Shortage {
        let pools = 0..self.params.series.pools();
        let unused: ByPool = std::array::from_fn(|pool| self.free(pool));
        let freed: ByPool = std::array::from_fn(|pool| (self.used[pool] - marking.kept[pool]).max(0.0));
        pools.clone().for_each(|pool| self.used[pool] -= freed[pool]);
        let mut shortage = self.judge_heap(marking);
        if self.params.series != Series::Ruby31 {
            // The smallest pools are swept to their ends first.
            for pool in pools.rev() {
                let is_growing = unused[pool] < 1.0 || freed[pool] > unused[pool];
                shortage.needs_major |= self.judge_pool(pool, marking, is_growing);
            }
        }
        shortage
    }

    /// `gc_marks_finish`, and what `gc_sweep_step` does with empty pages.
    fn judge_heap(&mut self, marking: &Marking) -> Shortage {
        let (params, series) = (self.params, self.params.series);
        let pools = 0..series.pools();
        let allowed = |pool: usize| if series <= Series::Ruby33 { self.allowed_pages[pool] } else { 0.0 };
        let total: f64 = pools.clone().map(|pool| self.slots(pool) + allowed(pool) * self.per_page[pool]).sum();
        let free = total - self.used.iter().sum::<f64>();

        let is_short = free < (total * params.min_free_ratio).max(params.free_slots) && self.allowed_slots == 0.0;
        if is_short && marking.is_near_major && series == Series::Ruby31 {
            self.allowed_pages[0] = self.pages_for(0, self.extension(free, total));
        } else if is_short && marking.is_near_major && series == Series::Ruby40 {
            self.allowed_slots += self.extension(free, total);
        }

        let init = if series <= Series::Ruby32 { params.init_slots[0] } else { params.init_slots.iter().sum() };
        let mut surplus = ((free - init.max(total * params.max_free_ratio)) / self.per_page[0]).floor().max(0.0);
        for pool in pools {
            let empty = (self.free(pool) * marking.in_empty_pages[pool] / self.per_page[pool]).floor();
            let leaving = if series == Series::Ruby40 { empty } else { empty.min(surplus) };
            self.pages[pool] -= leaving;
            self.empty_pages += leaving;
            let given_back = self.empty_pages.min(surplus);
            (self.empty_pages, surplus) = (self.empty_pages - given_back, surplus - given_back);
        }
        Shortage { needs_major: is_short && !marking.is_near_major, counts_as_major: is_short && marking.is_near_major }
    }

    /// Tells whether the pool asks for a major cycle: `gc_sweep_finish_size_pool`, later `gc_sweep_finish_heap`.
    fn judge_pool(&mut self, pool: usize, marking: &Marking, is_growing: bool) -> bool {
        let (series, init, total) = (self.params.series, self.params.init_slots[pool], self.slots(pool));
        let least = if series == Series::Ruby32 { total } else { total.max(init) } * self.params.min_free_ratio;
        if series == Series::Ruby32 && least < init {
            self.allow_pages(pool, init - self.free(pool));
        }
        if series == Series::Ruby40 && is_growing {
            let taken = self.pages_for(pool, least - self.free(pool)).min(self.empty_pages);
            (self.pages[pool], self.empty_pages) = (self.pages[pool] + taken, self.empty_pages - taken);
        }
        let (free, is_stuck) = (self.free(pool), self.allowed_pages[pool] == 0.0);
        if free >= least {
            return false;
        }
        let (grows, asks) = match series {
            Series::Ruby31 | Series::Ruby32 => (marking.is_near_major, is_growing && is_stuck),
            Series::Ruby33 => {
                (marking.major || is_stuck && (marking.is_near_major || total < init), is_growing && is_stuck)
            }
            Series::Ruby34 => (is_growing && marking.is_near_major, is_growing),
            Series::Ruby40 => (
                is_growing && marking.is_near_major && self.allowed_slots < least,
                is_growing && !marking.is_near_major && self.allowed_slots < least - free,
            ),
        };
        let extension = if total > 0.0 { self.extension(free, self.slots(pool)) } else { init };
        match series {
            _ if !grows => {}
            Series::Ruby34 | Series::Ruby40 => self.allowed_slots += extension,
            _ => self.allow_pages(pool, (extension / self.per_page[pool]).floor().max(1.0) * self.per_page[pool]),
        }
        asks && !grows
    }

    fn allow_pages(&mut self, pool: usize, slots: f64) {
        self.allowed_pages[pool] = self.allowed_pages[pool].max(self.pages_for(pool, slots));
    }

    /// The slots to add so that the goal for free ones is met: `heap_extend_pages`.
    fn extension(&self, free: f64, total: f64) -> f64 {
        let Params { goal_free_ratio: goal, growth_factor, growth_max_slots, .. } = *self.params;
        let factor = if goal == 0.0 { growth_factor } else { growth_factor.min((1.0 - free / total) / (1.0 - goal)) };
        (total * if factor < 1.0 { 0.1 } else { factor - 1.0 }).min(growth_max_slots).max(1.0)
    }
}
