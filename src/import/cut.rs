//! Notices a dump that was cut between two lines. It has no end mark, but what is left refers to what is gone.
//!
//! Ruby writes the roots, and then each page from its lowest address up. So a cut takes the rest of one page,
//! and whole pages.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::dump::{Dump, Slot};
use super::layout::{Geometry, Page};
use crate::reel::wire::kinds::Type;

/// Every Ruby has more roots than this. It rejects an excerpt, which lacks objects on purpose.
const LEAST_ROOTS: usize = 50;
/// No page lies further than this from all others. It rejects a stale word that never was an address.
const MOST_DISTANCE: u64 = 64 << 30;
/// Other threads run while a dump is written, and may begin pages that it never visits. So with threads, references
/// to unlisted pages show a cut only if they are to one in this many objects.
const THREADS_SHARE_DIVISOR: usize = 20;
/// A page may end with so many slots that its Ruby does not use. It rejects a layout that heapreel guessed wrongly.
const MOST_SPARE_SLOTS: u64 = 1;
/// A dump without roots has lost more than those if it has so many references to absent objects. It rejects the few
/// that other threads made while it was written.
const LEAST_ABSENT: usize = 10;
/// It must also have so many objects. It rejects an excerpt.
const LEAST_OBJECTS: usize = 1000;

/// Whether `dump` is the end of a file: it has no roots and lacks objects, and `since:` does not explain that.
pub fn starts_late(dump: &Dump) -> bool {
    let targets = || dump.objects().flat_map(|(_, slot)| references(dump, slot));
    dump.contents.roots.is_empty()
        && dump.slots().len() >= LEAST_OBJECTS
        && !dump.is_all_traced()
        && targets().filter(|&target| dump.find(target).is_none()).count() >= LEAST_ABSENT
}

/// Whether `dump` refers to objects that would have come after its last line.
pub fn ends_early(dump: &Dump, geometry: &Geometry) -> bool {
    let roots = || dump.contents.roots.iter().flat_map(|(_, addresses)| addresses.iter().copied());
    if roots().count() < LEAST_ROOTS {
        return false;
    }
    let Some((_, last)) = dump.objects().max_by_key(|(_, slot)| slot.details) else { return true };
    let slots = dump.slots();
    let page = |address: u64| address >> geometry.page_size.ilog2();
    let pages: FxHashSet<u64> =
        slots.chunk_by(|a, b| page(a.address) == page(b.address)).map(|run| page(run[0].address)).collect();
    let near = slots[0].address.saturating_sub(MOST_DISTANCE)..slots[slots.len() - 1].address + MOST_DISTANCE;
    let follows_last = |address: u64| page(address) == page(last.address) && address > last.address;
    let is_gone = |&address: &u64| match follows_last(address) {
        true => dump.find(address).is_none(),
        false => !pages.contains(&page(address)) && near.contains(&address),
    };

    if dump.is_selection() {
        // With `since: 0`, roots are missing from the listed pages too. Else only the pages of traced objects are left.
        let is_left_out = |address: &u64| !is_gone(address) && dump.find(*address).is_none();
        return roots().filter(is_left_out).collect::<FxHashSet<_>>().len() <= 1;
    }
    if ends_within_page(dump, geometry) {
        return true;
    }

    let gone_from = |slot: &Slot| references(dump, slot).filter(is_gone);
    let objects = || slots.par_iter().filter(|slot| slot.is_object());
    let mut gone: FxHashSet<u64> = objects().flat_map_iter(gone_from).collect();
    let gone_roots: FxHashSet<u64> = roots().filter(is_gone).collect();
    gone.extend(&gone_roots);
    // With `output: :string`, the dump leaves out that String. Only a root or a thread's stack holds it.
    let is_held = || objects().any(|slot| dump.form(slot).ty != Type::DATA && gone_from(slot).next().is_some());
    if gone.is_empty() || gone.len() == 1 && !is_held() {
        return false;
    }
    !dump.has_threads()
        || gone_roots.len() > 1
        || gone.iter().any(|&address| follows_last(address))
        || gone.len() * THREADS_SHARE_DIVISOR >= slots.len()
}

/// The last target is the class. For an internal object of Ruby 3.1 that is no address, so it is left out.
fn references<'a>(dump: &'a Dump, slot: &Slot) -> impl Iterator<Item = u64> + use<'a> {
    let targets = dump.details(slot).targets;
    let count = if dump.form(slot).ty == Type::IMEMO { targets.count().saturating_sub(1) } else { usize::MAX };
    targets.iter().take(count)
}

/// Whether a dump with `full: true`, which lists free slots too, stops in the middle of a page.
fn ends_within_page(dump: &Dump, geometry: &Geometry) -> bool {
    let is_short = |page: &Page| {
        let last = dump.slots()[page.slots.end - 1].address * geometry.scale;
        (last - page.shape.address) / u64::from(page.shape.slot_size) + 1 + MOST_SPARE_SLOTS < page.shape.slots.into()
    };
    dump.forms.iter().any(|form| form.ty == Type::NONE) && geometry.pages(dump).iter().any(is_short)
}
