//! What the dynamic loader tells of the loaded objects.

use std::ffi::{CStr, c_void};

use super::c;

/// # Safety
/// `P` must be the type of a pointer to the symbol `name`, or `usize`.
pub unsafe fn symbol<P>(name: &CStr) -> Option<P> {
    let everywhere = if cfg!(target_os = "linux") { 0 } else { -2isize } as *mut c_void;
    // SAFETY: the handle is `RTLD_DEFAULT`, and the caller vouches for the type.
    unsafe {
        let address = c::dlsym(everywhere, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Where the object begins that has this address.
pub fn base_of(address: usize) -> Option<usize> {
    let mut info = [0; 4];
    (c::dladdr(address, &mut info) != 0).then_some(info[1])
}
