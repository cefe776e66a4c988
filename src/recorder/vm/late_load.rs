//! Sets the library up in a Ruby that is already running. The process may not be able to read heapreel's Ruby files,
//! so the library has their text.

use super::access::{Jumps, SafePoint};
use super::api::{self, Raw};
use super::callbacks::{Callbacks, guard_safe_point};
use super::methods::{self, Module};
use super::raw;

/// Stands for the folder of those files in their paths. `recorder.rb` tells a late load by it.
const FOLDER: &str = "<heapreel>/heapreel";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../assets/lib/heapreel/", $name)))),*] };
}

/// It raises if this process cannot be recorded.
const CHECK: [(&str, &str); 1] = files!("attach.rb");
/// Each comes after those that it requires.
const FILES: [(&str, &str); 4] = files!("core.rb", "holders.rb", "ractors.rb", "recorder.rb");

/// The body of the postponed job that has loaded the library. Ruby code would swallow the program's exceptions there,
/// so all else is done on a new thread. `then` gets the reason if that fails; it is dropped if there is no such thread.
pub fn begin(
    callbacks: &'static Callbacks,
    define: fn(Module),
    then: impl FnOnce(&mut SafePoint, Result<(), String>) -> Jumps<()> + Send + 'static,
) {
    methods::prepare(callbacks);
    let start = |_: &Callbacks, safe_point: &mut SafePoint| {
        // SAFETY: Ruby may allocate here.
        if safe_point.protect(|| unsafe { raw::learn() })? && !is_exiting(safe_point)? {
            safe_point.spawn(move |safe_point| {
                let outcome = set_up(safe_point, define).map_err(|_| error_text(safe_point));
                then(safe_point, outcome)
            });
        }
        Ok(())
    };
    // SAFETY: the VM runs a postponed job at a safe point.
    unsafe { guard_safe_point(start) };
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

fn set_up(safe_point: &mut SafePoint, define: fn(Module)) -> Jumps<()> {
    CHECK.into_iter().try_for_each(|file| evaluate(safe_point, file))?;
    // SAFETY: Ruby may allocate here, and `define` has nothing to drop.
    safe_point.protect(|| unsafe { methods::define_module(define) })?;
    FILES.into_iter().try_for_each(|file| evaluate(safe_point, file))?;
    evaluate(safe_point, (CHECK[0].0, "Heapreel::Recorder.check!"))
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
        let error = Some(api::rb_errinfo()).filter(|&error| raw::type_of(error) == crate::wire::kinds::Type::OBJECT);
        let message = error.and_then(|error| safe_point.protect(|| api::rb_obj_as_string(error)).ok());
        let bytes = message.and_then(|message| raw::name_bytes(message));
        String::from_utf8_lossy(bytes.unwrap_or(b"the thread that was setting the recorder up was ended")).into()
    }
}
