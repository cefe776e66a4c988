//! Chooses events and paints them in parallel: frame folders, GIFs and comparisons.
//!
//! A [`Selection`] gives the events of a reel to paint, a [`PaintPlan`] surveys the reel and readies the
//! pickers, and its `Renderer` gives the frames of each of those events in turn. A [`Composition`] sets
//! the frames of one or two plans in one picture, with captions.

mod align;
mod animation;
mod caption;
mod composition;
mod feature;
mod foreign;
mod frame_folder;
mod frames;
mod name;
mod plan;
mod select;

pub use animation::Playback;
pub use caption::{caption, event_name};
pub use composition::{Composition, Run};
pub use feature::{DEFAULT_MAX_CAUSE_FRAMES, Feature};
pub use frame_folder::FrameFolder;
pub use frames::{remove_frames, write_frames};
pub use plan::{PaintPlan, Style};
pub use select::{Chosen, DEFAULT_MAX_FRAMES, Selection};

pub use crate::encode::Format;
use crate::encode::Indexed;
use crate::paint::Picture;
pub use crate::paint::{Arrangement, MAX_CLASSES, Membership, Need, PICKERS, Palette, Picker, Spotlight};

fn indexed(picture: &Picture) -> Indexed<'_> {
    Indexed { width: picture.width, height: picture.height, pixels: &picture.pixels, palette: &picture.palette }
}

/// Starts a new stage of the work on a progress bar.
pub fn start_stage(progress: &indicatif::ProgressBar, name: &'static str, steps: usize) {
    progress.set_message(name);
    progress.set_length(steps as u64);
    progress.reset();
}
