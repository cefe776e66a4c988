//! Heap states in, indexed pixels out.
//!
//! A [`Survey`] of a whole reel fixes the [`Layout`] and the [`MemoryLayout`], and lets each [`Picker`] make its [`Scheme`]. A
//! [`Painter`] then follows a replay and keeps one frame for each scheme. A [`Poster`] sets frames
//! among a caption, legends and a chart.

mod chart;
mod colours;
mod layout;
mod legend;
mod memory_layout;
mod painter;
mod pickers;
mod picture;
mod poster;
mod survey;
mod text;
mod tiles;

pub use chart::Chart;
pub use colours::{BACKGROUND, Palette, Rgb, Tint};
pub use layout::{Arrangement, Layout};
pub use legend::{Legend, Unit};
pub use memory_layout::{MAX_RESIDENT_PAGES, MemoryLayout, Region};
pub use painter::Painter;
pub use pickers::{MAX_CLASSES, Membership, PICKERS, Picker, PickerInput, Scheme, Spotlight, SurveyedReel};
pub use picture::{MAX_PIXELS, Picture};
pub use poster::{Caption, Dots, Panel, Poster, PosterSpec};
pub use survey::{Need, Survey, is_partial_dump};
pub use tiles::TileId;
