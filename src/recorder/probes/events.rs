//! The probes that Ruby has events for: methods, exceptions and new objects.

use std::ffi::CStr;

use super::{loading, tap};
use crate::vm::api::{self, TraceArg, Value, event};
use crate::vm::{frames, values};
use crate::wire::kinds::Type;
use crate::wire::probes::{Hit, Lane, Probe, ProbeSet};
use crate::{hooks, os, state};

const RETURN: u32 = 0x10;
const C_CALL: u32 = 0x20;
const C_RETURN: u32 = 0x40;
const RAISE: u32 = 0x80;
const SCRIPT_COMPILED: u32 = 0x2000;

unsafe extern "C" {
    fn rb_tracearg_defined_class(event: &TraceArg) -> Value;
    fn rb_tracearg_method_id(event: &TraceArg) -> Value;
    fn rb_tracearg_raised_exception(event: &TraceArg) -> Value;
    fn rb_thread_current() -> Value;
    fn rb_fiber_current() -> Value;
}

/// Asks for just the events that these probes need.
///
/// # Safety
/// As for [`hooks::set`].
pub unsafe fn switch_hooks(on: ProbeSet) {
    let bit = |wanted: bool, event: u32| if wanted { event } else { 0 };
    let calls = bit(on.has(Probe::METHOD), event::CALL)
        | bit(on.has(Probe::METHOD.end()), RETURN)
        | bit(on.has(Probe::CMETHOD), C_CALL)
        | bit(on.has(Probe::CMETHOD.end()), C_RETURN);
    // SAFETY: the caller's promise.
    unsafe {
        hooks::set(on_method, calls);
        hooks::set(on_raise, bit(on.has(Probe::RAISE), RAISE));
        hooks::set(on_create, bit(on.has_group("create"), event::NEWOBJ));
        hooks::set(loading::on_compiled, bit(on.has_group("require") || on.has_group("parse"), SCRIPT_COMPILED));
    }
}

/// The address of the C struct that a Thread or Fiber wraps, which no compaction changes.
unsafe fn identity(object: Value) -> u64 {
    // SAFETY: the caller's promise that this is an object, and a slot has at least five words.
    unsafe { *(object as *const usize).add(4) as u64 }
}

/// The running thread. Fit for any hook.
pub fn thread() -> u64 {
    // SAFETY: the function only reads the running thread's object.
    unsafe { identity(rb_thread_current()) }
}

/// The running thread and fiber.
///
/// # Safety
/// The first call in a thread allocates its Fiber: not in an internal hook, and not while the recorder is locked.
pub unsafe fn lane() -> Lane {
    // SAFETY: the caller's promise.
    Lane { thread: thread(), fiber: unsafe { identity(rb_fiber_current()) } }
}

/// A hit at this moment in the running code, to be used before Ruby runs again. `None` in heapreel's own.
#[inline]
pub fn here<'a>(probe: Probe, lane: Lane) -> Option<Hit<'a>> {
    let file = api::rb_sourcefile();
    // SAFETY: the VM gave this C string.
    let file = if file.is_null() { &[] } else { unsafe { CStr::from_ptr(file) }.to_bytes() };
    let (file, line) = (&file[..file.len().min(4096)], api::rb_sourceline().max(0) as u32);
    (!super::is_own(file)).then(|| Hit { probe, time: os::now(), lane, file, line, ..Hit::default() })
}

extern "C" fn on_method(_: Value, event: &TraceArg) {
    let probe = match api::rb_tracearg_event_flag(event) {
        event::CALL => Probe::METHOD,
        RETURN => Probe::METHOD.end(),
        C_CALL => Probe::CMETHOD,
        _ => Probe::CMETHOD.end(),
    };
    // SAFETY: this is no internal hook, and its events are those of a running method.
    state::guard(|| unsafe {
        let (owner, symbol, lane) = (rb_tracearg_defined_class(event), rb_tracearg_method_id(event), lane());
        // This takes the VM's lock, so it comes before the recorder's. The String already exists, and stays.
        let label = values::is_truthy(symbol).then(|| api::rb_sym2str(symbol))?;
        tap::with(|vm, tap, take| {
            let name = tap.names.method(vm, owner, label, |name| tap.methods.allows(name))?;
            here(probe, lane).map(|hit| tap.hit(take, hit, Some(name)))
        })
    });
}

extern "C" fn on_raise(_: Value, event: &TraceArg) {
    // SAFETY: this is no internal hook, and its event has an exception.
    state::guard(|| unsafe {
        let (exception, lane) = (rb_tracearg_raised_exception(event), lane());
        tap::with(|vm, tap, take| {
            let class = values::is_object(exception).then(|| tap.names.class_of(vm, exception)).flatten();
            let (file, line) = frames::caller();
            here(Probe::RAISE, lane).map(|hit| tap.hit(take, Hit { file: file.as_bytes(), line, ..hit }, class))
        })
    });
}

extern "C" fn on_create(_: Value, event: &TraceArg) {
    if hooks::dodges_overflow(on_create) {
        return;
    }
    // SAFETY: the event is NEWOBJ, which has an object.
    state::guard(|| unsafe {
        let object = api::rb_tracearg_object(event);
        let probe = match values::type_of(object) {
            Type::ARRAY => Probe::ARRAY,
            Type::HASH => Probe::HASH,
            Type::STRING => Probe::STRING,
            Type::SYMBOL => Probe::SYMBOL,
            _ => Probe::OBJECT,
        };
        tap::with(|vm, tap, take| {
            let class = tap.on.has(probe).then(|| tap.names.class_of(vm, object))??;
            here(probe, Lane { thread: thread(), fiber: 0 }).map(|hit| tap.hit(take, hit, Some(class)))
        })
    });
}
