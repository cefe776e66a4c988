//! A machine stack of the recorder's own, for work that must be done when the program's is nearly full.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// It has no guard page, so it is many times what a callback and a signal handler on top of it take. It is not
/// resident until it is used.
const BYTES: usize = 256 << 10;

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; BYTES]>);

// SAFETY: only the thread that has set `IS_TAKEN` uses it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

type Body = unsafe extern "C" fn(task: usize);

/// Runs `work`, which must not unwind: on the spare stack if that `is_needed` and free, else on the running one. Either
/// way its frames are not the caller's, so that needs only a few words.
#[inline(always)]
pub fn run_if<F: FnOnce()>(is_needed: bool, work: F) {
    #[inline(never)]
    unsafe extern "C" fn body<F: FnOnce()>(task: usize) {
        // SAFETY: it points to the option below.
        if let Some(work) = unsafe { &mut *(task as *mut Option<F>) }.take() {
            work();
        }
    }
    let mut task = Some(work);
    let task = &raw mut task as usize;
    // SAFETY: the task outlives the call, and the flag makes this thread the stack's only user.
    unsafe {
        if is_needed && !IS_TAKEN.swap(true, Acquire) {
            call_on(task, body::<F>, STACK.0.get() as usize + BYTES);
            IS_TAKEN.store(false, Release);
        } else {
            body::<F>(task);
        }
    }
}

/// Calls `body(task)` on the stack that ends at `top`. It has no tables for unwinding, so a backtrace ends here.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[unsafe(naked)]
unsafe extern "C" fn call_on(task: usize, body: Body, top: usize) {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("push rbp", "mov rbp, rsp", "mov rsp, rdx", "call rsi", "leave", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        "ret"
    );
}

/// Other processors stay on the running stack.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe extern "C" fn call_on(task: usize, body: Body, _: usize) {
    // SAFETY: the caller's promise.
    unsafe { body(task) }
}
