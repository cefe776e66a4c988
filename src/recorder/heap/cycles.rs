//! Follows the collector's cycles: times their pauses, reads their events, and sums each one up.

use crate::os;
use crate::vm::access::Still;
use crate::vm::page_list::Pages;
use crate::vm::proof;
use crate::vm::stats::{self, Counter};
use crate::wire::event::{Event, EventKind, InfoValue, MallocCount, Pause};

#[derive(Clone, Copy)]
pub struct Clocks {
    wall: u64,
    cpu: u64,
}

impl Clocks {
    pub fn now() -> Clocks {
        Clocks { wall: os::now(), cpu: os::cpu_time() }
    }

    fn open_pause(self) -> Pause {
        Pause { start: self.wall, cpu: self.cpu, ..Pause::default() }
    }
}

/// A cycle whose `start` and `end_mark` were seen. Its times are those of [`os::now`].
#[derive(Default, Clone)]
pub struct CycleSummary {
    pub number: u64,
    pub major: bool,
    /// As `GC.latest_gc_info(:gc_by)` has it.
    pub reason: String,
    /// The program's code that set it off; empty if there was none.
    pub path: String,
    pub line: u32,
    pub start: u64,
    pub end: u64,
    /// The nanoseconds of its pauses, without the recorder's part.
    pub paused: u64,
    /// Whether its `end_sweep` was seen too.
    pub is_whole: bool,
    is_marked: bool,
}

/// What the last marking that was seen turned out to be.
#[derive(Default, Clone, Copy)]
struct Marking {
    cycle: u64,
    major: bool,
    compacting: bool,
}

/// A reading of `major_gc_count` while no marking was under way.
#[derive(Default)]
struct MajorCount {
    count: u64,
    /// The first cycle that it does not include.
    next_cycle: u64,
}

#[derive(Default)]
pub struct Cycles {
    /// The pause under way. Its `cpu` is the clock's reading until it ends.
    pause: Option<Pause>,
    /// The VM's count of malloc'ed bytes at the last ENTER.
    malloc_at_entry: u64,
    /// Counts ENTERs, and so tells one pause from another.
    pub pause_number: u64,
    /// The last cycle whose START was seen.
    pub started: u64,
    majors: MajorCount,
    marking: Marking,
    open: Option<CycleSummary>,
}

impl Cycles {
    /// An ENTER outside a cycle becomes a pause only if a START follows.
    pub fn enter(&mut self, still: Still, is_idle: bool) {
        self.pause_number += 1;
        self.malloc_at_entry = still.vm.stats.counter(Counter::OldMalloc);
        self.pause = (!is_idle).then(|| Clocks::now().open_pause());
    }

    /// Gives the pause that has ended.
    pub fn exit(&mut self, still: Still) -> Option<Pause> {
        let (open, now) = (self.pause.take()?, Clocks::now());
        let pause = Pause {
            cycle: stats::cycle(),
            length: now.wall - open.start,
            cpu: now.cpu.saturating_sub(open.cpu),
            malloc: MallocCount { at_entry: self.malloc_at_entry, at_exit: still.vm.stats.counter(Counter::OldMalloc) },
            ..open
        };
        if let Some(summary) = self.open.as_mut().filter(|summary| summary.number == pause.cycle) {
            (summary.start, summary.end) = (summary.start.min(pause.start), now.wall);
            summary.paused += pause.length.saturating_sub(pause.own);
        }
        Some(pause)
    }

    /// Counts the time since `began` as the recorder's own in the pause under way.
    pub fn count_own_time(&mut self, began: Clocks, is_start: bool) {
        let (pause, ended) = (self.pause.get_or_insert(began.open_pause()), Clocks::now());
        pause.own += ended.wall - began.wall;
        pause.own_cpu += ended.cpu.saturating_sub(began.cpu);
        if is_start {
            pause.own_cpu_at_start = pause.own_cpu;
        }
    }

    /// The summary of the last cycle, once: if its `end_sweep` was seen, or if it `is_over` all the same.
    pub fn take_summary(&mut self, is_over: bool) -> Option<CycleSummary> {
        self.open.take_if(|summary| is_over || summary.is_whole).filter(|summary| summary.is_marked)
    }

    /// Reads all of an event but its slots. Its `time` is one of [`os::now`].
    pub fn read_event(&mut self, pages: Pages, kind: EventKind, at: Clocks) -> Event {
        let (still, cycle) = (pages.still, stats::cycle());
        let (path, line) = if kind == EventKind::Start { still.program_line() } else { Default::default() };
        let Marking { major, compacting, .. } = self.judge(pages, kind, cycle);
        let event = Event {
            sequence: 0,
            kind,
            cycle,
            time: at.wall,
            cpu_time: at.cpu,
            rss: os::rss().unwrap_or(0),
            major,
            compacting,
            partial: pages.partial,
            stats: still.vm.stats.values().collect(),
            info: still.vm.stats.info().collect(),
            path: String::from_utf8_lossy(path).into_owned(),
            line,
        };
        self.sum_up(still, &event);
        event
    }

    /// `major_gc_count` tells whether a cycle is major, as `:major_by` misleads when `GC.config` forbids full
    /// marking; after a gap both must agree.
    fn judge(&mut self, pages: Pages, kind: EventKind, cycle: u64) -> Marking {
        let stats = &pages.still.vm.stats;
        let count = stats.counter(Counter::Majors);
        let next_cycle = cycle + u64::from(kind != EventKind::Start);
        let before = std::mem::replace(&mut self.majors, MajorCount { count, next_cycle });
        if !matches!(kind, EventKind::EndMark | EventKind::EndSweep) {
            return Marking::default();
        }
        if self.marking.cycle != cycle {
            let major = count > before.count && (before.next_cycle == cycle || stats.may_be_major());
            let compacting = major && kind == EventKind::EndMark && proof::is_compacting(pages);
            self.marking = Marking { cycle, major, compacting };
        }
        self.marking
    }

    fn sum_up(&mut self, still: Still, event: &Event) {
        let open = self.open.as_mut().filter(|summary| summary.number == event.cycle);
        match (event.kind, open) {
            (EventKind::Start, _) => {
                let cause = still.vm.stats.info_names.iter().zip(&event.info).find(|(name, _)| *name == "gc_by");
                self.open = Some(CycleSummary {
                    number: event.cycle,
                    reason: if let Some((_, InfoValue::Symbol(name))) = cause { name } else { "unknown" }.into(),
                    path: event.path.clone(),
                    line: event.line,
                    start: event.time,
                    end: event.time,
                    ..CycleSummary::default()
                });
            }
            (EventKind::EndMark, Some(summary)) => (summary.is_marked, summary.major) = (true, event.major),
            (EventKind::EndSweep, Some(summary)) => summary.is_whole = true,
            _ => {}
        }
    }
}
