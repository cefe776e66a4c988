//! How well a class names a leak, and how many of its objects make one.

use rustc_hash::FxHashMap;

use super::core_classes::CORE;
use crate::reel::wire::kinds::Role;
use crate::replay::{Class, ClassId, Kinds};

/// A namespace with this many classes in the reel is taken for a library's.
const LIBRARY_CLASSES: usize = 10;
/// The fewest objects that make a leak of one of the program's classes. It rejects singletons made on first use.
pub const LEAST_OWN: f64 = 20.0;
/// The same for a class that all code uses. It rejects the odd strings and arrays that libraries memoize.
pub const LEAST_CORE: f64 = 50.0;
/// The same for the VM's internals. It rejects its caches, which fill for as long as code runs in new ways.
const LEAST_INTERNAL: f64 = 1000.0;

/// The best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Program,
    Library,
    Core(usize),
    Internal,
}

impl Rank {
    /// The same for all core classes.
    pub fn sort(self) -> Rank {
        if let Rank::Core(_) = self { Rank::Core(0) } else { self }
    }

    pub fn least_objects(self) -> f64 {
        match self {
            Rank::Program | Rank::Library => LEAST_OWN,
            Rank::Core(_) => LEAST_CORE,
            Rank::Internal => LEAST_INTERNAL,
        }
    }
}

/// By class.
pub struct Ranks(Vec<Rank>);

impl Ranks {
    pub fn new(kinds: &Kinds) -> Ranks {
        fn namespace(class: &Class) -> Option<&str> {
            Some(class.name.split_once("::")?.0)
        }
        let mut sizes = FxHashMap::<&str, usize>::default();
        kinds.classes.iter().filter_map(namespace).for_each(|name| *sizes.entry(name).or_default() += 1);
        let rank = |class: &Class| match CORE.iter().position(|&name| name == class.name) {
            Some(place) => Rank::Core(place),
            None if class.role != Role::Instance => Rank::Internal,
            None if namespace(class).is_some_and(|name| sizes[name] >= LIBRARY_CLASSES) => Rank::Library,
            None => Rank::Program,
        };
        Ranks(kinds.classes.iter().map(rank).collect())
    }

    pub fn of(&self, class: ClassId) -> Rank {
        self.0[class.0 as usize]
    }
}
