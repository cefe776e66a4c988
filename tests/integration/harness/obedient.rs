//! A Ruby that runs the lines that a test sends it.

use std::process::Stdio;

use super::base::{Running, Scratch};

/// It collects only when told to.
pub const OBEDIENT: &str = r#"GC.disable; $stdout.sync = true; $stdin.each_line { |code| puts "=> #{eval(code)}" }"#;

/// Has [`OBEDIENT`] run a line of Ruby, and gives its value.
#[track_caller]
pub fn ask(running: &mut Running, code: &str) -> String {
    running.send(format!("{code}\n"));
    running.await_line("=> ")
}

impl Scratch {
    /// Starts it without heapreel, by a command that ends with a Ruby. Gives its process id too, as it knows that.
    #[track_caller]
    pub fn start_obedient(&self, command: &[&str]) -> (Running, String) {
        let words = [&command[1..], &["--disable-gems", "-w", "-e", OBEDIENT]].concat();
        let mut running = Running::start(self.command(command[0], &words).stdin(Stdio::piped()));
        let pid = ask(&mut running, "$$");
        (running, pid)
    }
}
