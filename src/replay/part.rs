//! A part of a reel, which to every reader is a reel that began later and ended sooner.

use std::ops::RangeInclusive;

use super::reel::Whole;
use super::{Moment, Reel};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::notes::Topic;

impl Reel {
    /// Keeps only these events of a whole reel. Objects from before them keep their sites, and no more of their past.
    pub fn narrow(&mut self, events: RangeInclusive<usize>, name: &str) {
        let (first, last) = events.into_inner();
        let has_exec = self.exec.is_some();
        if last + 1 < self.moments.len() {
            // These speak of the end.
            self.exec = None;
            self.notices.retain(|notice| ![Topic::END, Topic::GRAPH].contains(&notice.topic));
            self.markers.retain(|marker| marker.next_moment <= last + 1);
        }
        self.whole = Some(Whole {
            moments: self.moments[..=last].to_vec(),
            last_kind: self.last().kind,
            has_exec,
            part_name: name.into(),
        });
        self.moments = self.moments[first..=last].to_vec();
        self.moments[0].fresh = true;

        let (from, to) = (self.moments[0].cycle, self.last().cycle);
        // A graph shows the heap after its cycle's sweep.
        let is_swept = !matches!(self.last().kind, EventKind::Start | EventKind::EndMark);
        self.graphs.retain(|graph| (from..to + u64::from(is_swept)).contains(&graph.cycle));
        self.gaps.retain(|gap| from <= gap.cycles.start && gap.cycles.start < to);
        self.markers.retain(|marker| marker.next_moment >= first);
        let events = self.moments.len();
        self.markers.iter_mut().for_each(|marker| marker.next_moment = events.min(marker.next_moment - first));
        if first > 0 {
            self.deleted_segments = 0;
        }
    }

    /// For a part, the times of its first and last event.
    pub fn part(&self) -> Option<RangeInclusive<u64>> {
        self.whole.as_ref().map(|_| self.moments[0].time..=self.last().time)
    }

    /// For a part, the name that it was given.
    pub fn part_name(&self) -> Option<&str> {
        self.whole.as_ref().map(|whole| whole.part_name.as_str())
    }

    /// The events that a replay goes through.
    pub(super) fn played_moments(&self) -> &[Moment] {
        self.whole.as_ref().map_or(&self.moments, |whole| &whole.moments)
    }

    /// How many of those it does not show.
    pub(super) fn skipped(&self) -> usize {
        self.played_moments().len() - self.moments.len()
    }
}
