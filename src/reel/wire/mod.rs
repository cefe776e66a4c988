//! The bytes of a reel, as `docs/reel-format.md` describes them.
//!
//! The recorder compiles this module too, so it uses `std` alone and refers to its siblings
//! through `super`.
#![allow(dead_code, reason = "the recorder uses the writing half, the command mostly the reading half")]

pub mod bits;
pub mod blocks;
pub mod bytes;
pub mod chunk;
pub mod control;
pub mod event;
pub mod graph;
pub mod header;
pub mod kinds;
pub mod ledger;
pub mod notes;
pub mod pages;
pub mod probes;
pub mod settings;
pub mod sites;

/// The folder of a recording that holds its reels.
pub const REELS: &str = "reels";

/// The file name of a reel's `number`th segment, counted from 1.
pub fn segment_name(number: u64) -> String {
    format!("{number:06}.seg")
}

/// The inverse of [`segment_name`].
pub fn segment_number(name: &str) -> Option<u64> {
    name.strip_suffix(".seg")?.parse().ok().filter(|&number| segment_name(number) == name)
}
