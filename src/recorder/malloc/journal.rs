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
    /// It will be read when this thread takes the GVL back.
    Due {
        thread: usize,
    },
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
    /// How many entries were left when the last ones were dropped, and how many have all the stack that they will get.
    kept: usize,
    completed: usize,
}

/// A fork can leave the journal locked for good, by a thread that the child lacks. The child then takes the next one.
static JOURNALS: [Lock<Option<Journal>>; 8] = [const { Lock::new(None) }; 8];
static CURRENT: AtomicUsize = AtomicUsize::new(0);
static LAST_ID: AtomicU64 = AtomicU64::new(0);

fn with<T>(work: impl FnOnce(&mut Journal) -> T) -> Option<T> {
    JOURNALS.get(CURRENT.load(Relaxed))?.with(|journal, _| work(journal.get_or_insert_with(Journal::new)))
}

impl Journal {
    fn new() -> Journal {
        let (live, in_filter, kept, completed) = Default::default();
        Journal { notes: Notes { is_fresh: true, ..Notes::default() }, live, in_filter, kept, completed }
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
        (self.kept, self.completed) = (entries.len(), 0);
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
        journal.notes.entries.push(Entry { id, time: os::now(), sample: Some(sample) });
        if journal.notes.entries.len() >= MOST_ENTRIES.max(2 * journal.kept) {
            journal.drop_freed();
        }
    });
}

pub fn free(address: usize) {
    with(|journal| journal.free(address));
}

/// Gives `stack` to the samples that wait for this thread. Those of other threads get none, since the job that was
/// meant for them has run here, and a later one would find them elsewhere.
pub fn complete_stacks(this: usize, stack: &WholeStack) {
    with(|journal| {
        let from = std::mem::replace(&mut journal.completed, journal.notes.entries.len());
        for sample in journal.notes.entries[from..].iter_mut().filter_map(|entry| entry.sample.as_mut()) {
            if let SampleStack::Due { thread } = sample.stack {
                sample.stack = if thread == this { SampleStack::Read(stack.clone()) } else { SampleStack::None };
            }
        }
    });
}

pub fn take_notes() -> Notes {
    let take = |journal: &mut Journal| {
        (journal.kept, journal.completed) = (0, 0);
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
    if JOURNALS.get(CURRENT.load(Relaxed)).is_some_and(|journal| journal.try_lock().is_none()) {
        CURRENT.fetch_add(1, Relaxed);
    }
}
