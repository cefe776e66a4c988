//! The recorded process's side of `heapreel start` and `heapreel stop`.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use crate::os::guest_fd::GuestFd;
use crate::os::guest_file::GuestFile;
use crate::runtime::folder::Folder;
use crate::wire::control::{self, Request, State, Status};
use crate::wire::files;

/// A longer line is read in parts, of which none is a request.
const LONGEST_LINE: u64 = 64 << 10;

pub enum Change {
    /// With the request's settings, as a `Settings::line`.
    Start(String),
    Stop,
}

pub struct ControlFile {
    folder: Folder,
    requests: PathBuf,
    full_path: PathBuf,
    /// The requests stay open in a process that would have to ask the command for them at each collection.
    watched: Option<GuestFd>,
    /// How many bytes of the requests have been read.
    seen: u64,
    /// The ids of the process and its parent, once they have been needed.
    ids: Option<(u32, u32)>,
    /// A forked child has none until it first answers.
    status: Option<GuestFile>,
    answered: Option<Status>,
}

impl ControlFile {
    pub fn new(folder: Folder) -> ControlFile {
        let (watched, seen, ids, status, answered) = Default::default();
        let requests = files::control_name(control::REQUESTS);
        let full_path = folder.full_path(&requests);
        ControlFile { folder, requests: requests.into(), full_path, watched, seen, ids, status, answered }
    }

    /// Those by which the commands know this process and its parent.
    pub fn process_ids(&mut self) -> (u32, u32) {
        *self.ids.get_or_insert_with(|| self.folder.process_ids())
    }

    /// All that a paused process does at a collection.
    pub fn has_news(&mut self) -> bool {
        // A program that closes the status file drops its lock, and would pass for dead.
        if self.status.as_ref().is_some_and(GuestFile::was_closed) {
            (self.status, self.answered) = (None, None);
            return true;
        }
        self.has_unread()
    }

    fn has_unread(&mut self) -> bool {
        let length = self.folder.visible_length(&self.full_path).or_else(|| {
            if let Some(closed) = self.watched.take_if(|file| file.get().is_none()) {
                closed.abandon();
            }
            if self.watched.is_none() {
                self.watched = self.folder.read(&self.requests).and_then(GuestFd::new).ok();
            }
            Some(self.watched.as_ref()?.get()?.1.len())
        });
        length.is_some_and(|length| length > self.seen)
    }

    /// The next unread request that changes whether this process records. It reads no further, so that a stop
    /// and a start between two collections still make a new reel.
    pub fn next_change(&mut self, is_recording: bool) -> Option<Change> {
        if !self.has_unread() {
            return None;
        }
        let (own, mut unread) = (self.process_ids().0, BufReader::new(self.folder.read(&self.requests).ok()?));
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
                && request.pid.is_none_or(|pid| pid == own)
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
            let name = files::status_name(self.process_ids().0);
            self.status = self.folder.create(name.into()).ok();
        }
        let _ = self.status.as_mut().map(|file| file.replace_and_lock(status.line().as_bytes()));
    }

    pub fn forked(&mut self) {
        (self.ids, self.status, self.answered) = (None, None, None);
    }

    /// This process will record no more into the folder.
    pub fn leave(&mut self) {
        let _ = self.status.take().map(|file| self.folder.remove(&file.path));
    }
}
