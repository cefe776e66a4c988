//! Keeps where objects were allocated until an event shows those objects.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::reel::wire::bytes::Cursor;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::sites::{Allocations, WholeStackRecord};
use crate::replay::{Heap, Moment, PROGRESS_STEPS, Page, Reel, Set, SiteId, WholeStack};

/// Each entry begins with its object's address.
#[derive(Default)]
pub struct PendingSites {
    allocations: Vec<(u64, SiteId)>,
    whole_stacks: Vec<(u64, WholeStack)>,
}

impl PendingSites {
    pub fn add_allocations(&mut self, reel: &Reel, payload: Cursor) -> Result<()> {
        for allocation in Allocations::decode(payload) {
            let (address, stack) = allocation?;
            self.allocations.extend(reel.sites.resolve(stack).map(|site| (address, site)));
        }
        Ok(())
    }

    pub fn add_whole_stacks(&mut self, reel: &Reel, payload: Cursor) -> Result<()> {
        for record in payload.each(WholeStackRecord::decode) {
            let WholeStackRecord { address, stack, weight } = record?;
            let whole = reel.sites.resolve(stack).map(|stack| WholeStack { stack, weight, position: 1.0 });
            self.whole_stacks.extend(whole.map(|whole| (address, whole)));
        }
        Ok(())
    }

    /// Gives them to the objects of the event at `moment`. If that is `partial`, those on pages that it lacks wait.
    pub fn attach(&mut self, reel: &Reel, heap: &mut Heap, before: Moment, moment: Moment, partial: bool) {
        self.place_whole_stacks(reel, heap);
        self.attach_sites(reel, heap, before, moment, partial);
        self.attach_whole_stacks(heap, partial);
    }

    fn attach_sites(&mut self, reel: &Reel, heap: &mut Heap, before: Moment, moment: Moment, partial: bool) {
        // Only objects born since the last event get a site: after a gap, a site that was noted before it
        // may belong to an object that has died. The first dump is the exception, as it has the sites of all.
        let new = if moment.fresh && moment.kind == EventKind::Dump { Set::Objects } else { Set::Born };
        let (first, before) = (reel.moments[0].allocated, before.allocated);
        let step = reel.last().allocated.saturating_sub(first).max(1) as f64 / PROGRESS_STEPS as f64;
        let each = moment.allocated.saturating_sub(before) as f64 / self.allocations.len() as f64 / step;
        let end = moment.allocated.saturating_sub(first) as f64 / step;
        let progress = |later: usize| ((end - each * (later as f64 + 0.5)) as usize).min(PROGRESS_STEPS - 1) as u8;
        let mut rest = self.allocations.as_slice();
        let mut unlisted = Vec::new();
        while let Some(&first) = rest.first() {
            let Some((page, _)) = heap.slot_at_mut(first.0) else {
                unlisted.extend(partial.then_some(first));
                rest = &rest[1..];
                continue;
            };
            while let Some((&(address, site), later)) = rest.split_first()
                && let Some(index) = page.shape.slot_at(address)
            {
                if page.slot(index).is(new) {
                    page.set_site(index, Some((site, progress(later.len()))));
                }
                rest = later;
            }
        }
        self.allocations.clear();
        self.allocations.append(&mut unlisted);
    }

    /// Finds the position of each whole stack among the allocations. Both are in order of time.
    fn place_whole_stacks(&mut self, reel: &Reel, heap: &Heap) {
        if self.whole_stacks.is_empty() {
            return;
        }
        let (mut counts, mut found, mut page) = (FxHashMap::default(), Vec::new(), None::<&Page>);
        for &(address, site) in &self.allocations {
            let nearby = page.and_then(|page| Some(page.slot(page.shape.slot_at(address)?)));
            let slot = nearby.or_else(|| heap.slot_at(address));
            page = slot.map(|slot| slot.page);
            let key = (site, slot.map(|slot| reel.kinds.kind(slot.kind()).class));
            let count = counts.entry(key).or_insert(0u32);
            *count += 1;
            if self.whole_stacks.get(found.len()).is_some_and(|whole| whole.0 == address) {
                found.push((key, *count));
            }
        }
        for ((_, whole), (key, count)) in self.whole_stacks.iter_mut().zip(found) {
            whole.position = count as f32 / counts[&key] as f32;
        }
    }

    /// By the same rule as sites.
    fn attach_whole_stacks(&mut self, heap: &mut Heap, partial: bool) {
        self.whole_stacks.retain(|&(address, whole)| {
            let Some((page, index)) = heap.slot_at_mut(address) else { return partial };
            if page.slot(index).is(Set::Born) {
                page.whole_stacks.insert(index, whole);
            }
            false
        });
    }
}
