//! Gives each slot a kind id from its first two words, and keeps the names of those kinds.
//!
//! The table holds classes by address without keeping them alive. That is sound only while it sees
//! every marking, to drop the classes that die, and every compaction.

use std::ffi::CStr;

use crate::hash::{ODD, WordMap};
use crate::scan::{FREE, ZOMBIE};
use crate::vm::api::{self, Value};
use crate::vm::layout::Bitmap;
use crate::vm::listing::Pages;
use crate::vm::{Vm, page, values};
use crate::wire::kinds::{KindRecord, Role, Type};

/// For each type, the bits of a slot's two words that tell its kind. The second word is a class only
/// for ordinary types, and a class's own metaclass may be half built, so it is never followed.
const MASKS: [(usize, usize); 32] = {
    let mut masks = [(31, 0); 32];
    let mut ty = 0;
    while ty < 32 {
        if matches!(ty, 1 | 3..=15 | 20) {
            masks[ty].1 = usize::MAX;
        }
        ty += 1;
    }
    masks[Type::IMEMO.0 as usize].0 = 0xf << IMEMO_SHIFT | 31;
    masks
};
const IMEMO_SHIFT: u32 = 12;

/// A class's address above the type's five bits; or, without a class, the flags that count.
type Key = usize;

fn class_in(key: Key) -> Option<Value> {
    (key > 0xffff).then_some(key >> 5)
}

const CACHE_BITS: u32 = 10;
const NO_KEY: Key = Key::MAX;

struct Entry {
    id: u32,
    /// The entry of a real class owns its kind; that of a singleton class only borrows it.
    owner: bool,
    /// Then only a major cycle can free the class.
    old: bool,
}

pub struct Classes {
    /// Looked in first, by a hash of the key.
    cache: Box<[(Key, u32); 1 << CACHE_BITS]>,
    entries: WordMap<Key, Entry>,
    kinds: WordMap<u32, KindRecord>,
    /// The classes that may yet get a permanent name.
    unnamed: WordMap<u32, Value>,
    next_id: u32,
    /// The kinds that are new or renamed since this was last cleared.
    pub news: Vec<KindRecord>,
}

impl Classes {
    pub fn new() -> Classes {
        Classes {
            cache: vec![(NO_KEY, FREE); 1 << CACHE_BITS].try_into().expect("the length is right"),
            entries: WordMap::default(),
            kinds: WordMap::default(),
            unnamed: WordMap::default(),
            next_id: ZOMBIE + 1,
            news: Vec::new(),
        }
    }

    /// After a gap any address may have changed hands. The classes that remain get new ids.
    pub fn forget(&mut self) {
        *self = Classes { next_id: self.next_id, ..Classes::new() };
    }

    /// Every kind that a living object can have.
    pub fn kinds(&self) -> impl Iterator<Item = &KindRecord> {
        self.kinds.values()
    }

    pub fn kind(&self, id: u32) -> Option<&KindRecord> {
        self.kinds.get(&id)
    }

    /// The kind of a slot in `pages`, or [`FREE`] or [`ZOMBIE`].
    #[inline]
    pub fn classify(&mut self, pages: &Pages, flags: usize, class: Value) -> u32 {
        let (flag_mask, class_mask) = MASKS[flags & 31];
        let key = (class & class_mask) << 5 | flags & flag_mask;
        let line = ((key as u64).wrapping_mul(ODD) >> (64 - CACHE_BITS)) as usize;
        match self.cache[line] {
            (cached, id) if cached == key => id,
            _ => self.look_up(pages, key, line),
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, pages: &Pages, key: Key, line: usize) -> u32 {
        let ty = Type(key as u8 & 31);
        let id = match (ty, self.entries.get(&key), class_in(key)) {
            (Type::NONE, ..) => FREE,
            (Type::ZOMBIE, ..) => ZOMBIE,
            (_, Some(entry), _) => entry.id,
            (_, None, Some(class)) => {
                // A word that names no class is not remembered, since one may be there later.
                let Some(real) = pages.class(class) else {
                    return self.own(0xff << 5 | key & 31, ty, Role::Unknown, Vec::new());
                };
                let id = self.own(real << 5 | key & 31, ty, Role::Instance, Vec::new());
                self.entries.entry(key).or_insert(Entry { id, owner: false, old: false });
                id
            }
            (Type::CLASS, ..) => self.own(key, ty, Role::Instance, b"Class".to_vec()),
            (Type::IMEMO, ..) => {
                // SAFETY: the function gives a static C string for any number.
                let name = unsafe { CStr::from_ptr(api::rb_imemo_name((key >> IMEMO_SHIFT) as i32)) };
                self.own(key, ty, Role::Internal, name.to_bytes().to_vec())
            }
            _ => self.own(key, ty, Role::Internal, Vec::new()),
        };
        self.cache[line] = (key, id);
        id
    }

    /// The id of the kind that `key` owns, which is made if need be.
    fn own(&mut self, key: Key, ty: Type, role: Role, mut name: Vec<u8>) -> u32 {
        if let Some(entry) = self.entries.get(&key) {
            return entry.id;
        }
        let id = self.next_id;
        self.next_id += 1;
        if let Some(class) = class_in(key) {
            name = name_of(class).to_vec();
            if !is_permanent(&name) {
                self.unnamed.insert(id, class);
            }
        }
        let kind = KindRecord { id, ty, role, name };
        self.news.push(kind.clone());
        self.kinds.insert(id, kind);
        self.entries.insert(key, Entry { id, owner: true, old: false });
        id
    }

    /// Notes the names that classes have got since they were first seen.
    pub fn learn_names(&mut self) {
        self.unnamed.retain(|id, &mut class| {
            let name = name_of(class);
            if let Some(kind) = self.kinds.get_mut(id).filter(|kind| kind.name != name) {
                kind.name = name.to_vec();
                self.news.push(kind.clone());
            }
            !is_permanent(name)
        });
    }

    /// At `end_mark`, last of all: drops the classes that the sweep will free.
    pub fn drop_dead(&mut self, vm: &Vm, major: bool) {
        let before = self.entries.len();
        self.entries.retain(|&key, entry| {
            let Some(class) = class_in(key).filter(|_| major || !entry.old) else { return true };
            // SAFETY: the class survived every earlier marking, and this cycle has swept nothing yet.
            let [marked, old] = [Bitmap::Marked, Bitmap::Uncollectible]
                .map(|bitmap| unsafe { page::has_bit(&vm.layout, bitmap, class) });
            entry.old = old;
            if !marked && entry.owner {
                self.kinds.remove(&entry.id);
                self.unnamed.remove(&entry.id);
            }
            marked
        });
        if self.entries.len() != before {
            self.cache.fill((NO_KEY, FREE));
        }
    }

    /// While a compaction updates references, after this cycle's [`Classes::drop_dead`].
    pub fn follow_moves(&mut self) {
        // SAFETY: every class in the table was marked, so its slot holds it or a forwarding address.
        let locate = |class| unsafe { api::rb_gc_location(class) };
        let moved = |(key, entry)| (class_in(key).map_or(key, |class| locate(class) << 5 | key & 31), entry);
        self.entries = std::mem::take(&mut self.entries).into_iter().map(moved).collect();
        self.unnamed.values_mut().for_each(|class| *class = locate(*class));
        self.cache.fill((NO_KEY, FREE));
    }
}

/// A class's name as the VM knows it, to be used before Ruby runs again; its `name` method is never called.
/// It is empty for an anonymous class, and for one inside such a class, whose name holds an address.
fn name_of<'a>(class: Value) -> &'a [u8] {
    // SAFETY: the table's classes are not yet freed, and the function only looks the name up.
    let name = unsafe { values::name_bytes(api::rb_class_path_cached(class)) };
    name.filter(|name| !name.starts_with(b"#<")).unwrap_or_default()
}

/// Whether a name is a constant's path, which `set_temporary_name` refuses to give.
fn is_permanent(name: &[u8]) -> bool {
    let starts_a_constant = |byte: &u8| byte.is_ascii_uppercase() || !byte.is_ascii();
    let fits_a_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"_:".contains(byte) || !byte.is_ascii();
    name.first().is_some_and(starts_a_constant) && name.iter().all(fits_a_path)
}
