//! Keeps a recorded command and the user's Spring apart.
//!
//! Spring runs a job in a fork of a server that outlives the command. A server that was there before has no recorder,
//! and one that the command started would go on recording every later job.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

/// A socket's whole path may have 107 bytes, and Spring's name for it takes 33.
const LONGEST_FOLDER: usize = 74;
/// How long a server may take to end. It waits for the jobs that still run.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// The servers that one command starts. They are stopped when this is dropped.
pub struct PrivateSpring {
    /// Where they listen. Spring makes it, if it is ever used.
    folder: PathBuf,
}

impl PrivateSpring {
    /// Makes Rails' binstubs run without Spring. `spring` itself ignores that, and gets servers of its own.
    pub fn set_up(command: &mut Command) -> PrivateSpring {
        if env::var_os("DISABLE_SPRING").is_none_or(|value| value.is_empty()) {
            command.env("DISABLE_SPRING", "1");
        }
        let name = format!("heapreel-spring-{:016x}", RandomState::new().hash_one(()));
        let folder =
            Some(env::temp_dir().join(&name)).filter(|it| it.is_absolute() && it.as_os_str().len() <= LONGEST_FOLDER);
        let folder = folder.unwrap_or_else(|| Path::new("/tmp").join(name));
        command.env("SPRING_TMP_PATH", &folder).env_remove("SPRING_SOCKET").env_remove("SPRING_PIDFILE");
        PrivateSpring { folder }
    }
}

impl Drop for PrivateSpring {
    fn drop(&mut self) {
        // In another user's folder, a link could lead to any server on the machine.
        // SAFETY: the call has no precondition.
        if !fs::symlink_metadata(&self.folder).is_ok_and(|found| found.uid() == unsafe { libc::geteuid() }) {
            return;
        }
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let _ = stop_server(&entry.path());
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Ends the server that listens on a socket, as `spring stop` does, and waits for it.
fn stop_server(socket: &Path) -> io::Result<()> {
    let mut connection = UnixStream::connect(socket)?;
    // Unlike the id in Spring's file, this one cannot be stale.
    #[cfg(target_os = "linux")]
    if let pid @ 1.. = nix::sys::socket::getsockopt(&connection, nix::sys::socket::sockopt::PeerCredentials)?.pid() {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), nix::sys::signal::SIGTERM)?;
    }
    connection.set_read_timeout(Some(STOP_TIMEOUT))?;
    connection.read_to_end(&mut Vec::new()).map(drop)
}
