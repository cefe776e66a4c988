//! The recorded process's side of `heapreel start` and `heapreel stop`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::os::GuestFile;
use crate::wire::control::{self, Request, State, Status};

pub struct Remote {
    folder: PathBuf,
    requests: PathBuf,
    /// How many bytes of the requests have been read.
    seen: u64,
    /// A forked child has none until it first answers.
    status: Option<GuestFile>,
    answered: Option<Status>,
}

impl Remote {
    pub fn new(recording: &Path) -> Remote {
        let folder = recording.join(control::FOLDER);
        Remote { requests: folder.join(control::REQUESTS), folder, seen: 0, status: None, answered: None }
    }

    /// All that a paused process does at a collection.
    pub fn has_news(&mut self) -> bool {
        // A program that closes the status file drops its lock, and would pass for dead.
        if self.status.as_mut().is_some_and(GuestFile::was_closed) {
            self.answered = None;
            return true;
        }
        fs::metadata(&self.requests).is_ok_and(|found| found.len() > self.seen)
    }

    /// Whether the next unread request that changes `recording` wants it changed; it reads no further,
    /// so that a stop and a start between two collections still make a new reel.
    pub fn wants_change(&mut self, recording: bool) -> bool {
        let mut unread = String::new();
        if let Ok(mut file) = File::open(&self.requests) {
            let _ = file.seek(SeekFrom::Start(self.seen)).and_then(|_| file.read_to_string(&mut unread));
        }
        let pid = std::process::id();
        unread.split_inclusive('\n').take_while(|line| line.ends_with('\n')).any(|line| {
            self.seen += line.len() as u64;
            Request::parse(line)
                .is_some_and(|(request, _)| request.record != recording && request.pid.is_none_or(|named| named == pid))
        })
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

    /// The process is ending.
    pub fn leave(&mut self) {
        let _ = self.status.take().map(|file| fs::remove_file(&file.path));
    }
}
