//! What two records, one from each dump, say about whether they describe the same object.

use super::NEW;
use super::side::Side;
use crate::import::classes::Kind;
use crate::import::dump::flag;
use crate::import::table::Table;

pub struct Evidence<'a> {
    pub before: &'a Side<'a>,
    pub now: &'a Side<'a>,
    pub kinds: &'a Table<Kind>,
    /// For each slot now, the object that was at its address if it may be the same; else [`NEW`].
    pub candidates: Vec<u32>,
    /// The traces of the dump before were not cleared.
    pub traces_last: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(before: &'a Side<'a>, now: &'a Side<'a>, kinds: &'a Table<Kind>) -> Self {
        let mut candidates = vec![NEW; now.dump().slots().len()];
        before.dump().same_slots(now.dump()).for_each(|(old, new)| candidates[new as usize] = old);
        let generation = |slot| now.dump().details(slot).generation;
        let traces_last =
            now.dump().objects().any(|(_, slot)| generation(slot).is_some_and(|born| Some(born) <= before.newest));
        let mut evidence = Evidence { before, now, kinds, candidates: Vec::new(), traces_last };
        for (new, old) in candidates.iter_mut().enumerate() {
            if *old != NEW && !evidence.may_be_same(*old, new as u32) {
                *old = NEW;
            }
        }
        evidence.candidates = candidates;
        evidence
    }

    /// Whether nothing rules out that slot `old` of the dump before and slot `new` hold the same object.
    pub fn may_be_same(&self, old: u32, new: u32) -> bool {
        let (a, b) = (self.before.slot(old), self.now.slot(new));
        let (was, is) = (self.before.dump().details(a), self.now.dump().details(b));
        let (form_before, form_now) = (self.before.dump().form(a), self.now.dump().form(b));
        let kinds = [self.before.placed.kind(a), self.now.placed.kind(b)];
        let [name_before, name_now] = kinds.map(|kind| self.kinds[kind as usize].nameless == 0);
        let same_class = match (name_before, name_now) {
            (true, true) => kinds[0] == kinds[1],
            (false, false) => form_before.ty == form_now.ty,
            _ => form_before.ty == form_now.ty && form_before.class == form_now.class,
        };
        if !same_class {
            return false;
        }
        match (was.generation, is.generation) {
            (Some(then), Some(now)) if then == now && a.site == b.site => return true,
            // Before Ruby 3.4 a trace stays with its slot, so a moved object has none, or a stale one.
            (_, now) if a.address != b.address && now < self.before.newest => {}
            (_, Some(_)) => return false,
            (Some(_), None) if self.traces_last => return false,
            _ => {}
        }
        let has_flags = self.before.dump().contents.has_flags && self.now.dump().contents.has_flags && form_now.whole;
        // An old object turns young only by losing its write barrier, which it never gets back.
        let grew_younger =
            has_flags && !b.is(flag::UNPROTECTED) && (a.is(flag::UNPROTECTED) || a.is(flag::OLD) && !b.is(flag::OLD));
        let thawed =
            a.is(flag::FROZEN) && (!b.is(flag::FROZEN) || was.text != is.text && was.text != 0 && is.text != 0);
        let revived = !self.before.reachable[old as usize] && self.now.reachable[new as usize];
        !(grew_younger || thawed && form_now.whole || revived && !self.now.dump().is_partial())
    }

    /// The slots, before and now, that have one address and may hold the same object.
    pub fn in_place(&self) -> impl Iterator<Item = (u32, u32)> {
        self.candidates.iter().zip(0..).filter(|(old, _)| **old != NEW).map(|(old, new)| (*old, new))
    }

    /// Whether pins prove a compaction between the dumps. From Ruby 3.1 on only a compaction pins objects, until the
    /// next major collection. So they are an earlier one's unless a slot has gained one or an old object has died.
    pub fn has_new_pins(&self) -> bool {
        let (before, now) = (self.before, self.now);
        let slots = || before.dump().same_slots(now.dump()).map(|(old, new)| (before.slot(old), now.slot(new)));
        let has_old_died = || {
            // An old object that loses its write barrier is no longer called old.
            let kept = slots().filter(|(was, is)| was.is(flag::OLD) && is.is(flag::OLD | flag::UNPROTECTED));
            kept.count() < before.dump().objects().filter(|(_, slot)| slot.is(flag::OLD)).count()
        };
        now.dump().contents.has_superclasses
            && now.dump().slots().iter().any(|slot| slot.is(flag::PINNED))
            && (slots().any(|(was, is)| !was.is(flag::PINNED) && is.is(flag::PINNED)) || has_old_died())
    }

    pub fn generation(&self, new: u32) -> Option<u32> {
        self.now.dump().details(self.now.slot(new)).generation
    }

    pub fn is_unchanged(&self, old: u32, new: u32) -> bool {
        self.before.fingerprints[old as usize] == self.now.fingerprints[new as usize]
    }

    pub fn has_moved(&self, old: u32, new: u32) -> bool {
        self.before.slot(old).address != self.now.slot(new).address
    }

    /// Whether both are strings with different text, which nearly always means that the slot was reused.
    /// An old string that has grown does not count: that is a buffer being appended to.
    pub fn is_rewritten(&self, old: u32, new: u32) -> bool {
        let (a, b) = (self.before.slot(old), self.now.slot(new));
        let (was, is) = (self.before.dump().details(a), self.now.dump().details(b));
        was.text != 0 && is.text != 0 && was.text != is.text && !(a.is(flag::OLD) && is.size > was.size)
    }
}
