//! One object, read without allocating through Ruby or running any of its methods.

use std::ffi::{CStr, c_int};

use super::access::Still;
use super::api::{self, Raw};
use super::layout::BASE_SLOT;
use super::raw::{self, IMEMO_SHIFT};
use crate::wire::kinds::Type;

/// A slot's first two words.
#[derive(Clone, Copy)]
pub struct Head {
    flags: usize,
    class: Raw,
}

/// The bits of a [`Head`] that tell its kind: a class's address above the type's five bits, or, without a
/// class, the flags that count. Objects with equal keys are of one kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KindKey(usize);

/// For each type, the masks of the two words. The second word is a class only for ordinary types, and a
/// class's own metaclass may be half built, so it is never followed.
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

impl Head {
    /// # Safety
    /// `slot` must be the address of a slot in a mapped page.
    #[inline]
    pub(super) unsafe fn of(slot: Raw) -> Head {
        // SAFETY: the caller's promise.
        unsafe { Head { flags: raw::word(slot, 0), class: raw::word(slot, 1) } }
    }

    #[inline]
    pub fn ty(self) -> Type {
        Type(self.flags as u8 & 31)
    }

    #[inline]
    pub fn holds_object(self) -> bool {
        !matches!(self.ty(), Type::NONE | Type::ZOMBIE | Type::MOVED)
    }

    #[inline]
    pub fn key(self) -> KindKey {
        let (flag_mask, class_mask) = MASKS[self.flags & 31];
        KindKey((self.class & class_mask) << 5 | self.flags & flag_mask)
    }
}

impl KindKey {
    /// A key that no slot has.
    pub const NONE: KindKey = KindKey(usize::MAX);

    /// The key of objects of this type whose class cannot be read.
    pub fn unknown(ty: Type) -> KindKey {
        KindKey(0xff << 5 | usize::from(ty.0))
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0 as u64
    }

    #[inline]
    pub fn ty(self) -> Type {
        Type(self.0 as u8 & 31)
    }

    /// The address of the class, which may be a singleton class.
    #[inline]
    pub fn class(self) -> Option<u64> {
        (self.0 > 0xffff).then_some(self.0 as u64 >> 5)
    }

    pub fn with_class(self, address: u64) -> KindKey {
        KindKey((address as usize) << 5 | self.0 & 31)
    }

    /// The VM's word for the type of an IMEMO, such as `iseq`.
    pub fn imemo_name(self) -> Option<&'static [u8]> {
        // SAFETY: the function gives a static C string for any number.
        let name = || unsafe { CStr::from_ptr(api::rb_imemo_name((self.0 >> IMEMO_SHIFT & 0xf) as c_int)) };
        (self.ty() == Type::IMEMO).then(|| name().to_bytes())
    }
}

/// An object that is not freed or moved for `'a`. It may be new, with only its first two words set.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub(super) raw: Raw,
    pub still: Still<'a>,
}

impl<'a> Object<'a> {
    /// `None` for an immediate, and for a slot without an object.
    ///
    /// # Safety
    /// `value` must be an immediate, or the address of a slot that no sweep can reach for `'a`.
    #[inline]
    pub(super) unsafe fn new(still: Still<'a>, value: Raw) -> Option<Object<'a>> {
        // SAFETY: the caller's promise.
        (raw::is_object(value) && unsafe { Head::of(value) }.holds_object()).then_some(Object { raw: value, still })
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.raw as u64
    }

    #[inline]
    pub fn head(self) -> Head {
        // SAFETY: it is a slot.
        unsafe { Head::of(self.raw) }
    }

    #[inline]
    pub fn ty(self) -> Type {
        self.head().ty()
    }

    #[inline]
    pub fn is_module(self) -> bool {
        matches!(self.ty(), Type::CLASS | Type::MODULE)
    }

    /// Whether Ruby code can see it.
    #[inline]
    pub fn is_visible(self) -> bool {
        self.ty() == Type::CLASS || self.head().key().class().is_some()
    }

    /// The class of an ordinary object, as `Kernel#class` gives it.
    pub fn class(self) -> Option<Object<'a>> {
        // SAFETY: an object keeps its class alive.
        unsafe { Object::new(self.still, self.head().key().class()? as Raw) }?.real_class()
    }

    /// For a class: itself, or the class behind it if it is a singleton class.
    pub(super) fn real_class(self) -> Option<Object<'a>> {
        // SAFETY: the function only follows superclass pointers, and a class keeps those classes alive.
        let real = (self.ty() == Type::CLASS).then(|| unsafe { Object::new(self.still, api::rb_class_real(self.raw)) });
        real?.filter(|real| real.ty() == Type::CLASS)
    }

    /// The name of a class or module as the VM knows it; its `name` method is never called. It has none if
    /// it is anonymous, or inside an anonymous one, since that name holds an address.
    pub fn module_name(self) -> Option<&'a [u8]> {
        // SAFETY: the function only looks the name up, and the module keeps it alive.
        let name = self.is_module().then(|| unsafe { raw::name_bytes(api::rb_class_path_cached(self.raw)) });
        name?.filter(|name| !name.starts_with(b"#<"))
    }

    /// The name of a method of this class or module: `Shop#price`, `Shop.open` for a singleton class, or
    /// `label` alone if the owner has no name.
    pub fn method_name(self, label: &[u8]) -> String {
        let vm = self.still.vm;
        let is_singleton = self.real_class().is_some_and(|real| real.raw != self.raw);
        // SAFETY: none of these allocates, or raises for a singleton class. An ICLASS's second word is the
        // module that it stands for.
        let owner = unsafe {
            let owner = match (self.ty(), vm.optional.class_attached_object) {
                (Type::ICLASS, _) => self.head().class,
                (_, Some(attached)) if is_singleton => attached(self.raw),
                (_, None) if is_singleton => api::rb_attr_get(self.raw, vm.attached_id),
                _ => self.raw,
            };
            Object::new(self.still, owner)
        };
        let joint: &[u8] = if is_singleton { b"." } else { b"#" };
        let name = owner.and_then(Object::module_name).map_or(label.to_vec(), |name| [name, joint, label].concat());
        String::from_utf8_lossy(&name).into_owned()
    }

    /// The bytes of a String that is a name or a path.
    pub fn name_bytes(self) -> Option<&'a [u8]> {
        // SAFETY: it is an object, and nothing changes it for `'a`.
        unsafe { raw::name_bytes(self.raw) }
    }

    #[inline]
    pub fn slot_size(self) -> usize {
        // SAFETY: the function reads the size from the object's page.
        self.still.vm.optional.slot_size.map_or(BASE_SLOT, |size| unsafe { size(self.raw) })
    }

    /// Whether [`Object::plain_size`] can measure it: OBJECT, STRING, REGEXP, ARRAY, HASH, STRUCT, BIGNUM and
    /// MATCH. To measure the rest inside a collection is to call an extension's code there.
    #[inline]
    pub fn is_plain(self) -> bool {
        matches!(self.ty().0, 1 | 5..=10 | 13)
    }

    /// Its bytes as `ObjectSpace.memsize_of` counts them. Not for an object that is still being allocated.
    pub fn plain_size(self) -> Option<usize> {
        // SAFETY: for these types the function reads only the object, and what no sweep has freed yet.
        self.is_plain().then(|| unsafe { api::rb_obj_memsize_of(self.raw) })
    }
}
