//! Applies the changes of one event to a heap.

use anyhow::{Result, bail, ensure};

use super::identities::Identities;
use super::pending_sites::PendingSites;
use super::sets::{add_born, derive_sets, flip, free, record_survivors};
use crate::reel::text::grouped;
use crate::reel::wire::bits::{self, MAX_WORDS};
use crate::reel::wire::blocks::BlockChange;
use crate::reel::wire::bytes::{Cursor, Malformed};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind, MallocCount, Pause};
use crate::reel::wire::ledger::LedgerRecord;
use crate::reel::wire::pages::{Moves, Shape, Step};
use crate::replay::fate::FateTracker;
use crate::replay::ledger::{self, PendingLedger};
use crate::replay::{Birth, Fate, Heap, MAX_SLOTS, Moment, Page, Reel, Set};

/// So many fates are gathered in memory before they are written to the table.
const FATES_PER_WRITE: usize = 1 << 19;
const NO_PAGE: Malformed = Malformed("a change names a page that is not in the heap");

/// The heap while the changes of one event are applied to it.
pub struct HeapBuilder<'a> {
    pub reel: &'a Reel,
    /// With those before a part of the reel.
    moments: &'a [Moment],
    fate_tracker: FateTracker<'a>,
    pub heap: Heap,
    /// The index of the event being built.
    pub next: usize,
    /// The index of the first `end_mark` from there on.
    marking: usize,
    pub identities: Identities,
    sites: PendingSites,
    ledger: PendingLedger,
    block_changes: Vec<BlockChange>,
}

impl<'a> HeapBuilder<'a> {
    pub fn new(reel: &'a Reel, fate_tracker: FateTracker<'a>) -> Self {
        HeapBuilder {
            reel,
            moments: reel.played_moments(),
            fate_tracker,
            heap: Heap::default(),
            next: 0,
            marking: 0,
            identities: Identities::default(),
            sites: PendingSites::default(),
            ledger: PendingLedger::default(),
            block_changes: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.next == self.moments.len()
    }

    /// Ends the replay: the objects that are left live to the end.
    pub fn into_fate_tracker(self) -> FateTracker<'a> {
        let HeapBuilder { heap, mut fate_tracker, .. } = self;
        heap.pages().for_each(|page| record_survivors(&mut fate_tracker, page, Fate::Lives));
        fate_tracker
    }

    fn moment(&self) -> Moment {
        self.moments[self.next]
    }

    /// Forgets what changed at the event before.
    pub fn prepare(&mut self) {
        let moments = self.moments;
        while self.marking + 1 < moments.len()
            && (self.marking < self.next || moments[self.marking].kind != EventKind::EndMark)
        {
            self.marking += 1;
        }
        self.heap.pauses.clear();
        self.heap.closed.clear();
        for page in self.heap.pages.values_mut().filter(|page| page.changed) {
            page.changed = std::mem::take(&mut page.fresh);
            for set in [Set::Born, Set::Promoted, Set::Moved, Set::Freed] {
                page.changed |= page.set(set).iter().any(|&word| word != 0);
                page.set_mut(set).fill(0);
            }
            page.changed |= page.set(Set::Garbage).iter().any(|&word| word != 0);
        }
    }

    pub fn apply(&mut self, tag: Tag, payload: Cursor) -> Result<()> {
        match tag {
            Tag::RESET => self.identities.begin_gap(&mut self.heap),
            Tag::SWEEP => {
                for page in self.heap.pages.values_mut().filter(|page| page.changed) {
                    (0..page.shape.words()).for_each(|word| page.vacate(word, page.set(Set::Garbage)[word]));
                }
            }
            Tag::MOVES => {
                for moved in Moves::decode(payload) {
                    let (from, to) = moved?;
                    self.identities.begin_move(&mut self.heap, from, to)?;
                }
            }
            Tag::PAGES => self.change_pages(payload)?,
            Tag::PAUSES => {
                for pause in Pause::decode_all(payload) {
                    self.heap.pauses.push(pause?);
                }
            }
            Tag::MALLOC_COUNTS => {
                let counts = payload.each(MallocCount::decode).collect::<Result<Vec<_>, _>>()?;
                let pauses = self.heap.pauses.iter_mut().rev();
                pauses.zip(counts.into_iter().rev()).for_each(|(pause, count)| pause.malloc = count);
            }
            Tag::ALLOCATIONS => self.sites.add_allocations(self.reel, payload)?,
            Tag::WHOLE_STACKS => self.sites.add_whole_stacks(self.reel, payload)?,
            Tag::LEDGER => self.ledger.record = Some(LedgerRecord::decode(payload)?),
            Tag::RESIDENT => ledger::add_runs(&mut self.ledger.resident, payload)?,
            Tag::SHARING => ledger::add_runs(&mut self.ledger.sharing, payload)?,
            Tag::BLOCKS => {
                for change in payload.each(BlockChange::decode) {
                    self.block_changes.push(change?);
                }
            }
            Tag::EVENT => self.commit(Event::decode(payload)?)?,
            _ => {}
        }
        Ok(())
    }

    fn change_pages(&mut self, mut input: Cursor) -> Result<()> {
        let moment = self.moment();
        let birth = match moment.kind {
            _ if self.next == 0 => Birth::Before,
            _ if moment.fresh => Birth::Unknown,
            // `GC.count` has already advanced at `start`.
            kind => Birth::Cycle((moment.cycle as u32).saturating_sub(u32::from(kind == EventKind::Start))),
        };
        let marking = self.moments[self.marking].cycle as u32;
        let (mut selected, mut buffer) = (0, [0; MAX_WORDS]);
        while !input.is_empty() {
            let step = Step::decode(&mut input, selected)?;
            match step {
                Step::Select(address) => selected = address,
                Step::Open { slot_size, slots } => self.open(Shape { address: selected, slot_size, slots })?,
                Step::Close => self.close(selected)?,
                Step::Free | Step::Born { .. } | Step::Flip(_) => {
                    let page = self.heap.pages.get_mut(&selected).ok_or(NO_PAGE)?;
                    let set = &mut buffer[..page.shape.words()];
                    bits::decode(&mut input, set, page.kinds.len())?;
                    page.changed = true;
                    match step {
                        Step::Born { inverted } => {
                            add_born(page, set, inverted, moment.fresh)?;
                            for index in bits::ones(set) {
                                let kind = self.reel.kinds.resolve(input.u32()?);
                                page.kinds[index] = kind.ok_or(Malformed("an object is of no known class"))?;
                                page.births[index] = birth.pack();
                                page.set_site(index, None);
                                if let Some(note) = page.notes.get_mut(index) {
                                    *note = self.fate_tracker.next_note(marking)?;
                                }
                                self.identities.number(page, index);
                            }
                        }
                        Step::Flip(flag) => flip(page, flag, set),
                        _ => free(&mut self.fate_tracker, page, set, moment.cycle as u32),
                    }
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, shape: Shape) -> Result<()> {
        self.heap.slots += u64::from(shape.slots);
        if self.heap.slots > MAX_SLOTS {
            bail!(
                "reel {} has more than {} slots, the most that heapreel can replay",
                self.reel.id,
                grouped(MAX_SLOTS)
            );
        }
        let id = self.identities.page_id(shape);
        let page = Page::new(id, shape, self.fate_tracker.is_on(), self.identities.are_numbered());
        let replaced = self.heap.pages.insert(shape.address, page);
        ensure!(replaced.is_none(), Malformed("a page joins the heap twice"));
        Ok(())
    }

    fn close(&mut self, address: u64) -> Result<()> {
        let mut page = self.heap.pages.remove(&address).ok_or(NO_PAGE)?;
        let (objects, cycle) = (page.set(Set::Objects).to_vec(), self.moment().cycle as u32);
        free(&mut self.fate_tracker, &mut page, &objects, cycle);
        self.heap.slots -= u64::from(page.shape.slots);
        self.heap.closed.push(page.id);
        Ok(())
    }

    fn commit(&mut self, mut event: Event) -> Result<()> {
        let moment = self.moment();
        (event.major, event.compacting) = (moment.major, moment.compacting);
        self.identities.recognize_after_gap(self.reel, &mut self.heap, &event, &mut self.fate_tracker);
        self.identities.finish_moves(&mut self.heap, moment, &mut self.fate_tracker);
        let before = self.moments[self.next.saturating_sub(1)];
        self.sites.attach(self.reel, &mut self.heap, before, moment, event.partial);

        let marking = moment.kind == EventKind::EndMark;
        for page in self.heap.pages.values_mut().filter(|page| page.changed || marking) {
            page.fresh = moment.fresh;
            for word in 0..page.shape.words() {
                derive_sets(&mut self.fate_tracker, page, word, moment);
            }
        }
        self.fate_tracker.save(FATES_PER_WRITE)?;
        (self.heap.event, self.heap.index) = (event, self.next.saturating_sub(self.reel.skipped()));
        self.commit_memory();
        self.next += 1;
        Ok(())
    }

    /// Takes in what was said of the memory outside the slots, now that the slots are known.
    fn commit_memory(&mut self) {
        let heap = &mut self.heap;
        let ledger = std::mem::take(&mut self.ledger).finish(heap.index, || heap.slot_bytes().live);
        if let Some(ledger) = ledger.filter(|_| self.next >= self.reel.skipped()) {
            heap.ledger = Some(ledger);
        }
        let mut blocks = std::mem::take(&mut heap.blocks);
        let object_at = |address| heap.slot_at(address).filter(|slot| slot.is(Set::Objects));
        blocks.apply(self.block_changes.drain(..), &self.reel.sites, object_at);
        heap.blocks = blocks;
    }
}
