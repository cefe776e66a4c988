//! How a process that cannot reach its recording gets its files: the command opens each one, and hands it over a
//! Unix socket. So the process never has a descriptor of a folder, and the recording stays its owner's.
//!
//! A conversation is one connection. The process sends a line with a [`Verb`] and a name in the recording. The command
//! answers with four bytes of `errno`, which carry the descriptor if there is one, and then any text.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::{REELS, control, graph_cycle, segment_number};

/// Names the socket that `heapreel record` listens on.
pub const SERVER_VARIABLE: &str = "HEAPREEL_SERVER";
/// Has `device:inode` of the folder of the reels and of the control folder, if root must make sure of them.
pub const PINNED_VARIABLE: &str = "HEAPREEL_PINNED";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    MakeFolder,
    RemoveFolder,
    /// Gives a new, empty file, in place of any of that name.
    Create,
    /// Gives a file to write to again.
    Reopen,
    /// Gives a file to read.
    Read,
    Remove,
    /// Gives one of the [`COUNTERS`] to append to.
    Append,
    /// The text is not empty if the file is locked.
    IsLocked,
    /// Has no name. The text has a [`Stored::line`] for each reel, and for each of its files.
    List,
    /// Has no name. The text is the ids of the process and of its parent, as the command sees them.
    Identify,
    /// Has no name. The text is what `heapreel attach` asks for, as a `Settings::line`.
    Settings,
}

impl Verb {
    const ALL: [Verb; 11] = {
        use Verb::*;
        [MakeFolder, RemoveFolder, Create, Reopen, Read, Remove, Append, IsLocked, List, Identify, Settings]
    };

    pub fn line(self, name: &str) -> String {
        format!("{} {name}\n", self as u8)
    }

    pub fn parse(line: &str) -> Option<(Verb, &str)> {
        let (number, name) = line.strip_suffix('\n')?.split_once(' ')?;
        Some((*Verb::ALL.get(number.parse::<usize>().ok()?)?, name))
    }
}

pub fn reel_name(pid: u32, number: u32) -> String {
    format!("{REELS}/{pid}-{number}")
}

pub fn status_name(pid: u32) -> String {
    control_name(&format!("{pid}.{}", control::STATUS_EXTENSION))
}

/// The files of the control folder that any process may make longer.
pub const COUNTERS: [&str; 2] = [control::TALLY, control::DELETED_REELS];

pub fn control_name(file: &str) -> String {
    format!("{}/{file}", control::FOLDER)
}

/// A reel's folder, a segment or a graph. They are ordered by age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stored {
    /// In nanoseconds since the Unix epoch.
    pub written_at: u64,
    pub name: String,
    /// `None` for a folder.
    pub bytes: Option<u64>,
}

impl Stored {
    /// All that is in the folder of the reels.
    pub fn list(reels: &Path) -> impl Iterator<Item = Stored> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let stored = |folder: &str, entry: fs::DirEntry| {
            let (name, found) = (format!("{folder}/{}", entry.file_name().to_str()?), entry.metadata().ok()?);
            let written_at = found.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
            owner(&name).map(|_| Stored { written_at, name, bytes: (!found.is_dir()).then_some(found.len()) })
        };
        entries(reels).filter_map(move |reel| Some((reel.path(), stored(REELS, reel)?))).flat_map(
            move |(path, reel)| {
                let name = reel.name.clone();
                entries(&path).filter_map(move |file| stored(&name, file)).chain([reel])
            },
        )
    }

    pub fn line(&self) -> String {
        format!("{} {} {}\n", self.written_at, self.name, self.bytes.map_or("-".into(), |bytes| bytes.to_string()))
    }

    pub fn parse(line: &str) -> Option<Stored> {
        let mut words = line.split(' ');
        Some(Stored {
            written_at: words.next()?.parse().ok()?,
            name: words.next()?.into(),
            bytes: words.next()?.parse().ok(),
        })
    }
}

/// The process whose status, reel or file of a reel has this name; `None` for any other name.
pub fn owner(name: &str) -> Option<u32> {
    let parts: Vec<&str> = name.split('/').collect();
    let (pid, rest) = parts.get(1)?.split_once(['-', '.'])?;
    let pid = pid.parse().ok()?;
    let is_reel = || rest.parse().is_ok_and(|number| parts[..2].join("/") == reel_name(pid, number));
    match parts[2..] {
        [] => name == status_name(pid) || is_reel(),
        [file] => is_reel() && segment_number(file).or(graph_cycle(file)).is_some(),
        _ => false,
    }
    .then_some(pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_s_own_files_have_an_owner() {
        for name in [".heapreel/12.status", "reels/12-1", "reels/12-3/000002.seg", "reels/12-1/000040.graph"] {
            assert_eq!(owner(name), Some(12), "{name}");
        }
        let others = "/12-1 /reels/12-1 reels reels/.. reels/12-1/.. reels/12-1/../000001.seg ../12-1 reels/12-1/ \
            reels/12.1 reels/+12-1 reels/12-1/notes.txt .heapreel/lock .heapreel/requests .heapreel/12.status/000001.seg";
        for name in others.split(' ') {
            assert_eq!(owner(name), None, "{name}");
        }
    }
}
