//! Redirects the functions that a loaded object imports, by changing the words in which the loader has put their
//! addresses.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::c;
use super::loader::{LoadedObject, Segment};

/// The kinds of relocation that hold a symbol's address: in a variable, in the table of addresses, and in the table
/// of calls, which the loader may fill only at the first call.
const IN_VARIABLE: u32 = if cfg!(target_arch = "aarch64") { 257 } else { 1 };
const IN_TABLE: u32 = if cfg!(target_arch = "aarch64") { 1025 } else { 6 };
const FOR_CALLS: u32 = if cfg!(target_arch = "aarch64") { 1026 } else { 7 };

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    address: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    info: u16,
    /// 0 if the object does not define it.
    section: u16,
    value: usize,
    size: usize,
}

/// One word that holds the address of a symbol. It lasts as long as its object is pinned.
pub(super) struct Import<'a> {
    pub name: &'a CStr,
    word: usize,
    object: &'a LoadedObject,
    is_for_calls: bool,
    /// The address of the object's own symbol of that name.
    defined_at: Option<usize>,
}

/// # Safety
/// The object must be pinned for `'a`.
pub(super) unsafe fn imports<'a>(object: &'a LoadedObject) -> impl Iterator<Item = Import<'a>> {
    const STRINGS: usize = 5;
    const SYMBOLS: usize = 6;
    /// The tags of each table of relocations, and of its size.
    const TABLES: [(usize, usize); 2] = [(7, 8), (23, 2)];

    let mut values = [0; 24];
    for (range, _) in object.segments(Segment::DYNAMIC) {
        // SAFETY: the segment is mapped, and consists of such pairs.
        let pairs = unsafe { std::slice::from_raw_parts(range.start as *const [usize; 2], range.len() / 16) };
        for &[tag, value] in pairs.iter().take_while(|pair| pair[0] != 0).filter(|pair| pair[0] < 24) {
            values[tag] = value;
        }
    }
    // glibc adds the base to these values in place; other loaders do not.
    let place = move |tag: usize| if values[tag] < object.base { object.base + values[tag] } else { values[tag] };
    let tables = TABLES.into_iter().filter(move |&(table, _)| values[table] != 0);
    // SAFETY: the loader has used these same tables, and the caller keeps them mapped.
    unsafe {
        let relocations = tables.flat_map(move |(table, size)| {
            std::slice::from_raw_parts(place(table) as *const Relocation, values[size] / size_of::<Relocation>())
        });
        let named = relocations.filter(|it| matches!(it.kind, IN_VARIABLE | IN_TABLE | FOR_CALLS) && it.addend == 0);
        let is_writable = |word: usize| {
            let mut loaded = object.segments(Segment::LOAD);
            word.is_multiple_of(8)
                && loaded.any(|(range, it)| range.contains(&word) && it.rights & Segment::WRITABLE != 0)
        };
        named.filter(move |it| is_writable(object.base + it.address)).map(move |relocation| {
            let symbol = &*(place(SYMBOLS) as *const Symbol).add(relocation.symbol as usize);
            Import {
                name: CStr::from_ptr((place(STRINGS) + symbol.name as usize) as *const c_char),
                word: object.base + relocation.address,
                object,
                is_for_calls: relocation.kind == FOR_CALLS,
                defined_at: (symbol.section != 0).then(|| object.base + symbol.value),
            }
        })
    }
}

impl Import<'_> {
    fn word(&self) -> &AtomicUsize {
        // SAFETY: `imports` has seen that the word is aligned and mapped.
        unsafe { AtomicUsize::from_ptr(self.word as *mut usize) }
    }

    /// Where it points.
    pub fn address(&self) -> usize {
        self.word().load(Relaxed)
    }

    /// Whether it still points to the code that has the loader fill it in.
    pub fn is_unbound(&self) -> bool {
        self.is_for_calls && self.object.contains(self.address()) && self.defined_at != Some(self.address())
    }

    /// Calls it as its object would, so that it gets bound.
    ///
    /// # Safety
    /// The function must take a null pointer as its only argument.
    pub unsafe fn call_with_null(&self) {
        // SAFETY: the caller's promise. On arm64 the loader learns from these two registers which import it is.
        unsafe {
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("blr x17", in("x0") 0usize, in("x16") self.word, in("x17") self.address(), clobber_abi("C"));
            #[cfg(not(target_arch = "aarch64"))]
            std::mem::transmute::<usize, extern "C" fn(usize)>(self.address())(0);
        }
    }

    /// Makes it `to` if it is `from`. No other thread may be changing imports.
    pub fn redirect(&self, from: usize, to: usize) {
        if self.address() != from {
            return;
        }
        // The loader protects only the whole pages of that segment.
        let size = c::getpagesize() as usize;
        let page = self.word - self.word % size;
        let is_protected =
            self.object.segments(Segment::RELRO).any(|(it, _)| it.start < page + size && page + size <= it.end);
        // SAFETY: the page holds only such words, and gets its rights back.
        unsafe {
            if !is_protected || c::mprotect(page, size, c::PROT_READ | c::PROT_WRITE) == 0 {
                let _ = self.word().compare_exchange(from, to, Relaxed, Relaxed);
                if is_protected {
                    c::mprotect(page, size, c::PROT_READ);
                }
            }
        }
    }
}
