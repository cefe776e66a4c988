//! `heapreel diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::emit;
use super::output::Output;
use super::source::{Opened, Source};
use crate::analysis::Report;
use crate::analysis::diff::Diff;
use crate::present::diff;

/// Show what changed between two runs: memory by part, and objects by class and by site
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel diff before after")]
pub struct Args {
    #[command(flatten)]
    before: Source,

    /// The recording to compare it with
    #[arg(value_name = "DIR2")]
    after: PathBuf,

    /// Like --reel, for DIR2
    #[arg(long, value_name = "ID")]
    reel2: Option<String>,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (before, after) = (args.before.open()?, Opened::new(&args.after, args.reel2.as_deref())?);
    let (before, after) = rayon::join(|| Report::of(before.reel()), || Report::of(after.reel()));
    let found = Diff::between(&before?, &after?);
    emit(&match args.output.json {
        true => serde_json::to_string_pretty(&found)? + "\n",
        false => diff::text(&found, &args.before.dir.to_string_lossy(), &args.after.to_string_lossy(), args.output.all),
    })?;
    Ok(ExitCode::SUCCESS)
}
