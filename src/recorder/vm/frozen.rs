//! What the VM can say of its objects and their references while the collector is off, without running any
//! Ruby code.

use std::ffi::{CStr, c_char, c_int, c_long};

use super::Vm;
use super::access::{self, Jumps, SafePoint, Still};
use super::api::{self, FALSE, Raw};
use super::object::Object;
use super::page::{self, Extent};
use super::raw;
use super::value::Value;
use crate::os::collections::{List, Table};
use crate::os::mapped_list::MappedList;
use crate::os::memory;
use crate::wire::kinds::Type;

const STRUCT: Type = Type(9);

/// From 3.2 the VM lists variables by recursion. This is more than one level takes, so it rejects an overflow.
const STACK_PER_VARIABLE: usize = 256;
/// So many fit in the stack that a walk starts with. It rejects measuring the stack for ordinary objects.
const FEW_VARIABLES: usize = 64;

/// The VM's number for a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct NameId(api::Id);

/// A pointer to a list, which the VM hands back to a visitor.
fn lend<T: Copy>(list: &mut MappedList<T>) -> usize {
    std::ptr::from_mut(list) as usize
}

/// A visitor cannot unwind through the VM, so whoever lent the list checks the memory afterwards.
///
/// # Safety
/// `list` must be what [`lend`] gave for a `MappedList<T>`.
#[inline]
unsafe fn push<T: Copy>(list: usize, item: T) {
    // SAFETY: the caller's promise.
    unsafe { &mut *(list as *mut MappedList<T>) }.try_push(item);
}

extern "C" fn collect_name(name: api::Id, value: usize, list: usize) -> c_int {
    // SAFETY: this visitor is only ever given such a list.
    unsafe { push(list, (NameId(name), value as u64)) };
    0
}

/// Proves that the collector is off and no Ruby code runs, so that no object is freed or moved.
pub struct FrozenHeap<'a> {
    pub still: Still<'a>,
    /// By the address of their page.
    extents: Table<usize, Extent>,
}

impl SafePoint {
    /// No other Ractor may be running.
    pub fn with_frozen_heap<T>(&mut self, vm: &'static Vm, work: impl FnOnce(&FrozenHeap) -> Jumps<T>) -> Jumps<T> {
        let _off = self.turn_collector_off()?;
        let mut extents = Table::default();
        for extent in self.list_extents(0)? {
            extents.insert(extent.start & !(vm.layout.page_size - 1), extent);
        }
        // SAFETY: what the methods below allocate through Ruby starts no collection.
        work(&FrozenHeap { still: unsafe { Still::new(vm) }, extents })
    }
}

impl<'a> FrozenHeap<'a> {
    #[inline]
    pub(super) fn protect<T: Copy>(&self, calls: impl FnMut() -> T) -> Jumps<T> {
        // SAFETY: this was made from a safe point, which is borrowed for as long as it lasts.
        let outcome = unsafe { SafePoint::new(false) }.protect(calls);
        outcome.inspect(|_| memory::check())
    }

    /// `None` unless the address is that of a slot, and it holds an object. So any word may be given: the VM
    /// also refers to things that look like objects and are in no page.
    #[inline]
    pub fn object(&self, address: u64) -> Option<Object<'a>> {
        let address = address as usize;
        let extent = self.extents.get(&(address & !(self.still.vm.layout.page_size - 1)))?;
        let is_slot = (extent.start..extent.end).contains(&address)
            && ((address - extent.start) as u32).is_multiple_of(extent.stride as u32);
        // SAFETY: it is a slot of a listed page, and no sweep is under way.
        is_slot.then(|| unsafe { Object::new(self.still, address) })?
    }

    /// A hint that the object at this address will soon be read.
    #[inline]
    pub fn expect(&self, address: u64) {
        page::prefetch(address as usize);
    }

    /// Whether a word that the VM gave is an address, not an immediate.
    #[inline]
    pub fn is_reference(&self, word: u64) -> bool {
        raw::is_object(word as Raw)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object<'a>> {
        let slots = self.extents.values().flat_map(|extent| (extent.start..extent.end).step_by(extent.stride));
        // SAFETY: each is a slot of a listed page, and no sweep is under way.
        slots.filter_map(|slot| unsafe { Object::new(self.still, slot) })
    }

    pub fn slots(&self) -> usize {
        self.extents.values().map(|extent| (extent.end - extent.start) / extent.stride).sum()
    }

    /// Each root's address, with the name of its group.
    pub fn roots(&self) -> Jumps<MappedList<(&'static CStr, u64)>> {
        extern "C" fn visit(group: *const c_char, root: Raw, list: usize) {
            // SAFETY: it is the list below, and the name of a group is a literal in the VM's source.
            unsafe { push(list, (if group.is_null() { c"vm" } else { CStr::from_ptr(group) }, root as u64)) };
        }
        let mut list = MappedList::default();
        // SAFETY: no cycle is under way.
        self.protect(|| unsafe { api::rb_objspace_reachable_objects_from_root(visit, lend(&mut list)) })?;
        Ok(list)
    }

    /// Replaces `list` with the addresses of all that `object` keeps alive, its class included. They are not
    /// looked at, since that would cost a cache miss each.
    #[inline]
    pub fn references(&self, object: Object, list: &mut MappedList<u64>) {
        extern "C" fn visit(target: Raw, list: usize) {
            if raw::is_object(target) {
                // SAFETY: it is the caller's list.
                unsafe { push(list, target as u64) };
            }
        }
        list.clear();
        // SAFETY: no cycle is under way. The VM does just what it does when it marks the object.
        unsafe { api::rb_objspace_reachable_objects_from(object.raw, visit, lend(list)) };
        memory::check();
    }

    /// Its bytes as `ObjectSpace.memsize_of` counts them. For a DATA object that runs its extension's code.
    #[inline]
    pub fn size(&self, object: Object) -> Jumps<u64> {
        // SAFETY: it is an object, and this is no hook.
        let measure = || self.protect(|| unsafe { api::rb_obj_memsize_of(object.raw) });
        object.plain_size().map_or_else(measure, Ok).map(|size| size as u64)
    }

    /// The name of a DATA object's C type, if that is one of Ruby's own. An extension may use the same names.
    #[inline]
    pub(super) fn data_type(&self, object: Object) -> Option<&'a CStr> {
        // SAFETY: a type and its name outlive their objects.
        self.data_type_name(object).filter(|&name| self.is_in_ruby(name)).map(|name| unsafe { CStr::from_ptr(name) })
    }

    #[inline]
    fn data_type_name(&self, object: Object) -> Option<*const c_char> {
        // SAFETY: the function takes any DATA object.
        let name = (object.ty() == Type::DATA).then(|| unsafe { api::rb_objspace_data_type_name(object.raw) });
        name.filter(|name| !name.is_null())
    }

    /// Whether [`FrozenHeap::size`] would run an extension's code.
    #[inline]
    pub fn is_sized_by_extension(&self, object: Object) -> bool {
        self.data_type_name(object).is_some_and(|name| !self.is_in_ruby(name))
    }

    #[inline]
    fn is_in_ruby(&self, name: *const c_char) -> bool {
        self.still.vm.binary.as_ref().is_some_and(|binary| binary.contains(name as usize))
    }

    fn text(&self, mut string: impl FnMut() -> Raw) -> Jumps<Option<&'a [u8]>> {
        // SAFETY: it is a Ruby value, and stays as it is while the heap is frozen.
        self.protect(&mut string).map(|string| unsafe { raw::name_bytes(string) })
    }

    /// `None` for the VM's internal ids.
    pub fn name(&self, id: NameId) -> Jumps<Option<&'a [u8]>> {
        // SAFETY: the function takes any id.
        self.text(|| unsafe { api::rb_id2str(id.0) })
    }

    pub(super) fn symbol_name(&self, symbol: Raw) -> Jumps<Option<&'a [u8]>> {
        // SAFETY: the callers have it from a list of Symbols.
        self.text(|| unsafe { api::rb_sym2str(symbol) })
    }

    /// Replaces `list` with the instance and class variables of an object that Ruby code can see. It stays empty if
    /// they are too many for the stack that is left.
    #[inline]
    pub fn variables(&self, object: Object, list: &mut MappedList<(NameId, u64)>) -> Jumps<()> {
        list.clear();
        assert!(object.is_visible());
        // SAFETY: both functions take any such object.
        self.protect(|| unsafe {
            let count = api::rb_ivar_count(object.raw);
            if count <= FEW_VARIABLES || access::has_stack_for(count * STACK_PER_VARIABLE) {
                api::rb_ivar_foreach(object.raw, collect_name, lend(list));
            }
        })
    }

    /// The names of the members of a Struct or Data; none for other objects.
    pub fn member_names(&self, object: Object<'a>) -> Jumps<List<&'a [u8]>> {
        let class = Some(object).filter(|object| object.ty() == STRUCT).and_then(Object::class);
        // SAFETY: these functions only read. `rb_struct_members` would write to a subclass, and raise for a Range.
        let list = self.protect(|| unsafe {
            let above = |class: &Object| self.object(api::rb_class_get_superclass(class.raw) as u64);
            let classes = std::iter::successors(class, above).filter(|class| class.ty() == Type::CLASS);
            let members = |class: Object| api::rb_attr_get(class.raw, api::rb_intern(c"__members__".as_ptr()));
            classes.map(members).find(|&list| raw::is_truthy(list)).unwrap_or(FALSE)
        })?;
        // SAFETY: the class keeps its list alive.
        unsafe { raw::items(list) }.map(|symbol| Ok(self.symbol_name(symbol)?.unwrap_or_default())).collect()
    }

    /// The values of an object that has [`FrozenHeap::member_names`].
    #[inline]
    pub fn members(&self, object: Object) -> impl Iterator<Item = u64> {
        // SAFETY: it is a STRUCT.
        let count = (object.ty() == STRUCT).then(|| raw::to_number(unsafe { api::rb_struct_size(object.raw) }));
        // SAFETY: each index is in range.
        (0..count.flatten().unwrap_or(0))
            .map(move |index| unsafe { api::rb_struct_aref(object.raw, raw::integer(index)) } as u64)
    }

    /// Replaces `list` with a module's own constants, private ones included, each with a word that is its value if it has one.
    /// Asking for the value by name could start an autoload, or warn that the constant is deprecated.
    pub fn constants(&self, module: Object, list: &mut MappedList<(NameId, u64)>) -> Jumps<()> {
        assert!(module.is_module());
        list.clear();
        // SAFETY: the table maps each name to the VM's entry for it: two ints, then the value, then the file.
        self.protect(|| unsafe {
            let table = api::rb_mod_const_at(module.raw, std::ptr::null_mut());
            api::rb_st_foreach(table, collect_name, lend(list));
            api::rb_st_free_table(table);
            list.iter_mut().for_each(|(_, entry)| *entry = (*entry as *const u64).add(1).read());
        })
    }

    #[inline]
    pub fn is_proc(&self, object: Object) -> bool {
        // SAFETY: the function takes any object.
        object.ty() == Type::DATA && object.is_visible() && unsafe { api::rb_obj_is_proc(object.raw) } != FALSE
    }

    /// Among a Proc's references, its compiled code. A Proc of a C function has none.
    pub fn code_among(&self, references: &[u64]) -> Option<Code<'a>> {
        let mut objects = references.iter().filter_map(|&target| self.object(target));
        objects.find(|object| object.head().key().imemo_name() == Some(b"iseq")).map(Code)
    }

    pub fn array(&self, objects: &[Object]) -> Jumps<Value> {
        // SAFETY: allocating starts no collection while the collector is off.
        self.protect(|| unsafe {
            objects.iter().fold(api::rb_ary_new(), |array, object| api::rb_ary_push(array, object.raw))
        })
        .map(Value)
    }

    /// The notes of `holders.rb`, three items each.
    pub fn notes(&self, notes: Value) -> Jumps<List<Note<'a>>> {
        let is_array = self.object(notes.address()).is_some_and(|notes| notes.ty() == Type::ARRAY);
        let note = |start: c_long| {
            // SAFETY: it is an Array, and any index is allowed.
            let [closure, name, object] = [0, 1, 2].map(|at| unsafe { api::rb_ary_entry(notes.0, start + at) });
            let note = |name: Option<_>| Note {
                closure: closure as u64,
                name: name.unwrap_or_default(),
                object: object as u64,
            };
            (closure != raw::nil()).then(|| self.symbol_name(name).map(note))
        };
        (0..if is_array { c_long::MAX } else { 0 }).step_by(3).map_while(note).collect()
    }
}

/// A variable of a Proc, which only Ruby code can ask for.
pub struct Note<'a> {
    pub closure: u64,
    pub name: &'a [u8],
    pub object: u64,
}

/// An instruction sequence.
#[derive(Clone, Copy)]
pub struct Code<'a>(Object<'a>);

impl Code<'_> {
    pub fn address(self) -> u64 {
        self.0.address()
    }

    /// Its `file:line`.
    pub fn place(self) -> Vec<u8> {
        // SAFETY: both functions take compiled code, and only read.
        let (file, line) = unsafe {
            (raw::name_bytes(api::rb_profile_frame_path(self.0.raw)), api::rb_profile_frame_first_lineno(self.0.raw))
        };
        [file.unwrap_or_default(), format!(":{}", line as isize >> 1).as_bytes()].concat()
    }
}
