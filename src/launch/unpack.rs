//! Puts the embedded recorder and Ruby files where Ruby can load them, and nobody else can change them.

use std::ffi::CString;
use std::fs::{DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rustix::fs::statvfs;

use crate::reel::files::{Access, create_private_folder, write_whole};
use crate::reel::pinned::{WRITABLE_BY_OTHERS, is_guarded};

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// `ST_NOEXEC`.
const NO_EXEC: u64 = 8;

/// The shared library, for `running`.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub fn recorder() -> &'static [u8] {
    const RECORDER: &str = "heapreel/heapreel_recorder.";
    FILES.iter().find(|(name, _)| name.starts_with(RECORDER)).expect("build.rs lists it").1
}

/// A folder of the user's that others can pass through, but not list.
pub fn shared_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    own_temporary("/tmp".as_ref(), user).or_else(|_| own_temporary(&env::temp_dir(), user))
}

/// The folders that hold a copy of the library, the best first; never none. One is in the temporary folder,
/// where a process of another user can read it, and one in the user's cache, so that either may be deleted.
/// Each is named by its content, so releases never mix.
pub fn libraries() -> Result<Vec<PathBuf>> {
    let user = rustix::process::geteuid().as_raw();
    let named = |variable, rest| env::var_os(variable).map(|folder| Path::new(&folder).join(rest));
    let caches = [named("XDG_CACHE_HOME", "heapreel"), named("HOME", ".cache/heapreel")];
    let cached = caches.into_iter().flatten().find_map(|cache| in_cache(&cache, user).ok());

    let (mut libraries, mut failure) = (Vec::new(), None);
    for temporary in [env::temp_dir(), "/tmp".into(), "/var/tmp".into()] {
        match in_temporary(&temporary, user) {
            Ok(library) if fits_rubyopt(&library) && is_executable(&library) => {
                libraries.insert(0, library);
                break;
            }
            Ok(library) if !libraries.contains(&library) => libraries.push(library),
            Ok(_) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    libraries.extend(cached);
    if !libraries.iter().any(|library| is_executable(library)) {
        // The last is on a file system that runs heapreel itself.
        let beside = env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned()));
        let spare = [
            env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from),
            Some("/dev/shm".into()),
            Some("/var/cache".into()),
            beside,
        ];
        let runs_code = |folder: &PathBuf| statvfs(folder).is_ok_and(|found| found.f_flag.bits() & NO_EXEC == 0);
        libraries.extend(
            spare
                .into_iter()
                .flatten()
                .filter(runs_code)
                .filter_map(|folder| in_temporary(&folder, user).ok())
                .find(|it| is_executable(it)),
        );
    }
    // On a `noexec` file system the Ruby files still load, and can say why the recorder does not.
    if libraries.iter().any(|library| is_executable(library)) {
        libraries.retain(|library| is_executable(library));
    }
    match failure.filter(|_| libraries.is_empty()) {
        Some(error) => {
            Err(error.context("cannot unpack the recorder; set XDG_CACHE_HOME to a folder that you can write to"))
        }
        None => Ok(libraries),
    }
}

/// What to do if no Ruby can load the recorder, since every place for it is `noexec`.
pub fn noexec_remedy() -> Option<&'static str> {
    let remedy = "every folder that the recorder can be unpacked to is mounted noexec; set XDG_CACHE_HOME to one \
        of yours that is not, or use `heapreel attach`, which needs none";
    libraries().is_ok_and(|libraries| !libraries.iter().any(|library| is_executable(library))).then_some(remedy)
}

/// RUBYOPT splits at white space, and is read in whatever locale the command sets.
pub fn fits_rubyopt(path: &Path) -> bool {
    path.as_os_str().as_bytes().iter().all(u8::is_ascii_graphic)
}

fn in_cache(cache: &Path, user: u32) -> Result<PathBuf> {
    // Under `sudo -E`, HOME is another user's.
    let is_own = |folder: &Path| folder.metadata().ok().is_none_or(|found| is_guarded(&found));
    ensure!(cache.ancestors().all(is_own), "others can replace {}", cache.display());
    let cache = own_folder(cache, user)?;
    ensure!(cache.ancestors().all(is_own), "others can replace {}", cache.display());
    let library = cache.join(HASH);
    fill(&library, 0o700)?;
    Ok(library)
}

fn own_temporary(temporary: &Path, user: u32) -> Result<PathBuf> {
    let temporary = temporary.canonicalize().with_context(|| format!("cannot find {}", temporary.display()))?;
    for folder in temporary.ancestors() {
        ensure!(is_guarded(&folder.metadata()?), "others can replace what is in {}", folder.display());
    }
    let parent = own_folder(&temporary.join(format!("heapreel-{user}")), user)?;
    fs::set_permissions(&parent, Permissions::from_mode(0o711))?;
    Ok(parent)
}

/// Once a cleaner has removed our folder, anybody can make one of that name while a recorded command still
/// has it in RUBYOPT. So the library's name has a random part, in a folder that others cannot list.
fn in_temporary(temporary: &Path, user: u32) -> Result<PathBuf> {
    let parent = own_temporary(temporary, user)?;
    let prefix = format!("{HASH}-");
    let earlier =
        fs::read_dir(&parent)?.flatten().find(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()));
    let library = match earlier {
        Some(entry) => entry.path(),
        None => tempfile::Builder::new()
            .prefix(&prefix)
            .rand_bytes(16)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)?
            .keep(),
    };
    fill(&library, 0o755)?;
    Ok(library)
}

/// Creates a folder, and gives its real path. Whoever can write there can run code in the recorded program.
fn own_folder(folder: &Path, user: u32) -> Result<PathBuf> {
    ensure!(folder.is_absolute(), "{} is not an absolute path", folder.display());
    create_private_folder(folder)?;
    let is_own = folder.symlink_metadata()?.uid() == user && folder.metadata()?.mode() & WRITABLE_BY_OTHERS == 0;
    ensure!(is_own, "others can write to {}", folder.display());
    let real = folder.canonicalize()?;
    ensure!(!real.as_os_str().as_bytes().contains(&b':'), "the colon in {} would split RUBYLIB", real.display());
    Ok(real)
}

/// Writes the files that are missing or differ. They and their folders get `mode`, whatever the umask.
fn fill(library: &Path, mode: u32) -> Result<()> {
    let set_mode = |path: &Path| fs::set_permissions(path, Permissions::from_mode(mode));
    // The file that RUBYOPT names comes last, so that a running command finds it only with all the others.
    let (boot, others): (Vec<_>, Vec<_>) = FILES.iter().partition(|(name, _)| name.starts_with("heapreel/boot/"));
    for &(name, content) in others.into_iter().chain(boot) {
        let path = library.join(name);
        if fs::read(&path).is_ok_and(|found| found == content) && path.metadata()?.mode() & 0o777 == mode {
            continue;
        }
        DirBuilder::new().recursive(true).mode(mode).create(path.parent().unwrap_or(library))?;
        write_whole(&path, Access::Owner, |out| Ok(out.write_all(content)?))?;
        path.ancestors().take_while(|made| made.starts_with(library)).try_for_each(set_mode)?;
    }
    Ok(())
}

/// Every file has its execute bit, so this fails only on a `noexec` file system.
fn is_executable(library: &Path) -> bool {
    let path = CString::new(library.join(FILES[0].0).as_os_str().as_bytes());
    // SAFETY: the path ends with a NUL.
    path.is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0)
}
