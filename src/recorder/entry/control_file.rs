//! The recorded process's side of `heapreel start` and `heapreel stop`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::os::guest_file::GuestFile;
use crate::wire::control::{self, Request, State, Status};

/// A longer line is read in parts, of which none is a request.
const LONGEST_LINE: u64 = 64 << 10;

pub enum Change {
    /// With the request's settings, as a `Settings::line`.
    Start(String),
    Stop,
}

pub struct ControlFile {
    folder: PathBuf,
    requests: PathBuf,
    /// How many bytes of the requests have been read.
    seen: u64,
    /// A forked child has none until it first answers.
    status: Option<GuestFile>,
    answered: Option<Status>,
}

impl ControlFile {
    pub fn new(recording: &Path) -> ControlFile {
        let folder = recording.join(control::FOLDER);
        ControlFile { requests: folder.join(control::REQUESTS), folder, seen: 0, status: None, answered: None }
    }

    /// All that a paused process does at a collection.
    pub fn has_news(&mut self) -> bool {
        // A program that closes the status file drops its lock, and would pass for dead.
        if self.status.as_mut().is_some_and(GuestFile::was_closed) {
            (self.status, self.answered) = (None, None);
            return true;
        }
        fs::metadata(&self.requests).is_ok_and(|found| found.len() > self.seen)
    }

    /// The next unread request that changes whether this process records. It reads no further, so that a stop
    /// and a start between two collections still make a new reel.
    pub fn next_change(&mut self, is_recording: bool) -> Option<Change> {
        let mut unread = BufReader::new(File::open(&self.requests).ok()?);
        unread.seek(SeekFrom::Start(self.seen)).ok()?;
        loop {
            let mut line = Vec::new();
            let length = unread.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).ok()? as u64;
            if !line.ends_with(b"\n") && length < LONGEST_LINE {
                return None;
            }
            self.seen += length;
            if let Some((request, settings)) = Request::parse(&String::from_utf8_lossy(&line))
                && request.record != is_recording
                && request.pid.is_none_or(|pid| pid == std::process::id())
            {
                return Some(if request.record { Change::Start(settings.into()) } else { Change::Stop });
            }
        }
    }

    /// Without its answer a process is only unknown to `stop`, so a failure here stops nothing.
    pub fn answer(&mut self, state: State) {
        let status = Status { state, seen: self.seen };
        if self.answered.replace(status) == Some(status) {
            return;
        }
        if self.status.is_none() {
            let path = self.folder.join(format!("{}.{}", std::process::id(), control::STATUS_EXTENSION));
            self.status = GuestFile::create(path, 0o600).ok();
        }
        let _ = self.status.as_mut().map(|file| file.replace_and_lock(status.line().as_bytes()));
    }

    pub fn forked(&mut self) {
        (self.status, self.answered) = (None, None);
    }

    /// This process will record no more into the folder.
    pub fn leave(&mut self) {
        let _ = self.status.take().map(|file| fs::remove_file(&file.path));
    }
}
