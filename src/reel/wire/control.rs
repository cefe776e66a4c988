//! How `heapreel start` and `stop` talk to recorded processes: through files, since servers own the
//! signals.
//!
//! The commands append a line to the requests file. Each process looks at that file when it
//! collects, and answers in a status file of its own, which it keeps locked for as long as it lives.

/// The folder of a recording that holds both. It also tells a recording from any other folder.
pub const FOLDER: &str = ".heapreel";
pub const REQUESTS: &str = "requests";
/// A status file is named by its process's id and this extension.
pub const STATUS_EXTENSION: &str = "status";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub record: bool,
    /// `None` for all processes, those to come included.
    pub pid: Option<u32>,
}

impl Request {
    pub fn line(&self) -> String {
        format!("{} {}\n", if self.record { "start" } else { "stop" }, self.pid.unwrap_or(0))
    }

    pub fn parse(line: &str) -> Option<Request> {
        let (verb, pid) = line.trim_end().split_once(' ')?;
        Some(Request { record: verb == "start", pid: Some(pid.parse().ok()?).filter(|&pid| pid != 0) })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Paused = 0,
    Recording = 1,
    /// The recorder has given up in this process.
    Off = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    /// How many bytes of the requests file the process has acted on.
    pub seen: u64,
}

impl Status {
    /// Always of one length, so that one write replaces it.
    pub fn line(&self) -> String {
        format!("{} {:020}\n", self.state as u8, self.seen)
    }

    pub fn parse(line: &str) -> Option<Status> {
        let (state, seen) = line.trim_end().split_once(' ')?;
        let state = *[State::Paused, State::Recording, State::Off].get(state.parse::<usize>().ok()?)?;
        Some(Status { state, seen: seen.parse().ok()? })
    }
}
