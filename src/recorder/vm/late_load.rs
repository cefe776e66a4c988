//! Sets the library up in a Ruby that is already running. The process may not be able to read heapreel's Ruby files,
//! so the library has their text.

use std::ffi::c_int;
use std::sync::OnceLock;

use super::access::{Jumps, SafePoint};
use super::api::{self, Raw};
use super::callbacks::{self, Callbacks, guard_safe_point};
use super::methods::{self, Module};
use super::raw;
use crate::wire::kinds::Type;

/// Stands for the folder of those files in their paths. `recorder.rb` tells a late load by it.
const FOLDER: &str = "<heapreel>/heapreel";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../assets/lib/heapreel/", $name)))),*] };
}

/// It raises if this process cannot be recorded.
const CHECK: [(&str, &str); 1] = files!("attach.rb");
/// Each comes after those that it requires.
const FILES: [(&str, &str); 4] = files!("core.rb", "holders.rb", "ractors.rb", "recorder.rb");

pub struct Failure {
    pub reason: String,
    /// It has defined something, so no other set-up may follow.
    pub is_final: bool,
}

/// The deprecated way to ask for a job, which all five Rubies have, and which needs no set-up.
static REGISTER: OnceLock<unsafe extern "C" fn(u32, api::Callback, usize) -> c_int> = OnceLock::new();

/// In the postponed job that has loaded the library.
pub fn prepare(callbacks: &'static Callbacks) {
    methods::prepare(callbacks);
    // A child that is forked before the set-up needs one of its own.
    callbacks::follow_forks();
    let _ = api::Optional::find().job_register_one.map(|register| REGISTER.set(register));
}

/// Asks for a job that calls [`Callbacks::late_job`]. It may be called anywhere, even in a signal handler.
pub fn request_job() {
    extern "C" fn on_job(_: usize) {
        run_job();
    }
    // SAFETY: the function is safe to call at any time on a Ruby thread.
    let _ = REGISTER.get().filter(|_| api::ruby_native_thread_p() != 0).map(|it| unsafe { it(0, on_job, 0) });
}

/// Only as the body of a postponed job.
pub fn run_job() {
    // SAFETY: the VM runs a postponed job at a safe point, where Ruby may allocate.
    unsafe {
        guard_safe_point(|callbacks, safe_point| {
            if safe_point.protect(|| raw::learn())? {
                (callbacks.late_job)(safe_point);
            }
            Ok(())
        })
    };
}

/// Ruby code in a postponed job would swallow the program's exceptions, so the set-up is done on a new thread, which
/// then calls `then`.
pub fn begin(
    safe_point: &mut SafePoint,
    define: fn(Module),
    then: fn(&mut SafePoint, Result<(), Failure>) -> Jumps<()>,
) -> Result<(), Failure> {
    let reason = if safe_point.ignoring_jumps(is_exiting) == Some(true) {
        "it is exiting"
    } else if safe_point.spawn(move |safe_point| {
        let outcome = set_up(safe_point, define);
        then(safe_point, outcome)
    }) {
        return Ok(());
    } else {
        "it cannot start a thread"
    };
    Err(Failure { reason: reason.into(), is_final: false })
}

/// A thread that starts while the last finalizers run would outlive the VM. Calling even a method that is written in C
/// handles interrupts, so the question is asked only while none is pending.
fn is_exiting(safe_point: &mut SafePoint) -> Jumps<bool> {
    // SAFETY: this is a Ruby thread, and the method takes no argument.
    safe_point.protect(|| unsafe {
        let is_alive = api::rb_intern(c"alive?".as_ptr());
        api::rb_thread_interrupted(api::rb_thread_current()) == 0
            && !raw::is_truthy(api::rb_funcallv(api::rb_thread_main(), is_alive, 0, std::ptr::null()))
    })
}

fn set_up(safe_point: &mut SafePoint, define: fn(Module)) -> Result<(), Failure> {
    evaluate(safe_point, CHECK[0]).map_err(|_| Failure { reason: error_text(safe_point), is_final: false })?;
    // SAFETY: Ruby may allocate here, and `define` has nothing to drop.
    let defined = safe_point.protect(|| unsafe { methods::define_module(define) });
    let mut files = FILES.into_iter().chain([(CHECK[0].0, "Heapreel::Recorder.check!")]);
    let loaded = defined.and_then(|()| files.try_for_each(|file| evaluate(safe_point, file)));
    loaded.map_err(|_| Failure { reason: error_text(safe_point), is_final: true })
}

fn evaluate(safe_point: &mut SafePoint, (name, text): (&str, &str)) -> Jumps<()> {
    let (path, text) = (format!("{FOLDER}/{name}"), text.replace("\nrequire_relative ", "\n# "));
    // SAFETY: any Ruby code may run on this thread, and each pointer and count describe a slice.
    safe_point.protect(|| unsafe {
        let arguments: [Raw; 3] = [&text, &path, &path].map(|it| api::rb_utf8_str_new(it.as_ptr(), it.len() as _));
        let code = api::rb_funcallv(api::rb_cISeq, api::rb_intern(c"compile".as_ptr()), 3, arguments.as_ptr());
        api::rb_funcallv(code, api::rb_intern(c"eval".as_ptr()), 0, std::ptr::null());
    })
}

/// The message of the exception that has just been caught.
fn error_text(safe_point: &mut SafePoint) -> String {
    // SAFETY: `$!` is an exception if it is an ordinary object. The String is copied before Ruby runs again.
    unsafe {
        let error = Some(api::rb_errinfo()).filter(|&error| raw::type_of(error) == Type::OBJECT);
        let message = error.and_then(|error| safe_point.protect(|| api::rb_obj_as_string(error)).ok());
        let bytes = message.and_then(|message| raw::name_bytes(message));
        String::from_utf8_lossy(bytes.unwrap_or(b"the thread that was setting the recorder up was ended")).into()
    }
}
