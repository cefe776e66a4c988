//! Writes what tells a process's role and the end of its start-up, and that it calls `exec`.

use crate::observe::reel_file::ReelFile;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::os::{self, exec::Exec};
use crate::vm::access::Still;
use crate::vm::stats::Counter;
use crate::wire::chunk::Tag;
use crate::wire::event::EventKind;
use crate::wire::process::{ExecRecord, ProcessRecord, Title};

/// A server titles a worker just after the fork, so the title is read in only so many cycles, and at both ends.
const TITLE_CYCLES: u32 = 8;

#[derive(Default)]
pub struct Process {
    /// The last record, and the number of the segment that has it.
    written: (ProcessRecord, u64),
    cycles: u32,
}

impl Observer<ReelFile> for Process {
    fn wants(&self) -> Wants {
        Wants { exec: true, ..Wants::HEAP }
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        let (mut record, kind) = (self.written.0, heap.event.kind);
        record.names = heap.pages.still.vm.names();
        if kind == EventKind::Begin {
            record.forked = os::is_forked();
        }
        self.cycles = self.cycles.saturating_add((kind == EventKind::Start).into());
        let is_due = !kind.in_cycle() || kind == EventKind::Start && self.cycles <= TITLE_CYCLES;
        if is_due && !matches!(record.title, Title::Worker(_)) {
            record.title = Title::parse(&os::title());
        }
        self.write(record, out);
    }

    fn exec(&mut self, still: Still, exec: Exec, out: &mut ReelFile) {
        if exec == Exec::Begins {
            self.write(ProcessRecord { names: still.vm.names(), ..self.written.0 }, out);
            let (time, allocated) = (out.since_begin(os::now()), still.vm.stats.counter(Counter::Allocated));
            let record = ExecRecord { time, allocated, rss: os::rss().unwrap_or(0) };
            out.encode(Tag::EXEC, |payload| record.encode(payload));
        } else {
            out.chunk(Tag::EXEC, &[]);
        }
        out.flush();
    }
}

impl Process {
    fn write(&mut self, record: ProcessRecord, out: &mut ReelFile) {
        let now = (record, out.segment_number());
        if std::mem::replace(&mut self.written, now) != now {
            out.encode(Tag::PROCESS, |payload| record.encode(payload));
        }
    }
}
