//! A file that stays open inside somebody else's process.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::c;
use super::output::without_signals;

/// The program may close any descriptor, as daemons do, and open a file of its own under the same
/// number. So the descriptor is checked before each use, and never written to or closed once it
/// names another file.
pub struct GuestFile {
    file: Option<File>,
    identity: (u64, u64),
    is_locked: bool,
    pub path: PathBuf,
}

impl GuestFile {
    /// Creates or empties a file. `mode` has its permissions if it is new.
    pub fn create(path: PathBuf, mode: u32) -> io::Result<GuestFile> {
        let file = aside(OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&path)?);
        let found = file.metadata()?;
        Ok(GuestFile { file: Some(file), identity: (found.dev(), found.ino()), is_locked: false, path })
    }

    /// Locks it for as long as this process has it open, which tells others that it is being written.
    pub fn locked(mut self) -> GuestFile {
        self.is_locked = true;
        self.keep_lock();
        self
    }

    fn keep_lock(&self) {
        self.file.iter().filter(|_| self.is_locked).for_each(|file| _ = c::lockf(file.as_raw_fd(), c::F_TLOCK, 0));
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
            self.keep_lock();
            own = self.own();
        }
        let (Some((size, 1..)), Some(file)) = (own, &self.file) else {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it was removed"));
        };
        // A write that passes this limit would leave half a record.
        let mut limits = [u64::MAX; 2];
        c::getrlimit(c::RLIMIT_FSIZE, &mut limits);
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
        let mut file = self.checked(bytes.len())?;
        without_signals(|| file.write_all(bytes))
    }

    /// Writes over the file's start, and locks it until this process ends or calls `exec`. A forked
    /// child does not inherit the lock.
    pub fn replace_and_lock(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.checked(bytes.len())?;
        c::lockf(file.as_raw_fd(), c::F_TLOCK, 0);
        without_signals(|| file.write_all_at(bytes, 0))
    }
}

impl Drop for GuestFile {
    fn drop(&mut self) {
        self.own();
    }
}

/// Whether another process has a file locked. This process must not have, since asking would end its lock.
pub fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        // A file system that has no locks cannot say that a file is free.
        Ok(file) => c::lockf(file.as_raw_fd(), c::F_TEST, 0) != 0,
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// Moves a descriptor out of the low numbers, so that the program's own files get the numbers they
/// would have had. It stays below 64 if it can, since growing the table stalls a threaded process.
fn aside(file: File) -> File {
    // SAFETY: this command takes one integer, and duplicates a descriptor that `file` keeps open.
    match unsafe { c::fcntl(file.as_raw_fd(), c::F_DUPFD_CLOEXEC, 56) } {
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd @ 0.. => unsafe { File::from_raw_fd(fd) },
        _ => file,
    }
}
