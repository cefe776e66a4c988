//! Frames set out for people: a title, a caption, a legend under each frame, and a chart.

use super::colours::{ACCENT, FAINT_TEXT, RULE, TEXT};
use super::legend::LegendTable;
use super::text::{self, BOLD, LARGE, LETTER, PLAIN, Pen, SMALL};
use super::{Chart, Legend, Picture, Unit};

// Lengths are in units of `zoom` pixels.
const MARGIN: usize = 16;
const HEADER: usize = 62;
const HEADING: usize = 20;
/// The least room at the left of a frame whose bands have labels.
const GUTTER: usize = 36;
const AFTER_LABEL: usize = 6;
const LABEL_HEIGHT: usize = 9;
const SPACE: usize = 12;
const BETWEEN: usize = 14;
const MIN_PANEL: usize = 300;
const MIN_WIDTH: usize = 600;
const LINE: usize = 15;
const MOST_LINES: usize = 7;

/// The place of one picker's frames.
#[derive(Debug, Clone)]
pub struct Panel {
    pub name: String,
    pub about: String,
    pub legend: Legend,
    pub unit: Unit,
    /// The width and height of the largest frame.
    pub frame: (usize, usize),
    /// The first row of each band in a frame, and its label.
    pub bands: Vec<(usize, String)>,
    /// Pixels a side for one of a frame's.
    pub scale: usize,
    pub dots: Option<Dots>,
}

/// Draws some of a frame's pixels larger than the others, so that a few can be found among very many.
#[derive(Debug, Clone)]
pub struct Dots {
    /// Their indices in a frame. A later one covers an earlier.
    pub inks: Vec<u8>,
    /// In pixels of the poster.
    pub side: usize,
}

impl Dots {
    fn draw(&self, picture: &mut Picture, frame: &Picture, (left, top): (usize, usize), scale: usize) -> Option<()> {
        let before = (self.side - scale) / 2;
        for &index in &self.inks {
            let ink = picture.ink(frame.palette[usize::from(index)])?;
            for at in memchr::memchr_iter(index, &frame.pixels) {
                let (x, y) = (left + at % frame.width * scale, top + at / frame.width * scale);
                picture.fill((x - before, y - before), (self.side, self.side), ink);
            }
        }
        Some(())
    }
}

/// All that stays the same through a film.
#[derive(Debug, Clone)]
pub struct PosterSpec {
    pub title: String,
    pub subtitle: String,
    /// Paragraphs under the title: what the film is about, and then any remarks.
    pub statement: Vec<String>,
    pub panels: Vec<Panel>,
    /// How many panels stand side by side.
    pub columns: usize,
    /// Pixels a side for a dot of text.
    pub zoom: usize,
    pub chart: Option<Chart>,
}

/// What is said of one event.
#[derive(Debug, Clone, Default)]
pub struct Caption {
    /// Its index in the reel, for the chart.
    pub event: usize,
    pub headline: String,
    /// What such an event means.
    pub meaning: String,
    /// Stands at the right of the headline.
    pub figures: String,
    /// The label of the latest marker.
    pub marker: String,
}

/// Where the parts of one panel go.
#[derive(Debug, Clone, Copy)]
struct Places {
    heading: (usize, usize),
    frame: (usize, usize),
    legend: (usize, usize),
    table: LegendTable,
}

/// Where the parts of a poster go.
struct Geometry {
    width: usize,
    height: usize,
    /// The statement's lines, each with the number of its paragraph.
    statement: Vec<(usize, String)>,
    /// How far those push the caption down.
    lowered: usize,
    /// Without the gutter.
    panel_width: usize,
    panels: Vec<Places>,
    chart: (usize, usize),
}

impl PosterSpec {
    /// The poster's width and height in pixels.
    pub fn size(&self) -> (usize, usize) {
        let geometry = self.geometry();
        (geometry.width * self.zoom, geometry.height * self.zoom)
    }

    fn geometry(&self) -> Geometry {
        let widest = self.panels.iter().map(|panel| panel.frame.0 * panel.scale).max().unwrap_or(0);
        let labels = self.panels.iter().flat_map(|panel| &panel.bands);
        let gutter = labels.map(|(_, label)| GUTTER.max(text::width(label, SMALL) + AFTER_LABEL)).max().unwrap_or(0);
        let least = ((MIN_WIDTH + BETWEEN).div_ceil(self.columns) - BETWEEN).max(MIN_PANEL);
        let panel_width = (widest.div_ceil(self.zoom) + gutter).max(least);

        let width = 2 * MARGIN + self.columns * (panel_width + BETWEEN) - BETWEEN;
        let lines = |(number, paragraph): (usize, &String)| {
            text::wrap(paragraph, (width - 2 * MARGIN) / LETTER, MOST_LINES).into_iter().map(move |line| (number, line))
        };
        let statement: Vec<_> = self.statement.iter().enumerate().flat_map(lines).collect();
        let lowered = if statement.is_empty() { 0 } else { statement.len() * LINE + SPACE };

        let (mut panels, mut y) = (Vec::new(), MARGIN + HEADER + lowered);
        for row in self.panels.chunks(self.columns) {
            let frame_top = y + if row.iter().all(|panel| panel.name.is_empty()) { 0 } else { HEADING };
            let tallest = row.iter().map(|panel| panel.frame.1 * panel.scale).max().unwrap_or(0);
            let legend_top = frame_top + tallest.div_ceil(self.zoom) + SPACE;
            let mut bottom = legend_top;
            for (column, panel) in row.iter().enumerate() {
                let x = MARGIN + column * (panel_width + BETWEEN) + gutter;
                let pixels = (panel.frame.0 * panel.frame.1) as u64;
                let table = LegendTable::new(&panel.legend, panel_width - gutter, panel.unit, pixels);
                panels.push(Places { heading: (x, y), frame: (x, frame_top), legend: (x, legend_top), table });
                bottom = bottom.max(legend_top + table.height());
            }
            y = bottom + SPACE;
        }
        let height = if self.chart.is_some() { y + Chart::HEIGHT + MARGIN } else { y };
        Geometry { width, height, statement, lowered, panel_width: panel_width - gutter, panels, chart: (MARGIN, y) }
    }
}

pub struct Poster {
    spec: PosterSpec,
    geometry: Geometry,
    backdrop: Picture,
    /// [`TEXT`], [`FAINT_TEXT`], [`ACCENT`] and [`RULE`] in the backdrop's palette.
    inks: [u8; 4],
}

impl Poster {
    pub fn new(spec: PosterSpec) -> Poster {
        let (geometry, (width, height)) = (spec.geometry(), spec.size());
        let mut backdrop = Picture::blank(width, height);
        let inks = [TEXT, FAINT_TEXT, ACCENT, RULE].map(|colour| backdrop.ink(colour).expect("these come first"));
        let [bright, faint, accent, rule] = inks;
        let (pen, right) = (&mut Pen { picture: &mut backdrop, zoom: spec.zoom }, geometry.width - MARGIN);

        let after = pen.write((MARGIN, MARGIN - 4), right / 3, &spec.title, LARGE, bright);
        pen.write((after + SPACE, MARGIN - 1), right, &spec.subtitle, PLAIN, faint);
        for (row, (paragraph, line)) in geometry.statement.iter().enumerate() {
            let (font, ink) = if *paragraph == 0 { (BOLD, accent) } else { (PLAIN, faint) };
            pen.write((MARGIN, MARGIN + 21 + row * LINE), right, line, font, ink);
        }
        pen.fill((MARGIN, MARGIN + HEADER + geometry.lowered - 9), (right - MARGIN, 1), rule);
        if let Some(chart) = &spec.chart {
            chart.draw(pen, geometry.chart, right - MARGIN);
        }
        for (panel, places) in spec.panels.iter().zip(&geometry.panels) {
            let ((x, y), right) = (places.heading, places.heading.0 + geometry.panel_width);
            let after = pen.write((x, y), right, &panel.name, BOLD, bright);
            pen.write((after + LETTER, y), right, &panel.about, PLAIN, faint);
            places.table.draw(pen, places.legend, &panel.legend);

            // A band that is too thin for its label goes without, since the label would stand beside the next one.
            let top = |band: &(usize, String)| places.frame.1 + band.0 * panel.scale / spec.zoom - 1;
            for (number, band) in panel.bands.iter().enumerate() {
                if panel.bands.get(number + 1).is_none_or(|next| top(band) + LABEL_HEIGHT <= top(next)) {
                    pen.write_before((x - AFTER_LABEL, top(band)), &band.1, SMALL, faint);
                }
            }
        }
        Poster { spec, geometry, backdrop, inks }
    }

    /// Takes a frame for each panel, and replaces all of `picture`; `None` if they bring more colours than a palette holds.
    #[must_use]
    pub fn draw(&self, picture: &mut Picture, caption: &Caption, frames: &[Picture]) -> Option<()> {
        picture.copy(&self.backdrop);
        let (zoom, top) = (self.spec.zoom, MARGIN + self.geometry.lowered);
        let [bright, faint, accent, _] = self.inks;
        let (pen, right) = (&mut Pen { picture, zoom }, self.geometry.width - MARGIN);

        let (first, second) = (top + 19, top + 35);
        let figures = pen.write_before((right, first), &caption.figures, PLAIN, bright);
        pen.write((MARGIN, first), figures - LETTER, &caption.headline, BOLD, bright);
        let marker = text::fit(&caption.marker, (right - MARGIN) / LETTER);
        let marker = pen.write_before((right, second), &marker, BOLD, accent);
        if MARGIN + text::width(&caption.meaning, PLAIN) + SPACE <= marker {
            pen.write((MARGIN, second), marker, &caption.meaning, PLAIN, faint);
        }
        if let Some(chart) = &self.spec.chart {
            chart.draw_cursor(pen, self.geometry.chart, right - MARGIN, caption.event);
        }
        for ((panel, places), frame) in self.spec.panels.iter().zip(&self.geometry.panels).zip(frames) {
            places.table.draw_counts(pen, places.legend, &panel.legend, panel.unit, frame);
            let corner = (places.frame.0 * zoom, places.frame.1 * zoom);
            pen.picture.paste(frame, corner, panel.scale)?;
            panel.dots.iter().try_for_each(|dots| dots.draw(pen.picture, frame, corner, panel.scale))?;
        }
        Some(())
    }
}
