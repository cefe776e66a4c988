//! Requests for work at the next safe point.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::vm::callbacks;

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// The command sets this byte as it wakes the process, and sees by it when that has come to a safe point.
pub static AWAITED: AtomicBool = AtomicBool::new(false);

/// It may be called anywhere, even in a signal handler.
pub fn request() {
    REQUESTED.store(true, Relaxed);
    callbacks::request_job();
}

/// As [`request`], but only the next marking asks the VM for the job.
pub fn request_at_next_marking() {
    REQUESTED.store(true, Relaxed);
}

/// At each marking: asks again for a job that has not run. The VM's queue may have been full, or the stack.
pub fn repeat_request() {
    if REQUESTED.load(Relaxed) {
        callbacks::request_job();
    }
}

pub fn note_job_runs() {
    REQUESTED.store(false, Relaxed);
    AWAITED.store(false, Relaxed);
}
