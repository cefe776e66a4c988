//! Ruby's values to Rust's and back.

use std::ffi::{CStr, c_long};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::api::{self, FALSE, Value};
use crate::wire::kinds::Type;

/// Names and paths are cut here, so that no record outgrows a chunk.
const LONGEST_NAME: usize = 4096;

static NIL: AtomicUsize = AtomicUsize::new(FALSE);

/// Asks the VM for `nil`, whose bits differ between versions. Not in a hook.
pub fn learn_nil() {
    // SAFETY: reading past the end of a new Array gives nil.
    NIL.store(unsafe { api::rb_ary_entry(api::rb_ary_new(), 0) }, Relaxed);
}

pub fn nil() -> Value {
    NIL.load(Relaxed)
}

pub fn is_truthy(value: Value) -> bool {
    value != FALSE && value != nil()
}

/// Whether the value is the address of a slot, not an immediate.
pub fn is_object(value: Value) -> bool {
    value.is_multiple_of(8) && is_truthy(value)
}

/// An Integer from a number below 2⁶².
pub fn integer(number: u64) -> Value {
    (number as Value) << 1 | 1
}

/// The number in an Integer from 0 to 2⁶².
pub fn to_number(value: Value) -> Option<u64> {
    (value & 1 == 1).then_some(value as isize >> 1).and_then(|number| number.try_into().ok())
}

/// A slot's first two words: its flags and, for most types, its class.
///
/// # Safety
/// `slot` must be the address of a slot in a mapped page.
#[inline]
pub unsafe fn head(slot: Value) -> (usize, Value) {
    let words = slot as *const usize;
    // SAFETY: a slot has at least five words. Another Ractor may be filling it, hence volatile.
    unsafe { (words.read_volatile(), words.add(1).read_volatile()) }
}

/// [`Type::NONE`] for an immediate.
///
/// # Safety
/// `value` must be an immediate or the address of a slot in a mapped page.
pub unsafe fn type_of(value: Value) -> Type {
    // SAFETY: the caller's promise.
    if is_object(value) { Type(unsafe { head(value) }.0 as u8 & 31) } else { Type::NONE }
}

/// The bytes of a name or path up to any NUL; `None` if the value is no String. Fit for a hook.
///
/// # Safety
/// `value` must be a Ruby value, and must not be freed, moved or changed while the bytes are in use.
pub unsafe fn name_bytes<'a>(mut value: Value) -> Option<&'a [u8]> {
    // SAFETY: for a String the function neither allocates nor raises, and the VM ends its bytes with a NUL.
    let bytes =
        unsafe { (type_of(value) == Type::STRING).then(|| CStr::from_ptr(api::rb_string_value_ptr(&mut value))) }?;
    Some(&bytes.to_bytes()[..bytes.count_bytes().min(LONGEST_NAME)])
}

/// [`name_bytes`] as text.
///
/// # Safety
/// `value` must be a Ruby value.
pub unsafe fn name(value: Value) -> Option<String> {
    // SAFETY: the bytes are copied before Ruby runs again.
    unsafe { name_bytes(value) }.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// All the bytes of a binary String, as `String#b` gives it; `None` for any other type.
///
/// # Safety
/// `value` must be a Ruby value.
pub unsafe fn binary(mut value: Value) -> Option<Vec<u8>> {
    // SAFETY: a String has at least as many bytes as characters, and they are copied at once.
    unsafe {
        (type_of(value) == Type::STRING).then(|| {
            let length = api::rb_str_strlen(value) as usize;
            std::slice::from_raw_parts(api::rb_string_value_ptr(&mut value).cast(), length).to_vec()
        })
    }
}

/// The items of an Array up to its first nil; none for any other type.
///
/// # Safety
/// `array` must be a Ruby value that outlives the iterator.
pub unsafe fn items(array: Value) -> impl Iterator<Item = Value> {
    // SAFETY: the caller's promise.
    let indices = 0..if unsafe { type_of(array) } == Type::ARRAY { c_long::MAX } else { 0 };
    // SAFETY: it is an Array, and any index is allowed.
    indices.map(move |index| unsafe { api::rb_ary_entry(array, index) }).take_while(|&item| item != nil())
}

/// A new UTF-8 String.
///
/// # Safety
/// It allocates through Ruby: not in a hook, and not while the recorder is locked.
pub unsafe fn string(text: impl AsRef<[u8]>) -> Value {
    let bytes = text.as_ref();
    // SAFETY: the pointer and length describe `bytes`.
    unsafe { api::rb_utf8_str_new(bytes.as_ptr(), bytes.len() as c_long) }
}

/// Calls a Ruby method. If it raises or throws, that goes no further and `$!` stays as it was.
///
/// # Safety
/// Any Ruby code may run: not in a hook, and not while the recorder is locked.
pub unsafe fn call(receiver: Value, method: &CStr, arguments: &[Value]) -> Option<Value> {
    type Call<'a> = (Value, &'a CStr, &'a [Value]);
    extern "C" fn body(data: Value) -> Value {
        // SAFETY: `data` points to the tuple below, and this frame has nothing to drop if Ruby jumps out.
        unsafe {
            let (receiver, method, arguments) = *(data as *const Call);
            api::rb_funcallv(receiver, api::rb_intern(method.as_ptr()), arguments.len() as i32, arguments.as_ptr())
        }
    }
    let call: Call = (receiver, method, arguments);
    // SAFETY: the caller's promise.
    unsafe { protect(body, &raw const call as Value) }
}

/// Starts a Ruby thread, and tells whether that worked.
///
/// # Safety
/// It allocates through Ruby: not in a hook, and not while the recorder is locked.
pub unsafe fn spawn(work: extern "C" fn(usize) -> Value, data: usize) -> bool {
    type Thread = (extern "C" fn(usize) -> Value, usize);
    extern "C" fn body(thread: Value) -> Value {
        // SAFETY: `thread` points to the tuple below, and this frame has nothing to drop if Ruby jumps out.
        unsafe {
            let (work, data) = *(thread as *const Thread);
            api::rb_thread_create(work, data)
        }
    }
    let thread: Thread = (work, data);
    // SAFETY: the caller's promise.
    unsafe { protect(body, &raw const thread as Value) }.is_some()
}

/// Runs `body`. If Ruby jumps out of it, that goes no further and `$!` stays as it was.
///
/// # Safety
/// `body` must be sound to call with `data`, and to be left by a jump.
pub unsafe fn protect(body: extern "C" fn(Value) -> Value, data: Value) -> Option<Value> {
    let mut failed = 0;
    // SAFETY: the caller's promise. Only nil or an exception may be put back into `$!`.
    unsafe {
        let error = api::rb_errinfo();
        let result = api::rb_protect(body, data, &mut failed);
        if failed != 0 {
            api::rb_set_errinfo(if type_of(error) == Type::OBJECT { error } else { nil() });
        }
        (failed == 0).then_some(result)
    }
}
