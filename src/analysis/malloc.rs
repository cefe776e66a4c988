//! What the sampled blocks of `record --malloc` say of each Ruby line and native library.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Sum;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Serialize, Serializer};

use super::origin::Origins;
use super::sites::Place;
use super::symbols::{Caller, Symbols, file_name};
use crate::reel::wire::blocks::NativeFrame;
use crate::replay::{Block, ClassId, FrameId, Heap, Reel, SiteId};

/// The samples may exceed the allocator's own count by this many standard deviations of their sum. It rejects chance.
const CHANCE_DEVIATIONS: f64 = 4.0;
/// They may also exceed it by this share. It rejects the untouched ends of blocks that count as wholly resident.
const UNTOUCHED_SHARE: f64 = 0.15;
/// And by this many bytes, for the same reason in a small process.
const UNTOUCHED_BYTES: f64 = (4 << 20) as f64;

/// All bytes and blocks are estimates.
#[derive(Debug, Serialize)]
pub struct Malloc {
    /// One sample was taken in this many bytes.
    pub rate: u64,
    pub samples: u64,
    #[serde(flatten)]
    pub total: Estimates,
    /// The cycle that `growth_bytes` count from.
    pub growth_from_cycle: u64,
    /// The cycle of `most_bytes`.
    pub most_cycle: u64,
    /// False if the samples claim clearly more than the allocator has in use; `None` if that was never read.
    pub trusted: Option<bool>,
    /// What `trusted` rests on.
    pub check: Option<Check>,
    /// By Ruby line, library and function, the largest `live_bytes` first.
    pub rows: Vec<MallocRow>,
    pub libraries: Vec<LibraryRow>,
}

/// What some samples stand for. All but `allocated_bytes` are resident bytes.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Estimates {
    /// At the last event.
    pub live_bytes: u64,
    /// A sample stands for a fraction too, so only the sum is rounded.
    #[serde(serialize_with = "rounded")]
    pub live_blocks: f64,
    pub live_samples: u64,
    /// Of the blocks born during the reel.
    pub allocated_bytes: u64,
    /// Live at the event of the highest RSS.
    pub peak_bytes: u64,
    /// Live at the event at which the samples' sum was highest. RSS may go on rising after those blocks were freed.
    pub most_bytes: u64,
    /// `live_bytes`, less what was live at the end of start-up.
    pub growth_bytes: i64,
}

fn rounded<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(number.round() as u64)
}

impl Sum for Estimates {
    fn sum<I: Iterator<Item = Estimates>>(all: I) -> Estimates {
        all.fold(Estimates::default(), |sum, more| Estimates {
            live_bytes: sum.live_bytes.saturating_add(more.live_bytes),
            live_blocks: sum.live_blocks + more.live_blocks,
            live_samples: sum.live_samples + more.live_samples,
            allocated_bytes: sum.allocated_bytes.saturating_add(more.allocated_bytes),
            peak_bytes: sum.peak_bytes.saturating_add(more.peak_bytes),
            most_bytes: sum.most_bytes.saturating_add(more.most_bytes),
            growth_bytes: sum.growth_bytes.saturating_add(more.growth_bytes),
        })
    }
}

impl Estimates {
    fn rank(&self) -> impl Ord + use<> {
        Reverse((self.live_bytes, self.most_bytes, self.allocated_bytes))
    }
}

/// The live samples beside the allocator's own count, at the last read of the ledger that has it.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Check {
    pub cycle: u64,
    pub sampled_bytes: u64,
    /// The standard deviation of `sampled_bytes`.
    pub error_bytes: u64,
    pub malloc_used: u64,
}

impl Check {
    fn of(heap: &Heap) -> Option<Check> {
        let malloc_used = heap.new_ledger()?.parts.malloc_used?;
        // A block that is sampled with the chance p adds (1 - p) times the square of what it stands for.
        let variance = |block: &Block| (1.0 - 1.0 / block.count()).max(0.0) * (block.resident_weight() as f64).powi(2);
        Some(Check {
            cycle: heap.event.cycle,
            sampled_bytes: live_bytes(heap),
            error_bytes: heap.blocks.live().map(variance).sum::<f64>().sqrt() as u64,
            malloc_used,
        })
    }

    /// Less is normal, since the blocks from before the recorder was loaded were not sampled.
    fn holds(&self) -> bool {
        let allowed = self.malloc_used as f64 * (1.0 + UNTOUCHED_SHARE) + UNTOUCHED_BYTES;
        self.sampled_bytes as f64 - CHANCE_DEVIATIONS * self.error_bytes as f64 <= allowed
    }
}

/// "Most of its bytes" are most of the live ones; if none are live, of all that it ever had.
#[derive(Debug, Serialize)]
pub struct MallocRow {
    /// These three are `None` for blocks without a Ruby stack, such as those of a native thread.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub method: Option<String>,
    /// The innermost line of the application, and the entry point: each that of most of its bytes.
    pub app: Option<Place>,
    pub entry_point: Option<String>,
    #[serde(flatten)]
    pub library: LibraryName,
    pub function: Option<String>,
    /// Where in the library the call is, if the function is unknown.
    pub offset: Option<u64>,
    /// The class whose objects point to most of its bytes.
    pub owner: Option<String>,
    #[serde(flatten)]
    pub estimates: Estimates,
}

#[derive(Debug, Serialize)]
pub struct LibraryRow {
    #[serde(flatten)]
    pub library: LibraryName,
    #[serde(flatten)]
    pub estimates: Estimates,
}

/// Both are `None` for blocks that code outside any library asked for, such as a JIT's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LibraryName {
    /// The file's name.
    #[serde(rename = "library")]
    pub name: Option<String>,
    #[serde(rename = "library_path")]
    pub path: Option<String>,
}

fn live_bytes(heap: &Heap) -> u64 {
    heap.blocks.live().map(Block::resident_weight).fold(0, u64::saturating_add)
}

/// The blocks that were live at the event at which some measure was highest so far.
#[derive(Default)]
struct HighPoint {
    height: u64,
    cycle: u64,
    /// Each block's id and resident weight, by id.
    blocks: Vec<(u64, u64)>,
    /// The bytes of those that have been counted, by the index of their [`Tally`].
    by_tally: FxHashMap<usize, u64>,
}

impl HighPoint {
    fn observe(&mut self, heap: &Heap, height: u64) {
        if height > self.height {
            (self.height, self.cycle) = (height, heap.event.cycle);
            self.blocks.clear();
            self.blocks.extend(heap.blocks.live().map(|block| (block.id, block.resident_weight())));
            self.by_tally.clear();
        }
    }

    fn count(&mut self, block: &Block, tally: usize) {
        if let Ok(at) = self.blocks.binary_search_by_key(&block.id, |&(id, _)| id) {
            let bytes = self.by_tally.entry(tally).or_default();
            *bytes = bytes.saturating_add(self.blocks[at].1);
        }
    }

    fn bytes(&self, tally: usize) -> u64 {
        self.by_tally.get(&tally).copied().unwrap_or(0)
    }
}

/// The samples of one Ruby stack and one native stack.
#[derive(Default)]
struct Tally {
    estimates: Estimates,
    /// The bytes born less those freed, by `GC.count`. Where start-up ends is known only after the replay.
    changes: BTreeMap<u64, i64>,
    /// By whether the blocks are still live, and by their owner's class.
    owned: BTreeMap<(bool, Option<ClassId>), u64>,
}

/// It counts a block when that is freed or the reel ends, since its owner, and with that its line, may be found late.
pub(super) struct Pass<'a> {
    reel: &'a Reel,
    samples: u64,
    tallies: IndexMap<(Option<SiteId>, Vec<NativeFrame>), Tally, FxBuildHasher>,
    highest_rss: HighPoint,
    highest_sum: HighPoint,
    check: Option<Check>,
}

impl<'a> Pass<'a> {
    pub fn new(reel: &'a Reel) -> Self {
        let (highest_rss, highest_sum, tallies) = Default::default();
        Pass { reel, samples: 0, tallies, highest_rss, highest_sum, check: None }
    }

    pub fn observe(&mut self, heap: &Heap) {
        if !self.reel.has_blocks() {
            return;
        }
        heap.blocks.freed().iter().for_each(|block| self.count(block));
        self.highest_rss.observe(heap, heap.event.rss);
        self.highest_sum.observe(heap, live_bytes(heap));
        self.check = Check::of(heap).or(self.check);
        if heap.index + 1 == self.reel.moments.len() {
            heap.blocks.live().for_each(|block| self.count(block));
        }
    }

    fn count(&mut self, block: &Block) {
        let reel = self.reel;
        let entry = self.tallies.entry((block.site(), block.native.clone()));
        self.highest_rss.count(block, entry.index());
        self.highest_sum.count(block, entry.index());
        self.samples += 1;

        let (tally, bytes, is_live) = (entry.or_default(), block.resident_weight(), block.freed.is_none());
        let born = block.born.filter(|born| reel.deleted_segments == 0 || born.time > reel.moments[0].time);
        let mut own = Estimates { allocated_bytes: born.map_or(0, |_| block.weight), ..Estimates::default() };
        if is_live {
            (own.live_bytes, own.live_blocks, own.live_samples) = (bytes, block.count(), 1);
        }
        tally.estimates = [tally.estimates, own].into_iter().sum();
        for (when, change) in [(born, bytes as i64), (block.freed, -(bytes as i64))] {
            if let Some(when) = when {
                let sum = tally.changes.entry(when.cycle).or_default();
                *sum = sum.saturating_add(change);
            }
        }
        let owner = block.owner.map(|owner| reel.kinds.kind(owner.kind).class);
        let owned = tally.owned.entry((is_live, owner)).or_default();
        *owned = owned.saturating_add(bytes);
    }

    /// `None` if no block was sampled.
    pub fn finish(self, growth_from_cycle: u64) -> Option<Malloc> {
        let Pass { reel, samples, mut tallies, highest_rss, highest_sum, check } = self;
        if samples == 0 {
            return None;
        }
        for (index, Tally { estimates, changes, .. }) in tallies.values_mut().enumerate() {
            (estimates.peak_bytes, estimates.most_bytes) = (highest_rss.bytes(index), highest_sum.bytes(index));
            estimates.growth_bytes = changes.range(growth_from_cycle..).fold(0, |sum, (_, &it)| it.saturating_add(sum));
        }

        let (symbols, origins) = (Symbols::new(reel), Origins::new(reel));
        let mut groups: BTreeMap<RowKey, Vec<(Option<SiteId>, &Tally)>> = BTreeMap::new();
        for ((site, native), tally) in &tallies {
            let key = RowKey::new(site.map(|site| reel.sites.top(site)), symbols.caller(native));
            groups.entry(key).or_default().push((*site, tally));
        }
        let mut rows: Vec<MallocRow> =
            groups.into_iter().map(|(key, tallies)| key.row(reel, &origins, &tallies)).collect();
        rows.sort_by_key(|row| row.estimates.rank());
        Some(Malloc {
            rate: reel.header.malloc_rate,
            samples,
            total: rows.iter().map(|row| row.estimates).sum(),
            growth_from_cycle,
            most_cycle: highest_sum.cycle,
            trusted: check.map(|check| check.holds()),
            check,
            libraries: by_library(&rows),
            rows,
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    line: Option<FrameId>,
    library: LibraryName,
    function: Option<String>,
    offset: Option<u64>,
}

impl RowKey {
    fn new(line: Option<FrameId>, caller: Option<Caller>) -> RowKey {
        let library = caller.as_ref().map(|caller| caller.library);
        RowKey {
            line,
            library: LibraryName {
                name: library.map(|library| file_name(library).into()),
                path: library.map(|library| library.path.clone()),
            },
            offset: caller.as_ref().filter(|caller| caller.function.is_none()).map(|caller| caller.frame.offset),
            function: caller.and_then(|caller| caller.function),
        }
    }

    fn row(self, reel: &Reel, origins: &Origins, tallies: &[(Option<SiteId>, &Tally)]) -> MallocRow {
        let app = commonest(tallies, |site, _| origins.app(site?));
        let entry_point = commonest(tallies, |site, _| origins.entry_point(site?));
        let owner = commonest(tallies, |_, owner| owner);
        let frame = self.line.map(|line| reel.sites.frame(line));
        MallocRow {
            file: frame.map(|frame| frame.file.clone()),
            line: frame.map(|frame| frame.line),
            method: frame.map(|frame| frame.method.clone()),
            app: app.map(|app| Place::of(reel, app)),
            entry_point,
            library: self.library,
            function: self.function,
            offset: self.offset,
            owner: owner.map(|class| reel.kinds.class(class).name.clone()),
            estimates: tallies.iter().map(|(_, tally)| tally.estimates).sum(),
        }
    }
}

/// What `property`, given a stack and an owner's class, says of most of the bytes. That may be `None`.
fn commonest<T: Ord>(
    tallies: &[(Option<SiteId>, &Tally)],
    property: impl Fn(Option<SiteId>, Option<ClassId>) -> Option<T>,
) -> Option<T> {
    let mut sums: BTreeMap<(bool, Option<T>), u128> = BTreeMap::new();
    for (site, tally) in tallies {
        for (&(is_live, owner), &bytes) in &tally.owned {
            *sums.entry((is_live, property(*site, owner))).or_default() += u128::from(bytes);
        }
    }
    let ((_, value), _) = sums.into_iter().max_by_key(|&((is_live, _), bytes)| (is_live, bytes))?;
    value
}

fn by_library(rows: &[MallocRow]) -> Vec<LibraryRow> {
    let mut groups: BTreeMap<&LibraryName, Vec<Estimates>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry(&row.library).or_default().push(row.estimates));
    let row = |(library, all): (&LibraryName, Vec<Estimates>)| LibraryRow {
        library: library.clone(),
        estimates: all.into_iter().sum(),
    };
    let mut libraries: Vec<LibraryRow> = groups.into_iter().map(row).collect();
    libraries.sort_by_key(|row| row.estimates.rank());
    libraries
}
