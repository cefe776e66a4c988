//! Descriptors that wait for a safe point.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::guest_fd::GuestFd;

const EMPTY: c_int = -1;

pub struct Mailbox([AtomicI32; 8]);

impl Mailbox {
    pub const fn new() -> Mailbox {
        Mailbox([const { AtomicI32::new(EMPTY) }; 8])
    }

    /// It may be called anywhere, even in a signal handler. The descriptor is closed if there is no room.
    pub fn put(&self, fd: OwnedFd) {
        let fd = fd.into_raw_fd();
        if !self.0.iter().any(|place| place.compare_exchange(EMPTY, fd, Relaxed, Relaxed).is_ok()) {
            // SAFETY: it is the descriptor that was given up above.
            drop(unsafe { OwnedFd::from_raw_fd(fd) });
        }
    }

    pub fn take_all(&self) -> impl Iterator<Item = GuestFd> {
        let taken = self.0.iter().map(|place| place.swap(EMPTY, Relaxed)).filter(|&fd| fd != EMPTY);
        // SAFETY: `put` has given each of them up.
        taken.filter_map(|fd| GuestFd::new(unsafe { File::from_raw_fd(fd) }).ok())
    }
}
