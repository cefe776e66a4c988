//! The file name of a frame, which is also gc_tracer's.

use crate::encode::Format;
use crate::reel::wire::event::EventKind;

pub const LEGEND_TEXT: &str = "legend.txt";
pub const LEGEND_PICTURE: &str = "legend.png";

pub fn frame_name(cycle: u64, kind: EventKind, format: Format) -> String {
    format!("{cycle:08}.{}.{}", kind as u8, format.extension())
}

/// The inverse of [`frame_name`].
pub fn parse_frame_name(name: &str) -> Option<(u64, EventKind)> {
    let mut parts = name.split('.');
    let (cycle, kind) = (parts.next()?.parse().ok()?, *EventKind::ALL.get(parts.next()?.parse::<usize>().ok()?)?);
    [Format::Png, Format::Ppm].iter().any(|&format| frame_name(cycle, kind, format) == name).then_some((cycle, kind))
}
