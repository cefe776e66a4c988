//! Where in a frame of the whole process each 4 KiB page lies.
//!
//! A frame is a stack of bands. A band holds, in address order and row by row, the pages that were resident in it
//! at any read of the reel. So a page keeps its place, and addresses that were only reserved take no room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::reel::wire::ledger::{Allocator, PAGE_BYTES, PageUse, Run};
use crate::replay::Ledger;

/// The most pages that all bands together may hold: 256 GiB.
pub const MAX_RESIDENT_PAGES: u64 = 1 << 26;

/// glibc reserves the memory of a thread's arena in pieces of this size, aligned to it.
const ARENA_BYTES: u64 = 64 << 20;
/// The main arena follows the executable, and all other memory is mapped at least this far above the two.
const MAIN_ARENA_DISTANCE: u64 = 4 << 30;
/// A run this near to the one before is no sign of an arena. It rejects the transient heap of Ruby 3.1 and 3.2, a
/// block of 32 MiB in which every eighth page is resident.
const SPARSE_BLOCK_GAP: u64 = 64 << 10;
/// In an arena, a hole of up to this many pages keeps its room even if no read found it resident.
const KEPT_HOLE_PAGES: u64 = 64;
const MIN_WIDTH: usize = 64;

/// What a band holds. Bands stand in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    MainArena,
    /// By falling address, which is about the order in which they were made.
    Arena(Reverse<u64>),
    /// What malloc has outside glibc's arenas: blocks that it maps one by one, or all of another allocator.
    Malloc,
    Slots,
    Stacks,
    Jit,
    Files,
    Other,
}

impl Region {
    pub fn label(self) -> &'static str {
        match self {
            Region::MainArena | Region::Arena(_) => "arena",
            Region::Malloc => "malloc",
            Region::Slots => "slots",
            Region::Stacks => "stacks",
            Region::Jit => "JIT",
            Region::Files => "files",
            Region::Other => "other",
        }
    }

    /// The resident runs of a read, each with its region.
    pub fn of_runs(ledger: &Ledger) -> Vec<(Region, Run)> {
        let (mut placed, mut of_malloc) = (Vec::new(), Vec::new());
        for &run in ledger.resident.iter().filter(|run| run.pages > 0) {
            let region = match run.used_for {
                PageUse::MallocUsed | PageUse::MallocMostlyFree | PageUse::MallocFree | PageUse::Malloc => {
                    Region::Malloc
                }
                PageUse::Slots => Region::Slots,
                PageUse::Stack => Region::Stacks,
                PageUse::Jit => Region::Jit,
                PageUse::File => Region::Files,
                PageUse::Other | PageUse::Shared | PageUse::Private => Region::Other,
            };
            match (region, ledger.allocator) {
                (Region::Malloc, Allocator::Glibc) => of_malloc.push(run),
                _ => placed.push((region, run)),
            }
        }
        let lowest = ledger.resident.chunk_by(|a, b| b.address - a.end() < MAIN_ARENA_DISTANCE).next();
        let main_end = lowest.and_then(<[Run]>::last).map_or(0, Run::end);
        let (main, mapped) = of_malloc.split_at(of_malloc.partition_point(|run| run.address < main_end));
        placed.extend(main.iter().map(|&run| (Region::MainArena, run)));
        place_in_arenas(mapped, &mut placed);
        placed
    }
}

/// Sorts what glibc has mapped into the arenas of threads. The reel does not name those, but their addresses tell.
fn place_in_arenas(mapped: &[Run], placed: &mut Vec<(Region, Run)>) {
    // A block with a mapping of its own has no free page. Its run may go on into an arena that lies just above it.
    let start_of = |address: u64| address - address % ARENA_BYTES;
    let (mut arenas, mut last_end) = (BTreeSet::new(), 0);
    for run in mapped {
        let opens_arena = run.address.is_multiple_of(ARENA_BYTES) && run.address - last_end > SPARSE_BLOCK_GAP;
        if opens_arena || matches!(run.used_for, PageUse::MallocMostlyFree | PageUse::MallocFree) {
            arenas.insert(start_of(run.address));
        }
        last_end = run.end();
    }
    for run in mapped {
        let mut address = run.address;
        while address < run.end() {
            let (region, end) = match arenas.range(start_of(address)..).next() {
                Some(&arena) if arena <= address => (Region::Arena(Reverse(arena)), arena + ARENA_BYTES),
                next => (Region::Malloc, next.copied().unwrap_or(u64::MAX)),
            };
            let end = end.min(run.end());
            placed.push((region, Run { address, pages: (end - address) / PAGE_BYTES, ..*run }));
            address = end;
        }
    }
}

/// The pages that were resident at any read so far.
#[derive(Debug, Default)]
pub struct ResidentPages {
    /// For each region, the end of each range of page numbers by its start. No two ranges touch.
    ranges: BTreeMap<Region, BTreeMap<u64, u64>>,
    pub uses: FxHashSet<PageUse>,
}

impl ResidentPages {
    pub(super) fn add(&mut self, ledger: &Ledger) {
        for (region, run) in Region::of_runs(ledger) {
            let hole = if matches!(region, Region::MainArena | Region::Arena(_)) { KEPT_HOLE_PAGES } else { 0 };
            let ranges = self.ranges.entry(region).or_default();
            let (mut start, mut end) = (run.address / PAGE_BYTES, run.end() / PAGE_BYTES);
            while let Some((&from, &to)) = ranges.range(..=end + hole).next_back()
                && to + hole >= start
            {
                ranges.remove(&from);
                (start, end) = (start.min(from), end.max(to));
            }
            ranges.insert(start, end);
            self.uses.insert(run.used_for);
        }
    }

    /// How many pages need a place.
    pub fn count(&self) -> u64 {
        self.ranges.values().map(pages_in).fold(0, u64::saturating_add)
    }
}

fn pages_in(ranges: &BTreeMap<u64, u64>) -> u64 {
    ranges.iter().map(|(start, end)| end - start).sum()
}

/// Pages that follow each other both in memory and in the frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub address: u64,
    pub pages: usize,
    /// The index of the first page's pixel.
    pub pixel: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryBand {
    pub region: Region,
    pub top: usize,
    /// In address order.
    pub stretches: Vec<Stretch>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryLayout {
    pub width: usize,
    pub height: usize,
    /// In the order of their regions.
    pub bands: Vec<MemoryBand>,
}

impl MemoryLayout {
    /// The width that brings the frame near to 16:9. Very many bands leave it taller.
    pub fn width_for(resident: &ResidentPages) -> usize {
        let least = (resident.count() as usize * 16 / 9).isqrt().max(MIN_WIDTH);
        let pages: Vec<usize> = resident.ranges.values().map(|ranges| pages_in(ranges) as usize).collect();
        let height = |width: usize| pages.iter().map(|pages| pages.div_ceil(width) + band_gap(width)).sum::<usize>();
        let most = least * 3 / 2;
        (least..most).step_by(least / MIN_WIDTH).find(|&width| width * 9 >= height(width) * 16).unwrap_or(most)
    }

    /// For at most [`MAX_RESIDENT_PAGES`].
    pub fn new(resident: &ResidentPages, width: usize) -> MemoryLayout {
        let (mut bands, mut bottom) = (Vec::new(), 0);
        for (&region, ranges) in &resident.ranges {
            let top = if bands.is_empty() { 0 } else { bottom + band_gap(width) };
            let (mut stretches, mut pixel) = (Vec::new(), top * width);
            for (start, end) in ranges {
                let pages = (end - start) as usize;
                stretches.push(Stretch { address: start * PAGE_BYTES, pages, pixel });
                pixel += pages;
            }
            bottom = pixel.div_ceil(width);
            bands.push(MemoryBand { region, top, stretches });
        }
        MemoryLayout { width, height: bottom.max(1), bands }
    }

    /// The pixels of a run of one of the reads that the layout was made from.
    pub fn pixels(&self, region: Region, run: Run) -> Range<usize> {
        let stretches = &self.bands[self.bands.partition_point(|band| band.region < region)].stretches;
        let stretch = stretches[stretches.partition_point(|stretch| stretch.address <= run.address) - 1];
        let first = stretch.pixel + ((run.address - stretch.address) / PAGE_BYTES) as usize;
        first..first + run.pages as usize
    }
}

/// Blank rows between two bands. At a size that fits a screen, they leave room for a label beside the thinnest.
fn band_gap(width: usize) -> usize {
    (width / 90).max(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAP: u64 = 0x5500_0000_1000;
    const ARENA: u64 = 0x7f00_0000_0000;

    fn ledger(allocator: Allocator, runs: &[(u64, u64, PageUse)]) -> Ledger {
        let resident = runs.iter().map(|&(address, pages, used_for)| Run { address, pages, used_for }).collect();
        Ledger { allocator, resident, ..Ledger::default() }
    }

    #[test]
    fn each_arena_is_one_band_whatever_its_holes() {
        use PageUse::{MallocFree, MallocUsed};
        let runs = [
            (HEAP, 2, MallocUsed),
            (HEAP.next_multiple_of(ARENA_BYTES), 2, MallocFree),
            (ARENA - 8192, 5, MallocUsed),
            (ARENA + (40 << 20), 2, MallocFree),
            (ARENA + ARENA_BYTES, 2, MallocUsed),
            (ARENA + 2 * ARENA_BYTES + 4096, 100_000, MallocUsed),
        ];
        let regions = |allocator| {
            Vec::from_iter(Region::of_runs(&ledger(allocator, &runs)).iter().map(|(region, run)| (*region, run.pages)))
        };
        let [first, second] = [ARENA, ARENA + ARENA_BYTES].map(|address| Region::Arena(Reverse(address)));
        let (main, mapped) = (Region::MainArena, Region::Malloc);
        assert_eq!(
            regions(Allocator::Glibc),
            [(main, 2), (main, 2), (mapped, 2), (first, 3), (first, 2), (second, 2), (mapped, 100_000)]
        );
        assert_eq!(regions(Allocator::Jemalloc), runs.map(|(_, pages, _)| (mapped, pages)));
    }

    #[test]
    fn a_sparse_block_across_an_aligned_address_is_no_arena() {
        let runs = [HEAP, ARENA - (32 << 10), ARENA, ARENA + (32 << 10)].map(|at| (at, 1, PageUse::MallocUsed));
        let placed = Region::of_runs(&ledger(Allocator::Glibc, &runs));
        assert!(placed[1..].iter().all(|(region, _)| *region == Region::Malloc), "{placed:?}");
    }

    #[test]
    fn a_page_keeps_a_place_of_its_own_and_reserved_addresses_take_none() {
        let reads = [
            [(HEAP, 100, PageUse::MallocUsed), (ARENA, 10, PageUse::MallocFree), (1 << 47, 5, PageUse::Stack)],
            [(HEAP + 50 * 4096, 900, PageUse::MallocFree), (ARENA, 1, PageUse::Slots), (1 << 47, 9, PageUse::Stack)],
        ]
        .map(|runs| ledger(Allocator::Glibc, &runs));
        let mut resident = ResidentPages::default();
        reads.iter().for_each(|ledger| resident.add(ledger));
        assert_eq!(resident.count(), 950 + 10 + 1 + 9);

        let layout = MemoryLayout::new(&resident, MemoryLayout::width_for(&resident));
        let mut owners = vec![None; layout.width * layout.height];
        for (region, run) in reads.iter().flat_map(Region::of_runs) {
            for (pixel, page) in layout.pixels(region, run).zip(run.address / PAGE_BYTES..) {
                assert_eq!(*owners[pixel].get_or_insert((region, page)), (region, page));
            }
        }
        assert_eq!(owners.iter().flatten().count() as u64, resident.count());
    }
}
