//! The words above a frame.

use super::Take;
use crate::paint::Caption;
use crate::reel::text::{counted, grouped};
use crate::reel::wire::event::EventKind;

/// What can be said of an event from its cycle and kind alone.
pub fn brief_caption(cycle: u64, kind: EventKind) -> Caption {
    let headline = match kind {
        EventKind::Dump => format!("dump {cycle}"),
        _ => format!("cycle {cycle}  {:9}", kind.name()),
    };
    let meaning = match kind {
        EventKind::Begin => "the recording begins",
        EventKind::Start => "a collection starts",
        EventKind::EndMark => "marking has found the garbage",
        EventKind::EndSweep => "the garbage is swept away",
        EventKind::Finish => "the recording ends",
        EventKind::Dump => "an imported heap dump",
    };
    Caption { headline, meaning: meaning.into(), ..Caption::default() }
}

pub fn caption(take: &Take, event: usize) -> Caption {
    let (reel, tally) = (take.reel, take.survey.tallies[event]);
    let moment = reel.moments[event];
    let mut caption = brief_caption(moment.cycle, moment.kind);
    // The VM settles on minor or major after `start`, so a `start` without its marking is neither.
    let is_settled = moment.kind != EventKind::Start
        || reel.moments.get(event + 1).is_some_and(|next| next.cycle == moment.cycle && next.kind.in_cycle());
    if moment.kind.in_cycle() && is_settled {
        caption.headline += if moment.major { "  major" } else { "  minor" };
        caption.headline += if moment.compacting { ", compacting" } else { "" };
    }
    if moment.fresh && event > 0 && !reel.is_import() {
        caption.meaning = "events before this one were missed".into();
    }
    // Padding keeps the figures from jumping about as they gain digits.
    let slots = grouped(tally.slots);
    caption.figures = format!("{:>width$} of {slots} slots used", grouped(tally.used), width = slots.len());
    if take.survey.partial_dumps.contains(&event) {
        caption.meaning = "this dump lists only some objects".into();
        caption.figures = format!("{} listed", counted(tally.used, "object"));
    } else if !reel.is_import() {
        caption.figures.insert_str(0, &format!("{:.3} s   ", moment.time as f64 / 1e9));
    }
    let passed = reel.markers.partition_point(|marker| marker.next_moment <= event);
    let marker = reel.markers[..passed].last().map(|marker| marker.label.clone());
    Caption { event, marker: marker.unwrap_or_default(), ..caption }
}
