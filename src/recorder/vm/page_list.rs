//! The list of the heap's pages, and the rules for when it may be made and trusted.
//!
//! Pages leave the heap, and may be unmapped, in a sweep and in `Process.warmup`. So a list is safe
//! to read only while no sweep has ended and no page has been freed since it was made.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ops::Range;

use super::Vm;
use super::access::{Jumps, SafePoint, Still};
use super::api::{self, PageWalk, Raw};
use super::layout::{BASE_SLOT, Bitmap, LARGEST_SLOT};
use super::object::{KindKey, Object};
use super::page::{self, Extent, HeapPage, PageSource};
use super::stats::{self, Counter};
use crate::os::collections::List;
use crate::os::memory;
use crate::os::peek::Peek;

/// What tells whether the heap's pages have changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The last cycle whose sweep has ended.
    swept: u64,
    freed: u64,
    pages: u64,
}

impl Stamp {
    pub(super) fn now(vm: &Vm, is_in_cycle: bool) -> Stamp {
        let swept = stats::cycle() - u64::from(is_in_cycle);
        Stamp { swept, freed: vm.stats.counter(Counter::FreedPages), pages: vm.stats.counter(Counter::EdenPages) }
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

/// The pages as the VM has just listed them.
pub struct Listed {
    extents: List<Extent>,
    pub stamp: Stamp,
}

/// Gathers what the VM lists. The VM may jump out of its walk, so this is not dropped unless the walk returns.
struct Gathered {
    extents: ManuallyDrop<List<Extent>>,
    is_whole: bool,
}

impl Gathered {
    fn new(pages: u64) -> Gathered {
        let extents = List::with_capacity(pages as usize + 64);
        // The VM allocates a word for each page as it begins, and raises NoMemoryError in the program if it
        // cannot. Trying that first makes it the recorder that runs out.
        std::hint::black_box(List::<usize>::with_capacity(pages as usize + 64));
        Gathered { extents: ManuallyDrop::new(extents), is_whole: true }
    }

    unsafe fn walk(&mut self, walk: PageWalk) {
        extern "C" fn visit(start: usize, end: usize, stride: usize, data: usize) -> c_int {
            // SAFETY: `data` is `self` below, which nothing else uses meanwhile.
            let gathered = unsafe { &mut *(data as *mut Gathered) };
            gathered.is_whole &= gathered.extents.try_push(Extent { start, end, stride });
            0
        }
        // SAFETY: the caller's promise that the walk is allowed now.
        unsafe { walk(visit, &raw mut *self as usize) }
    }

    fn finish(self) -> List<Extent> {
        let extents = ManuallyDrop::into_inner(self.extents);
        if self.is_whole { extents } else { memory::unwind() }
    }
}

impl Listed {
    /// Inside the GC hook.
    ///
    /// # Safety
    /// Unless `walk` is the one without set-up, it first finishes any cycle under way. That aborts the process
    /// in the START of a major cycle, and in an ENTER within a cycle.
    pub(super) unsafe fn in_hook(walk: PageWalk, stamp: Stamp) -> Listed {
        let mut gathered = Gathered::new(stamp.pages);
        // SAFETY: the caller's promise.
        unsafe { gathered.walk(walk) };
        Listed { extents: gathered.finish(), stamp }
    }
}

impl SafePoint {
    pub(super) fn list_extents(&mut self, pages: u64) -> Jumps<List<Extent>> {
        let mut gathered = Gathered::new(pages);
        // SAFETY: this is no hook, and the recorder is not locked.
        let walked = self.protect(|| unsafe { gathered.walk(api::rb_objspace_each_objects) });
        walked.and(Ok(gathered.finish()))
    }

    /// Finishes the cycle under way, which enters the hooks, and lists the pages. No other Ractor can collect
    /// before this thread calls the VM again.
    pub fn list_pages(&mut self, vm: &Vm) -> Jumps<Listed> {
        let extents = self.list_extents(vm.stats.counter(Counter::EdenPages))?;
        Ok(Listed { extents, stamp: Stamp::now(vm, false) })
    }
}

#[derive(Default)]
pub struct PageList {
    stamp: Option<Stamp>,
    /// In the VM's order.
    extents: List<Extent>,
    /// In address order; made from `extents` when it is next needed.
    pages: Option<List<HeapPage>>,
}

impl PageList {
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

    pub fn replace(&mut self, Listed { extents, stamp }: Listed) {
        // A page that was freed may have come back at its old address with another `struct heap_page`.
        if self.stamp.is_none_or(|then| then.freed != stamp.freed) || self.extents != extents {
            (self.extents, self.pages) = (extents, None);
        }
        self.stamp = Some(stamp);
    }

    /// The pages, if they are safe to read `now`.
    pub fn pages<'a>(&'a mut self, still: Still<'a>, now: Stamp) -> Option<Pages<'a>> {
        let (fit, layout) = (self.fit(now), &still.vm.layout);
        if fit == Fit::Unsafe {
            return None;
        }
        let pages = self.pages.get_or_insert_with(|| {
            assert!(self.extents.iter().all(|extent| extent.fits(layout)), "a heap page has an unknown shape");
            // SAFETY: they fit, and are handed out only while the stamp shows them mapped.
            let mut pages: List<_> =
                self.extents.iter().map(|&extent| unsafe { HeapPage::new(layout, extent) }).collect();
            pages.sort_unstable_by_key(|page| page.shape().address);
            pages
        });
        Some(Pages { all: pages, partial: fit != Fit::Exact, still })
    }

    /// `None` unless the list is that of this cycle's `end_mark`.
    pub fn relocation<'a>(&'a self, compaction: &Compaction<'a>) -> Option<Relocation<'a>> {
        let is_current = self.stamp?.swept + 1 == stats::cycle();
        Some(Relocation { pages: self.pages.as_ref().filter(|_| is_current)?, _still: compaction.still })
    }
}

/// Whether an address is that of a slot in `pages`, which are in address order.
#[inline]
fn is_listed(pages: &[HeapPage], address: u64) -> bool {
    let page = pages.partition_point(|page| page.shape().address <= address).checked_sub(1);
    page.is_some_and(|page| pages[page].shape().slot_at(address).is_some())
}

/// The heap's pages at one moment, in address order.
#[derive(Clone, Copy)]
pub struct Pages<'a> {
    pub all: &'a [HeapPage],
    /// The newest are missing.
    pub partial: bool,
    pub still: Still<'a>,
}

/// What the marking that has just ended has decided of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Dead,
    Young,
    /// Only a major cycle can free it.
    Old,
}

impl<'a> Pages<'a> {
    /// The object at an address that was remembered, if a listed slot is there and holds one.
    #[inline]
    pub fn object_at(&self, address: u64) -> Option<Object<'a>> {
        // SAFETY: it is a slot of a mapped page.
        is_listed(self.all, address).then(|| unsafe { Object::new(self.still, address as Raw) })?
    }

    /// The memory of each listed page, its header included.
    pub fn extents(&self) -> impl Iterator<Item = Range<usize>> {
        let size = self.still.vm.layout.page_size;
        self.all
            .iter()
            .map(move |page| page.shape().address as usize & !(size - 1))
            .map(move |start| start..start + size)
    }

    /// How many pages the heap has beyond those listed. They are empty.
    pub fn unlisted(&self) -> u64 {
        self.still.vm.stats.named("heap_allocated_pages").unwrap_or(0).saturating_sub(self.all.len() as u64)
    }

    /// Whether a heap page begins at an address that may be wild: its first word then points to a `struct heap_page`,
    /// which begins with the size of its slots, 0 once it is empty, and soon points back into the page.
    pub fn is_page(&self, address: usize, peek: &mut Peek) -> bool {
        let Some(meta) = peek.word(address).filter(|&meta| meta != 0).and_then(|meta| peek.words::<8>(meta)) else {
            return false;
        };
        let points_back = |word: &usize| (address..address + 2 * LARGEST_SLOT).contains(word);
        (meta[0] as u16 as usize).is_multiple_of(BASE_SLOT) && meta.iter().any(points_back)
    }

    /// The real class for the key of a slot in these pages. `None` if its word names no class, as when
    /// another Ractor is in the middle of allocating that object.
    pub fn class_of(&self, key: KindKey) -> Option<Object<'a>> {
        let class = match self.partial {
            // SAFETY: a list is partial only in START, where every Ractor has stopped, so every class word is good.
            true => unsafe { Object::new(self.still, key.class()? as Raw) },
            false => self.object_at(key.class()?),
        };
        class?.real_class()
    }

    /// At `end_mark`. After a gap a major cycle may not have been recognised, so the VM's hint counts too.
    pub fn old_can_die(&self, is_major: bool) -> bool {
        is_major || self.still.vm.stats.may_be_major()
    }

    /// It has a meaning only at `end_mark`.
    #[inline]
    pub fn fate(&self, address: u64) -> Fate {
        // SAFETY: it is asked only for a slot of a mapped page.
        let has = |bitmap| unsafe { page::has_bit(&self.still.vm.layout, bitmap, address as Raw) };
        match is_listed(self.all, address) && has(Bitmap::Marked) {
            true if has(Bitmap::Uncollectible) => Fate::Old,
            true => Fate::Young,
            false => Fate::Dead,
        }
    }
}

/// Proves that a compaction is updating references: it has moved its objects, and not yet freed their old slots.
pub struct Compaction<'a> {
    pub still: Still<'a>,
    pub(super) _private: (),
}

/// Tells where a compaction has put the objects that its marking kept.
pub struct Relocation<'a> {
    pages: &'a [HeapPage],
    _still: Still<'a>,
}

impl Relocation<'_> {
    /// `address` must be that of an object that this cycle has marked.
    #[inline]
    pub fn new_address(&self, address: u64) -> u64 {
        debug_assert!(is_listed(self.pages, address));
        // SAFETY: the page of a marked object is still mapped, and its slot holds it or a forwarding address.
        unsafe { api::rb_gc_location(address as Raw) as u64 }
    }
}
