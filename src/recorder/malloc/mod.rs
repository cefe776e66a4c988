//! `record --malloc`: takes a random sample of the bytes that `malloc` hands out, and follows each to its `free`.
//!
//! It runs inside `malloc` on any thread, so it never takes the recorder's lock. It only notes what happens;
//! `observe::blocks` takes those notes at the next event, and gives them names.

mod journal;
pub mod libraries;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::journal::{Entry, Sample, SampleStack, note_fork, take_notes};
use crate::os::allocator::{self, Allocator};
use crate::os::random;
use crate::os::stand_ins::{self, Allocated, Sampler};
use crate::os::{self, backtrace, loader_locks, patches};
use crate::runtime::messages::say;
use crate::runtime::{faults, hook_table, safe_points};
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint, Still};
use crate::vm::callbacks::guard;
use crate::vm::frames::WholeStack;
use crate::vm::in_malloc::{self, RubyThread};
use crate::vm::native_threads;

/// How many native calls a sample has at most. They reach through `ruby_xmalloc` and the C library to who asked.
const NATIVE_DEPTH: usize = 12;
/// How many calls of the sampler's own may come before those.
const OWN_DEPTH: usize = 16;

/// The countdown while no samples are taken. It is short, since a busy thread may write it back over a new one.
const IDLE_DISTANCE: u64 = 256 << 10;

/// The mean of the bytes between two samples; 0 while none are taken.
static RATE: AtomicU64 = AtomicU64::new(0);
static RANDOM: AtomicU64 = AtomicU64::new(0);
static OBSTACLE: OnceLock<String> = OnceLock::new();

static SAMPLER: Sampler = Sampler {
    due: || os::keeping_errno(|| (distance(), is_on() && in_malloc::has_room())),
    allocated: |block| _ = guard(|_| take_sample(block)),
    freeing: |address| in_malloc::with_room(is_on(), || _ = guard(|_| journal::free(address))),
    looking_up: || _ = guard(|_| has_new_objects().then(|| patches::set(true))),
};

pub fn is_on() -> bool {
    RATE.load(Relaxed) != 0 && !faults::has_given_up()
}

/// Why malloc cannot be sampled in this process, once that has been tried.
pub fn obstacle() -> Option<&'static str> {
    OBSTACLE.get().map(String::as_str)
}

/// Samples at this rate from now on, or not at all.
pub fn set_rate(safe_point: &mut SafePoint, wanted: Option<u64>) -> Jumps<()> {
    let wanted = wanted.filter(|_| hook_table::ban().is_none() && obstacle().is_none()).unwrap_or(0);
    let before = RATE.load(Relaxed);
    if before == 0 && wanted != 0 {
        if let Err(reason) = start(safe_point)? {
            say(OBSTACLE.get_or_init(|| format!("malloc cannot be sampled, as {reason}; the rest is recorded")));
            return Ok(());
        }
        // The first job shows which of the VM's functions runs jobs.
        safe_points::request();
    }
    if before != wanted {
        RATE.store(wanted, Relaxed);
        stand_ins::set_countdowns(distance);
    }
    if before != 0 && wanted == 0 {
        journal::clear();
        // At exit the patches do no harm, and taking them out would only take time.
        if !hook_table::is_shutting_down() && loader_locks::is_idle() {
            patches::set(false);
        }
    }
    if has_new_objects() && loader_locks::is_idle() {
        patches::set(true);
    }
    Ok(())
}

fn start(safe_point: &mut SafePoint) -> Jumps<Result<(), &'static str>> {
    if let Err(reason) = stand_ins::prepare(&SAMPLER) {
        return Ok(Err(reason));
    }
    if !loader_locks::can_list() {
        return Ok(Err("this process was forked while another thread held the loader's lock"));
    }
    backtrace::prepare_for_threads();
    RANDOM.store(os::epoch_time(), Relaxed);
    patches::set(true);
    let is_seen = in_malloc::probe(safe_point);
    if !matches!(is_seen, Ok(true)) {
        patches::set(false);
    }
    Ok(if is_seen? { Ok(()) } else { Err("Ruby does not call it in a way that can be redirected") })
}

fn has_new_objects() -> bool {
    is_on() && patches::has_new_objects()
}

/// At each marking. A library that was loaded by another library may have gone unnoticed.
pub fn look_for_new_objects() {
    if has_new_objects() {
        safe_points::request();
    }
}

/// The bytes until the next sample. They are exponentially distributed, so that each byte has the same chance.
fn distance() -> u64 {
    match RATE.load(Relaxed) {
        0 => IDLE_DISTANCE,
        rate => (-random::uniform(RANDOM.fetch_add(1, Relaxed)).ln() * rate as f64) as u64,
    }
}

fn take_sample(block: Allocated) {
    let (Some(vm), rate @ 1..) = (Vm::get(), RATE.load(Relaxed)) else { return };
    let header = if matches!(allocator::allocator(), Allocator::Glibc { .. }) { 8 } else { 0 };
    let size = stand_ins::usable_size(&block).map_or(block.counted, |size| size + header);
    let chance = -(-(block.counted as f64) / rate as f64).exp_m1();

    let thread = in_malloc::calling_thread(vm, block.caller);
    let depth = if matches!(thread, RubyThread::Collecting) { 1 } else { NATIVE_DEPTH };
    let (native, is_moved) = native_stack(vm, block.caller, depth);
    let stack = match thread {
        _ if is_moved => SampleStack::Moved,
        RubyThread::Running(stack) => SampleStack::Read(stack),
        RubyThread::Outside => SampleStack::Due,
        RubyThread::Collecting | RubyThread::Unknown => SampleStack::None,
    };
    let is_stack_due = matches!(stack, SampleStack::Due);
    journal::add(Sample { address: block.address, size, weight: (size as f64 / chance) as u64, stack, native });
    if is_stack_due {
        native_threads::request_job_on_return();
    }
}

/// The return addresses from `caller` on, and whether they show Ruby emptying its transient heap.
fn native_stack(vm: &Vm, caller: usize, depth: usize) -> (Vec<usize>, bool) {
    let (mut native, mut own, mut is_moved) = (Vec::with_capacity(depth), 0, false);
    backtrace::each_call(|call| {
        if native.is_empty() && call.address != caller {
            own += 1;
            return own < OWN_DEPTH;
        }
        is_moved = vm.is_moving_contents(call);
        native.push(call.address);
        native.len() < depth && !is_moved && !vm.is_interpreting(call)
    });
    if native.is_empty() {
        native.push(caller);
    }
    (native, is_moved)
}

/// In the postponed job, which Ruby runs as a thread takes the GVL back, still in the call that had let go of it.
pub fn at_job(still: Still) {
    if is_on() {
        still.vm.learn_job_runner();
        journal::complete_stacks(|| WholeStack::now(still, true), native_threads::gets_own_job());
    }
}
