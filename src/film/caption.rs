//! The words above a frame.

use super::PaintPlan;
use crate::paint::Caption;
use crate::reel::text::{counted, grouped, size};
use crate::reel::wire::event::EventKind;

/// Such as `cycle 12 end_mark`.
pub fn event_name(cycle: u64, kind: EventKind) -> String {
    brief_caption(cycle, kind).headline.split_whitespace().collect::<Vec<_>>().join(" ")
}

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

pub fn caption(plan: &PaintPlan, event: usize) -> Caption {
    let (reel, counts) = (plan.reel, plan.survey.slot_counts[event]);
    let moment = reel.moments[event];
    let mut caption = brief_caption(moment.cycle, moment.kind);
    // The VM decides between minor and major only after `start`. If the cycle's next event is missing,
    // that decision is unknown and the caption leaves it out.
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
    let slots = grouped(counts.slots);
    caption.figures = format!("{:>width$} of {slots} slots used", grouped(counts.used), width = slots.len());
    if plan.schemes.iter().all(|scheme| scheme.picker.paints_memory()) {
        caption.figures = format!("RSS {:>10}", size(plan.survey.latest_read(event).map_or(0, |read| read.rss)));
    }
    if plan.survey.partial_dumps.contains(&event) {
        caption.meaning = "this dump lists only some objects".into();
        caption.figures = format!("{} listed", counted(counts.used, "object"));
    } else if !reel.is_import() {
        caption.figures.insert_str(0, &format!("{:.3} s   ", moment.time as f64 / 1e9));
    }
    let passed = reel.markers.partition_point(|marker| marker.next_moment <= event);
    let marker = reel.markers[..passed].last().map(|marker| marker.label.clone());
    Caption { event, marker: marker.unwrap_or_default(), ..caption }
}
