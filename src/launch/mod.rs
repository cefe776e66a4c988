//! Starts a command with the recorder injected, and talks to the processes that it records.

mod child;
pub mod doctor;
mod inject;
#[cfg_attr(not(target_os = "linux"), path = "no_notify.rs")]
mod notify;
pub mod remote;
mod signals;
mod spring;
mod unpack;

pub use child::run;
pub use inject::command;
pub use notify::Relay;
pub use spring::PrivateSpring;
