//! The one recorder of a process, its lock, and the guard that every entry from Ruby goes through.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::camera::Camera;
use crate::classes::Classes;
use crate::collector::Watch;
use crate::take::Take;
use crate::vm::Vm;
use crate::vm::listing::{Listing, Pages};
use crate::vm::stats::Counter;
use crate::wire::event::{Event, EventKind, Pause};
use crate::{os, tend};

pub struct Recorder {
    pub vm: &'static Vm,
    pub listing: Listing,
    pub classes: Classes,
    /// Whether `classes` has seen every marking and compaction.
    pub classes_continuity: Continuity,
    pub watch: Watch,
    pub cameras: Vec<Camera>,
    pub sinks: Vec<Box<dyn Sink>>,
}

/// What the hooks feed beside the reels.
pub trait Sink: Any + Send {
    /// Whether it needs the GC hooks even while no reel is open. Call [`tend::now`] when this changes.
    fn stands_alone(&self) -> bool {
        false
    }
    /// At `start`, `end_mark` or `end_sweep`, inside the collection.
    fn event(&mut self, _: &mut Scene) {}
    /// As a pause ends, still inside the collection. `start` is a time of [`os::now`].
    fn pause(&mut self, _: &Pause) {}
    /// While a compaction updates references: `rb_gc_location` tells where each survivor went.
    fn compaction(&mut self) {}
    /// Before each event of a camera's reel, `finish` included: the time to write what was buffered for it.
    fn flush(&mut self, _camera: u32, _: &mut Take) {}
    /// In a forked child, before anything else. Tells whether the sink goes on there.
    fn forked(&mut self) -> bool {
        true
    }
}

/// The heap at one event. It can be read only until the VM goes on.
pub struct Scene<'a> {
    pub vm: &'static Vm,
    pub pages: Pages<'a>,
    pub classes: &'a mut Classes,
    /// Its `time` is one of [`os::now`].
    pub event: &'a Event,
    /// Tells one pause from another; `None` outside a collection. The program does not run within one.
    pub pause: Option<u64>,
}

/// Tracks whether what was learnt at the last marking still holds. It does only while the markings
/// seen are consecutive and every compaction was followed.
#[derive(Debug, Default, Clone, Copy)]
pub struct Continuity {
    /// The last cycle whose marking is accounted for.
    marked: Option<u64>,
    sweep_pending: bool,
    compactions: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// Nothing from before can be trusted.
    pub gap: bool,
    /// The sweep after the last marking has ended, whether or not its event was seen.
    pub sweep: bool,
}

impl Continuity {
    pub fn step(&mut self, vm: &Vm, event: &Event) -> Step {
        let marking = matches!(event.kind, EventKind::Start | EventKind::EndMark);
        let (before, compactions) = (event.cycle - u64::from(marking), vm.keys.counter(Counter::Compactions));
        let gap = self.marked != Some(before) || self.compactions != compactions;
        let step = Step { gap, sweep: self.sweep_pending && !gap };
        let sweep_pending = event.kind == EventKind::EndMark;
        *self = Continuity { marked: Some(before + u64::from(sweep_pending)), sweep_pending, compactions };
        step
    }

    /// Tells whether the marking of the cycle that is compacting was seen, so that its moves can be followed.
    pub fn follow_compaction(&mut self, cycle: u64) -> bool {
        let seen = self.sweep_pending && self.marked == Some(cycle);
        self.compactions += u64::from(seen);
        seen
    }
}

impl Recorder {
    pub fn camera(&mut self, id: u32) -> Option<&mut Camera> {
        self.cameras.iter_mut().find(|camera| camera.id == id)
    }

    /// The reel that a camera is recording now.
    pub fn take(&mut self, camera: u32) -> Option<&mut Take> {
        self.camera(camera)?.take.as_mut()
    }

    /// The sink of this type.
    pub fn sink<T: Sink>(&mut self) -> Option<&mut T> {
        self.sinks.iter_mut().find_map(|sink| (&mut **sink as &mut dyn Any).downcast_mut())
    }

    /// Whether anything needs the GC hooks.
    pub fn is_watching(&self) -> bool {
        self.sinks.iter().any(|sink| sink.stands_alone()) || self.cameras.iter().any(|camera| camera.take.is_some())
    }
}

static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);
/// The thread that holds the lock.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);
static GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// How long to wait for another Ractor that holds the lock. Then the recorder gives up.
const PATIENCE_NANOS: u64 = 2_000_000_000;

pub fn install(vm: &'static Vm) {
    let (listing, classes_continuity, watch, cameras, sinks) = Default::default();
    if let Some(mut recorder) = lock() {
        *recorder = Some(Recorder { vm, listing, classes: Classes::new(), classes_continuity, watch, cameras, sinks });
    }
}

#[inline]
fn lock() -> Option<MutexGuard<'static, Option<Recorder>>> {
    let mut deadline = None;
    loop {
        match RECORDER.try_lock() {
            Ok(recorder) => return Some(recorder),
            Err(TryLockError::Poisoned(recorder)) => return Some(recorder.into_inner()),
            Err(TryLockError::WouldBlock) => {
                let now = os::now();
                if HOLDER.load(Relaxed) == os::pthread_self() || has_given_up() {
                    return None;
                }
                if now > *deadline.get_or_insert(now + PATIENCE_NANOS) {
                    give_up("another thread does not let go of the recorder");
                }
                std::thread::yield_now();
            }
        }
    }
}

/// Runs `work` on the locked recorder. It must not allocate through Ruby, raise or collect.
/// `None` if there is no recorder, or it has given up.
#[inline]
pub fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if has_given_up() {
        return None;
    }
    let mut recorder = lock()?;
    let recorder = recorder.as_mut()?;
    HOLDER.store(os::pthread_self(), Relaxed);
    if FORKED.load(Relaxed) {
        FORKED.store(false, Relaxed);
        recorder.cameras.iter_mut().for_each(Camera::forked);
        recorder.sinks.retain_mut(|sink| sink.forked());
    }
    let result = work(recorder);
    HOLDER.store(0, Relaxed);
    Some(result)
}

/// In a forked child, where only calls that are safe in a signal handler are allowed.
pub fn note_fork() {
    FORKED.store(true, Relaxed);
    // The thread that held the lock does not exist here, and left the recorder half changed.
    if matches!(RECORDER.try_lock(), Err(TryLockError::WouldBlock)) {
        GIVEN_UP.store(true, Relaxed);
    }
}

/// Wraps every entry from Ruby: a panic ends the recording, not the program, and `errno` is kept.
#[inline]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    os::keeping_errno(|| panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| report(&*panic)).ok())
}

#[cold]
fn report(panic: &(dyn Any + Send)) {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    give_up(&format!("the recorder met a fault of its own ({})", text.unwrap_or("no message")));
}

/// Stops everything for good, with one line. The hooks are removed at the next safe point.
pub fn give_up(reason: &str) {
    if !GIVEN_UP.swap(true, Relaxed) {
        os::say(&format!("{reason}; recording stops and the program runs on"));
        tend::soon();
    }
}

#[inline]
pub fn has_given_up() -> bool {
    GIVEN_UP.load(Relaxed)
}

/// After giving up: frees the recorder's memory and closes its files.
pub fn dismantle() {
    if let Some(mut recorder) = lock() {
        *recorder = None;
    }
}
