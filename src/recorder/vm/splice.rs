//! Puts a function of the recorder's in front of Ruby's C methods that load code, and takes it away again.
//!
//! This is the one place that writes private VM memory: the function pointer in a method's definition. So the
//! method keeps its identity and its aliases, no frame is added to a backtrace, and no hook or warning fires.
//! The alternative, an event for every C call, does not tell the arguments, slows the whole program and
//! switches the JIT off.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Vm;
use super::access::{self, Jumps, SafePoint, Still};
use super::api::{self, Raw};
use super::callbacks::guard_safe_point;
use super::hook_events::{Loader, LoaderCall};
use super::object::Object;
use super::value::Value;
use super::{raw, stats};
use crate::os::collections::List;
use crate::os::peek::Peek;
use crate::wire::probes::Outcome;

/// Which methods have a stand-in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spliced {
    #[default]
    None,
    Loading,
    LoadingAndEval,
}

/// The words of a method entry that point to its definition, and that have its name and its owner.
const DEFINITION: usize = 2;
const NAME: usize = 3;
const OWNER: usize = 4;

/// The start of `rb_method_definition_t` for a C method.
#[repr(C)]
struct Definition {
    /// The low four bits are the method's type.
    bits: usize,
    function: usize,
    invoker: usize,
    arity: c_int,
}

const C_FUNCTION: usize = 1;

/// How often the search for the methods begins again because another Ractor has collected.
const MOST_TRIES: usize = 20;

/// One of Ruby's C functions. All of its methods get one stand-in, so they stay equal to each other.
struct Target {
    methods: &'static [&'static str],
    loader: Loader,
    stand_in: StandIn,
}

#[derive(Clone, Copy)]
enum StandIn {
    One(extern "C" fn(Raw, Raw) -> Raw),
    Any(extern "C" fn(c_int, *const Raw, Raw) -> Raw),
}

impl Target {
    /// That of its stand-in.
    fn address(&self) -> usize {
        match self.stand_in {
            StandIn::One(function) => function as usize,
            StandIn::Any(function) => function as usize,
        }
    }

    fn arity(&self) -> c_int {
        if matches!(self.stand_in, StandIn::One(_)) { 1 } else { -1 }
    }

    fn is_among(&self, spliced: Spliced) -> bool {
        spliced >= if self.loader == Loader::Eval { Spliced::LoadingAndEval } else { Spliced::Loading }
    }
}

const fn target(methods: &'static [&'static str], loader: Loader, stand_in: StandIn) -> Target {
    Target { methods, loader, stand_in }
}

static TARGETS: [Target; 7] = [
    target(&["Kernel#require", "Kernel.require"], Loader::Require, StandIn::One(one::<0>)),
    target(&["Kernel#require_relative", "Kernel.require_relative"], Loader::RequireRelative, StandIn::One(one::<1>)),
    target(&["Kernel#load", "Kernel.load"], Loader::Load, StandIn::Any(any::<2>)),
    target(&["Kernel#eval", "Kernel.eval"], Loader::Eval, StandIn::Any(any::<3>)),
    target(&["Binding#eval"], Loader::Eval, StandIn::Any(any::<4>)),
    target(&["BasicObject#instance_eval"], Loader::Eval, StandIn::Any(any::<5>)),
    target(&["Module#module_eval", "Module#class_eval"], Loader::Eval, StandIn::Any(any::<6>)),
];
/// They are kept when a splice is undone, since a call may be under way, or compiled by a JIT.
static ORIGINALS: [AtomicUsize; TARGETS.len()] = [const { AtomicUsize::new(0) }; TARGETS.len()];

/// A method of the recorder's own, whose function and arity are known: its owner and its name.
static PROOF: OnceLock<(Raw, api::Id)> = OnceLock::new();
const PROOF_ARITY: c_int = 3;

extern "C" fn proof_method(receiver: Raw, _: Raw, _: Raw, _: Raw) -> Raw {
    receiver
}

/// While the library is being loaded.
pub(super) fn define_proof(module: Raw) {
    const METHOD: &CStr = c"layout_proof";
    // SAFETY: Ruby is loading the library, and the function takes that many arguments.
    let name = unsafe {
        api::rb_define_singleton_method(module, METHOD.as_ptr(), proof_method as *const c_void, PROOF_ARITY);
        api::rb_intern(METHOD.as_ptr())
    };
    let _ = PROOF.set((module, name));
}

/// Whether a slot holds a method entry of an owner that matters here. It follows no pointer, since another
/// Ractor may be in the middle of making some other entry.
///
/// # Safety
/// `slot` must be the address of a slot in a mapped page.
unsafe fn is_candidate(slot: Raw) -> bool {
    // SAFETY: the caller's promise. These modules are pinned, and the second word of each is its singleton class.
    unsafe {
        let singletons =
            || [api::rb_mKernel].into_iter().chain(PROOF.get().map(|proof| proof.0)).map(|it| raw::word(it, 1));
        let owners = [api::rb_mKernel, api::rb_cBinding, api::rb_cBasicObject, api::rb_cModule];
        raw::is_method_entry(slot)
            && owners.into_iter().chain(singletons()).any(|owner| owner == raw::word(slot, OWNER))
    }
}

/// Whether entries and definitions are laid out as assumed. The one pointer that it follows is read by the kernel.
fn is_proven(entries: &[Raw]) -> bool {
    PROOF.get().is_some_and(|&(module, name)| {
        // SAFETY: each is a slot, and the module is pinned. Its second word is its singleton class.
        let known = |&&entry: &&Raw| unsafe {
            (raw::word(entry, NAME), raw::word(entry, OWNER)) == (name, raw::word(module, 1))
        };
        // SAFETY: it is a slot.
        let definition = entries
            .iter()
            .find(known)
            .and_then(|&entry| Peek::default().words(unsafe { raw::word(entry, DEFINITION) }));
        definition.is_some_and(|[bits, function, _, arity]| {
            (bits & 0xf, function, arity as c_int) == (C_FUNCTION, proof_method as *const () as usize, PROOF_ARITY)
        })
    })
}

/// The function of a method that is written in C and has this arity. `proof` is the entry of the recorder's own method.
///
/// # Safety
/// Both must be method entries.
pub(super) unsafe fn c_function(proof: Raw, entry: Raw, arity: c_int) -> Option<usize> {
    // SAFETY: the caller's promise, and the layout is proven.
    let definition =
        is_proven(&[proof]).then(|| unsafe { (raw::word(entry, DEFINITION) as *const Definition).as_ref() })??;
    (definition.bits & 0xf == C_FUNCTION && definition.arity == arity).then_some(definition.function)
}

/// Gives just the `wanted` methods their stand-ins, and the others their own functions back. Tells whether
/// that could be done; it cannot if the layout is not proven.
pub fn set(safe_point: &mut SafePoint, vm: &'static Vm, wanted: Spliced) -> Jumps<bool> {
    let _off = safe_point.turn_collector_off()?;
    for _ in 0..MOST_TRIES {
        let extents = safe_point.list_extents(0)?;
        let slots = extents.iter().flat_map(|page| (page.start..page.end).step_by(page.stride));
        // SAFETY: the pages have just been listed, and no Ractor can collect before this thread calls the VM.
        let entries: List<Raw> = slots.filter(|&slot| unsafe { is_candidate(slot) }).collect();
        if !is_proven(&entries) {
            return Ok(false);
        }
        if switch_all(safe_point, vm, &entries, wanted)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` if another Ractor has called `GC.start` meanwhile, which works with the collector off, and may have
/// freed some of the entries.
fn switch_all(safe_point: &mut SafePoint, vm: &'static Vm, entries: &[Raw], wanted: Spliced) -> Jumps<Option<()>> {
    let cycle = stats::cycle();
    for &entry in entries {
        // SAFETY: the layout is proven, and no sweep has freed what the entry refers to. An entry that is still
        // being made has no definition.
        let definition = unsafe { (raw::word(entry, DEFINITION) as *mut Definition).as_mut() };
        let Some(definition) = definition.filter(|found| found.bits & 0xf == C_FUNCTION) else { continue };
        if let Some(index) = TARGETS.iter().position(|target| target.address() == definition.function) {
            if !TARGETS[index].is_among(wanted) {
                definition.function = ORIGINALS[index].load(Relaxed);
            }
        } else if wanted != Spliced::None && matches!(definition.arity, -1 | 1) {
            // SAFETY: it is a method entry. The function gives the method's original name.
            let label = safe_point.protect(|| unsafe { api::rb_profile_frame_method_name(entry) })?;
            // SAFETY: the entry is still there, and keeps both alive.
            let objects =
                || unsafe { [label, raw::word(entry, OWNER)].map(|value| Object::new(Still::new(vm), value)) };
            let index = (stats::cycle() == cycle).then(objects).and_then(|[label, owner]| target_named(owner?, label?));
            if stats::cycle() != cycle {
                return Ok(None);
            }
            if let Some(index) = index.filter(|&index| TARGETS[index].is_among(wanted))
                && definition.arity == TARGETS[index].arity()
                && [0, definition.function].contains(&ORIGINALS[index].load(Relaxed))
            {
                ORIGINALS[index].store(definition.function, Relaxed);
                definition.function = TARGETS[index].address();
            }
        }
    }
    Ok(Some(()))
}

/// The index of the target that has this method.
fn target_named(owner: Object, label: Object) -> Option<usize> {
    let is_last_word =
        |label: &&[u8]| TARGETS.iter().flat_map(|it| it.methods).any(|it| it.as_bytes().ends_with(label));
    let name = owner.method_name(label.name_bytes().filter(is_last_word)?);
    TARGETS.iter().position(|target| target.methods.contains(&name.as_str()))
}

/// A call on its way through a stand-in. Ruby may jump out through that frame, so it has nothing to drop.
struct Call {
    target: usize,
    receiver: Raw,
    count: c_int,
    arguments: *const Raw,
    outcome: Outcome,
}

extern "C" fn one<const TARGET: usize>(receiver: Raw, feature: Raw) -> Raw {
    any::<TARGET>(1, &feature, receiver)
}

extern "C" fn any<const TARGET: usize>(count: c_int, arguments: *const Raw, receiver: Raw) -> Raw {
    let mut call = Call { target: TARGET, receiver, count, arguments, outcome: Outcome::Failed };
    let address = &raw mut call as usize;
    // SAFETY: this is a method's body, with that many arguments, and the call outlives both callbacks.
    unsafe {
        let entered = || {
            let call = LoaderCall { id: address as u64, loader: TARGETS[TARGET].loader, argument: Value(*arguments) };
            guard_safe_point(|callbacks, safe_point| (callbacks.loader_entered)(safe_point, &call))
        };
        match count > 0 && !access::is_stack_nearly_full() && entered() == Some(true) {
            true => api::rb_ensure(call_original, address, leave, address),
            false => call_original(address),
        }
    }
}

extern "C" fn call_original(address: usize) -> Raw {
    let call = address as *mut Call;
    // SAFETY: the address is that of a call, and the original has the type of its stand-in.
    unsafe {
        let Call { target, receiver, count, arguments, .. } = *call;
        let original = ORIGINALS[target].load(Relaxed);
        let result = match TARGETS[target].stand_in {
            StandIn::One(_) => {
                std::mem::transmute::<usize, extern "C" fn(Raw, Raw) -> Raw>(original)(receiver, *arguments)
            }
            StandIn::Any(_) => std::mem::transmute::<usize, extern "C" fn(c_int, *const Raw, Raw) -> Raw>(original)(
                count, arguments, receiver,
            ),
        };
        (*call).outcome = if raw::is_truthy(result) { Outcome::Loaded } else { Outcome::AlreadyLoaded };
        result
    }
}

extern "C" fn leave(address: usize) -> Raw {
    // SAFETY: the address is that of a call, whose method has not yet returned.
    unsafe {
        let outcome = (*(address as *const Call)).outcome;
        guard_safe_point(|callbacks, safe_point| (callbacks.loader_left)(safe_point, address as u64, outcome));
    }
    raw::nil()
}
