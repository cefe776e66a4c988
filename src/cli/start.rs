//! `heapreel start`, and the arguments that it shares with `heapreel stop`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use super::say;
use super::settings::SettingFlags;
use crate::launch::remote::{self, Process, Timeouts};
use crate::reel::Recording;
use crate::reel::text::shell_path;
use crate::reel::wire::control::{Request, State};
use crate::reel::wire::settings::Settings;

/// A process that has not answered by then begins at its next collection.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Begin a new reel in the processes of a running `heapreel record`
///
/// An idle process is woken, as by `heapreel attach`.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  heapreel record -o out --paused -- bundle exec puma\n  heapreel start out    # in another terminal"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten, next_help_heading = "For these reels, beside what `heapreel record` asked for")]
    settings: SettingFlags,
}

#[derive(Debug, clap::Args)]
pub struct Target {
    /// The recording
    #[arg(value_name = "DIR")]
    dir: PathBuf,

    /// Only this process, by its id or that of one of its reels [default: all, and those that they start]
    #[arg(long, visible_alias = "reel", value_name = "ID", value_parser = parse_pid)]
    pub pid: Option<u32>,
}

fn parse_pid(text: &str) -> Result<u32, &'static str> {
    text.split('-')
        .next()
        .and_then(|pid| pid.parse().ok())
        .filter(|&pid| pid > 0)
        .ok_or("give a process id, such as 4242")
}

impl Target {
    /// The recording, and those of its living processes that are meant.
    pub fn open(&self) -> Result<(Recording, Vec<Process>)> {
        if let Some(pid) =
            self.dir.to_str().filter(|_| !Recording::is_at(&self.dir)).and_then(|it| it.parse::<u32>().ok())
        {
            bail!("{pid} is no recording's folder; to record a process that is running, use `heapreel attach {pid}`");
        }
        let recording = Recording::open(&self.dir)?;
        let mut processes = remote::processes(&recording)?;
        if let Some(pid) = self.pid {
            let living = list(processes.iter().map(|process| process.pid));
            processes.retain(|process| process.pid == pid);
            if processes.is_empty() {
                bail!("process {pid} is not running under {}; that has {living}", self.dir.display());
            }
        }
        Ok((recording, processes))
    }
}

/// Such as `process 12` or `processes 12, 13`.
pub fn list(pids: impl Iterator<Item = u32>) -> String {
    match &pids.map(|pid| pid.to_string()).collect::<Vec<_>>()[..] {
        [] => "no process".into(),
        [pid] => format!("process {pid}"),
        pids => format!("processes {}", pids.join(", ")),
    }
}

/// What came of the request in one process, in the order in which they are told.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Started,
    Pending,
    WasRecording,
    Failed,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let settings = args.settings.checked(None)?;
    let (recording, processes) = args.target.open()?;
    let dir = shell_path(&recording.path);
    if processes.is_empty() {
        bail!("no Ruby is running under {dir}; start one with `heapreel record -o {dir} --paused -- COMMAND`");
    }
    let posted = remote::posted(&recording);
    let asked = remote::post_with(&recording, Request { record: true, pid: args.target.pid }, &settings)?;
    // A process that has not yet read an earlier stop will finish its reel and begin another.
    let state = |process: &Process| match process.status.state {
        State::Recording if process.status.seen < posted => State::Paused,
        state => state,
    };
    let is_starting = |pid: u32| processes.iter().any(|process| process.pid == pid && state(process) == State::Paused);
    let is_pending = |process: &Process| is_starting(process.pid) && process.status.seen < asked;
    let pending = remote::await_answers(&recording, Timeouts { wake: TIMEOUT, answer: TIMEOUT }, is_pending)?;
    pending.values().flatten().for_each(say);
    let failed: Vec<u32> =
        remote::processes(&recording)?.iter().filter(|it| it.status.state == State::Off).map(|it| it.pid).collect();
    let mut outcomes: BTreeMap<Outcome, Vec<u32>> = BTreeMap::new();
    for process in &processes {
        let outcome = match state(process) {
            _ if failed.contains(&process.pid) => Outcome::Failed,
            State::Paused if pending.contains_key(&process.pid) => Outcome::Pending,
            State::Paused => Outcome::Started,
            State::Recording => Outcome::WasRecording,
            State::Off => Outcome::Failed,
        };
        outcomes.entry(outcome).or_default().push(process.pid);
    }
    let unchanged = match settings == Settings::default() {
        true => String::new(),
        false => format!(", and keeps its settings; run `heapreel stop {dir}` first"),
    };
    for (outcome, pids) in &outcomes {
        let words = match outcome {
            Outcome::Started => format!("recording; `heapreel stop {dir}` ends that"),
            Outcome::Pending => format!("will record from the next collection on; `heapreel stop {dir}` ends that"),
            Outcome::WasRecording => format!("was recording already{unchanged}"),
            Outcome::Failed => "can record no more, and said why on standard error".into(),
        };
        say(format!("{}: {words}", list(pids.iter().copied())));
    }
    Ok(if outcomes.keys().all(|outcome| *outcome == Outcome::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
