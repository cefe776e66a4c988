//! What the recorder's methods give back, as plain Rust data that becomes Ruby objects in one place.

use std::ffi::{CStr, c_long};

use super::access::{Jumps, SafePoint};
use super::api::{self, Raw};
use super::raw;
use super::value::Value;
use crate::os::collections::List;

pub enum Reply {
    Nil,
    Integer(i64),
    /// A UTF-8 String.
    Text(Vec<u8>),
    Symbol(String),
    Array(List<Reply>),
    /// An instance of a plain class with these variables. Making it starts no collection.
    Instance(Value, Vec<(&'static CStr, Reply)>),
    Value(Value),
}

impl Reply {
    pub fn array<T: Into<Reply>>(items: impl IntoIterator<Item = T>) -> Reply {
        Reply::Array(items.into_iter().map(Into::into).collect())
    }

    pub(super) fn to_ruby(&self, safe_point: &mut SafePoint) -> Jumps<Raw> {
        // SAFETY: Ruby may allocate here.
        let build = |safe_point: &mut SafePoint| safe_point.protect(|| unsafe { self.build() });
        match self {
            Reply::Nil => Ok(raw::nil()),
            Reply::Instance(..) => safe_point.without_stress(build),
            _ => build(safe_point),
        }
    }

    /// Each object is stored in its holder before the next is made, so the collector sees them all.
    unsafe fn build(&self) -> Raw {
        // SAFETY: the caller's promise that Ruby may allocate and jump. The pointers and lengths are those of slices.
        unsafe {
            match self {
                Reply::Nil => raw::nil(),
                Reply::Integer(number) => api::rb_ll2inum(*number),
                Reply::Text(bytes) => api::rb_utf8_str_new(bytes.as_ptr(), bytes.len() as c_long),
                Reply::Symbol(name) => api::rb_id2sym(api::rb_intern2(name.as_ptr(), name.len() as c_long)),
                Reply::Array(items) => {
                    items.iter().fold(api::rb_ary_new(), |array, item| api::rb_ary_push(array, item.build()))
                }
                Reply::Instance(class, variables) => {
                    let object = api::rb_obj_alloc(class.0);
                    for (name, value) in variables {
                        api::rb_ivar_set(object, api::rb_intern(name.as_ptr()), value.build());
                    }
                    object
                }
                Reply::Value(value) => value.0,
            }
        }
    }
}

impl From<()> for Reply {
    fn from((): ()) -> Reply {
        Reply::Nil
    }
}

/// 1 or nil, which Ruby tests as it does true and false.
impl From<bool> for Reply {
    fn from(truth: bool) -> Reply {
        truth.then_some(1u64).into()
    }
}

impl From<u64> for Reply {
    fn from(number: u64) -> Reply {
        Reply::Integer(number as i64)
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Reply {
        Reply::Text(text.into_bytes())
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Reply {
        Reply::Text(text.into())
    }
}

impl<T: Into<Reply>> From<Option<T>> for Reply {
    fn from(value: Option<T>) -> Reply {
        value.map_or(Reply::Nil, Into::into)
    }
}
