//! A lock that never waits for long, since the thread that wants it may be holding up the whole VM.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use super::faults;
use crate::os;

/// How long to wait for another Ractor that holds the lock. Then the recorder gives up.
const LOCK_TIMEOUT_NANOS: u64 = 2_000_000_000;

pub struct Lock<T> {
    value: Mutex<T>,
    /// The thread that holds it, or 0.
    holder: AtomicUsize,
    forked: AtomicBool,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Lock { value: Mutex::new(value), holder: AtomicUsize::new(0), forked: AtomicBool::new(false) }
    }

    /// Runs `work` on the value, and tells it whether the process has forked since the last use. `None` if
    /// the recorder has given up.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T, bool) -> R) -> Option<R> {
        if faults::has_given_up() {
            return None;
        }
        let mut value = self.try_lock().or_else(|| self.wait())?;
        self.holder.store(os::thread_id(), Relaxed);
        let forked = self.forked.load(Relaxed) && self.forked.swap(false, Relaxed);
        let result = work(&mut value, forked);
        self.holder.store(0, Relaxed);
        Some(result)
    }

    /// It works after giving up too.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(value) => Some(value),
            Err(TryLockError::Poisoned(value)) => Some(value.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn wait(&self) -> Option<MutexGuard<'_, T>> {
        let deadline = os::now() + LOCK_TIMEOUT_NANOS;
        while !faults::has_given_up() {
            if let Some(value) = self.try_lock() {
                return Some(value);
            } else if self.holder.load(Relaxed) == os::thread_id() {
                // Nothing under the lock calls back into the recorder, so Ruby has jumped out of it.
                faults::give_up("Ruby ran out of stack or memory inside the recorder");
            } else if os::now() > deadline {
                faults::give_up("another thread does not let go of the recorder");
            }
            std::thread::yield_now();
        }
        None
    }

    /// In a forked child, where only calls that are safe in a signal handler are allowed.
    pub fn note_fork(&self) {
        self.forked.store(true, Relaxed);
        // The thread that held the lock does not exist here, and has left the value half changed.
        if self.try_lock().is_none() {
            faults::give_up_silently();
        }
    }
}
