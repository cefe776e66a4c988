//! Captures the reference graph for `record --holders`.

pub fn define(_: crate::native::Module) {}
