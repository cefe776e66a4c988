//! Starts a command with the recorder injected or puts it into a running Ruby, and talks to the processes that it records.

mod child;
pub mod doctor;
mod file_server;
mod inject;
pub mod measure;
#[cfg_attr(not(target_os = "linux"), path = "no_notify.rs")]
mod notify;
mod other_users;
pub mod remote;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_running.rs")]
mod running;
mod signals;
mod spring;
mod unpack;

pub use child::{Exit, failure_to_run, keep_signals_from_workers, run};
pub use inject::{command, measured_command};
pub use notify::Relay;
pub use other_users::OtherUsers;
pub use running::{Link, Target};
pub use signals::on_first_interrupt;
pub use spring::PrivateSpring;
pub use unpack::noexec_remedy;
