//! The colours that pickers share, in both palettes, and those of the text around a frame.

use palette::{Clamp, FromColor, Mix, Oklab, Oklch, Srgb};

pub type Rgb = [u8; 3];

pub const fn rgb(hex: u32) -> Rgb {
    [(hex >> 16) as u8, (hex >> 8) as u8, hex as u8]
}

/// Wherever there is no slot.
pub const BACKGROUND: Rgb = rgb(0x23262e);
pub const TEXT: Rgb = rgb(0xf2f4f8);
pub const FAINT_TEXT: Rgb = rgb(0x9ba3b4);
pub const ACCENT: Rgb = rgb(0xffd866);
pub const RULE: Rgb = rgb(0x434958);

/// A colour in the classic palette and in the colour-blind-safe one.
#[derive(Debug, Clone, Copy)]
pub struct Tint(pub u32, pub u32);

impl Tint {
    pub const EMPTY: Tint = Tint(0x000000, 0x000000);
    pub const GARBAGE: Tint = Tint(0x5c2a5e, 0x3d2b8c);
    pub const UNKNOWN: Tint = Tint(0xb4b8c0, 0xb4b8c0);
    /// For objects that a picture is not about.
    pub const MUTED: Tint = Tint(0x6d7380, 0x6d7380);
    pub const DIM: Tint = Tint(0x444954, 0x444954);

    // The ledger's parts, in frames and in the chart. Memory that is free but resident has the warm colours.
    pub const MALLOC_USED: Tint = Tint(0x2f7fe0, 0x0072b2);
    pub const MALLOC_FREE: Tint = Tint(0xe8434f, 0xd55e00);
    pub const LIVE_SLOTS: Tint = Tint(0x2fa85c, 0x009e73);
    pub const FREE_SLOTS: Tint = Tint(0xf5e050, 0xf0e442);
    pub const STACKS: Tint = Tint(0xa97bf5, 0xcc79a7);
    pub const JIT: Tint = Tint(0x3fe0dc, 0xffffff);
    pub const SHARED: Tint = Tint(0x1f6f9c, 0x0072b2);
    pub const PRIVATE: Tint = Tint(0xff9f36, 0xe69f00);
}

/// The safe column is Okabe and Ito's set, then colours from Paul Tol's.
const SERIES: [Tint; 12] = [
    Tint(0x3d8fe8, 0x56b4e9),
    Tint(0xff9f36, 0xe69f00),
    Tint(0x3fc56b, 0x009e73),
    Tint(0xf5e050, 0xf0e442),
    Tint(0xf0475a, 0xd55e00),
    Tint(0xa97bf5, 0x0072b2),
    Tint(0x3fe0dc, 0xcc79a7),
    Tint(0xff8ad0, 0xffffff),
    Tint(0xb87a4b, 0x999933),
    Tint(0xc4f28c, 0xaa3377),
    Tint(0xbcd0ff, 0xffaabb),
    Tint(0x14857c, 0x99ddcc),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Palette {
    #[default]
    Classic,
    Colorblind,
}

impl Palette {
    pub fn of(self, tint: Tint) -> Rgb {
        rgb(if self == Palette::Classic { tint.0 } else { tint.1 })
    }

    /// The colour of the category of this rank; the first are the easiest to tell apart.
    pub fn series(self, rank: usize) -> Rgb {
        if let Some(&tint) = SERIES.get(rank) {
            return self.of(tint);
        }
        let lightness = [0.58, 0.88, 0.68, 0.50, 0.78][rank % 5];
        let hue = match self {
            Palette::Classic => rank as f32 * 137.5,
            // Blue against yellow is the contrast that most colour-blind people keep.
            Palette::Colorblind => [255.0, 85.0][rank % 2] + (rank / 10 % 5) as f32 * 8.0,
        };
        srgb(Oklab::from_color(Oklch::new(lightness, 0.12, hue)))
    }

    /// From dark at 0 to light at 1, evenly to the eye.
    pub fn ramp(self, share: f32) -> Rgb {
        let stops = match self {
            Palette::Classic => [0x3b4fd8, 0x1fa8b8, 0x6fd66a, 0xfff066],
            Palette::Colorblind => [0x1463c0, 0x6f9bd0, 0xd0c088, 0xfff04d],
        };
        let stops = stops.map(|hex| Oklab::from_color(Srgb::from(rgb(hex)).into_format::<f32>()));
        let position = share * (stops.len() - 1) as f32;
        let below = (position as usize).min(stops.len() - 2);
        srgb(stops[below].mix(stops[below + 1], position - below as f32))
    }
}

fn srgb(colour: Oklab) -> Rgb {
    Srgb::from_color(colour).clamp().into_format::<u8>().into()
}
