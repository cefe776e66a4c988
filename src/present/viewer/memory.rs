//! The frames of the whole process. Each is stored whole, an ink for each pixel, once for each read that is shown.

use serde_json::{Value, json};

use super::html::Blob;
use crate::film::PaintPlan;
use crate::paint::{MemoryLayout, Painter, Region};

/// The painter's frames of the read at this event.
pub fn blobs(plan: &PaintPlan, painter: &Painter, read: usize) -> Vec<Blob> {
    let frames = plan.schemes.iter().zip(&painter.frames).filter(|(scheme, _)| scheme.picker.paints_memory());
    let name = |picker: &str| format!("{}/{picker}/{read}", plan.reel.id);
    frames.map(|(scheme, frame)| Blob::new(&name(scheme.picker.name), &frame.pixels)).collect()
}

/// Which address each pixel has. The ledger does not tell which of a file's pages are the resident ones.
pub fn stretches(layout: &MemoryLayout) -> Vec<Value> {
    let bands = layout.bands.iter().filter(|band| band.region != Region::Files);
    let stretches = bands.flat_map(|band| &band.stretches);
    stretches
        .map(|it| json!({ "address": format!("{:#x}", it.address), "pages": it.pages, "pixel": it.pixel }))
        .collect()
}
