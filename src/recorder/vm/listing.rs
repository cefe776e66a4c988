//! The list of the heap's pages, and the rules for when it may be made and trusted.
//!
//! Pages leave the heap, and may be unmapped, in a sweep and in `Process.warmup`. So a list is safe
//! to read only while no sweep has ended and no page has been freed since it was made.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use super::api::{self, PageWalk};
use super::page::{Extent, HeapPage};
use super::stats::Counter;
use super::{Vm, values};
use crate::scan::PageSource;
use crate::wire::kinds::Type;

/// What tells whether the heap's pages have changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The last cycle whose sweep has ended.
    swept: u64,
    freed: u64,
    pages: u64,
}

impl Stamp {
    pub fn now(vm: &Vm, swept: u64) -> Stamp {
        Stamp { swept, freed: vm.keys.counter(Counter::FreedPages), pages: vm.keys.counter(Counter::EdenPages) }
    }
}

/// How a list compares with the heap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// It lacks this many new pages.
    Short(u64),
    /// It may name unmapped memory.
    Unsafe,
}

/// Asks the VM for its pages.
///
/// # Safety
/// The recorder must not be locked: unless `walk` is the one without set-up, this finishes any cycle
/// under way, which enters the hooks. For the same reason it aborts the process in the START of a
/// major cycle, and in an ENTER within a cycle.
pub unsafe fn list(walk: PageWalk, capacity: usize) -> Vec<Extent> {
    extern "C" fn visit(start: usize, end: usize, stride: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the vector below, which nothing else uses meanwhile.
        unsafe { &mut *data.cast::<Vec<Extent>>() }.push(Extent { start, end, stride });
        0
    }
    // If its own allocation fails the VM jumps out through this frame, so nothing here may need dropping.
    let mut extents = ManuallyDrop::new(Vec::<Extent>::with_capacity(capacity));
    // SAFETY: the caller's promise.
    unsafe { walk(visit, (&raw mut extents).cast()) };
    ManuallyDrop::into_inner(extents)
}

#[derive(Default)]
pub struct Listing {
    stamp: Option<Stamp>,
    /// In the VM's order.
    extents: Vec<Extent>,
    /// In address order; made from `extents` when it is next needed.
    pages: Option<Vec<HeapPage>>,
}

impl Listing {
    pub fn fit(&self, now: Stamp) -> Fit {
        match self.stamp {
            Some(then) if then == now => Fit::Exact,
            Some(then) if (then.swept, then.freed) == (now.swept, now.freed) && then.pages < now.pages => {
                Fit::Short(now.pages - then.pages)
            }
            _ => Fit::Unsafe,
        }
    }

    pub fn len(&self) -> usize {
        self.extents.len()
    }

    pub fn replace(&mut self, extents: Vec<Extent>, stamp: Stamp) {
        // A page that was freed may have come back at its old address with another `struct heap_page`.
        if self.stamp.is_none_or(|then| then.freed != stamp.freed) || self.extents != extents {
            (self.extents, self.pages) = (extents, None);
        }
        self.stamp = Some(stamp);
    }

    /// The pages, if they are safe to read `now`. They must be used before the VM goes on.
    pub fn pages(&mut self, vm: &'static Vm, now: Stamp) -> Option<Pages<'_>> {
        let fit = self.fit(now);
        if fit == Fit::Unsafe {
            return None;
        }
        let pages = self.pages.get_or_insert_with(|| {
            assert!(self.extents.iter().all(|extent| extent.fits(&vm.layout)), "a heap page has an unknown shape");
            // SAFETY: they fit, and this method hands them out only while the stamp shows them mapped.
            let mut pages: Vec<_> =
                self.extents.iter().map(|&extent| unsafe { HeapPage::new(&vm.layout, extent) }).collect();
            pages.sort_unstable_by_key(|page| page.shape().address);
            pages
        });
        Some(Pages { all: pages, partial: fit != Fit::Exact })
    }

    /// While a compaction updates references: the page of an object that this cycle marked. Such a
    /// page is still mapped, whatever else the sweep has done.
    pub fn marked_page(&self, address: u64) -> Option<&HeapPage> {
        let pages = self.pages.as_ref()?;
        pages.binary_search_by_key(&address, |page| page.shape().address).ok().map(|index| &pages[index])
    }
}

/// The heap's pages at one moment, in address order.
#[derive(Clone, Copy)]
pub struct Pages<'a> {
    pub all: &'a [HeapPage],
    /// The newest are missing.
    pub partial: bool,
}

impl Pages<'_> {
    /// The real class and its name, for the class word of an object in these pages. `None` if the
    /// word names no class, as when another Ractor is in the middle of allocating that object.
    pub fn class(&self, word: api::Value) -> Option<api::Value> {
        let page = self.all.partition_point(|page| page.shape().address <= word as u64).checked_sub(1);
        let listed = page.is_some_and(|page| self.all[page].shape().slot_at(word as u64).is_some());
        // SAFETY: the word is a listed slot. A list is partial only in START, where every Ractor has
        // stopped and so every class word is good. `rb_class_real` only follows superclass pointers.
        unsafe {
            let is_class = |value| values::type_of(value) == Type::CLASS;
            ((listed || self.partial) && is_class(word))
                .then(|| api::rb_class_real(word))
                .filter(|&real| is_class(real))
        }
    }
}
