//! Why a process grew, in bytes. `docs/internals/causes.md` describes the method.
//!
//! One replay gathers the [`Evidence`]. The rules then judge holders where the reel has graphs, else lines or
//! classes; sampled blocks and the ledger speak for what no object explains.

mod block_leaks;
mod blocks;
mod bulk;
mod by_class;
mod by_holder;
mod cause;
mod choices;
mod counts;
mod disabled;
mod draft;
mod evidence;
mod extent;
mod groups;
mod history;
mod loading;
#[cfg(test)]
mod made_up;
mod members;
mod picks;
mod points;
mod remainder;
mod sight;
mod snapshots;
mod strata;
mod summary;
mod swelling;
mod timeline;

use std::cmp::Reverse;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use self::blocks::Blocks;
pub use self::cause::{Cause, CauseSite, Kind, Manner, Shown};
use self::disabled::Stretches;
use self::draft::Draft;
use self::evidence::{Evidence, LATE, Seen};
use self::extent::Extent;
use self::loading::Loading;
pub use self::members::Members;
use self::remainder::Remainder;
use self::snapshots::Snapshot;
use self::strata::Strata;
use self::timeline::{Periods, Scale, Timeline};
use super::census::{self, Censuses};
use super::fragmentation::Fragmentation;
use super::leaks::{Leaks, Ranks, Unjudged, clock};
use super::memory::Memory;
use super::origin::Origins;
use super::share;
use crate::reel::wire::event::EventKind;
use crate::replay::{Heap, Reel};

/// With every site, a run is judged if so many objects were allocated after start-up, in so many periods. It rejects
/// a script that only sets a few things up.
const LEAST_ALLOCATIONS: f64 = 1000.0;
const LEAST_PERIODS: usize = 12;
/// A graph is judged only if it came after this share of the run. It rejects growth that may have stopped long since.
const EARLIEST_GRAPH: f64 = 0.4;
/// With fewer graphs, a buffer's steps may fall between them.
const MANY_GRAPHS: usize = 6;

pub(super) struct Pass<'a> {
    reel: &'a Reel,
    origins: Origins<'a>,
    periods: Periods<'a>,
    strata: Strata,
    snapshots: Vec<Snapshot>,
    blocks: Blocks,
    stretches: Stretches,
    is_in_arenas: bool,
    /// From [`Pass::end_of_start_up`] on.
    loading: Loading,
    start_up: Vec<bool>,
}

/// What else the report has found.
pub(super) struct Findings<'a> {
    pub censuses: &'a Censuses,
    pub memory: Option<&'a Memory>,
    pub fragmentation: Option<&'a Fragmentation>,
    pub trusts_blocks: bool,
}

pub(super) struct Causes {
    /// The largest first.
    pub all: Vec<Cause>,
    /// One for each, if they were asked for.
    pub members: Vec<Members>,
    /// By the name of a class, its bytes in the last graph.
    pub real_bytes: Option<FxHashMap<String, u64>>,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel, by_cycles: &[census::Period], live_at: Option<usize>) -> Self {
        let moments = &reel.moments;
        let done = |index: usize| moments[index].allocated.saturating_sub(moments[0].allocated);
        let late = live_at.filter(|&index| reel.is_import() || share(done(index), done(moments.len() - 1)) >= LATE);
        let counted_at = late.or_else(|| moments.iter().rposition(|it| it.kind == EventKind::EndMark && !it.major));
        let (blocks, stretches, is_in_arenas, loading, start_up) = Default::default();
        let (periods, snapshots) = (Periods::new(reel, by_cycles), Snapshot::plan(reel));
        let strata = Strata::new(reel, counted_at.unwrap_or(moments.len() - 1));
        Pass {
            reel,
            origins: Origins::new(reel),
            periods,
            strata,
            snapshots,
            blocks,
            stretches,
            is_in_arenas,
            loading,
            start_up,
        }
    }

    pub fn observe(&mut self, heap: &Heap) -> Result<()> {
        self.strata.observe(self.reel, &self.periods, heap);
        self.blocks.observe(self.reel, heap);
        self.stretches.observe(self.reel, heap);
        self.is_in_arenas = heap.new_ledger().map_or(self.is_in_arenas, remainder::is_in_arenas);
        let written = self.snapshots.iter_mut().try_for_each(|snapshot| snapshot.observe(&self.periods, heap));
        written.context("cannot write a temporary file; set TMPDIR to a folder with more room")
    }

    /// After the last event: the first cycle after start-up. `leaks` has it by whole cycles, and sites tell it better.
    pub fn end_of_start_up(&mut self, leaks: &Leaks) -> Option<u64> {
        let (reel, periods) = (self.reel, &self.periods);
        self.strata.finish();
        if periods.scale != Scale::Allocations {
            self.start_up = (0..periods.count()).map(|period| leaks.start_up.get(period) == Some(&true)).collect();
            return leaks.start_up_until;
        }
        self.loading = Loading::of(reel, &self.origins, &self.strata);
        self.start_up = self.loading.start_up(&self.strata, (periods.start(1) - periods.start(0)).max(1.0));
        let end = periods.start(self.start_up.iter().filter(|&&starting| starting).count()) as u64;
        let markings = reel.moments.iter().filter(|moment| moment.kind == EventKind::EndMark);
        markings
            .chain(&reel.moments[..1])
            .min_by_key(|moment| moment.allocated.abs_diff(end))
            .map(|moment| moment.cycle)
    }

    /// `leaks` comes with what the censuses say, and is filled from the causes.
    pub fn finish(self, findings: Findings, leaks: &mut Leaks, lists_members: bool) -> Result<Causes> {
        let Pass { reel, origins, periods, strata, snapshots, blocks, stretches, is_in_arenas, loading, start_up } =
            self;
        let Findings { censuses, memory, fragmentation, trusts_blocks } = findings;
        let (ranks, timeline) = (Ranks::new(&reel.kinds), Timeline { periods, start_up });
        let evidence = &Evidence { reel, origins, ranks, timeline, strata, loading, censuses, memory, lists_members };

        if reel.doubt_about_dumps().is_some() {
            (leaks.found, leaks.unjudged) = (Vec::new(), Some(Unjudged::DoubtfulDumps));
        }
        let obstacle = obstacle(evidence, leaks);
        let progress =
            snapshots.last().map(|last| evidence.timeline.progress(evidence.timeline.periods.at(last.moment)));
        let by_graph = obstacle.is_none() && progress >= Some(EARLIEST_GRAPH);
        let last_graph = by_graph && progress >= Some(LATE);
        if last_graph || obstacle.is_none() && evidence.has_every_site() && evidence.has_late_major() {
            leaks.unjudged = None;
        } else if evidence.has_every_site() && leaks.found.is_empty() {
            leaks.unjudged = obstacle.or(leaks.unjudged);
        }
        let seen = Seen {
            leaks: leaks.unjudged.is_none(),
            last_graph,
            earlier_graphs: last_graph && snapshots.len() > 1,
            many_graphs: by_graph && snapshots.len() >= MANY_GRAPHS,
            blocks: trusts_blocks && obstacle.is_none(),
        };

        let by_lines = obstacle.is_none() && !seen.last_graph && !reel.is_import();
        let mut drafts = by_class::find(evidence, std::mem::take(&mut leaks.found), by_lines);
        let (mut real_bytes, mut wrapped) = (None, Default::default());
        if !snapshots.is_empty() {
            let found = by_holder::find(evidence, &snapshots, by_graph, drafts)?;
            (drafts, real_bytes, wrapped) = (found.drafts, Some(found.real_bytes), found.wrapped);
            if seen.earlier_graphs {
                leaks.released = found.released;
            }
        }
        if seen.blocks {
            block_leaks::add(evidence, &blocks.0, seen, &wrapped, &mut drafts);
        }
        drafts.extend(stretches.finish().map(|cause| Draft { cause, ..Draft::default() }));
        if let Some(memory) = memory {
            Remainder { evidence, memory, blocks: &blocks, seen }.add_to(&mut drafts);
            drafts.extend(remainder::allocator(memory, &drafts, is_in_arenas));
        }
        if seen.blocks && drafts.iter().all(|draft| draft.cause.manner != Manner::StillRising) {
            drafts.iter_mut().for_each(|draft| draft.cause.slots_only = false);
        }
        drafts.extend(fragmentation.and_then(|found| remainder::fragmentation(evidence, found)));

        drafts.sort_by_key(|draft| Reverse(draft.cause.bytes));
        let (start_up_until, fragmented_at) =
            (leaks.start_up_until.unwrap_or(0), fragmentation.map_or(0, |it| it.moment));
        let extents: Vec<Extent> =
            drafts.iter_mut().map(|draft| Extent::of(evidence, draft, start_up_until, fragmented_at)).collect();
        let all = publish(evidence, drafts, &extents, leaks);
        let members = if lists_members { members::find(evidence, &all, extents)? } else { Vec::new() };
        Ok(Causes { all, members, real_bytes })
    }
}

/// What keeps the births from telling growth apart.
fn obstacle(evidence: &Evidence, leaks: &Leaks) -> Option<Unjudged> {
    let timeline = &evidence.timeline;
    let clock = timeline.until(timeline.periods.end());
    match clock.scale {
        Scale::Dumps => leaks.unjudged,
        Scale::Allocations if timeline.periods.count() - timeline.begin() < LEAST_PERIODS => {
            Some(Unjudged::OnlyStartUp)
        }
        Scale::Allocations => (clock.total < LEAST_ALLOCATIONS).then_some(Unjudged::TooFewCycles),
        Scale::Cycles if evidence.reel.has_gaps() => Some(Unjudged::Gaps),
        Scale::Cycles if !clock::has_enough_cycles(clock.lengths()) => Some(Unjudged::TooFewCycles),
        Scale::Cycles => leaks.unjudged.filter(|&why| why == Unjudged::OnlyStartUp),
    }
}

/// Finishes the causes, and fills `leaks` from them.
fn publish(evidence: &Evidence, drafts: Vec<Draft>, extents: &[Extent], leaks: &mut Leaks) -> Vec<Cause> {
    let publish = |(Draft { cause, summary, leak, .. }, &Extent { shown, .. })| {
        let index = leak.map(|leak| (leaks.found.push(leak), leaks.found.len() - 1).1);
        Cause {
            sites: summary.sites(evidence),
            entry_point: summary.entry_point(evidence),
            leak: index,
            shown,
            ..cause
        }
    };
    let causes: Vec<Cause> = drafts.into_iter().zip(extents).map(publish).collect();
    let certainties: Vec<bool> = causes.iter().filter(|cause| cause.is_leak()).map(|cause| cause.certain).collect();
    if !certainties.is_empty() {
        leaks.unjudged =
            if certainties.contains(&true) { None } else { leaks.unjudged.or(Some(Unjudged::UncertainGrowth)) };
    }
    causes
}
