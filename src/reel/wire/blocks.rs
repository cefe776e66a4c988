//! Sampled blocks of `malloc`, and the native libraries that asked for them.

use super::bytes::{Cursor, Decoded, Malformed, Put};
use super::ledger::plausible;

/// A shared object or the executable. Its length and time tell whether a file at that path is still the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Library {
    pub path: String,
    pub length: u64,
    /// Seconds since the Unix epoch.
    pub modified: u64,
    /// It is Ruby itself, the C or C++ library, the loader or the allocator: a way to `malloc`, not a reason for it.
    pub is_runtime: bool,
}

impl Library {
    pub fn encode(&self, out: &mut Vec<u8>, id: u32) {
        out.uint(id.into());
        out.bytes(self.path.as_bytes());
        out.uint(self.length);
        out.uint(self.modified);
        out.push(self.is_runtime.into());
    }

    pub fn decode(input: &mut Cursor) -> Decoded<(u32, Library)> {
        let (id, path, length, modified) = (input.u32()?, input.text()?, input.uint()?, input.uint()?);
        Ok((id, Library { path, length, modified, is_runtime: input.byte()? != 0 }))
    }
}

/// A call in native code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NativeFrame {
    pub library: u32,
    /// An address within the calling instruction, as the library's symbols count them.
    pub offset: u64,
}

/// A sampled block as it was allocated.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BlockRecord {
    /// Never reused in a process.
    pub id: u64,
    /// What it takes of the allocator, with padding and header.
    pub size: u64,
    /// `size` over its chance of being sampled: the bytes that it stands for.
    pub weight: u64,
    /// Nanoseconds since the reel began; `None` if it is older than the reel.
    pub time: Option<u64>,
    /// `GC.count` at that moment.
    pub cycle: u64,
    /// The id of its whole Ruby stack, if one could be read.
    pub stack: Option<u32>,
    /// Ruby 3.1 or 3.2 made it to move an object's contents out of the transient heap. It has no stack, since
    /// the running line has nothing to do with it.
    pub is_moved: bool,
    /// The caller of `malloc` first.
    pub native: Vec<NativeFrame>,
}

/// One record of a `BLOCKS` chunk, which comes before its event.
#[derive(Debug, Clone, PartialEq)]
pub enum BlockChange {
    /// Each segment says this again of every living block.
    Born(BlockRecord),
    Freed {
        id: u64,
        time: u64,
        cycle: u64,
    },
    /// The object in the slot at `address`, as of the next event, points to the block.
    Owned {
        id: u64,
        address: u64,
    },
    /// So many of a large block's bytes are resident. Until this is said, all count as resident.
    Resident {
        id: u64,
        bytes: u64,
    },
    /// Its Ruby stack, which could not be read until its thread took the GVL back.
    Placed {
        id: u64,
        stack: u32,
    },
}

impl BlockChange {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |numbers: &[u64]| numbers.iter().for_each(|&number| out.uint(number));
        match *self {
            BlockChange::Born(BlockRecord { id, size, weight, time, cycle, stack, is_moved, ref native }) => {
                let [time, stack] = [time, stack.map(u64::from)].map(|known| known.map_or(0, |value| value + 1));
                put(&[0, id, size, weight, time, cycle, stack, is_moved.into(), native.len() as u64]);
                native.iter().for_each(|frame| put(&[frame.library.into(), frame.offset]));
            }
            BlockChange::Freed { id, time, cycle } => put(&[1, id, time, cycle]),
            BlockChange::Owned { id, address } => put(&[2, id, address]),
            BlockChange::Resident { id, bytes } => put(&[3, id, bytes]),
            BlockChange::Placed { id, stack } => put(&[4, id, stack.into()]),
        }
    }

    pub fn decode(input: &mut Cursor) -> Decoded<BlockChange> {
        let (step, id) = (input.uint()?, input.uint()?);
        Ok(match step {
            0 => BlockChange::Born(BlockRecord {
                id,
                size: plausible(input.uint()?)?.max(1),
                weight: plausible(input.uint()?)?,
                time: input.uint()?.checked_sub(1),
                cycle: input.u32()?.into(),
                stack: input.u32()?.checked_sub(1),
                is_moved: input.uint()? & 1 == 1,
                native: input.list(|input| Ok(NativeFrame { library: input.u32()?, offset: input.uint()? }))?,
            }),
            1 => BlockChange::Freed { id, time: input.uint()?, cycle: input.u32()?.into() },
            2 => BlockChange::Owned { id, address: input.uint()? },
            3 => BlockChange::Resident { id, bytes: plausible(input.uint()?)? },
            4 => BlockChange::Placed { id, stack: input.u32()? },
            _ => return Err(Malformed("a block changes in no known way")),
        })
    }
}
