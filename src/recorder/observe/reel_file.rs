//! Writes a process's reels as segment files, and deletes the oldest to stay within a size.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stack_ids::StackIds;
use super::total_size::TotalSize;
use crate::heap::line::Line;
use crate::heap::mirror::Output;
use crate::os::collections::List;
use crate::os::guest_file::GuestFile;
use crate::os::{self, memory};
use crate::runtime::folder::Folder;
use crate::wire::chunk::{self, SOFT_PAYLOAD, Tag};
use crate::wire::notes::{MarkerRecord, Notice, Topic};
use crate::wire::pages::PageChanges;
use crate::wire::{self, header::Header};

/// The segments and graph files that one process has finished in one recording, oldest first.
#[derive(Default)]
pub struct Archive {
    files: List<(PathBuf, u64)>,
    bytes: u64,
    /// The number of the process's latest reel.
    reel: u32,
}

impl Archive {
    fn add(&mut self, path: PathBuf, bytes: u64) {
        self.files.push((path, bytes));
        self.bytes += bytes;
    }
}

pub struct Limits {
    /// For all of the process's files together. The newest segment is kept even if it is larger.
    pub total: u64,
    /// For the files of all processes together.
    pub of_recording: Option<u64>,
    /// A segment ends once it has this many bytes of changes, and more than of its opening state.
    /// With 0 it ends after each event, which lets a test compare every scan with a full one.
    pub segment: u64,
}

/// The writer of one reel. After a failure it writes nothing more.
pub struct ReelFile {
    pub recording: Folder,
    /// Like every path here, it is relative to the recording.
    folder: PathBuf,
    header: Header,
    limits: Limits,
    archive: Archive,
    total_size: Option<TotalSize>,
    /// When the reel began, on the clock of [`os::now`].
    origin: u64,
    number: u64,
    file: Option<GuestFile>,
    /// The length of the current segment, and of its opening state.
    written: u64,
    opening: u64,
    buffer: Vec<u8>,
    payload: Vec<u8>,
    changes: PageChanges,
    stacks: StackIds,
    pub failure: Option<io::Error>,
}

impl ReelFile {
    /// Creates the folder of the process's next reel. A process keeps its id through `exec`, so the
    /// first numbers may be taken.
    pub fn create(recording: Folder, header: Header, limits: Limits, mut archive: Archive) -> io::Result<ReelFile> {
        let folder = loop {
            archive.reel += 1;
            let folder = PathBuf::from(wire::files::reel_name(header.pid, archive.reel));
            match recording.make_folder(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => break created.map(|()| folder)?,
            }
        };
        let (buffer, payload, changes) = Default::default();
        let mut file = ReelFile {
            folder,
            header,
            total_size: limits.of_recording.map(|bytes| TotalSize::new(recording.clone(), bytes)),
            recording,
            limits,
            archive,
            origin: os::now(),
            number: 0,
            file: None,
            written: 0,
            opening: 0,
            buffer,
            payload,
            changes,
            stacks: StackIds::default(),
            failure: None,
        };
        file.next_segment();
        Ok(file)
    }

    pub fn pid(&self) -> u32 {
        self.header.pid
    }

    pub fn reel_id(&self) -> String {
        format!("{}-{}", self.header.pid, self.archive.reel)
    }

    /// Counts from 1. What a segment's chunks refer to must be defined in that segment.
    #[inline]
    pub fn segment_number(&self) -> u64 {
        self.number
    }

    /// A time of [`os::now`] on the reel's clock.
    pub fn since_begin(&self, time: u64) -> u64 {
        time.saturating_sub(self.origin)
    }

    pub fn is_full(&self) -> bool {
        self.limits.segment == 0 || self.written - self.opening >= self.limits.segment.max(self.opening)
    }

    /// Starts a segment. Its opening state must follow.
    pub fn next_segment(&mut self) {
        // It stays locked until the next is there, so that no other process finds the reel finished and deletes it.
        let _previous = self.shelve();
        self.total_size.iter_mut().for_each(TotalSize::note_file);
        self.number += 1;
        self.stacks.forget();
        if self.failure.is_none() {
            match self.recording.create(self.folder.join(wire::segment_name(self.number))) {
                Ok(file) => self.file = Some(file.locked()),
                Err(error) => self.failure = Some(error),
            }
        }
        self.buffer.extend(chunk::signature());
        let header = self.header.clone();
        self.encode(Tag::HEADER, |payload| header.encode(payload));
    }

    fn shelve(&mut self) -> Option<GuestFile> {
        self.flush();
        let file = self.file.take().inspect(|file| self.archive.add(file.path.clone(), self.written));
        (self.written, self.opening) = (0, 0);
        file
    }

    pub fn chunk(&mut self, tag: Tag, payload: &[u8]) {
        self.end_changes();
        chunk::put(&mut self.buffer, tag, payload);
        if self.buffer.len() >= SOFT_PAYLOAD {
            self.flush();
        }
    }

    /// Writes a chunk with the payload that `fill` makes.
    pub fn encode(&mut self, tag: Tag, fill: impl FnOnce(&mut Vec<u8>)) {
        self.records(tag, [fill], |payload, fill| fill(payload));
    }

    /// Writes any number of records, in as many chunks as they need.
    pub fn records<T>(&mut self, tag: Tag, records: impl IntoIterator<Item = T>, encode: impl Fn(&mut Vec<u8>, T)) {
        let mut payload = std::mem::take(&mut self.payload);
        let mut records = records.into_iter().peekable();
        while let Some(record) = records.next() {
            encode(&mut payload, record);
            if payload.len() >= SOFT_PAYLOAD || records.peek().is_none() {
                self.chunk(tag, &payload);
                payload.clear();
            }
        }
        self.payload = payload;
    }

    /// The id of the stack with these frames, innermost first; `None` if there are none. It holds until the
    /// segment ends.
    pub fn define_stack(&mut self, lines: &[Arc<Line>]) -> Option<u32> {
        let frames: Vec<u32> = lines.iter().map(|line| self.define_frame(line)).collect();
        self.define_stack_of(&frames)
    }

    #[inline]
    pub fn define_frame(&mut self, line: &Line) -> u32 {
        let id = self.stacks.of_frame(line);
        if id.is_new {
            self.encode(Tag::FRAMES, |payload| line.frame.encode(payload, id.number));
        }
        id.number
    }

    /// As [`ReelFile::define_stack`], for frames that this segment has defined.
    pub fn define_stack_of(&mut self, frames: &[u32]) -> Option<u32> {
        let id = (!frames.is_empty()).then(|| self.stacks.of_stack(frames))?;
        if id.is_new {
            self.encode(Tag::STACKS, |payload| wire::sites::encode_stack(payload, id.number, frames));
        }
        Some(id.number)
    }

    pub fn mark(&mut self, label: String, cycle: u64) {
        let marker = MarkerRecord { time: self.since_begin(os::now()), cycle, label };
        self.encode(Tag::MARKER, |payload| marker.encode(payload));
        self.flush();
    }

    pub fn notice(&mut self, topic: Topic, text: &str) {
        self.encode(Tag::NOTICE, |payload| Notice { topic, text: text.into() }.encode(payload));
    }

    fn end_changes(&mut self) {
        if !self.changes.payload.is_empty() {
            chunk::put(&mut self.buffer, Tag::PAGES, &self.changes.payload);
            self.changes.clear();
        }
    }

    pub fn flush(&mut self) {
        memory::check();
        if let (Some(file), None, false) = (&mut self.file, &self.failure, self.buffer.is_empty()) {
            self.written += self.buffer.len() as u64;
            self.total_size.iter_mut().for_each(|total| total.note_bytes(self.buffer.len() as u64));
            self.failure = file.append(&self.buffer).err();
        }
        self.buffer.clear();
    }

    /// Hands an event to the system, where it outlives the process. Older segments are deleted only
    /// now, when the current one can stand alone.
    pub fn end_event(&mut self) {
        self.flush();
        if self.opening == 0 {
            self.opening = self.written;
        }
        self.trim();
    }

    /// Deletes the oldest files while the process or the recording has too many bytes. The current segment must have an event.
    pub fn trim(&mut self) {
        while self.failure.is_none()
            && self.archive.bytes + self.written > self.limits.total
            && !self.archive.files.is_empty()
        {
            self.delete_file(&self.archive.files[0].0.clone());
        }
        if let (Some(total), Some(file), None) = (&mut self.total_size, &self.file, &self.failure)
            && !total.enforce(&file.path)
        {
            // What is left is being written, so segments must end as early as they can.
            self.limits.segment = self.limits.segment.min(1);
        }
    }

    pub fn size_limit(&self) -> u64 {
        self.limits.total
    }

    pub fn graph_path(&self, cycle: u64) -> PathBuf {
        self.folder.join(wire::graph_name(cycle))
    }

    /// Counts a finished file toward the size limits.
    pub fn add_file(&mut self, path: PathBuf, bytes: u64) {
        self.archive.add(path, bytes);
        if let Some(total) = &mut self.total_size {
            total.note_file();
            total.note_bytes(bytes);
        }
    }

    /// Whether a file that was added has not been deleted.
    pub fn has_file(&self, path: &Path) -> bool {
        self.archive.files.iter().any(|file| file.0 == path) && self.recording.is_locked(path).is_ok()
    }

    pub fn delete_file(&mut self, path: &Path) {
        if let Some(index) = self.archive.files.iter().position(|file| file.0 == path) {
            self.archive.bytes -= self.archive.files.remove(index).1;
            let _ = self.recording.remove(path);
            // This succeeds once an earlier reel has lost its last segment.
            let _ = path.parent().map(|reel| self.recording.remove_folder(reel));
        }
    }

    pub fn close(mut self) -> (Archive, Option<io::Error>) {
        self.shelve();
        (self.archive, self.failure)
    }

    /// Removes the reel, which is not to be trusted.
    pub fn destroy(self) {
        (1..=self.number).for_each(|number| _ = self.recording.remove(&self.folder.join(wire::segment_name(number))));
        let _ = self.recording.remove_folder(&self.folder);
    }
}

impl Output for ReelFile {
    #[inline]
    fn changes(&mut self) -> &mut PageChanges {
        if self.changes.payload.len() >= SOFT_PAYLOAD {
            self.end_changes();
            self.flush();
        }
        &mut self.changes
    }
}
