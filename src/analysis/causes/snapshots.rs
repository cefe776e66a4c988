//! What the replay knows of each object in a graph. It waits in a temporary file, so that the replayed heap and a
//! graph are never in memory together.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use super::timeline::{Period, Periods};
use crate::reel::wire::event::EventKind;
use crate::replay::{Block, Heap, KindId, Reel, Set, SiteId};

/// One object.
#[derive(Clone, Copy)]
pub struct Entry {
    pub address: u64,
    pub kind: KindId,
    pub site: Option<SiteId>,
    pub slot_size: u32,
    pub period: Period,
}

const ENTRY_BYTES: usize = 21;

impl Entry {
    fn encode(self) -> [u8; ENTRY_BYTES] {
        let mut bytes = [self.period; ENTRY_BYTES];
        bytes[..8].copy_from_slice(&self.address.to_ne_bytes());
        let words = [self.kind.0, self.site.map_or(0, |site| site.0 + 1), self.slot_size];
        bytes[8..20].copy_from_slice(words.map(u32::to_ne_bytes).as_flattened());
        bytes
    }

    fn decode(bytes: [u8; ENTRY_BYTES]) -> Entry {
        let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|index| bytes[at + index]));
        Entry {
            address: u64::from_ne_bytes(std::array::from_fn(|index| bytes[index])),
            kind: KindId(word(8)),
            site: word(12).checked_sub(1).map(SiteId),
            slot_size: word(16),
            period: bytes[20],
        }
    }
}

pub struct Snapshot {
    /// The index of its graph among the reel's.
    pub graph: usize,
    /// The event that ended the graph's cycle, and RSS then.
    pub moment: usize,
    pub rss: u64,
    /// What the stacks of all threads and fibers took, if the ledger tells.
    pub stack_bytes: Option<u64>,
    /// The sampled blocks, with only those owners that are still at their addresses.
    pub blocks: Vec<Block>,
    /// By the address of an object, its whole stack and that one's weight.
    pub whole_stacks: Vec<(u64, SiteId, u32)>,
    /// When that event was, in nanoseconds.
    time: u64,
    /// The event whose objects it has.
    pub taken_at: usize,
    file: Option<File>,
    entries: u64,
}

impl Snapshot {
    /// One for each graph whose cycle the reel has, yet to be filled.
    pub fn plan(reel: &Reel) -> Vec<Snapshot> {
        let moments = &reel.moments;
        let plan = |(graph, cycle): (usize, u64)| {
            let end = moments.partition_point(|moment| moment.cycle <= cycle);
            let first = moments[..end].partition_point(|moment| moment.cycle < cycle);
            let is_swept = |index: &usize| !matches!(moments[*index].kind, EventKind::Start | EventKind::EndMark);
            let moment = (first..end).find(is_swept)?;
            // No object dies or moves before the next event, which also has those born in between.
            let has_next = moments.get(moment + 1).is_some_and(|next| !next.fresh && next.kind != EventKind::Dump);
            let (rss, stack_bytes, blocks, whole_stacks, file, entries) = Default::default();
            let taken_at = moment + usize::from(has_next);
            Some(Snapshot {
                graph,
                moment,
                rss,
                stack_bytes,
                blocks,
                whole_stacks,
                time: moments[moment].time,
                taken_at,
                file,
                entries,
            })
        };
        reel.graphs().iter().map(|graph| graph.cycle).enumerate().filter_map(plan).collect()
    }

    pub fn observe(&mut self, periods: &Periods, heap: &Heap) -> io::Result<()> {
        if heap.index == self.moment {
            (self.rss, self.stack_bytes) = (heap.event.rss, heap.ledger.as_ref().map(|read| read.parts.stacks));
        }
        if heap.index != self.taken_at {
            return Ok(());
        }
        // Reads are sparse, and the last comes after Ruby has ended the threads.
        self.stack_bytes = self.stack_bytes.max(heap.new_ledger().map(|read| read.parts.stacks));
        let mut out = BufWriter::new(tempfile::tempfile()?);
        for page in heap.pages() {
            for slot in page.slots_in(Set::Objects) {
                let (address, kind, site, period) = (slot.address(), slot.kind(), slot.site(), periods.of_slot(slot));
                out.write_all(&Entry { address, kind, site, slot_size: page.shape.slot_size, period }.encode())?;
                self.entries += 1;
            }
            self.whole_stacks.extend(page.whole_stacks().map(|(slot, it)| (slot.address(), it.stack, it.weight)));
        }
        self.file = Some(out.into_inner()?);
        for mut block in
            heap.blocks.live().filter(|block| block.born.is_none_or(|born| born.time <= self.time)).cloned()
        {
            if let Some(owner) = &mut block.owner {
                let slot = heap.slot_at(owner.address);
                if slot.is_none_or(|slot| (slot.kind(), slot.birth()) != (owner.kind, owner.birth)) {
                    owner.address = 0;
                }
            }
            self.blocks.push(block);
        }
        Ok(())
    }

    pub fn each_entry(&self, mut visit: impl FnMut(Entry)) -> io::Result<()> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        file.rewind()?;
        let (mut input, mut bytes) = (BufReader::new(file), [0; ENTRY_BYTES]);
        (0..self.entries).try_for_each(|_| input.read_exact(&mut bytes).map(|()| visit(Entry::decode(bytes))))
    }
}
