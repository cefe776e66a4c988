//! Outputs that appear whole or not at all, and folders for their owner alone.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// How the name of a file starts while it is being written. One is left behind only if heapreel is killed.
pub const DRAFT_PREFIX: &str = ".heapreel-";

/// Who may read a new file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// For the files of a recording.
    Owner,
    /// Whoever the umask allows: for what the user asked to have written elsewhere.
    Usual,
}

/// Lets `write` fill a temporary file beside `path`, and then gives it that name.
pub fn write_whole<T>(
    path: &Path,
    access: Access,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>,
) -> Result<T> {
    let failure = || format!("cannot write {}", path.display());
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        let result = write(&mut out)?;
        out.flush().with_context(failure)?;
        Ok(result)
    };
    match path.metadata() {
        Ok(found) if found.is_dir() => bail!("{} is a folder; name a file to write", path.display()),
        // Renaming onto a device or a pipe, such as /dev/stdout, would replace it.
        Ok(found) if !found.is_file() => return fill(&File::create(path).with_context(failure)?),
        _ => {}
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        bail!("{}: the folder {} does not exist; create it first", failure(), folder.display());
    }
    let mode = if access == Access::Owner { 0o600 } else { 0o666 };
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(mode));
    let draft = builder.tempfile_in(folder).with_context(failure)?;
    let result = fill(draft.as_file())?;
    draft.persist(path).map_err(|failed| failed.error).with_context(failure)?;
    Ok(result)
}

/// Creates a folder and those above it, for their owner alone.
pub fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Lifts the soft limit on open files: a reader keeps every segment open, and a forking server makes
/// many. Do not call it before starting a recorded command, which would inherit the higher limit.
pub fn allow_many_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid pointer.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}
