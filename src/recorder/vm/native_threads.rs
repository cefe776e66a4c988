//! Which native threads are running a Ruby thread.
//!
//! From 3.3 a native thread keeps pointing to its Ruby thread after that has ended and been freed, and it may still
//! call `malloc` in a destructor. Asking Ruby then reads and writes freed memory. So the VM's thread events mark each
//! native thread for as long as it may ask.

use std::sync::OnceLock;

use super::Vm;
use super::api;
use super::callbacks::request_job;
use crate::os::ThreadWord;

/// `RUBY_INTERNAL_THREAD_EVENT_RESUMED` and `_EXITED`. Both fire on the thread's own native thread.
const HAS_GVL: u32 = 1 << 2;
const ENDS: u32 = 1 << 4;

/// The values of [`MARK`].
const NOT_RUBY: usize = 0;
const RUBY: usize = 1;
const RUBY_WANTS_JOB: usize = 2;

/// It is unset on Ruby 3.1, which has no such events, and clears its own pointers.
static MARK: OnceLock<ThreadWord> = OnceLock::new();

/// On a Ruby thread. Tells whether it worked. The hook stays for good, since removing one can hang a forked child.
pub(super) fn follow(vm: &Vm) -> bool {
    extern "C" fn on_event(event: u32, _: usize, _: usize) {
        let Some(mark) = MARK.get() else { return };
        let before = mark.get();
        mark.set(if event == ENDS { NOT_RUBY } else { RUBY });
        if (event, before) == (HAS_GVL, RUBY_WANTS_JOB) {
            request_job();
        }
    }
    let Some(add_hook) = vm.optional.add_thread_hook.filter(|_| MARK.get().is_none()) else { return true };
    let Some(word) = ThreadWord::new() else { return false };
    MARK.get_or_init(|| word).set(RUBY);
    // SAFETY: the function has the type of such a hook.
    unsafe { add_hook(on_event, HAS_GVL | ENDS, 0) };
    true
}

/// Whether Ruby may be asked about the running thread.
pub(super) fn is_ruby_thread() -> bool {
    MARK.get().is_none_or(|mark| mark.get() != NOT_RUBY) && api::ruby_native_thread_p() != 0
}

/// On a Ruby thread that has let go of the GVL: asks for the postponed job as it takes the GVL back.
pub fn request_job_on_return() {
    MARK.get().map_or_else(request_job, |mark| mark.set(RUBY_WANTS_JOB));
}

/// Whether each thread that has asked so gets a job of its own. If not, one thread's job can use up another's.
pub fn gets_own_job() -> bool {
    MARK.get().is_some()
}
