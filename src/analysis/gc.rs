//! The GC profile: a row for each cycle, and the pauses.

use serde::Serialize;

use super::histogram::Histogram;
use super::{milliseconds, seconds, share};
use crate::reel::wire::event::{Event, EventKind, InfoValue, Pause};
use crate::replay::{Heap, Reel, Set};

#[derive(Debug, Serialize)]
pub struct GcProfile {
    /// The cycles whose marking was recorded.
    pub count: u64,
    pub minor: u64,
    pub major: u64,
    /// CPU time in the collector, without the recorder's.
    pub time_ms: f64,
    /// The recorder's CPU time inside the collector's pauses.
    pub recorder_ms: f64,
    /// The part of `recorder_ms` spent at `start`, which `GC.stat(:time)` leaves out from Ruby 3.3 on.
    pub recorder_at_start_ms: f64,
    /// The growth of `GC.stat(:time)`.
    pub vm_time_ms: Option<u64>,
    /// The process's CPU time, without `recorder_ms`.
    pub cpu_ms: f64,
    /// `time_ms` of `cpu_ms`.
    pub percent: f64,
    pub pauses: Pauses,
    pub cycles: Vec<CycleRow>,
}

/// On the wall clock, without the recorder's time.
#[derive(Debug, Serialize)]
pub struct Pauses {
    pub count: u64,
    pub total_ms: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub longest_ms: f64,
    pub longest_cycle: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub struct CycleRow {
    /// Counts the rows from 1.
    pub index: u64,
    pub cycle: u64,
    /// CPU seconds from the first event to the cycle's start.
    pub invoke_time_s: f64,
    /// The bytes of the slots whose objects survived.
    pub use_size: u64,
    pub total_size: u64,
    /// Slots, free or not.
    pub total_objects: u64,
    pub time_ms: f64,
    pub recorder_ms: f64,
    pub major: bool,
    pub compacting: bool,
    /// `:gc_by` of `GC.latest_gc_info`.
    pub reason: Option<String>,
    pub major_by: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The objects that survived. A minor cycle keeps all the old ones.
    pub marked: u64,
    pub freed: u64,
    pub pauses: u64,
    pub longest_pause_ms: f64,
    #[serde(skip)]
    cpu: u64,
    #[serde(skip)]
    own_cpu: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LongestPause {
    wall: u64,
    cycle: u64,
}

/// A pause is reported at the event after it, so its cycle's row is among the last this many.
const RECENT_ROWS: usize = 4;

pub(super) struct Pass<'a> {
    reel: &'a Reel,
    first: Option<Event>,
    last: Event,
    rows: Vec<CycleRow>,
    /// The cycle that has started and not finished its marking.
    open: Option<CycleRow>,
    lengths: Histogram<7>,
    longest: Option<LongestPause>,
    wall: u64,
    cpu: u64,
    own_cpu: u64,
    own_cpu_at_start: u64,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        Pass {
            reel,
            first: None,
            last: Event::default(),
            rows: Vec::new(),
            open: None,
            lengths: Histogram::default(),
            longest: None,
            wall: 0,
            cpu: 0,
            own_cpu: 0,
            own_cpu_at_start: 0,
        }
    }

    pub fn observe(&mut self, heap: &Heap) {
        let event = &heap.event;
        let began = self.first.get_or_insert_with(|| event.clone()).cpu_time;
        // The pauses that come with the first event lie before the time that the profile covers.
        heap.pauses.iter().filter(|_| heap.index > 0).for_each(|pause| self.pause(pause));
        let started = || CycleRow {
            cycle: event.cycle,
            invoke_time_s: seconds(event.cpu_time.saturating_sub(began)),
            file: (!event.path.is_empty()).then(|| event.path.clone()),
            line: (!event.path.is_empty()).then_some(event.line),
            ..CycleRow::default()
        };
        match event.kind {
            EventKind::Start => self.open = Some(started()),
            EventKind::EndMark => {
                let row = self.open.take().filter(|row| row.cycle == event.cycle).unwrap_or_else(started);
                let (freed, bytes) = (heap.count(Set::Garbage), heap.slot_bytes());
                self.rows.push(CycleRow {
                    index: self.rows.len() as u64 + 1,
                    use_size: bytes.live,
                    total_size: bytes.total,
                    total_objects: heap.slots(),
                    major: event.major,
                    compacting: event.compacting,
                    reason: self.symbol(event, "gc_by"),
                    major_by: self.symbol(event, "major_by").filter(|_| event.major),
                    marked: heap.count(Set::Objects) - freed,
                    freed,
                    ..row
                });
            }
            _ => {}
        }
        if heap.index + 1 == self.reel.moments.len() {
            self.last = event.clone();
        }
    }

    fn symbol(&self, event: &Event, key: &str) -> Option<String> {
        match event.info.get(self.reel.header.info_index(key)?)? {
            InfoValue::Symbol(name) => Some(name.clone()),
            _ => None,
        }
    }

    fn pause(&mut self, pause: &Pause) {
        let (wall, cpu) = (pause.length.saturating_sub(pause.own), pause.cpu.saturating_sub(pause.own_cpu));
        self.lengths.add(wall);
        self.longest = self.longest.max(Some(LongestPause { wall, cycle: pause.cycle }));
        self.wall = self.wall.saturating_add(wall);
        self.cpu = self.cpu.saturating_add(cpu);
        self.own_cpu = self.own_cpu.saturating_add(pause.own_cpu);
        self.own_cpu_at_start = self.own_cpu_at_start.saturating_add(pause.own_cpu_at_start);
        let mut recent = self.open.iter_mut().chain(self.rows.iter_mut().rev().take(RECENT_ROWS));
        if let Some(row) = recent.find(|row| row.cycle == pause.cycle) {
            row.cpu = row.cpu.saturating_add(cpu);
            row.own_cpu = row.own_cpu.saturating_add(pause.own_cpu);
            (row.time_ms, row.recorder_ms) = (milliseconds(row.cpu), milliseconds(row.own_cpu));
            row.pauses += 1;
            row.longest_pause_ms = row.longest_pause_ms.max(milliseconds(wall));
        }
    }

    pub fn finish(self) -> Option<GcProfile> {
        let first = self.first.filter(|_| !self.reel.is_import())?;
        let vm_time = |event: &Event| event.stats.get(self.reel.header.stat_index("time")?).copied();
        let cpu = self.last.cpu_time.saturating_sub(first.cpu_time).saturating_sub(self.own_cpu);
        let (count, major) = (self.rows.len() as u64, self.rows.iter().filter(|row| row.major).count() as u64);
        let percentile = |percent| milliseconds(self.lengths.percentile(percent).unwrap_or(0));
        Some(GcProfile {
            count,
            minor: count - major,
            major,
            time_ms: milliseconds(self.cpu),
            recorder_ms: milliseconds(self.own_cpu),
            recorder_at_start_ms: milliseconds(self.own_cpu_at_start),
            vm_time_ms: vm_time(&self.last).zip(vm_time(&first)).map(|(last, first)| last.saturating_sub(first)),
            cpu_ms: milliseconds(cpu),
            percent: 100.0 * share(self.cpu, cpu),
            pauses: Pauses {
                count: self.lengths.count(),
                total_ms: milliseconds(self.wall),
                median_ms: percentile(50),
                p99_ms: percentile(99),
                longest_ms: milliseconds(self.longest.map_or(0, |pause| pause.wall)),
                longest_cycle: self.longest.map(|pause| pause.cycle),
            },
            cycles: self.rows,
        })
    }
}
