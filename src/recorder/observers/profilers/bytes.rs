//! `MemoryProfiler`: the bytes that each method allocates.

use super::Attribution;
use crate::heap::name::Name;
use crate::heap::tables::Epoch;
use crate::observe::{Allocation, HeapEvent, Observer, Wants};
use crate::os::collections::{List, Table};
use crate::vm::Vm;
use crate::vm::hook_events::event;
use crate::vm::page_list::{Fate, Pages, Relocation};
use crate::wire::event::EventKind;

/// An object that may own memory outside its slot. That is measured when it dies, or at the end.
#[derive(Clone, Copy)]
struct Followed {
    address: u64,
    /// Its method's index in `bytes`.
    method: u32,
    slot_size: u32,
}

pub struct ByteProfiler {
    attribution: Attribution,
    methods: Table<Name, u32>,
    pub bytes: List<(Name, u64)>,
    /// The most that any GC event has seen.
    pub rss_peak: u64,
    /// That of the two lists.
    epoch: Epoch,
    young: List<Followed>,
    old: List<Followed>,
    /// How many were dropped from the lists unmeasured.
    lost: u64,
}

impl ByteProfiler {
    pub fn new(vm: &Vm) -> ByteProfiler {
        let (methods, bytes, rss_peak, epoch, young, old, lost) = Default::default();
        ByteProfiler { attribution: Attribution::new(vm), methods, bytes, rss_peak, epoch, young, old, lost }
    }

    /// Between cycles: measures the objects that are left, and gives the number of those whose bytes are not
    /// all counted.
    pub fn finish(&mut self, pages: Pages, epoch: Epoch) -> u64 {
        self.enter(epoch);
        for followed in std::mem::take(&mut self.young).into_iter().chain(std::mem::take(&mut self.old)) {
            self.measure(pages, followed);
        }
        self.lost + self.attribution.missed(pages.still.vm)
    }

    #[inline]
    fn enter(&mut self, epoch: Epoch) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.lost += (std::mem::take(&mut self.young).len() + std::mem::take(&mut self.old).len()) as u64;
        }
    }

    fn measure(&mut self, pages: Pages, followed: Followed) {
        let size = pages.object_at(followed.address).and_then(|object| object.plain_size()).unwrap_or(0);
        self.bytes[followed.method as usize].1 += size.saturating_sub(followed.slot_size as usize) as u64;
    }
}

impl Observer for ByteProfiler {
    fn wants(&self) -> Wants {
        Wants::HEAP.and(Wants::events(event::NEWOBJ))
    }

    fn allocation(&mut self, allocation: &mut Allocation, _: &mut ()) -> u64 {
        let object = allocation.object;
        self.enter(allocation.tables.epoch());
        if let Some(name) = self.attribution.charge(allocation.tables.stacks.maker(object.still)) {
            let method = self.methods.get(name).copied().unwrap_or_else(|| {
                self.bytes.push((name.clone(), 0));
                *self.methods.entry(name.clone()).or_insert(self.bytes.len() as u32 - 1)
            });
            let slot_size = object.slot_size() as u32;
            self.bytes[method as usize].1 += u64::from(slot_size);
            if object.is_plain() {
                self.young.push(Followed { address: object.address(), method, slot_size });
            }
        }
        allocation.number + 1
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, _: &mut ()) {
        self.rss_peak = self.rss_peak.max(heap.event.rss);
        if heap.event.kind != EventKind::EndMark {
            return;
        }
        self.enter(heap.tables.epoch());
        let mut due = std::mem::take(&mut self.young);
        if heap.pages.old_can_die(heap.event.major) {
            due.extend(std::mem::take(&mut self.old));
        }
        due.retain(|&mut followed| {
            let fate = heap.pages.fate(followed.address);
            match fate {
                Fate::Dead => self.measure(heap.pages, followed),
                Fate::Old => self.old.push(followed),
                Fate::Young => {}
            }
            fate == Fate::Young
        });
        self.young = due;
    }

    fn compaction(&mut self, relocation: &Relocation, _: &mut ()) {
        for followed in self.young.iter_mut().chain(self.old.iter_mut()) {
            followed.address = relocation.new_address(followed.address);
        }
    }
}
