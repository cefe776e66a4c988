//! Where and when a cause can be seen. This much is known without another replay.

use std::ops::RangeInclusive;

use super::cause::{Cause, Kind, Manner, Shown};
use super::draft::Draft;
use super::evidence::Evidence;
use super::picks::{BlockLife, Picks};
use crate::analysis::ledger::{Part, allocator_name};
use crate::analysis::memory::Memory;
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::ledger::{Allocator, PageUse};
use crate::replay::{ClassId, Reel};

pub struct Extent {
    pub shown: Shown,
    /// The event that shows it as it was counted.
    pub event: usize,
    pub events: RangeInclusive<usize>,
    pub picks: Picks,
    pub head: Option<ClassId>,
    /// Its bytes when it was counted.
    pub bytes: u64,
    /// For [`Shown::Memory`], what the pages are used for in which it lies.
    pub uses: &'static [PageUse],
}

impl Extent {
    /// Takes the draft's picks. `fragmented_at` is the event at which the pages were counted.
    pub fn of(evidence: &Evidence, draft: &mut Draft, start_up_until: u64, fragmented_at: usize) -> Extent {
        let (moments, cause) = (&evidence.reel.moments, &draft.cause);
        let (last, picks) = (moments.len() - 1, std::mem::take(&mut draft.summary.picks));
        let mut first = moments.partition_point(|moment| moment.cycle < start_up_until);
        let of_objects = (picks.listed.as_ref().map(|(event, _)| *event))
            .or(picks.cohorts.iter().map(|cohort| cohort.event).max())
            .or((!picks.owners.is_empty()).then_some(last));
        let (shown, event) = match (cause.kind, of_objects.filter(|_| draft.head.is_some())) {
            (Kind::Fragmentation, _) => (Shown::Pages, fragmented_at),
            (Kind::GcDisabled, _) => {
                let after = moments.partition_point(|moment| Some(moment.cycle) <= cause.first_cycle);
                let marking = (after..=last).find(|&event| moments[event].kind == EventKind::EndMark);
                first = first.min(after.saturating_sub(1));
                (Shown::Objects, marking.unwrap_or(last))
            }
            (_, Some(event)) => (Shown::Objects, event),
            (_, None) => (Shown::Nothing, last),
        };
        // What a leak gained after it was counted cannot be told from other objects.
        let events = if first < event { first } else { 0 }..=if cause.is_leak() { event } else { last };
        let bytes = (cause.bytes as f64 / (1.0 + draft.later)).round() as u64;
        let mut extent = Extent { shown, event, events, picks, head: draft.head, bytes, uses: &[] };
        if let Some(memory) = evidence.memory.filter(|_| shown == Shown::Nothing) {
            extent.place_in_memory(evidence.reel, memory, cause);
        }
        extent
    }

    /// For a cause without objects. A block's address is not recorded, so only the part of the ledger tells its pages.
    fn place_in_memory(&mut self, reel: &Reel, memory: &Memory, cause: &Cause) -> Option<()> {
        use PageUse::{Malloc, MallocFree, MallocMostlyFree, MallocUsed, Other};
        let (part, uses): (_, &[PageUse]) = match (cause.kind, cause.manner) {
            (Kind::Allocator, _) => (Part::MallocFree, &[MallocFree, MallocMostlyFree]),
            (_, Manner::Mapped) => (Part::Other, &[Other]),
            _ => (Part::MallocUsed, &[MallocUsed, MallocMostlyFree, Malloc]),
        };
        let (start, end) = memory.compared_reads().filter(|(_, end)| reel.has(Tag::RESIDENT) && end.knows_malloc())?;
        if part == Part::MallocFree && end.allocator != allocator_name(Allocator::Glibc) {
            return None;
        }
        let mut event = end.moment;
        if cause.kind == Kind::Peak {
            let bytes = bytes_by_event(reel, &self.picks.blocks);
            let reads = (0..bytes.len()).filter(|&event| reel.moments[event].has_ledger);
            let top = *bytes.iter().max()?;
            event = reads.max_by_key(|&event| bytes[event]).filter(|&event| bytes[event] > top / 2)?;
        } else if self.picks.blocks.is_empty() {
            let reads = memory.reads.ledgers.iter().flatten().filter(|read| read.moment >= start.moment);
            let grown = reads.filter_map(|read| Some((read.moment, read.growth_since(&start, part)?.max(0) as u64)));
            self.picks.sizes = grown.collect();
        }
        let mut earlier = (0..event).filter(|&earlier| reel.moments[earlier].has_ledger);
        let first = Some(start.moment).filter(|&first| first < event).or_else(|| earlier.next())?;
        (self.shown, self.event, self.events, self.uses) = (Shown::Memory, event, first..=end.moment.max(event), uses);
        Some(())
    }
}

/// The bytes of the blocks that are in use at each event.
pub fn bytes_by_event(reel: &Reel, blocks: &[BlockLife]) -> Vec<u64> {
    let moments = &reel.moments;
    let mut changes = vec![0i128; moments.len() + 1];
    for block in blocks {
        let event = |time: u64| moments.partition_point(|moment| moment.time < time);
        let born = event(block.born).min(moments.len() - 1);
        changes[born] += i128::from(block.bytes);
        changes[block.freed.map_or(moments.len(), event).max(born)] -= i128::from(block.bytes);
    }
    let add = |sum: &mut i128, change: &i128| {
        *sum += change;
        Some(u64::try_from(*sum).unwrap_or(u64::MAX))
    };
    changes[..moments.len()].iter().scan(0, add).collect()
}
