//! Finds what has changed in the heap since the event before, reading only the slots that can have.
//!
//! An object keeps its slot until a sweep that follows a marking that missed it. So a slot is read
//! until an object is seen in it, and then not again until that object has died or moved. The mirror
//! that knows which slots those are has six bits a slot, and no type or class.

use crate::wire::bits::{self, MAX_WORDS};
use crate::wire::pages::{Flag, PageChanges, Shape};

/// A page to read: one of the VM's, or a test's.
pub trait PageSource {
    fn shape(&self) -> Shape;
    /// The slot's first two words.
    fn head(&self, slot: usize) -> (usize, usize);
    /// The VM's bits, one a slot. For [`Flag::Old`] they include shady objects that are kept like old ones.
    fn flag(&self, flag: Flag, out: &mut [u64]);
}

/// What a classifier gives for a slot without an object. Kind ids start above.
pub const FREE: u32 = 0;
pub const ZOMBIE: u32 = 1;

/// What one scan must do.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plan {
    /// A sweep has ended since the last scan.
    pub sweep: bool,
    /// Slots can have been filled since the last scan.
    pub slots: bool,
    /// A marking has just ended.
    pub marks: bool,
    pub pins: Pins,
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

struct Known {
    shape: Shape,
    /// Interleaved: word `n` of every set.
    words: Box<[[u64; OBJECTS + 1]]>,
    /// Whether any slot is a zombie or pinned, which is rare.
    zombies: bool,
    pins: bool,
}

/// The heap as a reader of the reel knows it.
#[derive(Default)]
pub struct Mirror {
    /// In address order.
    pages: Vec<Known>,
    scratch: Box<Scratch>,
}

/// On the heap, since a hook has little stack.
struct Scratch {
    kinds: Vec<u32>,
    sets: [[u64; MAX_WORDS]; 3],
}

impl Default for Scratch {
    fn default() -> Self {
        Scratch { kinds: vec![0; MAX_WORDS * 64 + 1], sets: [[0; MAX_WORDS]; 3] }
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

    /// Reports the changes in `pages`, which are in address order, and takes them in.
    pub fn scan<P: PageSource>(
        &mut self,
        pages: &[P],
        plan: Plan,
        mut classify: impl FnMut(usize, usize) -> u32,
        out: &mut impl Output,
    ) {
        self.match_pages(pages, out);
        for (known, page) in self.pages.iter_mut().zip(pages) {
            let changes = out.changes();
            if plan.sweep {
                known.sweep();
            }
            if plan.slots {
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
                Known { shape, words: vec![[0; OBJECTS + 1]; shape.words()].into(), zombies: false, pins: false }
            })
        };
        self.pages = pages.iter().map(|page| known(page.shape())).collect();
    }

    /// Reports the whole heap as the last scan left it, for the start of a segment. The kinds are
    /// read again, since the mirror has none.
    pub fn restate<P: PageSource>(
        &mut self,
        pages: &[P],
        mut classify: impl FnMut(usize, usize) -> u32,
        out: &mut impl Output,
    ) {
        let Scratch { kinds, sets: [objects, unused, flags] } = &mut *self.scratch;
        for (known, page) in self.pages.iter().zip(pages) {
            let (shape, words, changes) = (known.shape, known.words.len(), out.changes());
            changes.open(shape);
            for (index, word) in known.words.iter().enumerate() {
                objects[index] = word[OBJECTS];
                unused[index] = bits::all(shape.slots as usize, index) & !word[OBJECTS];
            }
            let mut count = 0;
            for (flags, class) in bits::ones(&objects[..words]).map(|slot| page.head(slot)) {
                kinds[count] = classify(flags, class);
                count += 1;
            }
            changes.born(shape, &objects[..words], &unused[..words], &kinds[..count]);
            for flag in Flag::ALL {
                known.words.iter().zip(&mut *flags).for_each(|(word, set)| *set = word[flag as usize]);
                changes.flip(shape, flag, &flags[..words]);
            }
        }
    }

    /// During a compaction: asks `locate` where each survivor of a page is now, and reports those that
    /// have left. The next scan finds them in their new slots.
    pub fn follow_moves(&mut self, mut locate: impl FnMut(Shape, &[u64], &mut dyn FnMut(usize))) {
        let survivors = &mut self.scratch.sets[0];
        for known in &mut self.pages {
            known
                .words
                .iter()
                .zip(&mut *survivors)
                .for_each(|(word, set)| *set = word[OBJECTS] & word[Flag::Marked as usize]);
            let survivors = &survivors[..known.words.len()];
            if survivors.iter().any(|&word| word != 0) {
                let mut left =
                    |slot: usize| known.words[slot / 64].iter_mut().for_each(|set| *set &= !(1 << (slot % 64)));
                locate(known.shape, survivors, &mut left);
            }
        }
    }
}

impl Known {
    fn sweep(&mut self) {
        for word in &mut self.words {
            let marked = word[Flag::Marked as usize];
            for set in [OBJECTS, Flag::Old as usize, Flag::Shady as usize] {
                word[set] &= marked;
            }
        }
    }

    #[inline]
    fn read_slots(
        &mut self,
        page: &impl PageSource,
        classify: &mut impl FnMut(usize, usize) -> u32,
        scratch: &mut Scratch,
        changes: &mut PageChanges,
    ) {
        let Scratch { kinds, sets: [born, unused, zombies] } = scratch;
        let (words, mut count, mut any_zombie) = (self.words.len(), 0, 0);
        for (index, word) in self.words.iter_mut().enumerate() {
            let unknown = bits::all(self.shape.slots as usize, index) & !word[OBJECTS];
            let (mut filled, mut dead) = (0, 0);
            // What a slot holds is unpredictable, so nothing in this loop branches on it.
            for bit in bits::ones_of(unknown) {
                let (flags, class) = page.head(index * 64 + bit);
                let kind = classify(flags, class);
                kinds[count] = kind;
                count += usize::from(kind > ZOMBIE);
                filled |= u64::from(kind > ZOMBIE) << bit;
                dead |= u64::from(kind == ZOMBIE) << bit;
            }
            word[OBJECTS] |= filled;
            (born[index], unused[index], zombies[index]) = (filled, unknown & !filled, dead);
            any_zombie |= dead;
        }
        changes.born(self.shape, &born[..words], &unused[..words], &kinds[..count]);
        if self.zombies || any_zombie != 0 {
            self.zombies = self.update(Flag::Zombie, &mut zombies[..words], changes);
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
