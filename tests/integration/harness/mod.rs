//! What the end-to-end tests share: the Rubies, a scratch folder, and ways to run commands in it.

pub mod examples;
pub mod packaged;
pub mod pictures;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub const HEAPREEL: &str = env!("CARGO_BIN_EXE_heapreel");
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Debug, Clone)]
pub struct Ruby {
    pub path: String,
    /// Major, minor and patch.
    pub version: (u32, u32, u32),
}

/// The Rubies in `HEAPREEL_RUBIES`, oldest first, as `make test` sets it; else the one on the PATH.
pub fn rubies() -> Vec<Ruby> {
    let listed = std::env::var("HEAPREEL_RUBIES").unwrap_or_else(|_| "ruby".into());
    listed.split(':').map(Ruby::at).collect()
}

/// For tests of what does not depend on Ruby's version.
pub fn newest_ruby() -> Ruby {
    rubies().pop().unwrap()
}

/// Runs `test` on each Ruby in a folder of its own. The output of a failure ends with that Ruby.
pub fn on_each_ruby(test: impl Fn(&Ruby, &Scratch)) {
    for ruby in rubies() {
        println!("on {}", ruby.path);
        test(&ruby, &Scratch::new());
    }
}

/// Whether a program that a test needs is on the PATH. In CI it must be; elsewhere its absence is said aloud.
pub fn has(program: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join(program).is_file());
    assert!(found || std::env::var_os("CI").is_none(), "{program} is missing");
    if !found {
        // Written directly, since the test runner hides what a passing test prints.
        std::io::Write::write_all(&mut std::io::stderr(), format!("NOT TESTED: {program} is missing\n").as_bytes())
            .unwrap();
    }
    found
}

impl Ruby {
    pub fn at(path: &str) -> Ruby {
        let output = Command::new(path).args(["--disable-gems", "-e", "print RUBY_VERSION"]).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {path} ({error}); `make test` fetches Rubies"));
        let parts: Vec<u32> =
            String::from_utf8(output.stdout).unwrap().split('.').map(|part| part.parse().unwrap()).collect();
        Ruby { path: path.into(), version: (parts[0], parts[1], parts[2]) }
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.code, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// Asserts that the command exited with `code` and said one line, which has all of `words`.
    #[track_caller]
    pub fn refused(&self, code: i32, words: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(code), 1), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in {:?}", self.stderr);
    }
}

/// A temporary folder in which commands run.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The sorted names in a folder.
    #[track_caller]
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap_or_else(|error| panic!("{folder}: {error}"));
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A command that runs here with no input, and unpacks the recorder under `target/`.
    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("LANG", "C.UTF-8");
        command
    }

    /// Runs a command to its end. One that hangs is killed, and fails its test.
    pub fn run(&self, program: &str, args: &[&str]) -> Ran {
        self.command("timeout", &["-k", "5", "300", program]).args(args).output().unwrap().into()
    }

    pub fn heapreel(&self, args: &[&str]) -> Ran {
        self.run(HEAPREEL, args)
    }

    /// Saves `program` as `app.rb` and records it into `out`, without frames.
    #[track_caller]
    pub fn record(&self, ruby: &Ruby, flags: &[&str], program: &str) -> Ran {
        self.write("app.rb", program);
        self.heapreel(&[&["record", "-o", "out", "--no-frames"], flags, &["--", &ruby.path, "app.rb"]].concat()).ok()
    }

    /// The reels of `out`, as `info --json` lists them.
    #[track_caller]
    pub fn reels(&self) -> Vec<serde_json::Value> {
        self.heapreel(&["info", "out", "--json"]).ok().json()["reels"].as_array().unwrap().clone()
    }
}
