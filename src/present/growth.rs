//! The verdict's opening: how much RSS grew, and into what.

use std::cmp::Reverse;

use super::words::{grew, listed};
use crate::analysis::ledger::{LedgerRead, Part};
use crate::analysis::memory::{Memory, NOTABLE_BYTES};
use crate::reel::text::size;

/// A part is named if it has one in this many of the bytes that RSS grew by.
const NAMED_ONE_IN: i64 = 10;
/// The recorder is named if it may have one in this many.
const OWN_ONE_IN: i64 = 3;
/// Less growth is not split into parts, which are known only to about this.
const LEAST_SPLIT: i64 = 2 << 20;

/// Whether memory outside the slots grew notably since start-up, and by more than the slots did.
pub(super) fn is_outside_slots(memory: &Memory) -> bool {
    let growth = &memory.growth;
    growth.rest >= (NOTABLE_BYTES as i64).max(growth.slots) && growth.rss >= NOTABLE_BYTES as i64
        || with_ended_threads(memory).is_some()
}

/// `has_start` is false if the reel begins after start-up ended.
pub(super) fn opening(memory: &Memory, has_start: bool) -> String {
    let growth = &memory.growth;
    let since = if has_start { "after start-up".into() } else { format!("after cycle {}", growth.from_cycle) };
    let opening = format!("RSS {} {since}, and peaked at {}.", grew(growth.rss), size(memory.peak_rss));
    let rest = with_ended_threads(memory).or_else(|| parts(memory).filter(|_| growth.rss >= LEAST_SPLIT));
    rest.map_or(opening.clone(), |rest| format!("{opening} {rest}"))
}

fn parts(memory: &Memory) -> Option<String> {
    let growth = &memory.growth;
    let Some((start, end)) = memory.compared_reads() else {
        return (growth.rest > 0).then(|| {
            let rest = size(growth.rest as u64);
            format!("Outside the object slots it grew by {rest}: the contents of large objects, and whatever else uses malloc.")
        });
    };
    let (rss, read) = (growth.rss, end.rss as i64 - start.rss as i64);
    let stretch = match (rss - read).abs() <= rss / NAMED_ONE_IN {
        true => "The growth is".into(),
        false if read < LEAST_SPLIT => return None,
        false => format!("Between the ledger's reads in cycles {} and {} it {},", start.cycle, end.cycle, grew(read)),
    };
    let parts = grown_parts(&start, &end)?;
    let unread =
        if end.knows_malloc() { "" } else { " The allocator could not be read, so other memory includes malloc's." };
    let shrank = growths(&start, &end).map(|(_, bytes)| bytes.min(0)).sum::<i64>();
    let own = Some(end.recorder_growth_since(&start)).filter(|&own| own > read / OWN_ONE_IN);
    let own = own
        .map(|own| format!(" Up to {} of it is the recorder's own.", size(own.min(read) as u64)))
        .unwrap_or_default();
    let others =
        if -shrank > read / NAMED_ONE_IN { format!(", while other parts {}", grew(shrank)) } else { String::new() };
    Some(format!("{stretch} in {parts}{others}.{own}{unread}"))
}

/// Ruby ends all threads before the last read, which then says nothing true of a process that grew by them.
fn with_ended_threads(memory: &Memory) -> Option<String> {
    let (start, peak, end) = (memory.reads.start_ledger?, memory.reads.peak_ledger?, memory.reads.ledger?);
    let rss = peak.rss as i64 - start.rss as i64;
    if rss < NOTABLE_BYTES as i64 || peak.growth_since(&end, Part::Stacks)? < rss / NAMED_ONE_IN {
        return None;
    }
    Some(format!(
        "Memory grew with threads or fibers: from cycle {} to {} RSS {}, in {}. Their stacks are gone by the last read, as those of all threads are once Ruby exits.",
        start.cycle,
        peak.cycle,
        grew(rss),
        grown_parts(&start, &peak)?,
    ))
}

/// Slots that have only been emptied are no growth, and no fall either.
fn growths(start: &LedgerRead, end: &LedgerRead) -> impl Iterator<Item = (Part, i64)> {
    let grown = |part| end.growth_since(start, part);
    let emptied = (-grown(Part::LiveSlots).unwrap_or(0)).min(grown(Part::FreeSlots).unwrap_or(0)).max(0);
    Part::ALL.into_iter().filter_map(move |part| match part {
        Part::LiveSlots => Some((part, grown(part)? + emptied)),
        Part::FreeSlots => Some((part, grown(part)? - emptied)),
        _ => Some((part, grown(part)?)),
    })
}

/// The parts that hold much of the growth between two reads, the largest first.
fn grown_parts(start: &LedgerRead, end: &LedgerRead) -> Option<String> {
    let least = ((end.rss as i64 - start.rss as i64) / NAMED_ONE_IN).max(1);
    let mut parts: Vec<_> = growths(start, end).filter(|&(_, bytes)| bytes >= least).collect();
    parts.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let words = parts.iter().map(|&(part, bytes)| format!("{} (+{})", name(part), size(bytes as u64)));
    (!parts.is_empty()).then(|| listed(words))
}

fn name(part: Part) -> &'static str {
    match part {
        Part::LiveSlots => "live slots",
        Part::FreeSlots => "free slots",
        Part::MallocUsed => "malloc's blocks in use",
        Part::MallocFree => "freed memory that malloc keeps resident",
        Part::Stacks => "the stacks of threads and fibers",
        Part::Jit => "JIT code",
        Part::Files => "mapped files and libraries",
        Part::Other => "other memory",
    }
}
