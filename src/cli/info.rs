//! `heapreel info`.

use std::process::ExitCode;

use anyhow::Result;

use super::source::Source;
use super::{emit, say};
use crate::launch::remote;
use crate::present::info;
use crate::replay::{Needed, ReelSet};

/// List a recording's reels, and what each holds or lacks
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel info out --json")]
#[command(mut_arg("reel", |reel| reel.help("List only this reel, by its id or its process id")))]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let needed = args.source.reel.as_deref().map_or(Needed::All, Needed::NamedWithRoles);
    let reel_set = ReelSet::open_only(&args.source.dir, needed)?;
    reel_set.unreadable.iter().for_each(say);
    let recording = remote::recording_now(&reel_set.recording)?;
    emit(&if args.json {
        format!("{:#}\n", info::json(&reel_set, &recording))
    } else {
        info::text(&reel_set, &recording)
    })?;
    Ok(ExitCode::SUCCESS)
}
