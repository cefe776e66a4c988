//! The environment that makes every Ruby in a command load the recorder.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::unpack;
use crate::reel::Recording;
use crate::reel::wire::settings::Settings;

/// The command `words`, set up to be recorded.
pub fn command(words: &[OsString], recording: &Recording, settings: &Settings) -> Result<Command> {
    let mut command = with_boot_file(words)?;
    command.env("HEAPREEL_DIR", std::path::absolute(&recording.path)?);

    let own_path = env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let more = [("HEAPREEL_COMMAND".into(), own_path), ("HEAPREEL_JAVA_PROBES".into(), settings.java_probes.list())];
    for (name, value) in settings.variables().chain(more) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}

/// The command `words`, unrecorded, but set up so that each of its Rubies adds a line to `figures` as it ends.
pub fn measured_command(words: &[OsString], figures: &Path) -> Result<Command> {
    let mut command = with_boot_file(words)?;
    command.env("HEAPREEL_MEASURE", std::path::absolute(figures)?).env_remove("HEAPREEL_DIR");
    Ok(command)
}

fn with_boot_file(words: &[OsString]) -> Result<Command> {
    let (program, arguments) = words.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    command.args(arguments).envs(load_variables(&unpack::libraries()?));
    Ok(command)
}

/// `RUBYOPT` and `RUBYLIB`, with what they held at their ends.
///
/// A file that `-r` names by its path is fatal to a Ruby that cannot read it. So `-r` names a small file of
/// the standard library, and `-I` puts ours of that name in front: Ruby loads the first that it can read.
fn load_variables(libraries: &[PathBuf]) -> [(&'static str, OsString); 2] {
    const BOOT_FOLDER: &str = "heapreel/boot";
    const BOOT_OPTION: &str = "-rrbconfig/sizeof";
    let held = |variable| env::var_os(variable).filter(|held| !held.is_empty());

    let boot_folders = || libraries.iter().map(|library| library.join(BOOT_FOLDER));
    let fitting = boot_folders().filter(|folder| unpack::fits_rubyopt(folder));
    let mut options: Vec<OsString> = fitting.map(|folder| format!("-I{}", folder.display()).into()).collect();
    // Unlike RUBYOPT's folders, these reach a Ruby whose command replaces RUBYOPT.
    let mut folders: Vec<OsString> = libraries.iter().map(|library| library.join("heapreel/entries").into()).collect();
    if options.is_empty() {
        folders.extend(boot_folders().map(OsString::from));
    }
    // Under another `heapreel record` the option is there already, and a second would load the standard file.
    let outer = format!("/{BOOT_FOLDER} {BOOT_OPTION}");
    if !held("RUBYOPT").is_some_and(|held| held.to_string_lossy().contains(&outer)) {
        options.push(BOOT_OPTION.into());
    }
    options.extend(held("RUBYOPT"));
    folders.extend(held("RUBYLIB"));
    [("RUBYOPT", options.join(OsStr::new(" "))), ("RUBYLIB", folders.join(OsStr::new(":")))]
}
