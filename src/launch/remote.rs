//! The command's side of `heapreel start` and `heapreel stop`.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::reel::wire::control::{self, Request, State, Status};
use crate::reel::wire::settings::Settings;
use crate::reel::{Recording, lock};

/// A living process that has the recorder loaded.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: u32,
    pub status: Status,
}

/// In order of process id.
pub fn processes(recording: &Recording) -> Result<Vec<Process>> {
    let living = |(pid, path)| {
        let (mut file, mut line) = (File::open(path).ok()?, String::new());
        lock::holder(&file)?;
        file.read_to_string(&mut line).ok()?;
        Some(Process { pid, status: Status::parse(&line)? })
    };
    Ok(recording.status_files()?.into_iter().filter_map(living).collect())
}

/// Posts a request, and gives the length that the requests have with it.
pub fn post(recording: &Recording, request: Request) -> Result<u64> {
    post_with(recording, request, &Settings::default())
}

/// As [`post`], for a start that asks for `more` than `heapreel record` did.
pub fn post_with(recording: &Recording, request: Request, more: &Settings) -> Result<u64> {
    let path = recording.control_folder().join(control::REQUESTS);
    let post = || {
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        file.write_all(request.line(more).as_bytes())?;
        file.stream_position()
    };
    post().with_context(|| format!("cannot write {}", path.display()))
}

/// What became of a process that was asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Stopped,
    /// It has not yet acted on the request.
    Pending,
    /// It came to its ordinary end meanwhile.
    Exited,
    /// It is gone without having run its exit handlers.
    Died,
}

/// Asks one process or all to stop, and waits until those that were recording have answered or ended.
/// Gives what became of each, in order of process id.
pub fn stop(recording: &Recording, pid: Option<u32>, timeout: Duration) -> Result<Vec<(u32, Outcome)>> {
    let is_asked = |id: &u32| pid.is_none_or(|pid| pid == *id);
    let mut asked: BTreeSet<u32> = recording_now(recording)?.into_iter().filter(is_asked).collect();
    let posted = post(recording, Request { record: false, pid })?;
    let deadline = Instant::now() + timeout;
    loop {
        let living = processes(recording)?;
        let is_pending = |process: &&Process| process.status.state == State::Recording && process.status.seen < posted;
        let pending: Vec<u32> = living.iter().filter(is_pending).map(|process| process.pid).filter(is_asked).collect();
        // Some may have been forked meanwhile.
        asked.extend(&pending);
        if pending.is_empty() || Instant::now() >= deadline {
            // A process removes its status file as it exits.
            let files = recording.status_files()?;
            let outcome = |id| match id {
                _ if pending.contains(&id) => Outcome::Pending,
                _ if living.iter().any(|process| process.pid == id) => Outcome::Stopped,
                _ if files.iter().any(|(owner, _)| *owner == id) => Outcome::Died,
                _ => Outcome::Exited,
            };
            return Ok(asked.into_iter().map(|id| (id, outcome(id))).collect());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The ids of the processes that have a reel open.
pub fn recording_now(recording: &Recording) -> Result<Vec<u32>> {
    let processes = processes(recording)?.into_iter();
    Ok(processes.filter(|process| process.status.state == State::Recording).map(|process| process.pid).collect())
}

/// The length of the requests so far.
pub fn posted(recording: &Recording) -> u64 {
    recording.control_folder().join(control::REQUESTS).metadata().map_or(0, |found| found.len())
}
