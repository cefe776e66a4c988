//! Reads the ledger: finds out what each resident page of the process is used for.
//!
//! It only reads, takes none of `malloc`'s locks, and survives whatever other threads do meanwhile.
//! `docs/reference/memory.md` has the method.

mod glibc;
mod page_table;

use std::ops::Range;

use self::page_table::{PAGE, PageTable};
use crate::os::allocator::{self, Allocator, Jemalloc};
use crate::os::collections::List;
use crate::os::deadline::Deadline;
use crate::os::mappings::{self, Backing, Mapping, PageMap};
use crate::os::memory;
use crate::os::peek::Peek;
use crate::runtime::hook_table;
use crate::vm::page_list::Pages;
use crate::vm::transient_heap;
use crate::wire::ledger::{self, LedgerRecord, MallocBytes, PAGE_BYTES, PageUse, Run};

/// An inaccessible mapping of at most this size is a stack's guard. It rejects the unused rest of an arena.
const LARGEST_GUARD: usize = 64 << 10;
/// The kernel joins neighbouring anonymous mappings. So only this much after a guard is taken for its stack, and only
/// this much after a library for its variables.
const LARGEST_STACK: usize = 16 << 20;
const LARGEST_VARIABLES: usize = 1 << 20;
/// How long the program may stand still for a walk of `malloc`'s free chunks, and how long its exit may wait.
const WALK_NANOS: u64 = 100_000_000;
const WALK_AT_EXIT_NANOS: u64 = 2_000_000_000;

pub struct Reading {
    pub record: LedgerRecord,
    /// Malloc is unknown, since it has too many free chunks.
    pub ran_out_of_time: bool,
    mappings: List<Mapping>,
}

#[derive(Default)]
pub struct Reader {
    /// It is kept between reads, since freeing a large block makes glibc raise its threshold for `mmap`, which
    /// would change how the program's own memory is laid out.
    table: PageTable,
    arenas: Option<glibc::Arenas>,
    transient_heap: Option<Range<usize>>,
}

impl Reader {
    /// `None` where the system does not tell.
    pub fn read(&mut self, heap: Pages) -> Option<Reading> {
        let (mappings, mut peek) = (mappings::mappings()?, Peek::default());
        self.table.fill(&mappings);
        heap.extents().for_each(|page| self.table.claim(page, PageUse::Slots));
        self.claim_unlisted_pages(heap, &mut peek);
        self.claim_transient_heap(heap, &mut peek);
        let mut deadline =
            Deadline::after(if hook_table::is_shutting_down() { WALK_AT_EXIT_NANOS } else { WALK_NANOS });
        let (allocator, trimmable) = match allocator::allocator() {
            Allocator::Glibc { code, minor } => {
                self.arenas = self.arenas.or_else(|| glibc::Arenas::find(&mappings, code, minor, &mut peek));
                let trimmable =
                    self.arenas.and_then(|arenas| arenas.claim(&mappings, &mut self.table, &mut peek, &mut deadline));
                (ledger::Allocator::Glibc, trimmable)
            }
            Allocator::Jemalloc(_) => (ledger::Allocator::Jemalloc, None),
            Allocator::Unknown => (ledger::Allocator::Unknown, None),
        };
        self.claim_by_mapping(&mappings);
        self.table.drop_phantoms(&mappings);
        let malloc = match allocator::allocator() {
            Allocator::Jemalloc(jemalloc) => self.claim_for_jemalloc(&mappings, jemalloc),
            _ => trimmable.map(|trimmable| self.table.malloc_bytes(trimmable)),
        };

        let sum = |part: fn(&Mapping) -> u64| mappings.iter().map(part).sum();
        let record = LedgerRecord {
            allocator,
            rss: sum(|mapping| mapping.rss),
            pss: sum(|mapping| mapping.pss),
            private: sum(|mapping| mapping.private),
            slots: self.table.bytes(PageUse::Slots),
            malloc,
            stacks: self.table.bytes(PageUse::Stack),
            jit: self.table.bytes(PageUse::Jit),
            files: sum(|it| if it.backing == Backing::File { it.rss } else { 0 }) + self.table.bytes(PageUse::File),
            recorder: memory::bytes_in_use(),
        };
        Some(Reading { record, ran_out_of_time: deadline.was_reached, mappings })
    }

    /// The VM does not list its empty pages, but says how many it has.
    fn claim_unlisted_pages(&mut self, heap: Pages, peek: &mut Peek) {
        let (mut missing, size) = (heap.unlisted(), heap.still.vm.page_size() as usize);
        self.table.claim_where(PageUse::Slots, |address| {
            let is_page = missing > 0 && address.is_multiple_of(size) && heap.is_page(address, peek);
            missing -= u64::from(is_page);
            is_page.then_some(size)
        });
    }

    /// Ruby 3.1 maps its transient heap itself. It holds what later Rubies keep in `malloc`, and counts as that.
    fn claim_transient_heap(&mut self, heap: Pages, peek: &mut Peek) {
        if self.transient_heap.is_none() {
            let unclaimed = self.table.within(0..usize::MAX).iter().filter(|page| page.used_for() == PageUse::Other);
            self.transient_heap = transient_heap::find(heap.still.vm, unclaimed.map(|page| page.address), peek);
        }
        self.table.claim(self.transient_heap.clone().unwrap_or_default(), PageUse::MallocUsed);
    }

    /// What is still unexplained is judged by its mapping, and the one before that.
    fn claim_by_mapping(&mut self, mappings: &[Mapping]) {
        for (index, mapping) in mappings.iter().enumerate() {
            let Range { start, end } = mapping.range;
            let before = mappings[..index].last().filter(|before| before.range.end == start);
            let is_guard = |it: &Mapping| !it.is_readable && it.range.len() <= LARGEST_GUARD;
            let (used_for, length) = match (mapping.backing, before.map(|before| (before.backing, before))) {
                (Backing::MainStack, _) => (PageUse::Stack, usize::MAX),
                (Backing::Anonymous, _) if mapping.is_executable => (PageUse::Jit, usize::MAX),
                (Backing::Anonymous, Some((Backing::Anonymous, it))) if is_guard(it) => (PageUse::Stack, LARGEST_STACK),
                (Backing::Anonymous, Some((Backing::File, it))) if it.is_writable => (PageUse::File, LARGEST_VARIABLES),
                _ => continue,
            };
            self.table.claim(start..end.min(start.saturating_add(length)), used_for);
        }
    }

    /// jemalloc does not say where its pages are. It maps them without a reservation wherever the system allows.
    fn claim_for_jemalloc(&mut self, mappings: &[Mapping], jemalloc: Jemalloc) -> Option<MallocBytes> {
        let at_most = jemalloc.bytes()?;
        let anonymous = || mappings.iter().filter(|it| it.backing == Backing::Anonymous && it.rss > 0);
        let can_tell = anonymous().any(|mapping| mapping.is_unreserved);
        for mapping in anonymous().filter(|mapping| mapping.is_unreserved || !can_tell) {
            self.table.claim(mapping.range.clone(), PageUse::Malloc);
        }
        let all = self.table.bytes(PageUse::Malloc).min(at_most.used + at_most.free);
        // Untouched pages are far more often in blocks that are still in use, so the large ones of those take the
        // shortfall first.
        let free = at_most.free.min(all.saturating_sub(at_most.small));
        // `malloc_trim` is glibc's, and finds nothing to return.
        Some(MallocBytes { used: all - free + self.table.bytes(PageUse::MallocUsed), free, trimmable: 0 })
    }

    /// Every resident page of the last read.
    pub fn resident_runs(&self, reading: &Reading) -> List<Run> {
        let mut runs = List::default();
        for mapping in reading.mappings.iter().filter(|mapping| mapping.rss > 0) {
            if mapping.backing == Backing::File {
                extend(&mut runs, mapping.range.start, mapping.rss / PAGE_BYTES, PageUse::File);
            }
            let pages = self.table.within(mapping.range.clone());
            pages.iter().for_each(|page| extend(&mut runs, page.address, 1, page.used_for()));
        }
        runs
    }

    /// The heap's resident pages at the last read, by whether they are shared; none if that is unknown.
    pub fn sharing_runs(&self, reading: &Reading) -> List<Run> {
        let (mut runs, mut page_map) = (List::default(), None);
        for mapping in reading.mappings.iter().filter(|mapping| mapping.rss > 0) {
            for page in self.table.within(mapping.range.clone()).iter().filter(|it| it.used_for() == PageUse::Slots) {
                let is_private = match mapping.private {
                    0 => Some(false),
                    private if private == mapping.rss => Some(true),
                    _ => page_map.get_or_insert_with(PageMap::open).as_mut().and_then(|it| it.is_private(page.address)),
                };
                if let Some(is_private) = is_private {
                    extend(&mut runs, page.address, 1, if is_private { PageUse::Private } else { PageUse::Shared });
                }
            }
        }
        runs
    }
}

fn extend(runs: &mut List<Run>, address: usize, pages: u64, used_for: PageUse) {
    debug_assert!(address.is_multiple_of(PAGE));
    match runs.last_mut() {
        Some(last) if (last.end(), last.used_for) == (address as u64, used_for) => last.pages += pages,
        _ => runs.push(Run { address: address as u64, pages, used_for }),
    }
}
