//! Writes the ledger: as a reel begins and finishes, and after some markings.

use crate::observe::reel_file::ReelFile;
use crate::observe::spacing::Spacing;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::resident::Reader;
use crate::vm::stats::Counter;
use crate::wire::chunk::Tag;
use crate::wire::event::EventKind;
use crate::wire::ledger::Run;
use crate::wire::notes::Topic;

/// From one read to the next the program runs at least so many times as long as a read takes.
const SPACING: u64 = 1000;
/// The same while RSS is at a new height.
const SPACING_AT_HEIGHT: u64 = 600;
/// With `--malloc` each read is a picture, and they come so many times as often.
const PICTURE_FACTOR: u64 = 8;
/// Growth by this fraction, and by this many bytes, is read at once. Such reads cost together a few times as
/// much as the last of them, which is little beside the work of growing.
const LEAP_FRACTION: u64 = 4;
const LEAP_BYTES: u64 = 16 << 20;
/// Growth by less than this fraction is no new height.
const HEIGHT_FRACTION: u64 = 32;
/// A marking that finds this fraction fewer objects than the one before ends a peak. At a new height that is read at
/// once, before the sweep.
const DROP_FRACTION: u64 = 4;

const SLOW_NOTICE: &str = "at some reads of the ledger malloc had too many free chunks to count without stalling \
    the program, so its memory is in `other` there; that many are a sign of a fragmented malloc heap";

/// A chunk of so many runs stays far below the largest payload.
const RUNS_PER_CHUNK: usize = 16 << 10;

pub struct Ledger {
    reader: Reader,
    has_pictures: bool,
    spacing: Spacing,
    /// The highest RSS at a read.
    height: u64,
    /// How many objects the last marking found.
    marked: u64,
}

impl Ledger {
    pub fn new(has_pictures: bool) -> Ledger {
        Ledger { reader: Reader::default(), has_pictures, spacing: Spacing::default(), height: 0, marked: 0 }
    }

    fn is_due(&mut self, heap: &HeapEvent) -> bool {
        let event = heap.event;
        if event.kind != EventKind::EndMark {
            return !event.kind.in_cycle();
        }
        let before = std::mem::replace(&mut self.marked, heap.pages.still.vm.stats.counter(Counter::MarkedSlots));
        let spacing = match event.rss.saturating_sub(self.height) {
            growth if growth < self.height / HEIGHT_FRACTION => SPACING,
            growth if growth >= LEAP_BYTES.max(self.height / LEAP_FRACTION) => 0,
            _ if self.marked < before - before / DROP_FRACTION => 0,
            _ => SPACING_AT_HEIGHT,
        };
        self.spacing.allows(event, spacing / if self.has_pictures { PICTURE_FACTOR } else { 1 })
    }
}

impl Observer<ReelFile> for Ledger {
    fn wants(&self) -> Wants {
        Wants::HEAP
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        if !self.is_due(heap) {
            return;
        }
        self.height = self.height.max(heap.event.rss);
        self.spacing.time(|| {
            let Some(reading) = self.reader.read(heap.pages) else { return };
            out.encode(Tag::LEDGER, |payload| reading.record.encode(payload));
            if reading.ran_out_of_time {
                out.notice(Topic::MALLOC, SLOW_NOTICE);
            }
            write_runs(out, Tag::SHARING, &self.reader.sharing_runs(&reading));
            if self.has_pictures {
                write_runs(out, Tag::RESIDENT, &self.reader.resident_runs(&reading));
            }
        });
    }
}

fn write_runs(out: &mut ReelFile, tag: Tag, runs: &[Run]) {
    runs.chunks(RUNS_PER_CHUNK).for_each(|runs| out.encode(tag, |payload| Run::encode_all(payload, runs)));
}
