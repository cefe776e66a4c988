//! What may be asked of Ruby from inside `malloc`, which any thread may call at any point.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Vm;
use super::access::{self, Jumps, SafePoint, Still};
use super::api;
use super::frames::WholeStack;
use super::native_threads::{self, is_ruby_thread};
use crate::os::backtrace::{self, Call};
use crate::os::spare_stack;
use crate::os::stand_ins::{self, PROBE_BYTES};

/// Where `ruby_xmalloc` and its kin call the allocator. They may collect, so compiled code has saved its position.
static XMALLOC_CALLS: [AtomicUsize; 5] = [const { AtomicUsize::new(0) }; 5];
/// The VM's function that runs postponed jobs, on the Rubies that empty their transient heap in one.
static JOB_RUNNER: AtomicUsize = AtomicUsize::new(0);

/// What the calling thread is to Ruby.
pub enum RubyThread {
    Running(WholeStack),
    /// It has let go of the GVL. Its stack cannot be read now, but will be the same when it takes the GVL back.
    Outside,
    /// It is collecting, so what it allocates is the collector's own.
    Collecting,
    /// It is none of Ruby's, or its stack cannot be read.
    Unknown,
}

/// False near the end of a Ruby thread's machine stack, where Ruby could jump out of the sampler.
pub fn has_room() -> bool {
    !has_gvl() || !access::is_stack_nearly_full()
}

/// Runs `work`, which must not unwind, even near that end. `is_whole` tells that the VM has not been taken apart.
#[inline(always)]
pub fn with_room(is_whole: bool, work: impl FnOnce()) {
    if is_whole && has_gvl() { access::with_room(work) } else { spare_stack::run_if(false, work) }
}

fn has_gvl() -> bool {
    is_ruby_thread() && api::ruby_thread_has_gvl_p() != 0
}

/// `caller` is where the allocator returns to. The VM must not have been taken apart.
pub fn calling_thread(vm: &'static Vm, caller: usize) -> RubyThread {
    if !is_ruby_thread() {
        return RubyThread::Unknown;
    }
    if api::ruby_thread_has_gvl_p() == 0 {
        return RubyThread::Outside;
    }
    if api::rb_during_gc() != 0 {
        return RubyThread::Collecting;
    }
    // A thread that is starting or ending has no frames, and only this function checks for that in every Ruby.
    if api::rb_sourcefile().is_null() {
        return RubyThread::Unknown;
    }
    // SAFETY: this is a Ruby thread, and the sampler calls nothing that allocates through Ruby.
    let still = unsafe { Still::new(vm) };
    let knows_line = XMALLOC_CALLS.iter().any(|call| call.load(Relaxed) == caller);
    if !knows_line && vm.version.reads_unsaved_positions() && !still.is_in_c_function() {
        return RubyThread::Unknown;
    }
    RubyThread::Running(WholeStack::now(still, knows_line))
}

/// Makes Ruby allocate in each of its ways, and tells whether the stand-ins saw that.
pub fn probe(safe_point: &mut SafePoint) -> Jumps<bool> {
    let mut are_all_seen = Vm::get().is_some_and(native_threads::follow);
    for (way, call) in XMALLOC_CALLS.iter().enumerate() {
        // SAFETY: Ruby may allocate here, and each block is freed once.
        let allocate = || unsafe {
            api::ruby_xfree(match way {
                0 => api::ruby_xmalloc(PROBE_BYTES),
                1 => api::ruby_xmalloc2(PROBE_BYTES, 1),
                2 => api::ruby_xcalloc(PROBE_BYTES, 1),
                3 => api::ruby_xrealloc(api::ruby_xmalloc(1), PROBE_BYTES),
                _ => api::ruby_xrealloc2(api::ruby_xmalloc(1), PROBE_BYTES, 1),
            });
        };
        let mut outcome = Ok(());
        let caller = stand_ins::probe(|| outcome = safe_point.protect(allocate));
        outcome?;
        call.store(caller.unwrap_or(0), Relaxed);
        are_all_seen &= caller.is_some();
    }
    Ok(are_all_seen)
}

impl Vm {
    /// In a postponed job.
    pub fn learn_job_runner(&self) {
        if self.version.has_transient_heap() && JOB_RUNNER.load(Relaxed) == 0 {
            JOB_RUNNER.store(backtrace::callers::<1>()[0], Relaxed);
        }
    }

    /// Whether a native stack with this call is moving an object's contents out of the transient heap.
    pub fn is_moving_contents(&self, call: Call) -> bool {
        call.function == JOB_RUNNER.load(Relaxed) && call.function != 0
    }

    /// Whether this call is the interpreter's. What lies beyond it has only called Ruby code.
    pub fn is_interpreting(&self, call: Call) -> bool {
        self.interpreter.contains(&call.function)
    }

    /// An address in Ruby's own code.
    pub fn code_address(&self) -> usize {
        self.interpreter[0]
    }
}
