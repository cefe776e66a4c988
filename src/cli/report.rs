//! `heapreel report`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::emit;
use super::output::Output;
use super::source::{Opened, Source};
use crate::analysis::jvm::JvmReport;
use crate::analysis::{Report, processes};
use crate::film::Selection;
use crate::present::verdict::Subject;
use crate::present::{jvm, report};
use crate::replay::Reel;

/// Say why a process grows or is slow: causes, GC profile, classes, sites, fragmentation, memory
///
/// The report opens with a verdict: how much RSS grew, and each cause with its bytes, line, holder and
/// remedy. `record --diagnose` records all that it can use; with less, it says what it cannot tell.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel record -o out --diagnose -- ruby app.rb\n  heapreel report out")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Judge only these cycles: A..B, A.., ..B or A, each a cycle's number or a marker's label
    #[arg(long, value_name = "A..B")]
    gc: Option<String>,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // Each process counts its own cycles.
    let is_about_all = args.source.reel.is_none() && args.gc.is_none();
    let mut opened = if is_about_all { Opened::with_others(&args.source.dir)? } else { args.source.open_any()? };
    if opened.reel().header.is_jruby() {
        ensure!(
            args.gc.is_none(),
            "--gc narrows what is told of the heap, and a reel from JRuby has none; leave it out"
        );
        let found = JvmReport::of(opened.reel())?;
        emit(&match args.output.json {
            true => serde_json::to_string_pretty(&found)? + "\n",
            false => jvm::text(opened.reel(), &found, args.output.all),
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    opened.forget_jruby();
    if let Some(range) = &args.gc {
        narrow(opened.reel_mut(), range)?;
    }
    let (reel, reels) = (opened.reel(), &opened.reel_set.reels);
    let found = Report::with_causes(reel)?;
    let processes = if is_about_all { processes::compare(reels, &found)? } else { Vec::new() };
    let subject = Subject {
        dir: &args.source.dir,
        reel,
        one_of_several: opened.reel_set.count > 1,
        report: &found,
        processes: &processes,
    };
    if args.output.json {
        let mut out = BufWriter::new(io::stdout().lock());
        report::json(&subject, &mut out)?;
        out.flush()?;
    } else {
        emit(&report::text(&subject, args.output.all))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn narrow(reel: &mut Reel, range: &str) -> Result<()> {
    ensure!(
        !reel.is_import(),
        "--gc needs cycles, and an import has none; import only the dumps that are to be judged"
    );
    let events = Selection { range: Some(range.into()), ..Selection::default() }.choose(reel)?.events;
    reel.narrow(events[0]..=events[events.len() - 1], range);
    Ok(())
}
