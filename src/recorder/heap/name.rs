//! The name of a class or a method, cheap to copy and to use as a key.

use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};
use std::sync::Arc;

use crate::os::collections::WordHasher;

/// The text, after its hash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name(Arc<(u64, String)>);

impl Name {
    pub fn new(text: impl Into<String>) -> Name {
        let text = text.into();
        Name(Arc::new((BuildHasherDefault::<WordHasher>::default().hash_one(&text), text)))
    }

    #[inline]
    pub fn text(&self) -> &str {
        &self.0.1
    }
}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.0);
    }
}
