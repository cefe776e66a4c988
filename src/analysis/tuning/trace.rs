//! What a program asks of the collector, whatever the settings: objects, bytes, and how long they live.
//!
//! Time is counted in *spans*, the stretches between two recorded markings. Span `k` lasts from `k` to `k + 1`, and
//! within it the program is taken to allocate evenly.

use super::params::{Series, Setting};
use super::uncounted::Unpriced;
use crate::reel::wire::gc_variables::POOLS;

/// A number for each pool, from the smallest slots up.
pub type ByPool = [f64; POOLS];

/// The bytes of a slot in the first pool. Each later pool doubles them.
pub const SLOT_BYTES: f64 = 40.0;

#[derive(Debug)]
pub struct Trace {
    pub series: Series,
    /// Those that were in effect.
    pub settings: Vec<Setting>,
    pub page_bytes: f64,
    pub opening: Opening,
    /// All but the last end in a cycle.
    pub spans: Vec<Span>,
    /// How many of them are start-up.
    pub start_up: usize,
    pub cohorts: Vec<Cohort>,
    /// What an object takes of the transient heap of Ruby 3.1 and 3.2, on average.
    pub transient_bytes: f64,
    pub unpriced: Vec<Unpriced>,
    /// The process's CPU time, without the recorder's pauses.
    pub cpu_ms: f64,
    /// Without the recorder's memory.
    pub peak_rss: f64,
    /// The work did not end by itself where the reel does, so the garbage that is left there must still be collected.
    pub goes_on: bool,
}

/// The heap at the first event.
#[derive(Debug, Default)]
pub struct Opening {
    pub pages: ByPool,
    pub objects: ByPool,
    /// What the heap could still grow by: pages up to Ruby 3.3, then slots.
    pub allocatable: f64,
    /// The objects that earlier cycles had freed.
    pub freed: f64,
    pub old_limit: f64,
    pub malloc: f64,
    pub malloc_limit: f64,
    pub old_malloc: f64,
    pub old_malloc_limit: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Span {
    pub born: ByPool,
    /// The bytes that the program malloc'ed, less those that it freed itself.
    pub malloced: f64,
    /// The highest RSS so far outside the heap's pages and the recorder.
    pub outside_bytes: f64,
    /// The process's CPU time from the first event to the span's end.
    pub cpu_ms: f64,
    /// Of the objects that were born in it and survived, how many became old at their first marking.
    pub promoted_at_once: f64,
    pub cycle: Option<Cycle>,
}

/// A recorded cycle.
#[derive(Debug, Clone, Default)]
pub struct Cycle {
    pub number: u64,
    pub major: bool,
    /// `:gc_by` and `:major_by` of `GC.latest_gc_info`.
    pub reason: String,
    pub major_by: String,
    pub file: String,
    pub line: u32,
    /// The objects that it had to visit: in a minor cycle, only those that were young.
    pub visited: f64,
    pub freed: f64,
    /// The slots that were free already.
    pub unused: f64,
    /// As far as the VM's counter shows them. It stops at zero, and a major cycle resets it.
    pub freed_bytes: f64,
    /// The part of those that was freed after the pause of the marking.
    pub freed_later_bytes: f64,
    pub slots: ByPool,
    /// The share of the slots left free that lie in wholly empty pages.
    pub in_empty_pages: ByPool,
    pub marking_ms: f64,
    pub sweeping_ms: f64,
}

impl Cycle {
    /// Whether code asked for it, so that it runs under any settings.
    pub fn is_asked(&self) -> bool {
        matches!(self.reason.as_str(), "method" | "capi")
    }

    /// Under `GC.stress` an allocation forces a major cycle, which it otherwise never does.
    pub fn is_stress(&self) -> bool {
        self.reason == "stress" || self.reason == "newobj" && self.major_by == "force"
    }

    pub fn time_ms(&self) -> f64 {
        self.marking_ms + self.sweeping_ms
    }
}

/// Objects that survived a marking, and share a fate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fate {
    /// The span of their birth; `None` if that was before the first.
    pub born: Option<u32>,
    /// The span whose marking found them dead.
    pub dead: Option<u32>,
    pub pool: u8,
    pub was_old: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Cohort {
    pub fate: Fate,
    pub objects: f64,
}

impl Trace {
    pub fn cycles(&self) -> impl Iterator<Item = &Cycle> + Clone {
        self.spans.iter().filter_map(|span| span.cycle.as_ref())
    }

    /// The GC time of the cycles that no code asked for.
    pub fn avoidable_ms(&self) -> f64 {
        self.cycles().filter(|cycle| !cycle.is_asked()).map(Cycle::time_ms).sum()
    }

    pub fn born(&self) -> ByPool {
        std::array::from_fn(|pool| self.spans.iter().map(|span| span.born[pool]).sum())
    }

    pub fn slots_per_page(&self, pool: usize) -> f64 {
        (self.page_bytes / SLOT_BYTES / f64::from(1 << pool)).floor()
    }
}
