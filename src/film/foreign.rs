//! Reads a frame that any program wrote, without changing a colour.
//!
//! Colours are numbered with a plain map and a list. That is done for each pixel, and `IndexSet` takes
//! half as long again: 13 ns against 8.5, for 16 colours.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, bail};
use image::{ImageReader, Limits};
use rustc_hash::FxHashMap;

use crate::paint::{BACKGROUND, Picture, Rgb};

fn failure(path: &Path) -> String {
    format!("cannot read {} as a PNG or PPM picture (move it out of the folder)", path.display())
}

fn open(path: &Path) -> Result<ImageReader<BufReader<File>>> {
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    // The caller checks a frame's size before it is decoded.
    reader.limits(Limits::no_limits());
    Ok(reader)
}

/// Width and height, from the file's header.
pub fn frame_size(path: &Path) -> Result<(usize, usize)> {
    let (width, height) = open(path).and_then(|reader| Ok(reader.into_dimensions()?)).with_context(|| failure(path))?;
    if width == 0 || height == 0 {
        bail!("{}: it has no pixels", failure(path));
    }
    Ok((width as usize, height as usize))
}

pub fn read_frame(path: &Path) -> Result<Picture> {
    if let Some(picture) = read_indexed(path) {
        return Ok(picture);
    }
    let image = open(path).and_then(|reader| Ok(reader.decode()?)).with_context(|| failure(path))?;
    let (width, height) = (image.width() as usize, image.height() as usize);
    let indexed = if image.color().has_alpha() {
        index(image.into_rgba8().pixels().map(|pixel| over_background(pixel.0)))
    } else {
        index(image.into_rgb8().pixels().map(|pixel| pixel.0))
    };
    let Some((pixels, palette)) = indexed else {
        bail!(
            "{} has more than the 256 colours that a GIF frame holds, and heapreel changes none; \
             reduce them first, for example with pngquant",
            path.display()
        );
    };
    Ok(Picture { width, height, pixels, palette })
}

/// Reads the indices directly from an opaque PNG with a small palette, as heapreel's own are; `None` for any
/// other file. A large palette may be mostly unused, and would leave no room for a caption's colours.
fn read_indexed(path: &Path) -> Option<Picture> {
    let mut reader = png::Decoder::new(BufReader::new(File::open(path).ok()?)).read_info().ok()?;
    let info = reader.info();
    let (width, height, depth) = (info.width as usize, info.height as usize, info.bit_depth as u8);
    let palette: Vec<Rgb> = info.palette.as_deref()?.as_chunks().0.to_vec();
    if info.color_type != png::ColorType::Indexed || info.trns.is_some() || depth < 4 || palette.len() > 128 {
        return None;
    }
    let mut pixels = vec![0; reader.output_buffer_size()?];
    reader.next_frame(&mut pixels).ok()?;
    if depth == 4 {
        let packed = std::mem::replace(&mut pixels, vec![0; width * height]);
        for (row, packed) in pixels.chunks_exact_mut(width).zip(packed.chunks_exact(width.div_ceil(2))) {
            let (pairs, odd) = row.as_chunks_mut();
            pairs.iter_mut().zip(packed).for_each(|(pair, byte)| *pair = [byte >> 4, byte & 15]);
            odd.fill(packed[packed.len() - 1] >> 4);
        }
    }
    let highest = pixels.iter().fold(0, |highest, &index| index.max(highest));
    (usize::from(highest) < palette.len()).then_some(Picture { width, height, pixels, palette })
}

/// `None` for more than 256 colours.
fn index(colours: impl ExactSizeIterator<Item = Rgb>) -> Option<(Vec<u8>, Vec<Rgb>)> {
    let (mut pixels, mut palette) = (Vec::with_capacity(colours.len()), Vec::new());
    let mut indices = FxHashMap::default();
    for colour @ [red, green, blue] in colours {
        let index = *indices.entry(u32::from_le_bytes([red, green, blue, 0])).or_insert_with(|| {
            palette.push(colour);
            palette.len() - 1
        });
        pixels.push(u8::try_from(index).ok()?);
    }
    Some((pixels, palette))
}

fn over_background(pixel: [u8; 4]) -> Rgb {
    let alpha = u32::from(pixel[3]);
    std::array::from_fn(|at| ((u32::from(pixel[at]) * alpha + u32::from(BACKGROUND[at]) * (255 - alpha)) / 255) as u8)
}
