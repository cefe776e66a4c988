//! The frames of the whole process. Each is stored whole, an ink for each pixel, once for each read that is shown.

use serde_json::{Value, json};

use super::highlights::{Highlight, Target};
use super::html::Blob;
use crate::film::PaintPlan;
use crate::paint::{MemoryLayout, Painter, Region};
use crate::reel::wire::bytes::Put;
use crate::reel::wire::ledger::PAGE_BYTES;
use crate::replay::Ledger;

/// The painter's frames of a read, and what the highlights light in them.
pub fn blobs(plan: &PaintPlan, painter: &Painter, read: &Ledger, highlights: &[Highlight]) -> Vec<Blob> {
    let frames = plan.schemes.iter().zip(&painter.frames).filter(|(scheme, _)| scheme.picker.paints_memory());
    let name = |picker: &str| format!("{}/{picker}/{}", plan.reel.id, read.index);
    let lit = lit_runs(&plan.memory_layout, read, highlights).map(|runs| Blob::new(&name("lit"), &runs));
    frames.map(|(scheme, frame)| Blob::new(&name(scheme.picker.name), &frame.pixels)).chain(lit).collect()
}

/// For each run of lit pixels its highlight's number, its first pixel and its length; `None` if no highlight has any.
fn lit_runs(layout: &MemoryLayout, read: &Ledger, highlights: &[Highlight]) -> Option<Vec<u8>> {
    let mut runs = None;
    for (number, highlight) in highlights.iter().enumerate() {
        let Target::Memory(members) = highlight.target else { continue };
        let mut pixels = Vec::new();
        for (region, run) in Region::of_runs(read) {
            let pages = layout.pixels(region, run).zip((run.address..).step_by(PAGE_BYTES as usize));
            pixels.extend(pages.filter(|&(_, address)| members.includes_memory(address, run.used_for)).map(|it| it.0));
        }
        let runs = runs.get_or_insert_with(Vec::new);
        for run in pixels.chunk_by(|a, b| a + 1 == *b) {
            [number, run[0], run.len()].into_iter().for_each(|value| runs.uint(value as u64));
        }
    }
    runs
}

/// Which address each pixel has. The ledger does not tell which of a file's pages are the resident ones.
pub fn stretches(layout: &MemoryLayout) -> Vec<Value> {
    let bands = layout.bands.iter().filter(|band| band.region != Region::Files);
    let stretches = bands.flat_map(|band| &band.stretches);
    stretches
        .map(|it| json!({ "address": format!("{:#x}", it.address), "pages": it.pages, "pixel": it.pixel }))
        .collect()
}
