//! `heapreel attach`.

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::destination::Destination;
use super::look::Look;
use super::settings::SettingFlags;
use super::start::list;
use super::{frames, say};
use crate::launch::remote::{self, Outcome, Timeouts};
use crate::launch::{self, Link, Target};
use crate::reel::Recording;
use crate::reel::text::shell_path;
use crate::reel::wire::settings::Settings;

/// How long a process may take to come to a safe point, and to read its heap or take its graph once it has.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const WORK_TIMEOUT: Duration = Duration::from_secs(300);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// Record Rubies that are already running, and were started without heapreel
///
/// It ends at the duration, on Ctrl-C or with the last process. Then it takes its hooks out, and paints the frames.
/// It needs the permission to trace the process. An idle process is woken for a moment.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  heapreel attach 4242 -o out --holders --duration 0    # what holds its memory now?
  heapreel attach 4242 4243 -o out --diagnose --duration 600 --max-total-size 2G")]
pub struct Args {
    /// The processes; those that they fork meanwhile are recorded too
    #[arg(value_name = "PID", required = true, value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pids: Vec<u32>,

    /// End after so many seconds; 0 records the heap as it is now [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    duration: Option<Duration>,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    settings: SettingFlags,

    #[command(flatten)]
    look: Look,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("give a number of seconds, such as 60 or 0.5")
}

enum Event {
    /// A process has said something, or it and its children have let go of the link.
    Said(u32, String),
    Left(u32),
    Interrupted,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let style = args.look.style(frames::DEFAULT_PICKERS)?;
    let settings = args.settings.checked(Some(&style))?;
    args.pids.sort_unstable();
    args.pids.dedup();
    let targets: Vec<Target> = args.pids.iter().map(|&pid| Target::inspect(pid)).collect::<Result<_>>()?;
    let recording = args.destination.create()?;

    let (sender, events) = mpsc::channel();
    let interrupts = sender.clone();
    launch::on_first_interrupt(move || _ = interrupts.send(Event::Interrupted));
    let mut attached = Attached { recording: &recording, events, linked: Vec::new(), is_interrupted: false };
    let recorded = attached.begin(&targets, &settings, sender)?;
    if !recorded.is_empty() && args.duration != Some(Duration::ZERO) {
        let until = args.duration.map_or("until Ctrl-C".into(), |time| format!("for {} s", time.as_secs_f64()));
        say(format!("recording {} {until}", list(recorded.iter().copied())));
        attached.wait(args.duration.and_then(|time| Instant::now().checked_add(time)));
    }
    let has_ended = attached.end(&settings)?;

    if recording.reels()?.is_empty() {
        recording.discard();
        return Ok(ExitCode::FAILURE);
    }
    let (mut is_whole, mut has_graph) = (has_ended && recorded.len() == targets.len(), false);
    for reel in args.destination.conclude(&recording, &style)?.into_first_reels(&recorded) {
        is_whole &= reel.is_intact();
        has_graph |= !reel.graphs().is_empty();
    }
    if has_graph {
        say(format!("`heapreel holders {}` says what holds the memory", shell_path(&recording.path)));
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Attached<'a> {
    recording: &'a Recording,
    events: Receiver<Event>,
    /// The processes whose link is open.
    linked: Vec<u32>,
    is_interrupted: bool,
}

impl Attached<'_> {
    /// Gives the processes that have begun a reel, and says why any other has not.
    fn begin(&mut self, targets: &[Target], settings: &Settings, sender: Sender<Event>) -> Result<Vec<u32>> {
        let (recording, sender) = (self.recording, &sender);
        let attach = |target: &Target| {
            let (pid, recording, settings, sender) = (target.pid(), recording.clone(), settings.line(), sender.clone());
            let serve = move |link: Link| {
                link.serve(&recording, &settings, |line| _ = sender.send(Event::Said(pid, line)));
                let _ = sender.send(Event::Left(pid));
            };
            let outcome = target.attach(|link| drop(thread::spawn(move || serve(link))));
            outcome.map_err(|error| say(format!("cannot attach to process {pid}: {error:#}"))).map(|()| pid).ok()
        };
        let ordered: Vec<u32> = thread::scope(|scope| {
            let threads: Vec<_> = targets.iter().map(|target| scope.spawn(|| attach(target))).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()?).collect()
        });
        self.linked.clone_from(&ordered);

        let began = Instant::now();
        loop {
            // The folder of a reel comes before the first read of the heap, and the status after it.
            let (reels, answered) = (recording.reels()?, remote::processes(recording)?);
            let has_reel = |pid: &u32| reels.iter().any(|reel| reel.pid == *pid);
            let is_awaited = |pid: &u32| {
                let timeout = if has_reel(pid) { WORK_TIMEOUT } else { ANSWER_TIMEOUT };
                began.elapsed() < timeout && !answered.iter().any(|process| process.pid == *pid)
            };
            if self.is_interrupted || !self.linked.iter().any(is_awaited) {
                for pid in ordered.iter().filter(|pid| !has_reel(pid)) {
                    say(match self.linked.contains(pid) {
                        true if self.is_interrupted => format!("process {pid} had not begun to record"),
                        true => {
                            format!(
                                "process {pid} is not recorded, as it runs no Ruby code: it may be inside a C function"
                            )
                        }
                        false => format!("process {pid} is not recorded"),
                    });
                }
                return Ok(ordered.into_iter().filter(has_reel).collect());
            }
            // A reel may have come just before the link closed, so the next round looks again.
            self.listen(LOOK_INTERVAL);
        }
    }

    fn wait(&mut self, deadline: Option<Instant>) {
        let left = || deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        while !self.is_interrupted && !self.linked.is_empty() && !left().is_zero() {
            self.listen(left());
        }
    }

    /// Tells whether every process has finished its reel, or has ended.
    fn end(&mut self, settings: &Settings) -> Result<bool> {
        let answer = if settings.final_gc || settings.holders { WORK_TIMEOUT } else { ANSWER_TIMEOUT };
        let outcomes = remote::stop(self.recording, None, Timeouts { wake: ANSWER_TIMEOUT, answer })?;
        while self.listen(Duration::ZERO) {}
        let mut has_ended = true;
        for (pid, outcome) in outcomes {
            if let Outcome::Pending(reason) = outcome {
                let reason = reason.unwrap_or_else(|| format!("process {pid} has not answered"));
                say(format!("{reason}; its recording ends by itself at its next collection"));
                has_ended = false;
            }
        }
        Ok(has_ended)
    }

    /// Takes in one event, and tells whether there was one.
    fn listen(&mut self, timeout: Duration) -> bool {
        match self.events.recv_timeout(timeout) {
            Ok(Event::Said(_, line)) if line.starts_with('[') => say(line),
            Ok(Event::Said(pid, line)) => say(format!("process {pid}: {line}")),
            Ok(Event::Left(pid)) => self.linked.retain(|&linked| linked != pid),
            Ok(Event::Interrupted) => self.is_interrupted = true,
            Err(_) => return false,
        }
        true
    }
}
