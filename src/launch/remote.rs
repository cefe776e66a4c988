//! The command's side of `heapreel start` and `heapreel stop`.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::reel::Recording;
use crate::reel::wire::control::{self, Request, State, Status};
use crate::reel::wire::settings::Settings;

/// A living process that has the recorder loaded.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: u32,
    pub status: Status,
}

/// In order of process id.
pub fn processes(recording: &Recording) -> Result<Vec<Process>> {
    let living = |(pid, path)| {
        let mut file = File::open(path).ok()?;
        // SAFETY: the descriptor is open. The test fails while another process holds the lock.
        let locked = unsafe { libc::lockf(file.as_raw_fd(), libc::F_TEST, 0) } != 0;
        let mut line = String::new();
        file.read_to_string(&mut line).ok().filter(|_| locked)?;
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

/// Waits until the processes that a stop was posted for have stopped or ended, and gives those that
/// have done neither in time.
pub fn await_stop(recording: &Recording, request: Request, posted: u64, patience: Duration) -> Result<Vec<u32>> {
    let deadline = Instant::now() + patience;
    loop {
        let asked =
            processes(recording)?.into_iter().filter(|process| request.pid.is_none_or(|pid| pid == process.pid));
        let pending: Vec<u32> = asked
            .filter(|process| process.status.state == State::Recording && process.status.seen < posted)
            .map(|process| process.pid)
            .collect();
        if pending.is_empty() || Instant::now() >= deadline {
            return Ok(pending);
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
