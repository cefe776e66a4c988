//! Finds the class that each object is counted under, in the same way as the recorder.

use rustc_hash::FxHashMap;

use super::dump::{Dump, Form, Module, Slot, UNNAMED_TYPE};
use super::table::{Table, intern};
use crate::reel::wire::kinds::{KindRecord, Role, Type};

/// Longer names are cut, so that their records fit a chunk.
const MAX_NAME: usize = 4096;
/// More modules than any object is extended with; it ends the walk through a damaged dump.
const MAX_ANCESTORS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Kind {
    pub ty: Type,
    pub role: Role,
    pub name: Vec<u8>,
    /// The address of a class without a known name, which a later dump may give it; else 0.
    pub nameless: u64,
}

impl Kind {
    pub fn record(&self, id: u32) -> KindRecord {
        KindRecord { id, ty: self.ty, role: self.role, name: self.name[..self.name.len().min(MAX_NAME)].to_vec() }
    }
}

pub struct Classes<'a> {
    dump: &'a Dump,
    modules: FxHashMap<u64, &'a Module>,
}

impl<'a> Classes<'a> {
    pub fn of(dump: &'a Dump) -> Self {
        Classes { dump, modules: dump.contents.modules.iter().map(|(address, module)| (*address, module)).collect() }
    }

    /// The id in `kinds` for each of the dump's forms.
    pub fn kinds(&self, kinds: &mut Table<Kind>) -> Vec<u32> {
        self.dump.forms.iter().map(|form| intern(kinds, self.kind(form))).collect()
    }

    /// The address and name of each class and module that has a name of its own.
    pub fn named(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let modules = self.dump.contents.modules.iter();
        let named = modules.filter(|(address, module)| has_name(module) && !self.is_singleton(*address, module));
        named.map(|(address, module)| (*address, module.name.as_slice()))
    }

    fn kind(&self, form: &Form) -> Kind {
        let kind = |role, name: &[u8], nameless| Kind { ty: form.ty, role, name: name.to_vec(), nameless };
        match form.ty {
            Type::IMEMO => {
                kind(Role::Internal, form.imemo_type.map_or(&[], |id| &self.dump.imemo_types[id as usize]), 0)
            }
            Type::NONE | Type::ZOMBIE | Type::ICLASS | Type::MOVED => kind(Role::Internal, b"", 0),
            Type::CLASS => kind(Role::Instance, b"Class", 0),
            ty if form.class == 0 => {
                kind(if form.whole && ty != UNNAMED_TYPE { Role::Internal } else { Role::Unknown }, b"", 0)
            }
            _ => match self.real_name(form.class) {
                Some(b"") => kind(Role::Instance, b"", form.class),
                Some(name) => kind(Role::Instance, name, 0),
                None => kind(Role::Unknown, b"", form.class),
            },
        }
    }

    /// The name of the first class from `class` up that is no singleton class: empty if it has none,
    /// and `None` if the dump lacks that class.
    fn real_name(&self, mut class: u64) -> Option<&'a [u8]> {
        for _ in 0..MAX_ANCESTORS {
            let slot = &self.dump.slots()[self.dump.find(class)?];
            if self.dump.form(slot).ty != Type::ICLASS {
                let module = self.modules.get(&class)?;
                if has_name(module) {
                    return Some(&module.name);
                }
                if self.dump.contents.has_superclasses || !self.is_singleton(class, module) {
                    return Some(&module.real_name);
                }
            }
            // In Ruby 3.0 the superclass is the first reference.
            class = self.dump.details(slot).targets.iter().next()?;
        }
        None
    }

    /// Before Ruby 3.1 only this shows it: a singleton class refers to its one instance, and has no
    /// name or, in 2.7, that of its real class.
    fn is_singleton(&self, address: u64, module: &Module) -> bool {
        if self.dump.contents.has_superclasses {
            return module.singleton;
        }
        let slot_at = |address| self.dump.find(address).map(|index| &self.dump.slots()[index]);
        let Some(slot) = slot_at(address).filter(|slot| self.dump.form(slot).ty == Type::CLASS) else { return false };
        let targets = |slot: &Slot| self.dump.details(slot).targets.iter();
        let is_instance =
            |target| target != address && slot_at(target).is_some_and(|slot| self.dump.form(slot).class == address);
        if !targets(slot).any(is_instance) {
            return false;
        }
        // A named class may hold one of its instances in a constant, but its superclass has another name.
        let mut ancestors =
            std::iter::successors(Some(slot), |slot| slot_at(targets(slot).next()?)).skip(1).take(MAX_ANCESTORS);
        let superclass = ancestors.find_map(|slot| self.modules.get(&slot.address));
        !has_name(module) || superclass.is_some_and(|above| above.name == module.name)
    }
}

/// Ruby 2.7 calls an anonymous class `#<Class:0x...>`.
fn has_name(module: &Module) -> bool {
    !(module.name.is_empty() || module.name.starts_with(b"#<") && module.name.ends_with(b">"))
}
