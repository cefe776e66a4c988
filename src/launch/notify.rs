//! Relays what the command tells systemd through `NOTIFY_SOCKET`.
//!
//! Unless a unit says `NotifyAccess=all`, systemd listens only to the process that it started, which is heapreel. So
//! the command gets a socket of heapreel's, and heapreel sends each of its messages again.

use std::fs::{self, Permissions};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use libc::pid_t;
use nix::errno::Errno;
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags, UnixAddr, UnixCredentials, sockopt};
use nix::unistd::{self, ForkResult};
use tempfile::TempDir;

const VARIABLE: &str = "NOTIFY_SOCKET";
/// More than systemd takes, so that a message which is too long is not cut to one that fits.
const MOST_BYTES: usize = 64 << 10;
/// The most descriptors that Linux lets a message carry.
const MOST_FILES: usize = 253;
/// A message is dropped if systemd has no room for it for so long.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// systemd finds a message's unit by its sender, which must still exist then.
const SENDER_LIFETIME: Duration = Duration::from_secs(1);

pub struct Relay {
    inbox: UnixDatagram,
    outbox: UnixDatagram,
    systemd: UnixAddr,
    /// Holds the inbox's name.
    _folder: TempDir,
}

struct Message {
    text: Vec<u8>,
    /// Descriptors for systemd, as with `FDSTORE=1` and `BARRIER=1`. They are closed when this is dropped.
    files: Vec<RawFd>,
    sender: UnixCredentials,
}

impl Drop for Message {
    fn drop(&mut self) {
        self.files.iter().for_each(|&file| _ = unistd::close(file));
    }
}

impl Relay {
    /// Gives the command a socket in place of systemd's. `None` if heapreel was given none.
    pub fn open(command: &mut Command) -> Result<Option<Relay>> {
        let name = std::env::var_os(VARIABLE).unwrap_or_default();
        let systemd = match name.as_bytes() {
            [b'@', abstract_name @ ..] => UnixAddr::new_abstract(abstract_name)?,
            [b'/', ..] => UnixAddr::new(name.as_os_str())?,
            _ => return Ok(None),
        };
        let mut places =
            [std::env::var_os("RUNTIME_DIRECTORY").map(Into::into), Some("/tmp".into())].into_iter().flatten();
        let (inbox, folder) = bind_in(&std::env::temp_dir())
            .or_else(|error| places.find_map(|place: std::path::PathBuf| bind_in(&place).ok()).ok_or(error))
            .context("cannot make a socket in the temporary folder")?;
        let outbox = UnixDatagram::unbound()?;
        outbox.set_write_timeout(Some(SEND_TIMEOUT))?;
        command.env(VARIABLE, folder.path().join("notify"));
        Ok(Some(Relay { inbox, outbox, systemd, _folder: folder }))
    }

    /// Relays while `work` runs, and then what is left. `command` is the process that systemd takes heapreel for.
    pub fn during<T>(self, command: pid_t, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(message) = self.receive() {
                    self.forward(message, command);
                }
            });
            let result = work();
            let _ = self.inbox.shutdown(Shutdown::Read);
            result
        })
    }

    /// `None` once the inbox has been shut down and is empty.
    fn receive(&self) -> Option<Message> {
        loop {
            let (mut text, mut space) = (vec![0; MOST_BYTES], nix::cmsg_space!(UnixCredentials, [RawFd; MOST_FILES]));
            let mut parts = [IoSliceMut::new(&mut text)];
            let got = socket::recvmsg::<()>(self.inbox.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::empty());
            let got = match got {
                Err(Errno::EINTR) => continue,
                got => got.ok()?,
            };
            let Ok(attachments) = got.cmsgs() else { continue };
            let (mut files, mut sender, length) = (Vec::new(), None, got.bytes);
            for attachment in attachments {
                match attachment {
                    ControlMessageOwned::ScmRights(rights) => files.extend(rights),
                    ControlMessageOwned::ScmCredentials(credentials) => sender = Some(credentials),
                    _ => {}
                }
            }
            text.truncate(length);
            return Some(Message { text, files, sender: sender? });
        }
    }

    /// What the command's other processes say must not pass for its own word: a worker that stops is not a service that
    /// stops. So it comes from another process here too, and the unit's `NotifyAccess` decides as it would have.
    fn forward(&self, mut message: Message, command: pid_t) {
        message.text = with_main_pid(&message.text, command);
        if message.sender.pid() == command {
            self.send(&message);
        } else if is_of_this_unit(&message.sender) {
            let _ = self.send_from_child(message);
        }
    }

    fn send(&self, message: &Message) {
        let files = [ControlMessage::ScmRights(&message.files)];
        let (text, files) = ([IoSlice::new(&message.text)], &files[..message.files.len().min(1)]);
        let send = || socket::sendmsg(self.outbox.as_raw_fd(), &text, files, MsgFlags::empty(), Some(&self.systemd));
        while send() == Err(Errno::EINTR) {}
    }

    /// Returns once the message has been sent, which keeps messages in order.
    fn send_from_child(&self, message: Message) -> io::Result<()> {
        let (mut sent, sending) = io::pipe()?;
        // SAFETY: the child only makes system calls and allocates, which the C library keeps working after a fork.
        if let ForkResult::Child = unsafe { unistd::fork() }? {
            self.send(&message);
            drop((message, sending));
            (0..3).for_each(|stream| _ = unistd::close(stream));
            std::thread::sleep(SENDER_LIFETIME);
            // SAFETY: the call has no precondition, and skips heapreel's own clean-up.
            unsafe { libc::_exit(0) }
        }
        drop(sending);
        sent.read_to_end(&mut Vec::new()).map(drop)
    }
}

/// As with systemd's own socket, anyone may write to it, since the command may change its user. It has a path, as
/// Ruby's `sd_notify` takes no abstract name.
fn bind_in(place: &Path) -> io::Result<(UnixDatagram, TempDir)> {
    let folder = tempfile::Builder::new().prefix("heapreel-").tempdir_in(place)?;
    let path = folder.path().join("notify");
    let inbox = UnixDatagram::bind(&path)?;
    socket::setsockopt(&inbox, sockopt::PassCred, &true)?;
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
    Ok((inbox, folder))
}

/// systemd goes by the control group. A sender that has ended has none, and is then trusted if it was of this user.
fn is_of_this_unit(sender: &UnixCredentials) -> bool {
    match fs::read(format!("/proc/{}/cgroup", sender.pid())) {
        Ok(groups) => fs::read("/proc/self/cgroup").is_ok_and(|own| own == groups),
        Err(_) => sender.uid() == UnixCredentials::new().uid(),
    }
}

/// If the command names itself as the main process, it names heapreel. Else systemd would ignore all that follows.
fn with_main_pid(text: &[u8], command: pid_t) -> Vec<u8> {
    let [theirs, ours] = [command as u32, std::process::id()].map(|pid| format!("MAINPID={pid}").into_bytes());
    let lines = text.split(|&byte| byte == b'\n').map(|line| if line == theirs { &ours[..] } else { line });
    lines.collect::<Vec<_>>().join(&b'\n')
}
