//! The arguments that heapreel's Ruby files pass to the recorder.

use super::access::{Jumps, SafePoint, Still};
use super::api::{self, Raw};
use super::raw;

/// An argument of the running method, or an item of one. Its caller keeps it alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Value(pub(super) Raw);

impl Value {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// `None` unless it is an Integer from 0 to 2⁶².
    pub fn number(self) -> Option<u64> {
        raw::to_number(self.0)
    }

    /// Raises unless it is an Integer of 64 bits.
    pub fn signed(self, safe_point: &mut SafePoint) -> Jumps<i64> {
        // SAFETY: the function takes any value.
        safe_point.protect(|| unsafe { api::rb_num2ll(self.0) })
    }

    /// `None` unless it is a String.
    pub fn bytes(self) -> Option<Vec<u8>> {
        // SAFETY: it is a Ruby value, and the bytes are copied at once.
        unsafe { raw::string_bytes(self.0) }.map(<[u8]>::to_vec)
    }

    /// The bytes of a String, cut as names are.
    pub fn name_bytes<'a>(self, _: Still<'a>) -> Option<&'a [u8]> {
        // SAFETY: it is a Ruby value, and nothing changes it for `'a`.
        unsafe { raw::name_bytes(self.0) }
    }

    /// A String as text, cut as names are.
    pub fn name(self) -> Option<String> {
        // SAFETY: it is a Ruby value, and the bytes are copied at once.
        unsafe { raw::name_bytes(self.0) }.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    /// The items of an Array up to its first nil; none for any other type.
    pub fn items(self) -> impl Iterator<Item = Value> {
        // SAFETY: it is a Ruby value that outlives the method.
        unsafe { raw::items(self.0) }.map(Value)
    }
}
