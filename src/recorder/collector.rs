//! The GC hook: lists the pages when that is safe, times pauses, and shows each event to the reels and sinks.

use crate::state::{self, Recorder, Scene};
use crate::vm::api::{self, TraceArg, Value, event};
use crate::vm::listing::{self, Fit, Stamp};
use crate::vm::stats::{self, Counter};
use crate::vm::{Vm, frames, proof};
use crate::wire::event::{Event, EventKind, Pause};
use crate::{os, tend};

pub const EVENTS: u32 = event::START | event::END_MARK | event::END_SWEEP | event::ENTER | event::EXIT;

/// Where a major START cannot list pages, the ENTER before it does. But such an ENTER also fires for
/// each page that the heap grows by, so it lists only once the heap has grown by this fraction.
const RELIST_FRACTION: u64 = 128;

/// What the hook remembers from one call to the next.
#[derive(Default)]
pub struct Watch {
    /// The pause under way. Its `cpu` is the clock's reading until it ends.
    pause: Option<Pause>,
    /// Counts ENTERs.
    entries: u64,
    /// The last cycle whose START was seen.
    pub started: u64,
    /// `major_gc_count` when no marking was under way, and the cycle before which it was read.
    majors: (u64, u64),
    /// The last cycle whose marking was seen, whether it was major and whether it compacts.
    marked: (u64, bool, bool),
    proven: bool,
}

#[derive(Clone, Copy)]
struct Clocks {
    wall: u64,
    cpu: u64,
}

impl Clocks {
    fn now() -> Clocks {
        Clocks { wall: os::now(), cpu: os::cpu_time() }
    }

    fn open_pause(self) -> Pause {
        Pause { start: self.wall, cpu: self.cpu, ..Pause::default() }
    }
}

pub extern "C" fn on_gc(_: Value, event: &TraceArg) {
    let Some(vm) = Vm::get() else { return };
    state::guard(|| match api::rb_tracearg_event_flag(event) {
        event::ENTER => enter(vm),
        event::EXIT => exit(),
        event::START => cycle_event(vm, EventKind::Start),
        event::END_MARK => cycle_event(vm, EventKind::EndMark),
        _ => cycle_event(vm, EventKind::EndSweep),
    });
}

fn enter(vm: &'static Vm) -> Option<()> {
    // An ENTER outside a cycle becomes a pause only if a START follows.
    let idle = vm.keys.is_idle();
    let stamp = (idle && vm.optional.each_objects_without_setup.is_none()).then(|| Stamp::now(vm, stats::cycle()));
    let (fit, pages, due) = state::with(|recorder| {
        recorder.watch.entries += 1;
        recorder.watch.pause = (!idle).then(|| Clocks::now().open_pause());
        let due = idle && recorder.cameras.iter().any(|camera| camera.should_record() && camera.take.is_none());
        (stamp.map(|stamp| recorder.listing.fit(stamp)), recorder.listing.len(), due)
    })?;
    if due {
        // A forked child is about to collect before it has reached a safe point.
        // SAFETY: no cycle is under way, and the recorder is not locked.
        return unsafe { between_cycles(vm, begin_reels) };
    }
    let relist = match fit? {
        Fit::Exact => false,
        Fit::Short(new) => new * RELIST_FRACTION >= pages as u64 || vm.keys.counter(Counter::Allocatable) == 0,
        Fit::Unsafe => true,
    };
    if relist {
        // SAFETY: no cycle is under way, and the recorder is not locked.
        let extents = unsafe { listing::list(api::rb_objspace_each_objects, pages + 64) };
        state::with(|recorder| recorder.listing.replace(extents, Stamp::now(vm, stats::cycle())))?;
    }
    Some(())
}

fn exit() -> Option<()> {
    state::with(|recorder| {
        let (open, now) = (recorder.watch.pause.take()?, Clocks::now());
        let pause = Pause {
            cycle: stats::cycle(),
            length: now.wall - open.start,
            cpu: now.cpu.saturating_sub(open.cpu),
            ..open
        };
        recorder.cameras.iter_mut().filter_map(|camera| camera.take.as_mut()).for_each(|take| take.pause(pause));
        recorder.sinks.iter_mut().for_each(|sink| sink.pause(&pause));
        Some(())
    })?
}

fn cycle_event(vm: &'static Vm, kind: EventKind) -> Option<()> {
    let began = Clocks::now();
    let cycle = stats::cycle();
    let stamp = Stamp::now(vm, cycle - u64::from(kind != EventKind::EndSweep));
    let (fit, pages) =
        state::with(|recorder| recorder.is_watching().then(|| (recorder.listing.fit(stamp), recorder.listing.len())))??;

    let walk = match vm.optional.each_objects_without_setup {
        _ if fit == Fit::Exact => None,
        None if kind == EventKind::Start && vm.keys.may_be_major() => None,
        walk => Some(walk.unwrap_or(api::rb_objspace_each_objects)),
    };
    // SAFETY: the recorder is not locked, and this is not the START of a major cycle unless the walk is
    // the one without set-up.
    let extents = walk.map(|walk| unsafe { listing::list(walk, pages + 64) });

    state::with(|recorder| {
        if let Some(extents) = extents {
            recorder.listing.replace(extents, stamp);
        }
        if kind == EventKind::Start {
            recorder.watch.started = cycle;
        }
        show(recorder, read_event(vm, kind, began), stamp, None);

        let (pause, ended) = (recorder.watch.pause.get_or_insert(began.open_pause()), Clocks::now());
        pause.own += ended.wall - began.wall;
        pause.own_cpu += ended.cpu.saturating_sub(began.cpu);
        if kind == EventKind::Start {
            pause.own_cpu_at_start = pause.own_cpu;
        }
    })
}

fn read_event(vm: &Vm, kind: EventKind, at: Clocks) -> Event {
    let (path, line) = if kind == EventKind::Start { frames::caller() } else { Default::default() };
    Event {
        kind,
        cycle: stats::cycle(),
        time: at.wall,
        cpu_time: at.cpu,
        rss: os::rss().unwrap_or(0),
        stats: vm.keys.stats().collect(),
        info: vm.keys.info().collect(),
        path,
        line,
        ..Event::default()
    }
}

/// Outside a collection: finishes the cycle under way, and runs `work` on the locked recorder with a
/// current list of pages.
///
/// # Safety
/// Not in a hook, except an ENTER outside a cycle, and not while the recorder is locked.
pub unsafe fn between_cycles<T>(vm: &'static Vm, work: impl FnOnce(&mut Recorder, Stamp) -> T) -> Option<T> {
    // SAFETY: the caller's promise. No other Ractor can collect before this thread calls the VM again.
    let extents = unsafe { listing::list(api::rb_objspace_each_objects, 0) };
    let stamp = Stamp::now(vm, stats::cycle());
    state::with(|recorder| {
        recorder.listing.replace(extents, stamp);
        work(recorder, stamp)
    })
}

/// Opens a reel for each camera that should have one. No cycle may be under way.
pub fn begin_reels(recorder: &mut Recorder, stamp: Stamp) {
    for index in 0..recorder.cameras.len() {
        let camera = &mut recorder.cameras[index];
        if camera.should_record() && camera.take.is_none() {
            camera.open_reel(recorder.vm);
            let id = camera.id;
            show_to(recorder, id, EventKind::Begin, stamp);
        }
    }
}

/// Writes `begin` or `finish` to one camera's reel, inside [`between_cycles`].
pub fn show_to(recorder: &mut Recorder, camera: u32, kind: EventKind, stamp: Stamp) {
    show(recorder, read_event(recorder.vm, kind, Clocks::now()), stamp, Some(camera));
}

/// Shows an event to one camera, or to all cameras and sinks.
fn show(recorder: &mut Recorder, mut event: Event, stamp: Stamp, only: Option<u32>) {
    let Recorder { vm, listing, classes, classes_continuity, watch, cameras, sinks } = recorder;
    // Only the START of a major cycle after a gap can lack a safe list; it is left out.
    let Some(pages) = listing.pages(vm, stamp) else { return };
    if event.kind == EventKind::EndMark
        && !std::mem::replace(&mut watch.proven, true)
        && let Err(reason) = proof::check_marking(vm, pages)
    {
        cameras.iter_mut().filter_map(|camera| camera.take.take()).for_each(|take| take.out.destroy());
        return state::give_up(&reason);
    }
    (event.major, event.compacting) = watch.judge(vm, &event, || proof::is_compacting(vm, pages));
    event.partial = pages.partial;
    if classes_continuity.step(vm, &event).gap {
        classes.forget();
    }
    if !matches!(event.kind, EventKind::Start | EventKind::EndSweep) {
        classes.learn_names();
    }

    let mut scene = Scene { vm, pages, classes, event: &event, pause: only.is_none().then_some(watch.entries) };
    if only.is_none() {
        sinks.iter_mut().for_each(|sink| sink.event(&mut scene));
    }
    for camera in cameras.iter_mut().filter(|camera| only.is_none_or(|only| only == camera.id)) {
        if let Some(take) = &mut camera.take {
            sinks.iter_mut().for_each(|sink| sink.flush(camera.id, take));
            take.event(&mut scene);
            if camera.check_writes() {
                tend::soon();
            }
        }
    }
    if only.is_none() {
        classes.news.clear();
    }
    if event.kind == EventKind::EndMark {
        classes.drop_dead(vm, event.major || vm.keys.may_be_major());
    }
}

impl Watch {
    /// Whether an event's cycle is major, and whether it compacts. `major_gc_count` tells, as
    /// `:major_by` misleads when `GC.config` forbids full marking; after a gap both must agree.
    fn judge(&mut self, vm: &Vm, event: &Event, is_compacting: impl FnOnce() -> bool) -> (bool, bool) {
        let (majors, cycle) = (vm.keys.counter(Counter::Majors), event.cycle);
        let (before, next) =
            std::mem::replace(&mut self.majors, (majors, cycle + u64::from(event.kind != EventKind::Start)));
        if !matches!(event.kind, EventKind::EndMark | EventKind::EndSweep) {
            return (false, false);
        }
        if self.marked.0 != cycle {
            let major = majors > before && (next == cycle || vm.keys.may_be_major());
            self.marked = (cycle, major, major && event.kind == EventKind::EndMark && is_compacting());
        }
        (self.marked.1, self.marked.2)
    }
}

/// While a compaction updates references.
pub fn compaction(recorder: &mut Recorder) {
    let cycle = stats::cycle();
    if recorder.classes_continuity.follow_compaction(cycle) {
        recorder.classes.follow_moves();
    }
    let began = Clocks::now();
    for take in recorder.cameras.iter_mut().filter_map(|camera| camera.take.as_mut()) {
        take.compaction(&recorder.listing, cycle);
    }
    recorder.sinks.iter_mut().for_each(|sink| sink.compaction());
    if let (Some(pause), ended) = (&mut recorder.watch.pause, Clocks::now()) {
        pause.own += ended.wall - began.wall;
        pause.own_cpu += ended.cpu.saturating_sub(began.cpu);
    }
}
