//! Probes and profilers.

pub fn define(_: crate::native::Module) {}
