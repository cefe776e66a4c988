//! Tests that need both a real Ruby and the inside of a replay. Those of the commands are in `tests/`.

mod audit;
mod harm;
mod identity;
mod reader;
mod sites;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::launch::{self, Settings};
use crate::reel::Recording;
use crate::replay::{Reel, Shelf, Slot};

#[derive(Debug, Clone)]
pub struct Ruby {
    pub path: String,
    pub version: (u32, u32, u32),
}

/// Runs `test` on each Ruby in `HEAPREEL_RUBIES`, as `make test` sets it; else on the one on the PATH.
pub fn on_each_ruby(mut test: impl FnMut(&Ruby)) {
    for path in std::env::var("HEAPREEL_RUBIES").unwrap_or_else(|_| "ruby".into()).split(':') {
        let output = Command::new(path).args(["--disable-gems", "-e", "print RUBY_VERSION"]).output();
        let version = String::from_utf8(output.expect("`make test` fetches Rubies").stdout).unwrap();
        let parts: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
        println!("on {path}");
        test(&Ruby { path: path.into(), version: (parts[0], parts[1], parts[2]) });
    }
}

/// A finished run and its recording.
pub struct Run {
    pub output: Output,
    pub folder: tempfile::TempDir,
}

impl Ruby {
    /// A hang ends as a failure.
    fn words(&self, args: &[&str]) -> Vec<OsString> {
        ["timeout", "-k", "5", "300", &self.path].iter().chain(args).map(OsString::from).collect()
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let words = self.words(args);
        Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).output().unwrap()
    }

    pub fn record(&self, args: &[&str], settings: &Settings, env: &[(&str, &str)]) -> Run {
        let folder = tempfile::tempdir().unwrap();
        let recording = Recording::create(folder.path(), false).unwrap();
        let mut command = launch::command(&self.words(args), &recording, settings).unwrap();
        Run { output: command.envs(env.iter().copied()).stdin(Stdio::null()).output().unwrap(), folder }
    }

    /// Records a program that must succeed, and gives the lines that it printed and its reel.
    pub fn record_source(&self, source: &str, settings: &Settings) -> (Vec<String>, Reel) {
        let run = self.record(&["-e", source], settings, &[]);
        assert!(
            run.output.status.success() && run.output.stderr.is_empty(),
            "{}",
            String::from_utf8_lossy(&run.output.stderr)
        );
        (String::from_utf8_lossy(&run.output.stdout).lines().map(String::from).collect(), only_reel(run.folder.path()))
    }
}

pub fn only_reel(recording: &Path) -> Reel {
    let mut shelf = Shelf::open(recording).unwrap();
    assert_eq!(shelf.reels.len(), 1);
    shelf.reels.remove(0)
}

pub fn class_of<'a>(reel: &'a Reel, slot: Slot) -> &'a str {
    &reel.kinds.class(reel.kinds.kind(slot.kind()).class).name
}
