//! Finds the pages of glibc's `malloc`, and the free chunks in them, by following its own lists.
//!
//! glibc's counters will not do: they count what is mapped, not what is resident. Nothing allocates on the way,
//! since that would change the lists. Another thread may change them all the same, so every step is checked.

use std::ops::Range;

use super::page_table::{PAGE, Page, PageTable};
use crate::os::deadline::Deadline;
use crate::os::mappings::{Backing, Mapping};
use crate::os::peek::Peek;
use crate::wire::ledger::{PAGE_BYTES, PageUse};

/// A chunk begins with two words, the second of which is its size with three flags. A free one goes on with
/// its list's forward and backward pointers.
const HEAD: usize = 16;
const LEAST_CHUNK: usize = 32;
const FLAGS: usize = 7;
const IS_MAPPED: usize = 2;

/// In an arena, the fast bins come just before the pointer to its top chunk. From that pointer, these are the
/// offsets of the other bins, which are two pointers each, and of the pointer to the next arena.
const FAST_BINS: usize = 10;
const BINS: usize = 127;
const FIRST_BIN: usize = 16;
const NEXT_ARENA: usize = FIRST_BIN + BINS * 16 + 16;

/// The arenas of threads consist of heaps, each aligned to this size. A heap begins with its arena, the heap before
/// it, its size, and the size that it once had.
const HEAP_ALIGNMENT: usize = 64 << 20;
/// The most that the main heap is expected to grow by during one read.
const RECENT_GROWTH: usize = 64 << 20;
/// Bounds for lists that a race may have turned into a circle.
const MOST_ARENAS: usize = 4096;
const MOST_HEAPS: usize = 4096;

/// How often an arena is read again after another thread has changed it meanwhile.
const TRIES: usize = 4;
/// Lists are followed side by side while there are so many, and for so many steps.
const LEAST_SIDE_BY_SIDE: usize = 2;
const MOST_ROUNDS: usize = 5000;

#[derive(Clone, Copy)]
pub struct Arenas {
    main: usize,
    /// The offset of an arena's pointer to its top chunk.
    top: usize,
    /// The pointers of fast bins are scrambled with their own address.
    is_scrambled: bool,
}

impl Arenas {
    /// The main arena has no symbol. It is among the variables of the library that has `code`, and its last bin is
    /// never used: an empty bin points twice to just before itself. The proof is that the ring of arenas closes.
    pub fn find(mappings: &[Mapping], code: usize, minor: u32, peek: &mut Peek) -> Option<Arenas> {
        let variables = mappings.iter().find(|mapping| mapping.range.start > code && mapping.is_writable)?;
        let is_empty_bin = |&bin: &usize| peek.words(bin) == Some([bin - HEAD; 2]);
        let last_bin = variables.range.clone().step_by(8).rev().find(is_empty_bin)?;
        let top = FAST_BINS * 8 + if minor >= 27 { 16 } else { 8 };
        let arenas = Arenas { main: last_bin - (BINS - 1) * 16 - FIRST_BIN - top, top, is_scrambled: minor >= 32 };
        arenas.each(peek, |_, _| Some(())).and(Some(arenas))
    }

    fn each(self, peek: &mut Peek, mut visit: impl FnMut(usize, &mut Peek) -> Option<()>) -> Option<()> {
        let mut arena = self.main;
        for _ in 0..MOST_ARENAS {
            visit(arena, peek)?;
            arena = peek.word(arena.checked_add(self.top + NEXT_ARENA)?)?;
            if arena == self.main {
                return Some(());
            }
        }
        None
    }

    /// Claims `malloc`'s pages and counts their free bytes. Gives what `malloc_trim(0)` would return, or `None` if
    /// the free bytes could not be counted by the deadline.
    pub fn claim(
        self,
        mappings: &[Mapping],
        table: &mut PageTable,
        peek: &mut Peek,
        deadline: &mut Deadline,
    ) -> Option<u64> {
        let (mut trimmable, mut lists) = (Some(0), Vec::with_capacity(FAST_BINS + BINS));
        let walked = self.each(peek, |arena, peek| {
            let of_arena = (0..TRIES).find_map(|_| self.read_arena(arena, mappings, table, peek, &mut lists, deadline));
            trimmable = trimmable.zip(of_arena).map(|(sum, more)| sum + more);
            Some(())
        });
        table.claim_where(PageUse::MallocUsed, |address| mapped_chunk(address, mappings, peek));
        let trimmable = walked.and(trimmable);
        if trimmable.is_none() {
            table.blur_malloc();
        }
        trimmable
    }

    fn read_arena(
        self,
        arena: usize,
        mappings: &[Mapping],
        table: &mut PageTable,
        peek: &mut Peek,
        lists: &mut Vec<FreeList>,
        deadline: &mut Deadline,
    ) -> Option<u64> {
        peek.forget();
        let (top, mut bytes) = (peek.word(arena + self.top)?, 0);
        self.each_heap(arena, top, mappings, peek, |heap| {
            bytes += heap.len();
            table.claim(heap.clone(), PageUse::MallocUsed);
            table.forget_free(heap);
        })?;
        let top_size = peek.word(top.checked_add(8)?)? & !FLAGS;
        table.add_free(top..top.checked_add(top_size)?);
        // The free chunks cannot be more than the heaps, which ends a walk that goes in a circle.
        self.lists(arena, peek, lists)?;
        walk(lists, peek, |chunk| {
            bytes = bytes.checked_sub(chunk.len()).filter(|_| !deadline.has_passed())?;
            table.add_free(chunk);
            Some(())
        })?;

        let is_free = |page: &&Page| page.used_for() == PageUse::MallocFree;
        let mut pages = 0;
        self.each_heap(arena, top, mappings, peek, |heap| pages += table.within(heap).iter().filter(is_free).count())?;
        if arena != self.main {
            // `malloc_trim` first joins the free chunks next to a top chunk with it, and then shrinks only the main one.
            let newest = table.within(top - top % HEAP_ALIGNMENT..top + top_size);
            pages = pages.saturating_sub(newest.iter().rev().take_while(is_free).count());
        }
        Some(pages as u64 * PAGE_BYTES)
    }

    fn each_heap(
        self,
        arena: usize,
        top: usize,
        mappings: &[Mapping],
        peek: &mut Peek,
        mut visit: impl FnMut(Range<usize>),
    ) -> Option<()> {
        if arena == self.main {
            let heaps = mappings.iter().filter(|it| it.backing == Backing::Break);
            heaps.clone().for_each(|it| visit(it.range.clone()));
            // Where `brk` has failed it goes on in mappings that nothing lists. The heap may have grown since its own.
            return heaps.clone().any(|it| (it.range.start..it.range.end + RECENT_GROWTH).contains(&top)).then_some(());
        }
        let mut heap = top - top % HEAP_ALIGNMENT;
        for _ in 0..MOST_HEAPS {
            let [_, before, size, _] = peek.words(heap).filter(|head| head[0] == arena && head[2] <= HEAP_ALIGNMENT)?;
            visit(heap..heap + size);
            if before == 0 {
                return Some(());
            }
            heap = before;
        }
        None
    }

    /// The lists of free chunks that are not empty.
    fn lists(self, arena: usize, peek: &mut Peek, lists: &mut Vec<FreeList>) -> Option<()> {
        lists.clear();
        for index in 0..FAST_BINS {
            let chunk = peek.word(arena + self.top - (FAST_BINS - index) * 8)?;
            lists.push(FreeList::Fast { chunk, size: LEAST_CHUNK + index * HEAD, is_scrambled: self.is_scrambled });
        }
        for bin in (0..BINS).map(|index| arena + self.top + FIRST_BIN + index * 16) {
            lists.push(FreeList::Ring { chunk: peek.word(bin)?, before: bin - HEAD, end: bin - HEAD });
        }
        lists.retain(|list| list.chunk().is_some());
        Some(())
    }
}

/// What is left of a list of free chunks, from `chunk` on.
#[derive(Clone, Copy)]
enum FreeList {
    /// Its chunks have one size, and it ends with 0.
    Fast { chunk: usize, size: usize, is_scrambled: bool },
    /// It is linked both ways, through a chunk that is only imagined around the bin's two pointers.
    Ring { chunk: usize, before: usize, end: usize },
}

impl FreeList {
    /// `None` at its end.
    fn chunk(&self) -> Option<usize> {
        match *self {
            FreeList::Fast { chunk, .. } => (chunk != 0).then_some(chunk),
            FreeList::Ring { chunk, end, .. } => (chunk != end).then_some(chunk),
        }
    }

    /// Goes on past its chunk, whose first words these are, and gives that chunk. `None` if they do not fit.
    fn step(&mut self, [_, size, next, back]: [usize; 4]) -> Option<Range<usize>> {
        let (start, size) = (self.chunk()?, size & !FLAGS);
        match self {
            FreeList::Fast { chunk, size: expected, is_scrambled } if size == *expected => {
                *chunk = next ^ if *is_scrambled { (start + HEAD) >> 12 } else { 0 };
            }
            FreeList::Ring { chunk, before, .. } if back == *before && size >= LEAST_CHUNK => {
                (*before, *chunk) = (start, next);
            }
            _ => return None,
        }
        Some(start..start.checked_add(size)?)
    }
}

/// Many lists are followed side by side, a step of each with one read. What remains are a few long ones. Those are
/// followed singly, since their chunks are often neighbours, which are read together.
fn walk(lists: &mut Vec<FreeList>, peek: &mut Peek, mut add: impl FnMut(Range<usize>) -> Option<()>) -> Option<()> {
    for _ in 0..MOST_ROUNDS {
        if lists.len() < LEAST_SIDE_BY_SIDE {
            break;
        }
        let heads = peek.gather(&mut lists.iter().filter_map(FreeList::chunk))?;
        lists.iter_mut().zip(heads).try_for_each(|(list, head)| add(list.step(head)?))?;
        lists.retain(|list| list.chunk().is_some());
    }
    for list in lists {
        while let Some(chunk) = list.chunk() {
            add(list.step(peek.words(chunk)?)?)?;
        }
    }
    Some(())
}

/// The length of the large block that has a mapping of its own from `address` on, if there is one.
fn mapped_chunk(address: usize, mappings: &[Mapping], peek: &mut Peek) -> Option<usize> {
    let index = mappings.partition_point(|mapping| mapping.range.end <= address);
    let is_plain = |it: &&Mapping| it.backing == Backing::Anonymous && it.is_writable && !it.is_executable;
    mappings.get(index).filter(is_plain)?;
    let [_, size] = peek.words(address).filter(|&[before, size]| before == 0 && size % PAGE == IS_MAPPED)?;
    // A block that has grown, or a part of which was locked or advised on, may span several mappings.
    let (length, mut end) = (size - IS_MAPPED, address);
    for mapping in mappings[index..].iter().take_while(is_plain) {
        if mapping.range.start > end || end - address >= length {
            break;
        }
        end = mapping.range.end;
    }
    (1..=end - address).contains(&length).then_some(length)
}
