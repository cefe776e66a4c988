//! Messages that carry a descriptor, on a Unix socket of Linux. None raises SIGPIPE.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};

use super::{c, linux};

const MSG_DONTWAIT: c_int = 0x40;
const MSG_NOSIGNAL: c_int = 0x4000;
const MSG_CMSG_CLOEXEC: c_int = 0x4000_0000;

/// A `struct cmsghdr` of `SCM_RIGHTS`, with one descriptor.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Rights {
    length: usize,
    level: c_int,
    kind: c_int,
    fd: c_int,
}

impl Rights {
    fn of(fd: c_int) -> Rights {
        Rights { length: std::mem::offset_of!(Rights, fd) + size_of::<c_int>(), level: 1, kind: 1, fd }
    }
}

/// A `struct msghdr` for one part, which is an address and a length.
fn message(part: &[usize; 2], rights: Option<&mut Rights>) -> [usize; 7] {
    let (control, length) = rights.map_or((0, 0), |rights| (&raw mut *rights as usize, rights.length));
    [0, 0, part.as_ptr() as usize, 1, control, length, 0]
}

/// It never waits.
pub fn send(socket: BorrowedFd, bytes: &[u8], carried: Option<BorrowedFd>) -> io::Result<()> {
    let (part, mut rights) = ([bytes.as_ptr() as usize, bytes.len()], carried.map(|fd| Rights::of(fd.as_raw_fd())));
    let flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    // SAFETY: the message points to the two values above.
    unsafe { linux::send_message(socket.as_raw_fd(), &message(&part, rights.as_mut()), flags) }.map(drop)
}

/// Takes what has arrived, without waiting: the number of bytes, and the descriptor that came with them.
pub fn receive(socket: BorrowedFd, bytes: &mut [u8]) -> io::Result<(usize, Option<File>)> {
    let (part, mut rights) = ([bytes.as_mut_ptr() as usize, bytes.len()], Rights::of(-1));
    let flags = MSG_DONTWAIT | MSG_CMSG_CLOEXEC;
    // SAFETY: the message points to the two values above.
    let length = unsafe { linux::receive_message(socket.as_raw_fd(), &mut message(&part, Some(&mut rights)), flags) }?;
    // SAFETY: the kernel has just made the descriptor, so nothing else owns it.
    Ok((length, (rights.fd >= 0 && rights == Rights::of(rights.fd)).then(|| unsafe { File::from_raw_fd(rights.fd) })))
}

/// Whether there is something to read, or the other end has closed, within so many milliseconds. A signal can end the
/// wait early.
pub fn is_readable(socket: BorrowedFd, millis: c_int) -> bool {
    // SAFETY: the pointer and count describe one struct.
    unsafe { c::poll(&mut c::Poll { fd: socket.as_raw_fd(), events: c::POLLIN, happened: 0 }, 1, millis) > 0 }
}
