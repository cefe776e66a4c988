//! The class table: gives each slot a kind id from its first two words, and keeps the names of those kinds.
//!
//! It holds classes by address; `heap::tables` has the rule that makes that sound.

use super::mirror::{FREE, ZOMBIE};
use super::name::Name;
use crate::os::collections::{HASH_FACTOR, Table};
use crate::vm::object::{Head, KindKey, Object};
use crate::vm::page_list::{Fate, Pages, Relocation};
use crate::wire::kinds::{KindRecord, Role, Type};

const CACHE_BITS: u32 = 10;

struct Entry {
    id: u32,
    /// The entry of a real class owns its kind; that of a singleton class only borrows it.
    is_owner: bool,
    /// Then only a major cycle can free the class.
    is_old: bool,
}

pub struct Kind {
    pub record: KindRecord,
    /// As it is shown: [`KindRecord::class_name`].
    pub name: Name,
    /// The table's revision when the kind was made, or last renamed.
    revision: u64,
}

pub struct ClassTable {
    /// Looked in first, by a hash of the key.
    cache: Box<[(KindKey, u32); 1 << CACHE_BITS]>,
    entries: Table<KindKey, Entry>,
    kinds: Table<u32, Kind>,
    /// By kind, the addresses of the classes that may yet get a permanent name.
    unnamed: Table<u32, u64>,
    next_id: u32,
    revision: u64,
}

impl Default for ClassTable {
    fn default() -> ClassTable {
        ClassTable {
            cache: vec![(KindKey::NONE, FREE); 1 << CACHE_BITS].try_into().expect("the length is right"),
            entries: Table::default(),
            kinds: Table::default(),
            unnamed: Table::default(),
            next_id: ZOMBIE + 1,
            revision: 0,
        }
    }
}

impl ClassTable {
    /// The classes that remain get new ids.
    pub(super) fn clear(&mut self) {
        self.cache.fill((KindKey::NONE, FREE));
        self.entries.clear();
        self.kinds.clear();
        self.unnamed.clear();
    }

    pub fn kind(&self, id: u32) -> Option<&Kind> {
        self.kinds.get(&id)
    }

    /// It rises whenever a kind is made or renamed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Of the kinds that a living object can have, those made or renamed after that revision; all for 0.
    pub fn changed_since(&self, revision: u64) -> impl Iterator<Item = &KindRecord> {
        let kinds = (revision < self.revision).then(|| self.kinds.values());
        kinds.into_iter().flatten().filter(move |kind| kind.revision > revision).map(|kind| &kind.record)
    }

    /// The kind of a slot in `pages`, or [`FREE`] or [`ZOMBIE`].
    #[inline]
    pub fn classify(&mut self, pages: &Pages, head: Head) -> u32 {
        let key = head.key();
        self.cached(key).unwrap_or_else(|| self.look_up(key, || pages.class_of(key)))
    }

    #[inline]
    pub fn classify_object(&mut self, object: Object) -> u32 {
        let key = object.head().key();
        self.cached(key).unwrap_or_else(|| self.look_up(key, || object.class()))
    }

    /// The name that an object's class has now; `None` if Ruby code cannot see the object.
    #[inline]
    pub fn name_of(&mut self, object: Object) -> Option<&Name> {
        let id = object.is_visible().then(|| self.classify_object(object))?;
        if let Some(class) = self.unnamed.contains_key(&id).then(|| object.class()).flatten()
            && rename(&mut self.kinds, &mut self.revision, id, class)
        {
            self.unnamed.remove(&id);
        }
        self.kinds.get(&id).map(|kind| &kind.name)
    }

    #[inline]
    fn cached(&self, key: KindKey) -> Option<u32> {
        let (cached, id) = self.cache[cache_line(key)];
        (cached == key).then_some(id)
    }

    #[cold]
    #[inline(never)]
    fn look_up<'a>(&mut self, key: KindKey, real_class: impl FnOnce() -> Option<Object<'a>>) -> u32 {
        let id = match (key.ty(), self.entries.get(&key)) {
            (Type::NONE, _) => FREE,
            (Type::ZOMBIE, _) => ZOMBIE,
            (_, Some(entry)) => entry.id,
            (ty, None) if key.class().is_some() => {
                // A word that names no class is not remembered, since one may be there later.
                let Some(class) = real_class() else { return self.own(KindKey::unknown(ty), Role::Unknown, b"") };
                let name = class.module_name().unwrap_or_default();
                let id = self.own(key.with_class(class.address()), Role::Instance, name);
                if !is_permanent(name) {
                    self.unnamed.insert(id, class.address());
                }
                self.entries.entry(key).or_insert(Entry { id, is_owner: false, is_old: false });
                id
            }
            (Type::CLASS, None) => self.own(key, Role::Instance, b"Class"),
            (_, None) => self.own(key, Role::Internal, key.imemo_name().unwrap_or_default()),
        };
        self.cache[cache_line(key)] = (key, id);
        id
    }

    /// The id of the kind that `key` owns, which is made if need be.
    fn own(&mut self, key: KindKey, role: Role, name: &[u8]) -> u32 {
        if let Some(entry) = self.entries.get(&key) {
            return entry.id;
        }
        let record = KindRecord { id: self.next_id, ty: key.ty(), role, name: name.to_vec() };
        let (id, name) = (record.id, Name::new(record.class_name()));
        self.next_id += 1;
        self.revision += 1;
        self.kinds.insert(id, Kind { record, name, revision: self.revision });
        self.entries.insert(key, Entry { id, is_owner: true, is_old: false });
        id
    }

    /// Notes the names that classes have got since they were first seen.
    pub(super) fn learn_names(&mut self, pages: Pages) {
        self.unnamed.retain(|&id, &mut class| {
            pages.object_at(class).is_some_and(|class| !rename(&mut self.kinds, &mut self.revision, id, class))
        });
    }

    pub(super) fn drop_dead(&mut self, pages: Pages, old_can_die: bool) {
        let before = self.entries.len();
        self.entries.retain(|key, entry| {
            let Some(class) = key.class().filter(|_| old_can_die || !entry.is_old) else { return true };
            let fate = pages.fate(class);
            entry.is_old = fate == Fate::Old;
            if fate == Fate::Dead && entry.is_owner {
                self.kinds.remove(&entry.id);
                self.unnamed.remove(&entry.id);
            }
            fate != Fate::Dead
        });
        if self.entries.len() != before {
            self.cache.fill((KindKey::NONE, FREE));
        }
    }

    /// After this cycle's [`ClassTable::drop_dead`].
    pub(super) fn follow_moves(&mut self, relocation: &Relocation) {
        for (key, entry) in std::mem::take(&mut self.entries) {
            self.entries.insert(key.class().map_or(key, |class| key.with_class(relocation.new_address(class))), entry);
        }
        self.unnamed.values_mut().for_each(|class| *class = relocation.new_address(*class));
        self.cache.fill((KindKey::NONE, FREE));
    }
}

#[inline]
fn cache_line(key: KindKey) -> usize {
    (key.bits().wrapping_mul(HASH_FACTOR) >> (64 - CACHE_BITS)) as usize
}

/// Gives a kind the name that its class has now, and tells whether that is permanent.
fn rename(kinds: &mut Table<u32, Kind>, revision: &mut u64, id: u32, class: Object) -> bool {
    let name = class.module_name().unwrap_or_default();
    if let Some(kind) = kinds.get_mut(id).filter(|kind| kind.record.name != name) {
        *revision += 1;
        kind.record.name = name.to_vec();
        (kind.name, kind.revision) = (Name::new(kind.record.class_name()), *revision);
        crate::os::memory::check();
    }
    is_permanent(name)
}

/// Whether a name is a constant's path, which `set_temporary_name` refuses to give.
fn is_permanent(name: &[u8]) -> bool {
    let starts_a_constant = |byte: &u8| byte.is_ascii_uppercase() || !byte.is_ascii();
    let fits_a_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"_:".contains(byte) || !byte.is_ascii();
    name.first().is_some_and(starts_a_constant) && name.iter().all(fits_a_path)
}
