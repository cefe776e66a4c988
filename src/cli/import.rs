//! `heapreel import`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Usage, say};
use crate::film::remove_frames;
use crate::import::import;
use crate::import::jruby::{self, Log};
use crate::reel::Recording;
use crate::reel::text::{counted, shell_path};
use crate::reel::wire::control;

/// Make a recording of the files that `ObjectSpace.dump_all` wrote
///
/// Each dump becomes one event, so `frames`, `gif`, `compare`, `report`, `diff`, `holders` and `export`
/// work on the result. With three dumps of one process, the report's leaks are the objects that were
/// born between the first two and are still there in the third.
///
/// It also reads the logs that `record --probes` leaves of a JRuby that outlives it.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel import heap-1.json heap-2.json heap-3.json.gz -o out
  heapreel report out
  heapreel holders out")]
pub struct Args {
    /// The dumps, plain or gzipped, oldest first; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// The folder for the recording
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Replace an earlier recording in DIR
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.files.iter().filter(|file| file.as_os_str() == "-").count() > 1 {
        return Err(
            Usage("standard input can be read only once; name `-` once, and files for the other dumps".into()).into()
        );
    }
    if args.files.iter().any(|file| jruby::is_log(file)) {
        return jruby_logs(&args);
    }
    let summary = import(&args.files, &args.output, args.force)?;
    remove_frames(&Recording::open(&args.output)?.frames_folder())?;
    summary.doubts.iter().for_each(say);
    summary.unjudged.iter().for_each(|reason| say(format!("leaks cannot be judged: {reason}")));
    let (dumps, folder) = (summary.objects.len() as u64, shell_path(&args.output));
    let objects = counted(summary.objects.last().copied().unwrap_or(0), "object");
    say(format!(
        "imported {}{} with {objects} into {folder}",
        counted(dumps, "dump"),
        if dumps > 1 { ", the last" } else { "" }
    ));
    say(format!("next: `heapreel report {folder}` or `heapreel holders {folder}`"));
    Ok(ExitCode::SUCCESS)
}

fn jruby_logs(args: &Args) -> Result<ExitCode> {
    if let Some(other) = args.files.iter().find(|file| !jruby::is_log(file)) {
        bail!("{} is not a JRuby log, as another of the files is; import logs and dumps apart", other.display());
    }
    // They are open before --force clears the recording that they may be in.
    let logs = args.files.iter().map(|file| Log::open(file)).collect::<Result<Vec<_>>>()?;
    let recording = Recording::create(&args.output, args.force)?;
    remove_frames(&recording.frames_folder())?;
    logs.into_iter().try_for_each(|log| log.add_to(&recording).map(drop))?;
    let folder = shell_path(&args.output);
    say(format!("imported {} into {folder}", counted(args.files.len() as u64, "JRuby log")));
    say(format!("next: `heapreel report {folder}` or `heapreel export {folder} --to trace -o trace.json`"));
    Ok(ExitCode::SUCCESS)
}

/// Makes a reel of each log that JRuby has written in the recording. The log of a process that runs on is kept.
pub fn jruby_logs_of(recording: &Recording) -> Result<()> {
    let import = |path: &PathBuf| -> Result<()> {
        let log = Log::open(path)?;
        let pid = log.pid();
        let lives = Pid::from_raw(pid.min(i32::MAX as u32) as i32)
            .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH));
        if log.add_to(recording)? || !lives {
            return Ok(fs::remove_file(path)?);
        }
        let shown = shell_path(&recording.path.join(control::FOLDER).join(path.file_name().unwrap_or_default()));
        say(format!(
            "JRuby runs on as process {pid}; later, `heapreel import {shown} -o DIR` makes a reel of all of it"
        ));
        Ok(())
    };
    recording.jruby_logs()?.iter().filter_map(|path| import(path).err()).for_each(|error| say(format!("{error:#}")));
    Ok(())
}
