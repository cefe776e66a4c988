//! Finds the pages of glibc's `malloc`, and the free chunks in them, by following its own lists.
//!
//! glibc's counters will not do: they count what is mapped, not what is resident. Nothing here allocates, since that
//! would change the lists. Another thread may change them all the same, so every step is checked.

use std::ops::Range;

use super::page_table::{PAGE, Page, PageTable};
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
/// Bounds for lists that a race may have turned into a circle.
const MOST_ARENAS: usize = 4096;
const MOST_HEAPS: usize = 4096;

/// How often an arena is read again after another thread has changed it meanwhile.
const TRIES: usize = 4;
/// A read costs about a microsecond. After so many, the program has stood still for long enough.
const MOST_READS: u64 = 400_000;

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
    /// the free bytes could not be counted.
    pub fn claim(self, mappings: &[Mapping], table: &mut PageTable, peek: &mut Peek) -> Option<u64> {
        let mut trimmable = Some(0);
        let walked = self.each(peek, |arena, peek| {
            let of_arena = (0..TRIES).find_map(|_| self.read_arena(arena, mappings, table, peek));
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

    fn read_arena(self, arena: usize, mappings: &[Mapping], table: &mut PageTable, peek: &mut Peek) -> Option<u64> {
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
        let mut add = |chunk: usize, size: usize| {
            bytes = bytes.checked_sub(size).filter(|_| size >= LEAST_CHUNK && size.is_multiple_of(HEAD))?;
            table.add_free(chunk..chunk.checked_add(size)?);
            Some(())
        };
        (0..FAST_BINS).try_for_each(|bin| self.walk_fast_bin(arena, bin, peek, &mut add))?;
        (0..BINS).try_for_each(|bin| walk_bin(arena + self.top + FIRST_BIN + bin * 16, peek, &mut add))?;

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
            mappings.iter().filter(|it| it.backing == Backing::Break).for_each(|it| visit(it.range.clone()));
            return Some(());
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

    fn walk_fast_bin(
        self,
        arena: usize,
        bin: usize,
        peek: &mut Peek,
        add: &mut impl FnMut(usize, usize) -> Option<()>,
    ) -> Option<()> {
        let (mut chunk, size) = (peek.word(arena + self.top - (FAST_BINS - bin) * 8)?, LEAST_CHUNK + bin * HEAD);
        while chunk != 0 {
            let [_, _, next] = peek.words(chunk).filter(|head| head[1] & !FLAGS == size && peek.calls < MOST_READS)?;
            add(chunk, size)?;
            chunk = next ^ if self.is_scrambled { (chunk + HEAD) >> 12 } else { 0 };
        }
        Some(())
    }
}

/// A bin is a ring through a chunk that is only imagined, whose two pointers are at `bin`.
fn walk_bin(bin: usize, peek: &mut Peek, add: &mut impl FnMut(usize, usize) -> Option<()>) -> Option<()> {
    let (mut before, mut chunk) = (bin - HEAD, peek.word(bin)?);
    while chunk != bin - HEAD {
        let [_, size, next, _] = peek.words(chunk).filter(|head| head[3] == before && peek.calls < MOST_READS)?;
        add(chunk, size & !FLAGS)?;
        (before, chunk) = (chunk, next);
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
