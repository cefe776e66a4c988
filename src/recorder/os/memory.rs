//! The recorder's allocator, which makes running out of memory a fault that can be caught.
//!
//! Rust aborts the process when an ordinary allocation fails, and an allocator may not unwind. So when
//! `malloc` fails, this one serves the request from a static reserve and notes the failure, and the next
//! [`check`] unwinds. For that to hold, whatever grows with the recorded program is kept in the types of
//! `os::collections`, which check at each step and ask for large blocks in a way that may fail.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

/// More than the recorder's buffers can grow by between two checks. It is not resident until it is used.
const RESERVE_BYTES: usize = 4 << 20;
/// The end of the reserve is for blocks smaller than this, so that unwinding and one message always fit.
const SMALL_BYTES: usize = 64 << 10;
/// A block that is given back to `malloc` at the first failure. Unwinding uses thread-local storage,
/// which the dynamic loader takes from `malloc` itself, aborting if it gets none.
const SPARE: Layout = Layout::new::<[u8; 16 << 10]>();

/// What [`check`] unwinds with.
pub struct OutOfMemory;

struct Allocator {
    reserve: UnsafeCell<[u8; RESERVE_BYTES]>,
    /// The number of living blocks in the reserve, above 32 bits for the offset of its unused part.
    taken: AtomicU64,
    spare: AtomicPtr<u8>,
    failed: AtomicBool,
}

// SAFETY: `taken` gives each part of the reserve to one owner.
unsafe impl Sync for Allocator {}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator {
    reserve: UnsafeCell::new([0; RESERVE_BYTES]),
    taken: AtomicU64::new(0),
    spare: AtomicPtr::new(ptr::null_mut()),
    failed: AtomicBool::new(false),
};

/// In a build with debug assertions: how many more allocations succeed, so that tests can make each fail.
static ALLOWED: AtomicU64 = AtomicU64::new(u64::MAX);

/// The bytes of the recorder's living blocks.
static IN_USE: AtomicU64 = AtomicU64::new(0);

pub fn bytes_in_use() -> u64 {
    IN_USE.load(Relaxed)
}

/// Call it once, as the library is loaded.
pub fn prepare() {
    // SAFETY: the layout has a size.
    ALLOCATOR.spare.store(unsafe { System.alloc(SPARE) }, Relaxed);
    if cfg!(debug_assertions)
        && let Some(count) = std::env::var("HEAPREEL_ALLOWED_ALLOCATIONS").ok().and_then(|count| count.parse().ok())
    {
        ALLOWED.store(count, Relaxed);
    }
}

/// Unwinds with [`OutOfMemory`] if an allocation has failed since the last check.
#[inline]
pub fn check() {
    if has_failed() {
        unwind();
    }
}

#[inline]
pub fn has_failed() -> bool {
    ALLOCATOR.failed.load(Relaxed)
}

/// Makes the next [`check`] unwind.
pub fn note_failure() {
    ALLOCATOR.failed.store(true, Relaxed);
}

/// For a request that has been refused.
#[cold]
pub fn unwind() -> ! {
    panic::resume_unwind(Box::new(OutOfMemory))
}

/// Forgets the failure, once it has been dealt with.
pub fn recover() {
    ALLOCATOR.failed.store(false, Relaxed);
}

/// Runs work that leaves nothing half done if it unwinds. `None` if it was refused a large block, which is then no
/// fault. If `malloc` has failed for a small one, it unwinds further.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Option<T> {
    check();
    match panic::catch_unwind(AssertUnwindSafe(|| (work(), check()).0)) {
        Ok(result) => Some(result),
        Err(panic) if panic.is::<OutOfMemory>() && !ALLOCATOR.spare.load(Relaxed).is_null() => {
            recover();
            None
        }
        Err(panic) => panic::resume_unwind(panic),
    }
}

#[inline]
fn is_allowed() -> bool {
    !cfg!(debug_assertions) || ALLOWED.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok()
}

impl Allocator {
    #[inline]
    fn is_reserved(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.reserve.get().addr()) < RESERVE_BYTES
    }

    /// Null if it does not fit.
    #[cold]
    fn take_reserved(&self, layout: Layout) -> *mut u8 {
        self.failed.store(true, Relaxed);
        let spare = self.spare.swap(ptr::null_mut(), Relaxed);
        if !spare.is_null() {
            // SAFETY: `prepare` allocated it so, and the swap has made this its only owner.
            unsafe { System.dealloc(spare, SPARE) };
        }
        let base = self.reserve.get().cast::<u8>();
        let room = RESERVE_BYTES - if layout.size() < SMALL_BYTES { 0 } else { 4 * SMALL_BYTES };
        let start = |taken: u64| (base.addr() + taken as u32 as usize).next_multiple_of(layout.align()) - base.addr();
        let take = |taken: u64| {
            let end = start(taken).checked_add(layout.size()).filter(|&end| end <= room)?;
            Some(((taken >> 32) + 1) << 32 | end as u64)
        };
        self.taken.fetch_update(AcqRel, Acquire, take).map_or(ptr::null_mut(), |taken| base.wrapping_add(start(taken)))
    }
}

// SAFETY: each block comes from the system's allocator, or is a part of the reserve that nothing else has.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = if is_allowed() { unsafe { System.alloc(layout) } } else { ptr::null_mut() };
        if block.is_null() {
            return self.take_reserved(layout);
        }
        IN_USE.fetch_add(layout.size() as u64, Relaxed);
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.is_reserved(block) {
            // The reserve is used again from its start once all of its blocks are back.
            let give_back = |taken: u64| Some(if taken >> 32 == 1 { 0 } else { taken - (1 << 32) });
            let _ = self.taken.fetch_update(AcqRel, Acquire, give_back);
        } else {
            IN_USE.fetch_sub(layout.size() as u64, Relaxed);
            // SAFETY: the caller's promise.
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A block that could not be resized is still whole.
        unsafe {
            let may_resize = !self.is_reserved(block) && is_allowed();
            let resized = if may_resize { System.realloc(block, layout, size) } else { ptr::null_mut() };
            if !resized.is_null() {
                IN_USE.fetch_add(size.wrapping_sub(layout.size()) as u64, Relaxed);
                return resized;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
