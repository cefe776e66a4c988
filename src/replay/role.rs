//! What a process is among those of its recording.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It forked a recorded process.
    Master,
    /// A recorded process forked it. It has its server's number, else its place among its siblings, where that is known.
    Worker(Option<u32>),
    /// It did little but load code and call `exec`, as Bundler does.
    Launcher,
    /// A recorded process spawned it.
    Child,
    Main,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Role::Master => f.write_str("master"),
            Role::Worker(Some(number)) => write!(f, "worker {number}"),
            Role::Worker(None) => f.write_str("worker"),
            Role::Launcher => f.write_str("launcher"),
            Role::Child => f.write_str("child"),
            Role::Main => f.write_str("main"),
        }
    }
}
