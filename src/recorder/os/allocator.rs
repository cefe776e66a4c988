//! Which `malloc` the process calls, and what jemalloc says of itself.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use super::loader::{base_of, symbol};

type Control = unsafe extern "C" fn(*const c_char, *mut usize, *mut usize, *const u64, usize) -> c_int;

#[derive(Clone, Copy)]
pub enum Allocator {
    /// With the address of one of its functions, and its version: 36 for 2.36.
    Glibc {
        code: usize,
        minor: u32,
    },
    Jemalloc(Jemalloc),
    Unknown,
}

/// The first call takes the loader's lock, and so must come outside any collection.
pub fn allocator() -> Allocator {
    static FOUND: OnceLock<Allocator> = OnceLock::new();
    *FOUND.get_or_init(|| find().unwrap_or(Allocator::Unknown))
}

fn find() -> Option<Allocator> {
    // SAFETY: each symbol is given its own type, or only used as an address. The version is a static C string.
    unsafe {
        // An executable may have a stub for `malloc` and `free`, which hides whose they are. None has one for this.
        let home = base_of(symbol::<usize>(c"posix_memalign")?)?;
        if let Some(control) = symbol::<Control>(c"mallctl").filter(|&it| base_of(it as usize) == Some(home)) {
            return Some(Allocator::Jemalloc(Jemalloc(control)));
        }
        let version = symbol::<extern "C" fn() -> *const c_char>(c"gnu_get_libc_version")?;
        let minor = CStr::from_ptr(version()).to_str().ok()?.split('.').nth(1)?.parse().ok()?;
        (base_of(version as usize) == Some(home)).then_some(Allocator::Glibc { code: version as usize, minor })
    }
}

#[derive(Clone, Copy)]
pub struct Jemalloc(Control);

/// In bytes. jemalloc does not know which of its pages have ever been touched, so each is an upper bound of what
/// is resident.
pub struct JemallocBytes {
    /// What the program has, and jemalloc's own tables.
    pub used: u64,
    /// The part of `used` in small blocks, which share their pages and so are resident.
    pub small: u64,
    /// Unused places in its runs, and the pages that it keeps for a while after they are freed.
    pub free: u64,
}

impl Jemalloc {
    /// `None` if it was built without statistics.
    pub fn bytes(self) -> Option<JemallocBytes> {
        // SAFETY: the key takes 64 bits. Writing it brings the statistics up to date.
        unsafe { self.0(c"epoch".as_ptr(), std::ptr::null_mut(), std::ptr::null_mut(), &1, 8) };
        let (allocated, active) = (self.number(c"stats.allocated")?, self.number(c"stats.active")?);
        // Arena 4096 stands for all.
        let kept = self.number(c"stats.arenas.4096.pdirty")? + self.number(c"stats.arenas.4096.pmuzzy")?;
        let free = active.saturating_sub(allocated) + kept * self.number(c"arenas.page")?;
        let small = self.number(c"stats.arenas.4096.small.allocated")?;
        Some(JemallocBytes { used: allocated + self.number(c"stats.metadata")?, small, free })
    }

    fn number(self, key: &CStr) -> Option<u64> {
        let (mut value, mut length) = (0, size_of::<usize>());
        // SAFETY: the function writes at most `length` bytes.
        (unsafe { self.0(key.as_ptr(), &mut value, &mut length, std::ptr::null(), 0) } == 0).then_some(value as u64)
    }
}
