//! All that the recorder takes from Linux alone. On other systems `no_linux.rs` stands in, and knows nothing.

use std::ffi::c_int;
use std::fs::File;
use std::io;

mod c {
    use std::ffi::c_int;

    unsafe extern "C" {
        pub fn dl_iterate_phdr(visit: extern "C" fn(usize, usize, usize) -> c_int, data: usize) -> c_int;
        pub fn recvmsg(socket: c_int, message: &mut [usize; 7], flags: c_int) -> isize;
        pub fn sendmsg(socket: c_int, message: &[usize; 7], flags: c_int) -> isize;
    }
}

/// A file under `/proc` or `/sys`.
pub fn kernel_file(path: impl AsRef<std::path::Path>) -> Option<File> {
    File::open(path).ok()
}

/// Calls `visit` with each loaded object's `struct dl_phdr_info`, its size and `data`, until it gives other than 0.
///
/// # Safety
/// `data` must be what `visit` expects.
pub unsafe fn each_loaded_object(visit: extern "C" fn(usize, usize, usize) -> c_int, data: usize) {
    // SAFETY: the caller's promise.
    unsafe { c::dl_iterate_phdr(visit, data) };
}

/// # Safety
/// `message` must be a `struct msghdr` whose pointers are valid.
pub unsafe fn send_message(socket: c_int, message: &[usize; 7], flags: c_int) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    usize::try_from(unsafe { c::sendmsg(socket, message, flags) }).map_err(|_| io::Error::last_os_error())
}

/// # Safety
/// As for [`send_message`].
pub unsafe fn receive_message(socket: c_int, message: &mut [usize; 7], flags: c_int) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    usize::try_from(unsafe { c::recvmsg(socket, message, flags) }).map_err(|_| io::Error::last_os_error())
}
