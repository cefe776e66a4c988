//! The names of classes and methods, found without allocating through Ruby and remembered by address.
//!
//! What is in use now cannot be freed or moved before the next marking ends. So the addresses are
//! forgotten whenever one has, which needs no GC hook and survives the cycles that hooks miss.

use std::ffi::c_int;

use crate::hash::WordMap;
use crate::vm::api::{self, Value};
use crate::vm::{Vm, frames, stats, values};
use crate::wire::kinds::Type;

/// A name's number in [`Names`].
pub type Name = u32;

/// Who made an object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Maker {
    Method(Name),
    Heapreel,
}

#[derive(Default)]
pub struct Names {
    texts: Vec<String>,
    numbers: WordMap<String, Name>,
    /// The last cycle whose marking had ended when the tables below were emptied.
    marked: u64,
    classes: WordMap<Value, Name>,
    /// `None` for a frame that is passed over.
    frames: WordMap<Value, Option<Maker>>,
    /// By owner and Symbol; `None` for a method that is not wanted.
    methods: WordMap<(Value, Value), Option<Name>>,
}

/// The last cycle whose marking has ended.
pub fn last_marking(vm: &Vm) -> u64 {
    stats::cycle() - u64::from(vm.keys.is_marking())
}

impl Names {
    pub fn text(&self, name: Name) -> &str {
        &self.texts[name as usize]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    fn number(&mut self, text: &str) -> Name {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.numbers.insert(text.into(), self.texts.len() as Name);
            self.texts.push(text.into());
            self.texts.len() as Name - 1
        })
    }

    #[inline]
    fn refresh(&mut self, vm: &Vm) {
        if stats::cycle() != self.marked && last_marking(vm) != self.marked {
            self.marked = last_marking(vm);
            self.classes.clear();
            self.frames.clear();
            self.methods.clear();
        }
    }

    /// The class of an object; `None` if Ruby code cannot see the object.
    ///
    /// # Safety
    /// `object` must be alive, though it may be newly allocated.
    #[inline]
    pub unsafe fn class_of(&mut self, vm: &Vm, object: Value) -> Option<Name> {
        // SAFETY: the caller's promise.
        let (flags, class) = unsafe { values::head(object) };
        match flags & 31 {
            // A new class's metaclass may be half built.
            2 => return Some(self.number("Class")),
            1 | 3..=15 | 20 if class != 0 => self.refresh(vm),
            _ => return None,
        }
        if let Some(&name) = self.classes.get(&class) {
            return Some(name);
        }
        // SAFETY: an object of these types has a class, and neither function allocates.
        let path = unsafe { values::name(api::rb_class_path_cached(api::rb_class_real(class))) };
        Some(match path.filter(|path| !path.starts_with("#<")) {
            Some(path) => {
                let name = self.number(&path);
                self.classes.insert(class, name);
                name
            }
            None => self.number("(anonymous class)"),
        })
    }

    /// The innermost running method that is written in Ruby, outside Ruby's internals.
    #[inline]
    pub fn maker(&mut self, vm: &Vm) -> Maker {
        self.refresh(vm);
        let found = self.maker_among::<3>(vm).or_else(|| self.maker_among::<128>(vm));
        found.unwrap_or_else(|| Maker::Method(self.number("(no method)")))
    }

    fn maker_among<const N: usize>(&mut self, vm: &Vm) -> Option<Maker> {
        let mut frames = [0; N];
        // SAFETY: the array has room for `N`, and the lines may be left out.
        unsafe { api::rb_profile_frames(0, N as c_int, frames.as_mut_ptr(), std::ptr::null_mut()) };
        frames.iter().take_while(|&&frame| frame != 0).find_map(|&frame| {
            // SAFETY: the frame is on the stack.
            self.frames.get(&frame).copied().unwrap_or_else(|| unsafe { self.learn_frame(vm, frame) })
        })
    }

    #[cold]
    unsafe fn learn_frame(&mut self, vm: &Vm, frame: Value) -> Option<Maker> {
        // SAFETY: the caller's promise that the frame is alive.
        let maker = unsafe {
            let file = values::name_bytes(api::rb_profile_frame_path(frame));
            file.filter(|file| !file.starts_with(b"<internal:")).map(|file| match super::is_own(file) {
                true => Maker::Heapreel,
                false => Maker::Method(self.number(&frames::method_name(vm, frame))),
            })
        };
        self.frames.insert(frame, maker);
        maker
    }

    /// A method as `Shop#price`, unless `wanted` refuses that name.
    ///
    /// # Safety
    /// `owner` and `label` must be the module of a running method and the String of its name.
    #[inline]
    pub unsafe fn method(
        &mut self,
        vm: &Vm,
        owner: Value,
        label: Value,
        wanted: impl Fn(&str) -> bool,
    ) -> Option<Name> {
        self.refresh(vm);
        if let Some(&known) = self.methods.get(&(owner, label)) {
            return known;
        }
        // SAFETY: the caller's promise.
        let text = unsafe {
            let singleton = values::type_of(owner) == Type::CLASS && api::rb_class_real(owner) != owner;
            frames::qualified(vm, owner, singleton, values::name(label).unwrap_or_default())
        };
        let name = wanted(&text).then(|| self.number(&text));
        self.methods.insert((owner, label), name);
        name
    }
}
