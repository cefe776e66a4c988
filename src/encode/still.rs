//! One picture as PNG or PPM.

use std::io::Write;

use anyhow::Result;
use image::ExtendedColorType;
use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use png::{BitDepth, ColorType, DeflateCompression, Filter};

use super::Indexed;

const SIGNATURE: (&str, &str) = ("Software", "heapreel");

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Png,
    Ppm,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Format::Png => "png",
            Format::Ppm => "ppm",
        }
    }

    pub fn write(self, out: impl Write, image: Indexed) -> Result<()> {
        match self {
            Format::Png => write_png(out, image),
            Format::Ppm => write_ppm(out, image),
        }
    }
}

fn write_png(out: impl Write, image: Indexed) -> Result<()> {
    let mut encoder = png::Encoder::new(out, image.width as u32, image.height as u32);
    encoder.set_color(ColorType::Indexed);
    encoder.set_palette(image.palette.as_flattened());
    // Filters predict shades, which indices are not, and higher levels find little more in a heap's noise.
    encoder.set_deflate_compression(DeflateCompression::Level(2));
    encoder.set_filter(Filter::NoFilter);
    encoder.add_text_chunk(SIGNATURE.0.into(), SIGNATURE.1.into())?;
    let packed = (image.palette.len() <= 16).then(|| two_to_a_byte(image));
    encoder.set_depth(if packed.is_some() { BitDepth::Four } else { BitDepth::Eight });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(packed.as_deref().unwrap_or(image.pixels))?;
    Ok(writer.finish()?)
}

fn two_to_a_byte(image: Indexed) -> Vec<u8> {
    let mut packed = Vec::with_capacity(image.width.div_ceil(2) * image.height);
    for row in image.pixels.chunks_exact(image.width) {
        let (pairs, odd) = row.as_chunks();
        packed.extend(pairs.iter().map(|[left, right]| left << 4 | right));
        packed.extend(odd.iter().map(|left| left << 4));
    }
    packed
}

fn write_ppm(out: impl Write, image: Indexed) -> Result<()> {
    let colours: Vec<[u8; 3]> = image.pixels.iter().map(|&index| image.palette[usize::from(index)]).collect();
    let mut encoder = PnmEncoder::new(out).with_subtype(PnmSubtype::Pixmap(SampleEncoding::Binary));
    Ok(encoder.encode(colours.as_flattened(), image.width as u32, image.height as u32, ExtendedColorType::Rgb8)?)
}

/// Whether `file` is a PNG that heapreel wrote.
pub fn is_own_png(file: std::fs::File) -> bool {
    png::Decoder::new(std::io::BufReader::new(file)).read_info().is_ok_and(|reader| {
        reader.info().uncompressed_latin1_text.iter().any(|note| (&*note.keyword, &*note.text) == SIGNATURE)
    })
}
