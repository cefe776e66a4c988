//! What the VM can say of its objects without running any Ruby code.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};

use crate::hash::WordMap;
use crate::state;
use crate::vm::api::{self, FALSE, Id, Value};
use crate::vm::values;
use crate::wire::kinds::{KindRecord, Role, Type};

/// A pointer to a `Vec`, which the VM hands back to a visitor.
type List = *mut c_void;
type Visit = extern "C" fn(key: usize, value: usize, list: List) -> c_int;

unsafe extern "C" {
    fn rb_gc_disable() -> Value;
    fn rb_gc_enable() -> Value;
    fn rb_objspace_reachable_objects_from(object: Value, visit: extern "C" fn(Value, List), list: List);
    fn rb_objspace_reachable_objects_from_root(visit: extern "C" fn(*const c_char, Value, List), list: List);
    fn rb_obj_memsize_of(object: Value) -> usize;
    fn rb_obj_is_proc(object: Value) -> Value;
    fn rb_profile_frame_first_lineno(frame: Value) -> Value;
    fn rb_ivar_foreach(object: Value, visit: Visit, list: List);
    fn rb_id2str(id: Id) -> Value;
    fn rb_class_get_superclass(class: Value) -> Value;
    fn rb_struct_size(object: Value) -> Value;
    fn rb_struct_aref(object: Value, index: Value) -> Value;
    fn rb_mod_const_at(module: Value, table: *mut c_void) -> *mut c_void;
    fn rb_st_foreach(table: *mut c_void, visit: Visit, list: List) -> c_int;
    fn rb_st_free_table(table: *mut c_void);
    fn rb_f_global_variables() -> Value;
    fn rb_f_trace_var(count: c_int, arguments: *const Value) -> Value;
    fn rb_f_untrace_var(count: c_int, arguments: *const Value) -> Value;
}

fn lend<T>(list: &mut Vec<T>) -> List {
    std::ptr::from_mut(list).cast()
}

/// # Safety
/// `list` must be what [`lend`] gave for a `Vec<T>`.
#[inline]
unsafe fn push<T>(list: List, item: T) {
    // SAFETY: the caller's promise.
    unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
}

extern "C" fn collect(key: usize, value: usize, list: List) -> c_int {
    // SAFETY: this visitor is only ever given a list of pairs of words.
    unsafe { push(list, (key, value)) };
    0
}

const IMEMO_SHIFT: u32 = 12;
const STRUCT: Type = Type(9);

/// A slot that holds an object. It keeps it for as long as the [`Still`] that gave it lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(Value);

impl Object {
    #[inline]
    pub fn address(self) -> u64 {
        self.0 as u64
    }
}

/// What decides an object's kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sort {
    pub ty: Type,
    /// The object's class, which may be a singleton class; or the type of an IMEMO; or 0.
    detail: usize,
}

impl Sort {
    /// Whether Ruby code can see such objects.
    #[inline]
    pub fn is_visible(self) -> bool {
        self.detail != 0 && self.ty != Type::IMEMO
    }
}

/// Proves that the heap stands still: the collector is off, and no Ruby code runs.
pub struct Still(());

impl Still {
    /// Runs `work` with the collector off. `None` if the VM raised, which only lack of memory can cause.
    ///
    /// # Safety
    /// Not in a hook, not while the recorder is locked, and not while another Ractor runs.
    pub unsafe fn with<T>(mut work: impl FnMut(&Still) -> T) -> Option<T> {
        extern "C" fn body(task: Value) -> Value {
            // SAFETY: it points to the closure below.
            state::guard(unsafe { &mut *(task as *mut &mut dyn FnMut()) });
            FALSE
        }
        let mut result = None;
        let mut task: &mut dyn FnMut() = &mut || result = Some(work(&Still(())));
        // SAFETY: the caller's promise. Disabling the collector first finishes any cycle under way.
        unsafe {
            let was_disabled = rb_gc_disable();
            values::protect(body, &raw mut task as Value);
            if was_disabled == FALSE {
                rb_gc_enable();
            }
        }
        result
    }

    /// `value` comes from the VM, as an argument or as a reference of another object.
    #[inline]
    fn object(&self, value: Value) -> Option<Object> {
        // SAFETY: it is an immediate or a slot, and no page is freed while the collector is off.
        let ty = unsafe { values::type_of(value) };
        (!matches!(ty, Type::NONE | Type::ZOMBIE | Type::MOVED)).then_some(Object(value))
    }

    /// Each root with the name of its group.
    pub fn roots(&self) -> Vec<(&'static [u8], Object)> {
        extern "C" fn visit(group: *const c_char, root: Value, list: List) {
            // SAFETY: it is the list below, and the name of a group is a literal in the VM's source.
            unsafe { push(list, (if group.is_null() { c"vm" } else { CStr::from_ptr(group) }, root)) };
        }
        let mut list: Vec<(&CStr, Value)> = Vec::new();
        // SAFETY: no cycle is under way.
        unsafe { rb_objspace_reachable_objects_from_root(visit, lend(&mut list)) };
        list.into_iter().filter_map(|(group, root)| Some((group.to_bytes(), self.object(root)?))).collect()
    }

    /// Replaces `list` with all that `object` keeps alive, its class included. They are not looked at,
    /// since that would cost a cache miss each.
    #[inline]
    pub fn references(&self, object: Object, list: &mut Vec<Object>) {
        extern "C" fn visit(target: Value, list: List) {
            if values::is_object(target) {
                // SAFETY: it is the caller's list.
                unsafe { push(list, Object(target)) };
            }
        }
        list.clear();
        // SAFETY: no cycle is under way.
        unsafe { rb_objspace_reachable_objects_from(object.0, visit, lend(list)) };
    }

    /// `None` if a reference led to a slot without an object after all.
    #[inline]
    pub fn sort(&self, object: Object) -> Option<Sort> {
        // SAFETY: it is a slot.
        let (flags, class) = unsafe { values::head(self.object(object.0)?.0) };
        let ty = Type(flags as u8 & 31);
        let detail = match ty {
            Type::IMEMO => flags >> IMEMO_SHIFT & 0xf,
            Type::CLASS | Type::ICLASS => 0,
            _ => class,
        };
        Some(Sort { ty, detail })
    }

    /// As the reel's pages have it.
    pub fn kind(&self, sort: Sort) -> KindRecord {
        let (role, name) = match sort.ty {
            Type::CLASS => (Role::Instance, &b"Class"[..]),
            Type::IMEMO => (Role::Internal, imemo_name(sort.detail)),
            _ if !sort.is_visible() => (Role::Internal, &[][..]),
            _ => match self.real_class(sort) {
                Some(class) => (Role::Instance, self.module_name(class).unwrap_or_default()),
                None => (Role::Unknown, &[][..]),
            },
        };
        KindRecord { id: 0, ty: sort.ty, role, name: name.to_vec() }
    }

    fn real_class(&self, sort: Sort) -> Option<Object> {
        let class =
            self.object(sort.detail).filter(|&class| self.sort(class).is_some_and(|it| it.ty == Type::CLASS))?;
        // SAFETY: it is a class, and one with an instance is fully built.
        self.object(unsafe { api::rb_class_real(class.0) })
    }

    /// The permanent name of a CLASS or MODULE.
    pub fn module_name(&self, module: Object) -> Option<&[u8]> {
        // SAFETY: the function only looks the name up.
        self.text(unsafe { api::rb_class_path_cached(module.0) }).filter(|name| !name.starts_with(b"#<"))
    }

    #[inline]
    pub fn size(&self, object: Object) -> u64 {
        // SAFETY: it is an object, and this is no hook.
        unsafe { rb_obj_memsize_of(object.0) as u64 }
    }

    fn text(&self, string: Value) -> Option<&[u8]> {
        // SAFETY: it is a Ruby value, and stays as it is while the heap stands still.
        unsafe { values::name_bytes(string) }
    }

    /// `None` for the VM's internal ids.
    pub fn id_name(&self, id: Id) -> Option<&[u8]> {
        // SAFETY: the function takes any id.
        self.text(unsafe { rb_id2str(id) })
    }

    fn symbol_name(&self, symbol: Value) -> Option<&[u8]> {
        // SAFETY: the callers have it from one of the VM's lists of Symbols.
        self.text(unsafe { api::rb_sym2str(symbol) })
    }

    /// Replaces `list` with the instance and class variables of a visible object or a class.
    #[inline]
    pub fn variables(&self, object: Object, list: &mut Vec<(Id, Value)>) {
        list.clear();
        // SAFETY: the function takes any object that Ruby code can see.
        unsafe { rb_ivar_foreach(object.0, collect, lend(list)) };
    }

    /// The names of the members of a Struct or Data; none for other objects.
    pub fn member_names(&self, sort: Sort) -> Vec<&[u8]> {
        let class = self.real_class(sort).filter(|_| sort.ty == STRUCT);
        // SAFETY: these functions only read. `rb_struct_members` would write to a subclass, and raise for a Range.
        unsafe {
            let above = |class: &Object| self.object(api::rb_class_real(rb_class_get_superclass(class.0)));
            let members = |class: Object| api::rb_attr_get(class.0, api::rb_intern(c"__members__".as_ptr()));
            let list = std::iter::successors(class, above).map(members).find(|&list| values::is_truthy(list));
            values::items(list.unwrap_or(FALSE)).map(|symbol| self.symbol_name(symbol).unwrap_or_default()).collect()
        }
    }

    /// The values of an object that has [`Still::member_names`].
    #[inline]
    pub fn members(&self, object: Object) -> impl Iterator<Item = Value> {
        // SAFETY: it is a STRUCT.
        let count = values::to_number(unsafe { rb_struct_size(object.0) }).unwrap_or(0);
        // SAFETY: each index is in range.
        (0..count).map(move |index| unsafe { rb_struct_aref(object.0, values::integer(index)) })
    }

    /// A module's own constants, private ones included, each with a word that is its value if it has one.
    /// Asking for the value by name could start an autoload, or warn that the constant is deprecated.
    pub fn constants(&self, module: Object) -> Vec<(Id, Value)> {
        let mut list: Vec<(Id, usize)> = Vec::new();
        // SAFETY: the table maps each name to the VM's entry for it: two ints, then the value, then the file.
        unsafe {
            let table = rb_mod_const_at(module.0, std::ptr::null_mut());
            rb_st_foreach(table, collect, lend(&mut list));
            rb_st_free_table(table);
            list.iter_mut().for_each(|(_, entry)| *entry = (*entry as *const Value).byte_add(8).read());
        }
        list
    }

    /// The global variables that hold an object. Reading one by name would run its getter, and that of
    /// `$FILENAME` opens a file. But among the roots each variable's value comes just before its traces,
    /// so for a moment every variable gets a trace by which it is known there.
    pub fn globals(&self) -> Vec<(&[u8], Object)> {
        let mut traces = WordMap::default();
        // SAFETY: these functions run no Ruby code, and no variable is assigned while it has its trace.
        let roots = unsafe {
            for symbol in values::items(rb_f_global_variables()).collect::<Vec<_>>() {
                // `$1` to `$9` are listed but are no variables, and tracing them would make them some.
                if let Some(name) = self.symbol_name(symbol).filter(|name| !matches!(name, [_, b'1'..=b'9'])) {
                    let trace = api::rb_ary_new();
                    traces.insert(trace, (symbol, name));
                    rb_f_trace_var(2, [symbol, trace].as_ptr());
                }
            }
            let roots = self.roots();
            for (&trace, &(symbol, _)) in &traces {
                rb_f_untrace_var(2, [symbol, trace].as_ptr());
            }
            roots
        };
        let listed: Vec<Object> =
            roots.into_iter().filter(|(group, _)| *group == b"global_tbl").map(|(_, root)| root).collect();
        let named =
            |pair: &[Object]| Some((traces.get(&pair[1].0).filter(|_| !traces.contains_key(&pair[0].0))?.1, pair[0]));
        listed.windows(2).filter_map(named).collect()
    }

    #[inline]
    pub fn is_proc(&self, object: Object, sort: Sort) -> bool {
        // SAFETY: the function takes any object.
        sort.ty == Type::DATA && sort.is_visible() && unsafe { rb_obj_is_proc(object.0) } != FALSE
    }

    /// Every Proc, and the number of slots.
    pub fn procs(&self) -> (Vec<Object>, usize) {
        type Found<'a> = (&'a Still, Vec<Object>, usize);
        extern "C" fn visit(start: usize, end: usize, stride: usize, found: *mut c_void) -> c_int {
            // SAFETY: it points to the tuple below.
            let (heap, procs, slots) = unsafe { &mut *found.cast::<Found>() };
            let is_proc = |&slot: &Object| heap.sort(slot).is_some_and(|sort| heap.is_proc(slot, sort));
            procs.extend((start..end).step_by(stride).map(Object).filter(is_proc));
            *slots += (end - start) / stride;
            0
        }
        let mut found: Found = (self, Vec::new(), 0);
        // SAFETY: no cycle is under way, so no slot holds an object that was found dead.
        unsafe { api::rb_objspace_each_objects(visit, (&raw mut found).cast()) };
        (found.1, found.2)
    }

    /// Among a Proc's references, its compiled code. A Proc of a C function has none.
    pub fn code_among(&self, references: &[Object]) -> Option<Object> {
        let is_code = |sort: Sort| sort.ty == Type::IMEMO && imemo_name(sort.detail) == b"iseq";
        references.iter().copied().find(|&target| self.sort(target).is_some_and(is_code))
    }

    /// `file:line` for what [`Still::code_among`] found.
    pub fn place(&self, code: Object) -> Vec<u8> {
        // SAFETY: both functions take compiled code, and only read.
        let (file, line) = unsafe { (api::rb_profile_frame_path(code.0), rb_profile_frame_first_lineno(code.0)) };
        [self.text(file).unwrap_or_default(), format!(":{}", line as isize >> 1).as_bytes()].concat()
    }

    pub fn array(&self, objects: &[Object]) -> Value {
        // SAFETY: allocating starts no collection while the collector is off.
        unsafe { objects.iter().fold(api::rb_ary_new(), |array, object| api::rb_ary_push(array, object.0)) }
    }

    /// The notes of `holders.rb`: each one's holder, code, name and object.
    pub fn notes(&self, notes: Value) -> impl Iterator<Item = (Value, u64, &[u8], Value)> {
        let is_array = self.object(notes).and_then(|notes| self.sort(notes)).is_some_and(|sort| sort.ty == Type::ARRAY);
        (0..if is_array { c_long::MAX } else { 0 }).step_by(4).map_while(move |start| {
            // SAFETY: it is an Array, and any index is allowed.
            let [holder, code, name, object] = [0, 1, 2, 3].map(|at| unsafe { api::rb_ary_entry(notes, start + at) });
            Some((holder, values::to_number(code)?, self.symbol_name(name)?, object))
        })
    }
}

fn imemo_name(imemo_type: usize) -> &'static [u8] {
    // SAFETY: the function gives a static C string for any number.
    unsafe { CStr::from_ptr(api::rb_imemo_name(imemo_type as c_int)) }.to_bytes()
}
