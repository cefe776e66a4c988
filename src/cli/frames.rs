//! `heapreel frames`.

use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;

use anyhow::Result;

use super::look::{Look, Select, progress_bar, say_if_thinned};
use super::say;
use super::source::Source;
use crate::film::{self, Chosen, DEFAULT_MAX_FRAMES, Format, PaintPlan, Style};
use crate::reel::Recording;
use crate::reel::files::Access;
use crate::reel::text::{counted, shell_path};
use crate::replay::Reel;

pub const DEFAULT_PICKERS: &[&str] = &["age", "type"];

/// Paint a recording's events as pictures, one pixel per slot
///
/// Writes a folder of frames with its legend for each picker: age and type, unless --picker names
/// others. Frames that heapreel wrote there before are replaced.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel frames out --picker class,fate
  heapreel frames out -o shots --gc 20..30 --event end_mark")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Write FOLDER/<picker>/ [default: DIR/frames]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,

    /// The frames' file format
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    look: Look,

    #[command(flatten)]
    select: Select,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let style = args.look.style(DEFAULT_PICKERS)?;
    let opened = args.source.open()?;
    let chosen = args.select.selection(DEFAULT_MAX_FRAMES).choose(opened.reel())?;
    let recording = &opened.reel_set.recording;
    let folder = args.output.unwrap_or_else(|| recording.frames_folder());
    let inside = absolute(&folder)?.starts_with(absolute(&recording.path)?);
    let access = if inside { Access::Owner } else { Access::Usual };
    paint(opened.reel(), &chosen, &style, &folder, args.format, access)?;
    say_if_thinned(&chosen, "");
    let folders: Vec<_> = style.pickers.iter().map(|picker| folder.join(picker.name).display().to_string()).collect();
    let each = if folders.len() > 1 { "each of " } else { "" };
    say(format!("wrote {} to {each}{}", counted(chosen.events.len() as u64, "frame"), folders.join(", ")));
    Ok(ExitCode::SUCCESS)
}

/// Paints a reel into its recording, as `record` does at the end. Gives the number of frames a picker.
pub fn paint_recording(recording: &Recording, reel: &Reel, style: &Style, format: Format) -> Result<usize> {
    let chosen = Select::default().selection(DEFAULT_MAX_FRAMES).choose(reel)?;
    paint(reel, &chosen, style, &recording.frames_folder(), format, Access::Owner)?;
    say_if_thinned(&chosen, &format!("heapreel frames {} ", shell_path(&recording.path)));
    Ok(chosen.events.len())
}

fn paint(reel: &Reel, chosen: &Chosen, style: &Style, folder: &Path, format: Format, access: Access) -> Result<()> {
    let progress = progress_bar();
    let plan = PaintPlan::new(reel, chosen.events.clone(), style, &progress)?;
    film::write_frames(&plan, folder, format, access, &progress)
}
