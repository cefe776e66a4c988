//! Indexed pixels with their palette.

use super::colours::{BACKGROUND, Rgb};

/// The most pixels of any picture. It holds the largest heap that can be replayed.
pub const MAX_PIXELS: usize = 1 << 28;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// Row by row.
    pub pixels: Vec<u8>,
    /// At most 256 colours.
    pub palette: Vec<Rgb>,
}

impl Picture {
    pub fn blank(width: usize, height: usize) -> Picture {
        Picture { width, height, pixels: vec![0; width * height], palette: vec![BACKGROUND] }
    }

    /// Makes it all background, in the memory that it has.
    pub fn reset(&mut self, width: usize, height: usize) {
        self.pixels.clear();
        self.pixels.resize(width * height, 0);
        (self.width, self.height, self.palette) = (width, height, vec![BACKGROUND]);
    }

    /// Makes it a copy of another, in the memory that it has.
    pub fn copy(&mut self, source: &Picture) {
        self.pixels.clone_from(&source.pixels);
        (self.width, self.height, self.palette) = (source.width, source.height, source.palette.clone());
    }

    /// The index of a colour, which is added if need be; `None` if the palette is full.
    pub fn ink(&mut self, colour: Rgb) -> Option<u8> {
        let index = self.palette.iter().position(|&known| known == colour).unwrap_or(self.palette.len());
        let ink = u8::try_from(index).ok()?;
        if index == self.palette.len() {
            self.palette.push(colour);
        }
        Some(ink)
    }

    /// Fills as much of a rectangle as lies in the picture.
    pub fn fill(&mut self, (x, y): (usize, usize), (width, height): (usize, usize), ink: u8) {
        let columns = x.min(self.width)..(x + width).min(self.width);
        for row in self.pixels.chunks_exact_mut(self.width).skip(y).take(height) {
            row[columns.clone()].fill(ink);
        }
    }

    /// Copies in a picture that fits, each pixel `scale` wide and high; `None` if the palette is full.
    #[must_use]
    pub fn paste(&mut self, source: &Picture, (x, y): (usize, usize), scale: usize) -> Option<()> {
        let mut inks = [0; 256];
        for (ink, &colour) in inks.iter_mut().zip(&source.palette) {
            *ink = self.ink(colour)?;
        }
        for (number, row) in source.pixels.chunks_exact(source.width).enumerate() {
            let start = (y + number * scale) * self.width + x;
            let span = start..start + source.width * scale;
            let (target, row) = (&mut self.pixels[span.clone()], row.iter().map(|&index| inks[usize::from(index)]));
            if scale == 1 {
                target.iter_mut().zip(row).for_each(|(pixel, ink)| *pixel = ink);
            } else {
                target.chunks_exact_mut(scale).zip(row).for_each(|(pixels, ink)| pixels.fill(ink));
            }
            for copy in 1..scale {
                self.pixels.copy_within(span.clone(), start + copy * self.width);
            }
        }
        Some(())
    }

    /// How many pixels have each index.
    pub fn histogram(&self) -> [u64; 256] {
        // Four tables in turn: with one, each pixel in a run of one colour would have to wait for the
        // increment of the pixel before.
        let mut counts = [[0u32; 256]; 4];
        let (fours, rest) = self.pixels.as_chunks::<4>();
        for four in fours {
            counts.iter_mut().zip(four).for_each(|(counts, &index)| counts[usize::from(index)] += 1);
        }
        rest.iter().for_each(|&index| counts[0][usize::from(index)] += 1);
        std::array::from_fn(|index| counts.iter().map(|counts| u64::from(counts[index])).sum())
    }
}
