//! Changes to the heap's pages, and the moves of a compaction.

use super::bits::{self, MAX_WORDS};
use super::bytes::{Cursor, Decoded, Malformed, Put};

/// The most slots that one page can have.
pub const MAX_SLOTS: usize = MAX_WORDS * 64;

/// Where a page's slots are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    /// Of the first slot; a multiple of 8.
    pub address: u64,
    pub slot_size: u32,
    pub slots: u32,
}

impl Shape {
    /// How many words a set of this page's slots has.
    #[inline]
    pub fn words(&self) -> usize {
        (self.slots as usize).div_ceil(64)
    }

    #[inline]
    pub fn address_of(&self, slot: usize) -> u64 {
        self.address.wrapping_add(slot as u64 * u64::from(self.slot_size))
    }

    /// The slot that starts at `address`.
    #[inline]
    pub fn slot_at(&self, address: u64) -> Option<usize> {
        let offset = u32::try_from(address.checked_sub(self.address)?).ok()?;
        let slot = offset / self.slot_size;
        (slot < self.slots && slot * self.slot_size == offset).then_some(slot as usize)
    }
}

/// A bit that each slot has, and that a reel stores as the slots where it flipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// The slot's object is dead and awaits its finalizer. It counts as holding no object.
    Zombie = 0,
    Old = 1,
    /// Not write-barrier protected.
    Shady = 2,
    /// Marked by the latest marking.
    Marked = 3,
    Pinned = 4,
}

impl Flag {
    pub const ALL: [Flag; 5] = [Self::Zombie, Self::Old, Self::Shady, Self::Marked, Self::Pinned];
}

/// One step in a `PAGES` chunk. All but the first apply to the page last selected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Select(u64),
    /// The page joins the heap, empty.
    Open {
        slot_size: u32,
        slots: u32,
    },
    Close,
    /// A set follows: these objects are gone, with all their flags, although no sweep said so.
    Free,
    /// A set follows, then a kind id for each new object. The set names the new objects' slots or, if
    /// `inverted`, the slots that had no object and still have none.
    Born {
        inverted: bool,
    },
    /// A set follows.
    Flip(Flag),
}

const SELECT: u8 = 0;
const OPEN: u8 = 1;
const CLOSE: u8 = 2;
const FREE: u8 = 3;
const BORN: u8 = 4;
const BORN_INVERTED: u8 = 5;
const FLIP: u8 = 8;

impl Step {
    /// `selected` is the address of the page last selected in this chunk, or 0.
    pub fn decode(input: &mut Cursor, selected: u64) -> Decoded<Step> {
        Ok(match input.byte()? {
            SELECT => Step::Select(selected.wrapping_add((input.int()? << 3) as u64)),
            OPEN => match (input.u32()?, input.u32()?) {
                (slot_size @ 8..=0x10000, slots) if (1..=MAX_SLOTS).contains(&(slots as usize)) => {
                    Step::Open { slot_size, slots }
                }
                _ => return Err(Malformed("a page has an impossible size")),
            },
            CLOSE => Step::Close,
            FREE => Step::Free,
            BORN => Step::Born { inverted: false },
            BORN_INVERTED => Step::Born { inverted: true },
            code => match Flag::ALL.get(usize::from(code.wrapping_sub(FLIP))) {
                Some(&flag) => Step::Flip(flag),
                None => return Err(Malformed("a change to a page is of no known kind")),
            },
        })
    }
}

/// The payload of a `PAGES` chunk. Empty sets are left out, so a page without changes costs nothing.
#[derive(Debug, Default)]
pub struct PageChanges {
    pub payload: Vec<u8>,
    selected: u64,
}

impl PageChanges {
    pub fn clear(&mut self) {
        self.payload.clear();
        self.selected = 0;
    }

    fn step(&mut self, page: Shape, code: u8) {
        if self.selected != page.address {
            self.payload.push(SELECT);
            self.payload.int(page.address.wrapping_sub(self.selected) as i64 >> 3);
            self.selected = page.address;
        }
        self.payload.push(code);
    }

    fn step_with_set(&mut self, page: Shape, code: u8, set: &[u64]) {
        if set.iter().any(|&word| word != 0) {
            self.step(page, code);
            bits::encode(&mut self.payload, set);
        }
    }

    pub fn open(&mut self, page: Shape) {
        self.step(page, OPEN);
        self.payload.uint(page.slot_size.into());
        self.payload.uint(page.slots.into());
    }

    pub fn close(&mut self, page: Shape) {
        self.step(page, CLOSE);
    }

    pub fn free(&mut self, page: Shape, freed: &[u64]) {
        self.step_with_set(page, FREE, freed);
    }

    pub fn flip(&mut self, page: Shape, flag: Flag, flipped: &[u64]) {
        self.step_with_set(page, FLIP + flag as u8, flipped);
    }

    /// New objects fill the slots `born`, with these `kinds` in slot order. The slots `unused` are
    /// all those that hold no object afterwards.
    pub fn born(&mut self, page: Shape, born: &[u64], unused: &[u64], kinds: &[u32]) {
        if kinds.is_empty() {
            return;
        }
        let inverted = bits::count(unused) < kinds.len();
        self.step(page, if inverted { BORN_INVERTED } else { BORN });
        bits::encode(&mut self.payload, if inverted { unused } else { born });

        match kinds.iter().fold(0, |all, kind| all | kind) {
            0..0x80 => self.payload.extend(kinds.iter().map(|&kind| kind as u8)),
            // Whether an id needs a second byte is unpredictable, so this does not branch on it.
            0x80..0x4000 => {
                let start = self.payload.len();
                self.payload.resize(start + 2 * kinds.len(), 0);
                let (room, mut end) = (&mut self.payload[start..], 0);
                for &kind in kinds {
                    let long = kind >= 0x80;
                    room[end..end + 2].copy_from_slice(&[kind as u8 | u8::from(long) << 7, (kind >> 7) as u8]);
                    end += 1 + usize::from(long);
                }
                self.payload.truncate(start + end);
            }
            _ => kinds.iter().for_each(|&kind| self.payload.uint(kind.into())),
        }
    }
}

/// The payload of a `MOVES` chunk. Each object leaves its slot at once. The next event's changes
/// show it as new in its other slot, and the reader knows it for the same object.
#[derive(Debug, Default)]
pub struct Moves {
    pub payload: Vec<u8>,
    last: (u64, u64),
}

impl Moves {
    pub fn push(&mut self, from: u64, to: u64) {
        self.payload.int(from.wrapping_sub(self.last.0) as i64 >> 3);
        self.payload.int(to.wrapping_sub(self.last.1) as i64 >> 3);
        self.last = (from, to);
    }

    pub fn clear(&mut self) {
        self.payload.clear();
        self.last = (0, 0);
    }

    pub fn decode(input: Cursor) -> impl Iterator<Item = Decoded<(u64, u64)>> {
        let (mut from, mut to) = (0u64, 0u64);
        input.each(move |input| {
            from = from.wrapping_add((input.int()? << 3) as u64);
            to = to.wrapping_add((input.int()? << 3) as u64);
            Ok((from, to))
        })
    }
}
