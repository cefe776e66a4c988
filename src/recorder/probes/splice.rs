//! Puts a function of the recorder's in front of one of Ruby's C methods.
//!
//! Only the pointer in the method's definition changes. So the method keeps its identity and its
//! aliases, no frame is added to a backtrace, and no hook or warning fires. The alternative, an event
//! for every C call, does not tell the arguments, slows the whole program and switches the JIT off.

use std::ffi::c_int;

use crate::vm::api::{self, Value};
use crate::vm::{listing, values};
use crate::wire::kinds::Type;

unsafe extern "C" {
    fn rb_profile_frame_method_name(frame: Value) -> Value;
    fn rb_f_require(receiver: Value, feature: Value) -> Value;
}

/// The start of `rb_method_definition_t` for a C method.
#[repr(C)]
pub struct Definition {
    /// The low four bits of the first byte are the method's type.
    bits: usize,
    pub function: usize,
    invoker: usize,
    arity: c_int,
}

pub struct CMethod {
    /// Such as `Kernel#require`, under its original name, or `Kernel.require`.
    pub name: String,
    pub arity: c_int,
    pub definition: *mut Definition,
}

/// Every C method whose original name is `wanted`; a definition may be there more than once. `None`
/// unless `Kernel.require` proves the layout, by showing the function that Ruby exports for it.
///
/// # Safety
/// Not in a hook, and not while the recorder is locked. The result holds until Ruby runs again.
pub unsafe fn find(wanted: impl Fn(&[u8]) -> bool) -> Option<Vec<CMethod>> {
    const METHOD_ENTRY: usize = 6;
    const C_FUNCTION: usize = 1;
    let vm = crate::vm::Vm::get()?;
    // SAFETY: the caller's promise. Listing ends the cycle under way, so all that is in use is intact.
    // A method entry's words are its flags, class, definition, name and owner.
    let methods: Vec<CMethod> = unsafe {
        let pages = listing::list(api::rb_objspace_each_objects, 0);
        let slots = pages.iter().flat_map(|page| (page.start..page.end).step_by(page.stride));
        let entries = slots
            .filter(|&slot| values::type_of(slot) == Type::IMEMO && values::head(slot).0 >> 12 & 0xf == METHOD_ENTRY);
        let read = |entry: Value| {
            let [_, _, definition, _, owner] = *(entry as *const [usize; 5]);
            let definition = definition as *mut Definition;
            let arity = definition.as_ref().filter(|found| found.bits & 0xf == C_FUNCTION)?.arity;
            let name = values::name_bytes(rb_profile_frame_method_name(entry)).filter(|name| wanted(name))?;
            let singleton = values::type_of(owner) == Type::CLASS && api::rb_class_real(owner) != owner;
            let name = crate::vm::frames::qualified(vm, owner, singleton, String::from_utf8_lossy(name).into());
            Some(CMethod { name, arity, definition })
        };
        entries.filter_map(read).collect()
    };
    // SAFETY: each definition was just read.
    let proves = |method: &CMethod| unsafe { (*method.definition).function } == rb_f_require as *const () as usize;
    methods.iter().any(|method| method.arity == 1 && proves(method)).then_some(methods)
}
