//! Descriptors that wait for a safe point.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::guest_fd::GuestFd;

const EMPTY: u64 = u64::MAX;

pub struct Mailbox([AtomicU64; 8]);

/// The descriptor's number, and the low half of its inode's: the program may close it while it waits.
fn ticket(file: &File) -> Option<u64> {
    Some(file.metadata().ok()?.ino() << 32 | file.as_raw_fd() as u64)
}

impl Mailbox {
    pub const fn new() -> Mailbox {
        Mailbox([const { AtomicU64::new(EMPTY) }; 8])
    }

    /// It may be called anywhere, even in a signal handler. The descriptor is closed if there is no room.
    pub fn put(&self, fd: OwnedFd) {
        let file = File::from(fd);
        let store = |ticket| self.0.iter().any(|place| place.compare_exchange(EMPTY, ticket, Relaxed, Relaxed).is_ok());
        if super::keeping_errno(|| ticket(&file)).is_some_and(store) {
            std::mem::forget(file);
        }
    }

    pub fn take_all(&self) -> impl Iterator<Item = GuestFd> {
        self.0.iter().map(|place| place.swap(EMPTY, Relaxed)).filter(|&taken| taken != EMPTY).filter_map(|taken| {
            // SAFETY: it is owned only once it has proved to be the one that `put` gave up.
            let file = ManuallyDrop::new(unsafe { File::from_raw_fd(taken as i32) });
            (ticket(&file) == Some(taken)).then(|| GuestFd::new(ManuallyDrop::into_inner(file)).ok())?
        })
    }
}
