//! `AllocationProfiler` and `MemoryProfiler`: the objects and the bytes that each method allocates.

use super::names::{self, Maker, Name, Names};
use crate::hash::WordMap;
use crate::state::{self, Scene, Sink};
use crate::vm::api::{self, TraceArg, Value};
use crate::vm::layout::{BASE_SLOT, Bitmap};
use crate::vm::{Vm, page, values};
use crate::wire::event::EventKind;

unsafe extern "C" {
    fn rb_obj_memsize_of(object: Value) -> usize;
}

pub extern "C" fn on_allocation(_: Value, event: &TraceArg) {
    if crate::hooks::dodges_overflow(on_allocation) {
        return;
    }
    // SAFETY: the event is NEWOBJ, which has an object.
    state::guard(|| unsafe {
        let object = api::rb_tracearg_object(event);
        state::with(|recorder| {
            let vm = recorder.vm;
            recorder.sink::<Objects>().into_iter().for_each(|objects| objects.add(vm, object));
            recorder.sink::<Bytes>().into_iter().for_each(|bytes| bytes.add(vm, object));
        })
    });
}

/// Compares what the hook sees with the VM's own count.
struct Audit(u64);

impl Audit {
    fn new(vm: &Vm) -> Audit {
        Audit(super::allocated(vm))
    }

    fn missed(&self, vm: &Vm) -> u64 {
        super::allocated(vm).saturating_sub(self.0)
    }
}

pub struct Objects {
    pub names: Names,
    /// By method and class.
    pub counts: WordMap<(Name, Name), u64>,
    /// The objects that Ruby code cannot see.
    pub internal: u64,
    seen: Audit,
}

impl Sink for Objects {}

impl Objects {
    pub fn new(vm: &Vm) -> Objects {
        Objects { names: Names::default(), counts: WordMap::default(), internal: 0, seen: Audit::new(vm) }
    }

    unsafe fn add(&mut self, vm: &Vm, object: Value) {
        self.seen.0 += 1;
        let Maker::Method(method) = self.names.maker(vm) else { return };
        // SAFETY: the caller's promise that the object is new.
        match unsafe { self.names.class_of(vm, object) } {
            Some(class) => *self.counts.entry((method, class)).or_default() += 1,
            None => self.internal += 1,
        }
    }

    /// How many objects were allocated where the hook does not fire.
    pub fn missed(&self, vm: &Vm) -> u64 {
        self.seen.missed(vm)
    }
}

/// An object that may own memory outside its slot. That is measured when it dies, or at the end.
#[derive(Clone, Copy)]
struct Followed {
    object: Value,
    method: Name,
    slot_size: u32,
}

pub struct Bytes {
    pub names: Names,
    /// By method.
    pub bytes: WordMap<Name, u64>,
    /// The most that any GC event has seen.
    pub rss_peak: u64,
    /// From Ruby 3.2; before, all slots have one size.
    slot_size: Option<unsafe extern "C" fn(Value) -> usize>,
    /// The lists hold objects without keeping them alive, which is sound only while every marking is seen.
    young: Vec<Followed>,
    old: Vec<Followed>,
    marked: u64,
    /// How many were dropped from the lists unmeasured.
    lost: u64,
    seen: Audit,
}

impl Bytes {
    pub fn new(vm: &Vm) -> Bytes {
        // SAFETY: CRuby declares the function with this type.
        let slot_size = unsafe { api::function(c"rb_gc_obj_slot_size") };
        let (names, bytes, rss_peak, young, old, lost) = Default::default();
        Bytes {
            names,
            bytes,
            rss_peak,
            slot_size,
            young,
            old,
            marked: names::last_marking(vm),
            lost,
            seen: Audit::new(vm),
        }
    }

    unsafe fn add(&mut self, vm: &Vm, object: Value) {
        /// OBJECT, STRING, REGEXP, ARRAY, HASH, STRUCT, BIGNUM and MATCH. To measure the rest is to call
        /// an extension's code inside a collection, or to read what may be half built.
        const MEASURED: [u8; 8] = [1, 5, 6, 7, 8, 9, 10, 13];
        self.seen.0 += 1;
        let Maker::Method(method) = self.names.maker(vm) else { return };
        // SAFETY: the caller's promise that the object is new.
        let (ty, size) = unsafe { (values::type_of(object), self.slot_size.map_or(BASE_SLOT, |size| size(object))) };
        *self.bytes.entry(method).or_default() += size as u64;
        if MEASURED.contains(&ty.0) {
            self.young.push(Followed { object, method, slot_size: size as u32 });
        }
    }

    /// Drops the lists unless `marked` is the last marking that they have seen.
    fn check(&mut self, marked: u64) {
        if self.marked != marked {
            self.lost += (self.young.drain(..).count() + self.old.drain(..).count()) as u64;
        }
    }

    unsafe fn measure(&mut self, followed: &Followed) {
        // SAFETY: the caller's promise that no sweep has freed the object or what it refers to.
        let outside = unsafe { rb_obj_memsize_of(followed.object) }.saturating_sub(followed.slot_size as usize);
        *self.bytes.entry(followed.method).or_default() += outside as u64;
    }

    /// Measures the objects that are left, and gives the number of those whose bytes are not all counted.
    ///
    /// # Safety
    /// No cycle may be under way.
    pub unsafe fn finish(&mut self, vm: &Vm) -> u64 {
        self.check(names::last_marking(vm));
        for followed in [std::mem::take(&mut self.young), std::mem::take(&mut self.old)].iter().flatten() {
            // SAFETY: it survived the last marking or was born since.
            unsafe { self.measure(followed) };
        }
        self.lost + self.seen.missed(vm)
    }
}

impl Sink for Bytes {
    fn stands_alone(&self) -> bool {
        true
    }

    fn event(&mut self, scene: &mut Scene) {
        let Scene { vm, event, .. } = *scene;
        self.rss_peak = self.rss_peak.max(event.rss);
        if event.kind != EventKind::EndMark {
            return;
        }
        self.check(event.cycle - 1);
        self.marked = event.cycle;
        let mut due = std::mem::take(&mut self.young);
        if event.major || vm.keys.may_be_major() {
            due.append(&mut self.old);
        }
        due.retain(|followed| {
            // SAFETY: the object survived every earlier marking, and this cycle has swept nothing yet.
            unsafe {
                let has = |bitmap| page::has_bit(&vm.layout, bitmap, followed.object);
                match (has(Bitmap::Marked), has(Bitmap::Uncollectible)) {
                    (true, false) => return true,
                    (true, true) => self.old.push(*followed),
                    (false, _) => self.measure(followed),
                }
            }
            false
        });
        self.young = due;
    }

    fn compaction(&mut self) {
        self.check(crate::vm::stats::cycle());
        for followed in self.young.iter_mut().chain(&mut self.old) {
            // SAFETY: this cycle marked the object, so its slot holds it or a forwarding address.
            followed.object = unsafe { api::rb_gc_location(followed.object) };
        }
    }
}
