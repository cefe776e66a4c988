//! The growth that no leak explains, from the ledger and from RSS.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::blocks::Blocks;
use super::bulk;
use super::cause::{Cause, Kind, Manner};
use super::draft::Draft;
use super::evidence::{Evidence, Replacement, Seen};
use super::picks::{Cohort, Lives, Sites};
use super::strata::Stratum;
use super::summary::{Sum, Summary};
use crate::analysis::census::Census;
use crate::analysis::fragmentation::Fragmentation;
use crate::analysis::leaks::Leak;
use crate::analysis::leaks::growth::{self, Count};
use crate::analysis::ledger::{LedgerRead, Part};
use crate::analysis::memory::{Memory, NOTABLE_BYTES, Sample};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::ledger::{PAGE_BYTES, PageUse};
use crate::replay::{Block, ClassId, Ledger};

/// Freed memory is a cause with this many bytes. It rejects what malloc keeps at hand in any program.
const LEAST_FREED: i64 = 8 << 20;
/// And with one in this many of the bytes that RSS grew by.
const FREED_ONE_IN: i64 = 10;
/// Memory that only the ledger shows keeps growing if this many bytes of its growth are steady. It rejects the VM's
/// tables and caches.
const LEAST_STEADY: i64 = 4 << 20;
/// What is held may still be growing if RSS rose late by one in this many of its bytes. It tolerates malloc's creep.
const STILL_RISING_ONE_IN: u64 = 8;
/// Objects tell how something grew only if they have at most this many bytes each. It rejects a buffer that swells
/// beside a small cache.
const LARGEST_ENTRY: f64 = (32 << 10) as f64;
/// They are compared with those at a major marking in this part of the run.
const COMPARED: Range<f64> = 0.2..0.9;
/// They have kept their pace if they gained this share of what it predicts. It rejects a cache that filled meanwhile.
const KEPT_PACE: f64 = 0.8;
/// For each so many bytes of slots, the collector and the objects' holders take about one from malloc.
const SLOTS_PER_MALLOC: i64 = 4;
/// The main arena lies at least this far below the mappings, among which those of threads are.
const BELOW_MAPPINGS: u64 = 1 << 36;
/// Nearly empty pages are a cause only if they are this share of the heap's pages, since every heap has a few.
const FRAGMENTED_SHARE: f64 = 0.4;
/// They must also take this many bytes: a small heap wastes too little to matter.
const FRAGMENTED_BYTES: u64 = 2 << 20;

/// Whether most of malloc's free pages lie in the arenas of threads. Only `--malloc` records where they lie.
pub fn is_in_arenas(ledger: &Ledger) -> bool {
    let runs = |uses: [PageUse; 2]| ledger.resident.iter().filter(move |run| uses.contains(&run.used_for));
    let Some(mappings) = runs([PageUse::Stack; 2]).map(|run| run.address).min() else { return false };
    let free = runs([PageUse::MallocFree, PageUse::MallocMostlyFree]);
    let in_arenas = free.filter(|run| run.address.saturating_add(BELOW_MAPPINGS) > mappings).map(|run| run.pages);
    in_arenas.fold(0, u64::saturating_add) > ledger.parts.malloc_free.unwrap_or(0) / PAGE_BYTES / 2
}

/// What was freed only as the program ended is not the allocator's doing.
pub fn allocator(memory: &Memory, drafts: &[Draft], is_in_arenas: bool) -> Option<Draft> {
    let at_exit: u64 = drafts.iter().filter(|draft| draft.cause.freed_at_exit).map(|draft| draft.outside).sum();
    let (start, end) = memory.compared_reads()?;
    let bytes = end.growth_since(&start, Part::MallocFree)? - at_exit as i64;
    // The recorder's tables leave about their own size behind as they grow.
    if bytes - end.recorder_growth_since(&start) < LEAST_FREED.max(memory.growth.rss / FREED_ONE_IN) {
        return None;
    }
    let manner = if is_in_arenas { Manner::InArenas } else { Manner::Plain };
    let cause = Cause { manner, last_cycle: Some(end.cycle), ..Cause::new(Kind::Allocator, bytes as u64) };
    Some(Draft { cause, ..Draft::default() })
}

pub fn fragmentation(evidence: &Evidence, found: &Fragmentation) -> Option<Draft> {
    if (found.nearly_empty_pages as f64) < FRAGMENTED_SHARE * found.pages as f64
        || found.nearly_empty_bytes < FRAGMENTED_BYTES
    {
        return None;
    }
    let (kept_by, mut summary) = (found.kept_by.first()?, Summary::default());
    for (&(class, site), fates) in evidence.strata.fates.iter().filter(|(_, fates)| fates.scattered > 0) {
        let bytes = (fates.slot_bytes as f64 * fates.scattered as f64 / fates.alive.total()) as u64;
        summary.add(Some(class), site, Sum { objects: fates.scattered, slot_bytes: bytes, bytes, ..Sum::default() });
    }
    let cause = Cause {
        class: Some(kept_by.class.clone()),
        objects: Some(kept_by.objects),
        last_cycle: Some(found.as_of),
        ..Cause::new(Kind::Fragmentation, found.nearly_empty_bytes.saturating_sub(summary.total().bytes))
    };
    Some(Draft { cause, summary, ..Draft::default() })
}

pub struct Remainder<'a> {
    pub evidence: &'a Evidence<'a>,
    pub memory: &'a Memory,
    pub blocks: &'a Blocks,
    pub seen: Seen,
}

impl Remainder<'_> {
    pub fn add_to(&self, drafts: &mut Vec<Draft>) {
        let (memory, reads) = (self.memory, self.memory.compared_reads());
        let grown = |part| reads.and_then(|(start, end): (LedgerRead, LedgerRead)| end.growth_since(&start, part));
        let recorder = reads.map_or(0, |(start, end)| end.recorder_growth_since(&start));
        let in_use = grown(Part::MallocUsed).map_or(memory.growth.rest, |used| used - recorder);
        self.drop_turnover(drafts);
        let is_live = |it: &&Draft| {
            matches!(it.cause.kind, Kind::Leak | Kind::NativeLeak | Kind::Held) && !it.cause.freed_at_exit
        };
        let (all, outside) =
            drafts.iter().filter(is_live).fold((0, 0), |sum, it| (sum.0 + it.cause.bytes, sum.1 + it.outside));
        let slots = grown(Part::LiveSlots).unwrap_or(memory.growth.slots).max(0);
        let rest = in_use - outside as i64 - slots / SLOTS_PER_MALLOC;
        let mapped = grown(Part::MallocUsed).and(grown(Part::Other)).unwrap_or(0);
        let has = |kind| drafts.iter().any(|draft| draft.cause.kind == kind);
        if has(Kind::GcDisabled) {
            return;
        }
        let has_peak = has(Kind::Peak) || drafts.iter().any(|draft| draft.cause.freed_at_exit);

        let least = if memory.ends_with_garbage { NOTABLE_BYTES as i64 } else { LEAST_STEADY };
        let steady = |bytes: i64| self.steady_growth(bytes).min(bytes);
        if !self.seen.blocks && steady(rest) >= least {
            let kind = if self.seen.earlier_graphs { Kind::NativeLeak } else { Kind::Leak };
            drafts.push(self.uncertain(kind, steady(rest), Manner::InMalloc));
        } else {
            let slots = if self.seen.last_graph { 0 } else { (slots - (all - outside) as i64).max(0) };
            // Where leaks are not judged, it may be one, or garbage.
            let certain = self.seen.leaks && (self.seen.last_graph || self.evidence.has_late_major());
            let held =
                self.held(slots + rest.max(0), drafts).filter(|_| certain || !self.seen.leaks || !self.seen.blocks);
            drafts.extend(held.map(|draft| Draft { cause: Cause { certain, ..draft.cause }, ..draft }));
        }
        self.doubt_held(drafts);
        if self.seen.blocks && !drafts.iter().any(|draft| draft.cause.is_leak()) {
            self.add_filling_buffer(drafts, in_use - slots / SLOTS_PER_MALLOC, rest, least);
        }
        if steady(mapped) >= NOTABLE_BYTES as i64 {
            drafts.push(self.uncertain(Kind::NativeLeak, steady(mapped), Manner::Mapped));
        }
        if !has_peak {
            let start = memory.samples.iter().find(|sample| sample.cycle >= memory.growth.from_cycle);
            let rise = start.map_or(0, |start| memory.peak_rss as i64 - start.rss as i64);
            drafts.extend(self.peak(rise - slots - in_use.max(0) - mapped.max(0)));
        }
    }

    /// The new entries of a cache that was full before the reel have only taken the place of old ones.
    fn drop_turnover(&self, drafts: &mut Vec<Draft>) {
        let leaked: u64 = drafts.iter().filter(|draft| draft.cause.is_leak()).map(|draft| draft.cause.bytes).sum();
        let has_replaced = |Draft { cause, head, .. }: &Draft| {
            let objects = cause.objects.unwrap_or(0) as f64;
            cause.kind == Kind::Held
                && objects * LARGEST_ENTRY >= cause.bytes as f64
                && 2 * (self.memory.growth.rss - leaked as i64) < cause.bytes as i64
                && head.is_some_and(|class| self.evidence.replacement(class, objects, true) == Replacement::Yes)
        };
        drafts.retain(|draft| !(self.evidence.began_late() && has_replaced(draft)));
    }

    /// A large buffer takes its next step so seldom that neither graphs nor samples see it grow. But its pages become
    /// resident as it fills. Malloc's blocks grew by `in_use`, of which no cause has `rest`.
    fn add_filling_buffer(&self, drafts: &mut Vec<Draft>, in_use: i64, rest: i64, least: i64) {
        // It may also have been filled at once to begin with.
        let steady = |bytes: i64| Some(self.steady_growth(2 * least).min(bytes)).filter(|&bytes| bytes >= least);
        // With those of code that was loaded meanwhile, which belong to no cause.
        let sampled: u64 = self.blocks.0.iter().filter(|it| it.freed.is_none()).map(Block::resident_weight).sum();
        let unsampled = rest.min(in_use - sampled as i64);
        let others = |held: &Draft| in_use - unsampled - held.outside as i64;
        let buffer = drafts.iter_mut().find(|draft| draft.cause.kind == Kind::Held && draft.cause.objects == Some(1));
        if let Some((Some(bytes), Draft { cause, .. })) = buffer.map(|held| (steady(in_use - others(held)), held)) {
            (cause.kind, cause.certain, cause.manner) = (Kind::Leak, false, Manner::StillRising);
            cause.bytes = cause.bytes.min(bytes as u64);
        } else if let Some(bytes) = steady(unsampled) {
            drafts.push(self.uncertain(Kind::Leak, bytes, Manner::InMalloc));
        }
    }

    /// Only earlier graphs show for sure that what is held has stopped growing.
    fn doubt_held(&self, drafts: &mut [Draft]) {
        let explained: u64 = drafts.iter().filter(|draft| draft.cause.is_leak()).map(|draft| draft.cause.bytes).sum();
        let rise = self.evidence.late_rise().saturating_sub(explained / 2);
        let beside_leak = drafts.iter().any(|draft| draft.cause.slots_only);
        for Draft { cause, head, .. } in drafts.iter_mut().filter(|draft| draft.cause.kind == Kind::Held) {
            cause.certain &= self.seen.leaks;
            let rises = || self.count_rises(*head, cause.bytes).unwrap_or(rise >= cause.bytes / STILL_RISING_ONE_IN);
            if cause.certain && !self.seen.earlier_graphs && (beside_leak && head.is_none() || rises()) {
                (cause.kind, cause.certain, cause.manner) = (Kind::Leak, false, Manner::StillRising);
            }
        }
    }

    /// Whether the new objects of a class, or of all, kept their pace after the last major marking but one, as those
    /// of a backlog do and those of a full cache do not. `None` if there is no such marking, or if they are too few
    /// to have so many `bytes`.
    fn count_rises(&self, class: Option<ClassId>, bytes: u64) -> Option<bool> {
        let Evidence { censuses, timeline, .. } = self.evidence;
        let first = censuses.periods.partition_point(|it| timeline.progress(it.allocated_before as f64) == 0.0);
        let count = |census: &Census| {
            let classes = census.classes.iter().filter(|(id, _)| class.is_none_or(|class| class == **id));
            classes
                .flat_map(|(_, alive)| alive.born.iter().skip(first.saturating_sub(1)))
                .map(|&it| f64::from(it))
                .sum::<f64>()
        };
        let progress = |census: &Census| timeline.progress(census.at.allocated as f64);
        let now = censuses.exact.last().filter(|now| count(now) * LARGEST_ENTRY >= bytes as f64)?;
        let then = censuses.exact.iter().rfind(|census| COMPARED.contains(&progress(census)))?;
        let expected = count(then) * (progress(now) / progress(then) - 1.0);
        Some(count(now) - count(then) >= KEPT_PACE * expected)
    }

    /// By how much RSS outside the slots grew while no code was being loaded, if it did so steadily, and by at least
    /// half of `bytes`; else 0.
    fn steady_growth(&self, bytes: i64) -> i64 {
        let (timeline, samples) = (&self.evidence.timeline, &self.memory.samples);
        let samples = &samples[samples.partition_point(|sample| sample.cycle < self.memory.growth.from_cycle)..];
        let mut counts = vec![Count { at: 0.0, value: 0.0 }];
        for pair in
            samples.windows(2).filter(|pair| timeline.is_after_start_up(timeline.periods.of_cycle(pair[0].cycle)))
        {
            let Count { at, value } = counts[counts.len() - 1];
            let length = timeline.periods.at(pair[1].moment) - timeline.periods.at(pair[0].moment);
            counts.push(Count { at: at + length, value: value + pair[1].rest as f64 - pair[0].rest as f64 });
        }
        let grown = counts[counts.len() - 1].value;
        let is_steady =
            counts.len() > growth::WINDOWS / 2 + 1 && growth::by_counts(&counts, bytes as f64 / 2.0).is_some();
        if is_steady { grown as i64 } else { 0 }
    }

    fn uncertain(&self, kind: Kind, bytes: i64, manner: Manner) -> Draft {
        let (samples, from) = (&self.memory.samples, self.memory.growth.from_cycle);
        let (first, last) = (samples[samples.partition_point(|it| it.cycle < from)], samples[samples.len() - 1]);
        let cause = Cause {
            certain: false,
            manner,
            bytes_per_second: Some(bytes as f64 / (last.time_s - first.time_s)).filter(|it| it.is_finite()),
            first_cycle: Some(from),
            last_cycle: Some(last.cycle),
            ..Cause::new(kind, bytes as u64)
        };
        Draft { cause, ..Draft::default() }
    }

    /// With no graph to tell holders apart, or beside what a graph shows, all that stayed is one cause.
    fn held(&self, bytes: i64, drafts: &[Draft]) -> Option<Draft> {
        let evidence = self.evidence;
        if bytes < NOTABLE_BYTES as i64 {
            return None;
        }
        let mut summary = self.blocks.held(evidence);
        let leaked: FxHashSet<_> =
            drafts.iter().filter_map(|draft| draft.leak.as_ref()).flat_map(Leak::classes).collect();
        let is_open = |(class, _): &Stratum| !self.seen.last_graph && !leaked.contains(class);
        for (&(class, site), fates) in evidence.strata.fates.iter().filter(|(stratum, _)| is_open(stratum)) {
            let objects = fates.alive.sum(|period| evidence.timeline.is_after_start_up(evidence.period(site, period)));
            let bytes = (fates.slot_bytes as f64 * objects / fates.alive.total().max(1.0)) as u64;
            summary.add(Some(class), site, Sum { objects: objects as u64, slot_bytes: bytes, bytes, ..Sum::default() });
            let (event, site) = (evidence.strata.counted_at, Sites::Only(site));
            summary.picks.cohorts.push(Cohort { event, class, site, lives: Lives::AfterStartUp });
        }
        // Loading code takes memory too, and is no cause.
        let bytes = if self.seen.blocks { summary.total().bytes.min(bytes as u64) } else { bytes as u64 };
        let mut draft = self.named(Kind::Held, bytes, summary);
        self.blocks.name_caller(evidence, &mut draft.cause);
        (bytes >= NOTABLE_BYTES).then_some(draft)
    }

    /// `bytes` were resident at the peak and are not in use at the end. They may have been mere garbage, unless a major
    /// marking saw many objects that have died since, or blocks lasted.
    fn peak(&self, bytes: i64) -> Option<Draft> {
        let (now, earlier) = self.evidence.censuses.exact.split_last().filter(|_| bytes >= NOTABLE_BYTES as i64)?;
        let lives = Lives::DeadAt(self.evidence.event_of(now));
        let freed = |then: &Census| {
            let (mut summary, event) = (Summary::default(), self.evidence.event_of(then));
            for (&class, alive) in
                then.classes.iter().filter(|(class, alive)| now.of(**class).objects * 2 < alive.objects)
            {
                let (objects, bytes) =
                    (alive.objects - now.of(class).objects, alive.bytes.saturating_sub(now.of(class).bytes));
                summary.add(Some(class), None, Sum { objects, slot_bytes: bytes, bytes, ..Sum::default() });
                summary.picks.cohorts.push(Cohort { event, class, site: Sites::Any, lives });
            }
            summary
        };
        let earlier = earlier.iter().filter(|census| census.at.cycle >= self.memory.growth.from_cycle);
        let most = earlier.map(freed).max_by_key(|summary| summary.total().bytes);
        let mut summary = most.filter(|it| it.total().bytes >= bulk::LEAST_BYTES / 4).unwrap_or_default();
        summary.absorb(self.blocks.peak(self.evidence));
        let seen = summary.total().bytes;
        let bytes = if self.seen.blocks { (bytes as u64).min(2 * seen) } else { bytes as u64 };
        let mut draft = (seen > 0 && bytes >= NOTABLE_BYTES).then(|| self.named(Kind::Peak, bytes, summary))?;
        if draft.summary.picks.blocks.is_empty() {
            self.follow_live_slots(&mut draft);
        }
        Some(draft)
    }

    /// A peak's objects are counted at a major marking, and its bytes at the highest RSS, which may come much later. So
    /// its course is that of all live slots, and it never has more than RSS had gained by then.
    fn follow_live_slots(&self, draft: &mut Draft) -> Option<()> {
        let samples = &self.memory.samples;
        let samples = &samples[samples.partition_point(|sample| sample.cycle < self.memory.growth.from_cycle)..];
        let (start, top) = (samples.first()?, samples.iter().max_by_key(|sample| sample.live_slots)?);
        let lasting =
            start.live_slots.max(samples.iter().rfind(|sample| sample.event == EventKind::EndMark.name())?.live_slots);
        let top = Some(top).filter(|top| top.live_slots > lasting)?;
        // What a marking finds dead is there until the next event.
        let size = |pair: &[Sample]| {
            let falls = pair[1].live_slots < pair[0].live_slots;
            (pair[1].moment + usize::from(falls), pair[1].live_slots.saturating_sub(lasting))
        };
        draft.summary.picks.sizes = samples.windows(2).map(size).collect();
        draft.later = (draft.cause.bytes as f64 / top.rss.saturating_sub(start.rss).max(1) as f64 - 1.0).max(0.0);
        Some(())
    }

    /// It has a class only if objects are a fair part of it.
    fn named(&self, kind: Kind, bytes: u64, summary: Summary) -> Draft {
        let mut draft = Draft::new(self.evidence, kind, summary, 1.0);
        if draft.summary.total().slot_bytes < bulk::LEAST_BYTES / 4 {
            (draft.head, draft.cause.class, draft.cause.objects, draft.cause.heaviest) = Default::default();
        }
        draft.cause.bytes = bytes;
        draft
    }
}
