//! `heapreel stop`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use super::say;
use super::start::{Target, list};
use crate::launch::remote;
use crate::reel::text::shell_path;
use crate::reel::wire::control::{Request, State};

const PATIENCE: Duration = Duration::from_secs(10);

/// Finish the reels of a running `heapreel record`, and let the program run on
///
/// It takes effect at each process's next collection. It waits up to 10 seconds for that, and exits
/// with 1 if a process is still pending. No signal is sent.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel stop out\n  heapreel report out")]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (recording, processes) = args.target.open()?;
    let dir = shell_path(&recording.path);
    let request = Request { record: false, pid: args.target.pid };
    let pending = remote::await_stop(&recording, request, remote::post(&recording, request)?, PATIENCE)?;

    let recorded =
        processes.iter().filter(|process| process.status.state == State::Recording).map(|process| process.pid);
    let stopped: Vec<u32> = recorded.filter(|pid| !pending.contains(pid)).collect();
    if !stopped.is_empty() {
        say(format!("stopped {}; next: `heapreel report {dir}`", list(stopped.into_iter())));
    } else if pending.is_empty() {
        say(format!("no process was recording into {dir}"));
    }
    if !pending.is_empty() {
        bail!(
            "still pending after {} s: {}; each stops at its next collection, and its reel can be read meanwhile",
            PATIENCE.as_secs(),
            list(pending.into_iter())
        );
    }
    Ok(ExitCode::SUCCESS)
}
