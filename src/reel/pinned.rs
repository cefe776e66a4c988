//! Folders that root writes in, where another user could replace part of the path meanwhile.

use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, statat};
use rustix::io::Errno;

use super::files::create_private_folder;

pub const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// A folder, and a path that stays that folder's for as long as this lives.
#[derive(Debug)]
pub struct Pinned {
    pub path: PathBuf,
    open: Option<File>,
}

/// Whether this is the running user or root, who has another number in a user namespace.
fn is_trusted(user: u32) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&user) || fs::metadata("/").is_ok_and(|top| top.uid() == user)
}

/// Whether no other user can replace what the running one has in this folder.
pub fn is_guarded(folder: &Metadata) -> bool {
    // Many systems give each user a group of the same number, and let that write to all the user's folders.
    let is_own_group =
        folder.gid() != 0 && folder.gid() == folder.uid() && folder.gid() == rustix::process::getegid().as_raw();
    let others = if is_own_group { WRITABLE_BY_OTHERS & !0o070 } else { WRITABLE_BY_OTHERS };
    is_trusted(folder.uid()) && (folder.mode() & others == 0 || folder.mode() & STICKY != 0)
}

impl Pinned {
    /// Its device and inode, if its name could come to mean another folder.
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.open.as_ref()?.metadata().ok().map(|found| (found.dev(), found.ino()))
    }

    /// Creates the folder, and those above it, for their owner alone.
    pub fn create(path: &Path) -> Result<Pinned> {
        let as_named = || Pinned { path: path.into(), open: None };
        if !cfg!(target_os = "linux") || !rustix::process::geteuid().is_root() {
            return create_private_folder(path).map(|()| as_named());
        }
        let folder = walk(path).with_context(|| format!("cannot create the folder {}", path.display()))?;
        let pinned = PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let is_safe = |path: &Path| path.ancestors().all(|it| it.metadata().is_ok_and(|found| is_guarded(&found)));
        let found = folder.metadata()?;
        let is_closed = found.mode() & WRITABLE_BY_OTHERS == 0;
        if is_closed && is_safe(&absolute(path)?) && is_safe(&path.canonicalize()?) {
            return Ok(as_named());
        }
        // Some file systems give root's files another owner, or other permissions.
        let is_as_made = || {
            let made = tempfile::tempfile_in(&pinned).and_then(|file| file.metadata());
            made.is_ok_and(|made| made.uid() == found.uid() && (is_closed || made.mode() & WRITABLE_BY_OTHERS != 0))
        };
        ensure!(
            is_closed && is_trusted(found.uid()) || is_as_made(),
            "{} is another user's to change, so root does not write there; remove it, or name another folder",
            path.display()
        );
        Ok(Pinned { path: pinned, open: Some(folder) })
    }
}

/// Opens the folder one step at a time, making what is missing, and follows no link of another user's.
fn walk(path: &Path) -> Result<File> {
    let (mut folder, mut reached) = (File::open(if path.is_absolute() { "/" } else { "." })?, PathBuf::new());
    for step in path.iter() {
        reached.push(step);
        let follow = match statat(&folder, step, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) if rustix::fs::FileType::from_raw_mode(found.st_mode).is_symlink() => {
                let remedy = "name the folder by its real path";
                ensure!(
                    is_trusted(found.st_uid),
                    "root does not follow {}, a link of another user's; {remedy}",
                    reached.display()
                );
                OFlags::empty()
            }
            Ok(_) => OFlags::NOFOLLOW,
            Err(_) => match mkdirat(&folder, step, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => OFlags::NOFOLLOW,
                Err(error) => return Err(error.into()),
            },
        };
        folder = openat(&folder, step, follow | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into();
    }
    Ok(folder)
}
