//! The running thread's native stack, from the unwinder that Rust's panics use.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::{c, loader_locks, now};

/// How long a fork waits for other threads to finish unwinding.
const FORK_TIMEOUT_NANOS: u64 = 100_000_000;

/// Before glibc 2.35 the unwinder takes a lock of the loader's, which a forked child would never get back. So a
/// fork waits for the threads that unwind, and none begins meanwhile.
static UNWINDING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone, Copy)]
pub struct Call {
    /// Where it returns to.
    pub address: usize,
    /// Where the calling function begins.
    pub function: usize,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, usize) -> c_int, data: usize) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
}

/// Calls `visit`, which must not panic, from the innermost call on, until it gives false. It ends at code that has no
/// tables for unwinding, such as a JIT's.
pub fn each_call<F: FnMut(Call) -> bool>(mut visit: F) {
    extern "C" fn step<F: FnMut(Call) -> bool>(context: *mut c_void, visit: usize) -> c_int {
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder gave the context, and `visit` points to the closure below.
        unsafe {
            let call = Call { address: _Unwind_GetIP(context), function: _Unwind_GetRegionStart(context) };
            if call.address != 0 && (*(visit as *mut F))(call) { 0 } else { END_OF_STACK }
        }
    }
    UNWINDING.fetch_add(1, SeqCst);
    if FORKING.load(SeqCst) == 0 && loader_locks::is_known_readable() {
        // SAFETY: the closure outlives the call.
        unsafe { _Unwind_Backtrace(step::<F>, &raw mut visit as usize) };
    }
    UNWINDING.fetch_sub(1, SeqCst);
}

/// The first `N` functions on the stack that are outside the recorder; 0 for those that are missing.
pub fn callers<const N: usize>() -> [usize; N] {
    let own = super::loader::loaded_objects().into_iter().find(|object| object.is_own());
    let (mut functions, mut found) = ([0; N], 0);
    each_call(|call| {
        if !own.as_ref().is_some_and(|own| own.contains(call.address)) {
            (functions[found], found) = (call.function, found + 1);
        }
        found < N
    });
    functions
}

/// Call it before any other thread unwinds.
pub fn prepare_for_threads() {
    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        let deadline = now() + FORK_TIMEOUT_NANOS;
        while UNWINDING.load(SeqCst) > 0 && now() < deadline {
            std::thread::yield_now();
        }
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        FORKING.store(0, SeqCst);
        UNWINDING.store(0, SeqCst);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = c::pthread_atfork(Some(before), Some(in_parent), Some(in_child)));
}
