//! One frame of the program's as text, which outlives the code that it names.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use crate::wire::sites::Frame;

#[derive(Debug)]
pub struct Line {
    pub frame: Frame,
    /// A hash that is good enough to stand for the frame.
    pub fingerprint: u64,
}

impl Line {
    #[cold]
    pub fn new(file: &[u8], line: u32, method: &str) -> Arc<Line> {
        let frame = Frame { file: String::from_utf8_lossy(file).into_owned(), line, method: method.into() };
        Arc::new(Line { fingerprint: BuildHasherDefault::<DefaultHasher>::default().hash_one(&frame), frame })
    }
}
