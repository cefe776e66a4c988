//! All that the rules have to go on, but for the graphs.

use super::loading::Loading;
use super::strata::Strata;
use super::timeline::{OLDER, Period, Scale, Timeline};
use crate::analysis::census::{self, Census, Censuses};
use crate::analysis::leaks::{Ranks, is_core};
use crate::analysis::memory::{Memory, Sample};
use crate::analysis::origin::Origins;
use crate::analysis::symbols::file_name;
use crate::replay::{Block, ClassId, FrameId, Reel, SiteId};

/// A major marking is late if it came after this share of the run.
pub const LATE: f64 = 0.75;
/// Objects from before a reel have made room for a class's new ones if this share as many have died. It rejects a
/// full cache whose entries outlive the reel.
const REPLACED: f64 = 0.7;
/// A reel began in mid-run after this many allocations; Ruby's own start takes far fewer.
const BEGAN_LATE: u64 = 300_000;

/// A process worked at once if this share of its allocations took under [`AT_ONCE`] of its share of the time.
const FIRST_WORK: f64 = 0.25;
const AT_ONCE: f64 = 0.3;
/// What is merely held was taken by this share of the run.
const SETTLED_BY: f64 = 0.7;

pub struct Evidence<'a> {
    pub reel: &'a Reel,
    pub origins: Origins<'a>,
    pub ranks: Ranks,
    pub timeline: Timeline<'a>,
    pub strata: Strata,
    pub loading: Loading,
    pub censuses: &'a Censuses,
    pub memory: Option<&'a Memory>,
    /// Whether the members of the causes are wanted. Listing those of a graph takes memory.
    pub lists_members: bool,
}

/// What the recording has seen, and so has among its causes already.
#[derive(Clone, Copy)]
pub struct Seen {
    pub leaks: bool,
    /// The objects' sizes at the end, and over time.
    pub last_graph: bool,
    pub earlier_graphs: bool,
    /// Enough to show an object swell.
    pub many_graphs: bool,
    pub blocks: bool,
}

/// Whether new objects have only taken the place of some from before the reel.
#[derive(PartialEq, Eq)]
pub enum Replacement {
    No,
    /// As many have died, but they may have been garbage all along.
    Perhaps,
    Yes,
}

impl Evidence<'_> {
    pub fn has_every_site(&self) -> bool {
        self.timeline.periods.scale == Scale::Allocations
    }

    /// What loading code made counts as older than the reel.
    #[inline]
    pub fn period(&self, site: Option<SiteId>, born: Period) -> Period {
        if site.is_some_and(|site| self.loading.includes(site, born)) { OLDER } else { born }
    }

    pub fn period_of_block(&self, block: &Block) -> Period {
        let periods = &self.timeline.periods;
        let born = block.born.filter(|born| born.time > self.reel.moments[0].time);
        born.map_or(OLDER, |born| self.period(block.site(), periods.containing(periods.of_clock(born.time))))
    }

    /// The first event at or after a time.
    pub fn event_at(&self, nanoseconds: u64) -> usize {
        self.reel.moments.partition_point(|moment| moment.time < nanoseconds)
    }

    /// The event at which a census was taken.
    pub fn event_of(&self, census: &Census) -> usize {
        let first = self.reel.moments.partition_point(|moment| moment.cycle < census.at.cycle);
        first + self.reel.moments[first..].iter().position(|moment| *moment == census.at).unwrap_or(0)
    }

    pub fn line(&self, site: Option<SiteId>) -> Option<FrameId> {
        site.map(|site| self.reel.sites.top(site))
    }

    /// The first library outside Ruby and the system that asked for a block.
    pub fn foreign_library(&self, block: &Block) -> Option<u32> {
        let is_foreign = |id: &u32| self.reel.libraries.get(id).is_some_and(|library| !library.is_runtime);
        block.native.iter().map(|frame| frame.library).find(is_foreign)
    }

    pub fn library_name(&self, id: u32) -> String {
        file_name(&self.reel.libraries[&id]).into()
    }

    /// Whether the living were counted without old garbage, and late in the run.
    pub fn has_late_major(&self) -> bool {
        let moment = self.reel.moments[self.strata.counted_at];
        census::is_exact(moment.kind, moment.major)
    }

    /// Whether the program was well under way as the reel began.
    pub fn began_late(&self) -> bool {
        self.reel.header.attached || self.reel.deleted_segments > 0 || self.reel.moments[0].allocated > BEGAN_LATE
    }

    /// For `objects` new ones of a class, born all through the run. `beside_older` tells that their holder also has
    /// objects from before the reel.
    pub fn replacement(&self, class: ClassId, objects: f64, beside_older: bool) -> Replacement {
        let Some((first, now)) = self.censuses.exact.first().zip(self.censuses.exact.last()) else {
            return Replacement::No;
        };
        let left = now.of(class).from_before;
        let rest = 1.0 - self.timeline.progress(first.at.allocated as f64);
        if !self.reel.is_import() && rest >= 1.0 - LATE {
            let died = first.of(class).from_before.saturating_sub(left);
            return if died as f64 >= REPLACED * rest * objects { Replacement::Yes } else { Replacement::No };
        }
        let is_core = is_core(self.reel.kinds.class(class));
        match self.strata.old_at_first[class.0 as usize].saturating_sub(left) as f64 >= REPLACED * objects {
            false => Replacement::No,
            true if is_core && !self.began_late() => Replacement::No,
            true if beside_older || !is_core && left > 0 => Replacement::Yes,
            true => Replacement::Perhaps,
        }
    }

    /// Whether most allocations came in the first moments on the clock, and the process then waited, as a server's
    /// master does.
    pub fn worked_at_once(&self) -> bool {
        let periods = &self.timeline.periods;
        let seconds = |part: f64| periods.seconds(periods.start(0) + part * (periods.end() - periods.start(0)));
        let (begin, end) = (self.reel.moments[0].time as f64 / 1e9, self.reel.last().time as f64 / 1e9);
        !self.reel.is_import() && seconds(FIRST_WORK) - begin < AT_ONCE * FIRST_WORK * (end - begin)
    }

    /// By how much RSS rose in the last part of the run.
    pub fn late_rise(&self) -> u64 {
        let samples = self.memory.map_or(&[][..], |memory| &memory.samples);
        let progress = |sample: &Sample| self.timeline.progress(self.timeline.periods.at(sample.moment));
        let (before, after) = samples.split_at(samples.partition_point(|sample| progress(sample) <= SETTLED_BY));
        let highest = |samples: &[Sample]| samples.iter().map(|sample| sample.rss).max().unwrap_or(0);
        highest(after).saturating_sub(highest(before))
    }
}
