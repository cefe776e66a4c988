//! Ways to run the binary under test in a scratch folder.

use std::process::Stdio;

use super::base::{Ran, Ruby, Running, Scratch};

pub const HEAPREEL: &str = env!("CARGO_BIN_EXE_heapreel");

impl Scratch {
    #[track_caller]
    pub fn heapreel(&self, args: &[&str]) -> Ran {
        self.run(HEAPREEL, args)
    }

    /// Saves `program` as `app.rb` and records it into `out`, without frames.
    #[track_caller]
    pub fn record(&self, ruby: &Ruby, flags: &[&str], program: &str) -> Ran {
        self.write("app.rb", program);
        self.heapreel(&[&["record", "-o", "out", "--no-frames"], flags, &["--", &ruby.path, "app.rb"]].concat()).ok()
    }

    /// Starts to record `command` into `out`, without frames, and with its input piped.
    #[track_caller]
    pub fn start_recording(&self, flags: &[&str], command: &[&str]) -> Running {
        let words = [&["record", "-o", "out", "--no-frames"], flags, &["--"], command].concat();
        Running::start(self.command(HEAPREEL, &words).stdin(Stdio::piped()))
    }

    /// The reels of `out`, as `info --json` lists them.
    #[track_caller]
    pub fn reels(&self) -> Vec<serde_json::Value> {
        self.heapreel(&["info", "out", "--json"]).ok().json()["reels"].as_array().unwrap().clone()
    }
}
