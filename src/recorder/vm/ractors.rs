//! Counts the Ractors of Ruby 4 without running `Ractor.count`, which is written in Ruby.

use std::sync::OnceLock;

use super::access::{Jumps, SafePoint};
use super::raw;
use super::value::Value;
use crate::wire::kinds::Type;

/// The word of a DATA object that tells its C type.
const TYPE_WORD: usize = 3;

static RACTOR_TYPE: OnceLock<usize> = OnceLock::new();

pub fn learn(ractor: Value) {
    // SAFETY: it is a Ruby value, and is read only if it is in a slot.
    if unsafe { raw::type_of(ractor.0) } == Type::DATA {
        // SAFETY: as above.
        let _ = RACTOR_TYPE.set(unsafe { raw::word(ractor.0, TYPE_WORD) });
    }
}

impl SafePoint {
    /// Whether the heap has no Ractor but the main one, not even one that has ended. It finishes the cycle under way.
    pub fn has_one_ractor(&mut self) -> Jumps<bool> {
        let Some(&ractor_type) = RACTOR_TYPE.get() else { return Ok(false) };
        let extents = self.list_extents(0)?;
        let slots = extents.iter().flat_map(|page| (page.start..page.end).step_by(page.stride));
        // SAFETY: the pages have just been listed, and no Ractor can collect before this thread calls the VM. No pointer
        // is followed, since another Ractor may be filling the slot.
        let is_ractor =
            |&slot: &usize| unsafe { raw::type_of(slot) == Type::DATA && raw::word(slot, TYPE_WORD) == ractor_type };
        Ok(slots.filter(is_ractor).count() == 1)
    }
}
