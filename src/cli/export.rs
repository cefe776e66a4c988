//! `heapreel export`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::builder::PossibleValue;

use super::source::Source;
use super::{Usage, say};
use crate::present::export::{FORMATS, Format, Options, Stacks, WHOLE_STACKS_NOTE};
use crate::reel::files::{Access, write_whole};
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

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

    /// In folded stacks, count bytes and not objects: those of slots, and those that --malloc sampled
    #[arg(long)]
    bytes: bool,

    /// Which stacks to show [default: short, but whole for pprof]
    #[arg(long, value_name = "KIND")]
    stacks: Option<Stacks>,
}

impl clap::ValueEnum for Stacks {
    fn value_variants<'a>() -> &'a [Self] {
        &[Stacks::Short, Stacks::Whole]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Stacks::Short => PossibleValue::new("short").help("the innermost frames, with exact counts"),
            Stacks::Whole => PossibleValue::new("whole").help("all the callers, estimated from a sample"),
        })
    }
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
    let (format, is_pprof) = (args.to, args.to.name == "pprof");
    let misplaced = [
        ("--live", args.live && (!format.shows_sites || is_pprof)),
        ("--bytes", args.bytes && format.name != "folded"),
        ("--stacks", args.stacks.is_some() && !format.shows_sites),
    ];
    if let Some((flag, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
        bail!(Usage(format!("{flag} means nothing for {}; leave it out", format.name)));
    }
    let opened = if format.name == "trace" { args.source.open_any()? } else { args.source.open()? };
    let reel = opened.reel();
    let shows_blocks = reel.has_blocks() && (args.bytes || is_pprof);
    ensure!(
        args.stacks != Some(Stacks::Whole) || reel.has_whole_stacks() || shows_blocks,
        "the reel has no whole stacks of objects; record it again with --sites, or {}",
        if reel.has_blocks() && format.name == "folded" { "add --bytes for malloc's" } else { "leave --stacks out" }
    );
    // A pprof profile has each line's own figures too, which are the same with either.
    let usual = if is_pprof { Stacks::Whole } else { Stacks::Short };
    let stacks = if reel.has_whole_stacks() { args.stacks.unwrap_or(usual) } else { Stacks::Short };
    let options = Options { live: args.live, bytes: args.bytes, stacks };
    if args.output == Path::new("-") {
        let mut out = BufWriter::new(io::stdout().lock());
        (args.to.write)(reel, options, &mut out)?;
        out.flush()?;
    } else {
        write_whole(&args.output, Access::Usual, |out| (args.to.write)(reel, options, out))?;
        say(format!("wrote {} ({})", args.output.display(), args.to.about));
    }
    if format.shows_sites {
        say_what_is_uncertain(reel, stacks, shows_blocks);
    }
    let has_live = reel.is_import() || reel.moments.iter().any(|it| it.kind == EventKind::EndMark && it.major);
    if is_pprof && !has_live {
        say("no major collection ran, so no slot counts as in use; record with --final-gc");
    }
    Ok(ExitCode::SUCCESS)
}

fn say_what_is_uncertain(reel: &Reel, stacks: Stacks, shows_blocks: bool) {
    if !reel.has_sites() {
        let what = if shows_blocks { "slots only by class" } else { "only classes" };
        say(format!("the reel has no allocation sites, so this shows {what}; record with --sites to get stacks"));
    } else if reel.header.site_rate > 1 {
        say(format!("the counts are estimates, from one allocation in {}", reel.header.site_rate));
    }
    if stacks == Stacks::Whole {
        say(WHOLE_STACKS_NOTE);
    }
    if shows_blocks {
        say(format!("malloc's blocks are estimates, from one sample in {} bytes", reel.header.malloc_rate));
    }
}
