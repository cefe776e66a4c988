//! Starts a command with the recorder injected, and talks to the processes that it records.

mod child;
pub mod doctor;
mod inject;
pub mod remote;
mod signals;
mod unpack;

pub use child::run;
pub use inject::command;
