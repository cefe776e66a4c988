//! Names for the native frames of sampled blocks, from the libraries' files on disk.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use crate::reel::wire::blocks::{Library, NativeFrame};
use crate::replay::Reel;

/// How the file names begin of the runtime's libraries that are not Ruby.
const SYSTEM_LIBRARIES: [&str; 9] =
    ["libc.", "libc-", "libpthread", "libdl", "ld-", "libstdc++", "libc++", "libgcc_s", "libjemalloc"];
/// A function of Ruby's with one of these in its name only passes a request on to the allocator.
const WRAPPERS: [&str; 6] = ["malloc", "calloc", "xrealloc", "impl_realloc", "alloc_tmp_buffer", "__rust_"];
/// How the names begin of the functions that run Ruby code. They are on every stack, and so explain nothing.
const INTERPRETER: [&str; 5] = ["rb_vm_exec", "vm_exec", "vm_call", "rb_yield", "rb_funcall"];

/// The native code that a block is attributed to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller<'a> {
    pub frame: NativeFrame,
    pub library: &'a Library,
    /// `None` if the symbols do not tell; `frame.offset` then stands for it.
    pub function: Option<String>,
}

/// Reads each library's symbols when they are first asked for.
pub struct Symbols<'a> {
    libraries: BTreeMap<u32, (&'a Library, OnceCell<Vec<Symbol>>)>,
}

struct Symbol {
    address: u64,
    size: u64,
    name: String,
}

impl<'a> Symbols<'a> {
    pub fn new(reel: &'a Reel) -> Symbols<'a> {
        Symbols { libraries: reel.libraries.iter().map(|(&id, library)| (id, (library, OnceCell::new()))).collect() }
    }

    /// The function that holds the frame, demangled. `None` if no symbol covers it, or the file has changed or gone.
    pub fn function(&self, frame: NativeFrame) -> Option<String> {
        let (library, symbols) = self.libraries.get(&frame.library)?;
        let symbols = symbols.get_or_init(|| read_symbols(library).unwrap_or_default());
        let symbol = symbols[..symbols.partition_point(|symbol| symbol.address <= frame.offset)].last()?;
        (frame.offset - symbol.address < symbol.size).then(|| readable(&symbol.name))
    }

    /// Who asked for a block, given its frames from the innermost on: the first library that is not part of the
    /// runtime, or else Ruby itself. `None` if it has no frames.
    pub fn caller(&self, frames: &[NativeFrame]) -> Option<Caller<'a>> {
        let located = || frames.iter().filter_map(|&frame| Some((frame, self.libraries.get(&frame.library)?.0)));
        let named = |(frame, library)| Caller { frame, library, function: self.function(frame) };
        if let Some(outside) = located().find(|(_, library)| !library.is_runtime) {
            return Some(named(outside));
        }
        let is_system = |library| SYSTEM_LIBRARIES.iter().any(|start| file_name(library).starts_with(start));
        let in_ruby: Vec<Caller> = located().filter(|&(_, library)| !is_system(library)).map(named).collect();
        behind_wrappers(&in_ruby).cloned().or_else(|| located().next().map(named))
    }
}

/// Such as `libxml2.so.2`.
pub fn file_name(library: &Library) -> &str {
    library.path.rsplit('/').next().unwrap_or_default()
}

/// The first of Ruby's own frames that says more than "malloc". A stripped Ruby names only the functions that it
/// exports, so frames without a name are passed over if a named one follows.
fn behind_wrappers<'a, 'b>(frames: &'b [Caller<'a>]) -> Option<&'b Caller<'a>> {
    let is_wrapper = |caller: &Caller| {
        caller.function.as_ref().is_some_and(|name| WRAPPERS.iter().any(|wrapper| name.contains(wrapper)))
    };
    let interprets = |caller: &Caller| {
        caller.function.as_ref().is_some_and(|name| INTERPRETER.iter().any(|start| name.starts_with(start)))
    };
    let tells = frames.iter().position(|caller| caller.function.is_some() && !is_wrapper(caller));
    let after_wrappers = frames[..tells.unwrap_or(frames.len())].iter().rposition(is_wrapper).map_or(0, |at| at + 1);
    frames.get(tells.filter(|&at| !interprets(&frames[at])).unwrap_or(after_wrappers)).or(frames.last())
}

/// The functions of a library by address, if the file at its path is still the one that was loaded.
fn read_symbols(library: &Library) -> Option<Vec<Symbol>> {
    // The path comes from the reel, and opening anything but a regular file could wait for ever.
    let found = fs::metadata(&library.path).ok()?;
    if !found.is_file() || found.len() != library.length || u64::try_from(found.mtime()) != Ok(library.modified) {
        return None;
    }
    let cache = ReadCache::new(File::open(&library.path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let table = if file.symbols().next().is_some() { file.symbols() } else { file.dynamic_symbols() };
    let functions = table.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    let mut symbols: Vec<Symbol> = functions
        .filter_map(|it| Some(Symbol { address: it.address(), size: it.size(), name: it.name().ok()?.into() }))
        .collect();
    // Of a function's aliases, the shortest is the one that people know: `strdup`, not `__strdup`.
    symbols.sort_by_key(|symbol| (symbol.address, symbol.name.len()));
    symbols.dedup_by_key(|symbol| symbol.address);
    Some(symbols)
}

/// Without the suffix that a compiler gives to a copy or a piece of a function, as in `grow.isra.0` or `grow.cold`.
fn readable(symbol: &str) -> String {
    let is_mangled = symbol.starts_with("_Z");
    let demangled = is_mangled.then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok()).flatten();
    let (name, suffix) = demangled.as_deref().map_or((symbol, "."), |name| (name, " [clone "));
    name.split(suffix).next().filter(|name| !name.is_empty()).unwrap_or(name).into()
}
