//! The reel in a few curves, from the file's first frame to its last, with the events between that the file lacks.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::choice::same_cycle;
use super::landmarks::{Landmarks, longest_pause};
use crate::analysis::Report;
use crate::analysis::ledger::Part;
use crate::film::{PaintPlan, event_name};
use crate::paint::{Palette, Tint};
use crate::present::ledger::label;
use crate::present::words::duration;
use crate::reel::text::{counted, grouped, printable, size};
use crate::reel::wire::event::EventKind;
use crate::replay::{Moment, Reel};

/// A longer reel has several events in a column, which shows their peak.
const MOST_COLUMNS: usize = 2000;
/// Of markers and of gaps, evenly chosen.
const MOST_NOTES: usize = 500;

/// The ledger's parts from the bottom of their lane, in the colours of the `memory` picker. Those that seldom change
/// come first, so that the others rise from a level.
pub const STACK: [(Part, Tint); Part::ALL.len()] = [
    (Part::Files, Tint::MUTED),
    (Part::Stacks, Tint::STACKS),
    (Part::Jit, Tint::JIT),
    (Part::Other, Tint::UNKNOWN),
    (Part::LiveSlots, Tint::LIVE_SLOTS),
    (Part::FreeSlots, Tint::FREE_SLOTS),
    (Part::MallocUsed, Tint::MALLOC_USED),
    (Part::MallocFree, Tint::MALLOC_FREE),
];

/// A value for each event of the reel; `None` where it does not tell.
struct Curve {
    name: &'static str,
    /// As the style sheet calls it.
    colour: &'static str,
    values: Vec<Option<u64>>,
    spell: fn(u64) -> String,
}

pub struct Timeline<'a> {
    pub plan: &'a PaintPlan<'a>,
    pub report: &'a Report,
    pub landmarks: &'a Landmarks,
    pub palette: Palette,
    /// The events that the file holds.
    pub frames: &'a [usize],
}

impl Timeline<'_> {
    pub fn to_json(&self) -> Value {
        let (reel, range, stride) = (self.plan.reel, self.range(), self.stride());
        let moments = &reel.moments;
        let curve = |curve: &Curve| {
            let peaks = curve.values[range.clone()].chunks(stride).map(|it| it.iter().flatten().max().unwrap_or(&0));
            let readings = self.frames.iter().map(|&event| curve.values[event].map_or("–".into(), curve.spell));
            let (peaks, readings): (Vec<_>, Vec<_>) = (peaks.collect(), readings.collect());
            json!({ "name": curve.name, "colour": curve.colour, "peaks": peaks, "readings": readings })
        };
        let is_major = |&event: &usize| moments[event].kind == EventKind::EndMark && moments[event].major;
        let mut majors: Vec<usize> = range.clone().filter(is_major).collect();
        majors.dedup_by_key(|event| *event / stride);
        let mut compactions: Vec<usize> = self.as_held(&self.landmarks.compactions).collect();
        compactions.dedup_by(|next, last| *next / stride == *last / stride && self.frames.binary_search(next).is_err());
        let gaps = reel.gaps.iter().map(|gap| {
            let first = moments.partition_point(|moment| moment.cycle < gap.cycles.start);
            let resumed = moments[first..].iter().position(|moment| moment.fresh).map_or(first, |later| first + later);
            (resumed, format!("{} missed: {}", counted(gap.cycles.end - gap.cycles.start, "cycle"), gap.reason))
        });
        json!({
            "first": range.start,
            "events": range.len(),
            "stride": stride,
            "lanes": self.lanes().map(|lane| lane.iter().map(curve).collect()).collect::<Vec<Vec<Value>>>(),
            "ledger": self.ledger(),
            "majors": majors,
            "compactions": compactions.into_iter().map(|event| named_event(reel, event)).collect::<Vec<_>>(),
            "pauses": self.as_held(&self.landmarks.pauses).map(|event| named_event(reel, event)).collect::<Vec<_>>(),
            "markers": self.notes(reel.markers.iter().map(|marker| (marker.next_moment, marker.label.clone()))),
            "gaps": self.notes(gaps),
        })
    }

    fn range(&self) -> Range<usize> {
        self.frames[0]..self.frames[self.frames.len() - 1] + 1
    }

    fn stride(&self) -> usize {
        self.range().len().div_ceil(MOST_COLUMNS)
    }

    /// Those of some markings that lie on the timeline. Another event of the cycle stands in if only that is a frame.
    fn as_held(&self, markings: &[usize]) -> impl Iterator<Item = usize> {
        let held = |&marking: &usize| match same_cycle(self.plan.reel, self.frames, marking) {
            cycle @ [first, ..] if !cycle.contains(&marking) => *first,
            _ => marking,
        };
        markings.iter().map(held).filter(|event| self.range().contains(event))
    }

    /// Each note stands before its event.
    fn notes(&self, notes: impl Iterator<Item = (usize, String)>) -> Vec<Value> {
        let notes: Vec<_> =
            notes.filter(|(event, _)| (self.range().start..=self.range().end).contains(event)).collect();
        let chosen = notes.iter().step_by(notes.len().div_ceil(MOST_NOTES).max(1));
        chosen.map(|(event, text)| json!({ "event": event, "text": printable(text) })).collect()
    }

    fn lanes(&self) -> impl Iterator<Item = Vec<Curve>> {
        let (reel, survey) = (self.plan.reel, &self.plan.survey);
        let known = |value: u64| (value > 0).then_some(value);
        let curve = |name, colour, values, spell: fn(u64) -> String| Curve { name, colour, values, spell };
        let live = survey.at_latest_marking(reel).map(|counts| known(counts.used - counts.dead));
        let pause = |moment: &Moment| {
            let pause = longest_pause(self.report, moment.cycle).filter(|_| moment.kind.in_cycle())?;
            Some((pause * 1e3).round() as u64)
        };
        let mut lanes = [
            vec![
                curve("RSS", "rss", survey.rss.iter().copied().map(known).collect(), size),
                curve("heap size", "heap", survey.slot_counts.iter().map(|it| known(it.bytes)).collect(), size),
            ],
            vec![
                curve("all slots", "slots", survey.slot_counts.iter().map(|it| known(it.slots)).collect(), grouped),
                curve("live slots", "live", live.collect(), grouped),
            ],
            vec![curve("longest pause", "pause", reel.moments.iter().map(pause).collect(), |it| {
                duration(it as f64 / 1e3)
            })],
        ];
        lanes.iter_mut().for_each(|lane| lane.retain(|curve| curve.values.iter().any(Option::is_some)));
        lanes.into_iter().filter(|lane| !lane.is_empty())
    }

    /// The read that each frame shows, and in each column the highest and the last, which stands until the next.
    fn ledger(&self) -> Value {
        let (survey, range, stride) = (&self.plan.survey, self.range(), self.stride());
        let within: Vec<_> = survey.reads.iter().filter(|read| range.contains(&read.event)).collect();
        let columns = within.chunk_by(|a, b| a.event / stride == b.event / stride);
        let drawn = columns.flat_map(|column| [column.iter().max_by_key(|read| read.rss), column.last()]);
        let shown = self.frames.iter().filter_map(|&event| survey.latest_read(event));
        let reads: BTreeMap<_, _> =
            drawn.flatten().copied().chain(shown).map(|read| (read.event, read.parts)).collect();
        let read = |(event, parts)| json!({ "event": event, "bytes": STACK.map(|(part, _)| part.bytes(&parts)) });
        json!({
            "parts": STACK.map(|(part, tint)| json!({ "name": label(part), "colour": self.palette.of(tint) })),
            "reads": reads.into_iter().map(read).collect::<Vec<_>>(),
        })
    }
}

pub fn named_event(reel: &Reel, event: usize) -> Value {
    let Moment { cycle, kind, .. } = reel.moments[event];
    json!({ "event": event, "cycle": cycle, "name": event_name(cycle, kind) })
}
