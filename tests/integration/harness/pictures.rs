//! Reads frames, legends and GIFs back, with decoders that heapreel's encoders share no code with.

use std::collections::BTreeMap;
use std::fs::File;

use image::{Rgb, RgbImage};

use super::Scratch;

pub const BACKGROUND: Rgb<u8> = Rgb([0x23, 0x26, 0x2e]);

/// A program with several cycles, a heap that grows, and a leak of `Kept`.
pub const BUSY: &str = r#"
    Kept = Struct.new(:n)
    $kept = []
    6.times do
      20_000.times { |n| text = "item #{n}"; $kept << Kept.new(text) if n % 4 == 0 }
      GC.start
    end
"#;

#[track_caller]
pub fn picture(here: &Scratch, name: &str) -> RgbImage {
    image::open(here.path(name)).unwrap_or_else(|error| panic!("{name}: {error}")).into_rgb8()
}

/// The names of a folder's frames, in order of time.
pub fn frames(here: &Scratch, folder: &str) -> Vec<String> {
    let mut names = here.list(folder);
    names.retain(|name| name.starts_with(|c: char| c.is_ascii_digit()));
    names.sort_by_key(|name| (name[..8].to_owned(), &name[9..10] != "3"));
    names
}

pub fn pictures(here: &Scratch, folder: &str) -> Vec<RgbImage> {
    frames(here, folder).iter().map(|name| picture(here, &format!("{folder}/{name}"))).collect()
}

pub struct Legend(pub Vec<(String, Rgb<u8>)>);

impl Legend {
    pub fn of(here: &Scratch, folder: &str) -> Legend {
        let entry = |line: &str| {
            let (name, colour) = line.split_once("\t#").unwrap();
            let [_, red, green, blue] = u32::from_str_radix(colour, 16).unwrap().to_be_bytes();
            (name.to_owned(), Rgb([red, green, blue]))
        };
        Legend(here.read(&format!("{folder}/legend.txt")).lines().map(entry).collect())
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    #[track_caller]
    pub fn colour(&self, name: &str) -> Rgb<u8> {
        self.0.iter().find(|entry| entry.0 == name).unwrap_or_else(|| panic!("no {name} in {:?}", self.names())).1
    }

    /// The pixels of each entry. Any other colour but the background's fails the test.
    #[track_caller]
    pub fn count(&self, frame: &RgbImage) -> BTreeMap<String, u64> {
        let mut counts = vec![0; self.0.len()];
        for pixel in frame.pixels().filter(|&&pixel| pixel != BACKGROUND) {
            counts[self.0.iter().position(|entry| entry.1 == *pixel).expect("a colour that the legend lacks")] += 1;
        }
        self.0.iter().map(|entry| entry.0.clone()).zip(counts).collect()
    }
}

/// The pixels of each legend entry in one frame of `out/frames`.
#[track_caller]
pub fn count(here: &Scratch, picker: &str, cycle: u64, event: u8) -> BTreeMap<String, u64> {
    let folder = format!("out/frames/{picker}");
    Legend::of(here, &folder).count(&picture(here, &format!("{folder}/{cycle:08}.{event}.png")))
}

pub fn places(frame: &RgbImage, colour: Rgb<u8>) -> Vec<(u32, u32)> {
    frame.enumerate_pixels().filter(|pixel| *pixel.2 == colour).map(|(x, y, _)| (x, y)).collect()
}

pub struct Gif {
    /// What a viewer shows at each frame.
    pub screens: Vec<RgbImage>,
    pub delays: Vec<u16>,
    pub loops: bool,
}

impl Gif {
    pub fn read(here: &Scratch, name: &str) -> Gif {
        let mut options = gif::DecodeOptions::new();
        options.set_color_output(gif::ColorOutput::RGBA);
        let mut decoder = options.read_info(File::open(here.path(name)).unwrap()).unwrap();
        let mut screen = RgbImage::new(decoder.width().into(), decoder.height().into());
        let (mut screens, mut delays) = (Vec::new(), Vec::new());
        while let Some(frame) = decoder.read_next_frame().unwrap() {
            assert!(matches!(frame.dispose, gif::DisposalMethod::Keep | gif::DisposalMethod::Any));
            let [left, top, width] = [frame.left, frame.top, frame.width].map(u32::from);
            for (at, &[red, green, blue, alpha]) in (0..).zip(frame.buffer.as_chunks().0) {
                if alpha != 0 {
                    screen.put_pixel(left + at % width, top + at / width, Rgb([red, green, blue]));
                }
            }
            screens.push(screen.clone());
            delays.push(frame.delay);
        }
        Gif { screens, delays, loops: decoder.repeat() == gif::Repeat::Infinite }
    }
}

/// The top left corner at which `screen` shows `frame` with `scale` pixels a side for each of its own.
pub fn find(screen: &RgbImage, frame: &RgbImage, scale: u32) -> Option<(u32, u32)> {
    let (width, height) = (frame.width() * scale, frame.height() * scale);
    let (right, bottom) = (screen.width().checked_sub(width)?, screen.height().checked_sub(height)?);
    (0..=bottom).flat_map(|y| (0..=right).map(move |x| (x, y))).find(|&corner| shows(screen, corner, frame, scale))
}

pub fn shows(screen: &RgbImage, (left, top): (u32, u32), frame: &RgbImage, scale: u32) -> bool {
    let same = |x, y| screen.get_pixel(left + x, top + y) == frame.get_pixel(x / scale, y / scale);
    (0..frame.height() * scale).all(|y| (0..frame.width() * scale).all(|x| same(x, y)))
}
