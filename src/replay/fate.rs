//! Each object's fate, learnt in one replay and known from its birth in the next.
//!
//! Objects are numbered in the order a replay meets them, and a temporary file has four bytes for
//! each. So memory does not grow with the reel's length. Most objects die young at the first marking
//! after their birth: their bytes stay zero, and are never written.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The marking of this cycle finds it dead, and it was never old. Between two dumps it may have been, unseen.
    DiesYoung(u32),
    /// The marking of this cycle finds it dead, and it has been old.
    DiesOld(u32),
    /// No marking of the reel finds it dead.
    Lives,
    /// A gap hides its end.
    Unknown,
}

impl Fate {
    /// Never zero. Cycles above 2³⁰ are beyond any process's reach.
    fn pack(self) -> u32 {
        match self {
            Fate::DiesYoung(cycle) => cycle << 2 | 1,
            Fate::DiesOld(cycle) => cycle << 2 | 2,
            Fate::Lives => 3,
            Fate::Unknown => 4,
        }
    }

    #[inline]
    pub(super) fn unpack(note: u64) -> Fate {
        let cycle = note as u32 >> 2;
        match note & 3 {
            1 => Fate::DiesYoung(cycle),
            2 => Fate::DiesOld(cycle),
            3 => Fate::Lives,
            _ => Fate::Unknown,
        }
    }
}

/// The fates of all of one reel's objects. [`FateTable::learn`] makes one.
#[derive(Debug)]
pub struct FateTable {
    file: File,
}

const BLOCK: usize = 1 << 14;
const FAILURE: &str = "cannot keep the objects' fates in a temporary file; set TMPDIR to a folder with more room";

impl FateTable {
    /// A table in which every object dies young, until [`FateTable::learner`] has written the others.
    pub(super) fn empty() -> Result<FateTable> {
        Ok(FateTable { file: tempfile::tempfile().context(FAILURE)? })
    }

    /// For the replay that fills the table.
    pub(super) fn learner(&self) -> FateTracker<'_> {
        FateTracker::Learning { fates: self, next: 0, ended: Vec::new() }
    }

    /// For a replay that reads it.
    pub(super) fn reader(&self) -> FateTracker<'_> {
        FateTracker::Reading { fates: self, next: 0, block: vec![[0; 4]; BLOCK] }
    }

    fn read_block(&self, number: u64, block: &mut [[u8; 4]]) -> io::Result<()> {
        let (bytes, mut filled) = (block.as_flattened_mut(), 0);
        while let read @ 1.. = self.file.read_at(&mut bytes[filled..], number * 4 * BLOCK as u64 + filled as u64)? {
            filled += read;
        }
        bytes[filled..].fill(0);
        Ok(())
    }
}

/// How one replay uses a [`FateTable`]. It gives each new object a number, its note, which the object's
/// page keeps for as long as the object lives.
#[derive(Default)]
pub(super) enum FateTracker<'a> {
    #[default]
    Off,
    /// A note is the object's number.
    Learning { fates: &'a FateTable, next: u64, ended: Vec<(u64, u32)> },
    /// A note is the object's fate.
    Reading { fates: &'a FateTable, next: u64, block: Vec<[u8; 4]> },
}

/// The numbers of objects have their two low bits clear, so that they read as [`Fate::Unknown`].
const NUMBER_SHIFT: u32 = 2;

impl FateTracker<'_> {
    pub fn is_on(&self) -> bool {
        !matches!(self, FateTracker::Off)
    }

    pub fn is_learning(&self) -> bool {
        matches!(self, FateTracker::Learning { .. })
    }

    /// The note of the next new object. `marking` is the cycle of the first marking after its birth.
    #[inline]
    pub fn next_note(&mut self, marking: u32) -> Result<u64> {
        match self {
            FateTracker::Off => Ok(0),
            FateTracker::Learning { next, .. } => {
                *next += 1;
                Ok((*next - 1) << NUMBER_SHIFT)
            }
            FateTracker::Reading { fates, next, block } => {
                let index = *next as usize % BLOCK;
                if index == 0 {
                    fates.read_block(*next / BLOCK as u64, block).context(FAILURE)?;
                }
                *next += 1;
                Ok(match u32::from_le_bytes(block[index]) {
                    0 => Fate::DiesYoung(marking).pack().into(),
                    packed => packed.into(),
                })
            }
        }
    }

    /// Records the fate of the object with this note.
    pub fn end(&mut self, note: u64, fate: Fate) {
        if let FateTracker::Learning { ended, .. } = self {
            ended.push((note >> NUMBER_SHIFT, fate.pack()));
        }
    }

    /// Writes the fates learnt so far, if there are at least `batch`.
    pub fn save(&mut self, batch: usize) -> Result<()> {
        let FateTracker::Learning { fates, ended, .. } = self else { return Ok(()) };
        if ended.len() < batch {
            return Ok(());
        }
        ended.sort_unstable();
        let mut block = vec![[0; 4]; BLOCK];
        for in_block in ended.chunk_by(|a, b| a.0 / BLOCK as u64 == b.0 / BLOCK as u64) {
            let number = in_block[0].0 / BLOCK as u64;
            fates.read_block(number, &mut block).context(FAILURE)?;
            for &(object, fate) in in_block {
                block[object as usize % BLOCK] = fate.to_le_bytes();
            }
            fates.file.write_all_at(block.as_flattened(), number * 4 * BLOCK as u64).context(FAILURE)?;
        }
        ended.clear();
        Ok(())
    }
}
