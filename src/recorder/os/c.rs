//! The C library's functions and constants that `std` does not offer.

use std::ffi::{c_char, c_int, c_long, c_void};

const LINUX: bool = cfg!(target_os = "linux");
const ARM: bool = cfg!(target_arch = "aarch64");
pub const AT_REMOVEDIR: c_int = if LINUX { 0x200 } else { 0x80 };
pub const CLOCK_MONOTONIC: c_int = if LINUX { 1 } else { 6 };
pub const CLOCK_PROCESS_CPUTIME_ID: c_int = if LINUX { 2 } else { 12 };
pub const F_DUPFD_CLOEXEC: c_int = if LINUX { 1030 } else { 67 };
pub const F_TEST: c_int = 3;
pub const F_TLOCK: c_int = 2;
pub const MAP_PRIVATE_ANONYMOUS: c_int = 2 | if LINUX { 0x20 } else { 0x1000 };
pub const O_APPEND: c_int = if LINUX { 0x400 } else { 8 };
pub const O_CLOEXEC: c_int = if LINUX { 0x8_0000 } else { 0x100_0000 };
pub const O_CREAT: c_int = if LINUX { 0x40 } else { 0x200 };
pub const O_DIRECTORY: c_int = if LINUX { 0x1_0000 >> (2 * ARM as u8) } else { 0x10_0000 };
pub const O_EXCL: c_int = if LINUX { 0x80 } else { 0x800 };
pub const O_NOFOLLOW: c_int = if LINUX { 0x2_0000 >> (2 * ARM as u8) } else { 0x100 };
pub const O_NONBLOCK: c_int = if LINUX { 0x800 } else { 4 };
pub const O_WRONLY: c_int = 1;
pub const POLLIN: i16 = 1;
pub const POLLOUT: i16 = 4;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = if LINUX { 4 } else { 16 };
pub const RLIMIT_AS: c_int = if LINUX { 9 } else { 5 };
pub const RLIMIT_DATA: c_int = 2;
pub const RLIMIT_FSIZE: c_int = 1;
pub const SIG_BLOCK: c_int = if LINUX { 0 } else { 1 };
pub const SIG_SETMASK: c_int = if LINUX { 2 } else { 3 };
pub const SIGPIPE: c_int = 13;
pub const SIGTTOU: c_int = 22;
pub const SIGXFSZ: c_int = 25;

/// As large as any system's `sigset_t`. All zeros is the empty set.
pub type SignalSet = [u64; 16];

/// `struct pollfd`.
#[repr(C)]
pub struct Poll {
    pub fd: c_int,
    pub events: i16,
    pub happened: i16,
}

unsafe extern "C" {
    pub safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    pub safe fn dladdr(address: usize, info: &mut [usize; 4]) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn getrusage(who: c_int, usage: &mut [c_long; 18]) -> c_int;
    pub safe fn getpagesize() -> c_int;
    pub safe fn lockf(fd: c_int, command: c_int, length: i64) -> c_int;
    pub safe fn pthread_getspecific(key: usize) -> usize;
    pub safe fn pthread_key_create(key: &mut usize, no_destructor: usize) -> c_int;
    pub safe fn pthread_setspecific(key: usize, value: usize) -> c_int;
    pub safe fn pthread_self() -> usize;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
    pub safe fn pthread_sigmask(how: c_int, set: &SignalSet, before: Option<&mut SignalSet>) -> c_int;
    pub safe fn sigaddset(set: &mut SignalSet, signal: c_int) -> c_int;
    pub safe fn sigismember(set: &SignalSet, signal: c_int) -> c_int;
    pub safe fn sigpending(set: &mut SignalSet) -> c_int;
    pub safe fn sigwait(set: &SignalSet, signal: &mut c_int) -> c_int;
    #[cfg_attr(not(target_os = "linux"), link_name = "__error")]
    pub safe fn __errno_location() -> *mut c_int;
    pub fn dlclose(library: *mut c_void) -> c_int;
    pub fn dlerror() -> *const c_char;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    pub fn mincore(address: usize, length: usize, flags: *mut u8) -> c_int;
    pub fn mkdirat(folder: c_int, name: *const c_char, mode: u32) -> c_int;
    pub fn mmap(address: usize, length: usize, rights: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    pub fn munmap(address: *mut c_void, length: usize) -> c_int;
    pub fn mprotect(address: usize, length: usize, rights: c_int) -> c_int;
    pub fn openat(folder: c_int, name: *const c_char, flags: c_int, ...) -> c_int;
    pub fn poll(files: *mut Poll, count: std::ffi::c_ulong, timeout_ms: c_int) -> c_int;
    pub fn pthread_create(
        thread: &mut usize,
        attributes: usize,
        body: extern "C" fn(usize) -> usize,
        data: usize,
    ) -> c_int;
    pub fn pthread_detach(thread: usize) -> c_int;
    pub fn unlinkat(folder: c_int, name: *const c_char, flags: c_int) -> c_int;
    pub fn writev(fd: c_int, parts: *const [usize; 2], count: c_int) -> isize;
}
