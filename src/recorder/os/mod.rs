//! What the recorder needs of the operating system beyond `std`.

pub mod allocator;
pub mod backtrace;
pub mod beneath;
mod c;
pub mod collections;
pub mod deadline;
pub mod exec;
pub mod guest_fd;
pub mod guest_file;
pub mod headroom;
mod imports;
#[cfg_attr(not(target_os = "linux"), path = "no_linux.rs")]
mod linux;
pub mod loader;
pub mod loader_locks;
pub mod mailbox;
pub mod mapped_list;
pub mod mappings;
pub mod memory;
pub mod output;
pub mod patches;
pub mod peek;
pub mod random;
pub mod socket;
pub mod spare_stack;
pub mod stand_ins;

use std::ffi::c_int;
use std::io::Read;

fn clock(id: c_int) -> u64 {
    let mut time = [0; 2];
    c::clock_gettime(id, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Nanoseconds on Ruby's `Process::CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    clock(c::CLOCK_MONOTONIC)
}

/// The CPU time of all threads in nanoseconds: the clock of `GC.stat(:time)`.
pub fn cpu_time() -> u64 {
    clock(c::CLOCK_PROCESS_CPUTIME_ID)
}

/// Nanoseconds since the Unix epoch.
pub fn epoch_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

/// The processor's time stamp counter; [`now`] where it has none.
pub fn hardware_counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    now()
}

/// Resident bytes, where the system tells.
pub fn rss() -> Option<u64> {
    let mut text = [0; 96];
    let length = linux::kernel_file("/proc/self/statm")?.read(&mut text).ok()?;
    let pages: u64 = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * c::getpagesize() as u64)
}

/// Whether the process came by `fork` and has not called `exec`, where the system tells.
pub fn is_forked() -> bool {
    const FORKED_WITHOUT_EXEC: u64 = 0x40;
    let stat = start_of("/proc/self/stat");
    // The flags are the seventh field after the name, which is in brackets.
    let flags = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(6)?.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & FORKED_WITHOUT_EXEC != 0)
}

/// The start of what `ps` shows for the process. It may hold a secret.
pub fn title() -> String {
    start_of("/proc/self/cmdline")
}

fn start_of(path: &str) -> String {
    let mut text = [0; 128];
    let length = linux::kernel_file(path).and_then(|mut file| file.read(&mut text).ok()).unwrap_or(0);
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// User and system time in microseconds, then `ru_maxrss` to `ru_nivcsw`.
pub fn rusage() -> [i64; 16] {
    let mut usage = [0; 18];
    c::getrusage(0, &mut usage);
    // Some systems have 32 bits of microseconds, and padding.
    let micros = |at: usize| usage[at] * 1_000_000 + i64::from(usage[at + 1] as i32);
    std::array::from_fn(|index| if index < 2 { micros(2 * index) } else { usage[index + 2] })
}

/// A number for the running native thread; never 0.
#[inline]
pub fn thread_id() -> usize {
    c::pthread_self()
}

/// A word of which each thread has its own, at first 0. Unlike a `thread_local!` of a library that is loaded late, its
/// first use cannot abort the process for lack of memory.
pub struct ThreadWord(u32);

impl ThreadWord {
    pub fn new() -> Option<ThreadWord> {
        let mut key = 0;
        (c::pthread_key_create(&mut key, 0) == 0).then_some(ThreadWord(key as u32))
    }

    pub fn get(&self) -> usize {
        c::pthread_getspecific(self.0 as usize)
    }

    pub fn set(&self, value: usize) {
        c::pthread_setspecific(self.0 as usize, value);
    }
}

/// Has `child` called in each forked child, where only calls that are safe in a signal handler are allowed.
pub fn at_fork(child: extern "C" fn()) {
    c::pthread_atfork(None, None, Some(child));
}

/// Runs `work` without changing `errno`: a collection can start between a failed call and its check.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = c::__errno_location();
    // SAFETY: the C library gives a valid pointer to this thread's `errno`.
    let saved = unsafe { *errno };
    let result = work();
    // SAFETY: as above, on the same thread.
    unsafe { *errno = saved };
    result
}
