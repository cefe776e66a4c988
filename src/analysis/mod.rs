//! Heap states in, plain findings out. Nothing here prints.

pub mod holders;
pub mod probes;
