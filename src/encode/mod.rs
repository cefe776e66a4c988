//! Pixels in; PNG, PPM or GIF out.

pub mod gif;
mod lzw;
mod still;

pub use still::{Format, is_own_png};

/// A picture whose pixels are indices into a palette of at most 256 colours.
#[derive(Debug, Clone, Copy)]
pub struct Indexed<'a> {
    pub width: usize,
    pub height: usize,
    /// Row by row.
    pub pixels: &'a [u8],
    pub palette: &'a [[u8; 3]],
}
