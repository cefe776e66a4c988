//! What births, flipped flags and deaths do to one page's sets, and to its objects' fates.

use anyhow::{Result, ensure};

use crate::reel::wire::bits;
use crate::reel::wire::bytes::Malformed;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::pages::Flag;
use crate::replay::fate::FateTracker;
use crate::replay::{Fate, KindId, Moment, Page, Set};

/// Turns `set` into the slots of the new objects, and counts those in.
pub fn add_born(page: &mut Page, set: &mut [u64], inverted: bool, fresh: bool) -> Result<()> {
    for (word, born) in set.iter_mut().enumerate() {
        let objects = page.set(Set::Objects)[word];
        ensure!(*born & objects == 0, Malformed("an object is born into a slot that is in use"));
        if inverted {
            *born = bits::all(page.kinds.len(), word) & !objects & !*born;
        }
        page.set_mut(Set::Objects)[word] |= *born;
        page.set_mut(if fresh { Set::Ageless } else { Set::Born })[word] |= *born;
    }
    Ok(())
}

pub fn flip(page: &mut Page, flag: Flag, flipped: &[u64]) {
    page.set_mut(flag.into()).iter_mut().zip(flipped).for_each(|(word, flipped)| *word ^= flipped);
    if flag == Flag::Zombie {
        for index in bits::ones(flipped) {
            if !page.slot(index).is(Set::Objects) {
                page.kinds[index] = if page.slot(index).is(Set::Zombie) { KindId::ZOMBIE } else { KindId::FREE };
            }
        }
    }
}

/// Removes objects that no marking found dead, as between two dumps.
pub fn free(fate_tracker: &mut FateTracker, page: &mut Page, freed: &[u64], cycle: u32) {
    for (word, &freed) in freed.iter().enumerate() {
        record_deaths(fate_tracker, page, word, freed & page.set(Set::Objects)[word], cycle);
        page.vacate(word, freed);
    }
}

/// Works out one word of each set that the file does not store, such as garbage, from those that it does.
#[inline]
pub fn derive_sets(fate_tracker: &mut FateTracker, page: &mut Page, word: usize, moment: Moment) {
    let objects = page.set(Set::Objects)[word];
    let promoted = objects & page.set(Set::Old)[word] & !page.set(Set::Tenured)[word];
    page.set_mut(Set::Tenured)[word] |= promoted;
    if !moment.fresh {
        page.set_mut(Set::Promoted)[word] = promoted;
    }
    let mut garbage = 0;
    match moment.kind {
        EventKind::EndMark => {
            let marked = objects & page.set(Set::Marked)[word];
            let survivors = page.set(Set::Survivors)[word];
            garbage = objects & !marked;
            page.changed |= garbage | marked & !survivors != 0;
            page.set_mut(Set::Survivors)[word] |= marked;
            page.set_mut(Set::Ageless)[word] &= !marked;
            // Dying at the first marking is what the table of fates assumes, so only other deaths are written.
            let unusual = garbage & (survivors | page.set(Set::Tenured)[word]);
            record_deaths(fate_tracker, page, word, unusual, moment.cycle as u32);
        }
        // A dump does not tell how many markings a new object has survived.
        EventKind::Dump => page.set_mut(Set::Ageless)[word] = objects,
        _ => {}
    }
    page.set_mut(Set::Garbage)[word] = garbage;
}

fn record_deaths(fate_tracker: &mut FateTracker, page: &Page, word: usize, dead: u64, cycle: u32) {
    if fate_tracker.is_learning() {
        for index in bits::ones_of(dead).map(|bit| word * 64 + bit) {
            let fate = if page.slot(index).is(Set::Tenured) { Fate::DiesOld(cycle) } else { Fate::DiesYoung(cycle) };
            fate_tracker.end(page.notes[index], fate);
        }
    }
}

/// Gives one fate to all of a page's objects that are not known to be dead.
pub fn record_survivors(fate_tracker: &mut FateTracker, page: &Page, fate: Fate) {
    if fate_tracker.is_learning() {
        for slot in page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage)) {
            fate_tracker.end(page.notes[slot.index], fate);
        }
    }
}
