//! Puts the embedded recorder and Ruby files where Ruby can load them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::reel::files::{Access, create_private_folder, write_whole};

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The folder to add to Ruby's load path. It is named by its content, so releases never mix.
pub fn library() -> Result<PathBuf> {
    // SAFETY: the call has no precondition.
    let user = unsafe { libc::geteuid() };
    let named = |variable, rest| env::var_os(variable).map(|folder| Path::new(&folder).join(rest));
    let caches = [named("XDG_CACHE_HOME", "heapreel"), named("HOME", ".cache/heapreel")];
    // A colon would split the path in RUBYLIB.
    let usable = |cache: &PathBuf| cache.is_absolute() && !cache.to_string_lossy().contains(':');
    match caches.into_iter().flatten().filter(usable).find_map(|cache| unpack(&cache, user).ok()) {
        Some(library) => Ok(library),
        None => unpack(&env::temp_dir().join(format!("heapreel-{user}")), user)
            .context("cannot unpack the recorder; set XDG_CACHE_HOME to a folder that you can write to"),
    }
}

fn unpack(cache: &Path, user: u32) -> Result<PathBuf> {
    create_private_folder(cache)?;
    // Whoever can write here can run code in the recorded program.
    let found = cache.symlink_metadata()?;
    ensure!(found.uid() == user && cache.metadata()?.mode() & 0o022 == 0, "others can write to {}", cache.display());
    let library = cache.join(HASH);
    for (name, content) in FILES {
        let path = library.join(name);
        if !fs::read(&path).is_ok_and(|found| found == *content) {
            create_private_folder(path.parent().unwrap_or(&library))?;
            write_whole(&path, Access::Owner, |out| Ok(std::io::Write::write_all(out, content)?))?;
        }
    }
    Ok(library)
}
