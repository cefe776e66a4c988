//! What the dynamic loader tells of the loaded objects.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;

use super::{c, linux, loader_locks};

/// # Safety
/// `P` must be the type of a pointer to the symbol `name`, or `usize`.
pub unsafe fn symbol<P>(name: &CStr) -> Option<P> {
    let everywhere = if cfg!(target_os = "linux") { 0 } else { -2isize } as *mut c_void;
    // SAFETY: the handle is `RTLD_DEFAULT`, and the caller vouches for the type.
    unsafe {
        let address = c::dlsym(everywhere, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Where the object begins that has this address.
pub fn base_of(address: usize) -> Option<usize> {
    let mut info = [0; 4];
    (c::dladdr(address, &mut info) != 0).then_some(info[1])
}

/// `struct dl_phdr_info`.
#[repr(C)]
struct ObjectInfo {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    count: u16,
    loads: u64,
    unloads: u64,
}

/// `Elf64_Phdr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub kind: u32,
    pub rights: u32,
    offset: u64,
    address: usize,
    physical: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

impl Segment {
    pub const LOAD: u32 = 1;
    pub const DYNAMIC: u32 = 2;
    /// It is made read-only once the loader has filled it in.
    pub const RELRO: u32 = 0x6474_e552;
    pub const WRITABLE: u32 = 2;
}

/// The executable, or a shared object.
pub struct LoadedObject {
    /// Empty for the executable.
    pub path: CString,
    /// What is added to the addresses in its file.
    pub base: usize,
    segments: Vec<Segment>,
}

impl LoadedObject {
    pub fn file_name(&self) -> &[u8] {
        self.path.as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, &Segment)> {
        let start = |segment: &Segment| self.base.wrapping_add(segment.address);
        self.segments.iter().filter(move |it| it.kind == kind).map(move |it| (start(it)..start(it) + it.size, it))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(Segment::LOAD).any(|(range, _)| range.contains(&address))
    }

    /// Whether this is the recorder.
    pub fn is_own(&self) -> bool {
        self.contains(loaded_objects as *const () as usize)
    }

    /// Keeps it loaded while the result lasts. That waits for any `dlopen` that is still filling it in.
    pub(super) fn pin(&self) -> Option<Pin> {
        let path = if self.path.is_empty() { std::ptr::null() } else { self.path.as_ptr() };
        // SAFETY: with this flag nothing is loaded. A failure's message must not be left for the program to find.
        unsafe {
            let handle = c::dlopen(path, c::RTLD_LAZY | c::RTLD_NOLOAD);
            (!handle.is_null()).then(|| Pin(handle)).or_else(|| (c::dlerror(), None).1)
        }
    }
}

pub(super) struct Pin(*mut c_void);

impl Pin {
    /// What the object and its own libraries give for this name.
    pub fn symbol(&self, name: &CStr) -> usize {
        // SAFETY: the handle is open. A failure's message must not be left for the program to find.
        unsafe { (c::dlsym(self.0, name.as_ptr()) as usize, c::dlerror()).0 }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { c::dlclose(self.0) };
    }
}

/// Calls `visit`, which must not panic, until it gives false. The loader's list is locked meanwhile.
fn each_info<F: FnMut(&ObjectInfo) -> bool>(mut visit: F) {
    extern "C" fn call<F: FnMut(&ObjectInfo) -> bool>(info: usize, _: usize, visit: usize) -> c_int {
        // SAFETY: the loader has given the one, and the other points to the closure below.
        c_int::from(!unsafe { (*(visit as *mut F))(&*(info as *const ObjectInfo)) })
    }
    if loader_locks::can_list() {
        // SAFETY: the closure outlives the call.
        unsafe { linux::each_loaded_object(call::<F>, &raw mut visit as usize) };
    }
}

/// Any of them may be unloaded at any time, or still be loading, unless it is pinned. There are none if the list
/// cannot be read.
pub fn loaded_objects() -> Vec<LoadedObject> {
    let mut all = Vec::new();
    each_info(|info| {
        // SAFETY: the loader has given both, and keeps the object listed meanwhile.
        let (path, segments) =
            unsafe { (CStr::from_ptr(info.name), std::slice::from_raw_parts(info.segments, info.count.into())) };
        all.push(LoadedObject { path: path.into(), base: info.base, segments: segments.to_vec() });
        true
    });
    all
}

/// How many objects have ever been loaded, and how many unloaded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LoadCounts {
    pub loads: u64,
    pub unloads: u64,
}

/// `None` if the list cannot be read.
pub fn load_counts() -> Option<LoadCounts> {
    let mut counts = None;
    each_info(|info| {
        counts = Some(LoadCounts { loads: info.loads, unloads: info.unloads });
        false
    });
    counts
}
