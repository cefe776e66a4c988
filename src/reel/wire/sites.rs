//! Where objects were allocated: frames, stacks of frames, and a stack for each allocation.
//!
//! Ids are never reused, and each segment defines those that it uses.

use super::bytes::{Cursor, Decoded, Put};

/// One line of Ruby.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub file: String,
    pub line: u32,
    /// Such as `Shop#price`, `Shop.open` or `<main>`; empty if unknown.
    pub method: String,
}

impl Frame {
    pub fn encode(&self, out: &mut Vec<u8>, id: u32) {
        out.uint(id.into());
        out.bytes(self.file.as_bytes());
        out.uint(self.line.into());
        out.bytes(self.method.as_bytes());
    }

    pub fn decode(input: &mut Cursor) -> Decoded<(u32, Frame)> {
        Ok((input.u32()?, Frame { file: input.text()?, line: input.u32()?, method: input.text()? }))
    }
}

/// Defines stack `id` by the ids of its frames, innermost first. There is at least one.
pub fn encode_stack(out: &mut Vec<u8>, id: u32, frames: &[u32]) {
    out.uint(id.into());
    out.uint(frames.len() as u64);
    frames.iter().for_each(|&frame| out.uint(frame.into()));
}

pub fn decode_stack(input: &mut Cursor) -> Decoded<(u32, Vec<u32>)> {
    Ok((input.u32()?, input.list(Cursor::u32)?))
}

/// The payload of an `ALLOCATIONS` chunk. It comes before the event that first shows its objects.
#[derive(Debug, Default)]
pub struct Allocations {
    pub payload: Vec<u8>,
    address: u64,
}

impl Allocations {
    #[inline]
    pub fn push(&mut self, address: u64, stack: u32) {
        self.payload.int(address.wrapping_sub(self.address) as i64 >> 3);
        self.payload.uint(stack.into());
        self.address = address;
    }

    pub fn clear(&mut self) {
        self.payload.clear();
        self.address = 0;
    }

    /// Gives each object's address and stack id.
    pub fn decode(input: Cursor) -> impl Iterator<Item = Decoded<(u64, u32)>> {
        let mut address = 0u64;
        input.each(move |input| {
            address = address.wrapping_add((input.int()? << 3) as u64);
            Ok((address, input.u32()?))
        })
    }
}

/// One record of a `WHOLE_STACKS` chunk. Like an allocation, it comes before the event that first shows its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WholeStackRecord {
    pub address: u64,
    pub stack: u32,
    /// The allocation had a chance of one in this many to be sampled, once it had a site.
    pub weight: u32,
}

impl WholeStackRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.uint(self.address);
        out.uint(self.stack.into());
        out.uint(self.weight.into());
    }

    pub fn decode(input: &mut Cursor) -> Decoded<WholeStackRecord> {
        Ok(WholeStackRecord { address: input.uint()?, stack: input.u32()?, weight: input.u32()?.max(1) })
    }
}
