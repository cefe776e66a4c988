//! The native half of the Ruby library.

pub fn define(_: crate::native::Module) {}
