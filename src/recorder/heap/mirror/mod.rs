//! Finds what has changed in the heap since the event before, reading only the slots that can have.
//!
//! An object keeps its slot until a sweep that follows a marking that missed it. So a slot is read
//! until an object is seen in it, and then not again until that object has died or moved. The mirror
//! that knows which slots those are has six bits a slot, and no type or class.

use crate::os::collections::List;
use crate::vm::page::PageSource;
use crate::wire::bits::{self, MAX_WORDS};
use crate::wire::pages::{Flag, MAX_SLOTS, PageChanges, Shape};

#[cfg(test)]
mod tests;

/// What a classifier gives for a slot without an object. Kind ids start above.
pub const FREE: u32 = 0;
pub const ZOMBIE: u32 = 1;

/// How far ahead reads are announced.
const SLOTS_AHEAD: usize = 32;
const PAGES_AHEAD: usize = 2;

/// What one scan must do.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plan {
    /// A sweep has ended since the last scan.
    pub sweep: bool,
    pub slots: Slots,
    /// A marking has just ended.
    pub marks: bool,
    pub pins: Pins,
}

/// Which of the slots without a known object to read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Slots {
    /// The program has not run since the last scan.
    None,
    /// Not those of a page that claims them all as free. The result is right if [`Mirror::objects`] then
    /// equals the VM's count; if not, a scan of all must follow.
    Unclaimed,
    #[default]
    All,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pins {
    Read,
    Keep,
    #[default]
    Clear,
}

/// The set of slots whose object has been reported. It comes after one set for each [`Flag`].
const OBJECTS: usize = Flag::ALL.len();

struct PageState {
    shape: Shape,
    /// Interleaved: word `n` of every set.
    words: Box<[[u64; OBJECTS + 1]]>,
    /// How many slots have no known object.
    vacant: u32,
    /// Whether any slot is a zombie or pinned, which is rare.
    zombies: bool,
    pins: bool,
}

/// The heap as a reader of the reel knows it.
#[derive(Default)]
pub struct Mirror {
    /// In address order.
    pages: List<PageState>,
    scratch: Box<Scratch>,
}

/// On the heap, since a hook has little stack.
struct Scratch {
    slots: Vec<u16>,
    kinds: Vec<u32>,
    sets: [[u64; MAX_WORDS]; 3],
}

impl Default for Scratch {
    fn default() -> Self {
        Scratch { slots: vec![0; MAX_SLOTS + SLOTS_AHEAD], kinds: vec![0; MAX_SLOTS], sets: [[0; MAX_WORDS]; 3] }
    }
}

/// Takes the changes as they are found.
pub trait Output {
    /// Called before each page's changes, so that the chunk can be ended there.
    fn changes(&mut self) -> &mut PageChanges;
}

impl Mirror {
    pub fn forget(&mut self) {
        self.pages.clear();
    }

    pub fn objects(&self) -> u64 {
        self.pages.iter().map(|known| u64::from(known.shape.slots - known.vacant)).sum()
    }

    /// Reports the changes in `pages`, which are in address order, and takes them in.
    pub fn scan<P: PageSource>(
        &mut self,
        pages: &[P],
        plan: Plan,
        mut classify: impl FnMut(P::Head) -> u32,
        out: &mut impl Output,
    ) {
        self.match_pages(pages, out);
        for (index, (known, page)) in self.pages.iter_mut().zip(pages).enumerate() {
            pages.get(index + PAGES_AHEAD).inspect(|page| page.expect_flags());
            let changes = out.changes();
            if plan.sweep {
                known.sweep();
            }
            let skip = match plan.slots {
                Slots::None => true,
                Slots::Unclaimed => known.vacant == 0 || known.vacant == page.claimed_free() && !known.zombies,
                Slots::All => known.vacant == 0,
            };
            if !skip {
                known.read_slots(page, &mut classify, &mut self.scratch, changes);
            }
            known.read_flags(page, plan, &mut self.scratch, changes);
        }
    }

    fn match_pages<P: PageSource>(&mut self, pages: &[P], out: &mut impl Output) {
        if self.pages.iter().map(|known| known.shape).eq(pages.iter().map(P::shape)) {
            return;
        }
        self.pages.retain(|known| {
            let stays = pages.binary_search_by_key(&known.shape, P::shape).is_ok();
            if !stays {
                out.changes().close(known.shape);
            }
            stays
        });
        let mut kept = std::mem::take(&mut self.pages).into_iter().peekable();
        let mut known = |shape: Shape| {
            kept.next_if(|known| known.shape == shape).unwrap_or_else(|| {
                out.changes().open(shape);
                PageState {
                    shape,
                    words: vec![[0; OBJECTS + 1]; shape.words()].into(),
                    vacant: shape.slots,
                    zombies: false,
                    pins: false,
                }
            })
        };
        self.pages = pages.iter().map(|page| known(page.shape())).collect();
    }

    /// Reports the whole heap as the last scan left it, for the start of a segment. The kinds are
    /// read again, since the mirror has none.
    pub fn restate<P: PageSource>(
        &mut self,
        pages: &[P],
        mut classify: impl FnMut(P::Head) -> u32,
        out: &mut impl Output,
    ) {
        let Scratch { kinds, sets: [objects, unused, flags], .. } = &mut *self.scratch;
        for (known, page) in self.pages.iter().zip(pages) {
            let (shape, words, changes) = (known.shape, known.words.len(), out.changes());
            changes.open(shape);
            for (index, word) in known.words.iter().enumerate() {
                objects[index] = word[OBJECTS];
                unused[index] = bits::all(shape.slots as usize, index) & !word[OBJECTS];
            }
            let mut count = 0;
            for slot in bits::ones(&objects[..words]) {
                kinds[count] = classify(page.head(slot));
                count += 1;
            }
            changes.born(shape, &objects[..words], &unused[..words], &kinds[..count]);
            for flag in Flag::ALL {
                known.words.iter().zip(&mut *flags).for_each(|(word, set)| *set = word[flag as usize]);
                changes.flip(shape, flag, &flags[..words]);
            }
        }
    }

    /// During a compaction: asks `has_moved` of each survivor's address, and forgets those that have. The next
    /// scan finds them in their new slots.
    pub fn follow_moves(&mut self, mut has_moved: impl FnMut(u64) -> bool) {
        for known in self.pages.iter_mut() {
            for (index, word) in known.words.iter_mut().enumerate() {
                for bit in bits::ones_of(word[OBJECTS] & word[Flag::Marked as usize]) {
                    if has_moved(known.shape.address_of(index * 64 + bit)) {
                        word.iter_mut().for_each(|set| *set &= !(1 << bit));
                        known.vacant += 1;
                    }
                }
            }
        }
    }
}

impl PageState {
    fn sweep(&mut self) {
        for word in &mut self.words {
            let marked = word[Flag::Marked as usize];
            if word[OBJECTS] != marked {
                self.vacant += (word[OBJECTS] & !marked).count_ones();
                for set in [OBJECTS, Flag::Old as usize, Flag::Shady as usize] {
                    word[set] &= marked;
                }
            }
        }
    }

    #[inline(never)]
    fn read_slots<P: PageSource>(
        &mut self,
        page: &P,
        classify: &mut impl FnMut(P::Head) -> u32,
        scratch: &mut Scratch,
        changes: &mut PageChanges,
    ) {
        let Scratch { slots, kinds, sets } = scratch;
        let [born, unused, zombies] = sets.each_mut().map(|set| &mut set[..self.words.len()]);
        let mut unknown = 0;
        for (index, word) in self.words.iter().enumerate() {
            born[index] = bits::all(self.shape.slots as usize, index) & !word[OBJECTS];
            for bit in bits::ones_of(born[index]) {
                slots[unknown] = (index * 64 + bit) as u16;
                unknown += 1;
            }
        }

        // What a slot holds is unpredictable, so no loop here branches on it.
        let (kinds, mut least) = (&mut kinds[..unknown], u32::MAX);
        slots[..unknown.min(SLOTS_AHEAD)].iter().for_each(|&slot| page.expect_head(slot.into()));
        let last = slots[unknown - 1];
        slots[unknown..][..SLOTS_AHEAD].fill(last);
        for ((kind, &slot), &later) in kinds.iter_mut().zip(&*slots).zip(&slots[SLOTS_AHEAD..]) {
            page.expect_head(later.into());
            *kind = classify(page.head(slot.into()));
            least = least.min(*kind);
        }

        // Most pages are full again by now. In the others, the slots without an object are sorted out.
        unused.fill(0);
        zombies.fill(0);
        let (mut count, mut read) = (unknown, 0);
        if least <= ZOMBIE {
            count = 0;
            for ((born, unused), zombies) in born.iter_mut().zip(&mut *unused).zip(&mut *zombies) {
                let (mut empty, mut dead) = (0, 0);
                for bit in bits::ones_of(*born) {
                    let kind = kinds[read];
                    kinds[count] = kind;
                    (read, count) = (read + 1, count + usize::from(kind > ZOMBIE));
                    empty |= u64::from(kind <= ZOMBIE) << bit;
                    dead |= u64::from(kind == ZOMBIE) << bit;
                }
                (*born, *unused, *zombies) = (*born & !empty, empty, dead);
            }
        }
        self.words.iter_mut().zip(&*born).for_each(|(word, born)| word[OBJECTS] |= born);
        self.vacant -= count as u32;
        changes.born(self.shape, born, unused, &kinds[..count]);
        if self.zombies || zombies.iter().any(|&word| word != 0) {
            self.zombies = self.update(Flag::Zombie, zombies, changes);
        }
    }

    #[inline]
    fn read_flags(&mut self, page: &impl PageSource, plan: Plan, scratch: &mut Scratch, changes: &mut PageChanges) {
        let [shady, old, other] = scratch.sets.each_mut().map(|set| &mut set[..self.words.len()]);
        page.flag(Flag::Shady, shady);
        page.flag(Flag::Old, old);
        let mut differs = 0;
        for ((word, shady), old) in self.words.iter().zip(&mut *shady).zip(&mut *old) {
            *shady &= word[OBJECTS];
            *old &= word[OBJECTS] & !*shady;
            differs |= (*shady ^ word[Flag::Shady as usize]) | (*old ^ word[Flag::Old as usize]);
        }
        if differs != 0 {
            self.update(Flag::Shady, shady, changes);
            self.update(Flag::Old, old, changes);
        }
        if plan.marks {
            self.read_flag(page, Flag::Marked, other, changes);
        }
        if plan.pins == Pins::Read {
            self.pins = self.read_flag(page, Flag::Pinned, other, changes);
        } else if plan.pins == Pins::Clear && self.pins {
            other.fill(0);
            self.pins = self.update(Flag::Pinned, other, changes);
        }
    }

    fn read_flag(&mut self, page: &impl PageSource, flag: Flag, set: &mut [u64], changes: &mut PageChanges) -> bool {
        page.flag(flag, set);
        self.words.iter().zip(&mut *set).for_each(|(word, set)| *set &= word[OBJECTS]);
        self.update(flag, set, changes)
    }

    /// Makes `set`, which is used up, the slots that have `flag`. Tells whether there are any.
    fn update(&mut self, flag: Flag, set: &mut [u64], changes: &mut PageChanges) -> bool {
        let mut any = 0;
        for (word, set) in self.words.iter_mut().zip(&mut *set) {
            any |= *set;
            *set ^= std::mem::replace(&mut word[flag as usize], *set);
        }
        changes.flip(self.shape, flag, set);
        any != 0
    }
}
