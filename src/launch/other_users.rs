//! Lets a command of root's go on recording after it has changed to another user: a small process of root's opens its
//! files for it. That process outlives `heapreel record` only for as long as a recorded one does.

use std::fs::{self, Permissions};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions};

use super::{file_server, remote, signals, unpack};
use crate::reel::Recording;
use crate::reel::wire::files::{PINNED_VARIABLE, SERVER_VARIABLE};

/// Longer than a daemon takes from its parent's end to its own first answer.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct OtherUsers {
    /// Whoever knows this path may write to the recording, though not read it.
    socket: PathBuf,
    recording: Recording,
    server: Pid,
    /// It closes when heapreel ends, however it ends.
    _alive: PipeWriter,
}

impl OtherUsers {
    /// `None` unless heapreel is root, on Linux. Call it while heapreel has one thread.
    pub fn serve(command: &mut Command, recording: &Recording) -> Option<OtherUsers> {
        let pinned = Vec::from_iter(recording.pinned_folders().map(|(device, inode)| format!("{device}:{inode}")));
        command.env_remove(SERVER_VARIABLE).env_remove(PINNED_VARIABLE);
        command.envs((!pinned.is_empty()).then(|| (PINNED_VARIABLE, pinned.join(" "))));
        let is_wanted = cfg!(target_os = "linux") && rustix::process::geteuid().is_root();
        let (listener, socket) = is_wanted.then(listen)?.ok()?;
        let (heapreel, alive) = io::pipe().ok()?;
        // SAFETY: with one thread, the child may do anything.
        let server = unsafe { libc::fork() };
        if server == 0 {
            drop(alive);
            let _ = rustix::process::setsid();
            signals::step_aside(c"recording-files");
            close_inherited();
            run(recording, &listener, &socket, heapreel);
        }
        command.env(SERVER_VARIABLE, &socket);
        Some(OtherUsers { socket, recording: recording.clone(), server: Pid::from_raw(server.max(0))?, _alive: alive })
    }
}

/// The life of the forked process.
fn run(recording: &Recording, listener: &UnixListener, socket: &Path, mut heapreel: PipeReader) -> ! {
    thread::scope(|scope| {
        scope.spawn(|| {
            for connection in listener.incoming().flatten() {
                let answer = move || file_server::answer(recording, &connection, None);
                let _ = thread::Builder::new().spawn_scoped(scope, answer);
            }
        });
        let _ = io::copy(&mut heapreel, &mut io::sink());
        thread::sleep(LOOK_INTERVAL);
        while remote::processes(recording).is_ok_and(|living| !living.is_empty()) {
            thread::sleep(LOOK_INTERVAL);
        }
        let _ = fs::remove_file(socket);
        // SAFETY: the call has no precondition, and skips heapreel's own clean-up.
        unsafe { libc::_exit(0) }
    })
}

/// Every user can read the names that sockets were bound to, so this one gets its secret name afterwards.
fn listen() -> Result<(UnixListener, PathBuf)> {
    let folder = unpack::shared_folder()?;
    let random = || tempfile::Builder::new().prefix("socket-").rand_bytes(24).clone();
    let bound = random().make_in(&folder, |path: &Path| UnixListener::bind(path))?;
    let (_, secret) = random().make_in(&folder, |path| fs::hard_link(bound.path(), path))?.keep()?;
    let listener = bound.into_file();
    // systemd does not clean a sticky file out of /tmp.
    fs::set_permissions(&secret, Permissions::from_mode(0o1666))?;
    Ok((listener, secret))
}

/// Lets go of what heapreel's caller has left open for the command, such as a server's listening socket. heapreel's own
/// descriptors are those that close on `exec`. A service's signals are for the command too.
fn close_inherited() {
    let open = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers: Vec<libc::c_int> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: nothing in this process owns an inherited descriptor, and `sigfillset` initialises the set.
    unsafe {
        numbers.into_iter().filter(|&fd| libc::fcntl(fd, libc::F_GETFD) == 0).for_each(|fd| _ = libc::close(fd));
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

impl Drop for OtherUsers {
    /// A process removes its status as it exits. If one is left, a daemon may have come of that process.
    fn drop(&mut self) {
        let is_needed = self.recording.status_files().is_ok_and(|files| !files.is_empty());
        if !is_needed {
            // As the first process of a container, heapreel may have reaped it already.
            if matches!(rustix::process::waitpid(Some(self.server), WaitOptions::NOHANG), Ok(None)) {
                let _ = rustix::process::kill_process(self.server, Signal::KILL);
                let _ = rustix::process::waitpid(Some(self.server), WaitOptions::empty());
            }
            let _ = fs::remove_file(&self.socket);
        }
    }
}
