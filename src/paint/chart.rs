//! A strip under a film that shows the whole reel: its RSS, and what of it the film is about.

use std::ops::RangeInclusive;

use super::colours::{ACCENT, FAINT_TEXT, Palette, RULE, Rgb, TEXT, Tint, rgb};
use super::survey::{Need, Read};
use super::text::{self, Pen, SMALL};
use super::{Picker, Survey};
use crate::reel::text::{grouped, size};
use crate::replay::{Parts, Reel};

const LIVE: Rgb = rgb(0xa9b6d3);
const SLOTS: Rgb = rgb(0x68738c);
const CAUSE: Tint = Tint(0xc9a227, 0xb8a82e);
const PLOT: usize = 44;
const KEY: usize = 14;

#[derive(Debug, Clone)]
pub struct Chart {
    /// From the back to the front. The first is the whole, of which the others are parts.
    layers: Vec<Layer>,
    /// The parts are known only at the ledger's reads and are held until the next, so the whole is a line over them.
    held: bool,
    /// The event at its left edge. Those of `layers` and `markers` are counted from there.
    first: usize,
    /// The events that follow a marker.
    markers: Vec<usize>,
    /// Whether it counts bytes or slots.
    pub in_bytes: bool,
    /// What the full height stands for.
    pub ceiling: u64,
}

#[derive(Debug, Clone)]
struct Layer {
    name: String,
    colour: Rgb,
    /// The top of the layer at each event.
    heights: Vec<u64>,
}

impl Chart {
    pub(super) const HEIGHT: usize = KEY + PLOT;

    /// A reel without RSS, as an import is, gets its slots by number.
    pub fn new(reel: &Reel, survey: &Survey, pickers: &[&Picker], palette: Palette) -> Chart {
        let in_bytes = survey.rss.iter().any(|&rss| rss > 0);
        let layer = |name: &str, colour, heights| Layer { name: name.into(), colour, heights };
        let (all, marked) = (survey.slot_counts.iter(), survey.at_latest_marking(reel));
        let needed = |need| !survey.reads.is_empty() && pickers.iter().any(|picker| picker.needs.contains(&need));
        let at_reads = |value: &dyn Fn(&Read) -> u64| -> Vec<u64> {
            (0..reel.moments.len()).map(|event| survey.latest_read(event).map_or(0, value)).collect()
        };

        let held = in_bytes && (needed(Need::Resident) || needed(Need::Sharing));
        let whole = if in_bytes { survey.rss.clone() } else { all.clone().map(|counts| counts.slots).collect() };
        let most = whole.iter().copied().max().unwrap_or(0);
        let name =
            if in_bytes { format!("RSS, up to {}", size(most)) } else { format!("all slots, up to {}", grouped(most)) };
        let mut layers = vec![layer(&name, if held { TEXT } else { RULE }, whole)];
        if !in_bytes {
            layers.push(layer("live", LIVE, marked.map(|counts| counts.used - counts.dead).collect()));
        } else if needed(Need::Resident) {
            for (top, (name, tint, _)) in stacked(&Parts::default()).into_iter().enumerate() {
                let heights = at_reads(&|read| stacked(&read.parts)[top..].iter().map(|part| part.2).sum());
                layers.push(layer(name, palette.of(tint), heights));
            }
        } else if held {
            layers.push(layer("shared", palette.of(Tint::SHARED), at_reads(&|read| read.rss)));
            layers.push(layer("private", palette.of(Tint::PRIVATE), at_reads(&|read| read.private)));
        } else {
            layers.push(layer("all slots", SLOTS, all.map(|counts| counts.bytes).collect()));
            layers.push(layer("live", LIVE, marked.map(|counts| counts.live_bytes).collect()));
        }
        let ceiling = layers.iter().flat_map(|layer| &layer.heights).copied().max().unwrap_or(0);
        let markers = reel.markers.iter().map(|marker| marker.next_moment).collect();
        Chart { layers, held, first: 0, markers, in_bytes, ceiling }
    }

    /// Some of the events, with nothing but one cause's `bytes` at each.
    pub fn of_cause(
        reel: &Reel,
        name: String,
        bytes: &[u64],
        events: RangeInclusive<usize>,
        palette: Palette,
    ) -> Chart {
        let (first, heights) = (*events.start(), bytes[events.clone()].to_vec());
        let ceiling = heights.iter().copied().max().unwrap_or(0);
        let markers = reel.markers.iter().map(|marker| marker.next_moment).filter(|event| events.contains(event));
        let markers = markers.map(|event| event - first).collect();
        let layers = vec![Layer { name, colour: palette.of(CAUSE), heights }];
        Chart { layers, held: false, first, markers, in_bytes: true, ceiling }
    }

    fn events(&self) -> usize {
        self.layers[0].heights.len()
    }

    pub(super) fn draw(&self, pen: &mut Pen, (x, y): (usize, usize), width: usize) {
        let [faint, accent] = [FAINT_TEXT, ACCENT].map(|colour| pen.picture.ink(colour).expect("these come first"));
        let inks: Vec<u8> =
            self.layers.iter().map(|layer| pen.picture.ink(layer.colour).expect("these come early")).collect();
        let mut left = x;
        for (number, (layer, &ink)) in self.layers.iter().zip(&inks).enumerate() {
            let is_line = self.held && number == 0;
            pen.fill((left, y + if is_line { 4 } else { 1 }), (7, if is_line { 1 } else { 7 }), ink);
            left = pen.write((left + 11, y), x + width, &layer.name, SMALL, faint) + 12;
        }
        let note = "(as last read)";
        if self.held && left + text::width(note, SMALL) <= x + width {
            pen.write((left, y), x + width, note, SMALL, faint);
        }

        let (bottom, mut line_before) = (y + Self::HEIGHT, None);
        let rule = pen.picture.ink(RULE).expect("a poster has this colour");
        pen.fill((x, bottom - 1), (width, 1), rule);
        for column in 0..width {
            let from = column * self.events() / width;
            let to = ((column + 1) * self.events() / width).max(from + 1);
            let height = |layer: &Layer| {
                let peak = layer.heights[from..to].iter().copied().max().unwrap_or(0);
                peak.saturating_mul(PLOT as u64).div_ceil(self.ceiling.max(1)).min(PLOT as u64) as usize
            };
            for (layer, &ink) in self.layers.iter().zip(&inks).skip(usize::from(self.held)) {
                pen.fill((x + column, bottom - height(layer)), (1, height(layer)), ink);
            }
            if self.held {
                let here = height(&self.layers[0]);
                let before = line_before.replace(here).unwrap_or(here);
                pen.fill((x + column, bottom - here.max(before)), (1, here.abs_diff(before) + 1), inks[0]);
            }
        }
        for &event in &self.markers {
            pen.fill((x + (event * width / self.events()).min(width - 2), bottom), (2, 4), accent);
        }
    }

    pub(super) fn draw_cursor(&self, pen: &mut Pen, (x, y): (usize, usize), width: usize, event: usize) {
        let ink = pen.picture.ink(TEXT).expect("a poster has this colour");
        let column = (2 * (event - self.first) + 1) * width / (2 * self.events());
        pen.fill((x + column.min(width - 2), y + KEY - 2), (2, PLOT + 2), ink);
    }
}

/// The ledger's parts from the top of the chart down. Those that are seldom large are one.
fn stacked(parts: &Parts) -> [(&'static str, Tint, u64); 5] {
    [
        ("malloc free", Tint::MALLOC_FREE, parts.malloc_free.unwrap_or(0)),
        ("in use", Tint::MALLOC_USED, parts.malloc_used.unwrap_or(0)),
        ("slots free", Tint::FREE_SLOTS, parts.free_slots),
        ("live", Tint::LIVE_SLOTS, parts.live_slots),
        ("rest", Tint::MUTED, parts.stacks + parts.jit + parts.files + parts.other),
    ]
}
