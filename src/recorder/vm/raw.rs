//! The bits of a `VALUE`, of a slot's first words and of a String.

use std::ffi::c_long;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::api::{self, FALSE, Raw};
use crate::wire::kinds::Type;

/// Names and paths are cut here, so that no record outgrows a chunk.
pub const LONGEST_NAME: usize = 4096;

/// Where an IMEMO's flags have its own type, and the type of a method entry.
pub const IMEMO_SHIFT: u32 = 12;
const METHOD_ENTRY: usize = 6;

static NIL: AtomicUsize = AtomicUsize::new(FALSE);
/// On Ruby 3.1, the flag of a String whose length is in its third word; a String without it has the length
/// in its flags. On later Rubies every String has it in that word, and this is 0.
static LENGTH_WORD_FLAG: AtomicUsize = AtomicUsize::new(0);

/// Asks the VM for `nil` and for the place of a String's length, which differ between versions. Tells
/// whether Strings of every storage then read right.
///
/// # Safety
/// It allocates through Ruby.
pub unsafe fn learn() -> bool {
    static TEXT: [u8; 1000] = [b'x'; 1000];
    // SAFETY: the caller's promise. Reading past the end of a new Array gives nil.
    unsafe {
        NIL.store(api::rb_ary_entry(api::rb_ary_new(), 0), Relaxed);
        let reads_right = |length| string_length(api::rb_utf8_str_new(TEXT.as_ptr(), length as c_long)) == length;
        [0, 1 << 13].into_iter().any(|flag| {
            LENGTH_WORD_FLAG.store(flag, Relaxed);
            [0, 5, 15, 100, TEXT.len()].into_iter().all(reads_right)
        })
    }
}

#[inline]
pub fn nil() -> Raw {
    NIL.load(Relaxed)
}

#[inline]
pub fn is_truthy(value: Raw) -> bool {
    value != FALSE && value != nil()
}

/// Whether the value is the address of a slot, not an immediate.
#[inline]
pub fn is_object(value: Raw) -> bool {
    value.is_multiple_of(8) && is_truthy(value)
}

/// An Integer from a number below 2⁶².
pub fn integer(number: u64) -> Raw {
    (number as Raw) << 1 | 1
}

/// The number in an Integer from 0 to 2⁶².
pub fn to_number(value: Raw) -> Option<u64> {
    (value & 1 == 1).then_some(value as isize >> 1).and_then(|number| number.try_into().ok())
}

/// One of a slot's first five words. The first has its flags, and for most types the second has its class.
///
/// # Safety
/// `slot` must be the address of a slot in a mapped page.
#[inline]
pub unsafe fn word(slot: Raw, index: usize) -> usize {
    debug_assert!(index < 5);
    // SAFETY: a slot has at least five words. Another Ractor may be filling it, hence volatile.
    unsafe { (slot as *const usize).add(index).read_volatile() }
}

/// [`Type::NONE`] for an immediate.
///
/// # Safety
/// `value` must be an immediate or the address of a slot in a mapped page.
#[inline]
pub unsafe fn type_of(value: Raw) -> Type {
    // SAFETY: the caller's promise.
    if is_object(value) { Type(unsafe { word(value, 0) } as u8 & 31) } else { Type::NONE }
}

/// # Safety
/// As for [`type_of`].
pub unsafe fn is_symbol(value: Raw) -> bool {
    // SAFETY: the caller's promise. The low byte of a static Symbol is that of Ruby's public header.
    value as u8 == 0x0c || unsafe { type_of(value) } == Type(20)
}

/// # Safety
/// As for [`type_of`].
pub unsafe fn is_method_entry(value: Raw) -> bool {
    // SAFETY: the caller's promise.
    unsafe { type_of(value) == Type::IMEMO && word(value, 0) >> IMEMO_SHIFT & 0xf == METHOD_ENTRY }
}

unsafe fn string_length(string: Raw) -> usize {
    // SAFETY: the caller's promise that this is a String. Both layouts are those of Ruby's public header.
    let (flags, length, needed) = unsafe { (word(string, 0), word(string, 2), LENGTH_WORD_FLAG.load(Relaxed)) };
    if flags & needed == needed { length } else { flags >> 14 & 0x1f }
}

/// All the bytes of a String; `None` for any other value. Fit for a hook.
///
/// # Safety
/// `value` must be a Ruby value, and must not be freed, moved or changed while the bytes are in use.
pub unsafe fn string_bytes<'a>(mut value: Raw) -> Option<&'a [u8]> {
    // SAFETY: for a String the function neither allocates nor raises. Its pointer may be null if it is empty.
    unsafe {
        (type_of(value) == Type::STRING).then(|| match string_length(value) {
            0 => &[][..],
            length => std::slice::from_raw_parts(api::rb_string_value_ptr(&mut value), length),
        })
    }
}

/// The bytes of a name or path, up to any NUL and at most [`LONGEST_NAME`].
///
/// # Safety
/// As for [`string_bytes`].
pub unsafe fn name_bytes<'a>(value: Raw) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { string_bytes(value) }?;
    bytes[..bytes.len().min(LONGEST_NAME)].split(|&byte| byte == 0).next()
}

/// The items of an Array up to its first nil; none for any other type.
///
/// # Safety
/// `array` must be a Ruby value that outlives the iterator.
pub unsafe fn items(array: Raw) -> impl Iterator<Item = Raw> {
    // SAFETY: the caller's promise.
    let indices = 0..if unsafe { type_of(array) } == Type::ARRAY { c_long::MAX } else { 0 };
    // SAFETY: it is an Array, and any index is allowed.
    indices.map(move |index| unsafe { api::rb_ary_entry(array, index) }).take_while(|&item| item != nil())
}
