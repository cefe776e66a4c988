//! `--max-total-size`: keeps the reels of all processes of a recording within one size, with no process in charge.
//!
//! Listing the reels is too slow for each event. So every process appends a byte to one shared file for each block
//! that it writes, and that file's length bounds the recording's size. Whoever takes it past the limit lists the
//! reels, deletes the oldest files, and sets the length right. Nobody ever waits for a lock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::os::collections::List;
use crate::os::output::without_signals;
use crate::runtime::folder::Folder;
use crate::wire::control;
use crate::wire::files::{self, Stored};

/// What a file system gives to a file at a time, and to a folder.
const BLOCK_BYTES: u64 = 4096;
/// Deleting goes on until this fraction of the limit is free, so that it is not needed again at once.
const SPARE_FRACTION: u64 = 8;

pub struct TotalSize {
    recording: Folder,
    /// In blocks.
    limit: u64,
    /// The bytes written that the tally lacks. Below 0, the room that is left in the last block counted.
    uncounted: i64,
    /// The tally as this process last knew it. It stands in for the file if that cannot be written.
    tally: u64,
}

impl TotalSize {
    /// For a new reel, whose folder is counted.
    pub fn new(recording: Folder, bytes: u64) -> TotalSize {
        TotalSize { recording, limit: bytes / BLOCK_BYTES, uncounted: BLOCK_BYTES as i64, tally: 0 }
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
        let mut file = self.recording.append(files::control_name(name).as_ref())?;
        without_signals(|| file.write_all(&vec![0; bytes as usize])).map(|()| file)
    }

    /// Gives the blocks that are left.
    fn delete_down_to(&self, target: u64, current: &Path) -> u64 {
        let stored = self.recording.list();
        let mut blocks: u64 = stored.iter().map(|it| it.bytes.map_or(1, |bytes| bytes.div_ceil(BLOCK_BYTES))).sum();
        // A heap needs less of the machine stack than a sort.
        let mut files = BinaryHeap::from(Vec::from(List::from_iter(stored.into_iter().map(Reverse))));
        while blocks > target
            && let Some(Reverse(Stored { name, bytes, .. })) = files.pop()
        {
            // An empty file is so new that it may not be locked yet.
            let (path, Some(bytes @ 1..)) = (Path::new(&name), bytes) else { continue };
            // Another process may be deleting the same files.
            if path != current && self.remove_if_free(path).unwrap_or_else(|error| error.kind() == ErrorKind::NotFound)
            {
                let own = files::owner(&current.to_string_lossy());
                let is_last = path.parent().is_some_and(|reel| self.remove_if_empty(reel, own));
                blocks -= bytes.div_ceil(BLOCK_BYTES) + u64::from(is_last);
            }
        }
        blocks
    }

    fn remove_if_free(&self, name: &Path) -> io::Result<bool> {
        if self.recording.is_locked(name)? { Ok(false) } else { self.recording.remove(name).map(|()| true) }
    }

    /// Removes a reel that has lost its last file, and the status file that its process left if it ended by `exit!`.
    fn remove_if_empty(&self, reel: &Path, own_pid: Option<u32>) -> bool {
        if self.recording.remove_folder(reel).is_err() {
            return false;
        }
        let _ = self.append(control::DELETED_REELS, 1);
        // To open its own status file would cost this process the lock on it.
        if let Some(pid) = files::owner(&reel.to_string_lossy()).filter(|&pid| Some(pid) != own_pid) {
            let _ = self.remove_if_free(files::status_name(pid).as_ref());
        }
        true
    }
}
