//! The scan on fake pages: a reader of its changes must always have what the pages hold.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::*;
use crate::os::collections::HASH_FACTOR;
use crate::wire::bytes::Cursor;
use crate::wire::pages::Step;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Slot {
    kind: u32,
    /// In the order of [`Flag::ALL`].
    flags: [bool; Flag::ALL.len()],
}

impl Slot {
    fn has(self, flag: Flag) -> bool {
        self.flags[flag as usize]
    }

    fn is_object(self) -> bool {
        self.kind > ZOMBIE
    }
}

struct FakePage {
    shape: Shape,
    slots: Vec<Slot>,
    reads: Cell<usize>,
    /// What it says of its free slots, if that is not the truth.
    false_claim: Option<u32>,
}

impl FakePage {
    fn new(number: u64, slot_size: u32, kinds: impl IntoIterator<Item = u32>) -> FakePage {
        let slots: Vec<_> = kinds.into_iter().map(|kind| Slot { kind, ..Slot::default() }).collect();
        let shape = Shape { address: (number << 16) + 40, slot_size, slots: slots.len() as u32 };
        FakePage { shape, slots, reads: Cell::new(0), false_claim: None }
    }
}

impl PageSource for FakePage {
    type Head = u32;

    fn shape(&self) -> Shape {
        self.shape
    }

    fn head(&self, slot: usize) -> u32 {
        self.reads.set(self.reads.get() + 1);
        self.slots[slot].kind
    }

    fn flag(&self, flag: Flag, out: &mut [u64]) {
        out.fill(0);
        self.slots.iter().enumerate().for_each(|(index, slot)| bits::set(out, index, slot.has(flag)));
    }

    fn claimed_free(&self) -> u32 {
        self.false_claim.unwrap_or(self.slots.iter().filter(|slot| slot.kind == FREE).count() as u32)
    }

    fn expect_head(&self, slot: usize) {
        assert!(slot < self.slots.len());
    }

    fn expect_flags(&self) {}
}

impl Output for PageChanges {
    fn changes(&mut self) -> &mut PageChanges {
        self
    }
}

/// The heap as the format's description says that a reader has it.
#[derive(Debug, Default, PartialEq)]
struct Reader(BTreeMap<u64, Vec<Slot>>);

impl Reader {
    fn sweep(&mut self) {
        let dead = self.0.values_mut().flatten().filter(|slot| slot.is_object() && !slot.has(Flag::Marked));
        dead.for_each(|slot| *slot = Slot::default());
    }

    fn read(&mut self, changes: &PageChanges) {
        let (mut input, mut page) = (Cursor(&changes.payload), 0);
        while !input.is_empty() {
            match Step::decode(&mut input, page).unwrap() {
                Step::Select(address) => page = address,
                Step::Open { slots, .. } => {
                    assert!(self.0.insert(page, vec![Slot::default(); slots as usize]).is_none())
                }
                Step::Close => assert!(self.0.remove(&page).is_some()),
                step => Self::change(self.0.get_mut(&page).unwrap(), step, &mut input),
            }
        }
    }

    fn change(slots: &mut [Slot], step: Step, input: &mut Cursor) {
        let mut set = vec![0; slots.len().div_ceil(64)];
        bits::decode(input, &mut set, slots.len()).unwrap();
        for (index, slot) in slots.iter_mut().enumerate() {
            match (step, bits::get(&set, index)) {
                (Step::Flip(flag), true) => slot.flags[flag as usize] ^= true,
                (Step::Born { inverted: false }, true) => slot.kind = input.u32().unwrap(),
                (Step::Born { inverted: true }, false) if !slot.is_object() => slot.kind = input.u32().unwrap(),
                _ => {}
            }
        }
    }

    /// What a reader must have of these pages.
    fn of(pages: &[FakePage]) -> Reader {
        let seen = |&slot: &Slot| {
            let mut seen = if slot.is_object() { slot } else { Slot::default() };
            seen.flags[Flag::Zombie as usize] = slot.kind == ZOMBIE;
            seen.flags[Flag::Old as usize] &= !slot.has(Flag::Shady);
            seen
        };
        Reader(pages.iter().map(|page| (page.shape.address, page.slots.iter().map(seen).collect())).collect())
    }
}

#[derive(Default)]
struct Recording {
    mirror: Mirror,
    reader: Reader,
}

impl Recording {
    /// Gives how many slots were read.
    fn scan(&mut self, pages: &[FakePage], plan: Plan) -> usize {
        let mut changes = PageChanges::default();
        self.mirror.scan(pages, plan, |kind| kind, &mut changes);
        if plan.sweep {
            self.reader.sweep();
        }
        self.reader.read(&changes);
        pages.iter().map(|page| page.reads.take()).sum()
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = (self.0 ^ self.0 >> 29).wrapping_mul(HASH_FACTOR).wrapping_add(1);
        (self.0 >> 33) % limit
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }
}

/// Adds and fills pages, and finalizes zombies.
fn run_program(pages: &mut Vec<FakePage>, random: &mut Random) {
    let number = random.below(12);
    if let Err(index) = pages.binary_search_by_key(&number, |page| page.shape.address >> 16) {
        let (slot_size, slots) =
            [(40, 1638), (40, 409), (80, 819), (640, 102), (160, 64), (640, 1)][random.below(6) as usize];
        pages.insert(index, FakePage::new(number, slot_size, vec![FREE; slots]));
    }
    for page in pages {
        // Kind ids of one, two and three bytes.
        let (filled, kinds) =
            ([0, 3, 60, 100][random.below(4) as usize], [100, 10_000, 100_000][random.below(3) as usize]);
        for slot in page.slots.iter_mut().filter(|slot| !slot.is_object()) {
            if random.chance(filled) {
                slot.kind = ZOMBIE + 1 + random.below(kinds) as u32;
                slot.flags[Flag::Shady as usize] = random.chance(5);
            } else if random.chance(50) {
                slot.kind = FREE;
            }
        }
    }
}

#[test]
fn a_reader_has_the_pages_after_every_event_of_random_cycles() {
    for seed in 0..20 {
        let (random, mut pages, mut recording) = (&mut Random(seed), Vec::new(), Recording::default());
        for cycle in 0..12 {
            let mut event = |pages: &[FakePage], plan| {
                recording.scan(pages, plan);
                assert!(recording.reader == Reader::of(pages), "seed {seed}, cycle {cycle}, {plan:?}");
                let objects = pages.iter().flat_map(|page| &page.slots).filter(|slot| slot.is_object());
                assert_eq!(recording.mirror.objects(), objects.count() as u64);
            };
            run_program(&mut pages, random);
            event(&pages, Plan::default());

            let survivors = [0, 30, 100][random.below(3) as usize];
            for slot in pages.iter_mut().flat_map(|page| &mut page.slots).filter(|slot| slot.is_object()) {
                let marked = random.chance(survivors);
                slot.flags[Flag::Marked as usize] = marked;
                slot.flags[Flag::Old as usize] = marked && random.chance(50);
                slot.flags[Flag::Pinned as usize] = marked && random.chance(10);
            }
            event(&pages, Plan { slots: Slots::None, marks: true, pins: Pins::Read, ..Plan::default() });

            for slot in pages.iter_mut().flat_map(|page| &mut page.slots) {
                slot.flags[Flag::Pinned as usize] = false;
                if slot.is_object() && !slot.has(Flag::Marked) {
                    *slot = Slot { kind: if random.chance(2) { ZOMBIE } else { FREE }, ..Slot::default() };
                }
            }
            pages.retain(|page| page.slots.iter().any(|slot| slot.kind != FREE));
            // A lazy sweep lets the program refill the slots before it ends.
            run_program(&mut pages, random);
            event(&pages, Plan { sweep: true, slots: Slots::Unclaimed, ..Plan::default() });
        }
        let (mut changes, mut fresh) = (PageChanges::default(), Reader::default());
        recording.mirror.restate(&pages, |kind| kind, &mut changes);
        fresh.read(&changes);
        assert!(fresh == recording.reader, "seed {seed}");
    }
}

#[test]
fn only_slots_without_a_known_object_are_read() {
    let mut recording = Recording::default();
    let pages = [FakePage::new(1, 40, [5; 100]), FakePage::new(2, 40, [5, FREE, 6, FREE, FREE])];
    assert_eq!(recording.scan(&pages, Plan::default()), 105);
    assert_eq!(recording.scan(&pages, Plan::default()), 3);
    assert_eq!(recording.scan(&pages, Plan { slots: Slots::Unclaimed, ..Plan::default() }), 0);
}

#[test]
fn a_false_claim_of_free_slots_shows_in_the_count_of_objects() {
    let mut recording = Recording::default();
    let pages = [FakePage { false_claim: Some(3), ..FakePage::new(1, 40, [5, FREE, 6]) }];
    recording.scan(&pages, Plan { slots: Slots::Unclaimed, ..Plan::default() });
    assert_eq!(recording.mirror.objects(), 0);
    recording.scan(&pages, Plan::default());
    assert_eq!((recording.mirror.objects(), recording.reader), (2, Reader::of(&pages)));
}

#[test]
fn a_page_that_comes_back_with_another_slot_size_is_a_new_page() {
    let mut recording = Recording::default();
    recording.scan(&[FakePage::new(1, 40, [5; 8])], Plan::default());
    let pages = [FakePage::new(1, 80, [6; 4])];
    recording.scan(&pages, Plan::default());
    assert_eq!(recording.reader, Reader::of(&pages));
}

#[test]
fn only_survivors_are_asked_where_they_went_and_their_old_slots_are_read_again() {
    let (mut recording, mut pages) = (Recording::default(), [FakePage::new(1, 80, [5, 6, 7])]);
    pages[0].slots[1..].iter_mut().for_each(|slot| slot.flags[Flag::Marked as usize] = true);
    recording.scan(&pages, Plan { marks: true, ..Plan::default() });
    let (mut asked, address) = (Vec::new(), |slot| pages[0].shape.address_of(slot));
    recording.mirror.follow_moves(|from| (asked.push(from), from == address(2)).1);
    assert_eq!((asked, recording.mirror.objects()), (vec![address(1), address(2)], 2));
    recording.reader.0.values_mut().for_each(|slots| slots[2] = Slot::default());
    pages[0].slots[2] = Slot { kind: 8, ..Slot::default() };
    assert_eq!((recording.scan(&pages, Plan::default()), recording.reader), (1, Reader::of(&pages)));
}
