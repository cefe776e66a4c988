//! The recorder's side of the conversations of `wire::files`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::os::collections::List;
use crate::os::guest_fd::GuestFd;
use crate::os::{self, socket};
use crate::wire::files::Verb;

/// The whole VM waits for an answer, so a command that has been stopped is given up on.
const ANSWER_TIMEOUT_NANOS: u64 = 2_000_000_000;

pub enum Address {
    /// Where `heapreel record` listens.
    Path(PathBuf),
    /// The socket that `heapreel attach` has put into the process, which needs no namespace in common. A message with
    /// a descriptor opens a conversation, and any other is for the user. The command sends nothing on it.
    Link(GuestFd),
}

pub struct Server {
    address: Address,
    has_timed_out: AtomicBool,
}

pub struct Answer {
    pub file: Option<File>,
    pub text: String,
}

impl Server {
    pub fn new(address: Address) -> Server {
        Server { address, has_timed_out: AtomicBool::new(false) }
    }

    fn link(&self) -> Option<&File> {
        match &self.address {
            Address::Link(link) => link.get().map(|(socket, _)| socket),
            Address::Path(_) => None,
        }
    }

    /// Whether `heapreel attach` is still there, and answers.
    pub fn is_linked(&self) -> bool {
        !self.has_timed_out.load(Relaxed) && self.link().is_some_and(|link| !socket::is_readable(link.as_fd(), 0))
    }

    /// Has `heapreel attach` print a line. It is lost if that is gone, or far behind.
    pub fn say(&self, message: &str) {
        let _ = self.link().map(|link| socket::send(link.as_fd(), message.as_bytes(), None));
    }

    fn connect(&self) -> io::Result<UnixStream> {
        match &self.address {
            _ if self.has_timed_out.load(Relaxed) => Err(ErrorKind::TimedOut.into()),
            Address::Path(path) => UnixStream::connect(path).map_err(|_| ErrorKind::NotConnected.into()),
            Address::Link(_) => {
                let (near, far) = UnixStream::pair()?;
                socket::send(self.link().ok_or(ErrorKind::NotConnected)?.as_fd(), b"?", Some(far.as_fd()))?;
                Ok(near)
            }
        }
    }

    pub fn ask(&self, verb: Verb, name: &str) -> io::Result<Answer> {
        let (connection, deadline) = (self.connect()?, os::now() + ANSWER_TIMEOUT_NANOS);
        socket::send(connection.as_fd(), verb.line(name).as_bytes(), None)?;
        let (mut bytes, mut file) = (List::default(), None);
        loop {
            let mut part = [0; 256];
            if socket::is_readable(connection.as_fd(), 100) {
                let (length @ 1.., carried) = socket::receive(connection.as_fd(), &mut part)? else { break };
                bytes.extend(part[..length].iter().copied());
                file = file.or(carried);
            } else if os::now() > deadline {
                self.has_timed_out.store(true, Relaxed);
                return Err(io::Error::new(ErrorKind::TimedOut, "the heapreel command does not answer"));
            }
        }
        let mut bytes = Vec::from(bytes);
        match i32::from_ne_bytes(*bytes.first_chunk().ok_or(ErrorKind::NotConnected)?) {
            0 => {
                bytes.drain(..size_of::<i32>());
                Ok(Answer { file, text: String::from_utf8(bytes).unwrap_or_default() })
            }
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}
