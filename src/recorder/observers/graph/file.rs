//! Writes a graph into a file of its own, so that it can be deleted alone.

use std::io;
use std::path::PathBuf;

use crate::os::guest_file::GuestFile;
use crate::runtime::folder::Folder;
use crate::wire::chunk::{self, Tag};

/// The file is removed when this is dropped, unless it has been kept.
pub struct GraphFile {
    recording: Folder,
    file: GuestFile,
    buffer: Vec<u8>,
    bytes: u64,
    room: u64,
    is_kept: bool,
}

impl GraphFile {
    /// It may take `room` bytes.
    pub fn create(recording: Folder, path: PathBuf, room: u64) -> io::Result<GraphFile> {
        let file = recording.create(path)?.locked();
        Ok(GraphFile { recording, file, buffer: chunk::signature().into(), bytes: 0, room, is_kept: false })
    }

    pub fn chunk(&mut self, payload: &[u8]) -> io::Result<()> {
        chunk::put(&mut self.buffer, Tag::GRAPH, payload);
        self.bytes += self.buffer.len() as u64;
        if self.bytes > self.room {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "one would take over half of --max-size"));
        }
        self.file.append(&self.buffer).map(|()| self.buffer.clear())
    }

    /// Gives its path and length.
    pub fn keep(mut self) -> (PathBuf, u64) {
        self.is_kept = true;
        (self.file.path.clone(), self.bytes)
    }
}

impl Drop for GraphFile {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = self.recording.remove(&self.file.path);
        }
    }
}
