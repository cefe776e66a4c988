//! A session's way to its recording: by its path, or through the command. Names are relative to the recording.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::server::{Address, Answer, Server};
use crate::os::beneath::Entry;
use crate::os::collections::List;
use crate::os::guest_file::GuestFile;
use crate::os::output;
use crate::wire::REELS;
use crate::wire::files::{PINNED_VARIABLE, SERVER_VARIABLE, Stored, Verb};

#[derive(Clone)]
pub enum Folder {
    Path(Arc<Place>),
    Attached(Arc<Server>),
}

pub struct Place {
    /// It is absolute.
    path: PathBuf,
    /// Whom to ask once the process has changed to a user who may not write there.
    server: Option<Server>,
    /// The folders that the command has made in it, if another user could replace them.
    pinned: Vec<(u64, u64)>,
}

impl Folder {
    pub fn at(path: PathBuf) -> Folder {
        Folder::Path(Arc::new(Place { path, server: None, pinned: Vec::new() }))
    }

    /// That of `heapreel record`, with what the environment says of it.
    pub fn of_command(path: PathBuf) -> Folder {
        let server = env::var_os(SERVER_VARIABLE).map(|socket| Server::new(Address::Path(socket.into())));
        let identity = |word: &str| word.split_once(':').and_then(|(dev, ino)| dev.parse().ok().zip(ino.parse().ok()));
        let pinned = env::var(PINNED_VARIABLE).unwrap_or_default().split(' ').filter_map(identity).collect();
        Folder::Path(Arc::new(Place { path, server, pinned }))
    }

    /// Does something by the path if the process may, and else has the command do it.
    fn either<T>(
        &self,
        direct: impl FnOnce(&Place) -> io::Result<T>,
        served: impl FnOnce(&Server) -> io::Result<T>,
    ) -> io::Result<T> {
        match self {
            Folder::Attached(server) => served(server),
            Folder::Path(place) => match (direct(place), &place.server) {
                (Err(denied), Some(server)) if denied.kind() == ErrorKind::PermissionDenied => {
                    served(server).map_err(|error| if error.kind() == ErrorKind::NotConnected { denied } else { error })
                }
                (direct, _) => direct,
            },
        }
    }

    fn act<T>(
        &self,
        (verb, name): (Verb, &Path),
        direct: fn(&Entry) -> io::Result<T>,
        answered: fn(Answer) -> io::Result<T>,
    ) -> io::Result<T> {
        let name = &name.to_string_lossy();
        self.either(|it| direct(&Entry::new(&it.path, &it.pinned, name)?), |server| answered(server.ask(verb, name)?))
    }

    fn open(&self, verb: Verb, name: &Path, direct: fn(&Entry) -> io::Result<File>) -> io::Result<File> {
        // The kernel drops a descriptor that it has no room for.
        self.act((verb, name), direct, |it| {
            it.file.ok_or_else(|| io::Error::other("the process has too many open files"))
        })
    }

    pub fn create(&self, name: PathBuf) -> io::Result<GuestFile> {
        let (file, folder) = (self.open(Verb::Create, &name, Entry::create)?, self.clone());
        GuestFile::new(file, name, Box::new(move |name| folder.open(Verb::Reopen, name, Entry::write)))
    }

    pub fn read(&self, name: &Path) -> io::Result<File> {
        self.open(Verb::Read, name, Entry::read)
    }

    pub fn append(&self, name: &Path) -> io::Result<File> {
        self.open(Verb::Append, name, Entry::append)
    }

    /// See [`Entry::is_locked`].
    pub fn is_locked(&self, name: &Path) -> io::Result<bool> {
        self.act((Verb::IsLocked, name), Entry::is_locked, |answer| Ok(!answer.text.is_empty()))
    }

    pub fn list(&self) -> List<Stored> {
        let direct = |Place { path, .. }: &Place| {
            fs::read_dir(path.join(REELS)).map(|_| Stored::list(&path.join(REELS)).collect())
        };
        let served = |server: &Server| Ok(server.ask(Verb::List, "")?.text.lines().filter_map(Stored::parse).collect());
        self.either(direct, served).unwrap_or_default()
    }

    /// What [`Folder::visible_length`] takes, so that a look at each marking allocates nothing.
    pub fn full_path(&self, name: &str) -> PathBuf {
        if let Folder::Path(place) = self { place.path.join(name) } else { name.into() }
    }

    /// A file's length, if the process can see it for itself; 0 if there is no such file.
    pub fn visible_length(&self, full_path: &Path) -> Option<u64> {
        let Folder::Path(place) = self else { return None };
        match fs::metadata(full_path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && place.server.is_some() => None,
            found => Some(found.map_or(0, |found| found.len())),
        }
    }

    pub fn make_folder(&self, name: &Path) -> io::Result<()> {
        self.act((Verb::MakeFolder, name), Entry::make_folder, |_| Ok(()))
    }

    pub fn remove(&self, name: &Path) -> io::Result<()> {
        self.act((Verb::Remove, name), Entry::remove, |_| Ok(()))
    }

    /// It fails unless the folder is empty.
    pub fn remove_folder(&self, name: &Path) -> io::Result<()> {
        self.act((Verb::RemoveFolder, name), Entry::remove_folder, |_| Ok(()))
    }

    /// The ids of this process and its parent. `heapreel attach` may know them by others, from outside their namespace.
    pub fn process_ids(&self) -> (u32, u32) {
        let told = |server: &Server| {
            let answer = server.ask(Verb::Identify, "").ok()?;
            let (own, parent) = answer.text.split_once(' ')?;
            own.parse().ok().zip(parent.parse().ok())
        };
        self.attached().and_then(told).unwrap_or_else(|| (std::process::id(), std::os::unix::process::parent_id()))
    }

    pub fn attached(&self) -> Option<&Server> {
        if let Folder::Attached(server) = self { Some(server) } else { None }
    }

    /// A line for whoever has asked for this recording.
    pub fn say(&self, message: &str) {
        self.attached().map_or_else(|| output::say(message), |server| server.say(message));
    }

    /// For a message.
    pub fn name(&self) -> String {
        if let Folder::Path(place) = self { place.path.display().to_string() } else { "the recording".into() }
    }
}
