//! How each Ruby lays out its heap pages. A new version needs a row in `wire::rubies`, and passes or fails the proof.

use super::version::Version;
use crate::wire::rubies::Ruby;

/// A slot has one bit in its page's bitmaps for each multiple of this many bytes.
pub const BASE_SLOT: usize = 40;
pub const LARGEST_SLOT: usize = 16 * BASE_SLOT;

/// The bitmaps of a `struct heap_page`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bitmap {
    Unprotected,
    Marked,
    Uncollectible,
    Pinned,
}

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// Pages are aligned to it.
    pub page_size: usize,
    /// How many bitmaps come before that of pinned objects.
    pinned: usize,
    /// The offset of the first bitmap. The proof finds it.
    pub first_bitmap: usize,
}

impl Layout {
    pub fn of(version: Version) -> Result<Layout, String> {
        let Ruby { page_size, pinned, .. } = Ruby::of(&version.to_string())?;
        Ok(Layout { page_size, pinned, first_bitmap: 0 })
    }

    #[inline]
    pub fn bitmap_words(&self) -> usize {
        (self.page_size / BASE_SLOT).div_ceil(64)
    }

    #[inline]
    pub fn offset(&self, bitmap: Bitmap) -> usize {
        let place = if bitmap == Bitmap::Pinned { self.pinned } else { bitmap as usize };
        self.first_bitmap + place * self.bitmap_words() * 8
    }

    /// The bit of the slot at `address` in its page's bitmaps.
    #[inline]
    pub fn bit(&self, address: usize) -> usize {
        (address & (self.page_size - 1)) / BASE_SLOT
    }
}
