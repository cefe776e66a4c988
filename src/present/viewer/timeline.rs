//! The whole reel in a few curves, over the events that the file holds and those that it does not.

use serde_json::{Value, json};

use crate::analysis::Report;
use crate::film::PaintPlan;
use crate::present::words::duration;
use crate::reel::text::{counted, grouped, printable, size};
use crate::reel::wire::event::EventKind;
use crate::replay::{Moment, Reel};

/// A longer reel has several events in a column, which shows their peak.
const MOST_COLUMNS: usize = 2000;
/// Of markers and of gaps, evenly chosen.
const MOST_NOTES: usize = 500;

/// A value for each event; `None` where the reel does not tell.
struct Curve {
    name: &'static str,
    values: Vec<Option<u64>>,
    spell: fn(u64) -> String,
}

pub struct Timeline<'a> {
    reel: &'a Reel,
    /// The curves of a lane share a scale, and the first lies behind.
    lanes: [Vec<Curve>; 3],
}

impl<'a> Timeline<'a> {
    pub fn new(plan: &PaintPlan<'a>, report: &Report) -> Timeline<'a> {
        let (reel, survey) = (plan.reel, &plan.survey);
        let live = survey.at_latest_marking(reel).map(|counts| counts.used - counts.dead);
        let known = |value: u64| (value > 0).then_some(value);
        let curve = |name, values, spell| Curve { name, values, spell };
        let cycles = report.gc.as_ref().map_or(&[][..], |gc| &gc.cycles);
        let pause = |moment: &Moment| {
            let row = &cycles[cycles.binary_search_by_key(&moment.cycle, |row| row.cycle).ok()?];
            (moment.kind.in_cycle() && row.pauses > 0).then_some((row.longest_pause_ms * 1e3).round() as u64)
        };
        let mut lanes = [
            vec![
                curve(
                    "all slots",
                    survey.slot_counts.iter().map(|counts| known(counts.slots)).collect(),
                    grouped as fn(u64) -> String,
                ),
                curve("live slots", live.map(known).collect(), grouped),
            ],
            vec![
                curve("RSS", survey.rss.iter().copied().map(known).collect(), size),
                curve("heap size", survey.slot_counts.iter().map(|counts| known(counts.bytes)).collect(), size),
            ],
            vec![curve("longest pause", reel.moments.iter().map(pause).collect(), |it| duration(it as f64 / 1e3))],
        ];
        lanes.iter_mut().for_each(|lane| lane.retain(|curve| curve.values.iter().any(Option::is_some)));
        Timeline { reel, lanes }
    }

    /// With each curve's value in words at each of `events`.
    pub fn to_json(&self, events: &[usize]) -> Value {
        let moments = &self.reel.moments;
        let stride = moments.len().div_ceil(MOST_COLUMNS);
        let curve = |curve: &Curve| {
            let peaks = curve.values.chunks(stride).map(|column| column.iter().flatten().max().unwrap_or(&0));
            let readings = events.iter().map(|&event| curve.values[event].map_or("–".into(), curve.spell));
            json!({ "name": curve.name, "peaks": peaks.collect::<Vec<_>>(), "readings": readings.collect::<Vec<_>>() })
        };
        let lanes = self.lanes.iter().filter(|lane| !lane.is_empty()).map(|lane| lane.iter().map(curve).collect());
        let markings = |wanted: fn(&Moment) -> bool| -> Vec<usize> {
            let found = (0..moments.len()).filter(|&at| moments[at].kind == EventKind::EndMark && wanted(&moments[at]));
            let mut found: Vec<usize> = found.collect();
            found.dedup_by_key(|event| *event / stride);
            found
        };
        let note = |event: usize, text: &str| json!({ "event": event, "text": printable(text) });
        let markers = evenly_chosen(&self.reel.markers).map(|marker| note(marker.next_moment, &marker.label));
        let gaps = evenly_chosen(&self.reel.gaps).map(|gap| {
            let before = |moment: &Moment| moment.cycle < gap.cycles.start;
            let first = moments.partition_point(before);
            let resumed = moments[first..].iter().position(|moment| moment.fresh).map_or(first, |later| first + later);
            note(resumed, &format!("{} missed: {}", counted(gap.cycles.end - gap.cycles.start, "cycle"), gap.reason))
        });
        json!({
            "events": moments.len(),
            "stride": stride,
            "lanes": lanes.collect::<Vec<Vec<Value>>>(),
            "majors": markings(|moment| moment.major),
            "compactions": markings(|moment| moment.compacting),
            "markers": markers.collect::<Vec<_>>(),
            "gaps": gaps.collect::<Vec<_>>(),
        })
    }
}

fn evenly_chosen<T>(notes: &[T]) -> impl Iterator<Item = &T> {
    notes.iter().step_by(notes.len().div_ceil(MOST_NOTES).max(1))
}
