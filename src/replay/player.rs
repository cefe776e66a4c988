//! Applies a reel's changes to a heap, event by event.

use std::collections::BTreeMap;
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::fate::{FateTable, FateTracker};
use super::ledger::{self, PendingLedger};
use super::page::Identity;
use super::reel::SegmentRange;
use super::{
    Birth, Fate, Heap, KindId, MAX_SLOTS, Moment, PROGRESS_STEPS, Page, PageId, Reel, Set, SiteId, WholeStack,
};
use crate::reel::Chunks;
use crate::reel::text::grouped;
use crate::reel::wire::bits::{self, MAX_WORDS};
use crate::reel::wire::blocks::BlockChange;
use crate::reel::wire::bytes::{Cursor, Malformed};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind, Pause};
use crate::reel::wire::ledger::LedgerRecord;
use crate::reel::wire::pages::{Flag, Moves, Shape, Step};
use crate::reel::wire::sites::{Allocations, WholeStackRecord};

/// So many fates are gathered in memory before they are written to the table.
const FATES_PER_WRITE: usize = 1 << 19;

impl Reel {
    /// The heap at each of [`Reel::moments`]. Every fate is [`Fate::Unknown`].
    pub fn play(&self) -> Player<'_> {
        Player::new(self, Default::default())
    }

    /// Like [`Reel::play`], but each object knows its fate.
    pub fn play_with<'a>(&'a self, fates: &'a FateTable) -> Player<'a> {
        Player::new(self, fates.reader())
    }
}

impl FateTable {
    /// Replays the reel to its end. `visit` sees each event too, which saves its caller a replay.
    pub fn learn(reel: &Reel, mut visit: impl FnMut(&Heap) -> Result<()>) -> Result<FateTable> {
        let fates = FateTable::empty()?;
        let mut player = Player::new(reel, fates.learner());
        while let Some(heap) = player.advance()? {
            visit(heap)?;
        }
        player.into_fate_tracker().save(0)?;
        Ok(fates)
    }
}

/// One replay of a reel.
pub struct Player<'a> {
    segments: slice::Iter<'a, SegmentRange>,
    chunks: Option<Chunks<'a>>,
    builder: HeapBuilder<'a>,
}

impl<'a> Player<'a> {
    fn new(reel: &'a Reel, fate_tracker: FateTracker<'a>) -> Self {
        let builder = HeapBuilder {
            reel,
            moments: reel.played_moments(),
            fate_tracker,
            heap: Heap::default(),
            next: 0,
            marking: 0,
            next_page: 0,
            next_object: None,
            before_gap: BTreeMap::new(),
            moving: Vec::new(),
            allocations: Vec::new(),
            whole_stacks: Vec::new(),
            ledger: PendingLedger::default(),
            block_changes: Vec::new(),
        };
        Player { segments: reel.segments.iter(), chunks: None, builder }
    }

    /// Makes a replay that has not begun give each object a number. That takes eight bytes a slot.
    pub fn numbered(mut self) -> Self {
        self.builder.next_object = Some(0);
        self
    }

    /// The heap at the next event; `None` after the last.
    pub fn advance(&mut self) -> Result<Option<&Heap>> {
        let skipped = self.builder.reel.skipped();
        if self.builder.next == self.builder.moments.len() {
            return Ok(None);
        }
        while self.builder.next < skipped {
            self.build_next()?;
        }
        self.build_next()?;
        if skipped > 0 && self.builder.heap.index == 0 {
            self.builder.heap.forget_past();
        }
        Ok(Some(&self.builder.heap))
    }

    fn build_next(&mut self) -> Result<()> {
        let reel = self.builder.reel;
        self.builder.prepare();
        loop {
            let chunk = self.chunks.as_mut().map(Chunks::read).transpose().with_context(|| reel.unreadable())?;
            let Some((tag, payload)) = chunk.flatten() else {
                let range = self.segments.next().with_context(|| reel.unreadable())?;
                self.chunks = Some(range.segment.chunks(range.events.clone()));
                if range.follows_damage {
                    self.builder.heap.blocks.forget();
                }
                continue;
            };
            let explain =
                |error: anyhow::Error| if error.is::<Malformed>() { error.context(reel.unreadable()) } else { error };
            self.builder.apply(tag, payload).map_err(explain)?;
            if tag == Tag::EVENT {
                return Ok(());
            }
        }
    }

    /// Ends the replay: the objects that are left live to the end.
    fn into_fate_tracker(self) -> FateTracker<'a> {
        let HeapBuilder { heap, mut fate_tracker, .. } = self.builder;
        heap.pages().for_each(|page| record_survivors(&mut fate_tracker, page, Fate::Lives));
        fate_tracker
    }
}

/// The heap while the changes of one event are applied to it.
struct HeapBuilder<'a> {
    reel: &'a Reel,
    /// With those before a part of the reel.
    moments: &'a [Moment],
    fate_tracker: FateTracker<'a>,
    heap: Heap,
    /// The index of the event being built.
    next: usize,
    /// The index of the first `end_mark` from there on.
    marking: usize,
    next_page: u64,
    /// `None` in a replay that is not numbered.
    next_object: Option<u64>,
    /// While the heap is read afresh: the pages as they were.
    before_gap: BTreeMap<u64, Page>,
    /// Objects that have left their slots, by the address where they will arrive.
    moving: Vec<(u64, Identity)>,
    /// The sites of objects that no event has shown yet.
    allocations: Vec<(u64, SiteId)>,
    whole_stacks: Vec<(u64, WholeStack)>,
    ledger: PendingLedger,
    block_changes: Vec<BlockChange>,
}

impl HeapBuilder<'_> {
    fn moment(&self) -> Moment {
        self.moments[self.next]
    }

    /// Forgets what changed at the event before.
    fn prepare(&mut self) {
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

    fn apply(&mut self, tag: Tag, payload: Cursor) -> Result<()> {
        match tag {
            Tag::RESET => {
                self.before_gap.append(&mut self.heap.pages);
                self.heap.slots = 0;
            }
            Tag::SWEEP => {
                for page in self.heap.pages.values_mut().filter(|page| page.changed) {
                    (0..page.shape.words()).for_each(|word| page.vacate(word, page.set(Set::Garbage)[word]));
                }
            }
            Tag::MOVES => {
                for moved in Moves::decode(payload) {
                    let (from, to) = moved?;
                    let found = self.heap.slot_at_mut(from).filter(|(page, index)| page.slot(*index).is(Set::Objects));
                    let (page, index) = found.ok_or(Malformed("an object moves that does not exist"))?;
                    self.moving.push((to, page.identity(index)));
                    page.vacate(index / 64, 1 << (index % 64));
                }
            }
            Tag::PAGES => self.change_pages(payload)?,
            Tag::PAUSES => {
                for pause in Pause::decode_all(payload) {
                    self.heap.pauses.push(pause?);
                }
            }
            Tag::ALLOCATIONS => {
                for allocation in Allocations::decode(payload) {
                    let (address, stack) = allocation?;
                    self.allocations.extend(self.reel.sites.resolve(stack).map(|site| (address, site)));
                }
            }
            Tag::WHOLE_STACKS => {
                for record in payload.each(WholeStackRecord::decode) {
                    let WholeStackRecord { address, stack, weight } = record?;
                    let whole = self.reel.sites.resolve(stack).map(|stack| WholeStack { stack, weight, position: 1.0 });
                    self.whole_stacks.extend(whole.map(|whole| (address, whole)));
                }
            }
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
                                if let Some(next) = &mut self.next_object {
                                    page.numbers[index] = *next;
                                    *next += 1;
                                }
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
        let id = match self.before_gap.get(&shape.address) {
            Some(before) if before.shape == shape => before.id,
            _ => {
                self.next_page += 1;
                PageId(self.next_page - 1)
            }
        };
        let page = Page::new(id, shape, self.fate_tracker.is_on(), self.next_object.is_some());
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
        self.recognize_after_gap(&event);
        self.finish_moves(moment);
        self.place_whole_stacks();
        self.attach_sites(moment, event.partial);
        self.attach_whole_stacks(event.partial);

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

    /// After a gap the file shows every object as new. Only a major cycle frees or moves old objects, so
    /// if none ran in the gap, a slot with an old object before and after holds the same one.
    fn recognize_after_gap(&mut self, event: &Event) {
        let unchanged = |key| {
            self.reel.header.stat_index(key).is_some_and(|at| event.stats.get(at) == self.heap.event.stats.get(at))
        };
        let only_minor = unchanged("major_gc_count") && unchanged("compact_count");
        for (address, mut before) in std::mem::take(&mut self.before_gap) {
            match self.heap.pages.get_mut(&address).filter(|page| page.id == before.id) {
                None => self.heap.closed.push(before.id),
                Some(page) if only_minor => {
                    for word in 0..page.shape.words() {
                        let old = |page: &Page| page.set(Set::Old)[word] & page.set(Set::Objects)[word];
                        let kept = old(&before) & old(page);
                        for index in bits::ones_of(kept).map(|bit| word * 64 + bit) {
                            page.recognize(index, before.identity(index));
                        }
                        before.vacate(word, kept);
                    }
                }
                Some(_) => {}
            }
            record_survivors(&mut self.fate_tracker, &before, Fate::Unknown);
        }
    }

    fn finish_moves(&mut self, moment: Moment) {
        for (address, identity) in std::mem::take(&mut self.moving) {
            match self
                .heap
                .slot_at_mut(address)
                .filter(|(page, index)| !moment.fresh && page.slot(*index).is(Set::Born))
            {
                Some((page, index)) => {
                    page.recognize(index, identity);
                    bits::set(page.set_mut(Set::Moved), index, true);
                }
                None => self.fate_tracker.end(identity.note.unwrap_or(0), Fate::Unknown),
            }
        }
    }

    fn attach_sites(&mut self, moment: Moment, partial: bool) {
        // Only objects born since the last event get a site: after a gap, a site that was noted before it
        // may belong to an object that has died. The first dump is the exception, as it has the sites of all.
        let new = if moment.fresh && moment.kind == EventKind::Dump { Set::Objects } else { Set::Born };
        let (first, before) = (self.reel.moments[0].allocated, self.moments[self.next.saturating_sub(1)].allocated);
        let step = self.reel.last().allocated.saturating_sub(first).max(1) as f64 / PROGRESS_STEPS as f64;
        let each = moment.allocated.saturating_sub(before) as f64 / self.allocations.len() as f64 / step;
        let end = moment.allocated.saturating_sub(first) as f64 / step;
        let progress = |later: usize| ((end - each * (later as f64 + 0.5)) as usize).min(PROGRESS_STEPS - 1) as u8;
        let mut rest = self.allocations.as_slice();
        let mut unlisted = Vec::new();
        while let Some(&first) = rest.first() {
            let Some((page, _)) = self.heap.slot_at_mut(first.0) else {
                unlisted.extend(partial.then_some(first));
                rest = &rest[1..];
                continue;
            };
            while let Some((&(address, site), later)) = rest.split_first()
                && let Some(index) = page.shape.slot_at(address)
            {
                if page.slot(index).is(new) {
                    page.set_site(index, Some((site, progress(later.len()))));
                }
                rest = later;
            }
        }
        self.allocations.clear();
        self.allocations.append(&mut unlisted);
    }

    /// Finds the position of each whole stack among the allocations. Both are in order of time.
    fn place_whole_stacks(&mut self) {
        if self.whole_stacks.is_empty() {
            return;
        }
        let (mut counts, mut found, mut page) = (FxHashMap::default(), Vec::new(), None::<&Page>);
        for &(address, site) in &self.allocations {
            let nearby = page.and_then(|page| Some(page.slot(page.shape.slot_at(address)?)));
            let slot = nearby.or_else(|| self.heap.slot_at(address));
            page = slot.map(|slot| slot.page);
            let key = (site, slot.map(|slot| self.reel.kinds.kind(slot.kind()).class));
            let count = counts.entry(key).or_insert(0u32);
            *count += 1;
            if self.whole_stacks.get(found.len()).is_some_and(|whole| whole.0 == address) {
                found.push((key, *count));
            }
        }
        for ((_, whole), (key, count)) in self.whole_stacks.iter_mut().zip(found) {
            whole.position = count as f32 / counts[&key] as f32;
        }
    }

    /// By the same rule as sites.
    fn attach_whole_stacks(&mut self, partial: bool) {
        self.whole_stacks.retain(|&(address, whole)| {
            let Some((page, index)) = self.heap.slot_at_mut(address) else { return partial };
            if page.slot(index).is(Set::Born) {
                page.whole_stacks.insert(index, whole);
            }
            false
        });
    }
}

const NO_PAGE: Malformed = Malformed("a change names a page that is not in the heap");

/// Turns `set` into the slots of the new objects, and counts those in.
fn add_born(page: &mut Page, set: &mut [u64], inverted: bool, fresh: bool) -> Result<()> {
    for (word, born) in set.iter_mut().enumerate() {
        let objects = page.set(Set::Objects)[word];
        ensure!(*born & objects == 0, Malformed("an object is born into a slot that is in use"));
        if inverted {
            *born = bits::all(page.kinds.len(), word) & !objects & !*born;
        }
        page.set_mut(Set::Objects)[word] |= *born;
        page.set_mut(if fresh { Set::Ageless } else { Set::Born })[word] |= *born;
    }
    Ok(())
}

fn flip(page: &mut Page, flag: Flag, flipped: &[u64]) {
    page.set_mut(flag.into()).iter_mut().zip(flipped).for_each(|(word, flipped)| *word ^= flipped);
    if flag == Flag::Zombie {
        for index in bits::ones(flipped) {
            if !page.slot(index).is(Set::Objects) {
                page.kinds[index] = if page.slot(index).is(Set::Zombie) { KindId::ZOMBIE } else { KindId::FREE };
            }
        }
    }
}

/// Removes objects that no marking found dead, as between two dumps.
fn free(fate_tracker: &mut FateTracker, page: &mut Page, freed: &[u64], cycle: u32) {
    for (word, &freed) in freed.iter().enumerate() {
        record_deaths(fate_tracker, page, word, freed & page.set(Set::Objects)[word], cycle);
        page.vacate(word, freed);
    }
}

/// Works out one word of each set that the file does not store, such as garbage, from those that it does.
fn derive_sets(fate_tracker: &mut FateTracker, page: &mut Page, word: usize, moment: Moment) {
    let objects = page.set(Set::Objects)[word];
    let promoted = objects & page.set(Set::Old)[word] & !page.set(Set::Tenured)[word];
    page.set_mut(Set::Tenured)[word] |= promoted;
    if !moment.fresh {
        page.set_mut(Set::Promoted)[word] = promoted;
    }
    let mut garbage = 0;
    match moment.kind {
        EventKind::EndMark => {
            let marked = objects & page.set(Set::Marked)[word];
            let survivors = page.set(Set::Survivors)[word];
            garbage = objects & !marked;
            page.changed |= garbage | marked & !survivors != 0;
            page.set_mut(Set::Survivors)[word] |= marked;
            page.set_mut(Set::Ageless)[word] &= !marked;
            // Dying at the first marking is what the table of fates assumes, so only other deaths are written.
            let unusual = garbage & (survivors | page.set(Set::Tenured)[word]);
            record_deaths(fate_tracker, page, word, unusual, moment.cycle as u32);
        }
        // A dump does not tell how many markings a new object has survived.
        EventKind::Dump => page.set_mut(Set::Ageless)[word] = objects,
        _ => {}
    }
    page.set_mut(Set::Garbage)[word] = garbage;
}

fn record_deaths(fate_tracker: &mut FateTracker, page: &Page, word: usize, dead: u64, cycle: u32) {
    if fate_tracker.is_learning() {
        for index in bits::ones_of(dead).map(|bit| word * 64 + bit) {
            let fate = if page.slot(index).is(Set::Tenured) { Fate::DiesOld(cycle) } else { Fate::DiesYoung(cycle) };
            fate_tracker.end(page.notes[index], fate);
        }
    }
}

/// Gives one fate to all of a page's objects that are not known to be dead.
fn record_survivors(fate_tracker: &mut FateTracker, page: &Page, fate: Fate) {
    if fate_tracker.is_learning() {
        for slot in page.slots_in(Set::Objects).filter(|slot| !slot.is(Set::Garbage)) {
            fate_tracker.end(page.notes[slot.index], fate);
        }
    }
}
