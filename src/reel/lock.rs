//! POSIX record locks, which tell that a process lives and which one it is; `std`'s file locks name no process.
//!
//! A lock belongs to a process: a child does not inherit it, its owner does not see it, and its owner
//! loses it by closing any descriptor of that file.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Locks a file that is open for writing, without waiting, and tells whether it could.
pub fn take(file: &File) -> bool {
    // SAFETY: the descriptor is open.
    unsafe { libc::lockf(file.as_raw_fd(), libc::F_TLOCK, 0) == 0 }
}

/// The id of another process that has the file locked; 0 if it is in another PID namespace.
pub fn holder(file: &File) -> Option<u32> {
    // SAFETY: all fields are integers. Zeros ask about the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and the pointer valid.
    let answered = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &mut lock) } == 0;
    (answered && lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_pid as u32)
}
