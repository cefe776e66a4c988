//! The ledger as text: a report's table, and a diff's.

use super::table::Text;
use super::words::signed;
use crate::analysis::diff::{LedgerChange, PartialChange};
use crate::analysis::ledger::{LedgerRead, Ledgers, Part};
use crate::analysis::memory::Memory;
use crate::reel::text::size;
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

/// A read with less than this share of the peak RSS is not passed off as the peak.
const NEAR_PEAK: f64 = 0.95;

pub fn label(part: Part) -> &'static str {
    match part {
        Part::LiveSlots => "live slots",
        Part::FreeSlots => "free slots",
        Part::MallocUsed => "malloc in use",
        Part::MallocFree => "malloc freed",
        Part::Stacks => "stacks",
        Part::Jit => "JIT code",
        Part::Files => "files",
        Part::Other => "other",
    }
}

fn meaning(part: Part) -> &'static str {
    match part {
        Part::LiveSlots => "Ruby's objects",
        Part::FreeSlots => "room for more objects",
        Part::MallocUsed => "large strings, arrays, hashes; code; C data",
        Part::MallocFree => "freed, but still resident",
        Part::Stacks => "of threads and fibers",
        Part::Jit => "machine code",
        Part::Files => "Ruby, libraries, mapped files",
        Part::Other => "all the rest",
    }
}

/// To follow a mention of garbage at the last event. It is of no help to a reel that breaks off, or to a part of one.
pub(super) fn final_gc_remedy(reel: &Reel) -> &'static str {
    if reel.last().kind == EventKind::Finish && !reel.header.final_gc { ", which --final-gc would collect" } else { "" }
}

fn known(bytes: Option<u64>) -> String {
    bytes.map_or("unknown".into(), size)
}

pub(super) fn report(text: &mut Text, reel: &Reel, memory: &Memory) {
    let Ledgers { start_ledger: Some(start), peak_ledger: Some(peak), ledger: Some(end), .. } = &memory.reads else {
        return;
    };
    text.heading("Where the resident memory is");
    let row = |name: &str, figure: &dyn Fn(&LedgerRead) -> String, growth: Option<i64>, meaning: &str| {
        // A single read tells of no growth.
        let growth =
            growth.filter(|_| start.moment != end.moment).map(|growth| signed(growth, size)).unwrap_or_default();
        [name.into(), figure(start), figure(peak), figure(end), growth, meaning.into()]
    };
    let total = |name: &str, bytes: fn(&LedgerRead) -> Option<u64>, meaning: &str| {
        let growth = bytes(end).zip(bytes(start)).map(|(end, start)| end as i64 - start as i64);
        row(name, &|read| known(bytes(read)), growth, meaning)
    };
    let part = |part| row(label(part), &|read| known(read.parts[part]), end.growth_since(start, part), meaning(part));
    let mut rows = vec![row("read at cycle", &|read| read.cycle.to_string(), None, "")];
    rows.extend(Part::ALL.map(part));
    rows.extend([
        total("RSS", |read| Some(read.rss), "the sum of these"),
        total("PSS", |read| Some(read.pss), "with shared pages split among their users"),
        total("private", |read| Some(read.private), "what no other process maps"),
        total("trimmable", |read| read.trimmable, "what malloc_trim(0) would return"),
    ]);
    let is_at_end = end.moment + 1 == reel.moments.len();
    let titles = ["<", "after start-up", "peak", if is_at_end { "end" } else { "last read" }, "growth", "<"];
    text.table(titles, rows, usize::MAX, |row| row);
    text.blank();

    let mut remarks = vec![match end.allocator {
        Some(name) => format!("The allocator is {name}; the recorder has at most {} of it.", size(end.recorder)),
        None => "The allocator is neither glibc's nor jemalloc, so its memory is in `other`.".into(),
    }];
    if end.allocator.is_some() && ![start, peak, end].iter().all(|read| read.knows_malloc()) {
        remarks.push("Where it could not be read, its memory is in `other`.".into());
    }
    if (peak.rss as f64) < NEAR_PEAK * memory.peak_rss as f64 {
        remarks.push(format!("The true peak of {} fell between two reads.", size(memory.peak_rss)));
    }
    if memory.ends_with_garbage {
        remarks.push(format!("What is live or in use includes garbage{}.", final_gc_remedy(reel)));
    }
    text.paragraph(&remarks.join(" "));
}

pub(super) fn diff(text: &mut Text, heading: &str, change: &LedgerChange) {
    text.heading(heading);
    let parts = Part::ALL.map(|part| (label(part), change.parts[part]));
    let totals =
        [("RSS", change.rss), ("PSS", change.pss), ("private", change.private), ("trimmable", change.trimmable)];
    let rows = parts.into_iter().chain(totals);
    text.table(["<", "before", "after", "change"], rows, usize::MAX, |(name, it): (&str, PartialChange)| {
        let change = it.change.map(|change| signed(change, size)).unwrap_or_default();
        [name.into(), known(it.before), known(it.after), change]
    });
}
