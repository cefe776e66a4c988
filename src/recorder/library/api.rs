//! CRuby's C functions that only the Ruby library needs. Every supported Ruby has them.

use std::ffi::{c_long, c_void};

use crate::vm::api::{Id, Value};

pub type Routine = extern "C" fn(data: *mut c_void) -> Value;

unsafe extern "C" {
    /// Gives 0 without calling `wait` if an interrupt is pending, and never handles one.
    pub fn rb_thread_call_without_gvl2(wait: Routine, data: *mut c_void, unblock: usize, its_data: usize) -> Value;

    pub fn rb_ractor_local_storage_value_newkey() -> usize;
    pub fn rb_ractor_local_storage_value_set(key: usize, value: Value);
    pub fn rb_ractor_local_storage_value(key: usize) -> Value;

    pub fn rb_gc_disable() -> Value;
    pub fn rb_gc_enable() -> Value;

    pub fn rb_obj_alloc(class: Value) -> Value;
    pub fn rb_ivar_set(object: Value, name: Id, value: Value) -> Value;
    pub fn rb_id2sym(name: Id) -> Value;
    pub fn rb_ll2inum(number: i64) -> Value;
    pub fn rb_num2ll(number: Value) -> i64;
    fn rb_ary_new_from_values(length: c_long, items: *const Value) -> Value;
}

/// A new Array.
///
/// # Safety
/// It allocates through Ruby: not in a hook, and not while the recorder is locked. `items` must be on
/// the stack, where the collector sees them.
pub unsafe fn array(items: &[Value]) -> Value {
    // SAFETY: the pointer and length describe `items`.
    unsafe { rb_ary_new_from_values(items.len() as c_long, items.as_ptr()) }
}
