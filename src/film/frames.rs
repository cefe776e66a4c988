//! A folder of frames for each picker.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::name::{LEGEND_PICTURE, LEGEND_TEXT, frame_name, parse_frame_name};
use super::{PaintPlan, indexed, start_stage};
use crate::encode::{Format, is_own_png};
use crate::paint::{PICKERS, Picture};
use crate::reel::files::{Access, DRAFT_PREFIX, create_private_folder, write_whole};

/// Paints the events of a plan into `folder/<picker>/`, in place of the frames that heapreel wrote there before.
pub fn write_frames(
    plan: &PaintPlan,
    folder: &Path,
    format: Format,
    access: Access,
    progress: &ProgressBar,
) -> Result<()> {
    let folders: Vec<PathBuf> = plan.schemes.iter().map(|scheme| folder.join(scheme.picker.name)).collect();
    let name = |event: usize| frame_name(plan.reel.moments[event].cycle, plan.reel.moments[event].kind, format);
    let save = |path: &Path, format: Format, picture: &Picture| {
        let failure = || format!("cannot write {}", path.display());
        write_whole(path, access, |out| format.write(out, indexed(picture)).with_context(failure))
    };

    let mut earlier = Vec::new();
    for folder in &folders {
        let Contents { own, foreign } = Contents::of(folder)?;
        let needed = |file: &&String| is_legend(file) || plan.events.iter().any(|&event| name(event) == **file);
        if let Some(file) = foreign.iter().find(needed) {
            bail!("heapreel did not write {}; move it, or name another folder with -o", folder.join(file).display());
        }
        earlier.extend(own);
    }
    remove(&earlier)?;
    for (folder, scheme) in folders.iter().zip(&plan.schemes) {
        match access {
            Access::Owner => create_private_folder(folder)?,
            Access::Usual => {
                fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
            }
        }
        save(&folder.join(LEGEND_PICTURE), Format::Png, &scheme.legend.to_picture())?;
        write_whole(&folder.join(LEGEND_TEXT), access, |out| Ok(out.write_all(scheme.legend.to_text().as_bytes())?))?;
    }

    // Each thread in turn replays to the next frame and copies it, then encodes it beside the others.
    start_stage(progress, "painting", plan.events.len() * folders.len());
    let mut renderer = plan.renderer();
    let wanted = plan.events.iter().flat_map(|&event| (0..folders.len()).map(move |picker| (event, picker)));
    let mut failed = false;
    let frames = wanted.map_while(|(event, picker)| {
        let frame = (!failed).then(|| renderer.render(event).map(|painter| painter.frames[picker].clone()))?;
        failed = frame.is_err();
        Some((folders[picker].join(name(event)), frame))
    });
    frames.par_bridge().try_for_each(|(path, frame)| {
        save(&path, format, &frame?)?;
        progress.inc(1);
        Ok(())
    })
}

/// Removes what [`write_frames`] wrote in `folder`, and the folders that this leaves empty.
pub fn remove_frames(folder: &Path) -> Result<()> {
    for picker in &PICKERS {
        let folder = folder.join(picker.name);
        let own = Contents::of(&folder)?.own;
        if !own.is_empty() {
            remove(&own)?;
            // A folder that holds anything else stays.
            let _ = fs::remove_dir(folder);
        }
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}

fn remove(files: &[PathBuf]) -> Result<()> {
    files.iter().try_for_each(|file| fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display())))
}

fn is_legend(name: &str) -> bool {
    name == LEGEND_TEXT || name == LEGEND_PICTURE
}

/// The files in a picker's folder that are named like frames, legends or drafts.
#[derive(Default)]
struct Contents {
    /// With the legends last, so that an interrupted removal leaves the rest recognizable.
    own: Vec<PathBuf>,
    foreign: Vec<String>,
}

impl Contents {
    /// heapreel knows its own PNGs by a text chunk that it writes into each. PPM and text files cannot carry
    /// such a signature, so they count as its own if the folder has a signed PNG. A folder that heapreel
    /// painted always has one, since `legend.png` is written first.
    fn of(folder: &Path) -> Result<Contents> {
        let listing = match fs::read_dir(folder) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Contents::default());
            }
            listing => listing.and_then(Iterator::collect::<io::Result<Vec<_>>>),
        };
        let listing = listing.with_context(|| format!("cannot read {}", folder.display()))?;
        let mut names: Vec<String> = listing.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| parse_frame_name(name).is_some() || is_legend(name) || name.starts_with(DRAFT_PREFIX));
        names.sort_by_key(|name| (name == LEGEND_PICTURE, name == LEGEND_TEXT));

        let is_file = |name: &str| folder.join(name).symlink_metadata().is_ok_and(|found| found.is_file());
        let signed = |name: &str| is_file(name) && File::open(folder.join(name)).is_ok_and(is_own_png);
        let painted_here = names.iter().rev().any(|name| name.ends_with(".png") && signed(name));
        let (own, foreign): (Vec<_>, _) = names
            .into_iter()
            .partition(|name| if name.ends_with(".png") { signed(name) } else { painted_here && is_file(name) });
        Ok(Contents { own: own.iter().map(|name| folder.join(name)).collect(), foreign })
    }
}
