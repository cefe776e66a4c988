//! The functions that stand in for `malloc` and its kin while it is sampled.
//!
//! A call that is not sampled is a few instructions and a jump to the real function. It must stay without a frame of
//! its own: the machine stack may be about to overflow, and Ruby can hang if that happens one frame further on.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::collections::HASH_FACTOR;
use super::loader::{self, base_of};

/// A call that is sampled, once it has returned.
#[derive(Clone, Copy)]
pub struct Allocated {
    pub address: usize,
    /// What it counted for: its size, and [`CALL_BYTES`].
    pub counted: u64,
    /// Where it returns to.
    pub caller: usize,
}

/// None of these may unwind, or change `errno`.
pub struct Sampler {
    /// A sample is due. Gives the bytes until the next, and whether to take this one.
    pub due: fn() -> (u64, bool),
    pub allocated: fn(Allocated),
    /// A block that [`may_be_sampled`] is about to be freed or resized.
    pub freeing: fn(usize),
    /// Ruby or an extension is about to look a symbol up, as it does just after loading a library.
    pub looking_up: fn(),
}

/// Each call counts for so many bytes more than it asks for, so that empty blocks are sampled too.
const CALL_BYTES: u64 = 16;

static SAMPLER: OnceLock<&Sampler> = OnceLock::new();

#[derive(Clone, Copy)]
enum Function {
    Malloc,
    Calloc,
    Realloc,
    Free,
    PosixMemalign,
    AlignedAlloc,
    Memalign,
    Dlsym,
}

/// In the order of [`Function`].
const NAMES: [&CStr; 8] =
    [c"malloc", c"calloc", c"realloc", c"free", c"posix_memalign", c"aligned_alloc", c"memalign", c"dlsym"];
static REAL: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

type UsableSize = unsafe extern "C" fn(usize) -> usize;
static USABLE_SIZE: OnceLock<Option<UsableSize>> = OnceLock::new();

/// The bytes until the next sample. Threads are spread over these, so that they seldom contend for a cache line. Two
/// that share one may lose a count, which only delays a sample.
static COUNTDOWNS: [Countdown; 64] = [const { Countdown(AtomicU64::new(0)) }; 64];
#[repr(align(64))]
struct Countdown(AtomicU64);

/// A bit for each [`filter_index`] that a living sample has. It is small, since every `free` reads it.
static FILTER: [AtomicU64; 512] = [const { AtomicU64::new(0) }; 512];

/// While [`probe`] runs: the caller that asked for [`PROBE_BYTES`], the block that it got, and whether it was freed.
static IS_PROBING: AtomicBool = AtomicBool::new(false);
static PROBED: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
pub const PROBE_BYTES: usize = 3001;

/// A real function, and its stand-in.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub real: usize,
    pub stand_in: usize,
    pub is_dlsym: bool,
}

pub(super) fn pair(name: &CStr) -> Option<Pair> {
    let stand_ins: [*const (); NAMES.len()] = [
        malloc_entry as _,
        calloc_entry as _,
        realloc_entry as _,
        free as _,
        posix_memalign_entry as _,
        aligned_alloc_entry as _,
        memalign_entry as _,
        dlsym as _,
    ];
    let index = NAMES.iter().position(|&known| known == name)?;
    let is_dlsym = index == Function::Dlsym as usize;
    Some(Pair { real: REAL[index].load(Relaxed), stand_in: stand_ins[index] as usize, is_dlsym })
}

/// Finds the real functions. The error says why they cannot be stood in for.
pub fn prepare(sampler: &'static Sampler) -> Result<(), &'static str> {
    if !cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))) {
        return Err("that needs Linux on x86-64 or arm64");
    }
    let objects = loader::loaded_objects();
    for (name, real) in NAMES.iter().zip(&REAL) {
        // SAFETY: it is asked for as an address.
        let address = unsafe { loader::symbol::<usize>(name) }.ok_or("the C library lacks one of its functions")?;
        // Such an address may be a stub that jumps through an import, so a stand-in would end up calling itself.
        if objects.first().is_some_and(|executable| executable.contains(address)) {
            return Err("this Ruby's executable has a malloc of its own, or a stub for it");
        }
        real.store(address, Relaxed);
    }
    let is_its_own = |&function: &UsableSize| base_of(function as usize) == base_of(real(Function::Malloc));
    // SAFETY: that is the function's type.
    USABLE_SIZE.get_or_init(|| unsafe { loader::symbol(c"malloc_usable_size") }.filter(is_its_own));
    SAMPLER.get_or_init(|| sampler);
    Ok(())
}

/// What a living block takes of the allocator; `None` if the allocator does not tell.
pub fn usable_size(block: &Allocated) -> Option<u64> {
    // SAFETY: it is the allocator's own function, and the block is its own.
    USABLE_SIZE.get()?.map(|function| unsafe { function(block.address) } as u64)
}

/// Starts every thread's countdown afresh.
pub fn set_countdowns(mut bytes: impl FnMut() -> u64) {
    COUNTDOWNS.iter().for_each(|countdown| countdown.0.store(bytes(), Relaxed));
}

#[inline]
pub fn filter_index(address: usize) -> u16 {
    ((address >> 7 ^ address >> 22) % (FILTER.len() * 64)) as u16
}

#[inline]
pub fn may_be_sampled(address: usize) -> bool {
    let index = usize::from(filter_index(address));
    FILTER[index / 64].load(Relaxed) >> (index % 64) & 1 == 1
}

pub fn set_filter(index: u16, is_on: bool) {
    let (word, bit) = (&FILTER[usize::from(index) / 64], 1 << (index % 64));
    _ = if is_on { word.fetch_or(bit, Relaxed) } else { word.fetch_and(!bit, Relaxed) };
}

/// While no samples are taken: runs `work`, which must allocate [`PROBE_BYTES`] and free them. Gives where that call
/// returned to, if both went through the stand-ins.
pub fn probe(work: impl FnOnce()) -> Option<usize> {
    PROBED.iter().for_each(|word| word.store(0, Relaxed));
    IS_PROBING.store(true, Relaxed);
    set_countdowns(|| 0);
    work();
    IS_PROBING.store(false, Relaxed);
    let [caller, block, freed] = PROBED.each_ref().map(|word| word.load(Relaxed));
    set_filter(filter_index(block), false);
    (freed != 0).then_some(caller)
}

#[inline(always)]
fn real(function: Function) -> usize {
    REAL[function as usize].load(Relaxed)
}

/// Calls one of the allocator's functions. None has more than three arguments, and each ignores those that it lacks.
#[inline(always)]
unsafe fn call(function: Function, first: usize, second: usize, third: usize) -> usize {
    // SAFETY: `prepare` has found it before any import was redirected, and the caller passes on the program's call.
    unsafe { transmute::<usize, extern "C" fn(usize, usize, usize) -> usize>(real(function))(first, second, third) }
}

#[inline(always)]
fn countdown(thread: usize) -> &'static AtomicU64 {
    &COUNTDOWNS[((thread as u64).wrapping_mul(HASH_FACTOR) >> 58) as usize].0
}

#[inline(always)]
fn counted(function: Function, first: usize, second: usize, third: usize) -> u64 {
    let size = match function {
        Function::Malloc => first,
        Function::Calloc => first.saturating_mul(second),
        Function::PosixMemalign => third,
        _ => second,
    };
    (size as u64).saturating_add(CALL_BYTES)
}

/// Defines `$entry`, which adds the return address and the thread's pointer to the arguments, and `$counting`,
/// to which it jumps.
macro_rules! stand_in {
    ($entry:ident, $counting:ident, $function:expr) => {
        #[unsafe(naked)]
        extern "C" fn $entry() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("endbr64", "mov rcx, [rsp]", "mov r8, fs:0", "jmp {}", sym $counting);
            #[cfg(not(target_arch = "x86_64"))]
            std::arch::naked_asm!("hint #34", "mov x3, x30", "mrs x4, tpidr_el0", "b {}", sym $counting);
        }

        unsafe extern "C" fn $counting(first: usize, second: usize, third: usize, caller: usize, thread: usize) -> usize {
            let (left, is_due) =
                countdown(thread).load(Relaxed).overflowing_sub(counted($function, first, second, third));
            // SAFETY: the program's call is passed on.
            unsafe {
                if is_due || matches!($function, Function::Realloc) && may_be_sampled(first) {
                    return watched(first, second, third, caller, thread, $function as u8);
                }
                countdown(thread).store(left, Relaxed);
                call($function, first, second, third)
            }
        }
    };
}

stand_in!(malloc_entry, malloc, Function::Malloc);
stand_in!(calloc_entry, calloc, Function::Calloc);
stand_in!(realloc_entry, realloc, Function::Realloc);
stand_in!(posix_memalign_entry, posix_memalign, Function::PosixMemalign);
stand_in!(aligned_alloc_entry, aligned_alloc, Function::AlignedAlloc);
stand_in!(memalign_entry, memalign, Function::Memalign);

/// A call that is sampled, or that resizes a sample. Resizing counts as freeing a block and allocating another.
#[cold]
#[inline(never)]
unsafe extern "C" fn watched(
    first: usize,
    second: usize,
    third: usize,
    caller: usize,
    thread: usize,
    which: u8,
) -> usize {
    // SAFETY: the macro has made the number of a `Function`.
    let function = unsafe { transmute::<u8, Function>(which) };
    let Some(sampler) = SAMPLER.get() else { return 0 };
    if matches!(function, Function::Realloc) && first != 0 && may_be_sampled(first) {
        (sampler.freeing)(first);
    }
    let (counted, is_probing) = (counted(function, first, second, third), IS_PROBING.load(Relaxed));
    let (left, is_taken) = match countdown(thread).load(Relaxed).checked_sub(counted) {
        _ if is_probing => (0, counted == PROBE_BYTES as u64 + CALL_BYTES),
        Some(left) => (left, false),
        None => (sampler.due)(),
    };
    countdown(thread).store(left, Relaxed);
    // SAFETY: the program's call is passed on. When `posix_memalign` succeeds it has written the block's address.
    unsafe {
        if !is_taken {
            return call(function, first, second, third);
        }
        let result = call(function, first, second, third);
        let address = match function {
            Function::PosixMemalign if result as c_int == 0 => *(first as *const usize),
            Function::PosixMemalign => 0,
            _ => result,
        };
        if address != 0 && is_probing {
            PROBED[0].store(caller, Relaxed);
            PROBED[1].store(address, Relaxed);
            set_filter(filter_index(address), true);
        } else if address != 0 {
            (sampler.allocated)(Allocated { address, counted, caller });
        }
        result
    }
}

unsafe extern "C" fn free(address: usize) -> usize {
    // SAFETY: the program's call is passed on.
    unsafe { if may_be_sampled(address) { watched_free(address) } else { call(Function::Free, address, 0, 0) } }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn watched_free(address: usize) -> usize {
    if IS_PROBING.load(Relaxed) && address == PROBED[1].load(Relaxed) {
        PROBED[2].store(address, Relaxed);
    } else if let Some(sampler) = SAMPLER.get().filter(|_| address != 0) {
        (sampler.freeing)(address);
    }
    // SAFETY: the program's call is passed on.
    unsafe { call(Function::Free, address, 0, 0) }
}

/// What the real one finds depends on who calls it, so that call must be a jump. Only the allocator's functions are
/// answered here, since Fiddle and FFI would otherwise free samples unseen.
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the program's call is passed on.
    unsafe {
        match look_up(library, name) {
            0 => call(Function::Dlsym, library as usize, name as usize, 0),
            stand_in => stand_in,
        }
    }
}

#[inline(never)]
unsafe extern "C" fn look_up(library: *mut c_void, name: *const c_char) -> usize {
    const RTLD_NEXT: usize = usize::MAX;
    SAMPLER.get().inspect(|sampler| (sampler.looking_up)());
    // SAFETY: the program has passed a C string.
    unsafe {
        let known = pair(CStr::from_ptr(name)).filter(|pair| !pair.is_dlsym && library as usize != RTLD_NEXT);
        let is_real = |pair: &Pair| call(Function::Dlsym, library as usize, name as usize, 0) == pair.real;
        known.filter(is_real).map_or(0, |pair| pair.stand_in)
    }
}
