//! `heapreel import`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{Usage, say};
use crate::film::remove_frames;
use crate::import::import;
use crate::reel::Recording;
use crate::reel::text::{counted, shell_path};

/// Make a recording of the files that `ObjectSpace.dump_all` wrote
///
/// Each dump becomes one event, so `frames`, `gif`, `compare`, `report`, `diff`, `holders` and `export`
/// work on the result. With three dumps of one process, the report's leaks are the objects that were
/// born between the first two and are still there in the third.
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
