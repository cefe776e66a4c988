//! `heapreel tune`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::source::Opened;
use super::{emit, say};
use crate::analysis::milliseconds;
use crate::analysis::tuning::{Advice, Figures, Measured, Runner, Trace, Tuning};
use crate::launch::{self, Exit, PrivateSpring, measure};
use crate::present::{info, tune};
use crate::reel::Recording;
use crate::reel::text::grouped;
use crate::reel::wire::settings::{Settings, parse_size};
use crate::replay::Reel;

/// A process of a later run stands for the recorded one if it allocates at most this many times more or less.
const MOST_UNLIKE: u64 = 2;

/// Work out GC settings that save time, and what they cost in memory
///
/// With DIR, it plays the reel again through a model of that Ruby's collector, and prints the RUBY_GC_*
/// variables with the least GC time within --max-rss.
///
/// With COMMAND, it also proves them, and so the command runs several times: once recorded, then --runs times
/// with the advice and as often without, and again for each step back into the budget. It must end by itself
/// and be safe to repeat. It gets no input, and its standard output is discarded.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "heapreel tune [OPTIONS] <DIR>\n       heapreel tune [OPTIONS] -- <COMMAND>...",
    after_help = "Examples:
  heapreel record -o out --no-frames -- ruby app.rb
  heapreel tune out --max-rss 500M
  heapreel tune -- ruby app.rb"
)]
pub struct Args {
    /// The recording
    #[arg(value_name = "DIR", required_unless_present = "command", conflicts_with = "command")]
    dir: Option<PathBuf>,

    /// The reel to read, by its id or its process id [default: the one that did or grew most after start-up]
    #[arg(long, value_name = "ID", conflicts_with = "command")]
    reel: Option<String>,

    /// The highest RSS that the process may reach, such as 500M [default: 25% above the recorded peak]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    max_rss: Option<u64>,

    /// How often the command is measured with the advice, and how often without
    #[arg(long, value_name = "N", default_value = "3", conflicts_with = "dir")]
    runs: NonZeroUsize,

    /// Print everything as JSON
    #[arg(long)]
    json: bool,

    /// The command and its arguments
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (opened, tuning) = match &args.dir {
        Some(dir) => {
            let opened = Opened::new(dir, args.reel.as_deref())?;
            let tuning = Tuning::of(&trace(opened.reel())?, args.max_rss);
            (opened, tuning)
        }
        None => prove(&args)?,
    };
    emit(&match args.json {
        true => serde_json::to_string_pretty(&tuning)? + "\n",
        false => tune::text(opened.reel(), &tuning),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn trace(reel: &Reel) -> Result<Trace> {
    Trace::of(reel)?.map_err(|refusal| anyhow!(tune::refusal(reel, &refusal)))
}

fn prove(args: &Args) -> Result<(Opened, Tuning)> {
    launch::keep_signals_from_workers()?;
    let folder =
        tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to one that you can write to")?;
    let recording = Recording::create(folder.path(), false)?;
    let mut runner = CommandRunner { words: &args.command, allocated: 0, runs: 0 };
    let command = launch::command(&args.command, &recording, &Settings::default())?;
    runner.succeed(command, "recorded")?;
    ensure!(
        !recording.reels()?.is_empty(),
        "nothing was recorded, as {} started no Ruby that heapreel can record; `heapreel doctor` checks yours",
        runner.program()
    );
    let opened = Opened::busiest(folder.path())?;
    // A reel keeps its files open. So a signal from here on leaves nothing behind.
    drop(folder);
    let reel = opened.reel();
    runner.allocated = reel.allocated();
    if opened.reel_set.reels.iter().filter(|other| other.cycles() > 0).count() > 1 {
        say(format!(
            "several Rubies ran; tuning {} in {}, which allocated most. The settings reach the others too, \
             and their memory is not checked",
            reel.header.command,
            info::name(&opened.reel_set, reel)
        ));
    }
    let tuning = Tuning::proved(&trace(reel)?, args.max_rss, args.runs.get(), &mut runner)?;
    Ok((opened, tuning))
}

struct CommandRunner<'a> {
    words: &'a [OsString],
    /// By the process that was recorded.
    allocated: u64,
    runs: u32,
}

impl CommandRunner<'_> {
    fn program(&self) -> String {
        self.words[0].to_string_lossy().into()
    }

    fn run(&mut self, mut command: Command, how: &str) -> Result<Exit> {
        self.runs += 1;
        say(format!("run {}: {how}", self.runs));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let _spring = PrivateSpring::set_up(&mut command);
        let ended =
            launch::run(command, None).map_err(|error| anyhow!(launch::failure_to_run(&self.program(), &error)))?;
        ensure!(!ended.was_interrupted, "{} was interrupted, so there is no advice", self.program());
        Ok(ended.exit)
    }

    fn succeed(&mut self, command: Command, how: &str) -> Result<()> {
        match self.run(command, how)?.status() {
            0 => Ok(()),
            status => bail!(
                "{} failed with status {status}, and only runs that succeed are compared; run it by itself \
                 to see its output. To get advice all the same, record it and run `heapreel tune DIR`",
                self.program()
            ),
        }
    }

    /// The figures of the process that is most like the recorded one.
    fn measured(&self, figures: &tempfile::NamedTempFile) -> Result<Measured> {
        let is_alike = |allocated: u64| allocated.max(self.allocated) / MOST_UNLIKE <= allocated.min(self.allocated);
        let processes = measure::read(figures.path())?.into_iter().filter(|process| is_alike(process.allocated));
        let process = processes.min_by_key(|process| process.allocated.abs_diff(self.allocated)).with_context(|| {
            format!(
                "the runs cannot be compared: the recorded process allocated {} objects, and none like it reported \
                 in run {}, as when the work differs or a process ends by `exit!`; record it and run `heapreel tune DIR`",
                grouped(self.allocated),
                self.runs
            )
        })?;
        ensure!(
            process.is_timed,
            "GC time cannot be measured, as the program turns GC.measure_total_time off; leave that on, \
             or record it and run `heapreel tune DIR`"
        );
        Ok(Measured {
            figures: Figures::new(process.cycles as f64, milliseconds(process.gc_time), process.peak_rss as f64),
            cpu_ms: milliseconds(process.cpu_time),
        })
    }
}

impl Runner for CommandRunner<'_> {
    fn without_advice(&mut self) -> Result<Measured> {
        let figures = tempfile::NamedTempFile::new()?;
        self.succeed(launch::measured_command(self.words, figures.path())?, "without the advice")?;
        self.measured(&figures)
    }

    fn with_advice(&mut self, advice: &Advice) -> Result<Option<Measured>> {
        let figures = tempfile::NamedTempFile::new()?;
        let mut command = launch::measured_command(self.words, figures.path())?;
        command.envs(advice.variables());
        let exit = self.run(command, &format!("with {}", tune::assignments(&advice.settings)))?;
        (exit.status() == 0).then(|| self.measured(&figures)).transpose()
    }
}
