//! `GC.enable_profiling`: what each cycle took and freed.

use crate::scan::PageSource;
use crate::state::{Scene, Sink};
use crate::vm::layout::Bitmap;
use crate::wire::bits;
use crate::wire::event::{EventKind, Pause};
use crate::wire::kinds::Type;

/// Times are those of [`crate::os::now`], and bytes are those of slots.
#[derive(Default)]
pub struct Collection {
    cycle: u64,
    /// How many of its three events have been seen.
    events: u8,
    pub start: u64,
    pub stop: u64,
    /// Its pauses, without the recorder's part.
    pub duration: u64,
    pub major: bool,
    pub objects_freed: u64,
    pub objects_left: u64,
    pub bytes_freed: u64,
    pub bytes_left: u64,
}

pub struct Collections {
    /// `GC.count` when profiling began.
    pub since: u64,
    cycles: Vec<Collection>,
}

impl Collections {
    pub fn new(since: u64) -> Collections {
        Collections { since, cycles: Vec::new() }
    }

    /// The cycles that were seen whole.
    pub fn whole(&self) -> impl Iterator<Item = &Collection> {
        self.cycles.iter().filter(|collection| collection.events == 3)
    }
}

impl Collection {
    /// At `end_mark`: what is in use and unmarked is what the sweep will free.
    fn count(&mut self, scene: &Scene) {
        let mut marked = [0; bits::MAX_WORDS];
        for page in scene.pages.all {
            let shape = page.shape();
            let marked = &mut marked[..shape.words()];
            page.bitmap(Bitmap::Marked, marked);
            let in_use = |&slot: &usize| !matches!(Type(page.head(slot).0 as u8 & 31), Type::NONE | Type::ZOMBIE);
            let freed =
                (0..shape.slots as usize).filter(|&slot| !bits::get(marked, slot)).filter(in_use).count() as u64;
            let left = bits::count(marked) as u64;
            self.objects_freed += freed;
            self.objects_left += left;
            self.bytes_freed += freed * u64::from(shape.slot_size);
            self.bytes_left += left * u64::from(shape.slot_size);
        }
    }
}

impl Sink for Collections {
    fn stands_alone(&self) -> bool {
        true
    }

    fn event(&mut self, scene: &mut Scene) {
        let event = scene.event;
        if event.kind == EventKind::Start {
            self.cycles.push(Collection { cycle: event.cycle, start: event.time, ..Collection::default() });
        }
        if let Some(collection) = self.cycles.last_mut().filter(|last| last.cycle == event.cycle) {
            collection.events += 1;
            (collection.stop, collection.major) = (event.time, event.major);
            if event.kind == EventKind::EndMark {
                collection.count(scene);
            }
        }
    }

    fn pause(&mut self, pause: &Pause) {
        if let Some(collection) = self.cycles.last_mut().filter(|last| last.cycle == pause.cycle) {
            collection.start = collection.start.min(pause.start);
            collection.stop = pause.start + pause.length;
            collection.duration += pause.length.saturating_sub(pause.own);
        }
    }
}
