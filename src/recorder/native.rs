//! The methods of `Heapreel::Native` that set the recorder up and run its cameras.
//!
//! They are private to heapreel's Ruby files. None raises: a failure comes back as a String.

use std::ffi::{CStr, OsString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use crate::camera::{Camera, Options};
use crate::verbose::Verbose;
use crate::vm::api::{self, Optional, Value};
use crate::vm::layout::{Layout, Version};
use crate::vm::stats::{self, Keys};
use crate::vm::{Vm, frames, proof, values};
use crate::{collector, hooks, state, tend};

/// `Heapreel::Native`, while the library is being loaded.
#[derive(Clone, Copy)]
pub struct Module(Value);

static MODULE: OnceLock<Value> = OnceLock::new();

/// A C function that can be a Ruby method: it takes the receiver and then each argument.
pub trait Method {
    const ARITY: i32;
    fn address(self) -> *const c_void;
}

macro_rules! methods {
    ($($name:ident $arity:literal ($($argument:ty),*);)*) => {$(
        pub type $name = extern "C" fn(Value $(, $argument)*) -> Value;
        impl Method for $name {
            const ARITY: i32 = $arity;
            fn address(self) -> *const c_void {
                self as *const c_void
            }
        }
    )*};
}

methods! {
    Method0 0 ();
    Method1 1 (Value);
    Method2 2 (Value, Value);
    Method3 3 (Value, Value, Value);
    Method4 4 (Value, Value, Value, Value);
    Method5 5 (Value, Value, Value, Value, Value);
}

impl Module {
    /// Only for the library's `Init_` function.
    pub fn open() -> Module {
        // A panic is reported by `state::guard`, in one line.
        std::panic::set_hook(Box::new(|_| {}));
        values::learn_nil();
        // SAFETY: Ruby is loading the library, so it may allocate. It roots and pins both modules.
        Module(*MODULE.get_or_init(|| unsafe {
            api::rb_define_module_under(api::rb_define_module(c"Heapreel".as_ptr()), c"Native".as_ptr())
        }))
    }

    pub fn get() -> Option<Value> {
        MODULE.get().copied()
    }

    pub fn method<M: Method>(self, name: &CStr, method: M) {
        // SAFETY: Ruby is loading the library, and the arity is that of the function's type.
        unsafe { api::rb_define_singleton_method(self.0, name.as_ptr(), method.address(), M::ARITY) }
    }
}

pub fn define(module: Module) {
    module.method::<Method5>(c"set_up", set_up);
    module.method::<Method1>(c"ractor_tripwire", ractor_tripwire);
    module.method::<Method1>(c"hide", hide);
    module.method::<Method0>(c"obstacle", obstacle);
    module.method::<Method4>(c"add_camera", add_camera);
    module.method::<Method1>(c"remove_camera", remove_camera);
    module.method::<Method1>(c"reel_id", reel_id);
    module.method::<Method0>(c"be_verbose", be_verbose);
    module.method::<Method1>(c"mark", mark);
    module.method::<Method0>(c"allocated", allocated);
    module.method::<Method0>(c"settle", settle);
    module.method::<Method0>(c"rearm", rearm);
    module.method::<Method0>(c"shut_down", shut_down);
}

/// The body of a method: nil if it gives nothing or panics.
pub fn body(work: impl FnOnce() -> Option<Value>) -> Value {
    state::guard(work).flatten().unwrap_or_else(values::nil)
}

/// `set_up(version, command, library, stat_keys, info_keys)`: nil, or why this Ruby cannot be recorded.
extern "C" fn set_up(
    _: Value,
    version: Value,
    command: Value,
    library: Value,
    stat_keys: Value,
    info_keys: Value,
) -> Value {
    // SAFETY: a method may allocate, and its arguments are Ruby values.
    body(|| unsafe {
        let learn = || {
            let text = values::name(version).unwrap_or_default();
            let version = Version::parse(&text).ok_or_else(|| format!("{text} is no Ruby version"))?;
            let optional = Optional::find();
            let (layout, canary) = proof::find_bitmaps(Layout::of(version)?, &optional)?;
            let (keys, command) = (Keys::new(stat_keys, info_keys)?, values::name(command).unwrap_or_default());
            let library = values::name_bytes(library).ok_or("the library has no folder")?.to_vec();
            let vm = Vm { version, layout, canary, keys, optional, command, library }.install();
            frames::prepare();
            state::install(vm);
            tend::install(vm);
            Ok::<(), String>(())
        };
        Vm::get().is_none().then(learn)?.err().map(|reason| values::string(reason))
    })
}

extern "C" fn ractor_tripwire(_: Value, in_use: Value) -> Value {
    // SAFETY: a method may allocate.
    body(|| Some(unsafe { hooks::ractor_tripwire(Vm::get()?, values::is_truthy(in_use)) }))
}

/// `hide(object)`: keeps an object for good, out of the sight of `ObjectSpace.each_object`.
extern "C" fn hide(_: Value, object: Value) -> Value {
    if values::is_object(object) {
        // SAFETY: a method may allocate, and the caller drops its reference.
        unsafe { api::rb_gc_register_mark_object(api::rb_obj_hide(object)) };
    }
    values::nil()
}

/// `obstacle`: nil, or why the recorder has stopped for good since it was set up.
extern "C" fn obstacle(_: Value) -> Value {
    let reason = hooks::why_forbidden().or(state::has_given_up().then_some("the recorder has stopped"));
    // SAFETY: a method may allocate.
    body(|| reason.map(|reason| unsafe { values::string(reason) }))
}

/// `add_camera(folder, max_size, site_rate, closes)`: its id. It begins a reel unless the recording is paused.
extern "C" fn add_camera(_: Value, folder: Value, max_size: Value, site_rate: Value, closes: Value) -> Value {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(1);
    body(|| {
        let options = Options {
            // SAFETY: an argument is a Ruby value.
            folder: OsString::from_vec(unsafe { values::binary(folder) }?).into(),
            max_size: values::to_number(max_size)?,
            site_rate: values::to_number(site_rate)?.try_into().ok()?,
            closes: values::is_truthy(closes),
        };
        let id = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        state::with(|recorder| recorder.cameras.push(Camera::new(id, options)))?;
        // SAFETY: a method may run Ruby code.
        unsafe { tend::now() };
        Some(values::integer(id.into()))
    })
}

/// `remove_camera(id)`: finishes its reel, without calling `closing`.
extern "C" fn remove_camera(_: Value, id: Value) -> Value {
    body(|| {
        let id = values::to_number(id)? as u32;
        // SAFETY: a method may run Ruby code.
        unsafe { tend::finish(id, None) };
        state::with(|recorder| {
            recorder.cameras.extract_if(.., |camera| camera.id == id).for_each(|mut camera| camera.remote.leave())
        });
        // SAFETY: as above.
        unsafe { tend::now() };
        None
    })
}

/// `reel_id(camera)`: the id of the reel that it is recording, or nil.
extern "C" fn reel_id(_: Value, camera: Value) -> Value {
    body(|| {
        let id = state::with(|recorder| Some(recorder.take(values::to_number(camera)? as u32)?.out.reel_id()))??;
        // SAFETY: a method may allocate.
        Some(unsafe { values::string(id) })
    })
}

/// `be_verbose`: prints a line for each cycle that a reel records from now on.
extern "C" fn be_verbose(_: Value) -> Value {
    body(|| state::with(|recorder| recorder.sinks.push(Box::new(Verbose::default()))).and(None))
}

/// `mark(label)`: puts a marker into every open reel, and gives their number.
extern "C" fn mark(_: Value, label: Value) -> Value {
    body(|| {
        // SAFETY: an argument is a Ruby value.
        let label = unsafe { values::name(label) }?;
        state::with(|recorder| {
            let takes = recorder.cameras.iter_mut().filter_map(|camera| camera.take.as_mut());
            values::integer(takes.map(|take| take.mark(label.clone(), stats::cycle())).count() as u64)
        })
    })
}

/// `allocated`: `GC.stat(:total_allocated_objects)`, whatever the program has done to `GC`.
extern "C" fn allocated(_: Value) -> Value {
    body(|| Some(values::integer(Vm::get()?.keys.counter(stats::Counter::Allocated))))
}

/// `settle`: finishes the cycle under way, if anything watches it.
extern "C" fn settle(_: Value) -> Value {
    // SAFETY: a method runs outside any hook.
    body(|| hooks::any_are_on().then(|| unsafe { collector::between_cycles(Vm::get()?, |_, _| ()) }).and(None))
}

/// `rearm`: puts back the hooks that Ruby removed as it began to shut down.
extern "C" fn rearm(_: Value) -> Value {
    // SAFETY: a method may allocate.
    state::guard(|| unsafe { hooks::rearm_at_shutdown() });
    values::nil()
}

/// `shut_down`: removes every hook for good, before Ruby takes its heap apart.
extern "C" fn shut_down(_: Value) -> Value {
    // SAFETY: a method may allocate.
    state::guard(|| unsafe { hooks::forbid("Ruby is shutting down") });
    values::nil()
}
