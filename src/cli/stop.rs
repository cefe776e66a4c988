//! `heapreel stop`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use super::say;
use super::start::{Target, list};
use crate::launch::remote::{self, Outcome, Timeouts};
use crate::reel::ReelFolder;
use crate::reel::text::shell_path;
use crate::replay::Reel;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Finish the reels of a running `heapreel record`, and let the program run on
///
/// An idle process is woken, as by `heapreel attach`. It waits up to 10 seconds, and says what became of each process.
/// It exits with 1 if one died, left an incomplete reel or is still pending.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel stop out\n  heapreel report out")]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (recording, _) = args.target.open()?;
    let dir = shell_path(&recording.path);
    let before = recording.reels()?;
    let outcomes = remote::stop(&recording, args.target.pid, Timeouts { wake: TIMEOUT, answer: TIMEOUT })?;
    if outcomes.is_empty() {
        say(format!("no process was recording into {dir}"));
        return Ok(ExitCode::SUCCESS);
    }

    let (after, mut pending, mut failed) = (recording.reels()?, Vec::new(), false);
    let mut reasons = String::new();
    for (pid, outcome) in outcomes.clone() {
        let event = match &outcome {
            Outcome::Pending(reason) => {
                reasons.extend(reason.iter().map(|reason| format!(" ({reason})")));
                pending.push(pid);
                continue;
            }
            Outcome::Stopped => format!("stopped process {pid}"),
            Outcome::Exited => format!("process {pid} has exited"),
            Outcome::Died => format!("process {pid} died while stopping, as by a kill, a crash, exit! or exec"),
        };
        // The reel that it had open when it was asked; after an `exec` the same id may have a newer one.
        let folder = [&before, &after].into_iter().find_map(|reels| reels.iter().rfind(|reel| reel.pid == pid));
        let (complete, state) = describe_reel(folder);
        failed |= outcome == Outcome::Died || !complete;
        say(format!("{event}; {state}"));
    }
    if pending.len() < outcomes.len() {
        say(format!("next: `heapreel report {dir}`"));
    }
    if !pending.is_empty() {
        bail!(
            "still pending after {} s: {}{reasons}; each stops at its next collection, and its reel can be read meanwhile",
            TIMEOUT.as_secs(),
            list(pending.into_iter())
        );
    }
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Whether the reel is complete, and a clause that says so.
fn describe_reel(folder: Option<&ReelFolder>) -> (bool, String) {
    match folder.map_or(Ok(None), Reel::open) {
        Ok(Some(reel)) if reel.is_complete() => (true, format!("reel {} is complete", reel.id)),
        Ok(Some(reel)) if reel.is_intact() => (true, format!("reel {} ends in exec", reel.id)),
        Ok(Some(reel)) => (false, format!("reel {} is incomplete, and ends at cycle {}", reel.id, reel.last().cycle)),
        Ok(None) => (false, "it left no reel".into()),
        Err(error) => (false, format!("{error:#}")),
    }
}
