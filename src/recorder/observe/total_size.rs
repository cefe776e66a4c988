//! `--max-total-size`: keeps the reels of all processes of a recording within one size, with no process in charge.
//!
//! Listing the reels is too slow for each event. So every process appends a byte to one shared file for each block
//! that it writes, and that file's length bounds the recording's size. Whoever takes it past the limit lists the
//! reels, deletes the oldest files, and sets the length right. Nobody ever waits for a lock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::collections::List;
use crate::os::guest_file::is_locked;
use crate::os::output::without_signals;
use crate::wire::{self, control};

/// What a file system gives to a file at a time, and to a folder.
const BLOCK_BYTES: u64 = 4096;
/// Deleting goes on until this fraction of the limit is free, so that it is not needed again at once.
const SPARE_FRACTION: u64 = 8;

pub struct TotalSize {
    recording: PathBuf,
    /// In blocks.
    limit: u64,
    /// The bytes written that the tally lacks. Below 0, the room that is left in the last block counted.
    uncounted: i64,
    /// The tally as this process last knew it. It stands in for the file if that cannot be written.
    tally: u64,
}

/// A segment or a graph. They are ordered by age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    written_at: SystemTime,
    path: PathBuf,
    blocks: u64,
}

impl TotalSize {
    /// For a new reel, whose folder is counted.
    pub fn new(recording: &Path, bytes: u64) -> TotalSize {
        TotalSize { recording: recording.into(), limit: bytes / BLOCK_BYTES, uncounted: BLOCK_BYTES as i64, tally: 0 }
    }

    pub fn note_file(&mut self) {
        self.note_bytes(BLOCK_BYTES);
    }

    pub fn note_bytes(&mut self, bytes: u64) {
        self.uncounted += bytes as i64;
    }

    /// Deletes the oldest files if the recording is too large, and tells whether that has made enough room. Files that
    /// are being written stay: `current`, and those that another process has locked.
    pub fn enforce(&mut self, current: &Path) -> bool {
        let Ok(bytes @ 1..) = u64::try_from(self.uncounted) else { return true };
        let blocks = bytes.div_ceil(BLOCK_BYTES);
        self.uncounted -= (blocks * BLOCK_BYTES) as i64;
        let appended = self.append(control::TALLY, blocks).and_then(|file| Ok((file.metadata()?.len(), file)));
        self.tally = appended.as_ref().map_or(self.tally + blocks, |(length, _)| *length);
        if self.tally <= self.limit {
            return true;
        }
        let target = self.limit - self.limit / SPARE_FRACTION;
        let left = self.delete_down_to(target, current);
        self.tally = left.min(target);
        if let Ok((before, file)) = appended {
            let meanwhile = file.metadata().map_or(0, |found| found.len().saturating_sub(before));
            let _ = without_signals(|| file.set_len(self.tally + meanwhile));
        }
        left <= target
    }

    /// Makes a file of the control folder longer.
    fn append(&self, name: &str, bytes: u64) -> io::Result<File> {
        let path = self.recording.join(control::FOLDER).join(name);
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        without_signals(|| file.write_all(&vec![0; bytes as usize])).map(|()| file)
    }

    /// Gives the blocks that are left.
    fn delete_down_to(&self, target: u64, current: &Path) -> u64 {
        let (files, mut blocks) = self.list();
        // A heap needs less of the machine stack than a sort.
        let mut files = BinaryHeap::from(Vec::from(files));
        while blocks > target
            && let Some(Reverse(file)) = files.pop()
        {
            // An empty file is so new that it may not be locked yet.
            if file.blocks == 0 || file.path == current || is_locked(&file.path) {
                continue;
            }
            // Another process may be deleting the same files.
            if fs::remove_file(&file.path).is_ok() || !file.path.exists() {
                blocks -= file.blocks + u64::from(file.path.parent().is_some_and(|reel| self.remove_if_empty(reel)));
            }
        }
        blocks
    }

    /// The files of all reels, and the blocks that they and their folders take.
    fn list(&self) -> (List<Reverse<Stored>>, u64) {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_ours = |name: &str| wire::segment_number(name).or(wire::graph_cycle(name)).is_some();
        let (mut files, mut total) = (List::default(), 0);
        for reel in entries(self.recording.join(wire::REELS)).filter(|it| it.file_type().is_ok_and(|it| it.is_dir())) {
            total += 1;
            for file in entries(reel.path()).filter(|file| file.file_name().to_str().is_some_and(is_ours)) {
                let Ok((written_at, bytes)) = file.metadata().and_then(|it| Ok((it.modified()?, it.len()))) else {
                    continue;
                };
                let blocks = bytes.div_ceil(BLOCK_BYTES);
                total += blocks;
                files.push(Reverse(Stored { written_at, path: file.path(), blocks }));
            }
        }
        (files, total)
    }

    /// Removes a reel that has lost its last file, and the status file that its process left if it ended by `exit!`.
    fn remove_if_empty(&self, reel: &Path) -> bool {
        if fs::remove_dir(reel).is_err() {
            return false;
        }
        let _ = self.append(control::DELETED_REELS, 1);
        let pid = reel.file_name().and_then(|name| name.to_str()?.split('-').next()?.parse::<u32>().ok());
        // To open its own status file would cost this process the lock on it.
        if let Some(pid) = pid.filter(|&pid| pid != std::process::id()) {
            let status = self.recording.join(control::FOLDER).join(format!("{pid}.{}", control::STATUS_EXTENSION));
            if !is_locked(&status) {
                let _ = fs::remove_file(status);
            }
        }
        true
    }
}
