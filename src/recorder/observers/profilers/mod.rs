//! The native half of the three profilers. Each is added between two cycles, and removed between two.

pub mod bytes;
pub mod collections;
pub mod objects;

use crate::heap::name::Name;
use crate::heap::stacks::Maker;
use crate::vm::Vm;

/// What the two profilers of allocations share: who made an object, and how many the hook has not seen.
struct Attribution {
    /// What the VM's count of allocations would be if the hook saw all.
    seen: u64,
    no_method: Name,
}

impl Attribution {
    fn new(vm: &Vm) -> Attribution {
        Attribution { seen: vm.allocated_objects(), no_method: Name::new("(no method)") }
    }

    /// The method to charge for a new object; `None` if heapreel made it.
    #[inline]
    fn charge<'a>(&'a mut self, maker: Maker<'a>) -> Option<&'a Name> {
        self.seen += 1;
        match maker {
            Maker::Method(method) => Some(method),
            Maker::Nobody => Some(&self.no_method),
            Maker::Heapreel => None,
        }
    }

    fn missed(&self, vm: &Vm) -> u64 {
        vm.allocated_objects().saturating_sub(self.seen)
    }
}
