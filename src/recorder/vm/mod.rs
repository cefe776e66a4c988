//! Everything that touches the VM. Raw pointers into the heap stay in these files.

pub mod api;
pub mod fast_path;
pub mod frames;
pub mod layout;
pub mod listing;
pub mod page;
pub mod proof;
pub mod stats;
pub mod values;

use std::sync::OnceLock;

use api::Value;
use layout::{Layout, Version};

/// What was learnt about this Ruby when the library was set up.
pub struct Vm {
    pub version: Version,
    pub layout: Layout,
    /// The rooted Array whose bits prove the layout.
    pub canary: Value,
    pub keys: stats::Keys,
    pub optional: api::Optional,
    /// The program's name.
    pub command: String,
    /// The folder of heapreel's own Ruby files, with its final slash.
    pub library: Vec<u8>,
}

static VM: OnceLock<Vm> = OnceLock::new();

impl Vm {
    pub fn install(self) -> &'static Vm {
        VM.get_or_init(|| self)
    }

    /// `None` until the library has been set up, and for good if that failed.
    #[inline]
    pub fn get() -> Option<&'static Vm> {
        VM.get()
    }
}
