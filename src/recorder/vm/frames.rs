//! The running thread's Ruby stack, read without allocating through Ruby.

use std::ffi::{CStr, c_int};

use super::access::Still;
use super::api::{self, Raw};
use super::object::Object;
use super::raw::{self, LONGEST_NAME};
use crate::os::collections::HASH_FACTOR;

/// How many frames a whole stack has at most, counting those of C functions. The outer ones beyond are left out.
pub const WHOLE_DEPTH: usize = 1024;

/// A method entry or an instruction sequence that is on the stack.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    raw: Raw,
    still: Still<'a>,
}

/// Whose code a frame runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A C function, or Ruby's `<internal:...>` code.
    Ruby,
    Heapreel,
    Program,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn address(self) -> u64 {
        self.raw as u64
    }

    /// `None` for a C function.
    #[inline]
    fn path(self) -> Option<&'a [u8]> {
        // SAFETY: the function gives the frame's own String, or nil.
        unsafe { raw::name_bytes(api::rb_profile_frame_path(self.raw)) }
    }

    /// The path of its code; empty for a C function.
    pub fn file(self) -> &'a [u8] {
        self.path().unwrap_or_default()
    }

    pub fn origin(self) -> Origin {
        self.path().map_or(Origin::Ruby, |path| self.still.origin_of(path))
    }

    /// A Ruby frame's method as `Shop#price` or `Shop.open`, or a label such as `<main>`. The VM's own
    /// functions for this allocate.
    pub fn method_name(self) -> String {
        // SAFETY: the function gives the frame's own String. A method entry's second word is the class that
        // it was found in, which it keeps alive.
        let (label, owner) = unsafe {
            let owner = raw::is_method_entry(self.raw).then(|| Object::new(self.still, raw::word(self.raw, 1)));
            (raw::name_bytes(api::rb_profile_frame_label(self.raw)).unwrap_or_default(), owner.flatten())
        };
        owner.map_or_else(|| String::from_utf8_lossy(label).into_owned(), |owner| owner.method_name(label))
    }
}

/// One frame of the program's Ruby code.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub frame: Frame<'a>,
    pub file: &'a [u8],
    pub line: u32,
}

/// What tells one stack from another, for as long as none of its frames is freed or moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackKey<const N: usize> {
    frames: [Raw; N],
    lines: [c_int; N],
    /// The address of the innermost Ruby frame's path. Code in `eval` has its caller's frame, but its own path.
    file: usize,
}

impl<const N: usize> StackKey<N> {
    /// A hash that is good enough to stand for the stack: among 100,000, two are equal once in 10⁹ runs.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        // The products do not wait for each other.
        let mix = |place: usize, first: u64, second: u64| {
            let salt = HASH_FACTOR.wrapping_mul(2 * place as u64 + 1);
            let product = u128::from(first ^ salt) * u128::from(second ^ salt.rotate_left(29));
            product as u64 ^ (product >> 64) as u64
        };
        let frame = |sum: u64, place| sum.wrapping_add(mix(place, self.frames[place] as u64, self.lines[place] as u64));
        (0..N).fold(mix(N, self.file as u64, 0), frame)
    }

    /// The addresses of its frames, innermost first.
    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().take_while(|&&frame| frame != 0).map(|&frame| frame as u64)
    }
}

/// The innermost `N` frames, C functions included.
pub struct Stack<'a, const N: usize> {
    key: StackKey<N>,
    still: Still<'a>,
}

impl<'a, const N: usize> Stack<'a, N> {
    #[inline]
    pub fn now(still: Still<'a>) -> Self {
        let mut stack = Self::read(still, true);
        stack.key.file = api::rb_sourcefile() as usize;
        // Under YJIT the VM gives no line for the top frame here, but knows it when asked directly.
        if stack.key.lines[0] == 0 && stack.frames().next().is_some_and(|top| top.path().is_some()) {
            stack.key.lines[0] = api::rb_sourceline();
        }
        stack
    }

    /// Finding the lines is most of the cost. Such a stack has frames, and no places.
    #[inline]
    pub fn without_lines(still: Still<'a>) -> Self {
        Self::read(still, false)
    }

    #[inline]
    fn read(still: Still<'a>, with_lines: bool) -> Self {
        let mut key = StackKey { frames: [0; N], lines: [0; N], file: 0 };
        let lines = if with_lines { key.lines.as_mut_ptr() } else { std::ptr::null_mut() };
        // SAFETY: both arrays have room for `N`, and the lines may be left out.
        unsafe { api::rb_profile_frames(0, N as c_int, key.frames.as_mut_ptr(), lines) };
        Stack { key, still }
    }

    #[inline]
    pub fn key(&self) -> &StackKey<N> {
        &self.key
    }

    #[inline]
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> {
        self.key.frames().map(|address| Frame { raw: address as Raw, still: self.still })
    }

    /// Whether the running code has a path that no frame of the key keeps alive, as that of `eval` has.
    pub fn has_foreign_path(&self) -> bool {
        self.frames().find_map(Frame::path).is_some_and(|own| own != self.still.running_file())
    }

    /// The frames of the program's code, innermost first.
    pub fn places(&self) -> impl Iterator<Item = Place<'a>> {
        let mut running = Some(self.still.running_file());
        let place = move |(frame, line): (Frame<'a>, c_int)| {
            let own = frame.path()?;
            // From Ruby 3.2, a file that is being parsed has a frame that is not listed, with a path and no line.
            let evaluated = running.take().filter(|&file| file != own && api::rb_sourceline() != 0);
            Some(Place { frame, file: evaluated.unwrap_or(own), line: line.max(0) as u32 })
        };
        let places = self.frames().zip(self.key.lines).filter_map(place);
        places.filter(|place| self.still.origin_of(place.file) == Origin::Program)
    }
}

/// Every frame of a thread, innermost first. It needs no lock and no table, and may be named later and on
/// another thread, for as long as none of its frames has been freed or moved: see `heap::tables`.
#[derive(Debug, Default)]
pub struct WholeStack {
    frames: Vec<Raw>,
    lines: Vec<c_int>,
    /// If the innermost Ruby code is in an `eval`, the index of its frame, which is its caller's, and its own path.
    evaluated: Option<(usize, Box<[u8]>)>,
}

impl WholeStack {
    /// Compiled code saves its position only before a call that may allocate an object or raise. Anywhere else
    /// asking for the running line can crash, so `may_ask_line` must be false. The top frame may then have line 0.
    pub fn now(still: Still, may_ask_line: bool) -> WholeStack {
        let (mut frames, mut lines) = (Vec::with_capacity(WHOLE_DEPTH), Vec::with_capacity(WHOLE_DEPTH));
        // SAFETY: both have room for that many, and the VM has filled as many as it says.
        unsafe {
            let depth = api::rb_profile_frames(0, WHOLE_DEPTH as c_int, frames.as_mut_ptr(), lines.as_mut_ptr());
            frames.set_len(depth as usize);
            lines.set_len(depth as usize);
        }
        // Copies are quicker than shrinking, and leave no holes in the program's arena.
        let mut stack = WholeStack { frames: frames.to_vec(), lines: lines.to_vec(), evaluated: None };
        let innermost = frames.iter().enumerate().find_map(|(at, &raw)| Some((at, Frame { raw, still }.path()?)));
        if let Some((at, own)) = innermost {
            if at == 0 && stack.lines[0] == 0 && may_ask_line {
                stack.lines[0] = api::rb_sourceline();
            }
            // A file that is being parsed also has a path of its own, but no line, and a C function is loading it.
            let running = still.running_file();
            if running != own && (if may_ask_line { api::rb_sourceline() != 0 } else { at == 0 }) {
                stack.evaluated = Some((at, running.into()));
            }
        }
        stack
    }

    /// Counts the frames of C functions too.
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    /// Each frame with its line, and with the path of its code if that is not the frame's own.
    pub fn frames<'a>(&'a self, still: Still<'a>) -> impl Iterator<Item = (Frame<'a>, u32, Option<&'a [u8]>)> {
        self.frames.iter().zip(&self.lines).enumerate().map(move |(at, (&raw, &line))| {
            let evaluated = self.evaluated.as_ref().filter(|(index, _)| *index == at);
            (Frame { raw, still }, line.max(0) as u32, evaluated.map(|(_, path)| &**path))
        })
    }
}

impl<'a> Still<'a> {
    /// Whether the top frame is a C function's. It reads no line, so it is safe wherever compiled code runs.
    #[inline]
    pub fn is_in_c_function(self) -> bool {
        Stack::<1>::without_lines(self).frames().next().is_some_and(|top| top.path().is_none())
    }

    /// The path of the innermost Ruby code, whoever's it is; empty if there is none.
    #[inline]
    pub fn running_file(self) -> &'a [u8] {
        let file = api::rb_sourcefile();
        // SAFETY: the VM gave this C string, and the running code keeps it alive.
        let file = if file.is_null() { &[] } else { unsafe { CStr::from_ptr(file) }.to_bytes() };
        &file[..file.len().min(LONGEST_NAME)]
    }

    #[inline]
    pub fn running_line(self) -> u32 {
        api::rb_sourceline().max(0) as u32
    }

    /// The file and line of the innermost code of the program's; empty and 0 if there is none nearby.
    pub fn program_line(self) -> (&'a [u8], u32) {
        Stack::<12>::now(self).places().next().map(|place| (place.file, place.line)).unwrap_or_default()
    }

    pub fn origin_of(self, path: &[u8]) -> Origin {
        match path {
            _ if path.starts_with(b"<internal:") => Origin::Ruby,
            _ if self.vm.is_own_file(path) => Origin::Heapreel,
            _ => Origin::Program,
        }
    }
}
