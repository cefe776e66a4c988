//! Captures the reference graph for `record --holders`, by reading the whole heap at a safe point: as a reel ends,
//! for `holders.rb`, and as the heap grows.

mod file;
mod growth;
mod kept;
mod schedule;
mod walk;

pub use self::growth::{GrowthGraphs, Obstacle, Order, Taken};
pub use self::walk::{Occasion, write};
use crate::os::collections::{List, Table};
use crate::os::mapped_list::MappedList;
use crate::vm::frozen::FrozenHeap;
use crate::vm::object::Object;

/// The variables of a block get their names only if it has at most this many Procs: for all or for none
/// of them, so that objects held the same way keep one path.
const MOST_PROCS_OF_A_BLOCK: usize = 16;
/// Naming a Proc's variables takes as long as walking this many slots, which bounds how many are named.
const SLOTS_PER_PROC: usize = 64;

/// The Procs whose variables are worth naming.
pub fn closures<'a>(heap: &FrozenHeap<'a>) -> List<Object<'a>> {
    let (mut blocks, mut references) = (Table::<u64, List<Object>>::default(), MappedList::default());
    for proc in heap.objects().filter(|&object| heap.is_proc(object)) {
        heap.references(proc, &mut references);
        if let Some(code) = heap.code_among(&references) {
            blocks.entry(code.address()).or_default().push(proc);
        }
    }
    let (mut chosen, budget) = (List::default(), heap.slots() / SLOTS_PER_PROC);
    for (_, procs) in blocks {
        if procs.len() <= MOST_PROCS_OF_A_BLOCK && chosen.len() < budget {
            chosen.extend(procs);
        }
    }
    chosen
}
