//! What the sampled blocks of `record --malloc` add: the bytes that leaked objects own, native leaks, and where
//! memory came from that no graph has seen.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::cause::{Cause, Kind, Manner};
use super::counts::{self, Counts};
use super::draft::{Draft, Measure};
use super::evidence::{Evidence, Seen};
use super::history::{Growth, History, Look};
use super::summary::Summary;
use super::timeline::UNDATED;
use super::{bulk, swelling};
use crate::analysis::leaks::growth::Count;
use crate::analysis::leaks::is_core;
use crate::analysis::symbols::{Symbols, file_name};
use crate::reel::wire::kinds::Type;
use crate::replay::{Block, ClassId, FrameId, Heap, Moment, Reel};

/// Blocks make a leak only with this many bytes. It rejects the VM's own tables and caches, which fill for as long as
/// code runs in new ways.
const LEAST_BYTES: u64 = 1 << 20;
/// Ruby's own blocks leak beside a leak of objects only with one in this many of its bytes. It rejects the
/// tables that grow with those objects.
const BESIDE_ONE_IN: u64 = 8;
/// They also need one in this many of the bytes of all slots. It rejects the collector's bookkeeping for its pages.
const PAGES_ONE_IN: u64 = 20;
/// A block that was freed is remembered if it outlived a whole cycle, or if it had this many bytes, as a buffer may
/// have outgrown it.
const OUTGROWN_BYTES: u64 = 128 << 10;
/// Such a buffer swells only if it reaches this many.
const LEAST_SWELLING: u64 = 512 << 10;
/// A block of this many bytes counts toward a peak however briefly it lived.
const HUGE_BYTES: u64 = 8 << 20;
/// An Array or Hash takes at most this much for each entry, with its spare room.
const MOST_BYTES_PER_ENTRY: u64 = 64;
/// At how many moments of the run the blocks are counted.
const LOOKS: usize = 8;
/// The most by which a full buffer grows, with some slack.
const BUFFER_GROWTH: f64 = 2.1;

/// The blocks that lived to the end, or for a while.
#[derive(Default)]
pub struct Blocks(Vec<Block>);

impl Blocks {
    pub fn observe(&mut self, reel: &Reel, heap: &Heap) {
        let has_lasted = |block: &&Block| {
            let ends = block.born.zip(block.freed);
            block.size >= OUTGROWN_BYTES || ends.is_some_and(|(born, freed)| freed.cycle > born.cycle + 1)
        };
        self.0.extend(heap.blocks.freed().iter().filter(has_lasted).cloned());
        if heap.index + 1 == reel.moments.len() {
            self.0.extend(heap.blocks.live().cloned());
        }
    }

    /// Adds to the `drafts`. The blocks of the `wrapped` lines are in those already.
    pub fn add_leaks(&self, evidence: &Evidence, seen: Seen, wrapped: &FxHashSet<FrameId>, drafts: &mut Vec<Draft>) {
        let mut lines = BTreeMap::<_, Vec<&Block>>::new();
        for block in &self.0 {
            lines.entry(evidence.line(block.site())).or_default().push(block);
        }
        let mut native = BTreeMap::<Option<u32>, (Growth, Vec<&Block>)>::new();
        let mut rest = BTreeMap::<u32, Vec<&Block>>::new();
        for (line, mut blocks) in lines {
            let is_owned = |block: &&Block| block.owner.is_some();
            let is_mostly_owned =
                live_bytes(blocks.iter().copied().filter(is_owned)) * 2 > live_bytes(blocks.iter().copied());
            if !is_mostly_owned {
                blocks.retain(|block| !is_owned(block));
            }
            // Few graphs can miss a String that swells. What an Array or Hash does, its entries tell.
            let is_text =
                |block: &Block| block.owner.map(|owner| evidence.reel.kinds.kind(owner.kind).ty == Type::STRING);
            let is_open = || {
                !seen.many_graphs
                    && commonest(&blocks, is_text) == Some(true)
                    && drafts.iter().all(|it| it.cause.manner != Manner::Swelling)
            };
            if is_mostly_owned && seen.earlier_graphs && !is_open() || line.is_some_and(|line| wrapped.contains(&line))
            {
                continue;
            }
            let library = commonest(&blocks, |block| evidence.foreign_library(block));
            let piles = grows(evidence, &blocks);
            let swells = || swells(evidence, &blocks).filter(|_| is_mostly_owned || library.is_some());
            let Some(growth) = piles.or_else(swells) else {
                library
                    .filter(|_| !is_mostly_owned)
                    .into_iter()
                    .for_each(|it| rest.entry(it).or_default().extend(&blocks));
                continue;
            };
            let owner = commonest(&blocks, |block| Some(evidence.reel.kinds.kind(block.owner?.kind).class));
            let bytes = live_bytes(blocks.iter().copied());
            let is_its_container = |draft: &Draft| {
                piles.is_none() && draft.leak.as_ref().is_some_and(|it| bytes <= it.head.objects * MOST_BYTES_PER_ENTRY)
            };
            let is_whole =
                |draft: &&mut Draft| is_its_container(draft) || is_part(evidence, draft, &blocks, owner, library);
            if is_mostly_owned && seen.last_graph && (piles.is_some() || drafts.iter().any(is_its_container)) {
                continue;
            } else if let Some(draft) = drafts.iter_mut().find(is_whole) {
                add_to(evidence, draft, &blocks, growth, library);
            } else if let Some(class) = owner {
                let manner = if piles.is_some() { Manner::Plain } else { Manner::Swelling };
                let Some(mut draft) = of_buffers(evidence, &blocks, class, growth, manner) else { continue };
                // One graph takes an object that swells for one that is held.
                let is_same =
                    |it: &Draft| it.cause.kind == Kind::Held && it.head == Some(class) && it.cause.bytes < 2 * bytes;
                draft.cause.holder = drafts.iter().position(is_same).and_then(|at| drafts.remove(at).cause.holder);
                drafts.push(draft);
            } else {
                let (first, all) = native.entry(library).or_insert((growth, Vec::new()));
                *first =
                    if live_bytes(blocks.iter().copied()) > live_bytes(all.iter().copied()) { growth } else { *first };
                all.extend(blocks);
            }
        }
        // One function that leaks may be called from many lines, each too seldom to tell.
        for (library, blocks) in rest {
            grows(evidence, &blocks)
                .into_iter()
                .for_each(|it| native.entry(Some(library)).or_insert((it, Vec::new())).1.extend(&blocks));
        }
        let beside = drafts.iter().filter(|draft| draft.cause.is_leak()).map(|draft| draft.cause.bytes).sum::<u64>();
        let samples = evidence.memory.iter().flat_map(|memory| &memory.samples);
        let slots = samples.map(|sample| sample.live_slots + sample.free_slots).max().unwrap_or(0);
        for (library, (growth, blocks)) in native {
            let least =
                LEAST_BYTES.max(if library.is_some() { 0 } else { (beside / BESIDE_ONE_IN).max(slots / PAGES_ONE_IN) });
            let draft = of_native(evidence, &blocks, growth);
            drafts.extend(Some(draft).filter(|draft| draft.cause.bytes >= least));
        }
    }

    /// The blocks from after start-up that are still in use.
    pub fn held(&self, evidence: &Evidence) -> Summary {
        summarize(self.0.iter().filter(|block| block.freed.is_none() && is_new(evidence, block)))
    }

    /// Names the library that asked for most of those, unless that is Ruby.
    pub fn name_caller(&self, evidence: &Evidence, cause: &mut Cause) {
        let blocks: Vec<&Block> = self.0.iter().filter(|block| is_new(evidence, block)).collect();
        if commonest(&blocks, |block| evidence.foreign_library(block)).is_some() {
            name_caller(evidence, &blocks, cause);
        }
    }

    /// The most that was in use at one time, was from after start-up, and has been freed. A block that lasted may
    /// have been garbage for long, so it counts only if it survived a major marking, or is huge.
    pub fn peak(&self, evidence: &Evidence) -> Summary {
        let freed =
            || self.0.iter().filter(|block| is_new(evidence, block)).filter_map(|it| Some((it, it.born?, it.freed?)));
        let at_major = |at: &Moment| {
            summarize(freed().filter(|(_, born, freed)| born.time < at.time && freed.cycle > at.cycle).map(|it| it.0))
        };
        let huge: Vec<_> = freed().filter(|(block, ..)| block.size >= HUGE_BYTES).collect();
        let beside = |time: u64| {
            summarize(huge.iter().filter(|(_, born, freed)| born.time <= time && freed.time > time).map(|it| it.0))
        };
        let largest = huge
            .iter()
            .max_by_key(|(block, ..)| block.resident)
            .map(|(_, _, freed)| beside(freed.time.saturating_sub(1)));
        let all = evidence.censuses.exact.iter().map(|census| at_major(&census.at)).chain(largest);
        let mut most = all.max_by_key(|it| it.total().bytes).unwrap_or_default();
        // What has been replaced since was no peak.
        let left = self.held(evidence);
        most.parts.retain(|key, sum| left.parts.get(key).is_none_or(|left| left.bytes * 2 < sum.bytes));
        if most.total().bytes >= bulk::LEAST_BYTES { most } else { Summary::default() }
    }
}

fn is_new(evidence: &Evidence, block: &Block) -> bool {
    evidence.timeline.is_after_start_up(evidence.period_of_block(block))
}

fn summarize<'a>(blocks: impl Iterator<Item = &'a Block>) -> Summary {
    let mut summary = Summary::default();
    blocks.for_each(|block| summary.add_block(block.site(), block.resident_weight()));
    summary
}

fn live_bytes<'a>(blocks: impl Iterator<Item = &'a Block>) -> u64 {
    blocks.filter(|block| block.freed.is_none()).map(Block::resident_weight).fold(0, u64::saturating_add)
}

/// What `property` says of most of the live bytes.
fn commonest<T: Ord>(blocks: &[&Block], property: impl Fn(&Block) -> Option<T>) -> Option<T> {
    let mut sums = BTreeMap::<_, u128>::new();
    for block in blocks.iter().filter(|block| block.freed.is_none()) {
        *sums.entry(property(block)).or_default() += u128::from(block.resident_weight());
    }
    sums.into_iter().max_by_key(|&(_, bytes)| bytes)?.0
}

/// For each of some moments of the run, the clock's reading and the blocks that were live. The last is the end.
fn over_time<'a>(evidence: &Evidence, blocks: &[&'a Block], looks: usize) -> Vec<(f64, Vec<&'a Block>)> {
    let periods = &evidence.timeline.periods;
    let begin = periods.start(evidence.timeline.begin());
    let look = |number: usize| {
        let time = begin + (periods.end() - begin) * number as f64 / looks as f64;
        let is_live = |block: &&Block| match number == looks {
            true => block.freed.is_none(),
            false => {
                block.born.is_none_or(|born| periods.of_clock(born.time) <= time)
                    && block.freed.is_none_or(|freed| periods.of_clock(freed.time) > time)
            }
        };
        (evidence.timeline.until(time).total, blocks.iter().copied().filter(is_live).collect())
    };
    (1..=looks).map(look).collect()
}

fn grows(evidence: &Evidence, blocks: &[&Block]) -> Option<Growth> {
    // Smaller parts may belong to a leak of objects.
    if live_bytes(blocks.iter().copied()) < LEAST_BYTES / 4 {
        return None;
    }
    let count = |(at, live): (f64, Vec<&Block>)| {
        let mut members = Counts::default();
        live.iter().for_each(|block| members.add(evidence.period_of_block(block), 1));
        (at, members)
    };
    let counted: Vec<(f64, Counts)> = over_time(evidence, blocks, LOOKS).into_iter().map(count).collect();
    let ((_, members), earlier) = counted.split_last()?;
    let earlier = earlier.iter().map(|(at, members)| Look { at: *at, members }).collect();
    let clock = &evidence.timeline.until(evidence.timeline.periods.end());
    History { clock, members, earlier, died: &counts::NONE }.judge().growth()
}

/// Whether a few buffers were made larger again and again.
fn swells(evidence: &Evidence, blocks: &[&Block]) -> Option<Growth> {
    let live: Vec<&Block> = blocks.iter().copied().filter(|block| block.freed.is_none()).collect();
    let replaces = |block: &&Block| {
        blocks.iter().any(|old| old.freed.is_some() && old.size < block.size && old.native == block.native)
    };
    if live_bytes(live.iter().copied()) < LEAST_SWELLING || live.len() > LOOKS || !live.iter().any(replaces) {
        return None;
    }
    let size = |(at, live): (f64, Vec<&Block>)| Count { at, value: live.iter().map(|block| block.weight as f64).sum() };
    swelling::judge(&over_time(evidence, blocks, LOOKS * 2).into_iter().map(size).collect::<Vec<_>>(), BUFFER_GROWTH)
}

/// Whether the growing blocks of one line belong to a leak of objects.
fn is_part(
    evidence: &Evidence,
    draft: &Draft,
    blocks: &[&Block],
    owner: Option<ClassId>,
    library: Option<u32>,
) -> bool {
    let (reel, Some(leak)) = (evidence.reel, &draft.leak) else { return false };
    let site = commonest(blocks, Block::site);
    let own = || draft.summary.parts.iter().filter_map(|(&(class, site), _)| Some((class?, site?)));
    let shares_line = own().any(|(_, own)| site.is_some_and(|site| reel.sites.top(site) == reel.sites.top(own)));
    let is_wrapper = |class: ClassId| {
        !is_core(reel.kinds.class(class))
            && reel.kinds.kinds.iter().any(|kind| (kind.class, kind.ty) == (class, Type::DATA))
    };
    let app_method = |site| evidence.origins.app(site).map(|id| reel.sites.frame(id)).map(|it| (&it.file, &it.method));
    match (owner, library) {
        _ if shares_line => true,
        (Some(owner), _) => own().next().is_none() && leak.classes().any(|class| class == owner),
        // A wrapper is often made at one line and filled at the next.
        (None, Some(_)) => match own().next() {
            Some(_) => own().any(|(class, own)| site.and_then(app_method) == app_method(own) && is_wrapper(class)),
            None => leak.classes().take(LOOKS).any(is_wrapper),
        },
        // Ruby's own blocks without an owner are tables and compiled code, which `memsize_of` counts.
        (None, None) => {
            draft.cause.slots_only && own().next().is_none()
                || draft.outside.saturating_sub(draft.sampled) * 2 >= live_bytes(blocks.iter().copied())
        }
    }
}

fn part_of<'a>(evidence: &Evidence, blocks: &[&'a Block], growth: Growth) -> impl Iterator<Item = &'a Block> {
    let is_part = move |block: &&Block| (growth.from..UNDATED).contains(&evidence.period_of_block(block));
    blocks.iter().copied().filter(|block| block.freed.is_none()).filter(is_part)
}

fn add_to(evidence: &Evidence, draft: &mut Draft, blocks: &[&Block], growth: Growth, library: Option<u32>) {
    let (summary, before) = (summarize(part_of(evidence, blocks, growth)), draft.cause.bytes);
    draft.add_sampled((summary.total().bytes as f64 * growth.share) as u64);
    if draft.cause.bytes > 2 * before {
        draft.summary.absorb(summary);
        draft.cause.library = library.map(|id| file_name(&evidence.reel.libraries[&id]).into());
    }
}

fn draft(evidence: &Evidence, kind: Kind, blocks: &[&Block], mut growth: Growth) -> Draft {
    let at = Measure { time: evidence.timeline.periods.end(), cycle: evidence.reel.last().cycle, factor: 1.0 };
    let summary = summarize(part_of(evidence, blocks, growth));
    // Without a late major cycle the blocks may be those of old garbage, unless their lines leave no objects.
    if !evidence.has_late_major() {
        let lines: FxHashSet<_> = summary.parts.keys().map(|&(_, site)| evidence.line(site)).collect();
        let strata = evidence.strata.fates.iter().filter(|((_, site), _)| lines.contains(&evidence.line(*site)));
        let left: f64 = strata.map(|(_, fates)| fates.alive.total()).sum();
        growth.certain &= evidence.has_every_site() && left * 2.0 < blocks.len() as f64;
    }
    Draft::growing(evidence, kind, summary, growth, at)
}

/// Objects that are too few to show, or only one, and whose buffers do.
fn of_buffers(evidence: &Evidence, blocks: &[&Block], class: ClassId, growth: Growth, manner: Manner) -> Option<Draft> {
    let mut draft = draft(evidence, Kind::Leak, blocks, growth);
    let objects = part_of(evidence, blocks, growth).map(Block::count).sum::<f64>().round() as u64;
    let sums = std::mem::take(&mut draft.summary.parts);
    let total = sums.values().map(|sum| sum.bytes).sum::<u64>().max(1);
    for ((_, site), mut sum) in sums {
        sum.objects = (objects as f64 * sum.bytes as f64 / total as f64).round() as u64;
        draft.summary.add(Some(class), site, sum);
    }
    let cause = &mut draft.cause;
    (draft.head, cause.class, cause.objects) =
        (Some(class), Some(evidence.reel.kinds.class(class).name.clone()), Some(objects));
    cause.manner = if manner == Manner::Swelling { manner } else { cause.manner };
    draft.sampled = draft.outside;
    draft.add_leak(evidence, growth.share, |class| evidence.censuses.exact.last().map_or(0, |it| it.of(class).objects));
    draft.leak.iter_mut().for_each(|leak| leak.head.exact = false);
    (draft.cause.bytes >= if manner == Manner::Swelling { LEAST_SWELLING } else { LEAST_BYTES }).then_some(draft)
}

fn of_native(evidence: &Evidence, blocks: &[&Block], growth: Growth) -> Draft {
    let mut draft = draft(evidence, Kind::NativeLeak, blocks, growth);
    name_caller(evidence, blocks, &mut draft.cause);
    draft
}

fn name_caller(evidence: &Evidence, blocks: &[&Block], cause: &mut Cause) {
    let symbols = Symbols::new(evidence.reel);
    let caller = |block: &Block| symbols.caller(&block.native);
    cause.library = commonest(blocks, |block| Some(file_name(caller(block)?.library).into()));
    cause.function = commonest(blocks, |block| caller(block)?.function);
}
