//! A lossless, looping GIF whose frames are compressed apart from each other, so on any thread.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use gif::{DisposalMethod, Encoder, Frame, Repeat};

use super::{Indexed, lzw};

/// The format's limit on width and height.
pub const MAX_SIDE: usize = u16::MAX as usize;

/// A compressed frame: the rectangle in which a picture differs from the one before.
pub struct Patch {
    frame: Frame<'static>,
    /// The picture's palette and, where there is room, an entry for "as before".
    colours: Vec<u8>,
}

/// Memory to use again for each patch: fresh memory of a large picture's size is slow to get.
#[derive(Default)]
pub struct Scratch {
    plain: Vec<u8>,
    masked: Vec<u8>,
}

impl Patch {
    /// Both pictures have one size, at most [`MAX_SIDE`] a side; their palettes may differ.
    pub fn new(before: Option<Indexed>, image: Indexed, Scratch { plain, masked }: &mut Scratch) -> Patch {
        let keep = u8::try_from(image.palette.len()).ok();
        let mut colours = image.palette.as_flattened().to_vec();
        colours.extend(keep.map(|_| [0; 3]).iter().flatten());

        let mut frame = Frame { dispose: DisposalMethod::Keep, ..Frame::default() };
        let (mut columns, mut rows) = (0..image.width, 0..image.height);
        let compressed = match before.zip(keep) {
            None => lzw::compress(image.pixels, image.pixels, colours.len() / 3),
            Some((before, keep)) => {
                let translated = (before.palette != image.palette).then(|| translate(before, image.palette, keep));
                let before = translated.as_deref().unwrap_or(before.pixels);
                (columns, rows) = changed_rectangle(before, image);
                plain.clear();
                masked.clear();
                for row in rows.clone() {
                    let span = row * image.width + columns.start..row * image.width + columns.end;
                    let (old, new) = (&before[span.clone()], &image.pixels[span]);
                    plain.extend_from_slice(new);
                    masked.extend(old.iter().zip(new).map(|(&old, &new)| if old == new { keep } else { new }));
                }
                frame.transparent = Some(keep);
                lzw::compress(masked, plain, colours.len() / 3)
            }
        };
        (frame.left, frame.width) = (columns.start as u16, columns.len() as u16);
        (frame.top, frame.height) = (rows.start as u16, rows.len() as u16);
        frame.buffer = compressed.into();
        Patch { frame, colours }
    }
}

/// The pixels of `image` as indices into `palette`, with `missing` for the colours that it lacks.
fn translate(image: Indexed, palette: &[[u8; 3]], missing: u8) -> Vec<u8> {
    let mut table = [missing; 256];
    for (index, colour) in table.iter_mut().zip(image.palette) {
        *index = palette.iter().position(|known| known == colour).map_or(missing, |found| found as u8);
    }
    image.pixels.iter().map(|&index| table[usize::from(index)]).collect()
}

/// Columns and rows. A frame cannot be empty, so it is one pixel if nothing changed.
fn changed_rectangle(before: &[u8], image: Indexed) -> (Range<usize>, Range<usize>) {
    let (mut left, mut right, mut top, mut bottom) = (image.width, 0, image.height, 0);
    for (row, (old, new)) in before.chunks_exact(image.width).zip(image.pixels.chunks_exact(image.width)).enumerate() {
        if old != new {
            (top, bottom) = (top.min(row), row + 1);
            left = (0..left).find(|&x| old[x] != new[x]).unwrap_or(left);
            right = (right..image.width).rfind(|&x| old[x] != new[x]).map_or(right, |x| x + 1);
        }
    }
    if bottom == 0 { (0..1, 0..1) } else { (left..right, top..bottom) }
}

pub struct Writer<W: Write> {
    encoder: Encoder<W>,
    colours: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Takes its size and its palette from the patch of the first picture, which is yet to be pushed.
    pub fn new(out: W, first: &Patch) -> Result<Self> {
        let mut encoder = Encoder::new(out, first.frame.width, first.frame.height, &first.colours)?;
        encoder.set_repeat(Repeat::Infinite)?;
        Ok(Writer { encoder, colours: first.colours.clone() })
    }

    /// `delay` is in hundredths of a second.
    pub fn push(&mut self, patch: Patch, delay: u16) -> Result<()> {
        let palette = (patch.colours != self.colours).then_some(patch.colours);
        Ok(self.encoder.write_lzw_pre_encoded_frame(&Frame { delay, palette, ..patch.frame })?)
    }

    pub fn finish(self) -> Result<()> {
        self.encoder.into_inner()?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What a viewer shows at each frame.
    fn play(file: &[u8]) -> Vec<Vec<[u8; 3]>> {
        let mut options = gif::DecodeOptions::new();
        options.set_color_output(gif::ColorOutput::RGBA);
        let mut decoder = options.read_info(file).unwrap();
        let width = usize::from(decoder.width());
        let (mut screen, mut shown) = (vec![[0; 3]; width * usize::from(decoder.height())], Vec::new());
        while let Some(frame) = decoder.read_next_frame().unwrap() {
            for (at, &[red, green, blue, alpha]) in frame.buffer.as_chunks().0.iter().enumerate() {
                let (x, y) = (at % usize::from(frame.width), at / usize::from(frame.width));
                if alpha != 0 {
                    screen[(y + usize::from(frame.top)) * width + x + usize::from(frame.left)] = [red, green, blue];
                }
            }
            shown.push(screen.clone());
        }
        shown
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each frame has a palette of some size, and repaints some runs of the frame before with noise.
        #[test]
        fn any_film_decodes_to_its_pictures(
            (width, height) in (1..300usize, 1..200usize),
            frames in prop::collection::vec(
                (
                    prop_oneof![1..9usize, 1..=256usize, 255..=256usize],
                    0..2u8,
                    prop::collection::vec((any::<u32>(), 0..40_000usize, 0..12u32), 0..4),
                ),
                1..5,
            ),
        ) {
            let (mut pixels, mut pictures) = (vec![0u8; width * height], Vec::new());
            for (colours, shift, runs) in frames {
                for (mut state, length, calm) in runs {
                    let start = state as usize % pixels.len();
                    for (at, pixel) in pixels[start..].iter_mut().take(length).enumerate() {
                        if at % (1 << (calm / 2)) == 0 {
                            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                        }
                        *pixel = (state >> 24) as u8;
                    }
                }
                pixels.iter_mut().for_each(|pixel| *pixel = (usize::from(*pixel) % colours) as u8);
                let palette: Vec<_> = (0..colours).map(|index| [(index as u8).wrapping_add(shift), 7, 9]).collect();
                pictures.push((pixels.clone(), palette));
            }
            let images: Vec<_> =
                pictures.iter().map(|(pixels, palette)| Indexed { width, height, pixels, palette }).collect();

            let (mut file, scratch) = (Vec::new(), &mut Scratch::default());
            let mut writer = Writer::new(&mut file, &Patch::new(None, images[0], scratch)).unwrap();
            for (at, &image) in images.iter().enumerate() {
                writer.push(Patch::new(at.checked_sub(1).map(|before| images[before]), image, scratch), 10).unwrap();
            }
            writer.finish().unwrap();

            let colours = |image: &Indexed| image.pixels.iter().map(|&at| image.palette[usize::from(at)]).collect();
            prop_assert!(play(&file) == images.iter().map(colours).collect::<Vec<Vec<_>>>());
        }
    }
}
