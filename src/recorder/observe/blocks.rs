//! The sampled blocks of `malloc` with their stacks as text, once for all reels.

use std::sync::Arc;

use crate::heap::line::Line;
use crate::heap::tables::{Epoch, Tables};
use crate::malloc::libraries::Libraries;
use crate::malloc::{self, Entry, SampleStack};
use crate::os::collections::{List, Table};
use crate::vm::access::Still;
use crate::wire::blocks::NativeFrame;
use crate::wire::event::{Event, EventKind};

#[derive(Clone)]
pub struct Block {
    pub id: u64,
    pub address: usize,
    pub size: u64,
    pub weight: u64,
    /// On the clock of `os::now`.
    pub time: u64,
    pub cycle: u64,
    pub stack: Arc<[Arc<Line>]>,
    pub is_moved: bool,
    pub native: Vec<NativeFrame>,
}

pub enum Change {
    Born(Arc<Block>),
    /// An earlier block has got its stack.
    Placed(Arc<Block>),
    Freed {
        id: u64,
        time: u64,
        cycle: u64,
    },
}

#[derive(Default)]
pub struct BlockTable {
    pub live: Table<u64, Arc<Block>>,
    pub libraries: Libraries,
    /// Some samples that were allocated and freed have been left out.
    pub has_dropped: bool,
    /// The changes that some reel may not have seen, and how many came before them.
    changes: List<Change>,
    forgotten: u64,
    /// That of the last event.
    epoch: Option<Epoch>,
}

impl BlockTable {
    /// At each event, before the observers. A frame that was running when a sample was taken is freed at the earliest
    /// by the sweep after the next `end_mark`. So its stack can still be named here, unless a marking went by unseen.
    pub fn update(&mut self, still: Still, tables: &mut Tables, event: &Event) {
        if !malloc::is_on() {
            return self.live.clear();
        }
        let notes = malloc::take_notes();
        if notes.is_fresh {
            self.live.clear();
        }
        self.has_dropped |= notes.has_dropped;
        if !notes.entries.is_empty() {
            self.libraries.refresh();
        }
        let are_frames_whole = self.epoch.replace(tables.epoch()) == Some(tables.epoch()) && !notes.is_fresh;
        let cycle = event.cycle - u64::from(event.kind == EventKind::Start);
        let mut late = Table::default();
        for (stack, ids) in notes.stacks.into_iter().filter(|_| are_frames_whole) {
            let stack: Arc<[_]> = tables.stacks.lines_of(still, &stack).into();
            for id in ids {
                match self.live.get_mut(id) {
                    Some(block) => {
                        Arc::make_mut(block).stack = stack.clone();
                        self.changes.push(Change::Placed(block.clone()));
                    }
                    None => late.insert(id, stack.clone()),
                }
            }
        }
        for Entry { id, time, sample } in notes.entries {
            let Some(sample) = sample else {
                self.live.remove(&id);
                self.changes.push(Change::Freed { id, time, cycle });
                continue;
            };
            let stack = match &sample.stack {
                SampleStack::Read(stack) if are_frames_whole => tables.stacks.lines_of(still, stack).into(),
                _ => late.remove(&id).unwrap_or_default(),
            };
            let native = sample.native.iter().map_while(|&address| self.libraries.frame(still.vm, address)).collect();
            let (address, size, weight) = (sample.address, sample.size, sample.weight);
            let is_moved = matches!(sample.stack, SampleStack::Moved);
            let block = Arc::new(Block { id, address, size, weight, time, cycle, stack, is_moved, native });
            self.live.insert(id, block.clone());
            self.changes.push(Change::Born(block));
        }
    }

    /// How many changes there have ever been.
    pub fn count(&self) -> u64 {
        self.forgotten + self.changes.len() as u64
    }

    /// Those after the first `count`.
    pub fn changes_after(&self, count: u64) -> &[Change] {
        &self.changes[(count - self.forgotten) as usize..]
    }

    /// After an event that every reel has seen.
    pub fn forget_changes(&mut self) {
        self.forgotten = self.count();
        self.changes.clear();
    }
}
