//! `AllocationProfiler`: the objects that each method allocates, by class.

use super::Attribution;
use crate::heap::name::Name;
use crate::heap::tables::Tables;
use crate::observe::{Allocation, Observer, Wants};
use crate::os::collections::Table;
use crate::vm::Vm;
use crate::vm::hook_events::event;

pub struct ObjectProfiler {
    attribution: Attribution,
    /// By method, and then by class.
    pub counts: Table<Name, Table<Name, u64>>,
    /// The objects that Ruby code cannot see.
    pub internal: u64,
}

impl ObjectProfiler {
    pub fn new(vm: &Vm) -> ObjectProfiler {
        ObjectProfiler { attribution: Attribution::new(vm), counts: Table::default(), internal: 0 }
    }

    /// How many objects were allocated where the hook does not fire.
    pub fn missed(&self, vm: &Vm) -> u64 {
        self.attribution.missed(vm)
    }
}

impl Observer for ObjectProfiler {
    fn wants(&self) -> Wants {
        Wants::events(event::NEWOBJ)
    }

    fn allocation(&mut self, allocation: &mut Allocation, _: &mut ()) -> u64 {
        let Tables { classes, stacks, .. } = allocation.tables;
        if let Some(method) = self.attribution.charge(stacks.maker(allocation.object.still)) {
            match classes.name_of(allocation.object) {
                Some(class) => self.counts.update(method, |classes| classes.update(class, |count| *count += 1)),
                None => self.internal += 1,
            }
        }
        allocation.number + 1
    }
}
