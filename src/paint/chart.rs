//! A strip under a film that shows the whole reel: how many slots the heap had, and how many were live.

use super::Survey;
use super::colours::{ACCENT, FAINT_TEXT, RULE, Rgb, TEXT, rgb};
use super::text::{Pen, SMALL};
use crate::reel::text::grouped;
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

const LIVE: Rgb = rgb(0x8793ad);
const PLOT: usize = 34;
const KEY: usize = 14;

#[derive(Debug, Clone)]
pub struct Chart {
    /// One for each event.
    pub points: Vec<Point>,
    /// The events that follow a marker.
    markers: Vec<usize>,
    /// The slots that the full height stands for.
    pub ceiling: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    pub slots: u64,
    /// The objects that the latest marking left.
    pub live: u64,
}

impl Chart {
    pub(super) const HEIGHT: usize = KEY + PLOT;

    pub fn new(reel: &Reel, survey: &Survey) -> Chart {
        let mut live = 0;
        let points = reel.moments.iter().zip(&survey.slot_counts).map(|(moment, counts)| {
            if matches!(moment.kind, EventKind::EndMark | EventKind::Dump) {
                live = counts.used - counts.dead;
            }
            Point { slots: counts.slots, live }
        });
        Chart {
            points: points.collect(),
            markers: reel.markers.iter().map(|marker| marker.next_moment).collect(),
            ceiling: survey.slot_counts.iter().map(|counts| counts.slots).max().unwrap_or(0),
        }
    }

    pub(super) fn draw(&self, pen: &mut Pen, (x, y): (usize, usize), width: usize) {
        let [all, live, faint, accent] =
            [RULE, LIVE, FAINT_TEXT, ACCENT].map(|colour| pen.picture.ink(colour).expect("these come first"));
        let (mut left, most) = (x, self.points.iter().map(|point| point.slots).max().unwrap_or(0));
        for (name, ink) in [(format!("all slots, up to {}", grouped(most)), all), ("live".into(), live)] {
            pen.fill((left, y + 1), (7, 7), ink);
            left = pen.write((left + 11, y), x + width, &name, SMALL, faint) + 14;
        }
        for column in 0..width {
            let from = column * self.points.len() / width;
            let to = ((column + 1) * self.points.len() / width).max(from + 1);
            let peak = self.points[from..to]
                .iter()
                .fold(Point::default(), |a, b| Point { slots: a.slots.max(b.slots), live: a.live.max(b.live) });
            for (slots, ink) in [(peak.slots, all), (peak.live, live)] {
                let height = (slots * PLOT as u64).div_ceil(self.ceiling.max(1)).min(PLOT as u64) as usize;
                pen.fill((x + column, y + Self::HEIGHT - height), (1, height), ink);
            }
        }
        for &event in &self.markers {
            pen.fill((x + (event * width / self.points.len()).min(width - 2), y + Self::HEIGHT), (2, 4), accent);
        }
    }

    pub(super) fn draw_cursor(&self, pen: &mut Pen, (x, y): (usize, usize), width: usize, event: usize) {
        let ink = pen.picture.ink(TEXT).expect("a poster has this colour");
        let column = (2 * event + 1) * width / (2 * self.points.len());
        pen.fill((x + column.min(width - 2), y + KEY - 2), (2, PLOT + 2), ink);
    }
}
