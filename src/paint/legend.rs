//! What each colour of a frame means.

use super::Picture;
use super::colours::{BACKGROUND, FAINT_TEXT, RULE, Rgb, TEXT};
use super::text::{self, LETTER, PLAIN, Pen};
use crate::reel::text::{grouped, printable, size};
use crate::reel::wire::ledger::PAGE_BYTES;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// May come from the recorded program: escape it before it is shown.
    pub name: String,
    pub colour: Rgb,
}

/// In a frame, index 0 is the background and entry `n` has index `n + 1`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Legend {
    pub entries: Vec<Entry>,
}

/// What a pixel of a frame stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Slot,
    /// 4 KiB of memory.
    Page,
}

impl Unit {
    fn amount(self, pixels: u64) -> String {
        if self == Unit::Slot { grouped(pixels) } else { size(pixels * PAGE_BYTES) }
    }
}

/// The most entries that a legend read from a file may have.
const MAX_ENTRIES: usize = 200;
const LINE: usize = 17;
const SWATCH: usize = 11;
const NAME_AT: usize = SWATCH + 6;
const GAP: usize = 28;
/// A longer name costs no column. It gets what room is left over.
const SHORTENED_NAME: usize = 34;
/// A swatch with no brighter channel is hard to see on the background, and gets an outline.
const DARK: u8 = 0x40;

impl Legend {
    /// Gives the new entry's index. If the colour is in use, its blue is raised until it is not.
    pub(super) fn add(&mut self, name: impl Into<String>, mut colour: Rgb) -> u8 {
        while self.palette().contains(&colour) {
            colour[2] = colour[2].wrapping_add(1);
        }
        self.entries.push(Entry { name: name.into(), colour });
        self.entries.len() as u8
    }

    pub fn palette(&self) -> Vec<Rgb> {
        [BACKGROUND].into_iter().chain(self.entries.iter().map(|entry| entry.colour)).collect()
    }

    /// A `name<TAB>#rrggbb` line for each entry.
    pub fn to_text(&self) -> String {
        let line = |Entry { name, colour: [red, green, blue] }: &Entry| {
            format!("{}\t#{red:02x}{green:02x}{blue:02x}\n", printable(name))
        };
        self.entries.iter().map(line).collect()
    }

    /// Reads the lines that have the form of [`Legend::to_text`].
    pub fn from_text(text: &str) -> Legend {
        let entry = |line: &str| {
            let (name, colour) = line.trim_end().rsplit_once('\t')?;
            Some(Entry { name: name.into(), colour: colour.parse::<palette::Srgb<u8>>().ok()?.into() })
        };
        Legend { entries: text.trim_start_matches('\u{feff}').lines().filter_map(entry).take(MAX_ENTRIES).collect() }
    }

    /// The legend alone, an entry a line.
    pub fn to_picture(&self) -> Picture {
        const MARGIN: usize = 10;
        const ZOOM: usize = 2;
        let table = LegendTable { columns: 1, pitch: self.widest(80) + GAP, count_width: 0, rows: self.entries.len() };
        let mut picture = Picture::blank((table.pitch - GAP + 2 * MARGIN) * ZOOM, (table.height() + 16) * ZOOM);
        table.draw(&mut Pen { picture: &mut picture, zoom: ZOOM }, (MARGIN, MARGIN), self);
        picture
    }

    fn widest(&self, most_letters: usize) -> usize {
        let widths = self.entries.iter().map(|entry| text::width(&text::fit(&entry.name, most_letters), PLAIN));
        NAME_AT + widths.max().unwrap_or(0)
    }
}

/// Where a legend's entries stand: down each column, each with room for a count.
#[derive(Debug, Clone, Copy)]
pub(super) struct LegendTable {
    columns: usize,
    rows: usize,
    pitch: usize,
    count_width: usize,
}

impl LegendTable {
    /// As many columns as fit in `width`, with room for the amounts of up to `most` pixels.
    pub fn new(legend: &Legend, width: usize, unit: Unit, most: u64) -> LegendTable {
        // A size is longest just below a larger unit.
        let longest = if unit == Unit::Slot { grouped(most) } else { size(1023 << 20) };
        let count_width = text::width(&longest, PLAIN) + LETTER;
        let pitch = |letters| legend.widest(letters) + count_width + GAP;
        let columns = ((width + GAP) / pitch(SHORTENED_NAME)).max(1);
        let pitch = pitch(usize::MAX).min((width + GAP) / columns);
        LegendTable { columns, rows: legend.entries.len().div_ceil(columns), pitch, count_width }
    }

    pub fn height(&self) -> usize {
        self.rows * LINE
    }

    /// Where an entry starts, and where its count ends.
    fn place(&self, (x, y): (usize, usize), entry: usize) -> (usize, usize, usize) {
        debug_assert!(entry / self.rows < self.columns);
        let left = x + entry / self.rows * self.pitch;
        (left, y + entry % self.rows * LINE, left + self.pitch - GAP)
    }

    pub fn draw(&self, pen: &mut Pen, at: (usize, usize), legend: &Legend) {
        let mut ink = |colour| pen.picture.ink(colour).expect("legends leave room in a palette");
        let (text, outline) = (ink(TEXT), ink(RULE));
        let swatches: Vec<u8> = legend.entries.iter().map(|entry| ink(entry.colour)).collect();
        for (number, (entry, swatch)) in legend.entries.iter().zip(swatches).enumerate() {
            let (x, y, right) = self.place(at, number);
            pen.fill(
                (x, y + 1),
                (SWATCH, SWATCH),
                if entry.colour.iter().all(|&it| it < DARK) { outline } else { swatch },
            );
            pen.fill((x + 1, y + 2), (SWATCH - 2, SWATCH - 2), swatch);
            pen.write((x + NAME_AT, y), right - self.count_width, &entry.name, PLAIN, text);
        }
    }

    /// Writes beside each entry how much of `frame` has its colour.
    pub fn draw_counts(&self, pen: &mut Pen, at: (usize, usize), legend: &Legend, unit: Unit, frame: &Picture) {
        let (histogram, ink) = (frame.histogram(), pen.picture.ink(FAINT_TEXT).expect("a poster has this colour"));
        for (number, entry) in legend.entries.iter().enumerate() {
            let counts = frame.palette.iter().zip(histogram).filter(|(colour, _)| **colour == entry.colour);
            let (_, y, right) = self.place(at, number);
            pen.write_before((right, y), &unit.amount(counts.map(|(_, count)| count).sum()), PLAIN, ink);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_entries_share_a_colour_and_none_has_the_background() {
        let mut legend = Legend::default();
        for colour in [BACKGROUND, [1, 2, 255], [1, 2, 255], BACKGROUND] {
            legend.add("entry", colour);
        }
        let distinct: std::collections::BTreeSet<_> = legend.palette().into_iter().collect();
        assert_eq!(distinct.len(), 5);
    }

    #[test]
    fn text_has_one_tab_a_line_and_reads_back_however_it_was_saved() {
        let mut legend = Legend::default();
        legend.add("a\tb\nc", [1, 2, 255]);
        assert_eq!(legend.to_text(), "a\\tb\\nc\t#0102ff\n");
        assert_eq!(Legend::from_text("\u{feff}a\\tb\\nc\t#0102FF\r\n\r\n").to_text(), legend.to_text());
    }
}
