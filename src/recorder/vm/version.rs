//! Ruby's version, and the behaviour that depends on it. Page layouts are in `layout`.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32, u32);

impl Version {
    pub(super) fn parse(text: &str) -> Option<Version> {
        let mut parts = text.split('.').map(|part| part.parse().ok());
        Some(Version(parts.next()??, parts.next()??, parts.next()??))
    }

    /// Ruby bug 18464: any GC or allocation hook can crash the VM when a Ractor starts.
    pub fn hooks_crash_ractors(self) -> bool {
        matches!(self, Version(3, 1, ..4) | Version(3, 2, ..3))
    }

    /// Ruby 3.4 lets another Ractor collect while a new object waits, half built, for its allocation hook.
    pub fn allocation_hooks_crash_ractors(self) -> bool {
        matches!(self, Version(3, 4, _))
    }

    /// Before 4.0 a hook serves only the Ractor that added it, and all go off when a Ractor is collected.
    pub fn hooks_belong_to_ractors(self) -> bool {
        self.0 < 4
    }

    /// From 3.3 a postponed job that asks for itself runs again only after the pending interrupts. Before,
    /// it would run again at once, for ever.
    pub fn jobs_can_repeat(self) -> bool {
        self >= Version(3, 3, 0)
    }

    /// Ruby 3.1 and 3.2 keep small contents in a heap of their own at first, and later move them to `malloc`.
    pub(super) fn has_transient_heap(self) -> bool {
        self < Version(3, 3, 0)
    }

    /// Ruby 3.2 takes that heap from `malloc`.
    pub(super) fn maps_transient_heap(self) -> bool {
        self < Version(3, 2, 0)
    }

    /// Before 3.3, `rb_profile_frames` reads the position of compiled code even where that has not saved it.
    pub(super) fn reads_unsaved_positions(self) -> bool {
        self < Version(3, 3, 0)
    }

    /// Before 3.4 the roots that the VM lists include the finalizers.
    pub(super) fn lists_finalizers(self) -> bool {
        self < Version(3, 4, 0)
    }

    /// From 3.4, `total_allocated_objects` takes in the objects that a compaction moves.
    pub(super) fn counts_moves_as_allocations(self) -> bool {
        self >= Version(3, 4, 0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
