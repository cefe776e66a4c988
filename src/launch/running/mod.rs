//! Reaches a Ruby that is already running, with `ptrace`: to put the recorder into it, and to wake it.
//!
//! `docs/internals/attaching.md` says why each step is safe.

mod attach;
mod frame;
mod link;
mod loader;
mod memory;
mod seccomp;
mod target;
mod thread;
mod wake;

pub use attach::Target;
pub use link::Link;
pub use wake::wake;
