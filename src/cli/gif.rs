//! `heapreel gif`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Usage;
use super::look::{Look, Pace, Select, progress_bar, say_filmed};
use super::report::narrow;
use super::source::Opened;
use crate::film::{Chosen, Composition, DEFAULT_MAX_CAUSE_FRAMES, DEFAULT_MAX_FRAMES, FrameFolder, Run};
use crate::present::cause_film;
use crate::reel::Recording;

/// Make an animated GIF of a recording, or of a folder of frames
///
/// The GIF is lossless and loops. A recording is painted with the age picker, unless --picker names
/// another. A folder may hold any PNG or PPM files; they are taken in natural order.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel gif out -o heap.gif
  heapreel gif out -o leak.gif --cause 1
  heapreel gif out -o orders.gif --class Order --event end_mark
  heapreel gif out/frames/type -o type.gif --bare")]
pub struct Args {
    /// A recording, or a folder of frames
    #[arg(value_name = "DIR|FOLDER")]
    source: PathBuf,

    /// The GIF to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// The reel to read, by its id or its process id [default: the one that did or grew most after start-up]
    #[arg(long, value_name = "ID")]
    reel: Option<String>,

    /// Film cause N of the report's verdict; 1 is the largest. --gc then names the cycles to judge, as for report
    #[arg(long, value_name = "N", value_parser = cause_number, conflicts_with_all = ["picker", "class", "no_garbage"])]
    cause: Option<usize>,

    #[command(flatten)]
    pace: Pace,

    /// The frames alone, a pixel per slot, without caption and legend
    #[arg(long)]
    bare: bool,

    #[command(flatten)]
    look: Look,

    #[command(flatten)]
    select: Select,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.output.extension().is_some_and(|end| ["png", "ppm"].iter().any(|still| end.eq_ignore_ascii_case(still))) {
        bail!(Usage("gif writes a GIF; end the name in .gif, or use `heapreel compare` for one event as a PNG".into()));
    }
    let chosen = match args.cause {
        _ if !Recording::is_at(&args.source) => from_frames(&args)?,
        Some(number) => of_cause(&args, number)?,
        None => from_recording(&args)?,
    };
    say_filmed(&args.output, &chosen);
    Ok(ExitCode::SUCCESS)
}

fn cause_number(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&number| number > 0).ok_or("causes are numbered from 1, as `heapreel report` lists them")
}

fn of_cause(args: &Args, number: usize) -> Result<Chosen> {
    let (style, mut opened) = (args.look.style_of_one()?, Opened::new(&args.source, args.reel.as_deref())?);
    if let Some(range) = &args.select.gc {
        narrow(opened.reel_mut(), range)?;
    }
    let feature = cause_film::feature(opened.reel(), number)?;
    let run = Run { reel: opened.reel(), label: args.source.display().to_string() };
    let (selection, progress) = (args.select.selection(DEFAULT_MAX_CAUSE_FRAMES), progress_bar());
    let composition =
        Composition::of_cause(run, &feature, &style, &selection, args.pace.playback(args.bare), &progress)?;
    composition.write_gif(&args.output, &progress)?;
    Ok(composition.chosen)
}

fn from_recording(args: &Args) -> Result<Chosen> {
    let style = args.look.style_of_one()?;
    if style.pickers.len() > 1 {
        bail!(Usage("gif shows one picker; `heapreel compare` shows several side by side".into()));
    }
    let opened = Opened::to_paint(&args.source, args.reel.as_deref(), &style)?;
    let runs = [Run { reel: opened.reel(), label: args.source.display().to_string() }];
    let (selection, progress) = (args.select.selection(DEFAULT_MAX_FRAMES), progress_bar());
    let composition = Composition::new(&runs, &style, &selection, args.pace.playback(args.bare), &progress)?;
    composition.write_gif(&args.output, &progress)?;
    Ok(composition.chosen)
}

fn from_frames(args: &Args) -> Result<Chosen> {
    let folder = FrameFolder::open(&args.source)?;
    if args.look != Look::default() || args.reel.is_some() || args.cause.is_some() {
        bail!(Usage(format!(
            "the frames in {} are painted already; name the recording to choose a reel, cause, picker, layout or palette",
            args.source.display()
        )));
    }
    let chosen = folder.choose(&args.select.selection(0))?;
    folder.write_gif(&chosen, &args.output, args.pace.playback(args.bare), &progress_bar())?;
    Ok(chosen)
}
