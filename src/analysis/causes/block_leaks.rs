//! The sampled blocks that keep growing: the memory of leaked objects, buffers that no graph has seen, and native leaks.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::blocks::{commonest, name_caller, summarize};
use super::cause::{Kind, Manner};
use super::counts::{self, Counts};
use super::draft::{Draft, Measure};
use super::evidence::{Evidence, Seen};
use super::history::{Growth, History, Look};
use super::picks::BlockLife;
use super::summary::Summary;
use super::swelling::{self, BUFFER_GROWTH};
use super::timeline::UNDATED;
use crate::analysis::leaks::growth::Count;
use crate::analysis::leaks::is_core;
use crate::reel::wire::kinds::Type;
use crate::replay::{Block, ClassId, FrameId};

/// Blocks make a leak only with this many bytes. It rejects the VM's own tables and caches, which fill for as long as
/// code runs in new ways.
const LEAST_BYTES: u64 = 1 << 20;
/// Ruby's own blocks leak beside a leak of objects only with one in this many of its bytes. It rejects the
/// tables that grow with those objects.
const BESIDE_ONE_IN: u64 = 8;
/// They also need one in this many of the bytes of all slots. It rejects the collector's bookkeeping for its pages.
const PAGES_ONE_IN: u64 = 20;
/// A buffer swells only if it reaches this many bytes.
const LEAST_SWELLING: u64 = 512 << 10;
/// An Array or Hash takes at most this much for each entry, with its spare room.
const MOST_BYTES_PER_ENTRY: u64 = 64;
/// At how many moments of the run the blocks are counted.
const LOOKS: usize = 8;

/// Adds to the `drafts`. The blocks of the `wrapped` lines are in those already.
pub fn add(evidence: &Evidence, all: &[Block], seen: Seen, wrapped: &FxHashSet<FrameId>, drafts: &mut Vec<Draft>) {
    let mut lines = BTreeMap::<_, Vec<&Block>>::new();
    all.iter().for_each(|block| lines.entry(evidence.line(block.site())).or_default().push(block));
    lines.retain(|line, _| line.is_none_or(|line| !wrapped.contains(&line)));

    // By library; `None` is Ruby itself.
    let mut native = BTreeMap::<Option<u32>, (Growth, Vec<&Block>)>::new();
    let mut rest = BTreeMap::<u32, Vec<&Block>>::new();
    for mut blocks in lines.into_values() {
        let owned = live_bytes(blocks.iter().copied().filter(|block| block.owner.is_some()));
        if owned * 2 > live_bytes(blocks.iter().copied()) {
            add_buffers(evidence, &blocks, seen, drafts);
            continue;
        }
        blocks.retain(|block| block.owner.is_none());
        let library = commonest(&blocks, |block| evidence.foreign_library(block));
        let Some(growth) = grows(evidence, &blocks).or_else(|| library.and_then(|_| swells(evidence, &blocks))) else {
            library.into_iter().for_each(|library| rest.entry(library).or_default().extend(&blocks));
            continue;
        };
        if let Some(draft) = drafts.iter_mut().find(|draft| is_part(evidence, draft, &blocks, None, library)) {
            add_to(evidence, draft, &blocks, growth, library);
            continue;
        }
        let (largest, all) = native.entry(library).or_insert((growth, Vec::new()));
        if live_bytes(blocks.iter().copied()) > live_bytes(all.iter().copied()) {
            *largest = growth;
        }
        all.extend(blocks);
    }
    // One function that leaks may be called from many lines, each too seldom to tell.
    for (library, blocks) in rest {
        if let Some(growth) = grows(evidence, &blocks) {
            native.entry(Some(library)).or_insert((growth, Vec::new())).1.extend(blocks);
        }
    }

    let beside = drafts.iter().filter(|draft| draft.cause.is_leak()).map(|draft| draft.cause.bytes).sum::<u64>();
    let samples = evidence.memory.iter().flat_map(|memory| &memory.samples);
    let slots = samples.map(|sample| sample.live_slots + sample.free_slots).max().unwrap_or(0);
    let least_of_ruby = LEAST_BYTES.max(beside / BESIDE_ONE_IN).max(slots / PAGES_ONE_IN);
    for (library, (growth, blocks)) in native {
        let least = if library.is_some() { LEAST_BYTES } else { least_of_ruby };
        drafts.extend(Some(of_native(evidence, &blocks, growth)).filter(|draft| draft.cause.bytes >= least));
    }
}

/// For the blocks of one line, most of which objects point to. A graph has counted those with their objects.
fn add_buffers(evidence: &Evidence, blocks: &[&Block], seen: Seen, drafts: &mut Vec<Draft>) {
    let Some(kind) = commonest(blocks, |block| Some(block.owner?.kind)) else { return };
    let (kind, bytes) = (evidence.reel.kinds.kind(kind), live_bytes(blocks.iter().copied()));
    let whole = drafts.iter().position(|draft| is_part(evidence, draft, blocks, Some(kind.class), None));
    if let Some(growth) = grows(evidence, blocks) {
        match whole {
            _ if seen.last_graph => {}
            Some(at) if drafts[at].cause.holder.is_some() => {}
            Some(at) => add_to(evidence, &mut drafts[at], blocks, growth, None),
            None => drafts.extend(of_buffers(evidence, blocks, kind.class, growth, Manner::Plain)),
        }
        return;
    }
    // Few graphs can miss a String that swells. What an Array or Hash does, its entries tell.
    let is_seen = seen.many_graphs || seen.earlier_graphs && kind.ty != Type::STRING;
    let Some(growth) = swells(evidence, blocks).filter(|_| !is_seen) else { return };
    let has_it = |draft: &Draft| {
        draft.cause.manner == Manner::Swelling && draft.cause.holder.is_some()
            || draft.leak.as_ref().is_some_and(|leak| bytes <= leak.head.objects * MOST_BYTES_PER_ENTRY)
    };
    match whole.or_else(|| drafts.iter().position(has_it)) {
        Some(at) if seen.last_graph || drafts[at].cause.holder.is_some() => {}
        Some(at) => add_to(evidence, &mut drafts[at], blocks, growth, None),
        None => {
            let Some(mut draft) = of_buffers(evidence, blocks, kind.class, growth, Manner::Swelling) else { return };
            // One graph takes an object that swells for one that is held.
            let is_same =
                |it: &Draft| it.cause.kind == Kind::Held && it.head == Some(kind.class) && it.cause.bytes < 2 * bytes;
            draft.cause.holder = drafts.iter().position(is_same).and_then(|at| drafts.remove(at).cause.holder);
            drafts.push(draft);
        }
    }
}

fn live_bytes<'a>(blocks: impl Iterator<Item = &'a Block>) -> u64 {
    blocks.filter(|block| block.freed.is_none()).map(Block::resident_weight).fold(0, u64::saturating_add)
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

/// The blocks of a backlog, and buffers that swell, have grown from freed ones that the same code asked for.
fn summarize_part(evidence: &Evidence, blocks: &[&Block], growth: Growth) -> Summary {
    let mut summary = summarize(part_of(evidence, blocks, growth));
    if growth.is_backlog || summary.picks.blocks.len() <= LOOKS {
        let callers: FxHashSet<_> = part_of(evidence, blocks, growth).map(|block| &block.native).collect();
        let earlier = blocks.iter().copied().filter(|block| block.freed.is_some() && callers.contains(&block.native));
        summary.picks.blocks.extend(earlier.map(BlockLife::of));
    }
    summary
}

fn add_to(evidence: &Evidence, draft: &mut Draft, blocks: &[&Block], growth: Growth, library: Option<u32>) {
    let (summary, before) = (summarize_part(evidence, blocks, growth), draft.cause.bytes);
    draft.add_sampled((summary.total().bytes as f64 * growth.share) as u64);
    if draft.cause.bytes > 2 * before {
        draft.summary.absorb(summary);
        draft.cause.library = library.map(|id| evidence.library_name(id));
    }
}

fn draft(evidence: &Evidence, kind: Kind, blocks: &[&Block], mut growth: Growth) -> Draft {
    let at = Measure { time: evidence.timeline.periods.end(), cycle: evidence.reel.last().cycle, factor: 1.0 };
    let summary = summarize_part(evidence, blocks, growth);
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
    draft.summary.picks.owners = part_of(evidence, blocks, growth).filter_map(|block| block.owner).collect();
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
