//! Gathers the probes' hits, and writes them into their camera's reel.

use std::any::Any;
use std::hash::BuildHasherDefault;

use super::loading::Calls;
use super::names::{Name, Names};
use super::pattern::Pattern;
use crate::hash::WordHasher;
use crate::state::{self, Recorder, Scene, Sink};
use crate::take::Take;
use crate::vm::Vm;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::event::EventKind;
use crate::wire::notes::Topic;
use crate::wire::probes::{Batch, Hit, Probe, ProbeSet};

/// A reel can begin a segment, and so let go of an old one, only at an event. So between two events
/// probes may fill only this fraction of `--max-size`; past it they are just counted.
const SHARE: u64 = 4;
const FLOOD: &str = "probes filled a quarter of --max-size between two GC events, so some were only counted; \
    raise --max-size, or ask for fewer with --probes and --methods";
/// Hits are written with the first one that comes this many nanoseconds after them.
const PATIENCE: u64 = 1_000_000_000;
/// The names are dropped when there are this many, which bounds the recorder's memory.
const MOST_NAMES: usize = 100_000;

pub struct Tap {
    camera: u32,
    /// Whether the camera had a reel when the hooks were last switched.
    recording: bool,
    pub on: ProbeSet,
    pub methods: Pattern,
    pub names: Names,
    pub calls: Calls,
    /// Why some probes cannot fire in this process.
    trouble: Option<&'static str>,
    batch: Batch<BuildHasherDefault<WordHasher>>,
    /// How many bytes may be written between two events, and how many have been since the last.
    allowance: u64,
    spent: u64,
    dropped: [u64; Probe::COUNT],
    /// When hits were last written.
    written_at: u64,
}

/// Runs `work` on the locked tap, if its camera is recording.
#[inline]
pub fn with<T>(work: impl FnOnce(&'static Vm, &mut Tap, &mut Take) -> T) -> Option<T> {
    state::with(|recorder| {
        let vm = recorder.vm;
        Tap::of(recorder).map(|(tap, take)| work(vm, tap, take))
    })?
}

impl Tap {
    pub fn new(camera: u32, on: ProbeSet, methods: Pattern, max_size: u64, trouble: Option<&'static str>) -> Tap {
        let allowance = if max_size == 0 { u64::MAX } else { max_size / SHARE };
        let (recording, names, calls, batch, spent, dropped, written_at) = Default::default();
        Tap { camera, recording, on, methods, names, calls, trouble, batch, allowance, spent, dropped, written_at }
    }

    /// The tap and the reel that its camera is recording.
    #[inline]
    pub fn of(recorder: &mut Recorder) -> Option<(&mut Tap, &mut Take)> {
        let tap: &mut Tap = recorder.sinks.iter_mut().find_map(|sink| (&mut **sink as &mut dyn Any).downcast_mut())?;
        let take = recorder.cameras.iter_mut().find(|camera| camera.id == tap.camera)?.take.as_mut()?;
        Some((tap, take))
    }

    /// Without a reel, what was gathered for the last one is dropped.
    pub fn set_recording(&mut self, recording: bool) {
        self.recording = recording;
        if !recording {
            self.batch.clear();
            (self.calls, self.dropped) = Default::default();
        }
    }

    /// Takes a hit whose time is one of [`crate::os::now`]. `name`, if given, stands in for the hit's own.
    #[inline]
    pub fn hit(&mut self, take: &mut Take, hit: Hit, name: Option<Name>) {
        if !self.on.has(hit.probe) {
            return;
        }
        if self.spent + self.batch.bytes() as u64 >= self.allowance {
            self.dropped[hit.probe.index()] += 1;
            return;
        }
        self.batch.push(&Hit { name: name.map_or(hit.name, |name| self.names.text(name).as_bytes()), ..hit });
        if self.batch.bytes() >= SOFT_PAYLOAD || hit.time > self.written_at + PATIENCE {
            self.written_at = hit.time;
            self.write(take);
        }
    }

    /// Between events: hands what is gathered to the system, and makes room for it within `--max-size`.
    #[cold]
    pub fn write(&mut self, take: &mut Take) {
        self.encode(take);
        take.out.end_event();
    }

    fn encode(&mut self, take: &mut Take) {
        if self.dropped.iter().any(|&hits| hits > 0) {
            take.notice(Topic::PROBES, FLOOD);
            for (probe, hits) in Probe::all().zip(std::mem::take(&mut self.dropped)).filter(|&(_, hits)| hits > 0) {
                self.batch.push_dropped(probe, hits);
            }
        }
        self.trouble.inspect(|trouble| take.notice(Topic::PROBES, trouble));
        let first_time = take.since_begin(self.batch.first_time().unwrap_or(0));
        take.out.encode(Tag::PROBES, |payload| self.batch.encode(payload, self.on, first_time));
        self.spent += self.batch.bytes() as u64;
        self.batch.clear();
        if self.names.count() >= MOST_NAMES {
            self.names = Names::default();
        }
    }
}

impl Sink for Tap {
    fn event(&mut self, scene: &mut Scene) {
        let probes: &[Probe] = match scene.event.kind {
            EventKind::Start => &[Probe::MARK],
            EventKind::EndMark => &[Probe::MARK.end(), Probe::SWEEP],
            _ => &[Probe::SWEEP.end()],
        };
        for &probe in probes.iter().filter(|&&probe| self.recording && self.on.has(probe)) {
            self.batch.push(&Hit { probe, time: scene.event.time, ..Hit::default() });
        }
    }

    fn flush(&mut self, camera: u32, take: &mut Take) {
        if camera == self.camera {
            self.encode(take);
            self.spent = 0;
        }
    }

    fn forked(&mut self) -> bool {
        self.set_recording(false);
        true
    }
}
