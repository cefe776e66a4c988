//! What the verdict says of memory that grew outside the object slots.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ledger::final_gc_remedy;
use super::malloc::{line, native_code, reached_from};
use super::words::{grew, listed};
use crate::analysis::Report;
use crate::analysis::ledger::{LedgerRead, Part};
use crate::analysis::malloc::{Estimates, Malloc, MallocRow};
use crate::analysis::memory::{Memory, NOTABLE_BYTES};
use crate::reel::text::{counted, size};
use crate::replay::Reel;

/// A part is named if it has one in this many of the bytes that RSS grew by.
const NAMED_ONE_IN: i64 = 10;
/// A line or a library is named if it has one in this many of the bytes that malloc's use grew by. It rejects
/// the largest of many small ones.
const BLAMED_ONE_IN: i64 = 4;
/// Growth in a library is put down to one line, or one function of it, if that has so many tenths of it.
const SOLE_TENTHS: i64 = 8;

pub(super) struct Growth {
    pub text: String,
    /// The part that grew most, if the reel has a ledger.
    pub largest: Option<Part>,
}

/// `None` unless memory outside the slots grew notably since start-up, and by more than the slots did.
pub(super) fn outside_slots(reel: &Reel, report: &Report) -> Option<Growth> {
    let memory = report.memory.as_ref()?;
    if let Some(growth) = with_ended_threads(memory) {
        return Some(growth);
    }
    let growth = &memory.growth;
    if growth.rest < (NOTABLE_BYTES as i64).max(growth.slots) || growth.rss < NOTABLE_BYTES as i64 {
        return None;
    }
    let (lead, course) = match growth.rest_keeps_growing {
        Some(true) => ("keeps growing", ""),
        Some(false) => ("grew", ", though not steadily"),
        None => ("grew", ""),
    };
    let (from_cycle, rss) = (growth.from_cycle, grew(growth.rss));
    let opening = format!("Memory {lead} outside the object slots{course}: since cycle {from_cycle} RSS {rss}");
    let Some(grown) = GrownParts::of(memory) else {
        let text = format!(
            "{opening}, and the part outside the slots {}. That part holds the contents of large strings, arrays and hashes, and whatever else uses malloc.{}",
            grew(growth.rest),
            report.malloc.as_ref().map(|malloc| format!(" {}", blame(malloc, growth.rest))).unwrap_or_default(),
        );
        return Some(Growth { text, largest: None });
    };
    let is_same_stretch = grown.start.cycle == from_cycle && grown.end.moment + 1 == reel.moments.len();
    let stretch = match is_same_stretch {
        true => "The growth is in".into(),
        false => format!("From cycle {} to {}, the growth is in", grown.start.cycle, grown.end.cycle),
    };
    let mut sentences = vec![format!("{opening}."), format!("{stretch} {}.", grown.listed())];
    sentences.extend(grown.parts.iter().filter_map(|&(part, bytes)| advice(reel, report, &grown.end, part, bytes)));
    Some(Growth { text: sentences.join(" "), largest: Some(grown.parts[0].0) })
}

/// Ruby ends all threads before the last read, which then says nothing true of a process that grew by them.
fn with_ended_threads(memory: &Memory) -> Option<Growth> {
    let (start, peak, end) = (memory.reads.start_ledger?, memory.reads.peak_ledger?, memory.reads.ledger?);
    let rss = peak.rss as i64 - start.rss as i64;
    if rss < NOTABLE_BYTES as i64 || peak.growth_since(&end, Part::Stacks)? < rss / NAMED_ONE_IN {
        return None;
    }
    let grown = GrownParts::between(start, peak, rss)?;
    let text = format!(
        "Memory grew with threads or fibers: from cycle {} to {} RSS {}, in {}. Their stacks are gone by the last read, as those of all threads are once Ruby exits.",
        start.cycle,
        peak.cycle,
        grew(rss),
        grown.listed(),
    );
    Some(Growth { text, largest: Some(Part::Stacks) })
}

/// The parts that hold much of the growth between two reads, with their bytes, the largest first. Never empty.
struct GrownParts {
    start: LedgerRead,
    end: LedgerRead,
    parts: Vec<(Part, i64)>,
}

impl GrownParts {
    fn of(memory: &Memory) -> Option<GrownParts> {
        // A read that could not split malloc's memory is of no use beside one that could.
        let reads = memory.reads.ledgers.as_ref()?;
        let usable = || reads.iter().filter(|read| read.knows_malloc() || !reads.iter().any(LedgerRead::knows_malloc));
        let near = memory.reads.start_ledger?;
        let start = *usable().min_by_key(|read| (read.rss.abs_diff(near.rss), read.moment.abs_diff(near.moment)))?;
        GrownParts::between(start, *usable().next_back()?, memory.growth.rss)
    }

    /// `rss` is how much RSS grew by.
    fn between(start: LedgerRead, end: LedgerRead, rss: i64) -> Option<GrownParts> {
        let grown = Part::ALL.into_iter().filter_map(|part| Some((part, end.growth_since(&start, part)?)));
        let mut parts: Vec<_> = grown.filter(|&(_, bytes)| bytes >= rss / NAMED_ONE_IN).collect();
        parts.sort_by_key(|&(_, bytes)| Reverse(bytes));
        (!parts.is_empty()).then_some(GrownParts { start, end, parts })
    }

    fn listed(&self) -> String {
        listed(self.parts.iter().map(|&(part, bytes)| format!("{} (+{})", name(part), size(bytes as u64))))
    }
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

/// What more is known of a part that grew by `bytes`, or how to learn more.
fn advice(reel: &Reel, report: &Report, end: &LedgerRead, part: Part, bytes: i64) -> Option<String> {
    let was_sampled = reel.header.malloc_rate > 0;
    let garbage = match report.memory.as_ref()?.ends_with_garbage {
        true => format!(" Some may belong to garbage{}.", final_gc_remedy(reel)),
        false => String::new(),
    };
    match (part, &report.malloc) {
        (Part::MallocUsed, Some(malloc)) => Some(blame(malloc, bytes) + &garbage),
        (Part::MallocUsed, None) => Some(format!(
            "Blocks in use are the contents of large strings, arrays and hashes, and what C code allocates.{garbage}{}",
            if was_sampled { "" } else { " Record with --malloc to get their line and library." },
        )),
        (Part::MallocFree, malloc) => Some(format!(
            "malloc_trim(0) would return {}.{}",
            size(end.trimmable?),
            malloc.as_ref().and_then(|malloc| former_user(malloc, bytes)).unwrap_or_default(),
        )),
        (Part::Other, _) if end.knows_malloc() => Some("Other memory is mapped directly, and not by malloc.".into()),
        (Part::Other, malloc) => Some(format!(
            "The allocator could not be read, so that includes all of malloc's memory.{}",
            match malloc {
                Some(malloc) => format!(" {}", blame(malloc, bytes)),
                None if was_sampled => String::new(),
                None => " Record with --malloc to see who calls it.".into(),
            },
        )),
        _ => None,
    }
}

/// The line that once held much of what malloc now keeps, if there is one.
fn former_user(malloc: &Malloc, kept: i64) -> Option<String> {
    let freed = |row: &MallocRow| row.estimates.most_bytes.saturating_sub(row.estimates.live_bytes);
    let row = malloc.rows.iter().max_by_key(|row| freed(row))?;
    let (bytes, cycle, place) = (freed(row), malloc.most_cycle, line(row)? + &reached_from(row));
    (malloc.trusted != Some(false) && bytes >= (kept / BLAMED_ONE_IN) as u64)
        .then(|| format!(" About {} from {place} was live at cycle {cycle}, and has been freed.", size(bytes)))
}

/// Who allocated the blocks by which malloc's use grew.
fn blame(malloc: &Malloc, grown: i64) -> String {
    if malloc.trusted == Some(false) {
        return "The samples of malloc cannot be trusted, as they claim more than is in use.".into();
    }
    let library = malloc.libraries.iter().max_by_key(|library| library.estimates.growth_bytes);
    let Some(library) = library.filter(|library| library.estimates.growth_bytes >= grown / BLAMED_ONE_IN) else {
        return "The samples of malloc put that down to no one line or library.".into();
    };
    // One line may call many functions of a library, as when it parses a document.
    let mut lines = BTreeMap::new();
    for row in malloc.rows.iter().filter(|row| row.library == library.library) {
        lines.entry(line(row)).or_insert(Vec::new()).push(row);
    }
    let sums = lines.iter().map(|(line, rows)| (line, rows, rows.iter().map(|row| row.estimates).sum::<Estimates>()));
    let largest = sums.max_by_key(|(_, _, sum)| sum.growth_bytes);
    let through = library.library.name.as_deref().unwrap_or("unknown native code");
    let amount = |it: &Estimates| {
        format!("About {} ({})", size(it.growth_bytes.unsigned_abs()), counted(it.live_samples, "live sample"))
    };
    let Some((line, rows, sum)) = largest.filter(|(_, _, sum)| sum.growth_bytes >= grown / BLAMED_ONE_IN) else {
        return format!(
            "{} of the growth since start-up were allocated through {through}, at many lines.",
            amount(&library.estimates)
        );
    };
    let main = rows.iter().max_by_key(|row| row.estimates.growth_bytes);
    let sole = main.filter(|row| row.estimates.growth_bytes / SOLE_TENTHS >= sum.growth_bytes / 10);
    let from = main.map(|row| reached_from(row)).unwrap_or_default();
    let code = sole.filter(|row| row.function.is_some()).and_then(|row| native_code(row));
    format!(
        "{} of the growth since start-up were allocated {}, by {}{}.",
        amount(&sum),
        line.as_ref().map_or("with no Ruby stack, as on a native thread".into(), |line| format!("at {line}{from}")),
        code.as_deref().unwrap_or(through),
        sole.and_then(|row| row.owner.as_ref()).map(|class| format!(", for {class} objects")).unwrap_or_default(),
    )
}
