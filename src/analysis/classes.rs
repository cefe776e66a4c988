//! What each class allocated, promoted and kept.

use std::cmp::Reverse;

use serde::Serialize;

use super::census::Census;
use super::histogram::Histogram;
use super::share;
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, ClassId, Heap, Kinds, Reel, Set, Slot};

#[derive(Debug, Default, Serialize)]
pub struct Slots {
    pub used: u64,
    /// `None`, like `total`, for a dump of only some objects.
    pub free: Option<u64>,
    pub total: Option<u64>,
}

impl Slots {
    pub(super) fn of(heap: &Heap) -> Slots {
        let used = heap.count(Set::Objects) + heap.count(Set::Zombie);
        let total = (heap.event.kind != EventKind::Dump || !heap.event.partial).then(|| heap.slots());
        Slots { used, free: total.map(|total| total.saturating_sub(used)), total }
    }
}

#[derive(Debug, Serialize)]
pub struct ClassRow {
    #[serde(skip)]
    pub id: ClassId,
    pub name: String,
    pub allocated: u64,
    /// Of all allocated objects, from 0 to 1.
    pub share: f64,
    /// Slot bytes, like `live_bytes`.
    pub allocated_bytes: u64,
    pub live: Option<u64>,
    pub live_bytes: Option<u64>,
    /// Of the live objects, with what they hold outside their slots; `None` without a reference graph.
    pub real_bytes: Option<u64>,
    pub promoted: u64,
    /// The median number of cycles that its objects survived. `None` if most outlived the reel.
    pub lifetime: Option<u64>,
}

#[derive(Clone, Default)]
struct ClassCounts {
    allocated: u64,
    bytes: u64,
    promoted: u64,
    /// Born after the last marking, which leaves their lifetimes open.
    after_last_marking: u64,
    lifetimes: Histogram<4>,
}

pub(super) struct Pass<'a> {
    kinds: &'a Kinds,
    last_marking: usize,
    by_class: Vec<ClassCounts>,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        Pass {
            kinds: &reel.kinds,
            last_marking: reel.moments.iter().rposition(|moment| moment.kind == EventKind::EndMark).unwrap_or(0),
            by_class: vec![ClassCounts::default(); reel.kinds.classes.len()],
        }
    }

    #[inline]
    fn counts(&mut self, slot: Slot) -> &mut ClassCounts {
        &mut self.by_class[self.kinds.kind(slot.kind()).class.0 as usize]
    }

    pub fn observe(&mut self, heap: &Heap) {
        let after_last_marking = u64::from(heap.index > self.last_marking);
        for page in heap.pages().filter(|page| page.changed) {
            for slot in page.slots_in(Set::Born) {
                let counts = self.counts(slot);
                counts.allocated += 1;
                counts.bytes += u64::from(page.shape.slot_size);
                counts.after_last_marking += after_last_marking;
            }
            page.slots_in(Set::Promoted).for_each(|slot| self.counts(slot).promoted += 1);
            for slot in page.slots_in(Set::Garbage) {
                if let Birth::Cycle(born) = slot.birth() {
                    self.counts(slot).lifetimes.add(heap.event.cycle.saturating_sub(u64::from(born) + 1));
                }
            }
        }
    }

    /// The rows, those that allocated most first.
    pub fn finish(self, census: Option<&Census>) -> Vec<ClassRow> {
        let total = self.by_class.iter().map(|counts| counts.allocated).sum();
        let row = |(index, counts): (usize, &ClassCounts)| {
            let id = ClassId(index as u32);
            let alive = census.map(|census| census.of(id));
            ClassRow {
                id,
                name: self.kinds.class(id).name.clone(),
                allocated: counts.allocated,
                share: share(counts.allocated, total),
                allocated_bytes: counts.bytes,
                live: alive.map(|alive| alive.objects),
                live_bytes: alive.map(|alive| alive.bytes),
                real_bytes: None,
                promoted: counts.promoted,
                lifetime: counts.lifetimes.nth((counts.allocated - counts.after_last_marking).div_ceil(2)),
            }
        };
        let seen = |row: &ClassRow| row.allocated + row.promoted + row.live.unwrap_or(0) > 0;
        let mut rows: Vec<ClassRow> = self.by_class.iter().enumerate().map(row).filter(seen).collect();
        rows.sort_by_cached_key(|row| (Reverse((row.allocated, row.live)), row.name.clone()));
        rows
    }
}
