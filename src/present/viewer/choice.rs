//! Which events the file holds, and the sentences on those that it lacks.

use anyhow::Result;
use indexmap::IndexSet;

use crate::film::Selection;
use crate::reel::text::{counted, grouped};
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

/// The cycles that the verdict shows leave at least this many frames for the rest of the run.
const LEAST_SPREAD: usize = 3;

pub struct Choice<'a> {
    reel: &'a Reel,
    selection: &'a Selection,
    /// All that `--gc` and `--event` select.
    pub matching: Vec<usize>,
}

impl<'a> Choice<'a> {
    pub fn new(reel: &'a Reel, selection: &'a Selection) -> Result<Choice<'a>> {
        let matching = Selection { max_frames: 0, ..selection.clone() }.choose(reel)?.events;
        Ok(Choice { reel, selection, matching })
    }

    /// At most `most` events, or all if that is 0. It keeps the cycles of the `cited` events, then in up to half of the
    /// frames those of the `notable` ones, the first first, and spreads the rest evenly.
    pub fn events(&self, most: usize, cited: &[usize], notable: &[usize]) -> Result<Vec<usize>> {
        if most == 0 || most >= self.matching.len() {
            return Ok(self.matching.clone());
        }
        let (mut kept, room) = (IndexSet::<usize>::new(), most.saturating_sub(LEAST_SPREAD));
        for (events, room) in [(cited, room), (notable, room.min(most / 2))] {
            for cycle in events.iter().map(|&event| same_cycle(self.reel, &self.matching, event)) {
                if kept.len() + cycle.len() <= room {
                    kept.extend(cycle);
                }
            }
        }
        kept.extend(Selection { max_frames: most - kept.len(), ..self.selection.clone() }.choose(self.reel)?.events);
        kept.sort_unstable();
        Ok(kept.into_iter().collect())
    }

    /// If `events` are not all that were asked for. `remedy` is the flag that limits them.
    pub fn thinned(&self, events: &[usize], remedy: &str) -> Option<String> {
        let cycles = |events: &[usize]| {
            let moments = events.iter().map(|&event| self.reel.moments[event]);
            let whole = moments.filter(|moment| moment.kind.in_cycle() || self.reel.is_import());
            whole.map(|moment| moment.cycle).collect::<IndexSet<_>>().len() as u64
        };
        (events.len() < self.matching.len()).then(|| {
            format!(
                "This file holds {} of {}, evenly spread but for those that stand out ({} of {}); \
                 raise {remedy} or narrow --gc for more.",
                grouped(cycles(events)),
                counted(cycles(&self.matching), self.noun()),
                grouped(events.len() as u64),
                counted(self.matching.len() as u64, "event"),
            )
        })
    }

    /// If `--gc` or `--event` leaves any event out.
    pub fn narrowed(&self) -> Option<String> {
        let (moments, noun) = (&self.reel.moments, self.noun());
        let kinds: Vec<_> = self.selection.kinds.iter().map(|&kind| EventKind::name(kind)).collect();
        let kinds = if kinds.is_empty() { String::new() } else { format!("{} in ", kinds.join(" and ")) };
        let [from, to] = [self.matching[0], self.matching[self.matching.len() - 1]].map(|event| moments[event].cycle);
        let range = if from == to { format!("{noun} {from}") } else { format!("{noun}s {from} to {to}") };
        (self.matching.len() < moments.len()).then(|| {
            format!(
                "This file leaves out all events but {kinds}{range}; the verdict is about the whole reel, {noun}s {} to {}.",
                moments[0].cycle,
                self.reel.last().cycle,
            )
        })
    }

    fn noun(&self) -> &'static str {
        if self.reel.is_import() { "dump" } else { "cycle" }
    }
}

/// Those of some rising events that belong to the same collection as `event`, or are that event.
pub fn same_cycle<'a>(reel: &Reel, events: &'a [usize], event: usize) -> &'a [usize] {
    let moments = &reel.moments;
    let belongs = |other: &usize| moments[*other].cycle == moments[event].cycle && moments[*other].kind.in_cycle();
    let (first, last) = match belongs(&event) {
        true => ((0..=event).rev().take_while(belongs).last(), (event..moments.len()).take_while(belongs).last()),
        false => (Some(event), Some(event)),
    };
    &events[events.partition_point(|&it| Some(it) < first)..events.partition_point(|&it| Some(it) <= last)]
}
