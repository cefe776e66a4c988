//! `heapreel report`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::emit;
use super::output::Output;
use super::source::Source;
use crate::analysis::{Report, processes};
use crate::present::report;
use crate::present::verdict::Subject;

/// Say why a process grows or is slow: leaks, GC profile, classes, sites, fragmentation, memory
///
/// The report opens with a verdict in a few sentences, each with the command that shows it. Leaks
/// can be judged only after a major collection late in the run; `record --final-gc` runs one.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel record -o out --final-gc --sites -- ruby app.rb\n  heapreel report out")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let opened = args.source.open()?;
    let (reel, reels) = (opened.reel(), &opened.reel_set.reels);
    let found = Report::with_holders(reel)?;
    let processes = if args.source.reel.is_none() { processes::compare(reels, &found)? } else { Vec::new() };
    let subject =
        Subject { dir: &args.source.dir, reel, one_of_several: reels.len() > 1, report: &found, processes: &processes };
    if args.output.json {
        let mut out = BufWriter::new(io::stdout().lock());
        report::json(&subject, &mut out)?;
        out.flush()?;
    } else {
        emit(&report::text(&subject, args.output.all))?;
    }
    Ok(ExitCode::SUCCESS)
}
