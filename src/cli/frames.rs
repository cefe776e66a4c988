//! `heapreel frames`.

use std::path::{Path, PathBuf, absolute};
use std::process::ExitCode;

use anyhow::Result;

use super::look::{Look, Select, progress_bar, say_if_thinned};
use super::say;
use super::source::{Source, worker_for};
use crate::film::{self, Chosen, DEFAULT_MAX_FRAMES, Format, PaintPlan, Selection, Style};
use crate::reel::files::Access;
use crate::reel::pinned::Pinned;
use crate::reel::text::{counted, shell_path};
use crate::replay::{Reel, ReelSet};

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
    let opened = args.source.open_to_paint(&style)?;
    let recording = &opened.reel_set.recording;
    let folder = args.output.unwrap_or_else(|| recording.frames_folder());
    let inside = absolute(&folder)?.starts_with(absolute(&recording.path)?);
    let access = if inside { Access::Owner } else { Access::Usual };
    let selection = args.select.selection(DEFAULT_MAX_FRAMES);
    for Painted { chosen, pickers } in paint(opened.reel(), &selection, &style, &folder, args.format, access)? {
        let folders = folders(&folder, &pickers);
        say_if_thinned(&chosen, "");
        let each = if folders.len() > 1 { "each of " } else { "" };
        say(format!("wrote {} to {each}{}", counted(chosen.events.len() as u64, "frame"), folders.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}

/// Paints a recording into itself and says so, as `record` does at the end. `main` is the reel that it spoke of.
pub fn paint_recording(reel_set: &ReelSet, main: &Reel, style: &Style, format: Format) -> Result<()> {
    let (recording, selection) = (&reel_set.recording, Select::default().selection(DEFAULT_MAX_FRAMES));
    let reel = worker_for(reel_set, style).map_or(main, |worker| &reel_set.reels[worker]);
    let of_worker = if reel.id == main.id { String::new() } else { format!(" of the forked worker {}", reel.id) };
    let folder = recording.frames_folder();
    let pinned = Pinned::create(&folder)?;
    for Painted { chosen, pickers } in paint(reel, &selection, style, &pinned.path, format, Access::Owner)? {
        let folders = folders(&folder, &pickers);
        say_if_thinned(&chosen, &format!("heapreel frames {} ", shell_path(&recording.path)));
        let frames = counted(chosen.events.len() as u64, "frame");
        say(format!("painted {frames}{of_worker} into {}", folders.join(" and into ")));
    }
    Ok(())
}

/// Pickers that got frames of the same events.
struct Painted {
    chosen: Chosen,
    pickers: Vec<&'static str>,
}

fn folders(folder: &Path, pickers: &[&str]) -> Vec<String> {
    pickers.iter().map(|picker| folder.join(picker).display().to_string()).collect()
}

/// The pickers that paint only the ledger's reads have a plan of their own, so that the others keep all events.
fn paint(
    reel: &Reel,
    selection: &Selection,
    style: &Style,
    folder: &Path,
    format: Format,
    access: Access,
) -> Result<Vec<Painted>> {
    let (of_reads, others): (Vec<_>, Vec<_>) = style.pickers.iter().partition(|picker| picker.needs_reads());
    let (progress, mut plans, mut painted) = (progress_bar(), Vec::new(), Vec::new());
    for pickers in [others, of_reads].into_iter().filter(|pickers| !pickers.is_empty()) {
        let style = Style { pickers, ..style.clone() };
        let chosen = selection.choose_for(reel, &style)?;
        plans.push(PaintPlan::new(reel, chosen.events.clone(), &style, &progress)?);
        painted.push(Painted { chosen, pickers: style.pickers.iter().map(|picker| picker.name).collect() });
    }
    plans.iter().try_for_each(|plan| film::write_frames(plan, folder, format, access, &progress))?;
    Ok(painted)
}
