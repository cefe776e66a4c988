//! The living samples, and what has happened to samples since the last event.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::os::collections::{List, Table};
use crate::os::{self, stand_ins};
use crate::runtime::lock::Lock;
use crate::vm::frames::WholeStack;

/// With so many entries and no event, those of freed samples are dropped. An entry takes up to a kilobyte or two.
const MOST_ENTRIES: usize = 1 << 17;

pub enum SampleStack {
    None,
    Read(WholeStack),
    /// It will be read when its thread takes the GVL back.
    Due,
    /// Ruby is only moving an object's contents, so the running line has nothing to do with the block.
    Moved,
}

pub struct Sample {
    pub address: usize,
    pub size: u64,
    /// The bytes that it stands for.
    pub weight: u64,
    pub stack: SampleStack,
    /// Return addresses, that of `malloc` first.
    pub native: Vec<usize>,
}

/// The allocation of a sample or, without one, its `free`.
pub struct Entry {
    pub id: u64,
    /// On the clock of `os::now`.
    pub time: u64,
    pub sample: Option<Sample>,
}

#[derive(Default)]
pub struct Notes {
    pub entries: List<Entry>,
    /// The stacks that were due, each with the ids of its samples. Those may be in earlier notes.
    pub stacks: List<(WholeStack, List<u64>)>,
    /// The samples of earlier notes are no longer followed.
    pub is_fresh: bool,
    /// Some samples that were allocated and freed are left out.
    pub has_dropped: bool,
}

struct Journal {
    notes: Notes,
    /// The ids, by address.
    live: Table<usize, u64>,
    /// How many of those have each index of the filter.
    in_filter: Table<u16, u32>,
    /// How many entries were left when the last ones were dropped.
    kept: usize,
    /// For each thread, the ids of its samples whose stack is due.
    due: Table<usize, List<u64>>,
}

/// A fork can leave the journal locked for good, by a thread that the child lacks. The child then takes the next one.
static JOURNALS: [Lock<Option<Journal>>; 8] = [const { Lock::new(None) }; 8];
static CURRENT: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicU64 = AtomicU64::new(0);

fn with<T>(work: impl FnOnce(&mut Journal) -> T) -> Option<T> {
    JOURNALS.get(CURRENT.load(Relaxed))?.with(|journal, has_forked| {
        let journal = journal.get_or_insert_with(Journal::new);
        if has_forked {
            // New threads will have the ids of those that the child lacks.
            journal.due.clear();
        }
        work(journal)
    })
}

/// If the machine stack is about to overflow, it does so here, where Ruby can jump out without leaving a lock held.
#[inline(never)]
fn touch_stack() {
    std::hint::black_box(&mut [0u8; 2048]);
}

impl Journal {
    fn new() -> Journal {
        let (live, in_filter, kept, due) = Default::default();
        Journal { notes: Notes { is_fresh: true, ..Notes::default() }, live, in_filter, kept, due }
    }

    fn free(&mut self, address: usize) {
        let Some(id) = self.live.remove(&address) else { return };
        let index = stand_ins::filter_index(address);
        self.in_filter.update(&index, |count| {
            *count -= 1;
            stand_ins::set_filter(index, *count > 0);
        });
        self.notes.entries.push(Entry { id, time: os::now(), sample: None });
    }

    #[cold]
    fn drop_freed(&mut self) {
        let entries = &mut self.notes.entries;
        let first_new = entries.iter().find(|entry| entry.sample.is_some()).map_or(u64::MAX, |entry| entry.id);
        entries.retain(|entry| match &entry.sample {
            Some(sample) => self.live.get(&sample.address) == Some(&entry.id),
            None => entry.id < first_new,
        });
        self.notes.has_dropped |= entries.len() < MOST_ENTRIES.max(2 * self.kept);
        self.kept = entries.len();
        let mut live_ids: List<u64> = self.live.values().copied().collect();
        live_ids.sort_unstable();
        let is_kept = |id: &mut u64| live_ids.binary_search(id).is_ok();
        self.notes.stacks.retain(|(_, ids)| (ids.retain(is_kept), !ids.is_empty()).1);
        self.due.values_mut().for_each(|ids| ids.retain(is_kept));
    }
}

pub fn add(sample: Sample) {
    with(|journal| {
        // If a sample had this address, then it was freed in some way that is not seen.
        journal.free(sample.address);
        let (id, index) = (LAST_ID.fetch_add(1, Relaxed) + 1, stand_ins::filter_index(sample.address));
        journal.live.insert(sample.address, id);
        journal.in_filter.update(&index, |count| *count += 1);
        stand_ins::set_filter(index, true);
        if matches!(sample.stack, SampleStack::Due) {
            journal.due.update(&os::thread_id(), |ids| ids.push(id));
        }
        journal.notes.entries.push(Entry { id, time: os::now(), sample: Some(sample) });
        if journal.notes.entries.len() >= MOST_ENTRIES.max(2 * journal.kept) {
            journal.drop_freed();
        }
    });
}

pub fn free(address: usize) {
    touch_stack();
    with(|journal| journal.free(address));
}

/// Gives the running stack to this thread's samples that wait for it. Unless `others_can_wait`, those of other threads
/// get none: the job that was meant for them has run here, and a later one would find them elsewhere.
pub fn complete_stacks(read: impl FnOnce() -> WholeStack, others_can_wait: bool) {
    with(|journal| {
        journal.notes.stacks.extend(journal.due.remove(&os::thread_id()).map(|ids| (read(), ids)));
        if !others_can_wait {
            journal.due.clear();
        }
    });
}

pub fn take_notes() -> Notes {
    let take = |journal: &mut Journal| {
        journal.kept = 0;
        std::mem::take(&mut journal.notes)
    };
    with(take).unwrap_or(Notes { is_fresh: true, ..Notes::default() })
}

pub fn clear() {
    with(|journal| {
        journal.in_filter.keys().for_each(|&index| stand_ins::set_filter(index, false));
        *journal = Journal::new();
    });
}

/// In a forked child, where only calls that are safe in a signal handler are allowed.
pub fn note_fork() {
    match JOURNALS.get(CURRENT.load(Relaxed)) {
        Some(journal) if journal.try_lock().is_some() => journal.note_fork(),
        _ => _ = CURRENT.fetch_add(1, Relaxed),
    }
}
