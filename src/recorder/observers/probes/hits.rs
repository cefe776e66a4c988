//! Gathers the probes' hits, and writes them into their reel.

use std::hash::BuildHasherDefault;

use crate::observe::reel_file::ReelFile;
use crate::os::collections::WordHasher;
use crate::os::{self, memory};
use crate::vm::access::Still;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::notes::Topic;
use crate::wire::probes::{Batch, Hit, Lane, Probe, ProbeSet};

/// A reel can begin a segment, and so let go of an old one, only at an event. So between two events
/// probes may fill only this fraction of `--max-size`; past it they are just counted.
const SIZE_FRACTION: u64 = 4;
const DROPPED_NOTICE: &str = "probes filled a quarter of --max-size between two GC events, so some were only \
    counted; raise --max-size, or ask for fewer with --probes and --methods";
/// Hits are written with the first one that comes this long after them.
const WRITE_INTERVAL_NANOS: u64 = 1_000_000_000;

/// A hit at this moment in the running code; `None` in heapreel's own.
#[inline]
pub fn hit_here(still: Still<'_>, probe: Probe, lane: Lane) -> Option<Hit<'_>> {
    let file = Some(still.running_file()).filter(|file| !still.vm.is_own_file(file))?;
    Some(Hit { probe, time: os::now(), lane, file, line: still.running_line(), ..Hit::default() })
}

pub struct Hits {
    pub on: ProbeSet,
    batch: Batch<BuildHasherDefault<WordHasher>>,
    /// How many bytes may be written between two events, and how many have been since the last.
    allowance: u64,
    spent: u64,
    dropped: [u64; Probe::COUNT],
    /// When hits were last written.
    written_at: u64,
}

impl Hits {
    pub fn new(on: ProbeSet, size_limit: u64) -> Hits {
        let (batch, spent, dropped, written_at) = Default::default();
        Hits { on, batch, allowance: size_limit / SIZE_FRACTION, spent, dropped, written_at }
    }

    /// Takes a hit whose time is one of [`os::now`], if its probe is on.
    #[inline]
    pub fn push(&mut self, hit: Hit, out: &mut ReelFile) {
        if !self.on.has(hit.probe) {
            return;
        }
        if self.spent + self.batch.bytes() as u64 >= self.allowance {
            self.dropped[hit.probe.index()] += 1;
            return;
        }
        self.batch.push(&hit);
        memory::check();
        if self.batch.bytes() >= SOFT_PAYLOAD || hit.time > self.written_at + WRITE_INTERVAL_NANOS {
            self.written_at = hit.time;
            self.write(out);
        }
    }

    /// Between events: hands what is gathered to the system, and makes room for it within `--max-size`.
    #[cold]
    pub fn write(&mut self, out: &mut ReelFile) {
        self.encode(out);
        out.end_event();
    }

    /// At an event, with the collector's own probes for it, which are never dropped.
    pub fn end_period(&mut self, probes: &[Probe], time: u64, out: &mut ReelFile) {
        for &probe in probes.iter().filter(|&&probe| self.on.has(probe)) {
            self.batch.push(&Hit { probe, time, ..Hit::default() });
        }
        self.encode(out);
        self.spent = 0;
    }

    fn encode(&mut self, out: &mut ReelFile) {
        if self.dropped.iter().any(|&hits| hits > 0) {
            out.notice(Topic::PROBES, DROPPED_NOTICE);
            for (probe, hits) in Probe::all().zip(std::mem::take(&mut self.dropped)).filter(|&(_, hits)| hits > 0) {
                self.batch.push_dropped(probe, hits);
            }
        }
        let first_time = out.since_begin(self.batch.first_time().unwrap_or(0));
        out.encode(Tag::PROBES, |payload| self.batch.encode(payload, self.on, first_time));
        self.spent += self.batch.bytes() as u64;
        self.batch.clear();
    }
}
