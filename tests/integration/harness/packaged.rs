//! The gem, built from the binary under test, and ways to run Ruby with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use super::{HEAPREEL, PROJECT, Ran, Ruby, Scratch, newest_ruby, on_each_ruby};

/// The folder with the gems, and with the platform gem installed in `home`. It is built once.
pub fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gem");
        let _ = fs::remove_dir_all(&folder);
        let (ruby, scratch) = (newest_ruby(), Scratch::new());
        let built = scratch.run(&ruby.path, &[&format!("{PROJECT}/gem/build.rb"), HEAPREEL, text(&folder)]).ok();
        install(&ruby, &scratch, built.stdout.lines().next().unwrap(), &folder.join("home"));
        folder
    })
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn install(ruby: &Ruby, scratch: &Scratch, gem: &str, home: &Path) {
    let script = "require 'rubygems/gem_runner'; Gem::GemRunner.new.run(ARGV)";
    scratch.run(&ruby.path, &["-e", script, "install", "--local", "--no-document", "-i", text(home), gem]).ok();
}

/// Runs a command with the gems in `home` installed.
pub fn run_with(home: &Path, scratch: &Scratch, command: &[&str]) -> Ran {
    scratch.run("env", &[&[format!("GEM_HOME={}", text(home)).as_str()], command].concat())
}

/// Runs Ruby, with warnings on and the gem installed.
pub fn run(ruby: &Ruby, scratch: &Scratch, args: &[&str]) -> Ran {
    run_with(&folder().join("home"), scratch, &[&[ruby.path.as_str(), "-w"], args].concat())
}

/// Runs a program of `tests/programs/library` on each Ruby from the gem, and on the newest also under
/// `heapreel record` without the gem. `inspect` gets each run from the gem.
pub fn check(program: &str, flags: &[&str], inspect: impl Fn(&Ran)) {
    let program = format!("{PROJECT}/tests/programs/library/{program}");
    let args = [flags, &[&program]].concat();
    on_each_ruby(|ruby, scratch| inspect(&run(ruby, scratch, &args).all_checked()));

    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    scratch.heapreel(&[&["record", "-o", "out", "--no-frames", "--", &ruby.path], &args[..]].concat()).all_checked();
    for reel in scratch.reels() {
        // Before 3.4 the VM hides the cycles that start inside the hook of `trace_object_allocations`.
        let is_traced = |gap: &Value| gap["reason"].as_str().unwrap().contains("trace_object_allocations");
        let excused = ruby.version < (3, 4, 0) && reel["gaps"].as_array().unwrap().iter().all(is_traced);
        assert!(reel["complete"] == true && (reel["missed_cycles"] == 0 || excused), "{reel:#}");
    }
}
