//! The module `Heapreel::Native`: Rust functions as its methods, and calls of those that Ruby code gives it.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use super::access::{self, Jump, Jumps, SafePoint};
use super::api::{self, Raw};
use super::callbacks::{CALLBACKS, Callbacks, guard};
use super::raw;
use super::reply::Reply;
use super::value::Value;
use crate::os::memory;

static MODULE: OnceLock<Raw> = OnceLock::new();

/// `Heapreel::Native`, while the library is being loaded.
#[derive(Clone, Copy)]
pub struct Module(Raw);

/// The body of the library's `Init_` function. If Ruby raises here, it leaves through `define` and its callers,
/// so they have nothing to drop.
pub fn initialize(callbacks: &'static Callbacks, define: fn(Module)) {
    prepare(callbacks);
    // SAFETY: Ruby is loading the library, so it may allocate.
    unsafe {
        if !raw::learn() {
            api::rb_raise(api::rb_eLoadError, c"this Ruby's Strings are not laid out as heapreel expects".as_ptr());
        }
        define_module(define);
    }
}

/// What must come before the first call of [`guard`].
pub(super) fn prepare(callbacks: &'static Callbacks) {
    // A panic is reported by `Callbacks::fault`, in one line.
    std::panic::set_hook(Box::new(|_| {}));
    memory::prepare();
    let _ = CALLBACKS.set(callbacks);
}

/// # Safety
/// It allocates through Ruby, and may leave by a jump.
pub(super) unsafe fn define_module(define: fn(Module)) {
    // SAFETY: the caller's promise. Ruby roots and pins both modules.
    let module =
        unsafe { api::rb_define_module_under(api::rb_define_module(c"Heapreel".as_ptr()), c"Native".as_ptr()) };
    let _ = MODULE.set(module);
    super::splice::define_proof(module);
    define(Module(module));
}

impl Module {
    /// Defines a singleton method. It gives nil if it is called with other than `N` arguments, or panics.
    pub fn method<const N: usize, R: Into<Reply>, F: Fn(&mut SafePoint, [Value; N]) -> Jumps<R> + Copy>(
        self,
        name: &CStr,
        _function: F,
    ) {
        const { assert!(size_of::<F>() == 0, "a method is a function, or a closure that captures nothing") };
        // SAFETY: Ruby is loading the library, and the function has the type for any number of arguments.
        unsafe { api::rb_define_singleton_method(self.0, name.as_ptr(), run_method::<N, R, F> as *const c_void, -1) }
    }

    /// Lets any Ractor call the methods that `define` defines.
    pub fn for_any_ractor(self, define: fn(Module)) {
        // SAFETY: Ruby is loading the library, and restores the setting when it has.
        unsafe { api::rb_ext_ractor_safe(true) };
        define(self);
        // SAFETY: as above.
        unsafe { api::rb_ext_ractor_safe(false) };
    }
}

extern "C" fn run_method<const N: usize, R: Into<Reply>, F: Fn(&mut SafePoint, [Value; N]) -> Jumps<R> + Copy>(
    count: c_int,
    arguments: *const Value,
    _receiver: Raw,
) -> Raw {
    // SAFETY: this is a method's body, with that many arguments. `F` has no size, and `Module::method` was
    // given one. When this frame jumps, it has nothing left to drop.
    unsafe {
        if access::is_stack_nearly_full() {
            api::rb_raise(api::rb_eSysStackError, c"stack level too deep".as_ptr());
        }
        if count as usize != N {
            return raw::nil();
        }
        let (function, arguments) = (std::mem::zeroed::<F>(), std::array::from_fn(|index| *arguments.add(index)));
        // The outcome is kept outside the guard, so that a fault after a jump does not lose the jump.
        let mut outcome = Ok(raw::nil());
        guard(|_| {
            let safe_point = &mut SafePoint::new(true);
            outcome = function(safe_point, arguments).and_then(|reply| reply.into().to_ruby(safe_point));
        });
        outcome.unwrap_or_else(|Jump(state)| api::rb_jump_tag(state))
    }
}

impl SafePoint {
    /// Whether [`SafePoint::call`] is allowed here. If not, it needs a thread of its own.
    pub fn may_run_ruby(&self) -> bool {
        self.may_run_ruby
    }

    /// Calls a method that heapreel's Ruby files have defined on the module. Other threads can run meanwhile.
    pub fn call<const N: usize>(&mut self, method: &CStr, numbers: [u64; N]) -> Jumps<()> {
        assert!(self.may_run_ruby, "Ruby code would swallow the program's exceptions here");
        let (module, arguments) = (*MODULE.get().expect("the library is loaded"), numbers.map(raw::integer));
        // SAFETY: any Ruby code may run here, and the pointer and count describe `arguments`.
        self.protect(|| unsafe {
            _ = api::rb_funcallv(module, api::rb_intern(method.as_ptr()), N as c_int, arguments.as_ptr())
        })
    }
}
