//! One gc_tracer log while it is being written.

use std::io;
use std::path::{Path, PathBuf};

use super::row::{self, Column, Tick};
use crate::os::guest_file::GuestFile;
use crate::os::output::{say, write_to_standard_error};
use crate::vm::stats::Stats;

/// Rows that come at every allocation are written once they fill this many bytes.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Format {
    /// The VM's event bits.
    pub events: u32,
    pub tick: Tick,
    pub columns: Vec<Column>,
    pub header: Vec<u8>,
}

pub struct Log {
    pub format: Format,
    /// The file that the program named. A forked child's file is named after it.
    named: Option<PathBuf>,
    /// `None` for standard error.
    file: Option<GuestFile>,
    /// Whole rows only.
    buffer: Vec<u8>,
    failed: bool,
    /// The user has been told that it lacks rows.
    pub has_warned: bool,
}

impl Log {
    pub fn open(named: Option<PathBuf>, format: Format) -> io::Result<Log> {
        let file = named.clone().map(|path| GuestFile::create(path, 0o666)).transpose()?;
        let mut log = Log { buffer: format.header.clone(), format, named, file, failed: false, has_warned: false };
        log.write().map(|()| log)
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    /// Whether a log that is asked for can go on in this one's file, so that its rows are kept.
    pub fn suits(&self, named: Option<&Path>, format: &Format) -> bool {
        let is_there = self.path().is_none_or(Path::exists);
        !self.failed && is_there && self.named.as_deref() == named && self.format.header == format.header
    }

    pub fn row(&mut self, keys: &Stats, name: &[u8], urgent: bool) {
        if !self.failed {
            row::write(&mut self.buffer, keys, name, self.format.tick, &self.format.columns);
            if urgent || self.buffer.len() >= BUFFER_BYTES {
                self.flush();
            }
        }
    }

    pub fn flush(&mut self) {
        if let Some(Err(error)) = (!self.buffer.is_empty()).then(|| self.write()) {
            self.fail(self.path().map(Path::to_owned), &error);
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let written = match &mut self.file {
            Some(file) => file.append(&self.buffer),
            None => write_to_standard_error(&self.buffer),
        };
        self.buffer.clear();
        written
    }

    fn fail(&mut self, path: Option<PathBuf>, error: &io::Error) {
        self.failed = true;
        let place = path.map_or("standard error".into(), |path| path.display().to_string());
        say(&format!("cannot write to {place}: {error}; the GC log stops and the program runs on"));
    }

    /// Leaves the buffered rows and the file to the parent. A name such as `/dev/stdout` stays shared.
    pub fn forked(&mut self) {
        self.buffer.clear();
        let is_stream = |path: &PathBuf| path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let Some(mut own) = self.named.clone().filter(|path| !is_stream(path)) else { return };
        own.as_mut_os_string().push(format!("-{}", std::process::id()));
        match GuestFile::create(own.clone(), 0o666) {
            Ok(file) => {
                (self.file, self.buffer, self.failed) = (Some(file), self.format.header.clone(), false);
                self.flush();
            }
            Err(error) => self.fail(Some(own), &error),
        }
    }
}
