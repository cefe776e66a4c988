//! Stands in for `linux` on other systems. There a process's memory and loaded objects are unknown.

use std::ffi::c_int;
use std::fs::File;
use std::io;

pub fn kernel_file(_: impl AsRef<std::path::Path>) -> Option<File> {
    None
}

pub unsafe fn each_loaded_object(_: extern "C" fn(usize, usize, usize) -> c_int, _: usize) {}

pub unsafe fn send_message(_: c_int, _: &[usize; 7], _: c_int) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub unsafe fn receive_message(_: c_int, _: &mut [usize; 7], _: c_int) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
