//! Numbers a reel's frames and stacks, and defines each once in a segment.

use std::sync::Arc;

use crate::heap::line::Line;
use crate::heap::stacks::MOST_STACKS;
use crate::os::collections::{HASH_FACTOR, Table};
use crate::wire::chunk::Tag;
use crate::wire::sites;

/// It keeps fingerprints alone, so a deep stack costs it no more memory than a short one.
#[derive(Default)]
pub struct StackWriter {
    frames: Table<u64, u32>,
    stacks: Table<u64, u32>,
    last_id: u32,
}

impl StackWriter {
    /// What is used from now on is defined again, under a new id.
    pub fn forget(&mut self) {
        self.frames.clear();
        self.stacks.clear();
    }

    /// The stack's id. If the stack is new, `write` is given the chunks that define it.
    pub fn define(&mut self, lines: &[Arc<Line>], mut write: impl FnMut(Tag, &[u8])) -> u32 {
        let fingerprint = lines.iter().fold(HASH_FACTOR, |sum, line| {
            let product = u128::from(sum ^ line.fingerprint) * u128::from(HASH_FACTOR);
            product as u64 ^ (product >> 64) as u64
        });
        if let Some(&id) = self.stacks.get(&fingerprint) {
            return id;
        }
        if self.stacks.len().max(self.frames.len()) >= MOST_STACKS {
            self.forget();
        }
        let mut payload = Vec::new();
        let mut define_frame = |line: &Arc<Line>| {
            *self.frames.entry(line.fingerprint).or_insert_with(|| {
                self.last_id += 1;
                line.frame.encode(&mut payload, self.last_id);
                write(Tag::FRAMES, &payload);
                payload.clear();
                self.last_id
            })
        };
        let frames: Vec<u32> = lines.iter().map(&mut define_frame).collect();
        self.last_id += 1;
        sites::encode_stack(&mut payload, self.last_id, &frames);
        write(Tag::STACKS, &payload);
        self.stacks.insert(fingerprint, self.last_id);
        self.last_id
    }
}
