//! `heapreel compare`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::frames::DEFAULT_PICKERS;
use super::look::{Look, Pace, Select, progress_bar, say_filmed};
use super::source::{Opened, Source};
use super::{Usage, say};
use crate::film::{Composition, DEFAULT_MAX_FRAMES, Run, Style};

/// Show several pickers of one run, or two runs, side by side
///
/// One run is shown by age and type, and two runs by age, unless --picker names others. Two runs get
/// the same colours and scale, and keep in step by the share of its objects that each has allocated.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel compare out --picker age,type,fate -o side-by-side.gif
  heapreel compare before after --picker class -o end.png")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// A second recording
    #[arg(value_name = "DIR2")]
    dir2: Option<PathBuf>,

    /// The reel to read in DIR2
    #[arg(long, value_name = "ID", requires = "dir2")]
    reel2: Option<String>,

    /// FILE.gif for a film, or FILE.png for the last selected event
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    pace: Pace,

    #[command(flatten)]
    look: Look,

    #[command(flatten)]
    select: Select,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let ends_in = |wanted| args.output.extension().is_some_and(|end| end.eq_ignore_ascii_case(wanted));
    if !ends_in("gif") && !ends_in("png") {
        bail!(Usage(format!("{} names no format; end it in .gif or .png", args.output.display())));
    }
    let style = if args.dir2.is_some() { args.look.style_of_one()? } else { args.look.style(DEFAULT_PICKERS)? };
    let first = args.source.open_to_paint(&style)?;
    let second = args.dir2.as_ref().map(|dir| Opened::to_paint(dir, args.reel2.as_deref(), &style)).transpose()?;
    let same_folder = args.dir2.as_ref() == Some(&args.source.dir);
    let label = |dir: &Path, id: &str| if same_folder { format!("reel {id}") } else { dir.display().to_string() };
    let runs: Vec<Run> = [Some(&first), second.as_ref()]
        .into_iter()
        .flatten()
        .map(|opened| Run { reel: opened.reel(), label: label(&opened.reel_set.recording.path, &opened.reel().id) })
        .collect();

    let progress = progress_bar();
    let selection = args.select.selection(DEFAULT_MAX_FRAMES);
    let style = Style { is_still: ends_in("png"), ..style };
    let composition = Composition::new(&runs, &style, &selection, args.pace.playback(false), &progress)?;
    if ends_in("png") {
        composition.write_png(&args.output)?;
        drop(progress);
        say(format!("wrote {}", args.output.display()));
    } else {
        composition.write_gif(&args.output, &progress)?;
        drop(progress);
        say_filmed(&args.output, &composition.chosen);
    }
    Ok(ExitCode::SUCCESS)
}
