//! The heart of a reel: turns the heap at each event into chunks.

use crate::heap::classes::ClassTable;
use crate::heap::mirror::{Mirror, Pins, Plan, Slots};
use crate::heap::tables::Epoch;
use crate::observe::reel_file::ReelFile;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::os::exec::Exec;
use crate::runtime::hook_table;
use crate::vm::access::Still;
use crate::vm::page_list::Relocation;
use crate::vm::stats::Counter;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::event::{Event, EventKind, Pause};
use crate::wire::notes::Topic;
use crate::wire::pages::Moves;

/// Pauses are written with the next event, or when there are this many.
const MOST_PAUSES: usize = 4096;

/// It must be the last of a reel's observers, since an event's chunk closes what the others wrote for it.
#[derive(Default)]
pub struct ReelWriter {
    mirror: Mirror,
    /// That of the mirror; `None` before the first event.
    epoch: Option<Epoch>,
    /// The last event was `end_mark`, so by the next a sweep has ended, whether or not its event is seen.
    is_sweeping: bool,
    /// The revision of the class table that the current segment has all kinds of.
    kinds_written: u64,
    sequence: u64,
    pauses: Vec<Pause>,
    /// The pause of the last event, if that was a `start` that saw every page.
    read_in: Option<u64>,
}

impl Observer<ReelFile> for ReelWriter {
    fn wants(&self) -> Wants {
        Wants::HEAP
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        let (pages, kind) = (heap.pages, heap.event.kind);
        self.write_pauses(out);
        let plan = self.plan(heap, out);
        let classes = &mut heap.tables.classes;
        let mut classify = |head| classes.classify(&pages, head);
        self.mirror.scan(pages.all, plan, &mut classify, out);
        if plan.slots == Slots::Unclaimed && self.mirror.objects() != pages.still.vm.stats.counter(Counter::LiveSlots) {
            self.mirror.scan(pages.all, Plan { sweep: false, slots: Slots::All, ..plan }, &mut classify, out);
        }
        let event = Event { sequence: self.sequence, time: out.since_begin(heap.event.time), ..heap.event.clone() };
        self.sequence += 1;
        self.write_event(&event, classes, out);

        if out.is_full() && !pages.partial && kind != EventKind::Finish {
            out.next_segment();
            out.chunk(Tag::RESET, &[]);
            self.mirror.restate(pages.all, |head| classes.classify(&pages, head), out);
            self.kinds_written = 0;
            self.write_event(&event, classes, out);
        }
    }

    fn pause(&mut self, pause: &Pause, out: &mut ReelFile) {
        self.pauses.push(Pause { start: out.since_begin(pause.start), ..*pause });
        if self.pauses.len() >= MOST_PAUSES {
            self.write_pauses(out);
        }
    }

    fn exec(&mut self, _: Still, _: Exec, out: &mut ReelFile) {
        self.write_pauses(out);
        out.flush();
    }

    fn compaction(&mut self, relocation: &Relocation, out: &mut ReelFile) {
        let mut moves = Moves::default();
        self.mirror.follow_moves(|from| {
            let to = relocation.new_address(from);
            if from != to {
                moves.push(from, to);
            }
            if moves.payload.len() >= SOFT_PAYLOAD {
                out.chunk(Tag::MOVES, &moves.payload);
                moves.clear();
            }
            from != to
        });
        out.chunk(Tag::MOVES, &moves.payload);
    }
}

impl ReelWriter {
    /// Writes what has happened to the heap as a whole since the last event, and says what the scan must do.
    fn plan(&mut self, heap: &HeapEvent, out: &mut ReelFile) -> Plan {
        let (event, partial, epoch) = (heap.event, heap.pages.partial, heap.tables.epoch());
        let is_gap = self.epoch.replace(epoch) != Some(epoch);
        let sweep = std::mem::replace(&mut self.is_sweeping, event.kind == EventKind::EndMark) && !is_gap;
        if is_gap {
            if self.sequence > 0 {
                out.notice(Topic::GAP, hook_table::gap_reason());
            }
            self.mirror.forget();
            out.chunk(Tag::RESET, &[]);
        } else if sweep {
            out.chunk(Tag::SWEEP, &[]);
        }
        let read_in =
            std::mem::replace(&mut self.read_in, heap.pause.filter(|_| !partial && event.kind == EventKind::Start));
        Plan {
            sweep,
            slots: match event.kind {
                EventKind::EndMark if !is_gap && read_in == heap.pause => Slots::None,
                EventKind::Start | EventKind::EndSweep if !partial => Slots::Unclaimed,
                _ => Slots::All,
            },
            marks: event.kind == EventKind::EndMark,
            pins: match event.kind {
                EventKind::EndMark if event.compacting => Pins::Read,
                EventKind::EndSweep => Pins::Keep,
                _ => Pins::Clear,
            },
        }
    }

    /// Any observer may have added kinds to the table, so each reel keeps its own place in it.
    fn write_event(&mut self, event: &Event, classes: &ClassTable, out: &mut ReelFile) {
        out.records(Tag::KINDS, classes.changed_since(self.kinds_written), |payload, kind| kind.encode(payload));
        self.kinds_written = classes.revision();
        out.encode(Tag::EVENT, |payload| event.encode(payload));
        out.end_event();
    }

    fn write_pauses(&mut self, out: &mut ReelFile) {
        if !self.pauses.is_empty() {
            out.encode(Tag::PAUSES, |payload| Pause::encode_all(payload, &self.pauses));
            out.encode(Tag::MALLOC_COUNTS, |payload| self.pauses.iter().for_each(|pause| pause.malloc.encode(payload)));
            self.pauses.clear();
        }
    }
}
