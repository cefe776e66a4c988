//! Writes a dump into a reel as what changed since the dump before.

use std::io::{self, Write};

use super::dump::{NO_SITE, flag};
use super::identity::NEW;
use super::layout::Page;
use super::{PlacedDump, table::Table};
use crate::reel::ReelWriter;
use crate::reel::wire::bits::{self, MAX_WORDS};
use crate::reel::wire::chunk::{SOFT_PAYLOAD, Tag};
use crate::reel::wire::pages::{Flag, Moves, PageChanges, Shape};
use crate::reel::wire::sites::{self, Allocations, Frame};

/// The most bytes of a site's file or method, so that its record fits a chunk.
const MAX_TEXT: usize = 4096;

const FLAGS: [(u8, Flag); 3] = [(flag::OLD, Flag::Old), (flag::UNPROTECTED, Flag::Shady), (flag::ZOMBIE, Flag::Zombie)];

type Set = [u64; MAX_WORDS];

/// Writes records in chunks of a bounded size.
pub fn write_records<W: Write, T>(
    writer: &mut ReelWriter<W>,
    tag: Tag,
    records: impl Iterator<Item = T>,
    encode: impl Fn(&mut Vec<u8>, T),
) -> io::Result<()> {
    let (mut payload, mut records) = (Vec::new(), records.peekable());
    while let Some(record) = records.next() {
        encode(&mut payload, record);
        if payload.len() > SOFT_PAYLOAD || records.peek().is_none() {
            writer.chunk(tag, &std::mem::take(&mut payload))?;
        }
    }
    Ok(())
}

/// Defines the sites from id `first` on, each as a stack of one frame.
pub fn write_sites<W: Write>(writer: &mut ReelWriter<W>, sites: &Table<Frame>, first: usize) -> io::Result<()> {
    let ids = first as u32..sites.len() as u32;
    write_records(writer, Tag::FRAMES, ids.clone(), |out, id| {
        let Frame { file, line, method } = &sites[id as usize];
        let cut = |text: &str| text.chars().take(MAX_TEXT).collect();
        Frame { file: cut(file), line: *line, method: cut(method) }.encode(out, id);
    })?;
    write_records(writer, Tag::STACKS, ids, |out, id| sites::encode_stack(out, id, &[id]))
}

/// Writes all of an event but its `EVENT` chunk. `origins` has, for each of `now`'s slots, the index
/// of the same object in `before`, or [`NEW`]; it may be empty if all are new.
pub fn write<W: Write>(
    writer: &mut ReelWriter<W>,
    before: &PlacedDump,
    now: &PlacedDump,
    origins: &[u32],
) -> io::Result<()> {
    let origin = |index: usize| origins.get(index).filter(|&&origin| origin != NEW).map(|&origin| origin as usize);
    // For each of the slots before, whether its object is still there, and for each of those now, whether it was.
    let (mut stays, mut stayed) = (vec![false; before.dump.slots().len()], vec![false; now.dump.slots().len()]);
    let mut moves = Moves::default();
    for page in now.pages.iter().filter(|_| !origins.is_empty()) {
        let same_page = before.page(page.shape).is_some();
        for (index, origin) in page.slots.clone().filter_map(|index| Some((index, origin(index)?))) {
            let (from, to) = (before.address(origin), now.address(index));
            if from == to && same_page {
                (stays[origin], stayed[index]) = (true, true);
            } else {
                moves.push(from, to);
            }
        }
        if moves.payload.len() > SOFT_PAYLOAD {
            writer.chunk(Tag::MOVES, &moves.payload)?;
            moves.clear();
        }
    }
    if !moves.payload.is_empty() {
        writer.chunk(Tag::MOVES, &moves.payload)?;
    }

    let mut changes = PageChanges::default();
    let mut allocations = Allocations::default();
    before.pages.iter().filter(|page| now.page(page.shape).is_none()).for_each(|page| changes.close(page.shape));
    for page in &now.pages {
        let (shape, words) = (page.shape, page.shape.words());
        // The flags that the page has once its dead objects are gone, and then those to flip.
        let mut flips = [[0u64; MAX_WORDS]; FLAGS.len()];
        let mut toggle = |place: usize, flags: u8| {
            for (set, (flag, _)) in flips.iter_mut().zip(FLAGS) {
                set[place / 64] ^= u64::from(flags & flag != 0) << (place % 64);
            }
        };
        let (mut freed, mut born, mut unused): (Set, Set, Set) = ([0; MAX_WORDS], [0; MAX_WORDS], [0; MAX_WORDS]);
        match before.page(shape) {
            None => changes.open(shape),
            Some(earlier) => {
                for (index, place) in places(before, earlier) {
                    let slot = &before.dump.slots()[index];
                    let is_gone = slot.is_object() && !stays[index];
                    bits::set(&mut freed, place, is_gone);
                    toggle(place, if is_gone { 0 } else { slot.flags });
                }
                changes.free(shape, &freed[..words]);
            }
        }
        (0..words).for_each(|word| unused[word] = bits::all(shape.slots as usize, word));
        let mut kinds = Vec::with_capacity(page.slots.len());
        for (index, place) in places(now, page) {
            let slot = &now.dump.slots()[index];
            toggle(place, slot.flags);
            bits::set(&mut unused, place, !slot.is_object());
            if slot.is_object() && !stayed[index] {
                bits::set(&mut born, place, true);
                kinds.push(now.kind(slot));
                if slot.site != NO_SITE && origin(index).is_none() {
                    allocations.push(now.address(index), slot.site);
                }
            }
        }
        changes.born(shape, &born[..words], &unused[..words], &kinds);
        FLAGS.into_iter().zip(&flips).for_each(|((_, flag), set)| changes.flip(shape, flag, &set[..words]));

        if changes.payload.len().max(allocations.payload.len()) > SOFT_PAYLOAD {
            flush(writer, &mut changes, &mut allocations)?;
        }
    }
    flush(writer, &mut changes, &mut allocations)
}

/// The index in the dump, and the place in the page, of each of a page's listed slots.
fn places<'a>(placed: &'a PlacedDump, page: &Page) -> impl Iterator<Item = (usize, usize)> + 'a {
    let Shape { address, slot_size, .. } = page.shape;
    page.slots.clone().map(move |index| (index, ((placed.address(index) - address) as u32 / slot_size) as usize))
}

fn flush<W: Write>(writer: &mut ReelWriter<W>, changes: &mut PageChanges, sites: &mut Allocations) -> io::Result<()> {
    for (tag, payload) in [(Tag::PAGES, &changes.payload), (Tag::ALLOCATIONS, &sites.payload)] {
        if !payload.is_empty() {
            writer.chunk(tag, payload)?;
        }
    }
    changes.clear();
    sites.clear();
    Ok(())
}
