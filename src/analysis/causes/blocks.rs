//! The sampled blocks of `record --malloc`, and where memory came from that no graph has seen.

use std::collections::BTreeMap;

use super::bulk;
use super::cause::Cause;
use super::evidence::Evidence;
use super::picks::BlockLife;
use super::summary::Summary;
use crate::analysis::symbols::{Symbols, file_name};
use crate::replay::{Block, Heap, Moment, Reel};

/// A block that was freed is remembered if it outlived a whole cycle, or if it had this many bytes, as a buffer may
/// have outgrown it.
const OUTGROWN_BYTES: u64 = 128 << 10;
/// A block of this many bytes counts toward a peak however briefly it lived.
const HUGE_BYTES: u64 = 8 << 20;

/// The blocks that lived to the end, or for a while.
#[derive(Default)]
pub struct Blocks(pub Vec<Block>);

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
        most.picks.blocks.retain(|block| most.parts.contains_key(&(None, block.site)));
        if most.total().bytes >= bulk::LEAST_BYTES { most } else { Summary::default() }
    }
}

fn is_new(evidence: &Evidence, block: &Block) -> bool {
    evidence.timeline.is_after_start_up(evidence.period_of_block(block))
}

pub fn summarize<'a>(blocks: impl Iterator<Item = &'a Block>) -> Summary {
    let mut summary = Summary::default();
    for block in blocks {
        summary.add_block(block.site(), block.resident_weight());
        summary.picks.blocks.push(BlockLife::of(block));
    }
    summary
}

/// What `property` says of most of the live bytes.
pub fn commonest<T: Ord>(blocks: &[&Block], property: impl Fn(&Block) -> Option<T>) -> Option<T> {
    let mut sums = BTreeMap::<_, u128>::new();
    for block in blocks.iter().filter(|block| block.freed.is_none()) {
        *sums.entry(property(block)).or_default() += u128::from(block.resident_weight());
    }
    sums.into_iter().max_by_key(|&(_, bytes)| bytes)?.0
}

pub fn name_caller(evidence: &Evidence, blocks: &[&Block], cause: &mut Cause) {
    let symbols = Symbols::new(evidence.reel);
    let caller = |block: &Block| symbols.caller(&block.native);
    cause.library = commonest(blocks, |block| Some(file_name(caller(block)?.library).into()));
    cause.function = commonest(blocks, |block| caller(block)?.function);
}
