//! `record --sites`: a short stack for each allocation, or for a random sample of them.
//!
//! Allocations go straight into the reel as addresses, and the replay joins them with the births that
//! the next scan finds. So nothing is kept per object here.

use crate::heap::stacks::{MOST_STACKS, SITE_DEPTH, StackId, StackTable};
use crate::observe::reel_file::ReelFile;
use crate::observe::{Allocation, HeapEvent, Observer, Wants};
use crate::os::collections::{HASH_FACTOR, Table};
use crate::runtime::hook_table::Loss;
use crate::vm::access::Still;
use crate::vm::frames::{Place, Stack};
use crate::vm::hook_events::event;
use crate::vm::hooks;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::notes::Topic;
use crate::wire::sites::Allocations;

/// How many stacks are found by their fingerprint alone.
const RECENT: usize = 1 << 12;

pub struct Sites {
    rate: u32,
    /// The number of the next allocation to record.
    next: u64,
    random: u64,
    /// Fingerprints and the reel's ids; looked in first. They hold for one generation of the stack table.
    recent: Box<[(u64, u32); RECENT]>,
    generation: u64,
    /// The reel's ids, and the segment in which they hold.
    defined: Table<StackId, u32>,
    segment: u64,
    allocations: Allocations,
}

impl Observer<ReelFile> for Sites {
    fn wants(&self) -> Wants {
        Wants::events(event::NEWOBJ)
    }

    fn heap_event(&mut self, _: &mut HeapEvent, out: &mut ReelFile) {
        self.flush(out);
    }

    #[inline]
    fn allocation(&mut self, allocation: &mut Allocation, out: &mut ReelFile) -> u64 {
        if allocation.number >= self.next {
            self.next = allocation.number + self.stride();
            if let Some(id) = self.identify(allocation.object.still, &mut allocation.tables.stacks, out) {
                self.allocations.push(allocation.object.address(), id);
                if self.allocations.payload.len() >= SOFT_PAYLOAD {
                    self.flush(out);
                }
            }
        }
        self.next
    }

    fn loss(&mut self, loss: Loss, out: &mut ReelFile) {
        if let Loss::AllocationsOnFullStack | Loss::AllocationsBesideRactors = loss {
            out.notice(Topic::SITES, loss.notice());
        }
    }
}

impl Sites {
    /// Records one allocation in `rate`.
    pub fn new(rate: u32, seed: u64) -> Sites {
        let recent = vec![(0, 0); RECENT].try_into().expect("the length is right");
        let (next, generation, defined, segment, allocations) = Default::default();
        let mut sites = Sites { rate, next, random: seed, recent, generation, defined, segment, allocations };
        sites.next = hooks::allocations_seen() + sites.stride();
        sites
    }

    /// How far off the next sample is. The distance is geometric, so that each allocation has the same
    /// chance whatever the program's rhythm.
    #[inline]
    fn stride(&mut self) -> u64 {
        if self.rate == 1 {
            return 1;
        }
        self.random = self.random.wrapping_add(HASH_FACTOR);
        let mixed = (0..2).fold(self.random, |word, _| (word ^ word >> 31).wrapping_mul(HASH_FACTOR));
        let uniform = ((mixed >> 11) + 1) as f64 / (1u64 << 53) as f64;
        1 + (uniform.ln() / (-1.0 / f64::from(self.rate)).ln_1p()) as u64
    }

    /// The reel's id for the running stack; `None` if it has none of the program's code.
    #[inline]
    fn identify(&mut self, still: Still, table: &mut StackTable, out: &mut ReelFile) -> Option<u32> {
        let stack = Stack::now(still);
        let fingerprint = stack.key().fingerprint();
        match self.recent[fingerprint as usize % RECENT] {
            (known, id)
                if (known, self.generation, self.segment)
                    == (fingerprint, table.generation(), out.segment_number()) =>
            {
                Some(id)
            }
            _ => self.look_up(still, &stack, table, out),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        still: Still,
        stack: &Stack<SITE_DEPTH>,
        table: &mut StackTable,
        out: &mut ReelFile,
    ) -> Option<u32> {
        let stack_id = table.identify(stack);
        let starts_afresh = self.segment != out.segment_number() || self.defined.len() >= MOST_STACKS;
        if starts_afresh {
            self.defined.clear();
        }
        if starts_afresh || self.generation != table.generation() {
            self.recent.fill((0, 0));
            (self.generation, self.segment) = (table.generation(), out.segment_number());
        }
        let id = match self.defined.get(&stack_id) {
            Some(&id) => id,
            None => match define(stack.places(), table, out) {
                Some(id) => *self.defined.entry(stack_id).or_insert(id),
                // Deep inside Ruby's internals. Whoever called them is not in the key, so this is not remembered.
                None => return define(Stack::<64>::now(still).places().take(1), table, out),
            },
        };
        let fingerprint = stack.key().fingerprint();
        self.recent[fingerprint as usize % RECENT] = (fingerprint, id);
        Some(id)
    }

    fn flush(&mut self, out: &mut ReelFile) {
        if !self.allocations.payload.is_empty() {
            out.chunk(Tag::ALLOCATIONS, &self.allocations.payload);
            self.allocations.clear();
        }
    }
}

/// Writes a stack of these places, unless there are none.
#[cold]
fn define<'a>(places: impl Iterator<Item = Place<'a>>, table: &mut StackTable, out: &mut ReelFile) -> Option<u32> {
    out.define_stack(&places.map(|place| table.line_of(place)).collect::<Vec<_>>())
}
