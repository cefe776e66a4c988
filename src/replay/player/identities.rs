//! Numbers pages and objects, and recognizes those that the file shows as new after a move or a gap.

use std::collections::BTreeMap;

use anyhow::Result;

use super::sets::record_survivors;
use crate::reel::wire::bits;
use crate::reel::wire::bytes::Malformed;
use crate::reel::wire::event::Event;
use crate::reel::wire::pages::Shape;
use crate::replay::fate::FateTracker;
use crate::replay::page::Identity;
use crate::replay::{Fate, Heap, Moment, Page, PageId, Reel, Set};

#[derive(Default)]
pub struct Identities {
    next_page: u64,
    /// `None` in a replay that is not numbered.
    next_object: Option<u64>,
    /// While the heap is read afresh: the pages as they were.
    before_gap: BTreeMap<u64, Page>,
    /// Objects that have left their slots, by the address where they will arrive.
    moving: Vec<(u64, Identity)>,
}

impl Identities {
    pub fn number_objects(&mut self) {
        self.next_object = Some(0);
    }

    pub fn are_numbered(&self) -> bool {
        self.next_object.is_some()
    }

    /// Gives a new object the next number, if objects are numbered.
    #[inline]
    pub fn number(&mut self, page: &mut Page, index: usize) {
        if let Some(next) = &mut self.next_object {
            page.numbers[index] = *next;
            *next += 1;
        }
    }

    /// For a page that joins the heap. One that outlived a gap keeps its id.
    pub fn page_id(&mut self, shape: Shape) -> PageId {
        match self.before_gap.get(&shape.address) {
            Some(before) if before.shape == shape => before.id,
            _ => {
                self.next_page += 1;
                PageId(self.next_page - 1)
            }
        }
    }

    /// Empties the heap, which is about to be read afresh.
    pub fn begin_gap(&mut self, heap: &mut Heap) {
        self.before_gap.append(&mut heap.pages);
        heap.slots = 0;
    }

    /// After a gap the file shows every object as new. Only a major cycle frees or moves old objects, so
    /// if none ran in the gap, a slot with an old object before and after holds the same one.
    pub fn recognize_after_gap(&mut self, reel: &Reel, heap: &mut Heap, event: &Event, fate_tracker: &mut FateTracker) {
        let unchanged =
            |key| reel.header.stat_index(key).is_some_and(|at| event.stats.get(at) == heap.event.stats.get(at));
        let only_minor = unchanged("major_gc_count") && unchanged("compact_count");
        for (address, mut before) in std::mem::take(&mut self.before_gap) {
            match heap.pages.get_mut(&address).filter(|page| page.id == before.id) {
                None => heap.closed.push(before.id),
                Some(page) if only_minor => {
                    for word in 0..page.shape.words() {
                        let old = |page: &Page| page.set(Set::Old)[word] & page.set(Set::Objects)[word];
                        let kept = old(&before) & old(page);
                        for index in bits::ones_of(kept).map(|bit| word * 64 + bit) {
                            page.recognize(index, before.identity(index));
                        }
                        before.vacate(word, kept);
                    }
                }
                Some(_) => {}
            }
            record_survivors(fate_tracker, &before, Fate::Unknown);
        }
    }

    pub fn begin_move(&mut self, heap: &mut Heap, from: u64, to: u64) -> Result<()> {
        let found = heap.slot_at_mut(from).filter(|(page, index)| page.slot(*index).is(Set::Objects));
        let (page, index) = found.ok_or(Malformed("an object moves that does not exist"))?;
        self.moving.push((to, page.identity(index)));
        page.vacate(index / 64, 1 << (index % 64));
        Ok(())
    }

    pub fn finish_moves(&mut self, heap: &mut Heap, moment: Moment, fate_tracker: &mut FateTracker) {
        for (address, identity) in std::mem::take(&mut self.moving) {
            match heap.slot_at_mut(address).filter(|(page, index)| !moment.fresh && page.slot(*index).is(Set::Born)) {
                Some((page, index)) => {
                    page.recognize(index, identity);
                    bits::set(page.set_mut(Set::Moved), index, true);
                }
                None => fate_tracker.end(identity.note.unwrap_or(0), Fate::Unknown),
            }
        }
    }
}
