//! The environment that makes every Ruby in a command load the recorder.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::{Context, Result};

use super::unpack;
use crate::reel::Recording;
use crate::reel::wire::settings::Settings;

/// The command `words`, set up to be recorded.
pub fn command(words: &[OsString], recording: &Recording, settings: &Settings) -> Result<Command> {
    let (program, arguments) = words.split_first().context("no command was given")?;
    let mut command = Command::new(program);
    command.args(arguments).env("HEAPREEL_DIR", std::path::absolute(&recording.path)?);

    let library = unpack::library()?;
    // RUBYOPT splits at white space. A full path is better where it fits, as it outlives a change to RUBYLIB.
    let boot = library.join("heapreel/boot.rb");
    let boot = boot.to_str().filter(|path| path.bytes().all(|byte| byte.is_ascii_graphic())).unwrap_or("heapreel/boot");
    command.env("RUBYLIB", prepend(library.as_os_str(), ":", "RUBYLIB"));
    command.env("RUBYOPT", prepend(format!("-r{boot}").as_ref(), " ", "RUBYOPT"));

    let own_path = env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    for (name, value) in settings.variables().chain([("HEAPREEL_COMMAND".into(), own_path)]) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}

fn prepend(first: &OsStr, separator: &str, variable: &str) -> OsString {
    let mut value = first.to_owned();
    if let Some(held) = env::var_os(variable).filter(|held| !held.is_empty()) {
        value.extend([separator.as_ref(), held.as_os_str()]);
    }
    value
}
