//! Keeps a frame for each picker, and repaints only the pages that changed.

use rustc_hash::FxHashSet;

use super::tiles::{TileId, TileMap};
use super::{Layout, Picture, Scheme};
use crate::reel::wire::event::EventKind;
use crate::reel::wire::pages::MAX_SLOTS;
use crate::replay::{Heap, PageId};

pub struct Painter<'a> {
    layout: &'a Layout,
    schemes: &'a [Scheme<'a>],
    /// One for each scheme, as last painted.
    pub frames: Vec<Picture>,
    /// Where each page of the heap last followed lies.
    pub tile_map: TileMap,
    /// The pages that changed since the last paint.
    stale: FxHashSet<PageId>,
    /// The tiles whose pages left the heap since then.
    vacated: FxHashSet<TileId>,
}

impl<'a> Painter<'a> {
    pub fn new(layout: &'a Layout, schemes: &'a [Scheme<'a>]) -> Self {
        let blank = |scheme: &Scheme| Picture {
            palette: scheme.legend.palette(),
            ..Picture::blank(layout.width, layout.height)
        };
        let frames = schemes.iter().map(blank).collect();
        let (tile_map, stale, vacated) = Default::default();
        Painter { layout, schemes, frames, tile_map, stale, vacated }
    }

    /// Must see every event of a replay, painted or not.
    pub fn follow(&mut self, heap: &Heap) {
        self.vacated.extend(self.tile_map.follow(heap));
        for page in &heap.closed {
            self.stale.remove(page);
        }
        // A dump may be partial where the one before was not, which changes what a free slot means.
        let is_dump = heap.event.kind == EventKind::Dump;
        self.stale.extend(heap.pages().filter(|page| page.changed || is_dump).map(|page| page.id));
    }

    /// The tiles that the next [`Painter::paint`] draws anew, some of them twice.
    pub fn pending(&self) -> impl Iterator<Item = TileId> {
        self.stale.iter().map(|&page| self.tile_map.of(page)).chain(self.vacated.iter().copied())
    }

    /// Brings the frames up to the heap last followed.
    pub fn paint(&mut self, heap: &Heap) {
        let Layout { width, tile_width, .. } = *self.layout;
        for tile_id in self.vacated.drain() {
            let (corner, height) = self.layout.tile(tile_id);
            self.frames.iter_mut().for_each(|frame| frame.fill(corner, (tile_width, height), 0));
        }
        let mut inks = [0; MAX_SLOTS];
        for page in heap.pages().filter(|page| self.stale.contains(&page.id)) {
            let ((x, y), _) = self.layout.tile(self.tile_map.of(page.id));
            for (scheme, frame) in self.schemes.iter().zip(&mut self.frames) {
                scheme.paint(heap, page, &mut inks);
                for (row, inks) in inks[..page.shape.slots as usize].chunks(tile_width).enumerate() {
                    frame.pixels[(y + row) * width + x..][..inks.len()].copy_from_slice(inks);
                }
            }
        }
        self.stale.clear();
    }
}
