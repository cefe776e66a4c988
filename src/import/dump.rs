//! One heap dump in memory: 24 bytes a slot, and a few more for each object's details.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::FxBuildHasher;

use crate::reel::wire::bytes::{Cursor, Decoded};
use crate::reel::wire::graph::Targets;
use crate::reel::wire::kinds::Type;

pub const NO_SITE: u32 = u32::MAX;
/// For a type that heapreel does not know.
pub const UNNAMED_TYPE: Type = Type(31);

/// The bits of [`Slot::flags`].
pub mod flag {
    pub const FREE: u8 = 1;
    pub const ZOMBIE: u8 = 2;
    pub const OLD: u8 = 4;
    pub const UNPROTECTED: u8 = 8;
    pub const FROZEN: u8 = 16;
    /// An `fstring`: no other has the same text.
    pub const INTERNED: u8 = 32;
    pub const PINNED: u8 = 64;
    /// The name of the method `dump_all`, or the cache of a call that it makes.
    pub const DUMP_ALL: u8 = 128;
}

#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub address: u64,
    /// Where its [`Details`] start.
    pub details: u32,
    pub form: u32,
    pub site: u32,
    pub flags: u8,
}

impl Slot {
    #[inline]
    pub fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn is_object(&self) -> bool {
        !self.is(flag::FREE | flag::ZOMBIE)
    }
}

/// What many slots have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    pub ty: Type,
    /// The address of the class, which may be a singleton class; 0 if there is none.
    pub class: u64,
    pub imemo_type: Option<u32>,
    /// 0 if the dump does not say.
    pub slot_size: u32,
    pub shape: Option<u32>,
    /// The record was read to its end.
    pub whole: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Details<'a> {
    pub size: u64,
    /// `GC.count` at its allocation, if that was traced.
    pub generation: Option<u32>,
    /// A hash of a string's value, which never leaves memory; 0 if there is none.
    pub text: u32,
    /// The last is its class.
    pub targets: Targets<'a>,
}

/// A class or a module.
#[derive(Debug)]
pub struct Module {
    pub name: Vec<u8>,
    /// Of a singleton class, the name of the class that its object is an instance of.
    pub real_name: Vec<u8>,
    pub singleton: bool,
}

/// How one object shape follows from another.
#[derive(Debug)]
pub struct Transition {
    pub parent: Option<u32>,
    /// The instance variable that it adds.
    pub variable: Option<Vec<u8>>,
}

/// The records of a dump, or of a part of one.
#[derive(Debug, Default)]
pub struct Contents {
    pub slots: Vec<Slot>,
    pub details: Vec<u8>,
    /// Each group's name and addresses.
    pub roots: Vec<(Vec<u8>, Vec<u64>)>,
    pub modules: Vec<(u64, Module)>,
    pub shapes: Vec<(u32, Transition)>,
    pub has_flags: bool,
    /// Classes name their superclass and say if they are singleton classes, as from Ruby 3.1 on.
    pub has_superclasses: bool,
}

/// The records that could not be read to their end.
#[derive(Debug, Clone, Copy, Default)]
pub struct BadRecords {
    /// Those without an object.
    pub lost: u64,
    /// Those whose address and type could be read.
    pub kept: u64,
    /// The line of the first; 0 if there is none.
    pub first: u64,
}

impl BadRecords {
    /// Counts in `later`, whose lines are counted from after line `lines`.
    pub fn add(&mut self, later: BadRecords, lines: u64) {
        if self.first == 0 && later.first != 0 {
            self.first = lines + later.first;
        }
        self.lost += later.lost;
        self.kept += later.kept;
    }
}

#[derive(Debug, Default)]
pub struct Dump {
    /// Its slots are in address order, each once.
    pub contents: Contents,
    pub forms: Vec<Form>,
    pub imemo_types: Vec<Vec<u8>>,
    /// Its end is missing.
    pub cut: bool,
    /// How many records had the address of another.
    pub repeated: u64,
}

impl Dump {
    #[inline]
    pub fn slots(&self) -> &[Slot] {
        &self.contents.slots
    }

    pub fn objects(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots().iter().enumerate().filter(|(_, slot)| slot.is_object())
    }

    #[inline]
    pub fn form(&self, slot: &Slot) -> &Form {
        &self.forms[slot.form as usize]
    }

    /// The index of the object at `address`.
    pub fn find(&self, address: u64) -> Option<usize> {
        let index = self.slots().binary_search_by_key(&address, |slot| slot.address).ok()?;
        self.slots()[index].is_object().then_some(index)
    }

    /// # Panics
    /// May do so if the slot holds no object.
    #[inline]
    pub fn details(&self, slot: &Slot) -> Details<'_> {
        let mut input = Cursor(&self.contents.details[slot.details as usize..]);
        let mut decode = || -> Decoded<Details> {
            Ok(Details {
                size: input.uint()?,
                generation: input.uint()?.checked_sub(1).map(|generation| generation as u32),
                text: input.u32()?,
                targets: Targets { source: slot.address, bytes: input.bytes()? },
            })
        };
        decode().expect("each object's details were written with it")
    }

    /// The indexes, here and in `other`, of the objects that have the same address.
    pub fn same_slots<'a>(&'a self, other: &'a Dump) -> impl Iterator<Item = (u32, u32)> + 'a {
        let mut own = self.objects().peekable();
        other.objects().filter_map(move |(index, slot)| {
            while own.next_if(|(_, it)| it.address < slot.address).is_some() {}
            own.next_if(|(_, it)| it.address == slot.address).map(|(found, _)| (found as u32, index as u32))
        })
    }

    /// A hash that two dumps share only if they say the same of every object.
    pub fn digest(&self) -> u64 {
        let mut hasher = FxBuildHasher.build_hasher();
        self.objects().for_each(|(_, slot)| (slot.address, slot.flags, slot.details).hash(&mut hasher));
        self.contents.details.hash(&mut hasher);
        hasher.finish()
    }

    /// Whether its Ruby keeps a moved object's trace with it, as from 3.4 on; `None` without roots. A dump has no
    /// version, but 3.4 also dropped this group of roots.
    pub fn moves_traces(&self) -> Option<bool> {
        let roots = &self.contents.roots;
        (!roots.is_empty()).then(|| roots.iter().all(|(group, _)| group != b"global_list"))
    }

    /// Whether other threads may have run while it was written.
    pub fn has_threads(&self) -> bool {
        let class = self.contents.modules.iter().find(|(_, module)| module.name == b"Thread").map(|(at, _)| *at);
        self.objects().filter(|(_, slot)| Some(self.form(slot).class) == class).nth(1).is_some()
    }

    /// Whether every object was traced, as in a dump with `since:`.
    pub fn is_all_traced(&self) -> bool {
        !self.slots().is_empty() && self.objects().all(|(_, slot)| self.details(slot).generation.is_some())
    }

    /// Whether it leaves objects out, as with `since:`. Such a dump has no free slots and none of the classes
    /// that the VM starts with. It has roots only with `since: 0`.
    pub fn is_selection(&self) -> bool {
        !self.forms.iter().any(|form| form.ty == Type::NONE)
            && (self.contents.roots.is_empty() || self.is_all_traced())
            && !self.contents.modules.iter().any(|(_, module)| module.name == b"BasicObject")
    }

    /// Whether a slot that it does not list may hold an object.
    pub fn is_partial(&self) -> bool {
        self.cut || self.is_selection()
    }
}
