//! `record --malloc`: writes the sampled blocks, looks for their owners, and measures what of the large ones is
//! resident.

use std::sync::Arc;

use crate::malloc;
use crate::observe::blocks::{Block, BlockTable, Change};
use crate::observe::reel_file::ReelFile;
use crate::observe::spacing::Spacing;
use crate::observe::{HeapEvent, Observer, Wants};
use crate::os::collections::{List, Table};
use crate::os::{mappings, stand_ins};
use crate::wire::blocks::{BlockChange, BlockRecord};
use crate::wire::chunk::Tag;
use crate::wire::event::EventKind;
use crate::wire::notes::Topic;

/// From one search for owners to the next, or one measuring of all large blocks, the program runs so many times as long.
const SEARCH_SPACING: u64 = 200;
const MEASURE_SPACING: u64 = 400;
/// A smaller block shares most of its pages with its neighbours.
const LARGE_BYTES: u64 = 16 << 10;

const DROPPED_NOTICE: &str = "very many samples of malloc were taken between two events, and some of those that were \
    freed again are left out, so the bytes allocated are too low; give --malloc a larger number";

pub struct Blocks {
    rate: u64,
    /// How many of the table's changes are written; `None` before the first event.
    written: Option<u64>,
    /// The segment that has all living blocks, and how many libraries it has.
    segment: u64,
    libraries: usize,
    /// What this segment has said, by the block's id.
    owners: Table<u64, u64>,
    resident: Table<u64, u64>,
    search: Spacing,
    measuring: Spacing,
    has_told_of_drops: bool,
    /// When the reel's first event was, on the clock of `os::now`.
    begin: u64,
}

impl Observer<ReelFile> for Blocks {
    fn wants(&self) -> Wants {
        Wants { malloc_rate: Some(self.rate), ..Wants::HEAP }
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        let (table, event) = (heap.blocks, heap.event);
        let is_new_segment = std::mem::replace(&mut self.segment, out.segment_number()) != self.segment;
        if let Some(obstacle) = malloc::obstacle() {
            if is_new_segment {
                out.notice(Topic::MALLOC, obstacle);
            }
            return;
        }
        if table.has_dropped && !std::mem::replace(&mut self.has_told_of_drops, true) {
            out.notice(Topic::MALLOC, DROPPED_NOTICE);
        }
        if self.written.is_none() {
            self.begin = event.time;
        }
        let mut changes = self.births_and_deaths(table, is_new_segment, out);
        let id_if_born =
            |change: &BlockChange| if let BlockChange::Born(block) = change { Some(block.id) } else { None };
        let new: List<u64> = changes.iter().filter_map(id_if_born).collect();
        let (is_last, is_marked) = (event.kind == EventKind::Finish, event.kind == EventKind::EndMark);
        if is_last || is_marked && self.search.allows(event, SEARCH_SPACING) {
            self.search.time(|| find_owners(heap, &mut self.owners, &mut changes));
        }
        if is_last || is_marked && self.measuring.allows(event, MEASURE_SPACING) {
            self.measuring.time(|| measure(table.live.values(), &mut self.resident, &mut changes));
        } else {
            measure(new.iter().filter_map(|id| table.live.get(id)), &mut self.resident, &mut changes);
        }
        out.records(Tag::BLOCKS, changes.iter(), |payload, change| change.encode(payload));
    }
}

impl Blocks {
    pub fn new(rate: u64) -> Blocks {
        let (written, segment, libraries, owners, resident, search, measuring, has_told_of_drops, begin) =
            Default::default();
        Blocks { rate, written, segment, libraries, owners, resident, search, measuring, has_told_of_drops, begin }
    }

    /// It defines their libraries and stacks.
    fn births_and_deaths(&mut self, table: &BlockTable, is_new_segment: bool, out: &mut ReelFile) -> List<BlockChange> {
        let mut changes = List::default();
        let written = self.written.replace(table.count()).unwrap_or(table.count());
        for change in table.changes_after(written) {
            changes.push(match *change {
                Change::Born(ref block) => self.birth(block, out),
                Change::Placed(ref block) => match out.define_stack(&block.stack) {
                    Some(stack) => BlockChange::Placed { id: block.id, stack },
                    None => continue,
                },
                Change::Freed { id, time, cycle } => {
                    self.owners.remove(&id);
                    self.resident.remove(&id);
                    BlockChange::Freed { id, time: out.since_begin(time), cycle }
                }
            });
        }
        if is_new_segment {
            // Even an empty chunk tells that malloc was sampled.
            out.chunk(Tag::BLOCKS, &[]);
            changes.extend(table.live.values().map(|block| self.birth(block, out)));
            changes.extend(self.resident.iter().map(|(&id, &bytes)| BlockChange::Resident { id, bytes }));
            self.owners.clear();
            self.libraries = 0;
        }
        let new = (0..).zip(&*table.libraries.named).skip(self.libraries);
        out.records(Tag::LIBRARIES, new, |payload, (id, library)| library.encode(payload, id));
        self.libraries = table.libraries.named.len();
        changes
    }

    fn birth(&self, block: &Block, out: &mut ReelFile) -> BlockChange {
        let Block { id, size, weight, time, cycle, is_moved, .. } = *block;
        let (time, stack) = ((time > self.begin).then(|| out.since_begin(time)), out.define_stack(&block.stack));
        BlockChange::Born(BlockRecord { id, size, weight, time, cycle, stack, is_moved, native: block.native.clone() })
    }
}

/// An object owns a block if its slot points to the block's start. Of several, as Strings that share one buffer, the
/// first in the heap counts.
fn find_owners(heap: &HeapEvent, known: &mut Table<u64, u64>, changes: &mut List<BlockChange>) {
    let mut unowned = Table::default();
    heap.blocks.live.values().for_each(|block| unowned.insert(block.address, block.id));
    let only_marked = heap.event.kind == EventKind::EndMark;
    for page in heap.pages.all {
        if unowned.is_empty() {
            break;
        }
        page.each_pointer(only_marked, |address, pointer| {
            if stand_ins::may_be_sampled(pointer)
                && let Some(id) = unowned.remove(&pointer)
                && known.get(&id) != Some(&address)
            {
                known.insert(id, address);
                changes.push(BlockChange::Owned { id, address });
            }
        });
    }
}

/// A block that was once found whole is not measured again.
fn measure<'a>(
    blocks: impl Iterator<Item = &'a Arc<Block>>,
    known: &mut Table<u64, u64>,
    changes: &mut List<BlockChange>,
) {
    for block in blocks.filter(|block| block.size >= LARGE_BYTES) {
        let before = known.get(&block.id).copied();
        if before != Some(block.size) {
            let mut bytes = 0;
            // Its size counts glibc's header, which lies before its address.
            let (length, header) = (block.size as usize - 8, 8);
            mappings::each_resident(block.address..block.address + length, |part| bytes += part.len() as u64);
            known.insert(block.id, bytes + header);
            if before.unwrap_or(block.size) != bytes + header {
                changes.push(BlockChange::Resident { id: block.id, bytes: bytes + header });
            }
        }
    }
}
