//! One order to record this process into one recording. It makes a reel at each start, and in each forked child.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::control_file::{Change, ControlFile};
use crate::observe::reel_file::{Archive, Limits, ReelFile};
use crate::observe::{Observer, OpenReel, Wants};
use crate::observers::blocks::Blocks;
use crate::observers::graph::GrowthGraphs;
use crate::observers::ledger::Ledger;
use crate::observers::probes::Probes;
use crate::observers::process::Process;
use crate::observers::reel_writer::ReelWriter;
use crate::observers::sites::Sites;
use crate::observers::verbose::Verbose;
use crate::os;
use crate::runtime::folder::Folder;
use crate::runtime::{faults, hook_table};
use crate::vm::Vm;
use crate::wire::control::State;
use crate::wire::header::Header;
use crate::wire::probes::ProbeSet;
use crate::wire::settings::Settings;

/// The largest segment of changes. It bounds what one damaged chunk can cost.
const SEGMENT_BYTES: u64 = 64 << 20;
/// The segment that a process is writing cannot be deleted, so `--max-total-size` must hold those of many processes.
const SEGMENTS_IN_RECORDING: u64 = 64;
/// Exit handlers that allocate more than this, after heapreel's has run, are the program's real work.
const LATE_WORK_OBJECTS: u64 = 1000;

/// The work that must come just before a reel's `finish`, and that needs Ruby code.
#[derive(Clone, Copy)]
pub struct Ending {
    /// A full collection is always part of it.
    pub holders: bool,
}

/// The session's side of the reel that it is recording.
struct Current {
    ending: Option<Ending>,
    /// How many objects had been allocated when the ending was last done.
    ended_at: Option<u64>,
    has_graph: bool,
}

pub struct Session {
    /// The number by which Ruby knows it.
    pub id: u64,
    /// Who has asked for it: `heapreel record`, `Heapreel.record` or gc_tracer. Each can have one at a time.
    /// Those of `heapreel attach` have no slot.
    pub slot: Option<u64>,
    pub control: ControlFile,
    /// A thread is doing the [`Ending`], or the process is ending. Meanwhile the session takes no request.
    pub is_ending: bool,
    /// The id of the latest reel in this process.
    pub last_reel: Option<String>,
    folder: Folder,
    /// What it was opened with. A start can add to that.
    settings: Settings,
    /// What it should be recording; `None` while it is paused.
    wanted: Option<Settings>,
    current: Option<Current>,
    /// It could not write, and records no more in this process.
    has_failed: bool,
    archive: Archive,
}

impl Session {
    pub fn new_id() -> u64 {
        static LAST: AtomicU64 = AtomicU64::new(0);
        LAST.fetch_add(1, Relaxed) + 1
    }

    pub fn new(id: u64, slot: Option<u64>, folder: Folder, settings: Settings) -> Session {
        let (control, wanted) = (ControlFile::new(folder.clone()), Some(settings.clone()));
        let (is_ending, last_reel, current, has_failed, archive) = Default::default();
        let mut session =
            Session { id, slot, control, is_ending, last_reel, folder, settings, wanted, current, has_failed, archive };
        // Only where the requests so far have ended up matters to a new process.
        while session.take_request() {}
        session
    }

    /// Takes in the next request that starts or stops it, and tells whether there was one.
    pub fn take_request(&mut self) -> bool {
        if self.is_abandoned() {
            // Nobody waits for a last collection or a graph, so the program is spared them.
            self.current.iter_mut().for_each(|current| current.ending = None);
            return self.wanted.take().is_some();
        }
        let Some(change) = self.control.next_change(self.wanted.is_some()) else { return false };
        self.wanted = match change {
            Change::Start(line) => Some(self.settings.clone().with_line(&line)),
            Change::Stop => None,
        };
        true
    }

    /// Whether it is that of a `heapreel attach` which has gone.
    fn is_abandoned(&self) -> bool {
        self.folder.attached().is_some_and(|server| !server.is_linked())
    }

    /// Whether the next safe point has something to do for it.
    pub fn has_news(&mut self) -> bool {
        self.is_abandoned() || self.control.has_news()
    }

    /// Whether it is that of a `heapreel attach`, and has made its reel.
    pub fn is_spent(&self) -> bool {
        self.folder.attached().is_some() && !self.is_recording() && !self.should_record()
    }

    /// Whether it should have a reel open, and can.
    pub fn should_record(&self) -> bool {
        self.wanted.is_some() && !self.has_failed && hook_table::ban().is_none()
    }

    pub fn takes_graphs_on_growth(&self) -> bool {
        self.wanted.as_ref().is_some_and(|settings| settings.holders_on_growth)
    }

    pub fn is_recording(&self) -> bool {
        self.current.is_some()
    }

    pub fn is_due(&self) -> bool {
        self.should_record() && !self.is_recording()
    }

    /// What the reel that is due will want, so that its hooks are on before it begins. In a forked child they
    /// then stay as they are.
    pub fn due_wants(&self) -> Wants {
        let observers = self.wanted.iter().filter(|_| self.is_due()).flat_map(|settings| reel_observers(settings, 0));
        observers.map(|observer| observer.wants()).fold(Wants::default(), Wants::and)
    }

    pub fn answer(&mut self) {
        self.control.answer(match self.current {
            Some(_) => State::Recording,
            None if self.has_failed || hook_table::ban().is_some() => State::Off,
            None => State::Paused,
        });
    }

    /// The process is ending, so the session makes no other reel and answers no more.
    pub fn leave(&mut self) {
        (self.wanted, self.is_ending) = (None, true);
        self.control.leave();
    }

    /// What is left to do before its reel finishes.
    pub fn ending(&self, vm: &Vm) -> Option<Ending> {
        let is_done = |at: u64| vm.allocated_objects().saturating_sub(at) < LATE_WORK_OBJECTS;
        self.current.as_ref().filter(|current| !current.ended_at.is_some_and(is_done))?.ending
    }

    pub fn note_ending_done(&mut self, vm: &Vm) {
        self.is_ending = false;
        self.current.iter_mut().for_each(|current| current.ended_at = Some(vm.allocated_objects()));
    }

    pub fn note_graph(&mut self) {
        self.current.iter_mut().for_each(|current| current.has_graph = true);
    }

    /// Whether its reel was asked to have a graph, and has none.
    pub fn lacks_graph(&self) -> bool {
        self.current.as_ref().is_some_and(|current| !current.has_graph && current.ending.is_some_and(|it| it.holders))
    }

    /// Its `begin` must follow at once.
    pub fn open_reel(&mut self, vm: &Vm) -> Option<OpenReel> {
        let settings = self.wanted.clone()?;
        let (pid, parent_pid) = self.control.process_ids();
        let header = Header {
            pid,
            parent_pid,
            ruby: vm.version.to_string(),
            command: vm.command.clone(),
            started_at: os::epoch_time(),
            page_size: vm.page_size(),
            site_rate: settings.sites.unwrap_or(0),
            stat_keys: vm.stats.stat_names.clone(),
            info_keys: vm.stats.info_names.clone(),
            malloc_rate: settings.malloc.unwrap_or(0),
            final_gc: settings.final_gc,
            holders: settings.holders,
            holders_on_growth: settings.holders_on_growth,
            jruby: String::new(),
            attached: self.folder.attached().is_some(),
            gc_variables: Some(vm.gc_variables.clone()),
        };
        let (observers, total) = (reel_observers(&settings, header.started_at), settings.size_limit());
        let asked = std::env::var("HEAPREEL_SEGMENT_BYTES").ok().and_then(|bytes| bytes.parse().ok());
        let of_recording = settings.total_size_limit();
        let segment = (total / 16).min(of_recording.map_or(u64::MAX, |bytes| bytes / SEGMENTS_IN_RECORDING));
        let limits = Limits { total, of_recording, segment: asked.unwrap_or(segment.clamp(1, SEGMENT_BYTES)) };
        let created = ReelFile::create(self.folder.clone(), header, limits, std::mem::take(&mut self.archive));
        let file = created.inspect_err(|error| self.fail(error)).ok()?;
        let ending = (settings.final_gc || settings.holders).then_some(Ending { holders: settings.holders });
        (self.current, self.last_reel) =
            (Some(Current { ending, ended_at: None, has_graph: false }), Some(file.reel_id()));
        Some(OpenReel { session: self.id, file, observers })
    }

    pub fn close_reel(&mut self, reel: OpenReel) {
        let (archive, failure) = reel.file.close();
        (self.archive, self.current, self.is_ending) = (archive, None, false);
        failure.inspect(|error| self.fail(error));
    }

    fn fail(&mut self, error: &io::Error) {
        self.has_failed = true;
        self.folder.say(&faults::recording_stops(&format!("cannot write to {}: {error}", self.folder.name())));
    }

    /// The parent's reel is abandoned. The child's own comes at the next safe point.
    pub fn forked(&mut self) {
        (self.current, self.last_reel, self.archive, self.is_ending) = Default::default();
        self.control.forked();
    }
}

/// What makes up a reel of these settings. `seed` is for sampling.
fn reel_observers(settings: &Settings, seed: u64) -> Vec<Box<dyn Observer<ReelFile>>> {
    let mut observers: Vec<Box<dyn Observer<ReelFile>>> = Vec::new();
    if settings.verbose {
        observers.push(Box::<Verbose>::default());
    }
    if settings.probes != ProbeSet::default() {
        observers.push(Box::new(Probes::new(settings)));
    }
    if let Some(rate) = settings.sites {
        observers.push(Box::new(Sites::new(rate, seed)));
    }
    if let Some(rate) = settings.malloc {
        observers.push(Box::new(Blocks::new(rate)));
    }
    if settings.holders_on_growth {
        observers.push(Box::new(GrowthGraphs::new()));
    }
    observers.push(Box::<Process>::default());
    observers.push(Box::new(Ledger::new(settings.malloc.is_some())));
    observers.push(Box::<ReelWriter>::default());
    observers
}
