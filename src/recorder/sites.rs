//! `record --sites`: a short stack for each allocation, or for a random sample of them.
//!
//! Allocations go straight into the reel as addresses, and the replay joins them with the births that
//! the next scan finds. So nothing is kept per object here.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::hash::{ODD, WordMap};
use crate::segments::Segments;
use crate::state;
use crate::vm::api::{self, TraceArg, Value};
use crate::vm::frames::{self, Place, Stack};
use crate::vm::layout::Bitmap;
use crate::vm::{Vm, page, stats};
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::sites::{self, Allocations, Frame};

/// How many frames a site has at most, counting those of C functions, which are then left out.
const DEPTH: usize = 6;
/// How many stacks are found by their fingerprint alone.
const RECENT: usize = 1 << 12;
/// The tables are emptied when they have this many stacks, which bounds the recorder's memory.
const MOST_STACKS: usize = 100_000;

/// How many allocations the hook has seen, and the number of the next one that any reel wants.
static SEEN: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicU64 = AtomicU64::new(0);

/// The VM calls this for each new object, one Ractor at a time.
pub extern "C" fn on_allocation(_: Value, event: &TraceArg) {
    if crate::hooks::dodges_overflow(on_allocation) {
        return;
    }
    let number = SEEN.load(Relaxed) + 1;
    SEEN.store(number, Relaxed);
    if number < WANTED.load(Relaxed) {
        return;
    }
    state::guard(|| {
        // SAFETY: the event is NEWOBJ, which has an object.
        let object = unsafe { api::rb_tracearg_object(event) };
        state::with(|recorder| {
            let mut wanted = u64::MAX;
            for take in recorder.cameras.iter_mut().filter_map(|camera| camera.take.as_mut()) {
                if let Some(sites) = &mut take.sites {
                    if number >= sites.next {
                        sites.record(recorder.vm, object, &mut take.out);
                        sites.next = number + sites.stride();
                    }
                    wanted = wanted.min(sites.next);
                }
            }
            WANTED.store(wanted, Relaxed);
        });
    });
}

#[derive(Clone, Copy)]
struct Known {
    id: u32,
    /// It has code from `eval`, whose path may be freed while its frames live on.
    evaluated: bool,
}

/// The tables name frames by address without keeping them alive, so they last only as long as every
/// marking is seen and nothing is compacted.
#[derive(Default)]
pub struct Sites {
    rate: u32,
    /// The number of the next allocation to record.
    next: u64,
    random: u64,
    /// Fingerprints and ids; looked in first.
    recent: Vec<(u64, u32)>,
    stacks: WordMap<Stack<DEPTH>, Known>,
    frames: WordMap<Value, WordMap<u32, u32>>,
    /// The last cycle whose dead frames were dropped.
    checked: u64,
    next_id: u32,
    allocations: Allocations,
}

impl Sites {
    /// Records one allocation in `rate`.
    pub fn new(rate: u32, seed: u64) -> Sites {
        let mut sites = Sites { rate, random: seed, recent: vec![(0, 0); RECENT], ..Sites::default() };
        sites.next = SEEN.load(Relaxed) + sites.stride();
        WANTED.store(0, Relaxed);
        sites
    }

    /// How far off the next sample is. The distance is geometric, so that each allocation has the same
    /// chance whatever the program's rhythm.
    fn stride(&mut self) -> u64 {
        if self.rate == 1 {
            return 1;
        }
        self.random = self.random.wrapping_add(ODD);
        let mixed = (0..2).fold(self.random, |word, _| (word ^ word >> 31).wrapping_mul(ODD));
        let uniform = ((mixed >> 11) + 1) as f64 / (1u64 << 53) as f64;
        1 + (uniform.ln() / (-1.0 / f64::from(self.rate)).ln_1p()) as u64
    }

    #[inline]
    fn record(&mut self, vm: &Vm, object: Value, out: &mut Segments) {
        // A marking has gone by unseen, or one is under way and has freed nothing yet.
        let cycle = stats::cycle();
        if cycle != self.checked && (cycle > self.checked + 1 || !vm.keys.is_marking()) {
            self.forget();
            self.checked = cycle - u64::from(vm.keys.is_marking());
        }
        let stack = Stack::<DEPTH>::now();
        let fingerprint = stack.fingerprint();
        let id = match self.recent[fingerprint as usize % RECENT] {
            (known, id) if known == fingerprint => Some(id),
            _ => self.look_up(vm, &stack, out),
        };
        if let Some(id) = id {
            self.allocations.push(object as u64, id);
            if self.allocations.payload.len() >= SOFT_PAYLOAD {
                self.flush(out);
            }
        }
    }

    #[inline(never)]
    fn look_up(&mut self, vm: &Vm, stack: &Stack<DEPTH>, out: &mut Segments) -> Option<u32> {
        let Some(known) = self.stacks.get(stack) else { return self.define(vm, stack, out) };
        self.recent[stack.fingerprint() as usize % RECENT] = (stack.fingerprint(), known.id);
        Some(known.id)
    }

    #[cold]
    fn define(&mut self, vm: &Vm, stack: &Stack<DEPTH>, out: &mut Segments) -> Option<u32> {
        if self.stacks.len() >= MOST_STACKS {
            self.forget();
        }
        // SAFETY: the stack was taken in this call of the hook.
        let places: Vec<Place> = unsafe { stack.places() }.collect();
        if places.is_empty() {
            // Deep inside Ruby's internals. Whoever called them is not in the key, so this is not remembered.
            let deeper = Stack::<64>::now();
            // SAFETY: the stack was just taken.
            let place = unsafe { deeper.places() }.next()?;
            return Some(self.write_stack(vm, &[place], out));
        }
        let id = self.write_stack(vm, &places, out);
        for frame in stack.frames() {
            self.frames.entry(frame).or_default();
        }
        self.stacks.insert(*stack, Known { id, evaluated: places[0].evaluated });
        Some(id)
    }

    fn write_stack(&mut self, vm: &Vm, places: &[Place], out: &mut Segments) -> u32 {
        let mut frame_id = |place: &Place| {
            let lines = self.frames.entry(place.frame).or_default();
            if let Some(&id) = lines.get(&place.line).filter(|_| !place.evaluated) {
                return id;
            }
            self.next_id += 1;
            if !place.evaluated {
                lines.insert(place.line, self.next_id);
            }
            // SAFETY: the frame is on the stack.
            let method = unsafe { frames::method_name(vm, place.frame) };
            let frame = Frame { file: String::from_utf8_lossy(place.file).into_owned(), line: place.line, method };
            out.encode(Tag::FRAMES, |payload| frame.encode(payload, self.next_id));
            self.next_id
        };
        let frames: Vec<u32> = places.iter().map(&mut frame_id).collect();
        self.next_id += 1;
        out.encode(Tag::STACKS, |payload| sites::encode_stack(payload, self.next_id, &frames));
        self.next_id
    }

    pub fn flush(&mut self, out: &mut Segments) {
        if !self.allocations.payload.is_empty() {
            out.chunk(Tag::ALLOCATIONS, &self.allocations.payload);
            self.allocations.clear();
        }
    }

    /// Stacks are defined again, under new ids, as they recur.
    pub fn forget(&mut self) {
        self.recent.fill((0, 0));
        self.stacks.clear();
        self.frames.clear();
    }

    /// At `end_mark`: drops the frames that the sweep will free, since others will get their addresses.
    pub fn drop_dead(&mut self, vm: &Vm, cycle: u64) {
        if cycle != self.checked + 1 {
            self.forget();
        }
        self.checked = cycle;
        let before = self.frames.len();
        // SAFETY: each frame survived every earlier marking, and this cycle has swept nothing yet.
        self.frames.retain(|&frame, _| unsafe { page::has_bit(&vm.layout, Bitmap::Marked, frame) });
        let (all_alive, stacks) = (self.frames.len() == before, self.stacks.len());
        self.stacks.retain(|stack, known| {
            !known.evaluated && (all_alive || stack.frames().all(|frame| self.frames.contains_key(&frame)))
        });
        if self.stacks.len() != stacks {
            self.recent.fill((0, 0));
        }
    }
}
