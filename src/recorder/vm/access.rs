//! The tokens that prove what may be done at the moment. Only `vm` makes them, as the VM calls in.
//!
//! The recorder's lock asks for a [`Still`], and a [`SafePoint`] cannot be used while it lends one. So the
//! compiler refuses code that would allocate through Ruby, raise or collect while the recorder is locked.
//! The one exception is the GC hook's list of pages: see `page_list::Gathered::new`.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Vm;
use super::api::{self, Raw};
use super::raw;
use crate::os::spare_stack;
use crate::wire::kinds::Type;

/// Proves that this thread runs no Ruby code and starts no collection for `'a`, so objects can be read.
#[derive(Clone, Copy)]
pub struct Still<'a> {
    pub vm: &'static Vm,
    on_this_thread: PhantomData<&'a *const ()>,
}

impl Still<'_> {
    /// # Safety
    /// This must be a Ruby thread, which calls nothing that may allocate through Ruby while the token lasts.
    #[inline]
    pub(super) unsafe fn new(vm: &'static Vm) -> Self {
        Still { vm, on_this_thread: PhantomData }
    }
}

/// Proves that this is a Ruby thread outside any collection and any internal hook, so Ruby may allocate.
pub struct SafePoint {
    /// Whether an exception that arrives now can be passed on to the program. If not, as in a postponed job,
    /// no Ruby code may run: it would swallow a timeout that was aimed at the interrupted thread.
    pub(super) may_run_ruby: bool,
    on_this_thread: PhantomData<*const ()>,
}

/// Ruby has left a call by an exception, a `throw` or the thread's end. The method that Ruby called
/// resumes that once its Rust frames have returned.
#[must_use]
pub struct Jump(pub(super) c_int);

pub type Jumps<T> = Result<T, Jump>;

impl SafePoint {
    /// # Safety
    /// What the token proves must be true, and the recorder must not be locked by this thread.
    pub(super) unsafe fn new(may_run_ruby: bool) -> SafePoint {
        SafePoint { may_run_ruby, on_this_thread: PhantomData }
    }

    /// `None` if the library has not been set up.
    #[inline]
    pub fn still(&self) -> Option<Still<'_>> {
        // SAFETY: whatever may allocate needs this token mutably, and it is borrowed.
        Vm::get().map(|vm| unsafe { Still::new(vm) })
    }

    /// Runs calls that Ruby may leave by a jump, which must not cross a Rust frame that has anything to drop.
    /// So `calls` holds nothing with a destructor, and does not panic.
    pub(super) fn protect<T: Copy, F: FnMut() -> T>(&mut self, calls: F) -> Jumps<T> {
        extern "C" fn body<T, F: FnMut() -> T>(task: usize) -> Raw {
            // SAFETY: it points to the pair below.
            let (calls, result) = unsafe { &mut *(task as *mut (F, Option<T>)) };
            *result = Some(calls());
            api::FALSE
        }
        let (mut task, mut state) = ((calls, None), 0);
        // SAFETY: this is a Ruby thread, and the pair outlives the call.
        unsafe { api::rb_protect(body::<T, F>, &raw mut task as usize, &mut state) };
        task.1.ok_or(Jump(state))
    }

    /// Runs `work`, and lets no jump go further; `$!` stays as it was. It is for work that runs no Ruby code,
    /// where only a lack of memory can raise.
    pub fn ignoring_jumps<T>(&mut self, work: impl FnOnce(&mut SafePoint) -> Jumps<T>) -> Option<T> {
        // SAFETY: this is a Ruby thread. Only nil or an exception may be put back into `$!`.
        unsafe {
            let error = api::rb_errinfo();
            let restore =
                |_: &Jump| api::rb_set_errinfo(if raw::type_of(error) == Type::OBJECT { error } else { raw::nil() });
            work(self).inspect_err(restore).ok()
        }
    }
}

/// Whether the machine stack has less than about 16 KiB left. If it overflows, Ruby jumps out of the
/// signal handler through whatever frames there are, and a lock that they hold stays held.
#[inline]
pub fn is_stack_nearly_full() -> bool {
    api::ruby_stack_check() != 0
}

/// Runs `work`, which must not unwind, on the spare stack if this Ruby thread's is nearly full. It is for work that may
/// not be left out, and that can come inside a collection: there Ruby does not survive an overflow.
#[inline(always)]
pub(super) fn with_room(work: impl FnOnce()) {
    // Asking makes the VM note where the stack ends. After a compaction Ruby 3.1 scans it up to there, and undoes
    // the moves of each page that it finds a pointer to. So only a collection's first callback asks.
    const NEARBY: usize = 3 << 10;
    static ROOM_AT: AtomicUsize = AtomicUsize::new(0);
    let marker = 0u8;
    let here = &raw const marker as usize;
    let is_known = here.abs_diff(ROOM_AT.load(Relaxed)) < NEARBY;
    let is_full = !is_known && is_stack_nearly_full();
    if !is_known && !is_full {
        ROOM_AT.store(here, Relaxed);
    }
    spare_stack::run_if(is_full, work);
    if is_full {
        // The sampler may have asked on the spare stack.
        is_stack_nearly_full();
    }
}

/// Whether about 64 KiB are left, for work that goes deep into the VM and the C library.
pub fn has_ample_stack() -> bool {
    has_stack_for(48 << 10)
}

/// Whether so many bytes can be used before the stack is nearly full.
pub(super) fn has_stack_for(bytes: usize) -> bool {
    const STEP: usize = 8 << 10;
    #[inline(never)]
    fn has_room_below(steps: usize) -> bool {
        // Each step fits in what the check before it has found.
        let step = std::mem::MaybeUninit::<[u8; STEP]>::uninit();
        let has_room = !is_stack_nearly_full() && (steps <= 1 || has_room_below(steps - 1));
        std::hint::black_box(&step);
        has_room
    }
    !is_stack_nearly_full() && has_room_below(bytes.div_ceil(STEP))
}
