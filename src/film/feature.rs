//! What a film of one cause has beside the heap: its events, its words, its chart and the size of its dots.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::select::spread;
use super::{Chosen, Selection, Style};
use crate::paint::{Caption, Chart, Dots, Palette, PosterSpec, Spotlight, Survey};
use crate::reel::text::size;
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

/// Twenty seconds at the usual pace.
pub const DEFAULT_MAX_CAUSE_FRAMES: usize = 120;
/// With this many markings, the other events are left out: between those the heap only fills and empties.
const ENOUGH_MARKINGS: usize = 12;
/// The enlarged objects cover at most this share of a frame together.
const MOST_COVERED: f64 = 0.08;
/// And each has at most this many dots of text a side.
const LARGEST_DOT: usize = 9;

/// A cause is absent while it has under one in this many of its most bytes.
const ABSENT_ONE_IN: u64 = 100;
/// Of its absence a film shows this many events at each end, or one for this many of its presence if that is more.
const LEAST_MARGIN: usize = 9;
const MARGIN_ONE_IN: usize = 4;

/// The cause that a film is about.
pub struct Feature {
    pub spotlight: Spotlight,
    /// Paragraphs. The first is the caption, and any others are remarks.
    pub statement: Vec<String>,
    /// The events that may be shown, and the one among them at which the cause was counted.
    pub events: RangeInclusive<usize>,
    pub counted_at: usize,
    /// How many objects it has then.
    pub objects: u64,
    /// Its bytes at each event of the reel.
    pub course: Vec<u64>,
}

impl Feature {
    /// Leaves out most of the time before the cause came and after it went, as a peak may be a moment of a long run.
    /// Memory is painted only at the ledger's few reads, and keeps them all.
    pub fn trimmed(self) -> Feature {
        let least = self.events.clone().map(|event| self.course[event]).max().unwrap_or(0) / ABSENT_ONE_IN;
        let present = || self.events.clone().filter(|&event| self.course[event] > least || event == self.counted_at);
        let Some((first, last)) =
            present().next().zip(present().next_back()).filter(|_| self.spotlight.memory.is_none())
        else {
            return self;
        };
        let margin = LEAST_MARGIN.max((last - first) / MARGIN_ONE_IN);
        let events = first.saturating_sub(margin).max(*self.events.start())..=(last + margin).min(*self.events.end());
        Feature { events, ..self }
    }

    /// `style` with the cause in place of its pickers.
    pub(super) fn style(&self, style: &Style) -> Style {
        let (pickers, spotlight) = (vec![self.spotlight.picker()], Some(self.spotlight.clone()));
        Style { pickers, spotlight, garbage: false, ..style.clone() }
    }

    /// The selection's range is not used: it has chosen the part of the reel in which the cause was found.
    pub(super) fn choose(&self, reel: &Reel, selection: &Selection) -> Result<Chosen> {
        let (moments, only_reads) = (&reel.moments, self.spotlight.picker().needs_reads());
        let mut events: Vec<usize> = self.events.clone().collect();
        events.retain(|&event| selection.allows(moments[event].kind) && (!only_reads || moments[event].has_ledger));
        ensure!(!events.is_empty(), "--event selects no event at which the cause can be shown; leave it out");

        let is_marking = |event: usize| moments[event].kind == EventKind::EndMark;
        if selection.kinds.is_empty() && events.iter().filter(|&&event| is_marking(event)).count() >= ENOUGH_MARKINGS {
            events.retain(|&event| is_marking(event) || [self.counted_at, *self.events.end()].contains(&event));
        }
        let mut chosen = spread(&events.chunks(1).collect::<Vec<_>>(), selection.max_frames);
        if events.contains(&self.counted_at)
            && let Some(nearest) = chosen.iter_mut().min_by_key(|event| event.abs_diff(self.counted_at))
        {
            *nearest = self.counted_at;
        }
        Ok(Chosen { events: chosen, matching: events.len() })
    }

    /// Turns the poster of one picker into that of the cause.
    pub(super) fn dress(&self, spec: &mut PosterSpec, reel: &Reel, palette: Palette) {
        let (noun, cycle) = (if reel.is_import() { "dump" } else { "cycle" }, reel.moments[self.counted_at].cycle);
        let most = self.course[self.events.clone()].iter().copied().max().unwrap_or(0);
        let name = format!("this cause, up to {} (estimated from the count in {noun} {cycle})", size(most));
        spec.chart = Some(Chart::of_cause(reel, name, &self.course, self.events.clone(), palette));
        spec.statement = self.statement.clone();

        let panel = &mut spec.panels[0];
        let room = MOST_COVERED * (panel.frame.0 * panel.frame.1 * panel.scale.pow(2)) as f64;
        let side = ((room / self.objects as f64).sqrt() as usize).min(LARGEST_DOT * spec.zoom);
        if self.objects > 0 && self.spotlight.pages.is_none() && side > panel.scale {
            panel.dots = Some(Dots { inks: self.spotlight.object_inks(), side });
            spec.subtitle += "; lit ones are enlarged";
        }
    }

    /// Puts the cause's bytes and RSS in place of the slots.
    pub(super) fn add_figures(&self, caption: &mut Caption, reel: &Reel, survey: &Survey) {
        let (event, cause) = (caption.event, size(self.course[caption.event]));
        caption.figures = match survey.rss[event] {
            0 => format!("cause {cause:>10}"),
            rss => {
                format!("{:.3} s   RSS {:>10}   cause {cause:>10}", reel.moments[event].time as f64 / 1e9, size(rss))
            }
        };
    }
}
