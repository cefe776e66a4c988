//! Numbers a reel's frames and stacks, and tells which of them a segment has yet to define.

use crate::heap::line::Line;
use crate::heap::stacks::MOST_STACKS;
use crate::os::collections::{HASH_FACTOR, Table};

/// It keeps fingerprints alone, so a deep stack costs it no more memory than a short one.
#[derive(Default)]
pub struct StackIds {
    frames: Table<u64, u32>,
    stacks: Table<u64, u32>,
    last: u32,
}

pub struct Id {
    pub number: u32,
    pub is_new: bool,
}

impl StackIds {
    /// What is used from now on is new again, and gets another id.
    pub fn forget(&mut self) {
        self.frames.clear();
        self.stacks.clear();
    }

    #[inline]
    pub fn of_frame(&mut self, line: &Line) -> Id {
        identify(&mut self.frames, line.fingerprint, &mut self.last)
    }

    pub fn of_stack(&mut self, frames: &[u32]) -> Id {
        let fingerprint = frames.iter().fold(HASH_FACTOR, |sum, &frame| {
            let product = u128::from(sum ^ u64::from(frame)) * u128::from(HASH_FACTOR);
            product as u64 ^ (product >> 64) as u64
        });
        identify(&mut self.stacks, fingerprint, &mut self.last)
    }
}

#[inline]
fn identify(known: &mut Table<u64, u32>, fingerprint: u64, last: &mut u32) -> Id {
    if let Some(&number) = known.get(&fingerprint) {
        return Id { number, is_new: false };
    }
    if known.len() >= MOST_STACKS {
        known.clear();
    }
    *last += 1;
    known.insert(fingerprint, *last);
    Id { number: *last, is_new: true }
}
