//! The running thread's Ruby stack, read without allocating through Ruby.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use super::api::{self, Id, Value};
use super::{Vm, values};
use crate::hash::ODD;
use crate::wire::kinds::Type;

/// The innermost `N` frames, C functions included. A frame is a method entry or an instruction
/// sequence; it stays alive at least until the hook that took it returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stack<const N: usize> {
    frames: [Value; N],
    lines: [c_int; N],
    /// The address of the innermost Ruby frame's path. Code in `eval` has its caller's frame, but its own path.
    file: usize,
}

/// One frame of Ruby code.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    pub frame: Value,
    pub file: &'a [u8],
    pub line: u32,
    /// `file` is not the frame's own.
    pub evaluated: bool,
}

impl<const N: usize> Stack<N> {
    #[inline]
    pub fn now() -> Self {
        let mut stack = Stack { frames: [0; N], lines: [0; N], file: api::rb_sourcefile() as usize };
        // SAFETY: both arrays have room for `N`.
        unsafe { api::rb_profile_frames(0, N as c_int, stack.frames.as_mut_ptr(), stack.lines.as_mut_ptr()) };
        // Under YJIT the VM gives no line for the top frame here, but knows it when asked directly.
        // SAFETY: the frame is on the stack.
        if stack.lines[0] == 0 && stack.frames[0] != 0 && unsafe { path(stack.frames[0]) }.is_some() {
            stack.lines[0] = api::rb_sourceline();
        }
        stack
    }

    /// A hash that is good enough to stand for the stack: among 100,000, two are equal once in 10⁹ runs.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        // The products do not wait for each other.
        let mix = |place: usize, first: u64, second: u64| {
            let salt = ODD.wrapping_mul(2 * place as u64 + 1);
            let product = u128::from(first ^ salt) * u128::from(second ^ salt.rotate_left(29));
            product as u64 ^ (product >> 64) as u64
        };
        let frame = |sum: u64, place| sum.wrapping_add(mix(place, self.frames[place] as u64, self.lines[place] as u64));
        (0..N).fold(mix(N, self.file as u64, 0), frame)
    }

    pub fn frames(&self) -> impl Iterator<Item = Value> {
        self.frames.into_iter().take_while(|&frame| frame != 0)
    }

    /// The frames that are Ruby code outside Ruby's internals and heapreel's, innermost first.
    ///
    /// # Safety
    /// The stack must have been taken in the same call of the same hook.
    pub unsafe fn places(&self) -> impl Iterator<Item = Place<'_>> {
        // SAFETY: the VM gave this C string, and has not run since.
        let mut innermost = (self.file != 0).then(|| unsafe { CStr::from_ptr(self.file as _) }.to_bytes());
        let place = move |(frame, line): (Value, c_int)| {
            // SAFETY: the frame is still on the stack.
            let own = unsafe { path(frame) }?;
            let file = innermost.take().map_or(own, |file| &file[..file.len().min(4096)]);
            Some(Place { frame, file, line: line.max(0) as u32, evaluated: file != own })
        };
        let is_own = |place: &Place| Vm::get().is_some_and(|vm| place.file.starts_with(&vm.library));
        self.frames()
            .zip(self.lines)
            .filter_map(place)
            .filter(move |place| !place.file.starts_with(b"<internal:") && !is_own(place))
    }
}

/// `None` for a C function.
///
/// # Safety
/// `frame` must be a living frame.
unsafe fn path<'a>(frame: Value) -> Option<&'a [u8]> {
    // SAFETY: the function gives the frame's own String, or nil.
    unsafe { values::name_bytes(api::rb_profile_frame_path(frame)) }
}

/// The file and line of the innermost Ruby code outside Ruby's internals.
pub fn caller() -> (String, u32) {
    let stack = Stack::<12>::now();
    // SAFETY: the stack was just taken.
    let place = unsafe { stack.places() }.next();
    place.map(|place| (String::from_utf8_lossy(place.file).into_owned(), place.line)).unwrap_or_default()
}

static ATTACHED: OnceLock<Id> = OnceLock::new();

/// Interns what [`method_name`] needs.
///
/// # Safety
/// It may allocate through Ruby: not in a hook.
pub unsafe fn prepare() {
    // SAFETY: the caller's promise.
    let _ = ATTACHED.set(unsafe { api::rb_intern(c"__attached__".as_ptr()) });
}

/// A Ruby frame's method as `Shop#price` or `Shop.open`, or a label such as `<main>`. The VM's own
/// functions for this allocate.
///
/// # Safety
/// `frame` must be a living frame.
pub unsafe fn method_name(vm: &Vm, frame: Value) -> String {
    const METHOD_ENTRY: usize = 6;
    // SAFETY: none of these allocates or raises for such arguments. A method entry's second word is the
    // class that it was found in.
    unsafe {
        let label = values::name(api::rb_profile_frame_label(frame)).unwrap_or_default();
        let (flags, owner) = values::head(frame);
        if flags >> 12 & 0xf != METHOD_ENTRY {
            return label;
        }
        qualified(vm, owner, values::is_truthy(api::rb_profile_frame_singleton_method_p(frame)), label)
    }
}

/// `label` after the name of `owner`, or of the module whose singleton class it is; alone if that has no name.
///
/// # Safety
/// `owner` must be a living Ruby value, and a singleton class if `singleton`.
pub unsafe fn qualified(vm: &Vm, mut owner: Value, singleton: bool, label: String) -> String {
    // SAFETY: none of these allocates or raises. An ICLASS's second word is the module that it stands for.
    unsafe {
        if values::type_of(owner) == Type::ICLASS {
            owner = values::head(owner).1;
        } else if singleton {
            owner = match (vm.optional.class_attached_object, ATTACHED.get()) {
                (Some(attached), _) => attached(owner),
                (None, Some(&name)) => api::rb_attr_get(owner, name),
                (None, None) => return label,
            };
        }
        let named = matches!(values::type_of(owner), Type::CLASS | Type::MODULE);
        match named.then(|| values::name(api::rb_class_path_cached(owner))).flatten() {
            Some(class) if !class.starts_with("#<") => format!("{class}{}{label}", if singleton { '.' } else { '#' }),
            _ => label,
        }
    }
}
