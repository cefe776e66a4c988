//! `heapreel export`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::builder::PossibleValue;

use super::source::Source;
use super::{Usage, say};
use crate::present::export::{FORMATS, Format, Options};
use crate::reel::files::{Access, write_whole};

/// Write a reel in another tool's format
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel export out --to callgrind -o callgrind.out\n  kcachegrind callgrind.out")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// The format to write
    #[arg(long, value_name = "FORMAT")]
    to: Format,

    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// In folded stacks, count the objects that are live and not those that were allocated
    #[arg(long)]
    live: bool,
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.about))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.live && !args.to.shows_sites {
        bail!(Usage(format!("--live means nothing for {}; leave it out", args.to.name)));
    }
    let opened = args.source.open()?;
    let (reel, options) = (opened.reel(), Options { live: args.live });
    if args.output == Path::new("-") {
        let mut out = BufWriter::new(io::stdout().lock());
        (args.to.write)(reel, options, &mut out)?;
        out.flush()?;
    } else {
        write_whole(&args.output, Access::Usual, |out| (args.to.write)(reel, options, out))?;
        say(format!("wrote {} ({})", args.output.display(), args.to.about));
    }
    if args.to.shows_sites && !reel.has_sites() {
        say("the reel has no allocation sites, so this shows only classes; record with --sites to get stacks");
    } else if args.to.shows_sites && reel.header.site_rate > 1 {
        say(format!("the counts are estimates, from one allocation in {}", reel.header.site_rate));
    }
    Ok(ExitCode::SUCCESS)
}
