//! Finds out whether the loader's locks can be had, without waiting for them.
//!
//! One guards its list of objects. A forked child never gets that one if another thread held it at the fork. The
//! other is held for a whole `dlopen`, whose constructors may take long, or wait for Ruby. Neither can be tried, so a
//! short-lived thread takes both, and the caller waits for that thread only so long.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::{c, linux, now};

/// How long to wait for the thread to start and read the list, and then for it to get the other lock.
const LIST_TIMEOUT_NANOS: u64 = 250_000_000;
const LOAD_TIMEOUT_NANOS: u64 = 50_000_000;

/// The process in which the list is known to be readable, and the one in which such a thread is running.
static READABLE_IN: AtomicU32 = AtomicU32::new(0);
static TRYING_IN: AtomicU32 = AtomicU32::new(0);

/// As the recorder is loaded, which has taken both locks.
pub fn note_loaded() {
    READABLE_IN.store(std::process::id(), SeqCst);
}

/// It never waits, and is false in a forked child until [`can_list`] has been asked.
pub fn is_known_readable() -> bool {
    READABLE_IN.load(SeqCst) == std::process::id()
}

/// Whether the list of loaded objects can be read.
pub fn can_list() -> bool {
    is_known_readable() || start_trying() && wait(LIST_TIMEOUT_NANOS, is_known_readable)
}

/// Whether, a moment ago, no other thread was loading a library.
pub fn is_idle() -> bool {
    let is_done = || TRYING_IN.load(SeqCst) == 0;
    can_list() && start_trying() && wait(LOAD_TIMEOUT_NANOS, is_done)
}

fn wait(nanos: u64, is_done: impl Fn() -> bool) -> bool {
    let deadline = now() + nanos;
    while !is_done() && now() < deadline {
        std::thread::sleep(Duration::from_micros(20));
    }
    is_done()
}

/// False if an earlier thread is still waiting, or none can be started.
fn start_trying() -> bool {
    extern "C" fn stop_at_first(_: usize, _: usize, _: usize) -> std::ffi::c_int {
        1
    }
    // It allocates nothing, and so gets no arena.
    extern "C" fn take_both(_: usize) -> usize {
        // SAFETY: the callback reads nothing.
        unsafe { linux::each_loaded_object(stop_at_first, 0) };
        note_loaded();
        c::dladdr(take_both as *const () as usize, &mut [0; 4]);
        TRYING_IN.store(0, SeqCst);
        0
    }
    if TRYING_IN.swap(std::process::id(), SeqCst) == std::process::id() {
        return false;
    }
    // The thread inherits this mask, and so takes none of the program's signals.
    let (mut thread, mut blocked) = (0, [0; 16]);
    c::pthread_sigmask(c::SIG_SETMASK, &[u64::MAX; 16], Some(&mut blocked));
    // SAFETY: the thread has default attributes, and is detached once.
    let is_started = unsafe { c::pthread_create(&mut thread, 0, take_both, 0) == 0 && c::pthread_detach(thread) == 0 };
    c::pthread_sigmask(c::SIG_SETMASK, &blocked, None);
    if !is_started {
        TRYING_IN.store(0, SeqCst);
    }
    is_started
}
