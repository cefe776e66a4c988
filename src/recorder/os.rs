//! What the recorder needs of the operating system beyond `std`.

use std::ffi::{c_int, c_long};
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

const LINUX: bool = cfg!(target_os = "linux");
const CLOCK_MONOTONIC: c_int = if LINUX { 1 } else { 6 };
const CLOCK_PROCESS_CPUTIME_ID: c_int = if LINUX { 2 } else { 12 };
const F_DUPFD_CLOEXEC: c_int = if LINUX { 1030 } else { 67 };
const F_TLOCK: c_int = 2;
const RLIMIT_FSIZE: c_int = 1;

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    safe fn getpagesize() -> c_int;
    safe fn lockf(fd: c_int, command: c_int, length: i64) -> c_int;
    pub safe fn pthread_self() -> usize;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
    #[cfg_attr(not(target_os = "linux"), link_name = "__error")]
    safe fn __errno_location() -> *mut c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    fn write(fd: c_int, bytes: *const u8, length: usize) -> isize;
}

fn clock(id: c_int) -> u64 {
    let mut time = [0; 2];
    clock_gettime(id, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Nanoseconds on Ruby's `Process::CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    clock(CLOCK_MONOTONIC)
}

/// The CPU time of all threads in nanoseconds: the clock of `GC.stat(:time)`.
pub fn cpu_time() -> u64 {
    clock(CLOCK_PROCESS_CPUTIME_ID)
}

/// Nanoseconds since the Unix epoch.
pub fn epoch_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

/// Resident bytes, where the system tells.
pub fn rss() -> Option<u64> {
    let mut text = [0; 96];
    let length = File::open("/proc/self/statm").ok()?.read(&mut text).ok()?;
    let pages: u64 = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * getpagesize() as u64)
}

/// Runs `work` without changing `errno`: a collection can start between a failed call and its check.
#[inline]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let errno = __errno_location();
    // SAFETY: the C library gives a valid pointer to this thread's `errno`.
    let saved = unsafe { *errno };
    let result = work();
    // SAFETY: as above, on the same thread.
    unsafe { *errno = saved };
    result
}

/// Prints one line on standard error, in one write and without `std`'s lock, which a fork could leave held.
pub fn say(message: &str) {
    let line = format!("heapreel: {}\n", message.replace(char::is_control, " "));
    // SAFETY: the pointer and length describe `line`.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

/// A file that stays open inside somebody else's process.
///
/// The program may close any descriptor, as daemons do, and open a file of its own under the same
/// number. So the descriptor is checked before each use, and never written to or closed once it
/// names another file.
pub struct GuestFile {
    file: Option<File>,
    identity: (u64, u64),
    pub path: PathBuf,
}

impl GuestFile {
    /// Creates or empties a file. `mode` has its permissions if it is new.
    pub fn create(path: PathBuf, mode: u32) -> io::Result<GuestFile> {
        let file = aside(OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&path)?);
        let found = file.metadata()?;
        Ok(GuestFile { file: Some(file), identity: (found.dev(), found.ino()), path })
    }

    /// The file, if the descriptor still names it, with its size and number of names.
    fn own(&mut self) -> Option<(u64, u64)> {
        let found = self.file.as_ref()?.metadata().ok().filter(|found| (found.dev(), found.ino()) == self.identity);
        if found.is_none() {
            let _ = self.file.take().map(File::into_raw_fd);
        }
        found.map(|found| (found.len(), found.nlink()))
    }

    /// The open file, once it is sure that writing `more` bytes to it harms nobody.
    fn checked(&mut self, more: usize) -> io::Result<&File> {
        let mut own = self.own();
        if own.is_none() {
            let mut file = aside(OpenOptions::new().write(true).open(&self.path)?);
            let _ = io::Seek::seek(&mut file, io::SeekFrom::End(0));
            self.file = Some(file);
            own = self.own();
        }
        let (Some((size, 1..)), Some(file)) = (own, &self.file) else {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it was removed"));
        };
        // Writing past this limit would raise SIGXFSZ, which kills the program.
        let mut limits = [u64::MAX; 2];
        getrlimit(RLIMIT_FSIZE, &mut limits);
        if size + more as u64 > limits[0] {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it would pass the process's file size limit"));
        }
        Ok(file)
    }

    /// Whether the program has closed it. The next write opens it again.
    pub fn was_closed(&mut self) -> bool {
        self.own().is_none()
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checked(bytes.len())?.write_all(bytes)
    }

    /// Writes over the file's start, and locks it until this process ends or calls `exec`. A forked
    /// child does not inherit the lock.
    pub fn replace_and_lock(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.checked(bytes.len())?;
        lockf(file.as_raw_fd(), F_TLOCK, 0);
        file.write_all_at(bytes, 0)
    }
}

impl Drop for GuestFile {
    fn drop(&mut self) {
        self.own();
    }
}

/// Moves a descriptor out of the low numbers, so that the program's own files get the numbers they
/// would have had. It stays below 64 if it can, since growing the table stalls a threaded process.
fn aside(file: File) -> File {
    // SAFETY: this command takes one integer, and duplicates a descriptor that `file` keeps open.
    match unsafe { fcntl(file.as_raw_fd(), F_DUPFD_CLOEXEC, 56) } {
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd @ 0.. => unsafe { File::from_raw_fd(fd) },
        _ => file,
    }
}
