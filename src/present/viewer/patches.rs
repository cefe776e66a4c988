//! The frames of one reel, as changes to each pixel's look.
//!
//! A patch is a run of tiles: the top left pixel, the number of cells, and for each cell the old look's
//! number XOR the new one's, where a 0 is followed by how many cells it stands for. So one patch steps
//! both forward and back. A key is a patch from a blank frame, and shortens long jumps.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::ProgressBar;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::highlights::{Highlight, Target};
use super::html::Blob;
use super::looks::{SlotLook, SlotLooks};
use super::memory;
use super::occupant::{Occupant, Setting};
use crate::analysis::fragmentation::is_nearly_empty;
use crate::film::{PaintPlan, start_stage};
use crate::paint::{Layout, Painter, TileId};
use crate::reel::wire::bytes::Put;
use crate::replay::{Heap, PageId, Slot};

/// A new key is written once the patches since the last one add up to this many times its size.
const KEY_DISTANCE: usize = 6;
/// The most looks that a browser is asked to hold.
const MOST_LOOKS: usize = 4_000_000;
/// Packing stops when the patches take this many times the room that there is.
const GIVE_UP_AT: f64 = 2.0;

/// A heap page: where its tile is, and which frames show it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageRow {
    address: String,
    slot_size: u32,
    slots: u32,
    x: usize,
    y: usize,
    height: usize,
    /// The first and the last frame that have it.
    from: usize,
    to: usize,
    /// The highlights that count it as nearly empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lights: Vec<usize>,
}

/// How many bytes the browser must read to reach a frame.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct FrameBytes {
    /// From the frame before.
    patch: usize,
    key: Option<usize>,
}

pub struct PackedFrames {
    pub blobs: Vec<Blob>,
    pub costs: Vec<FrameBytes>,
    pub looks: SlotLooks,
    /// For each frame, how many looks there are up to and with it.
    pub looks_so_far: Vec<usize>,
    pub pages: Vec<PageRow>,
}

/// The frames did not fit; about this share of them might.
pub struct TooLarge(pub f64);

impl PackedFrames {
    /// Gives up as soon as the patches are far beyond `room`.
    pub fn pack(
        plan: &PaintPlan,
        events: &[usize],
        highlights: &[Highlight],
        room: u64,
        progress: &ProgressBar,
    ) -> Result<Result<PackedFrames, TooLarge>> {
        start_stage(progress, "packing", plan.reel.moments.len());
        let mut grid = LookGrid::new(plan, highlights);
        let mut player = if grid.highlights.is_empty() { plan.play() } else { plan.play().numbered() };
        let mut painter = plan.painter();
        let (mut blobs, mut costs, mut looks_so_far, mut packed_read) = (Vec::new(), Vec::new(), Vec::new(), None);
        let (mut pages, mut sparse) = (FxHashMap::default(), Vec::new());
        let (mut bytes, mut since_key, mut last_key) = (0, 0, 0);

        while let Some(heap) = player.advance()? {
            progress.inc(1);
            painter.follow(heap);
            for (number, highlight) in highlights.iter().enumerate() {
                if highlight.event == heap.index && matches!(highlight.target, Target::Pages) {
                    sparse
                        .extend(heap.pages().filter(|page| is_nearly_empty(heap, page)).map(|page| (page.id, number)));
                }
            }
            let frame = costs.len();
            if events.get(frame) != Some(&heap.index) {
                continue;
            }
            let patch = grid.advance(heap, &mut painter);
            since_key += patch.len();
            // The first patch starts from a blank frame, so it is a key itself.
            let key = (frame > 0 && since_key > KEY_DISTANCE * last_key).then(|| grid.key(heap, &painter));
            if let Some(key) = key.as_ref().or((frame == 0).then_some(&patch)) {
                (since_key, last_key) = (0, key.len());
            }
            let pack = |part, data: &[u8]| Blob::new(&format!("{}/{part}/{frame}", plan.reel.id), data);
            let (packed, packed_key) = rayon::join(|| pack("patch", &patch), || Some(pack("key", key.as_ref()?)));
            let new_read = heap.ledger.as_ref().filter(|read| packed_read.replace(read.index) != Some(read.index));
            let of_memory = new_read.into_iter().flat_map(|read| memory::blobs(plan, &painter, read, highlights));
            for blob in [packed].into_iter().chain(packed_key).chain(of_memory) {
                bytes += blob.bytes();
                blobs.push(blob);
            }
            costs.push(FrameBytes { patch: patch.len(), key: key.map(|key| key.len()) });
            looks_so_far.push(grid.looks.count());
            note_pages(&mut pages, heap, &painter, &plan.layout, frame);

            // Scaled so that packing also stops once there are more than `MOST_LOOKS`.
            let fullness =
                f64::max(bytes as f64 / room as f64, GIVE_UP_AT * grid.looks.count() as f64 / MOST_LOOKS as f64);
            if fullness > GIVE_UP_AT {
                return Ok(Err(TooLarge(costs.len() as f64 / events.len() as f64 / fullness)));
            }
        }
        for (page, highlight) in sparse {
            pages.entry(page).and_modify(|page: &mut PageRow| page.lights.push(highlight));
        }
        let mut pages: Vec<PageRow> = pages.into_values().collect();
        pages.sort_by_key(|page| (page.y, page.x, page.from));
        Ok(Ok(PackedFrames { blobs, costs, looks: grid.looks, looks_so_far, pages }))
    }
}

fn note_pages(pages: &mut FxHashMap<PageId, PageRow>, heap: &Heap, painter: &Painter, layout: &Layout, frame: usize) {
    for page in heap.pages() {
        let arrival = || {
            let ((x, y), height) = layout.tile(painter.tile_map.of(page.id));
            let (address, slot_size, slots) =
                (format!("{:#x}", page.shape.address), page.shape.slot_size, page.shape.slots);
            PageRow { address, slot_size, slots, x, y, height, from: frame, to: frame, lights: Vec::new() }
        };
        pages.entry(page.id).or_insert_with(arrival).to = frame;
    }
}

/// The look of each pixel, as the browser will have it.
struct LookGrid<'a> {
    plan: &'a PaintPlan<'a>,
    cells: Vec<u32>,
    looks: SlotLooks,
    /// Those that light objects, with their numbers.
    highlights: Vec<(usize, &'a Highlight<'a>)>,
    /// Room for those of one slot.
    lit: Vec<usize>,
}

impl<'a> LookGrid<'a> {
    fn new(plan: &'a PaintPlan<'a>, highlights: &'a [Highlight<'a>]) -> Self {
        let cells = vec![0; plan.layout.width * plan.layout.height];
        let highlights = highlights.iter().enumerate().filter(|(_, highlight)| highlight.lights_objects()).collect();
        LookGrid { plan, cells, looks: SlotLooks::new(), highlights, lit: Vec::new() }
    }

    /// Without its inks.
    #[inline]
    fn look_of(&mut self, slot: Slot, setting: Setting) -> SlotLook {
        let (reel, occupant) = (self.plan.reel, Occupant::of(self.plan.reel, slot, setting));
        self.lit.clear();
        if matches!(occupant, Occupant::Object(_)) {
            self.lit.extend(self.highlights.iter().filter(|(_, it)| it.includes(reel, slot)).map(|it| it.0));
        }
        SlotLook { occupant, lights: self.looks.number_of_set(&self.lit), ..SlotLook::default() }
    }

    /// A tile's top left pixel, and its number of cells.
    fn tile(&self, tile_id: TileId) -> (usize, usize) {
        let layout = &self.plan.layout;
        let ((x, y), height) = layout.tile(tile_id);
        (y * layout.width + x, height * layout.tile_width)
    }

    /// The pixels of a tile, in the order of its slots.
    fn pixels(&self, (corner, cells): (usize, usize)) -> impl Iterator<Item = usize> + use<> {
        let Layout { width, tile_width, .. } = self.plan.layout;
        (0..cells / tile_width).flat_map(move |row| corner + row * width..corner + row * width + tile_width)
    }

    /// Paints the heap, and gives the patch that leads to it.
    fn advance(&mut self, heap: &Heap, painter: &mut Painter) -> Vec<u8> {
        let mut tiles: BTreeMap<_, _> = painter.pending().map(|tile_id| (self.tile(tile_id), None)).collect();
        for page in heap.pages() {
            tiles.entry(self.tile(painter.tile_map.of(page.id))).and_modify(|page_there| *page_there = Some(page));
        }
        painter.paint(heap);

        let frames = self.plan.schemes.iter().zip(&painter.frames).enumerate();
        let of_slots: Vec<_> = frames.filter(|(_, (scheme, _))| !scheme.picker.paints_memory()).collect();
        let (mut patch, mut changes, setting) = (Vec::new(), Vec::new(), Setting::of(self.plan.reel, heap));
        for (tile, page) in tiles {
            let mut number = 0;
            changes.clear();
            for (index, pixel) in self.pixels(tile).enumerate() {
                let old = self.cells[pixel];
                number = page.filter(|page| index < page.shape.slots as usize).map_or(0, |page| {
                    let mut look = self.look_of(page.slot(index), setting);
                    of_slots.iter().for_each(|&(picker, (_, frame))| look.inks[picker] = frame.pixels[pixel]);
                    self.looks.number(look, [old, number])
                });
                self.cells[pixel] = number;
                changes.push(old ^ number);
            }
            put_tile(&mut patch, tile.0, &changes);
        }
        patch
    }

    fn key(&self, heap: &Heap, painter: &Painter) -> Vec<u8> {
        let mut tiles: Vec<_> = heap.pages().map(|page| self.tile(painter.tile_map.of(page.id))).collect();
        tiles.sort_unstable();
        let mut key = Vec::new();
        for tile in tiles {
            put_tile(&mut key, tile.0, &self.pixels(tile).map(|pixel| self.cells[pixel]).collect::<Vec<_>>());
        }
        key
    }
}

fn put_tile(out: &mut Vec<u8>, corner: usize, changes: &[u32]) {
    let Some(last) = changes.iter().rposition(|&change| change != 0) else { return };
    out.uint(corner as u64);
    out.uint(last as u64 + 1);
    for run in changes[..=last].chunk_by(|a, b| a | b == 0) {
        out.uint(run[0].into());
        if run[0] == 0 {
            out.uint(run.len() as u64);
        }
    }
}
