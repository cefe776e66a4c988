//! Proves the page layout, which is private to the VM, before any of it is relied on.

use std::ffi::CStr;

use super::Vm;
use super::access::{Jumps, SafePoint};
use super::api::{self, Optional, Raw};
use super::layout::{Bitmap, Layout};
use super::page::{self, HeapPage, PageSource};
use super::page_list::Pages;
use super::stats::Counter;
use crate::wire::bits::{self, MAX_WORDS};
use crate::wire::kinds::Type;
use crate::wire::pages::Flag;

/// How far into a `struct heap_page` its first bitmap may start, in words.
const SEARCHED_WORDS: usize = 16;

pub(super) fn failed(reason: &str) -> String {
    format!("this Ruby's heap is not laid out as heapreel expects ({reason}), as in a debug build")
}

/// Finds the bitmaps without a collection: exactly one bit must flip when a new Array stops being
/// write-barrier protected. Gives the completed layout and that Array.
pub(super) fn find_bitmaps(
    safe_point: &mut SafePoint,
    mut layout: Layout,
    optional: &Optional,
) -> Jumps<Result<(Layout, Raw), String>> {
    // SAFETY: the function gives a static C string.
    let collector = optional.active_gc_name.map(|name| unsafe { CStr::from_ptr(name()) });
    if let Some(name) = collector.filter(|&name| name != c"default") {
        return Ok(Err(format!("this Ruby runs the {} collector, which has no heap pages", name.to_string_lossy())));
    }
    // During a marking the Array could become old, and more of its bits would flip.
    let _off = safe_point.turn_collector_off()?;
    // SAFETY: Ruby may allocate here. Registering the Array also pins it.
    let canary = safe_point.protect(|| unsafe {
        let canary = api::rb_obj_hide(api::rb_ary_new());
        api::rb_gc_register_mark_object(canary);
        canary
    })?;
    let extents = safe_point.list_extents(0)?;
    let listed = extents.iter().any(|extent| (extent.start..extent.end).contains(&canary));
    if !listed || !extents.iter().all(|extent| extent.fits(&layout)) {
        return Ok(Err(failed("its pages or slots have other sizes")));
    }

    let bit = layout.bit(canary);
    // SAFETY: the pages have the expected size and alignment, so this one starts with a pointer to its
    // `struct heap_page`. That holds at least five bitmaps, which is more than is read here.
    let (before, after) = unsafe {
        let meta = page::meta_of(&layout, canary) as *const u64;
        let read = || {
            (0..SEARCHED_WORDS + layout.bitmap_words()).map(|word| meta.add(word).read_volatile()).collect::<Vec<_>>()
        };
        let before = read();
        api::rb_gc_writebarrier_unprotect(canary);
        (before, read())
    };
    let flipped: Vec<u64> = before.iter().zip(&after).map(|(before, after)| before ^ after).collect();
    Ok(match bits::ones(&flipped).collect::<Vec<_>>()[..] {
        [found] if found > bit && (found - bit).is_multiple_of(64) && bits::get(&after, found) => {
            layout.first_bitmap = (found - bit) / 8;
            Ok((layout, canary))
        }
        _ => Err(failed("its bitmaps were not found")),
    })
}

/// At an `end_mark`: the mark and old bits must agree with the slots and with the VM's own counters.
pub fn check_marking(pages: Pages) -> Result<(), String> {
    let (vm, mut marked_slots, mut old_objects) = (pages.still.vm, 0, 0);
    for page in pages.all {
        let mut sets = [[0; MAX_WORDS]; 3];
        let words = page.shape().words();
        for (set, flag) in sets.iter_mut().zip([Flag::Marked, Flag::Old, Flag::Shady]) {
            page.flag(flag, &mut set[..words]);
        }
        let [marked, uncollectible, unprotected] = &sets;
        if bits::ones(marked).any(|slot| slot >= page.shape().slots as usize || page.head(slot).ty() == Type::NONE) {
            return Err(failed("a free slot is marked"));
        }
        for word in 0..words {
            if uncollectible[word] & !marked[word] != 0 {
                return Err(failed("an old object is not marked"));
            }
            marked_slots += u64::from(marked[word].count_ones());
            old_objects += u64::from((uncollectible[word] & !unprotected[word]).count_ones());
        }
    }
    let agrees =
        old_objects == vm.stats.counter(Counter::OldObjects) && marked_slots >= vm.stats.counter(Counter::MarkedSlots);
    if agrees && vm.canary_is(Bitmap::Marked) { Ok(()) } else { Err(failed("its bitmaps disagree with GC.stat")) }
}

/// At the `end_mark` of a major cycle: whether it will compact. Only then does the VM pin objects,
/// and the canary is among them. This also proves the pinned bitmap, which must lie within the marks.
pub fn is_compacting(pages: Pages) -> bool {
    let pins_are_marked = |page: &HeapPage| {
        let (mut pinned, mut marked, words) = ([0; MAX_WORDS], [0; MAX_WORDS], page.shape().words());
        page.flag(Flag::Pinned, &mut pinned[..words]);
        page.flag(Flag::Marked, &mut marked[..words]);
        pinned.iter().zip(&marked).all(|(pinned, marked)| pinned & !marked == 0)
    };
    pages.still.vm.canary_is(Bitmap::Pinned) && pages.all.iter().all(pins_are_marked)
}

impl Vm {
    fn canary_is(&self, bitmap: Bitmap) -> bool {
        // SAFETY: the canary is rooted and pinned.
        unsafe { page::has_bit(&self.layout, bitmap, self.canary) }
    }
}
