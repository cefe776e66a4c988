//! Turns return addresses into libraries and offsets. Their symbols are looked up outside the process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path};

use crate::os::collections::List;
use crate::os::loader::{self, LoadCounts, LoadedObject};
use crate::vm::Vm;
use crate::wire::blocks::{Library, NativeFrame};

/// How the names begin of the libraries that allocate for others.
const RUNTIME: [&str; 9] =
    ["libc.", "libc-", "libstdc++.", "libc++", "libgcc_s.", "ld-", "libffi.", "libjemalloc.", "libpthread"];

#[derive(Default)]
pub struct Libraries {
    /// Those that any frame has named. A library's id is its place here.
    pub named: List<Library>,
    /// What is loaded, each with its id once it has one.
    objects: Vec<(LoadedObject, Option<u32>)>,
    counts: LoadCounts,
}

impl Libraries {
    /// Before naming frames.
    pub fn refresh(&mut self) {
        if loader::load_counts().is_some_and(|counts| std::mem::replace(&mut self.counts, counts) != counts) {
            self.objects = loader::loaded_objects().into_iter().map(|object| (object, None)).collect();
        }
    }

    /// `None` for code in no library, such as a JIT's.
    pub fn frame(&mut self, vm: &Vm, return_address: usize) -> Option<NativeFrame> {
        let at = self.objects.iter().position(|(object, _)| object.contains(return_address))?;
        // Nearly all frames are in a few libraries.
        self.objects[..=at].rotate_right(1);
        let (object, id) = &mut self.objects[0];
        let library = *id.get_or_insert_with(|| {
            let library = describe(vm, object);
            let known = self.named.iter().position(|known| *known == library);
            known.unwrap_or_else(|| (self.named.len(), self.named.push(library)).0) as u32
        });
        Some(NativeFrame { library, offset: (return_address - 1 - object.base) as u64 })
    }
}

fn describe(vm: &Vm, object: &LoadedObject) -> Library {
    let given = Path::new(OsStr::from_bytes(object.path.as_bytes()));
    let path = if object.path.is_empty() { std::env::current_exe() } else { path::absolute(given) }.unwrap_or_default();
    let (length, modified) = path.metadata().map(|file| (file.len(), file.mtime() as u64)).unwrap_or_default();
    let is_runtime = object.contains(vm.code_address())
        || object.is_own()
        || RUNTIME.iter().any(|name| object.file_name().starts_with(name.as_bytes()));
    Library { path: path.to_string_lossy().into_owned(), length, modified, is_runtime }
}
