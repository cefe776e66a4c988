//! The resident pages of anonymous memory, and what each has been found to be used for.

use std::ops::Range;

use crate::os::collections::List;
use crate::os::mappings::{self, Backing, Mapping};
use crate::wire::ledger::{MallocBytes, PAGE_BYTES, PageUse};

pub const PAGE: usize = PAGE_BYTES as usize;
/// A larger mapping is a reservation, such as a sanitizer's. Looking for its few resident pages would take seconds,
/// so they stay unexplained.
const LARGEST_MAPPING: usize = 1 << 38;

#[derive(Clone, Copy)]
pub struct Page {
    pub address: usize,
    /// [`PageUse::Other`] until something claims it.
    claim: PageUse,
    /// For [`PageUse::MallocUsed`], how many of its bytes are in free chunks.
    free: u16,
}

impl Page {
    pub fn used_for(&self) -> PageUse {
        match usize::from(self.free) {
            PAGE => PageUse::MallocFree,
            free if free >= PAGE / 2 => PageUse::MallocMostlyFree,
            _ => self.claim,
        }
    }
}

/// In address order.
#[derive(Default)]
pub struct PageTable(List<Page>);

impl PageTable {
    pub fn fill(&mut self, mappings: &[Mapping]) {
        self.0.clear();
        let mut add = |range: Range<usize>| {
            self.0.extend(range.step_by(PAGE).map(|address| Page { address, claim: PageUse::Other, free: 0 }));
        };
        for mapping in mappings.iter().filter(|mapping| mapping.backing != Backing::File && mapping.rss > 0) {
            match mapping.range.len() {
                length if length as u64 == mapping.rss => add(mapping.range.clone()),
                ..=LARGEST_MAPPING => mappings::each_resident(mapping.range.clone(), &mut add),
                _ => {}
            }
        }
    }

    /// The places of the pages that have any part of `range`.
    fn places(&self, range: Range<usize>) -> Range<usize> {
        let first = self.0.partition_point(|page| page.address + PAGE <= range.start);
        let near = &self.0[first..self.0.len().min(first + range.len() / PAGE + 2)];
        first..first + near.partition_point(|page| page.address < range.end)
    }

    pub fn within(&self, range: Range<usize>) -> &[Page] {
        &self.0[self.places(range)]
    }

    fn within_mut(&mut self, range: Range<usize>) -> &mut [Page] {
        let places = self.places(range);
        &mut self.0[places]
    }

    /// The first claim to a page holds.
    pub fn claim(&mut self, range: Range<usize>, claim: PageUse) {
        let unclaimed = self.within_mut(range).iter_mut().filter(|page| page.claim == PageUse::Other);
        unclaimed.for_each(|page| page.claim = claim);
    }

    /// Asks `length_at` of each unclaimed page how many bytes to claim from there.
    pub fn claim_where(&mut self, claim: PageUse, mut length_at: impl FnMut(usize) -> Option<usize>) {
        let mut end = 0;
        for page in self.0.iter_mut().filter(|page| page.claim == PageUse::Other) {
            if page.address >= end {
                end = page.address.saturating_add(length_at(page.address).unwrap_or(0));
            }
            if page.address < end {
                page.claim = claim;
            }
        }
    }

    /// Counts a free chunk into the pages that `malloc` has claimed.
    pub fn add_free(&mut self, chunk: Range<usize>) {
        for page in self.within_mut(chunk.clone()).iter_mut().filter(|page| page.claim == PageUse::MallocUsed) {
            let overlap = chunk.end.min(page.address + PAGE) - chunk.start.max(page.address);
            page.free = (usize::from(page.free) + overlap).min(PAGE) as u16;
        }
    }

    pub fn forget_free(&mut self, range: Range<usize>) {
        self.within_mut(range).iter_mut().for_each(|page| page.free = 0);
    }

    /// Marks `malloc`'s pages as neither used nor free.
    pub fn blur_malloc(&mut self) {
        for page in self.0.iter_mut().filter(|page| page.claim == PageUse::MallocUsed) {
            (page.claim, page.free) = (PageUse::Malloc, 0);
        }
    }

    /// A page that has only been read shows as resident, and is not. So where a mapping has more pages here than its
    /// RSS allows, the excess is taken from its blocks in use and its unexplained memory, from the end.
    pub fn drop_phantoms(&mut self, mappings: &[Mapping]) {
        for mapping in mappings.iter().filter(|mapping| mapping.backing != Backing::File && mapping.rss > 0) {
            let pages = self.within_mut(mapping.range.clone());
            let excess = pages.len().saturating_sub(mapping.rss as usize / PAGE);
            let may_be =
                |page: &&mut Page| matches!(page.claim, PageUse::MallocUsed | PageUse::Other) && page.free == 0;
            pages.iter_mut().rev().filter(may_be).take(excess).for_each(|page| page.free = u16::MAX);
        }
        self.0.retain(|page| page.free != u16::MAX);
    }

    pub fn bytes(&self, claim: PageUse) -> u64 {
        self.0.iter().filter(|page| page.claim == claim).count() as u64 * PAGE_BYTES
    }

    pub fn malloc_bytes(&self, trimmable: u64) -> MallocBytes {
        let free = self.0.iter().map(|page| u64::from(page.free)).sum();
        MallocBytes { used: self.bytes(PageUse::MallocUsed) - free, free, trimmable }
    }
}
