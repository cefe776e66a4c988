//! The names of thread-locals and of top-level variables, for which Ruby exports no function.
//!
//! The C functions behind a few core methods are called directly. So no frame is pushed, no TracePoint fires and no
//! interrupt is handled, and what the program has redefined since does not matter.

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::OnceLock;

use super::access::{Jumps, Still};
use super::api::{self, Raw};
use super::frozen::FrozenHeap;
use super::object::Object;
use super::value::Value;
use super::{raw, splice};
use crate::os::collections::List;
use crate::os::mapped_list::MappedList;
use crate::wire::kinds::Type;

/// Each name with its value.
pub type Named<'a> = List<(&'a [u8], u64)>;

struct Functions {
    threads: extern "C" fn(Raw) -> Raw,
    thread_keys: extern "C" fn(Raw) -> Raw,
    local_names: extern "C" fn(Raw) -> Raw,
    local_value: extern "C" fn(Raw, Raw) -> Raw,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Takes the Methods `Native.layout_proof`, `Thread.list`, `Thread#keys`, `Binding#local_variables` and
/// `Binding#local_variable_get`. Unless all are written in C, no such name is found.
pub fn learn(_: Still, methods: [Value; 5]) -> Option<()> {
    extern "C" fn visit(target: Raw, list: usize) {
        // SAFETY: it is the list below.
        unsafe { &mut *(list as *mut MappedList<Raw>) }.try_push(target);
    }
    let mut references = MappedList::<Raw>::default();
    // SAFETY: no collection is running. A Method keeps its entry alive, and all that it refers to is in a slot.
    let [proof, threads, thread_keys, local_names, local_value] = methods.map(|method| unsafe {
        references.clear();
        api::rb_objspace_reachable_objects_from(method.0, visit, &raw mut references as usize);
        references.iter().copied().find(|&target| raw::is_method_entry(target))
    });
    // SAFETY: both are method entries.
    let function = |entry: Option<Raw>, arity: c_int| unsafe { splice::c_function(proof?, entry?, arity) };
    // SAFETY: a C method takes its receiver, and as many values as its arity says.
    let functions = unsafe {
        let without_arguments = |entry| Some(transmute::<usize, extern "C" fn(Raw) -> Raw>(function(entry, 0)?));
        Functions {
            threads: without_arguments(threads)?,
            thread_keys: without_arguments(thread_keys)?,
            local_names: without_arguments(local_names)?,
            local_value: transmute::<usize, extern "C" fn(Raw, Raw) -> Raw>(function(local_value, 1)?),
        }
    };
    FUNCTIONS.set(functions).ok()
}

impl<'a> FrozenHeap<'a> {
    /// The living threads, each with whether it is the main one.
    pub fn threads(&self) -> Jumps<List<(Object<'a>, bool)>> {
        let Some(functions) = FUNCTIONS.get() else { return Ok(List::default()) };
        // SAFETY: this is a Ruby thread. `Thread.list` does not look at its receiver.
        let (threads, main) = self.protect(|| ((functions.threads)(raw::nil()), unsafe { api::rb_thread_main() }))?;
        // SAFETY: the collector is off.
        let threads = unsafe { raw::items(threads) };
        Ok(threads.filter_map(|thread| Some((self.object(thread as u64)?, thread == main))).collect())
    }

    /// What `Thread#[]` gives for one of [`FrozenHeap::threads`]: the locals of the fiber that it is running.
    pub fn thread_locals(&self, thread: Object) -> Jumps<Named<'a>> {
        let Some(functions) = FUNCTIONS.get() else { return Ok(List::default()) };
        let keys = self.protect(|| (functions.thread_keys)(thread.raw))?;
        // SAFETY: it is a Thread, and the key is a Symbol that has an id.
        self.named(keys, |key| unsafe { api::rb_thread_local_aref(thread.raw, api::rb_sym2id(key)) })
    }

    /// What `Thread#thread_variable_get` gives. Ruby keeps them in a Hash, in a variable that only C code can see.
    pub fn thread_variables(&self, thread: Object) -> Jumps<Named<'a>> {
        // SAFETY: Ruby may allocate here, and the function only reads.
        let hash = self.protect(|| unsafe { api::rb_attr_get(thread.raw, api::rb_intern(c"locals".as_ptr())) })?;
        self.entries(hash)
    }

    /// The variables of a Binding; none for any other object.
    pub fn local_variables(&self, binding: Object) -> Jumps<Named<'a>> {
        let functions = FUNCTIONS.get().filter(|_| self.data_type(binding) == Some(c"binding"));
        let Some(functions) = functions else { return Ok(List::default()) };
        let names = self.protect(|| (functions.local_names)(binding.raw))?;
        self.named(names, |name| (functions.local_value)(binding.raw, name))
    }

    /// `symbols` is an Array.
    fn named(&self, symbols: Raw, value: impl Fn(Raw) -> Raw) -> Jumps<Named<'a>> {
        let pair = |symbol| Ok((self.symbol_name(symbol)?.unwrap_or_default(), self.protect(|| value(symbol))? as u64));
        // SAFETY: the collector is off.
        unsafe { raw::items(symbols) }.map(pair).collect()
    }

    /// Those of a Hash whose keys are Symbols; none for any other value.
    pub(super) fn entries(&self, hash: Raw) -> Jumps<Named<'a>> {
        extern "C" fn visit(key: Raw, value: Raw, list: usize) -> c_int {
            // SAFETY: it is the list below.
            unsafe { &mut *(list as *mut List<(Raw, Raw)>) }.try_push((key, value));
            0
        }
        let mut pairs = List::<(Raw, Raw)>::default();
        if self.object(hash as u64).is_some_and(|hash| hash.ty() == Type::HASH) {
            // SAFETY: it is a Hash, and the visitor leaves it as it is.
            self.protect(|| unsafe { api::rb_hash_stlike_foreach(hash, visit, &raw mut pairs as usize) })?;
        }
        // SAFETY: the Hash keeps its keys alive.
        let pairs = pairs.into_iter().filter(|&(key, _)| unsafe { raw::is_symbol(key) });
        pairs.map(|(key, value)| Ok((self.symbol_name(key)?.unwrap_or_default(), value as u64))).collect()
    }
}
