//! Files beneath a folder, reached through no symbolic link. A process of root's may record into a folder that
//! another user can replace; that user must not be able to steer its writes.

use std::ffi::{CString, c_int};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::c;

/// A name in an open folder.
pub struct Entry {
    folder: File,
    name: CString,
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Entry {
    /// `name` has at least one slash. Unless `allowed` is empty, its first folder must have one of those devices and inodes.
    pub fn new(top: &Path, allowed: &[(u64, u64)], name: &str) -> io::Result<Entry> {
        let mut parts = name.split('/');
        let mut next = || parts.next().map(CString::new).transpose();
        let first = top.join(next()?.unwrap_or_default().to_string_lossy().as_ref());
        let folder = OpenOptions::new().read(true).custom_flags(c::O_DIRECTORY | c::O_NOFOLLOW).open(first)?;
        if !allowed.is_empty() && !folder.metadata().is_ok_and(|it| allowed.contains(&(it.dev(), it.ino()))) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut entry = Entry { folder, name: next()?.unwrap_or_default() };
        while let Some(name) = next()? {
            entry = Entry { folder: entry.open(c::O_DIRECTORY)?, name };
        }
        Ok(entry)
    }

    /// It does not wait for the other end of a pipe.
    fn open(&self, flags: c_int) -> io::Result<File> {
        let flags = flags | c::O_NOFOLLOW | c::O_CLOEXEC | c::O_NONBLOCK;
        // SAFETY: the name ends with a NUL, and the descriptor is new, so nothing else owns it.
        unsafe {
            checked(c::openat(self.folder.as_raw_fd(), self.name.as_ptr(), flags, 0o600))
                .map(|fd| File::from_raw_fd(fd))
        }
    }

    pub fn read(&self) -> io::Result<File> {
        self.open(0)
    }

    pub fn write(&self) -> io::Result<File> {
        self.open(c::O_WRONLY)
    }

    /// It is made if it is missing.
    pub fn append(&self) -> io::Result<File> {
        let file = self.open(c::O_WRONLY | c::O_APPEND | c::O_CREAT)?;
        if file.metadata()?.nlink() > 1 { Err(io::ErrorKind::TooManyLinks.into()) } else { Ok(file) }
    }

    /// Whether another process has it locked. This process must not have, since asking would end its lock.
    pub fn is_locked(&self) -> io::Result<bool> {
        // A file system that has no locks cannot say that a file is free.
        self.read().map(|file| c::lockf(file.as_raw_fd(), c::F_TEST, 0) != 0)
    }

    /// A new file for its owner alone, in place of any that has the name.
    pub fn create(&self) -> io::Result<File> {
        let _ = self.remove();
        self.open(c::O_WRONLY | c::O_CREAT | c::O_EXCL)
    }

    pub fn make_folder(&self) -> io::Result<()> {
        // SAFETY: the name ends with a NUL.
        checked(unsafe { c::mkdirat(self.folder.as_raw_fd(), self.name.as_ptr(), 0o700) }).map(drop)
    }

    pub fn remove(&self) -> io::Result<()> {
        self.unlink(0)
    }

    pub fn remove_folder(&self) -> io::Result<()> {
        self.unlink(c::AT_REMOVEDIR)
    }

    fn unlink(&self, flags: c_int) -> io::Result<()> {
        // SAFETY: the name ends with a NUL.
        checked(unsafe { c::unlinkat(self.folder.as_raw_fd(), self.name.as_ptr(), flags) }).map(drop)
    }
}
