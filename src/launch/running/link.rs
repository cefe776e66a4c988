//! The command's end of the socket that `attach` has put into a process. Its forked children share it.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use procfs::process::Process;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt};

use crate::launch::file_server::{self, Guest};
use crate::reel::Recording;

const LONGEST_MESSAGE: usize = 8 << 10;

pub struct Link(OwnedFd);

impl Link {
    pub(super) fn new(socket: OwnedFd) -> Link {
        Link(socket)
    }

    /// Opens files for the processes at the other end, and gives `hear` their lines for the user. It returns when the
    /// last of them has let go. `settings` is a `Settings::line`.
    pub fn serve(self, recording: &Recording, settings: &str, mut hear: impl FnMut(String)) {
        let (mut bytes, mut space) = ([0; LONGEST_MESSAGE], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        std::thread::scope(|scope| {
            loop {
                let mut control = RecvAncillaryBuffer::new(&mut space);
                let receive =
                    || recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC);
                let Ok(length @ 1..) = rustix::io::retry_on_intr(receive).map(|message| message.bytes) else { return };
                let carried = control.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
                    _ => None,
                });
                match carried {
                    Some(connection) => {
                        let answer = || answer(recording, settings, connection.into());
                        let _ = std::thread::Builder::new().spawn_scoped(scope, answer);
                    }
                    None => hear(String::from_utf8_lossy(&bytes[..length]).into()),
                }
            }
        });
    }
}

/// The kernel tells which process has made the connection, by the id that heapreel's namespace has for it.
fn answer(recording: &Recording, settings: &str, connection: UnixStream) -> io::Result<()> {
    let pid = sockopt::socket_peercred(&connection)?.pid.as_raw_pid();
    let parent = Process::new(pid).and_then(|process| process.stat()).map_or(0, |stat| stat.ppid);
    file_server::answer(recording, &connection, Some(&Guest { pid: pid as u32, parent_pid: parent as u32, settings }))
}
