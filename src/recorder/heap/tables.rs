//! The tables that hold objects by address, and the one rule for when such addresses go stale.
//!
//! The recorder keeps no object alive. An address that it remembers stays good for as long as it sees every
//! marking, to drop what dies, and follows every compaction. Such a stretch is an *epoch*. When a marking has
//! gone by unseen, any address may have changed hands: the tables are emptied, and a new epoch begins. An
//! observer that remembers addresses of its own keeps the epoch beside them.

use super::classes::ClassTable;
use super::stacks::StackTable;
use crate::vm::Vm;
use crate::vm::page_list::{Pages, Relocation};
use crate::vm::stats::{self, Counter};
use crate::wire::event::{Event, EventKind};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch(u64);

#[derive(Default)]
pub struct Tables {
    pub classes: ClassTable,
    pub stacks: StackTable,
    epoch: Epoch,
    /// The last cycle whose marking is accounted for, and how many compactions are.
    marked: u64,
    compactions: u64,
}

impl Tables {
    #[inline]
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Outside a collection, before any use.
    #[inline]
    pub fn refresh(&mut self, vm: &Vm) {
        if stats::cycle() != self.marked {
            self.expect(vm, stats::cycle() - u64::from(vm.stats.is_marking()));
        }
    }

    /// At each event, before the observers.
    pub fn begin_event(&mut self, pages: Pages, event: &Event) {
        let is_marking = matches!(event.kind, EventKind::Start | EventKind::EndMark);
        self.expect(pages.still.vm, event.cycle - u64::from(is_marking));
        if !matches!(event.kind, EventKind::Start | EventKind::EndSweep) {
            self.classes.learn_names(pages);
        }
    }

    /// At `end_mark`, after the observers: drops what the sweep will free.
    pub fn end_marking(&mut self, pages: Pages, event: &Event) {
        let old_can_die = pages.old_can_die(event.major);
        self.classes.drop_dead(pages, old_can_die);
        self.stacks.drop_dead(pages, old_can_die);
        self.marked = event.cycle;
    }

    /// While a compaction updates references. Gives the relocation back if this cycle's marking was seen, so
    /// that the moves can be followed. If not, the next use begins a new epoch.
    pub fn follow_compaction<'a>(&mut self, relocation: Relocation<'a>) -> Option<Relocation<'a>> {
        (self.marked == stats::cycle()).then(|| {
            self.compactions += 1;
            self.classes.follow_moves(&relocation);
            self.stacks.clear();
            relocation
        })
    }

    /// Begins a new epoch unless `marked`, the last cycle whose marking has ended, is accounted for.
    fn expect(&mut self, vm: &Vm, marked: u64) {
        let compactions = vm.stats.counter(Counter::Compactions);
        if (self.marked, self.compactions) != (marked, compactions) {
            (self.marked, self.compactions) = (marked, compactions);
            self.epoch.0 += 1;
            self.classes.clear();
            self.stacks.clear();
        }
    }
}
