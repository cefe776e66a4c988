//! The folder that holds the reels of one run.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use super::files::create_private_folder;
use super::lock;
use super::pinned::Pinned;
use super::text::{Spelling, shell_path};
use super::wire::{self, control};

/// The file in the control folder that the command which made the recording keeps locked until it ends.
const LOCK_FILE: &str = "lock";

#[derive(Debug, Clone)]
pub struct Recording {
    pub path: PathBuf,
    made: Option<Arc<Made>>,
}

/// What a process holds of a recording that it has created.
#[derive(Debug)]
struct Made {
    _lock: File,
    control: Pinned,
    reels: Pinned,
}

/// One reel's folder, named `<pid>-<number>`.
#[derive(Debug, Clone)]
pub struct ReelFolder {
    pub id: String,
    pub path: PathBuf,
    pub pid: u32,
    /// Counts the reels of one process from 1.
    pub number: u32,
}

impl Recording {
    /// Whether `path` holds a recording, even one without reels.
    pub fn is_at(path: &Path) -> bool {
        path.join(wire::REELS).is_dir() || path.join(control::FOLDER).is_dir()
    }

    pub fn open(path: &Path) -> Result<Recording> {
        if Self::is_at(path) {
            return Ok(Recording { path: path.into(), made: None });
        }
        let shown = path.display();
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("{shown} does not exist; record it with `heapreel record -o {} -- ruby app.rb`", shell_path(path))
            }
            _ => {
                if path.is_dir() {
                    fs::read_dir(path).with_context(|| format!("cannot read {shown}, which only its owner may"))?;
                }
                bail!("{shown} is not a heapreel recording; name the folder that `heapreel record -o` wrote")
            }
        }
    }

    /// Makes an empty recording. A folder that holds anything is refused unless `force` is set, which
    /// removes an earlier recording's reels and nothing else. A recording that is in use is always refused,
    /// and this one is in use until it is dropped.
    pub fn create(path: &Path, force: bool) -> Result<Recording> {
        Self::create_in(Spelling::Flags, path, force)
    }

    /// As [`Recording::create`], for a user who wrote the options in that spelling.
    pub fn create_in(spelling: Spelling, path: &Path, force: bool) -> Result<Recording> {
        let (with_flag, add_force) = (spelling.choose(" with -o", ""), spelling.choose("--force", "force: true"));
        let recording = Recording { path: path.into(), made: None };
        if path.exists() && !path.is_dir() {
            bail!("{} is a file; name a folder{with_flag}", path.display());
        }
        recording.ensure_unused(with_flag)?;
        if !force && !recording.is_blank()? {
            bail!(
                "{} is not empty; name another folder{with_flag}, or add {add_force} to replace what heapreel wrote there",
                path.display()
            );
        }
        let (control, reels) =
            (Pinned::create(&recording.control_folder())?, Pinned::create(&recording.reels_folder())?);
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(control.path.join(LOCK_FILE));
        let file = file.with_context(|| format!("cannot write in {}", path.display()))?;
        if !lock::take(&file) {
            // Another command has just come first, or the file system has no locks.
            recording.ensure_unused(with_flag)?;
        }
        let recording = Recording { made: Some(Arc::new(Made { _lock: file, control, reels })), ..recording };
        recording.clear().with_context(|| format!("cannot clear {}", path.display()))?;
        Ok(recording)
    }

    /// Fails while the command that made the recording still runs, or a Ruby of it, even a paused one.
    fn ensure_unused(&self, with_flag: &str) -> Result<()> {
        let files = [self.lock_file()].into_iter().chain(self.status_files()?.into_iter().map(|(_, path)| path));
        let holders = files.filter_map(|path| lock::holder(&File::open(path).ok()?));
        let users: Vec<_> = holders.map(|pid| format!("process {pid}")).collect();
        if !users.is_empty() {
            bail!(
                "{} is still in use by {}; name another folder{with_flag}, or end that run first",
                self.path.display(),
                users.join(", ")
            );
        }
        Ok(())
    }

    fn lock_file(&self) -> PathBuf {
        self.control_folder().join(LOCK_FILE)
    }

    /// Whether the folder holds nothing, or only what a run that recorded nothing left.
    fn is_blank(&self) -> Result<bool> {
        let own =
            |(name, path): &(String, PathBuf)| path.is_dir() && [wire::REELS, control::FOLDER].contains(&name.as_str());
        Ok(entries(&self.path)?.iter().all(own)
            && entries(&self.reels_folder())?.is_empty()
            && self.status_files()?.is_empty()
            && self.jruby_logs()?.is_empty())
    }

    fn clear(&self) -> Result<()> {
        for reel in self.reels()? {
            for (_, file) in reel.segments()?.into_iter().chain(reel.graph_files()?) {
                fs::remove_file(file)?;
            }
            // A folder that holds anything else stays.
            let _ = fs::remove_dir(&reel.path);
        }
        let shared =
            [control::REQUESTS, control::TALLY, control::DELETED_REELS].map(|name| self.control_folder().join(name));
        let statuses = self.status_files()?.into_iter().map(|(_, path)| path);
        for path in statuses.chain(self.jruby_logs()?).chain(shared.into_iter().filter(|it| it.exists())) {
            fs::remove_file(path)?;
        }
        Ok(())
    }

    /// The status file of each process that has loaded the recorder, in order of process id.
    pub fn status_files(&self) -> Result<Vec<(u32, PathBuf)>> {
        let status = |(name, path): (String, PathBuf)| {
            Some((name.strip_suffix(control::STATUS_EXTENSION)?.strip_suffix('.')?.parse().ok()?, path))
        };
        let mut files: Vec<_> = entries(&self.control_folder())?.into_iter().filter_map(status).collect();
        files.sort();
        Ok(files)
    }

    /// What the probes have logged on JRuby, in the order in which each process began them.
    pub fn jruby_logs(&self) -> Result<Vec<PathBuf>> {
        let log = |(name, path): (String, PathBuf)| {
            let (pid, number) = name.strip_suffix(".log")?.split_once('-')?;
            Some(((pid.parse::<u32>().ok()?, number.parse::<u32>().ok()?), path)).filter(|(_, path)| path.is_file())
        };
        let mut logs: Vec<_> = entries(&self.control_folder())?.into_iter().filter_map(log).collect();
        logs.sort();
        Ok(logs.into_iter().map(|(_, path)| path).collect())
    }

    /// Removes a recording that never got a reel, leaving any folder that holds something else.
    pub fn discard(self) {
        let _ = self.clear();
        let _ = fs::remove_file(self.lock_file());
        for folder in [self.path.join(wire::REELS), self.path.join(control::FOLDER), self.path] {
            let _ = fs::remove_dir(folder);
        }
    }

    pub fn control_folder(&self) -> PathBuf {
        self.made.as_ref().map_or_else(|| self.path.join(control::FOLDER), |made| made.control.path.clone())
    }

    pub fn reels_folder(&self) -> PathBuf {
        self.made.as_ref().map_or_else(|| self.path.join(wire::REELS), |made| made.reels.path.clone())
    }

    /// See [`Pinned::identity`].
    pub fn pinned_folders(&self) -> impl Iterator<Item = (u64, u64)> {
        self.made.iter().flat_map(|made| [made.reels.identity(), made.control.identity()]).flatten()
    }

    /// For appending. Root may be asking a server of another user's, so no link is followed, and a new file is that
    /// user's.
    pub fn open_requests(&self) -> io::Result<File> {
        let follow = if self.made.is_some() { OFlags::empty() } else { OFlags::NOFOLLOW };
        let folder =
            File::from(open(self.control_folder(), follow | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?);
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match openat(&folder, control::REQUESTS, flags | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR) {
            Ok(new) => {
                let _ = fchown(&new, Some(folder.metadata()?.uid()), None);
                Ok(new.into())
            }
            Err(Errno::EXIST) => {
                let file = File::from(openat(&folder, control::REQUESTS, flags, Mode::empty())?);
                if file.metadata()?.nlink() > 1 { Err(Errno::MLINK.into()) } else { Ok(file) }
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The path of a name of `wire::files`.
    pub fn file(&self, name: &str) -> PathBuf {
        match name.split_once('/') {
            Some((wire::REELS, rest)) => self.reels_folder().join(rest),
            Some((control::FOLDER, rest)) => self.control_folder().join(rest),
            _ => self.path.join(name),
        }
    }

    /// Whether a process has recorded here under `--max-total-size`.
    pub fn has_total_limit(&self) -> bool {
        self.control_folder().join(control::TALLY).exists()
    }

    /// How many reels that limit has deleted whole.
    pub fn deleted_reels(&self) -> u64 {
        self.control_folder().join(control::DELETED_REELS).metadata().map_or(0, |found| found.len())
    }

    /// Where frames go unless the user names another place.
    pub fn frames_folder(&self) -> PathBuf {
        self.path.join("frames")
    }

    /// Creates the folder of a reel that is made outside Ruby, and gives the path of its one segment.
    pub fn add_reel(&self, pid: u32, number: u32) -> Result<PathBuf> {
        let folder = self.reels_folder().join(format!("{pid}-{number}"));
        create_private_folder(&folder)?;
        Ok(folder.join(wire::segment_name(1)))
    }

    /// In order of process id and number.
    pub fn reels(&self) -> Result<Vec<ReelFolder>> {
        let reel = |(id, path): (String, PathBuf)| {
            let (pid, number) = id.split_once('-')?;
            let (pid, number) = (pid.parse().ok()?, number.parse().ok()?);
            path.is_dir().then_some(ReelFolder { id, path, pid, number })
        };
        let mut reels: Vec<_> = entries(&self.reels_folder())?.into_iter().filter_map(reel).collect();
        reels.sort_by_key(|reel| (reel.pid, reel.number));
        Ok(reels)
    }
}

impl ReelFolder {
    /// Whether `name` is its id or that of its process.
    pub fn is_called(&self, name: &str) -> bool {
        self.id == name || self.pid.to_string() == name
    }

    /// Each segment's number and path, oldest first.
    pub fn segments(&self) -> Result<Vec<(u64, PathBuf)>> {
        self.numbered_files(wire::segment_number)
    }

    /// The cycle and path of each graph that has a file of its own, oldest first.
    pub fn graph_files(&self) -> Result<Vec<(u64, PathBuf)>> {
        self.numbered_files(wire::graph_cycle)
    }

    fn numbered_files(&self, number: fn(&str) -> Option<u64>) -> Result<Vec<(u64, PathBuf)>> {
        let numbered = |(name, path): (String, PathBuf)| Some((number(&name)?, path));
        let mut files: Vec<_> = entries(&self.path)?.into_iter().filter_map(numbered).collect();
        files.sort();
        Ok(files)
    }
}

/// The names and paths in a folder; none if it does not exist.
fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing
            .and_then(|listing| listing.map(|entry| entry.map(named)).collect())
            .with_context(|| format!("cannot read {}", folder.display())),
    }
}
