//! A file that is written inside somebody else's process, and opened again if the program closes it.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::c;
use super::guest_fd::GuestFd;
use super::output::without_signals;

type Reopen = Box<dyn Fn(&Path) -> io::Result<File> + Send>;

pub struct GuestFile {
    fd: Option<GuestFd>,
    identity: (u64, u64),
    is_locked: bool,
    pub path: PathBuf,
    reopen: Reopen,
}

impl GuestFile {
    /// Creates or empties a file. `mode` has its permissions if it is new.
    pub fn create(path: PathBuf, mode: u32) -> io::Result<GuestFile> {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&path)?;
        GuestFile::new(file, path, Box::new(|path| OpenOptions::new().write(true).open(path)))
    }

    /// `reopen` opens `path` for writing again.
    pub fn new(file: File, path: PathBuf, reopen: Reopen) -> io::Result<GuestFile> {
        let fd = GuestFd::new(file)?;
        Ok(GuestFile { identity: fd.identity, fd: Some(fd), is_locked: false, path, reopen })
    }

    /// Locks it for as long as this process has it open, which tells others that it is being written.
    pub fn locked(mut self) -> GuestFile {
        self.is_locked = true;
        self.keep_lock();
        self
    }

    fn keep_lock(&self) {
        self.fd
            .iter()
            .filter(|_| self.is_locked)
            .for_each(|fd| _ = c::lockf(fd.unchecked().as_raw_fd(), c::F_TLOCK, 0));
    }

    /// The open file, once it is sure that writing `more` bytes to it harms nobody.
    fn checked(&mut self, more: usize) -> io::Result<&File> {
        let mut found = self.fd.as_ref().and_then(GuestFd::get).map(|(_, found)| found);
        if found.is_none() {
            if let Some(closed) = self.fd.take() {
                closed.abandon();
            }
            let mut file = (self.reopen)(&self.path)?;
            let _ = file.seek(SeekFrom::End(0));
            found = file.metadata().ok();
            self.fd = Some(GuestFd::new(file)?).filter(|fd| fd.identity == self.identity);
            self.keep_lock();
        }
        let (Some(found), Some(fd)) = (found.filter(|found| found.nlink() > 0), &self.fd) else {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it was removed"));
        };
        // A write that passes this limit would leave half a record.
        let mut limits = [u64::MAX; 2];
        c::getrlimit(c::RLIMIT_FSIZE, &mut limits);
        if found.len() + more as u64 > limits[0] {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it would pass the process's file size limit"));
        }
        Ok(fd.unchecked())
    }

    /// Whether the program has closed it. The next write opens it again.
    pub fn was_closed(&self) -> bool {
        self.fd.as_ref().and_then(GuestFd::get).is_none()
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.checked(bytes.len())?;
        without_signals(|| file.write_all(bytes))
    }

    /// Writes over the file's start, and locks it until this process ends or calls `exec`. A forked
    /// child does not inherit the lock.
    pub fn replace_and_lock(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.checked(bytes.len())?;
        c::lockf(file.as_raw_fd(), c::F_TLOCK, 0);
        without_signals(|| file.write_all_at(bytes, 0))
    }
}
