//! Which events become frames.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use super::Style;
use crate::reel::wire::event::EventKind;
use crate::replay::{Marker, Reel};

pub const DEFAULT_MAX_FRAMES: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// `A..B`, `A..`, `..B` or `A`, where each is a cycle's number or a marker's label.
    pub range: Option<String>,
    /// Empty for all.
    pub kinds: Vec<EventKind>,
    /// 0 for no limit.
    pub max_frames: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chosen {
    /// Indices of events, rising; never empty.
    pub events: Vec<usize>,
    /// How many there were before the limit on frames.
    pub matching: usize,
}

impl Selection {
    pub fn choose(&self, reel: &Reel) -> Result<Chosen> {
        let events: Vec<_> = reel.moments.iter().map(|moment| (moment.cycle, moment.kind)).collect();
        self.choose_among(&events, &reel.markers)
    }

    /// Among the events that these pickers can paint.
    pub fn choose_for(&self, reel: &Reel, style: &Style) -> Result<Chosen> {
        if !style.is_only_for_reads(reel) {
            return self.choose(reel);
        }
        let mut reads = Selection { max_frames: 0, ..self.clone() }.choose(reel)?.events;
        reads.retain(|&event| reel.moments[event].has_ledger);
        ensure!(
            !reads.is_empty(),
            "the memory was read at none of the selected events, only at begin, finish and some end_marks; \
             widen --gc or --event"
        );
        Ok(Chosen { events: spread(&reads.chunks(1).collect::<Vec<_>>(), self.max_frames), matching: reads.len() })
    }

    pub(super) fn allows(&self, kind: EventKind) -> bool {
        self.kinds.is_empty() || self.kinds.contains(&kind)
    }

    /// `events` are cycles and kinds in order of time; there is at least one.
    pub(super) fn choose_among(&self, events: &[(u64, EventKind)], markers: &[Marker]) -> Result<Chosen> {
        let mut range = 0..events.len();
        if let Some(text) = &self.range {
            range = resolve(text, events, markers)?;
            let (first, last) = (events[0].0, events[events.len() - 1].0);
            ensure!(!range.is_empty(), "no event lies in --gc {text}; the cycles run from {first} to {last}");
        }
        let matching: Vec<usize> = range.clone().filter(|&index| self.allows(events[index].1)).collect();
        if matching.is_empty() {
            let present = EventKind::ALL.into_iter().filter(|&kind| events[range.clone()].iter().any(|e| e.1 == kind));
            let names: Vec<_> = present.map(EventKind::name).collect();
            bail!("--event selects no event; those to choose from are {}", names.join(", "));
        }
        let same_cycle =
            |&a: &usize, &b: &usize| events[a].0 == events[b].0 && events[a].1.in_cycle() && events[b].1.in_cycle();
        let cycles: Vec<&[usize]> = matching.chunk_by(same_cycle).collect();
        Ok(Chosen { events: spread(&cycles, self.max_frames), matching: matching.len() })
    }
}

/// The indices of the events in a `--gc` range.
fn resolve(text: &str, events: &[(u64, EventKind)], markers: &[Marker]) -> Result<Range<usize>> {
    let find = |label: &str, from: usize| match markers[from..].iter().position(|marker| marker.label == label) {
        Some(found) => Ok(from + found),
        None if markers.is_empty() => {
            bail!("{label:?} in --gc is not a cycle's number, and there are no markers; write a range such as 10..20")
        }
        None if markers.iter().any(|marker| marker.label == label) => {
            bail!("the marker {label:?} does not come after the start of --gc {text}; name the earlier one first")
        }
        None => {
            let labels: Vec<_> = markers.iter().take(8).map(|marker| format!("{:?}", marker.label)).collect();
            bail!("{label:?} in --gc is neither a cycle's number nor a marker, such as {}", labels.join(", "))
        }
    };
    let is_label = markers.iter().any(|marker| marker.label == text);
    let ends = text.split_once("..").filter(|_| !is_label);
    let (from, to) = ends.unwrap_or((text, text));

    let (start, later_markers) = match from.parse::<u64>() {
        Ok(cycle) => (events.partition_point(|event| event.0 < cycle), 0),
        Err(_) if from.is_empty() => (0, 0),
        Err(_) => find(from, 0).map(|found| (markers[found].next_moment, found + 1))?,
    };
    let end = match to.parse::<u64>() {
        Ok(cycle) => events.partition_point(|event| event.0 <= cycle),
        Err(_) if to.is_empty() => events.len(),
        Err(_) if ends.is_none() => markers.get(later_markers).map_or(events.len(), |next| next.next_moment),
        Err(_) => markers[find(to, later_markers)?].next_moment,
    };
    Ok(start..end)
}

/// Picks at most `most` events, or all if `most` is 0. It takes whole groups, evenly spread from the first
/// to the last, and finds by bisection how many of them fit.
pub(super) fn spread(groups: &[&[usize]], most: usize) -> Vec<usize> {
    let all = groups.concat();
    if most == 0 || all.len() <= most {
        return all;
    }
    let last = groups.len() - 1;
    let pick = |count: usize| -> Vec<usize> {
        let place = |step: usize| if count == 1 { last } else { (step * last + (count - 1) / 2) / (count - 1) };
        (0..count).flat_map(|step| groups[place(step)]).copied().collect()
    };
    let (mut fits, mut too_many) = (0, groups.len());
    while too_many - fits > 1 {
        let count = fits.midpoint(too_many);
        if pick(count).len() <= most { fits = count } else { too_many = count }
    }
    // The limit may be less than one whole cycle.
    if fits == 0 { all[all.len() - most..].to_vec() } else { pick(fits) }
}

#[cfg(test)]
mod tests {
    use EventKind::{Begin, EndMark, EndSweep, Finish, Start};

    use super::*;

    /// `begin` in cycle 4, then whole cycles from 5 on, then `finish`.
    fn events(cycles: u64) -> Vec<(u64, EventKind)> {
        let whole = (5..5 + cycles).flat_map(|cycle| [(cycle, Start), (cycle, EndMark), (cycle, EndSweep)]);
        [(4, Begin)].into_iter().chain(whole).chain([(4 + cycles, Finish)]).collect()
    }

    #[test]
    fn a_long_run_gets_whole_cycles_evenly_spread() {
        let events = events(5000);
        let chosen = Selection { max_frames: 1000, ..Selection::default() }.choose_among(&events, &[]).unwrap();
        assert_eq!((chosen.events.len(), chosen.matching), (998, 15_002));
        assert_eq!((chosen.events[0], chosen.events[997]), (0, 15_001));
        let cycles: Vec<_> = chosen.events[1..997].chunks(3).collect();
        assert!(cycles.iter().all(|cycle| events[cycle[0]].1 == Start && cycle[2] == cycle[0] + 2));
        assert!(cycles.windows(2).all(|pair| (15..=16).contains(&((pair[1][0] - pair[0][0]) / 3))));
    }

    #[test]
    fn any_limit_holds_and_keeps_the_last_event() {
        for (max_frames, kinds) in (1..40).flat_map(|most| [(most, vec![]), (most, vec![Start, EndMark, EndSweep])]) {
            let last = if kinds.is_empty() { 31 } else { 30 };
            let chosen = Selection { range: None, kinds, max_frames }.choose_among(&events(10), &[]).unwrap().events;
            assert!(chosen.len() <= max_frames && chosen.is_sorted_by(|a, b| a < b), "{max_frames}: {chosen:?}");
            assert_eq!(chosen.last(), Some(&last));
        }
    }

    #[test]
    fn ranges_take_cycles_and_markers() {
        let marker = |label: &str, next_moment| Marker { label: label.into(), time: 0, cycle: 0, next_moment };
        let markers = [marker("boot", 1), marker("wait...", 4), marker("load", 7), marker("boot", 10)];
        let range = |text| resolve(text, &events(4), &markers).map_err(|error| error.to_string());
        for (text, expected) in [
            ("6", 4..7),
            ("6..7", 4..10),
            ("7..", 7..14),
            ("..5", 0..4),
            ("boot", 1..4),
            ("wait...", 4..7),
            ("boot..load", 1..7),
            ("boot..boot", 1..10),
            ("load..", 7..14),
            ("6..load", 4..7),
        ] {
            assert_eq!(range(text), Ok(expected), "{text}");
        }
        assert!(range("lod").unwrap_err().contains(r#""load""#));
        assert!(range("load..wait...").unwrap_err().contains("earlier one first"));
    }
}
