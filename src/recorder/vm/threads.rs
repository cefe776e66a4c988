//! Ruby's threads and Ractors: starting a thread, waiting while others run, and holding the collector off.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Vm;
use super::access::{Jumps, SafePoint, Still};
use super::api::{self, FALSE, Raw};
use super::callbacks::guard;
use super::raw;
use crate::os;

type Work = Box<dyn FnOnce(&mut SafePoint) -> Jumps<()>>;

/// The native thread of the latest [`SafePoint::spawn`], while that runs.
static OWN_THREAD: AtomicUsize = AtomicUsize::new(0);

/// The address of the running Thread, if it is the recorder's own.
pub fn own_thread(_: Still) -> Option<u64> {
    // SAFETY: this is a Ruby thread.
    (OWN_THREAD.load(Relaxed) == os::thread_id()).then(|| unsafe { api::rb_thread_current() } as u64)
}

/// Turns the collector on again when it is dropped, unless the program had turned it off.
pub(super) struct CollectorOff {
    was_on: bool,
}

impl Drop for CollectorOff {
    fn drop(&mut self) {
        if self.was_on {
            // SAFETY: the function only clears a flag.
            unsafe { api::rb_gc_enable() };
        }
    }
}

impl SafePoint {
    /// It first finishes any cycle under way. No other thread may run while the result lasts.
    pub(super) fn turn_collector_off(&mut self) -> Jumps<CollectorOff> {
        // SAFETY: this is no hook.
        Ok(CollectorOff { was_on: self.protect(|| unsafe { api::rb_gc_disable() })? == FALSE })
    }

    /// Keeps `work`'s few allocations from collecting, as each would under `GC.stress`. Within a cycle, which
    /// is not how stress collects, the collector stays on, since turning it off would finish that cycle.
    pub(super) fn without_stress<T>(&mut self, work: impl FnOnce(&mut SafePoint) -> Jumps<T>) -> Jumps<T> {
        let _off = Vm::get().is_some_and(|vm| vm.stats.is_idle()).then(|| self.turn_collector_off()).transpose()?;
        work(self)
    }

    /// Starts a Ruby thread, where any Ruby code may run, and tells whether that worked. An exception that
    /// reaches that thread ends it silently.
    pub fn spawn(&mut self, work: impl FnOnce(&mut SafePoint) -> Jumps<()> + Send + 'static) -> bool {
        extern "C" fn body(work: usize) -> Raw {
            OWN_THREAD.store(os::thread_id(), Relaxed);
            // SAFETY: `spawn` gave the box away, and this is the body of a Ruby thread.
            guard(|_| unsafe { SafePoint::new(true).ignoring_jumps(*Box::from_raw(work as *mut Work)) });
            let _ = OWN_THREAD.compare_exchange(os::thread_id(), 0, Relaxed, Relaxed);
            raw::nil()
        }
        let work: *mut Work = Box::into_raw(Box::new(Box::new(work)));
        // SAFETY: Ruby may allocate here.
        let create =
            |safe_point: &mut SafePoint| safe_point.protect(|| unsafe { api::rb_thread_create(body, work as usize) });
        let started = self.ignoring_jumps(|safe_point| safe_point.without_stress(create)).is_some();
        if !started {
            // SAFETY: no thread has taken it.
            drop(unsafe { Box::from_raw(work) });
        }
        started
    }

    /// Lets other threads run during `wait`, which must not panic. It handles no interrupt: if one is pending,
    /// it gives false without calling `wait`.
    pub fn wait_uninterrupted<F: FnMut()>(&mut self, mut wait: F) -> bool {
        extern "C" fn body<F: FnMut()>(wait: usize) -> Raw {
            // SAFETY: it points to the closure below.
            unsafe { (*(wait as *mut F))() };
            1
        }
        // SAFETY: the VM may switch threads at any safe point.
        unsafe { api::rb_thread_call_without_gvl2(body::<F>, &raw mut wait as usize, 0, 0) != 0 }
    }

    /// Waits as Ruby's own reads do: other threads run, and so do signal handlers, which may raise.
    pub fn wait_readable(&mut self, file: BorrowedFd) -> Jumps<()> {
        assert!(self.may_run_ruby, "an interrupt would be swallowed here");
        // SAFETY: the descriptor is open.
        self.protect(|| unsafe { _ = api::rb_thread_wait_fd(file.as_raw_fd()) })
    }

    /// Waits in the same way.
    pub fn sleep_a_millisecond(&mut self) -> Jumps<()> {
        assert!(self.may_run_ruby, "an interrupt would be swallowed here");
        // SAFETY: the function takes any time.
        self.protect(|| unsafe { api::rb_thread_wait_for(api::TimeValue { seconds: 0, microseconds: 1000 }) })
    }
}

/// Tells one Ractor from the others.
pub struct RactorMark(OnceLock<usize>);

impl RactorMark {
    pub const fn new() -> RactorMark {
        RactorMark(OnceLock::new())
    }

    /// Marks the running Ractor.
    pub fn set(&self, safe_point: &mut SafePoint) -> Jumps<()> {
        let key = match self.0.get() {
            Some(&key) => key,
            // SAFETY: Ruby may allocate here.
            None => safe_point.protect(|| unsafe { api::rb_ractor_local_storage_value_newkey() })?,
        };
        let key = *self.0.get_or_init(|| key);
        // SAFETY: as above, and the key is the VM's.
        safe_point.protect(|| unsafe { api::rb_ractor_local_storage_value_set(key, raw::integer(1)) })
    }

    pub fn is_set(&self, _: &SafePoint) -> bool {
        // SAFETY: this is a Ruby thread, and the key is the VM's.
        self.0.get().is_some_and(|&key| raw::is_truthy(unsafe { api::rb_ractor_local_storage_value(key) }))
    }
}
