//! How `heapreel start` and `stop` talk to recorded processes: through files, since servers own the
//! signals.
//!
//! The commands append a line to the requests file. Each process looks at that file when it
//! collects or is woken, and answers in a status file of its own, which it keeps locked for as long as it lives.

use super::settings::Settings;

/// The folder of a recording that holds both. It also tells a recording from any other folder.
pub const FOLDER: &str = ".heapreel";
pub const REQUESTS: &str = "requests";
/// Under `--max-total-size`, a file that has a byte for each block of the reels, or more.
pub const TALLY: &str = "tally";
/// A file that has a byte for each reel that this limit has deleted whole.
pub const DELETED_REELS: &str = "deleted";
/// A status file is named by its process's id and this extension.
pub const STATUS_EXTENSION: &str = "status";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Request {
    pub record: bool,
    /// `None` for all processes, those to come included.
    pub pid: Option<u32>,
}

impl Request {
    /// A start may ask for more than `heapreel record` did, for the reels that it begins.
    pub fn line(&self, more: &Settings) -> String {
        format!("{} {}{}\n", if self.record { "start" } else { "stop" }, self.pid.unwrap_or(0), more.line())
    }

    /// The request, and its settings as a [`Settings::line`]. `None` for a verb of a later release.
    pub fn parse(line: &str) -> Option<(Request, &str)> {
        let (verb, rest) = line.trim_end().split_once(' ')?;
        let (pid, settings) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
        let record = ["stop", "start"].iter().position(|&known| known == verb)? == 1;
        Some((Request { record, pid: Some(pid.parse().ok()?).filter(|&pid| pid != 0) }, settings))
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
