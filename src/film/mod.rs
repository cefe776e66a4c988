//! Chooses events and paints them in parallel: frame folders, GIFs and comparisons.
//!
//! A [`Selection`] gives the events of a reel to paint, a [`Take`] surveys the reel and readies the
//! pickers, and its `Camera` gives the frames of each of those events in turn.

mod align;
mod animation;
mod caption;
mod foreign;
mod frames;
mod name;
mod select;
mod show;
mod stitch;
mod take;

pub use animation::Playback;
pub use caption::caption;
pub use frames::{remove_frames, write_frames};
pub use select::{Chosen, DEFAULT_MAX_FRAMES, Selection};
pub use show::{Run, Show};
pub use stitch::Folder;
pub use take::{Style, Take};

pub use crate::encode::Format;
use crate::encode::Indexed;
use crate::paint::Picture;
pub use crate::paint::{Arrangement, MAX_CLASSES, PICKERS, Palette, Picker};

fn indexed(picture: &Picture) -> Indexed<'_> {
    Indexed { width: picture.width, height: picture.height, pixels: &picture.pixels, palette: &picture.palette }
}

/// Starts a new stage of the work on a progress bar.
pub fn stage(progress: &indicatif::ProgressBar, name: &'static str, steps: usize) {
    progress.set_message(name);
    progress.set_length(steps as u64);
    progress.reset();
}
