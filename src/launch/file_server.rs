//! The command's side of the conversations of `wire::files`. The other side is not trusted.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::reel::wire::control;
use crate::reel::wire::files::{self, Stored, Verb};
use crate::reel::{Recording, lock};

const LONGEST_LINE: u64 = 256;
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A process that `heapreel attach` records. It may write only to its own files.
pub struct Guest<'a> {
    pub pid: u32,
    pub parent_pid: u32,
    /// A `Settings::line`.
    pub settings: &'a str,
}

/// Holds one conversation. If that fails, the process hears nothing, and says so.
pub fn answer(recording: &Recording, connection: &UnixStream, guest: Option<&Guest>) -> io::Result<()> {
    connection.set_read_timeout(Some(QUESTION_TIMEOUT))?;
    let mut line = String::new();
    BufReader::new(connection.take(LONGEST_LINE)).read_line(&mut line)?;
    let (verb, name) = Verb::parse(&line).ok_or(Errno::INVAL)?;
    let outcome = match (verb, guest) {
        (Verb::Identify, Some(guest)) => Ok((None, format!("{} {}", guest.pid, guest.parent_pid))),
        (Verb::Settings, Some(guest)) => Ok((None, guest.settings.into())),
        (Verb::List, _) => Ok((None, Stored::list(&recording.reels_folder()).map(|it| it.line()).collect())),
        _ => act(recording, verb, name, guest),
    };
    let errno = outcome.as_ref().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |_| 0).to_ne_bytes();
    let (file, text) = outcome.unwrap_or_default();
    let carried = Vec::from_iter(file.as_ref().map(File::as_fd));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&carried));
    sendmsg(connection, &[IoSlice::new(&errno), IoSlice::new(text.as_bytes())], &mut control, SendFlags::empty())?;
    Ok(())
}

fn act(recording: &Recording, verb: Verb, name: &str, guest: Option<&Guest>) -> io::Result<(Option<File>, String)> {
    let is_allowed = match verb {
        Verb::Read => name == files::control_name(control::REQUESTS),
        Verb::Append => files::COUNTERS.iter().any(|counter| name == files::control_name(counter)),
        // Whichever process passes `--max-total-size` deletes the oldest files of all.
        Verb::IsLocked | Verb::Remove | Verb::RemoveFolder => files::owner(name).is_some(),
        _ => files::owner(name).is_some_and(|owner| guest.is_none_or(|guest| guest.pid == owner)),
    };
    let (path, writing) = (recording.file(name), || OpenOptions::new().write(true).mode(0o600).clone());
    let file = match verb {
        _ if !is_allowed => return Err(Errno::PERM.into()),
        Verb::MakeFolder => DirBuilder::new().mode(0o700).create(path).map(|()| None),
        Verb::RemoveFolder => fs::remove_dir(path).map(|()| None),
        Verb::Create => writing().create(true).truncate(true).open(path).map(Some),
        Verb::Reopen => writing().open(path).map(Some),
        Verb::Append => writing().create(true).append(true).open(path).map(Some),
        // The process keeps the requests open to see them grow, so they have to exist.
        Verb::Read => recording.open_requests().and_then(|_| File::open(path)).map(Some),
        Verb::Remove => fs::remove_file(path).map(|()| None),
        Verb::IsLocked => return Ok((None, lock::holder(&File::open(path)?).map_or("", |_| "locked").into())),
        Verb::List | Verb::Identify | Verb::Settings => Err(Errno::PERM.into()),
    };
    Ok((file?, String::new()))
}
