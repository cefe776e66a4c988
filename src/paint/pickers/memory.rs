//! The whole process, by the parts of the ledger.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Legend, MemoryRule, Need, Paints, Picker, PickerInput, Tint};
use crate::reel::wire::ledger::{PAGE_BYTES, PageUse};
use crate::replay::{Heap, Set};

pub const PICKER: Picker = Picker {
    name: "memory",
    about: "what each resident 4 KiB is used for",
    needs: &[Need::Resident],
    paints: Paints::Memory(prepare),
};

fn prepare(input: &PickerInput, legend: &mut Legend) -> Result<MemoryRule> {
    let reel = input.reel;
    let remedy = match reel.header.malloc_rate {
        0 => "record the program with `heapreel record --malloc`",
        _ => "it was recorded with --malloc, so record again on a Linux whose /proc/self/smaps can be read",
    };
    ensure!(PICKER.suits(reel), "reel {} has no map of its memory for the memory picker; {remedy}", reel.id);

    // An allocator tells either which of its pages are free, or nothing. The legend lists what the reels tell.
    let occurs = |used_for| input.compared.iter().any(|surveyed| surveyed.survey.resident.uses.contains(&used_for));
    let tells_use = [PageUse::MallocUsed, PageUse::MallocMostlyFree, PageUse::MallocFree].into_iter().any(occurs);
    let mut add = |listed: bool, name, tint| if listed { input.add(legend, name, tint) } else { 0 };
    let malloc_used = add(tells_use, "malloc in use", Tint::MALLOC_USED);
    let malloc_mostly_free = add(tells_use, "malloc mostly free", Tint(0xffa07a, 0xe69f00));
    let malloc_free = add(tells_use, "malloc free", Tint::MALLOC_FREE);
    let malloc = add(occurs(PageUse::Malloc), "malloc, used or free", Tint(0x8fa8ff, 0x56b4e9));
    let live_slots = add(true, "live slots", Tint::LIVE_SLOTS);
    let mostly_free_slots = add(true, "mostly free slots", Tint(0xb5dd6a, 0x99ddcc));
    let free_slots = add(true, "free slots", Tint::FREE_SLOTS);
    let (stacks, jit) = (add(true, "stacks", Tint::STACKS), add(true, "JIT code", Tint::JIT));
    let (files, other) = (add(true, "files", Tint::MUTED), add(true, "other", Tint::UNKNOWN));

    Ok(Box::new(move |heap| {
        let live = live_bytes(heap);
        Box::new(move |address, used_for| match used_for {
            PageUse::Slots => match live.get(&(address / PAGE_BYTES)) {
                None => free_slots,
                Some(&bytes) if bytes <= PAGE_BYTES / 2 => mostly_free_slots,
                Some(_) => live_slots,
            },
            PageUse::MallocUsed => malloc_used,
            PageUse::MallocMostlyFree => malloc_mostly_free,
            PageUse::MallocFree => malloc_free,
            PageUse::Malloc => malloc,
            PageUse::Stack => stacks,
            PageUse::Jit => jit,
            PageUse::File => files,
            PageUse::Other | PageUse::Shared | PageUse::Private => other,
        })
    }))
}

/// The bytes of the objects that are not known to be dead, by the number of the 4 KiB page in which they start.
fn live_bytes(heap: &Heap) -> FxHashMap<u64, u64> {
    let (mut bytes, mut numbers) = (FxHashMap::default(), Vec::new());
    for page in heap.pages() {
        numbers.clear();
        let alive = page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage));
        numbers.extend(alive.map(|slot| slot.address() / PAGE_BYTES));
        for same in numbers.chunk_by(|a, b| a == b) {
            *bytes.entry(same[0]).or_default() += same.len() as u64 * u64::from(page.shape.slot_size);
        }
    }
    bytes
}
