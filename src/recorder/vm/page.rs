//! Reads one heap page: its slots and its bitmaps.

use super::api::Raw;
use super::layout::{BASE_SLOT, Bitmap, Layout};
use super::object::Head;
use crate::wire::bits;
use crate::wire::kinds::Type;
use crate::wire::pages::{Flag, Shape};

/// A page to read. A scan waits mostly for memory, so it announces what it will read next.
pub trait PageSource {
    type Head;

    fn shape(&self) -> Shape;
    /// What tells the kind of the slot's object.
    fn head(&self, slot: usize) -> Self::Head;
    /// The VM's bits, one a slot. For [`Flag::Old`] they include shady objects that are kept like old ones.
    fn flag(&self, flag: Flag, out: &mut [u64]);
    /// How many free slots the page says it has. The proof does not cover that, so it is only a hint.
    fn claimed_free(&self) -> u32;
    /// A hint that `head` will soon be asked for this slot.
    fn expect_head(&self, slot: usize);
    /// A hint that `flag` will soon be asked.
    fn expect_flags(&self);
}

/// A page as the VM lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extent {
    pub start: usize,
    pub end: usize,
    pub stride: usize,
}

impl Extent {
    /// Whether a page of this layout can look like this.
    pub fn fits(&self, layout: &Layout) -> bool {
        let (offset, widths) = (self.start % layout.page_size, self.stride / BASE_SLOT);
        let aligned = self.stride.is_multiple_of(BASE_SLOT) && matches!(widths, 1 | 2 | 4 | 8 | 16);
        let end = offset + self.end.saturating_sub(self.start);
        aligned
            && (8..=2 * self.stride).contains(&offset)
            && (layout.page_size - self.stride..=layout.page_size).contains(&end)
    }
}

/// A page that is mapped for as long as this value can be reached: see `vm::page_list`.
#[derive(Debug, Clone, Copy)]
pub struct HeapPage {
    shape: Shape,
    /// The address of its `struct heap_page`.
    meta: usize,
    layout: &'static Layout,
}

/// The address of the `struct heap_page` of the page around `address`.
///
/// # Safety
/// That page must be mapped.
pub(super) unsafe fn meta_of(layout: &Layout, address: usize) -> usize {
    // SAFETY: a page is aligned to its size, and its first word points to that struct.
    unsafe { *((address & !(layout.page_size - 1)) as *const usize) }
}

/// One bit of one object.
///
/// # Safety
/// `object` must be the address of a slot in a mapped page.
pub(super) unsafe fn has_bit(layout: &Layout, bitmap: Bitmap, object: Raw) -> bool {
    let bit = layout.bit(object);
    // SAFETY: the proof has found the bitmaps, and each has a bit for every slot.
    unsafe { *((meta_of(layout, object) + layout.offset(bitmap)) as *const u64).add(bit / 64) >> (bit % 64) & 1 == 1 }
}

impl HeapPage {
    /// # Safety
    /// The extent must fit the layout, and its page must be mapped whenever the result is used.
    pub(super) unsafe fn new(layout: &'static Layout, extent: Extent) -> HeapPage {
        let slots = ((extent.end - extent.start) / extent.stride) as u32;
        let shape = Shape { address: extent.start as u64, slot_size: extent.stride as u32, slots };
        // SAFETY: the caller's promise.
        HeapPage { shape, meta: unsafe { meta_of(layout, extent.start) }, layout }
    }

    /// Fills `out` with a bit per slot, whatever the slots' size.
    #[inline]
    fn bitmap(&self, bitmap: Bitmap, out: &mut [u64]) {
        let start = (self.meta + self.layout.offset(bitmap)) as *const u64;
        // SAFETY: the page is mapped, the proof has found the bitmaps, and nothing here outlives the call.
        let words = unsafe { std::slice::from_raw_parts(start, self.layout.bitmap_words()) };
        let first = self.layout.bit(self.shape.address as usize) as u32;
        match self.shape.slot_size as usize / BASE_SLOT {
            1 => gather::<0>(words, first, out),
            2 => gather::<1>(words, first, out),
            4 => gather::<2>(words, first, out),
            8 => gather::<3>(words, first, out),
            _ => gather::<4>(words, first, out),
        }
    }

    /// Visits each object's address with each word in which its type may keep a pointer to memory of its own. It follows
    /// none of them.
    #[inline]
    pub fn each_pointer(&self, only_marked: bool, mut visit: impl FnMut(u64, usize)) {
        /// A String with this flag has a buffer, and an Array without it.
        const STORAGE_FLAG: usize = 1 << 13;
        let (mut set, slots) = ([0; bits::MAX_WORDS], self.shape.slots as usize);
        let set = &mut set[..self.shape.words()];
        if only_marked {
            self.flag(Flag::Marked, set);
        } else {
            (0..).zip(&mut *set).for_each(|(index, word)| *word = bits::all(slots, index));
        }
        for slot in bits::ones(set).filter(|&slot| slot < slots) {
            let (address, head) = (self.shape.address_of(slot), self.head(slot));
            // SAFETY: it is asked only for words within this slot. Another Ractor may be filling it, hence volatile.
            let word = |index: usize| unsafe { (address as *const usize).add(index).read_volatile() };
            let end = match (head.ty(), word(0) & STORAGE_FLAG != 0) {
                (Type::STRING, false) | (Type::ARRAY, true) => continue,
                _ if !head.holds_object() => continue,
                (Type::HASH, _) => 10.min(self.shape.slot_size as usize / 8),
                _ => 5,
            };
            (2..end).for_each(|index| visit(address, word(index)));
        }
    }

    /// How many slots have the flag.
    pub fn count(&self, flag: Flag) -> usize {
        let mut set = [0; bits::MAX_WORDS];
        self.flag(flag, &mut set[..self.shape.words()]);
        bits::count(&set[..self.shape.words()])
    }
}

impl PageSource for HeapPage {
    type Head = Head;

    #[inline]
    fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    fn head(&self, slot: usize) -> Head {
        debug_assert!(slot < self.shape.slots as usize);
        // SAFETY: the page is mapped, and the scan asks only for slots of its shape.
        unsafe { Head::of(self.shape.address_of(slot) as Raw) }
    }

    #[inline]
    fn flag(&self, flag: Flag, out: &mut [u64]) {
        match flag {
            Flag::Old => self.bitmap(Bitmap::Uncollectible, out),
            Flag::Shady => self.bitmap(Bitmap::Unprotected, out),
            Flag::Marked => self.bitmap(Bitmap::Marked, out),
            Flag::Pinned => self.bitmap(Bitmap::Pinned, out),
            Flag::Zombie => out.fill(0),
        }
    }

    #[inline]
    fn claimed_free(&self) -> u32 {
        // SAFETY: the page is mapped, and in every known Ruby its struct starts with five 16-bit counts.
        unsafe { (self.meta as *const u16).add(2).read_volatile() }.into()
    }

    #[inline]
    fn expect_head(&self, slot: usize) {
        prefetch(self.shape.address_of(slot) as usize);
    }

    #[inline]
    fn expect_flags(&self) {
        let end = self.layout.offset(Bitmap::Uncollectible) + 8 * self.layout.bitmap_words();
        (0..end + 63).step_by(64).for_each(|offset| prefetch(self.meta + offset));
    }
}

#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn prefetch(address: usize) {
    // SAFETY: a prefetch is harmless at any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8)
    };
}

/// Packs every 2^`HALVINGS`th bit of `words`, from bit `first` on, into `out`.
#[inline]
fn gather<const HALVINGS: u32>(words: &[u64], first: u32, out: &mut [u64]) {
    let shifted = |index: usize| {
        let pair = u128::from(words[index]) | u128::from(words.get(index + 1).copied().unwrap_or(0)) << 64;
        (pair >> (first % 64)) as u64
    };
    if HALVINGS == 0 {
        (0..words.len()).zip(out).for_each(|(index, out)| *out = shifted(index));
        return;
    }
    out.fill(0);
    for index in 0..words.len().min(out.len() << HALVINGS) {
        let word = shifted(index);
        if word != 0 {
            let packed = (0..HALVINGS).fold(word, |word, _| even_bits(word));
            out[index >> HALVINGS] |= packed << (index % (1 << HALVINGS) * (64 >> HALVINGS));
        }
    }
}

#[inline]
fn even_bits(word: u64) -> u64 {
    let word = word & 0x5555_5555_5555_5555;
    let word = (word | word >> 1) & 0x3333_3333_3333_3333;
    let word = (word | word >> 2) & 0x0f0f_0f0f_0f0f_0f0f;
    let word = (word | word >> 4) & 0x00ff_00ff_00ff_00ff;
    let word = (word | word >> 8) & 0x0000_ffff_0000_ffff;
    (word | word >> 16) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gathers_each_slots_bit_for_every_slot_size() {
        let words: Vec<u64> = (1..=26u64)
            .map(|seed| seed.wrapping_mul(crate::os::collections::HASH_FACTOR).rotate_left(seed as u32))
            .collect();
        let gathers = [gather::<0>, gather::<1>, gather::<2>, gather::<3>, gather::<4>];
        for (halvings, gather) in gathers.into_iter().enumerate() {
            for first in [0, 1, 2, 16, 31] {
                let slots = (1638 - first) >> halvings;
                let mut out = vec![u64::MAX; usize::div_ceil(slots, 64)];
                gather(&words, first as u32, &mut out);
                for slot in 0..slots {
                    assert_eq!(
                        bits::get(&out, slot),
                        bits::get(&words, first + (slot << halvings)),
                        "{halvings} {first} {slot}"
                    );
                }
            }
        }
    }
}
