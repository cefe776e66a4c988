//! Keeps a frame for each picker, and repaints only the pages that changed.

use rustc_hash::FxHashSet;

use super::tiles::{TileId, TileMap};
use super::{Layout, MemoryLayout, Picture, Scheme};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::pages::MAX_SLOTS;
use crate::replay::{Heap, PageId};

pub struct Painter<'a> {
    layout: &'a Layout,
    memory_layout: &'a MemoryLayout,
    schemes: &'a [Scheme<'a>],
    /// One for each scheme, as last painted. One of the whole process shows the latest read of the ledger.
    pub frames: Vec<Picture>,
    /// Where each page of the heap last followed lies.
    pub tile_map: TileMap,
    /// The pages that changed since the last paint.
    stale: FxHashSet<PageId>,
    /// The tiles whose pages left the heap since then.
    vacated: FxHashSet<TileId>,
}

impl<'a> Painter<'a> {
    pub fn new(layout: &'a Layout, memory_layout: &'a MemoryLayout, schemes: &'a [Scheme<'a>]) -> Self {
        let blank = |scheme: &Scheme| {
            let blank = match scheme.picker.paints_memory() {
                true => Picture::blank(memory_layout.width, memory_layout.height),
                false => Picture::blank(layout.width, layout.height),
            };
            Picture { palette: scheme.legend.palette(), ..blank }
        };
        let frames = schemes.iter().map(blank).collect();
        let (tile_map, stale, vacated) = Default::default();
        Painter { layout, memory_layout, schemes, frames, tile_map, stale, vacated }
    }

    /// Must see every event of a replay, painted or not.
    pub fn follow(&mut self, heap: &Heap) {
        self.vacated.extend(self.tile_map.follow(heap));
        for page in &heap.closed {
            self.stale.remove(page);
        }
        // A dump may be partial where the one before was not, which changes what a free slot means.
        let mut all_changed = heap.event.kind == EventKind::Dump;
        if let Some(ledger) = heap.new_ledger() {
            // The whole process is painted at once, since only the heap of this event fits the read.
            for (scheme, frame) in self.schemes.iter().zip(&mut self.frames) {
                scheme.paint_memory(heap, ledger, self.memory_layout, &mut frame.pixels);
                all_changed |= scheme.picker.needs_reads() && !scheme.picker.paints_memory();
            }
        }
        self.stale.extend(heap.pages().filter(|page| page.changed || all_changed).map(|page| page.id));
    }

    /// The tiles that the next [`Painter::paint`] draws anew, some of them twice.
    pub fn pending(&self) -> impl Iterator<Item = TileId> {
        self.stale.iter().map(|&page| self.tile_map.of(page)).chain(self.vacated.iter().copied())
    }

    /// Brings the frames up to the heap last followed.
    pub fn paint(&mut self, heap: &Heap) {
        let Layout { width, tile_width, .. } = *self.layout;
        let mut inks = [0; MAX_SLOTS];
        let all = self.schemes.iter().zip(&mut self.frames);
        let mut of_slots: Vec<_> = all.filter(|(scheme, _)| !scheme.picker.paints_memory()).collect();
        for tile_id in self.vacated.drain() {
            let (corner, height) = self.layout.tile(tile_id);
            of_slots.iter_mut().for_each(|(_, frame)| frame.fill(corner, (tile_width, height), 0));
        }
        for page in heap.pages().filter(|page| self.stale.contains(&page.id)) {
            let ((x, y), _) = self.layout.tile(self.tile_map.of(page.id));
            for (scheme, frame) in &mut of_slots {
                scheme.paint(heap, page, &mut inks);
                for (row, inks) in inks[..page.shape.slots as usize].chunks(tile_width).enumerate() {
                    frame.pixels[(y + row) * width + x..][..inks.len()].copy_from_slice(inks);
                }
            }
        }
        self.stale.clear();
    }
}
