//! Everything that touches the VM: its functions, its private layouts, and what differs between Rubies.
//!
//! The floors above get safe functions, which ask for one of the tokens in [`access`].

pub mod access;
mod api;
pub mod callbacks;
pub mod fiber_storage;
mod finalizers;
pub mod frames;
pub mod frozen;
mod globals;
pub mod hook_events;
pub mod hooks;
pub mod in_malloc;
pub mod late_load;
mod layout;
pub mod locals;
pub mod methods;
pub mod native_threads;
pub mod object;
pub mod page;
pub mod page_list;
pub mod proof;
pub mod ractors;
mod raw;
pub mod reply;
pub mod set_up;
pub mod splice;
pub mod stats;
pub mod threads;
pub mod transient_heap;
pub mod value;
pub mod version;

use std::sync::OnceLock;

use crate::os::loader::LoadedObject;

/// What was learnt about this Ruby when the library was set up.
pub struct Vm {
    pub version: version::Version,
    pub stats: stats::Stats,
    /// The program's name.
    pub command: String,
    /// As the header has them. They are read early, since Ruby ignores what the program sets.
    pub gc_variables: Vec<(String, String)>,
    /// The folder of heapreel's own Ruby files, with its final slash.
    library: Vec<u8>,
    layout: layout::Layout,
    /// The address of the rooted Array whose bits prove the layout.
    canary: usize,
    optional: api::Optional,
    /// The name under which Ruby 3.1 keeps the object of a singleton class.
    attached_id: usize,
    /// Where the functions begin through which the interpreter calls a method that is written in C.
    interpreter: [usize; 6],
    /// The library or executable that has the VM.
    binary: Option<LoadedObject>,
}

static VM: OnceLock<Vm> = OnceLock::new();

impl Vm {
    /// `None` until the library has been set up, and for good if that failed.
    #[inline]
    pub fn get() -> Option<&'static Vm> {
        VM.get()
    }

    pub fn page_size(&self) -> u32 {
        self.layout.page_size as u32
    }

    /// Whether a path is one of heapreel's Ruby files. What they do is not the program's doing.
    #[inline]
    pub fn is_own_file(&self, path: &[u8]) -> bool {
        path.starts_with(&self.library)
    }

    /// How many names of methods, constants and variables it knows.
    pub fn names(&self) -> u64 {
        api::rb_sym_immortal_count() as u64
    }

    /// How many objects the process has made.
    pub fn allocated_objects(&self) -> u64 {
        let moves = self.stats.named("total_moved_objects").filter(|_| self.version.counts_moves_as_allocations());
        self.stats.counter(stats::Counter::Allocated).saturating_sub(moves.unwrap_or(0))
    }
}
