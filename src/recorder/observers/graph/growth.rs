//! `record --holders=growth`: follows the heap's size, asks for a safe point when a graph is due, and keeps the files.

use std::io;
use std::path::PathBuf;

use super::file::GraphFile;
use super::kept::{self, Kept};
use super::schedule::{Progress, Schedule};
use super::walk::{self, Occasion};
use crate::observe::reel_file::ReelFile;
use crate::observe::spacing;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::runtime::folder::Folder;
use crate::runtime::safe_points;
use crate::vm::access::Jumps;
use crate::vm::frozen::FrozenHeap;
use crate::vm::page::PageSource;
use crate::vm::stats::{self, Counter};
use crate::wire::event::EventKind;
use crate::wire::notes::Topic;
use crate::wire::pages::Flag;

/// Samples of malloc tell how much of it is in use. At this rate they cost next to nothing.
const MALLOC_RATE: u64 = 512 << 10;
/// Graphs may take this fraction of `--max-size`, so that they leave room for events.
const ROOM_FRACTION: u64 = 2;

/// A walk is begun only with so much memory to spare: for its names and buffers; and for each object, to note that it
/// is still to be written, and for its record if the file is in memory. The list of a huge Array's references asks for
/// its own as it grows.
const FIXED_BYTES: u64 = 8 << 20;
const BYTES_PER_OBJECT: u64 = 40;

/// What the last marking has found.
#[derive(Default)]
struct Marking {
    cycle: u64,
    slot_bytes: u64,
    is_swept: bool,
}

pub struct GrowthGraphs {
    schedule: Schedule,
    /// `HEAPREEL_GRAPH_SPACING=0` has one taken after every cycle, for tests.
    is_always_due: bool,
    /// The allocations and both clocks as the reel began.
    origin: (u64, u64, u64),
    marking: Marking,
    now: Progress,
    /// It has asked for the postponed job.
    is_waiting: bool,
    kept: Vec<Kept>,
}

/// A graph that is due.
pub struct Order {
    recording: Folder,
    path: PathBuf,
    room: u64,
    /// How many bytes the process must have to spare.
    pub memory: u64,
}

/// Why a graph that was due is missing.
pub enum Obstacle {
    Ractors,
    Memory,
    Write(io::Error),
}

/// A graph in its file.
pub struct Taken {
    file: GraphFile,
    heap_bytes: u64,
}

impl Observer<ReelFile> for GrowthGraphs {
    fn wants(&self) -> Wants {
        Wants { malloc_rate: Some(MALLOC_RATE), ..Wants::HEAP }
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        let (event, vm) = (heap.event, heap.pages.still.vm);
        match event.kind {
            EventKind::Begin => {
                self.origin = (vm.allocated_objects(), event.time, event.cpu_time);
                self.schedule = Schedule::new(heap.pages.all.len() as u64 * u64::from(vm.page_size()));
            }
            EventKind::EndMark => {
                let kept = heap
                    .pages
                    .all
                    .iter()
                    .map(|page| page.count(Flag::Marked) as u64 * u64::from(page.shape().slot_size));
                self.marking = Marking { cycle: event.cycle, slot_bytes: kept.sum(), is_swept: false };
                let allocated = vm.allocated_objects().saturating_sub(self.origin.0);
                let time = event.time.saturating_sub(self.origin.1);
                self.now = Progress {
                    bytes: 0,
                    objects: vm.stats.counter(Counter::MarkedSlots),
                    allocated,
                    allocated_lately: allocated.saturating_sub(self.now.allocated),
                    segment: out.segment_number(),
                    // A graph stops all threads, so those that run side by side earn it no more time.
                    nanos: spacing::run_time(time, event.cpu_time.saturating_sub(self.origin.2)).min(time),
                };
                // A lazy sweep often ends only as the next cycle starts, too late for a safe point. So the job is asked
                // for now, while the buffers of garbage still count, and the question is put again after the sweep.
                self.count_bytes(heap);
                self.is_waiting = self.is_due();
                if self.is_waiting {
                    safe_points::request();
                }
            }
            EventKind::EndSweep if event.cycle == self.marking.cycle => {
                self.marking.is_swept = true;
                self.count_bytes(heap);
                self.schedule.note_sweep(&self.now);
            }
            _ => {}
        }
    }
}

impl GrowthGraphs {
    pub fn new() -> GrowthGraphs {
        let is_always_due = std::env::var_os("HEAPREEL_GRAPH_SPACING").is_some_and(|value| value == "0");
        let (schedule, origin, marking, now, is_waiting, kept) = Default::default();
        GrowthGraphs { schedule, is_always_due, origin, marking, now, is_waiting, kept }
    }

    fn count_bytes(&mut self, heap: &HeapEvent) {
        self.now.bytes = self.marking.slot_bytes + heap.blocks.live.values().map(|block| block.weight).sum::<u64>();
    }

    fn is_due(&self) -> bool {
        self.is_always_due || self.schedule.is_due(&self.now)
    }

    /// Whether a graph may be due once the last marking's sweep has ended. It says so once.
    pub fn take_request(&mut self) -> bool {
        std::mem::take(&mut self.is_waiting) && self.marking.cycle == stats::cycle()
    }

    /// After that sweep.
    pub fn order(&self, out: &ReelFile) -> Option<Order> {
        (self.marking.is_swept && self.marking.cycle == stats::cycle() && self.is_due()).then(|| Order {
            recording: out.recording.clone(),
            path: out.graph_path(self.marking.cycle),
            room: out.size_limit() / ROOM_FRACTION,
            memory: FIXED_BYTES + self.now.objects * BYTES_PER_OBJECT,
        })
    }

    /// Takes in what has come of an order, and how long that took.
    pub fn conclude(&mut self, outcome: Result<Taken, Obstacle>, nanos: u64, out: &mut ReelFile) {
        self.schedule.note_try(&self.now, nanos, outcome.is_ok());
        match outcome {
            Ok(taken) => self.keep(taken, out),
            Err(obstacle) => {
                let reason = match obstacle {
                    Obstacle::Ractors => "the program had started another Ractor".into(),
                    Obstacle::Memory => "the process had too little memory to spare".into(),
                    Obstacle::Write(error) => format!("they could not be written: {error}"),
                };
                out.notice(
                    Topic::GROWTH_GRAPHS,
                    &format!("some graphs of the growing heap are missing, since {reason}"),
                );
                out.flush();
            }
        }
    }

    fn keep(&mut self, Taken { file, heap_bytes }: Taken, out: &mut ReelFile) {
        let (path, file_bytes) = file.keep();
        out.add_file(path.clone(), file_bytes);
        self.kept.retain(|graph| out.has_file(&graph.path));
        self.kept.push(Kept { path, file_bytes, heap_bytes, allocated: self.now.allocated });
        while let Some(index) = kept::surplus(&self.kept, out.size_limit() / ROOM_FRACTION) {
            out.delete_file(&self.kept.remove(index).path);
        }
        out.trim();
    }
}

impl Order {
    /// Walks the heap. The recorder is not locked meanwhile.
    pub fn carry_out(self, heap: &FrozenHeap) -> Jumps<Result<Taken, Obstacle>> {
        let mut file = match GraphFile::create(self.recording, self.path, self.room) {
            Ok(file) => file,
            Err(error) => return Ok(Err(Obstacle::Write(error))),
        };
        let written = walk::write(heap, Occasion::Growth, |payload| file.chunk(payload))?;
        Ok(written.map(|heap_bytes| Taken { file, heap_bytes }).map_err(Obstacle::Write))
    }
}
