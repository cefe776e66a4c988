//! `record --sites`: a short stack for each allocation or for a random sample of them, and a whole stack for a
//! sample of those.
//!
//! Allocations go straight into the reel as addresses, and the replay joins them with the births that
//! the next scan finds. So nothing is kept per object here.

mod sampling;

use self::sampling::Sampling;
use crate::heap::stacks::{MOST_STACKS, SITE_DEPTH, StackId, StackTable};
use crate::observe::reel_file::ReelFile;
use crate::observe::{Allocation, HeapEvent, Observer, Wants};
use crate::os::collections::{List, Table};
use crate::runtime::hook_table::Loss;
use crate::vm::access::Still;
use crate::vm::frames::{Place, Stack, WholeStack};
use crate::vm::hook_events::event;
use crate::vm::hooks;
use crate::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::wire::notes::Topic;
use crate::wire::sites::{Allocations, WholeStackRecord};

/// How many stacks are found by their fingerprint alone.
const RECENT: usize = 1 << 12;

pub struct Sites {
    sampling: Sampling,
    /// The number of the next allocation to record.
    next: u64,
    /// By fingerprint; looked in first. They hold for one generation of the stack table.
    recent: Box<[(u64, Site); RECENT]>,
    generation: u64,
    /// What has been defined, and in which segment.
    defined: Definitions,
    segment: u64,
    allocations: Allocations,
    whole_stacks: Vec<u8>,
}

/// A short stack that the segment has defined.
#[derive(Debug, Clone, Copy, Default)]
struct Site {
    /// The reel's.
    id: u32,
    /// Its place in [`Definitions::counts`].
    counter: u32,
}

#[derive(Default)]
struct Definitions {
    by_stack: Table<StackId, Site>,
    /// Stacks that the stack table tells apart can be equal as text.
    by_id: Table<u32, Site>,
    /// How many objects each has allocated.
    counts: List<u32>,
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
            self.next = allocation.number + self.sampling.stride();
            if let Some(site) = self.identify(allocation.object.still, &mut allocation.tables.stacks, out) {
                self.allocations.push(allocation.object.address(), site.id);
                let count = &mut self.defined.counts[site.counter as usize];
                *count = count.saturating_add(1);
                if let Some(weight) = self.sampling.whole_stack((*count).into()) {
                    self.take_whole_stack(allocation, weight, out);
                }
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
        let recent = vec![Default::default(); RECENT].try_into().expect("the length is right");
        let (generation, defined, segment, allocations, whole_stacks) = Default::default();
        let mut sampling = Sampling::new(rate, seed);
        let next = hooks::allocations_seen() + sampling.stride();
        Sites { sampling, next, recent, generation, defined, segment, allocations, whole_stacks }
    }

    /// The running stack; `None` if it has none of the program's code.
    #[inline]
    fn identify(&mut self, still: Still, table: &mut StackTable, out: &mut ReelFile) -> Option<Site> {
        let stack = Stack::now(still);
        let fingerprint = stack.key().fingerprint();
        match self.recent[fingerprint as usize % RECENT] {
            (known, site)
                if (known, self.generation, self.segment)
                    == (fingerprint, table.generation(), out.segment_number()) =>
            {
                Some(site)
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
    ) -> Option<Site> {
        let stack_id = table.identify(stack);
        let is_full = self.defined.by_stack.len().max(self.defined.by_id.len()) >= MOST_STACKS;
        let starts_afresh = self.segment != out.segment_number() || is_full;
        if starts_afresh {
            self.defined = Definitions::default();
        }
        if starts_afresh || self.generation != table.generation() {
            self.recent.fill(Default::default());
            (self.generation, self.segment) = (table.generation(), out.segment_number());
        }
        let site = match self.defined.by_stack.get(&stack_id) {
            Some(&site) => site,
            None => match self.define(stack.places(), table, out) {
                Some(site) => *self.defined.by_stack.entry(stack_id).or_insert(site),
                // Deep inside Ruby's internals. Whoever called them is not in the key, so this is not remembered.
                None => return self.define(Stack::<64>::now(still).places().take(1), table, out),
            },
        };
        let fingerprint = stack.key().fingerprint();
        self.recent[fingerprint as usize % RECENT] = (fingerprint, site);
        Some(site)
    }

    /// Writes a stack of these places, unless there are none.
    #[cold]
    fn define<'a>(
        &mut self,
        places: impl Iterator<Item = Place<'a>>,
        table: &mut StackTable,
        out: &mut ReelFile,
    ) -> Option<Site> {
        let id = out.define_stack(&places.map(|place| table.line_of(place)).collect::<Vec<_>>())?;
        let Definitions { by_id, counts, .. } = &mut self.defined;
        Some(*by_id.entry(id).or_insert_with(|| {
            counts.push(0);
            Site { id, counter: counts.len() as u32 - 1 }
        }))
    }

    #[inline(never)]
    fn take_whole_stack(&mut self, allocation: &mut Allocation, weight: u32, out: &mut ReelFile) {
        let still = allocation.object.still;
        let stack = WholeStack::now(still, true);
        let mut frames = Vec::with_capacity(stack.depth());
        allocation.tables.stacks.each_line(still, &stack, |line| frames.push(out.define_frame(line)));
        if let Some(stack) = out.define_stack_of(&frames) {
            WholeStackRecord { address: allocation.object.address(), stack, weight }.encode(&mut self.whole_stacks);
        }
        if self.whole_stacks.len() >= SOFT_PAYLOAD {
            self.flush(out);
        }
    }

    fn flush(&mut self, out: &mut ReelFile) {
        if !self.allocations.payload.is_empty() {
            out.chunk(Tag::ALLOCATIONS, &self.allocations.payload);
            self.allocations.clear();
        }
        if !self.whole_stacks.is_empty() {
            out.chunk(Tag::WHOLE_STACKS, &self.whole_stacks);
            self.whole_stacks.clear();
        }
    }
}
