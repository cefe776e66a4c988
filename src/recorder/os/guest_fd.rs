//! A descriptor that stays open inside somebody else's process.

use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;

use super::c;

/// The program may close any descriptor, as daemons do, and open a file of its own under the same
/// number. So the descriptor is checked before each use, and never used or closed once it
/// names another file.
pub struct GuestFd {
    file: ManuallyDrop<File>,
    /// The device and the inode.
    pub identity: (u64, u64),
}

impl GuestFd {
    pub fn new(file: File) -> io::Result<GuestFd> {
        let found = file.metadata()?;
        Ok(GuestFd { file: ManuallyDrop::new(aside(file)), identity: (found.dev(), found.ino()) })
    }

    /// `None` once the program has closed it.
    pub fn get(&self) -> Option<(&File, Metadata)> {
        let found = self.file.metadata().ok().filter(|found| (found.dev(), found.ino()) == self.identity)?;
        Some((&self.file, found))
    }

    /// For a use right after [`GuestFd::get`].
    pub(super) fn unchecked(&self) -> &File {
        &self.file
    }

    /// Forgets the descriptor, whose number may be in use for the same file again.
    pub fn abandon(self) {
        std::mem::forget(self);
    }
}

impl Drop for GuestFd {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the descriptor is still ours, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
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
