//! The probes of `require`, `load` and parsing. `docs/probes.md` says what each one measures.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::tap::{self, Tap};
use super::{events, splice};
use crate::take::Take;
use crate::vm::api::{self, TraceArg, Value, event};
use crate::vm::{frames, values};
use crate::wire::kinds::Type;
use crate::wire::probes::{Hit, Lane, Outcome, Probe, ProbeSet};
use crate::{hooks, os, state};

unsafe extern "C" {
    fn rb_ensure(
        body: extern "C" fn(Value) -> Value,
        data: Value,
        end: extern "C" fn(Value) -> Value,
        with: Value,
    ) -> Value;
}

/// One of Ruby's C functions that load code: the methods that have it, the span that it opens, and its stand-in.
struct Loader(&'static [&'static str], Probe, StandIn);

#[derive(Clone, Copy)]
enum StandIn {
    One(extern "C" fn(Value, Value) -> Value),
    Any(extern "C" fn(c_int, *const Value, Value) -> Value),
}

const LOADERS: [Loader; 8] = [
    Loader(&["Kernel#require", "Kernel.require"], Probe::REQUIRE, StandIn::One(one::<0>)),
    Loader(&["Kernel#require_relative", "Kernel.require_relative"], Probe::REQUIRE, StandIn::One(one::<1>)),
    Loader(&["Kernel#load", "Kernel.load"], Probe::LOAD, StandIn::Any(any::<2>)),
    Loader(&["Kernel#eval", "Kernel.eval"], Probe::PARSE, StandIn::Any(any::<3>)),
    Loader(&["Binding#eval"], Probe::PARSE, StandIn::Any(any::<4>)),
    Loader(&["BasicObject#instance_eval"], Probe::PARSE, StandIn::Any(any::<5>)),
    Loader(&["Module#module_eval"], Probe::PARSE, StandIn::Any(any::<6>)),
    Loader(&["Module#class_eval"], Probe::PARSE, StandIn::Any(any::<7>)),
];
static ORIGINALS: [AtomicUsize; LOADERS.len()] = [const { AtomicUsize::new(0) }; LOADERS.len()];

/// Puts the stand-ins in place that these probes need. They stay, and do nothing while no reel is open.
///
/// # Safety
/// Not in a hook, and not while the recorder is locked.
pub unsafe fn watch(on: ProbeSet) -> Result<(), &'static str> {
    if !on.has_group("require") && !on.has_group("parse") {
        return Ok(());
    }
    let wanted = |name: &[u8]| LOADERS.iter().any(|loader| loader.0[0].as_bytes().ends_with(name));
    // SAFETY: the caller's promise.
    let methods = unsafe { splice::find(wanted) }
        .ok_or("this Ruby's `require` is not built as heapreel expects, so the require probes cannot fire")?;
    for (Loader(names, span, stand_in), original) in LOADERS.iter().zip(&ORIGINALS) {
        let (arity, address) = match *stand_in {
            StandIn::One(function) => (1, function as usize),
            StandIn::Any(function) => (-1, function as usize),
        };
        let needed = *span != Probe::PARSE || on.has(Probe::PARSE);
        for method in methods.iter().filter(|method| needed && method.arity == arity && names.contains(&&*method.name))
        {
            // SAFETY: Ruby has not run since the definition was found, and the stand-in has the same arity.
            let function = unsafe { &mut (*method.definition).function };
            if [0, *function].contains(&original.load(Relaxed)) {
                original.store(std::mem::replace(function, address), Relaxed);
            }
        }
    }
    Ok(())
}

/// A call on its way through a stand-in. Ruby may jump out through that frame, so it has nothing to drop.
struct Passage {
    loader: usize,
    receiver: Value,
    count: c_int,
    arguments: *const Value,
    outcome: Outcome,
}

extern "C" fn one<const LOADER: usize>(receiver: Value, feature: Value) -> Value {
    any::<LOADER>(1, &feature, receiver)
}

extern "C" fn any<const LOADER: usize>(count: c_int, arguments: *const Value, receiver: Value) -> Value {
    let mut passage = Passage { loader: LOADER, receiver, count, arguments, outcome: Outcome::Failed };
    let address = &raw mut passage as Value;
    // SAFETY: this is a method's body, with that many arguments, and the passage outlives both callbacks.
    unsafe {
        match count > 0 && state::guard(|| enter(address, &LOADERS[LOADER], *arguments)).flatten().is_some() {
            true => rb_ensure(pass, address, leave, address),
            false => pass(address),
        }
    }
}

extern "C" fn pass(address: Value) -> Value {
    let passage = address as *mut Passage;
    // SAFETY: the address is that of a passage, and the original has the type of its stand-in.
    unsafe {
        let Passage { loader, receiver, count, arguments, .. } = *passage;
        let original = ORIGINALS[loader].load(Relaxed);
        let result = match LOADERS[loader].2 {
            StandIn::One(_) => {
                std::mem::transmute::<usize, extern "C" fn(Value, Value) -> Value>(original)(receiver, *arguments)
            }
            StandIn::Any(_) => std::mem::transmute::<usize, extern "C" fn(c_int, *const Value, Value) -> Value>(
                original,
            )(count, arguments, receiver),
        };
        (*passage).outcome = if values::is_truthy(result) { Outcome::Loaded } else { Outcome::AlreadyLoaded };
        result
    }
}

/// The calls under way, innermost last.
pub type Calls = Vec<Call>;

pub struct Call {
    /// The address of its passage.
    id: Value,
    span: Probe,
    lane: Lane,
    /// What the program asked for. Empty for `eval`, whose argument is code.
    feature: Vec<u8>,
    began: u64,
    /// When the search for the file ended; only a `require` has one.
    found: Option<u64>,
    /// Whether the thread's last allocation may be the first half of the file's lock.
    half_locked: bool,
    /// The file that it has compiled.
    compiled: Option<Vec<u8>>,
}

impl Call {
    /// Whether this call, and not a C extension that it loads, asked for that code.
    fn expects(&self, path: &[u8], evaluated: bool) -> bool {
        let stem = |path: &'_ [u8]| {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            name.strip_suffix(b".rb").unwrap_or(name).to_vec()
        };
        self.compiled.is_none()
            && evaluated == (self.span == Probe::PARSE)
            && (self.feature.is_empty() || stem(path) == stem(&self.feature))
    }
}

/// Writes both ends of a `require`'s search, once.
fn end_search(tap: &mut Tap, take: &mut Take, index: usize, time: u64) {
    let call = &mut tap.calls[index];
    if call.found.is_none() {
        call.found = Some(time);
        let (name, lane) = (&call.feature.clone(), call.lane);
        for (probe, time) in [(Probe::FIND, call.began), (Probe::FIND.end(), time)] {
            tap.hit(take, Hit { probe, time, lane, name, ..Hit::default() }, None);
        }
    }
}

/// `None` if the call is not followed.
unsafe fn enter(id: Value, &Loader(names, span, _): &Loader, argument: Value) -> Option<()> {
    // SAFETY: the caller's promise that this is a method's body, and the argument a Ruby value.
    unsafe {
        tap::with(|_, _, _| ())?;
        let lane = events::lane();
        let mut feature = values::name_bytes(argument).filter(|_| span.loads()).unwrap_or_default().to_vec();
        if names[0].ends_with("_relative") && feature.first().is_some_and(|first| !b"./".contains(first)) {
            feature.splice(..0, *b"./");
        }
        tap::with(|vm, tap, take| {
            let hit = events::here(span, lane)?;
            if span.loads() {
                let ((file, line), allocated) = (frames::caller(), super::allocated(vm));
                tap.hit(take, Hit { name: &feature, file: file.as_bytes(), line, allocated, ..hit }, None);
            }
            // A fiber that was abandoned never ends its calls, but its stack is used again.
            tap.calls.retain(|call| call.id != id);
            let began = os::now();
            let found = (span != Probe::REQUIRE).then_some(began);
            tap.calls.push(Call { id, span, lane, feature, began, found, half_locked: false, compiled: None });
            Some(())
        })??;
        switch_hook();
    }
    Some(())
}

extern "C" fn leave(address: Value) -> Value {
    // SAFETY: the address is that of a passage, whose method has not yet returned.
    state::guard(|| unsafe {
        let outcome = (*(address as *const Passage)).outcome;
        tap::with(|vm, tap, take| {
            let index = tap.calls.iter().rposition(|call| call.id == address)?;
            end_search(tap, take, index, os::now());
            let time = os::now();
            let Call { span, lane, feature, compiled, .. } = tap.calls.remove(index);
            span.loads().then(|| {
                let (file, allocated) = (&compiled.unwrap_or_default(), super::allocated(vm));
                tap.hit(
                    take,
                    Hit { probe: span.end(), time, lane, name: &feature, file, line: 0, allocated, outcome },
                    None,
                );
                // A server that has booted may be idle for long, and its reel is read meanwhile.
                if outcome == Outcome::Loaded && tap.calls.iter().all(|call| call.span != Probe::REQUIRE) {
                    tap.write(take);
                }
            })
        });
        switch_hook();
    });
    values::nil()
}

/// Watches allocations only while a `require` searches.
///
/// # Safety
/// As for [`hooks::set`].
pub unsafe fn switch_hook() {
    // On Ruby 3, a hook that is switched in another Ractor switches the main one's off.
    if hooks::ractors_started() {
        return;
    }
    let searching = tap::with(|_, tap, _| {
        (tap.on.has_span(Probe::FIND) || tap.on.has(Probe::PARSE)) && tap.calls.iter().any(|call| call.found.is_none())
    });
    // SAFETY: the caller's promise.
    unsafe { hooks::set(on_allocation, if searching == Some(true) { event::NEWOBJ } else { 0 }) };
}

/// Having found a file, Ruby at once makes the lock that keeps other threads from loading it: two `DATA`
/// objects without a class, one after the other. One alone may be a table of call caches, on Ruby 4.
extern "C" fn on_allocation(_: Value, event: &TraceArg) {
    if hooks::dodges_overflow(on_allocation) {
        return;
    }
    // SAFETY: the event is NEWOBJ, which has an object.
    let (flags, class) = unsafe { values::head(api::rb_tracearg_object(event)) };
    let hidden_data = Type(flags as u8 & 31) == Type::DATA && class == 0;
    state::guard(|| {
        tap::with(|_, tap, take| {
            let index = tap.calls.iter().rposition(|call| call.lane.thread == events::thread())?;
            let second = std::mem::replace(&mut tap.calls[index].half_locked, hidden_data) && hidden_data;
            second.then(|| end_search(tap, take, index, os::now()))
        })
    });
}

/// The path of the code that has been compiled, and whether it came from a String. Ruby exports a
/// function for this only from 4.0 on.
unsafe fn compiled_code<'a>(event: &TraceArg) -> Option<(&'a [u8], bool)> {
    const DATA_WORD: usize = 7;
    // SAFETY: the caller's promise that the event is SCRIPT_COMPILED. Its data is then an instruction
    // sequence, or an Array of the source and that sequence.
    unsafe {
        let data = *(std::ptr::from_ref(event).cast::<Value>()).add(DATA_WORD);
        let evaluated = values::type_of(data) == Type::ARRAY;
        let code = if evaluated { api::rb_ary_entry(data, 1) } else { data };
        Some((values::name_bytes(api::rb_profile_frame_path(code))?, evaluated))
    }
}

pub extern "C" fn on_compiled(_: Value, event: &TraceArg) {
    // SAFETY: this is no internal hook, and its event is SCRIPT_COMPILED.
    state::guard(|| unsafe {
        let lane = events::lane();
        let (name, evaluated) = compiled_code(event).filter(|(path, _)| !super::is_own(path))?;
        tap::with(|_, tap, take| {
            let end = Hit { name, file: b"", line: 0, ..events::here(Probe::PARSE.end(), lane)? };
            let innermost = tap.calls.iter().rposition(|call| call.lane == lane);
            let began = innermost.filter(|&index| tap.calls[index].expects(name, evaluated)).and_then(|index| {
                end_search(tap, take, index, end.time);
                tap.calls[index].compiled = Some(name.to_vec());
                tap.calls[index].found
            });
            tap.hit(take, Hit { probe: Probe::PARSE, time: began.unwrap_or(end.time), ..end }, None);
            tap.hit(take, end, None);
            Some(())
        });
        switch_hook();
        Some(())
    });
}
