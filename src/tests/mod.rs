//! Tests that need both a real Ruby and the inside of a replay. Those of the commands are in `tests/integration/`.

mod audit;
mod harm;
#[path = "../../tests/integration/harness/base/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the integration tests use the rest")]
mod harness;
mod identity;
mod ledger;
mod malloc;
mod memory_limits;
mod native;
mod reader;
mod sites;

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;

use self::harness::{Ran, Ruby, Scratch};
use crate::launch;
use crate::reel::Recording;
use crate::reel::wire::settings::Settings;
use crate::replay::{Reel, ReelSet, Slot};

/// A finished run and its recording.
pub struct Recorded {
    pub ran: Ran,
    pub folder: Scratch,
}

/// Runs Ruby with the recorder injected as `heapreel record` injects it.
pub fn record(ruby: &Ruby, args: &[&str], settings: &Settings, env: &[(&str, &str)]) -> Recorded {
    let folder = Scratch::new();
    let recording = Recording::create(&folder.path(""), false).unwrap();
    let words: Vec<OsString> = [ruby.path.as_str()].iter().chain(args).map(OsString::from).collect();
    let mut command = launch::command(&words, &recording, settings).unwrap();
    Recorded { ran: Ran::of(command.env("LANG", "C.UTF-8").envs(env.iter().copied()).stdin(Stdio::null())), folder }
}

/// Records a program that must succeed, and gives the lines that it printed and its reel.
#[track_caller]
pub fn record_source(ruby: &Ruby, source: &str, settings: &Settings) -> (Vec<String>, Reel) {
    record_words(ruby, &["-e", source], settings)
}

/// As [`record_source`], with all of Ruby's arguments given.
#[track_caller]
pub fn record_words(ruby: &Ruby, args: &[&str], settings: &Settings) -> (Vec<String>, Reel) {
    let Recorded { ran, folder } = record(ruby, args, settings, &[]);
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    (ran.stdout.lines().map(String::from).collect(), only_reel(&folder.path("")))
}

/// YJIT is an option of Ruby's build. conda-forge's 3.2 lacks it.
pub fn has_yjit(ruby: &Ruby) -> bool {
    ruby.can_run(&["--yjit", "-e", "exit RubyVM::YJIT.enabled?"])
}

pub fn only_reel(recording: &Path) -> Reel {
    let mut reel_set = ReelSet::open(recording).unwrap();
    assert_eq!(reel_set.reels.len(), 1);
    reel_set.reels.remove(0)
}

pub fn class_of<'a>(reel: &'a Reel, slot: Slot) -> &'a str {
    &reel.kinds.class(reel.kinds.kind(slot.kind()).class).name
}
