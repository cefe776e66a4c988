//! The bytes of a reel, as `docs/internals/reel-format.md` describes them.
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
pub mod files;
pub mod gc_variables;
pub mod graph;
pub mod header;
pub mod kinds;
pub mod ledger;
pub mod notes;
pub mod pages;
pub mod probes;
pub mod process;
pub mod rubies;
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

/// The name of the file with the graph that was taken after this cycle, while the program ran.
pub fn graph_name(cycle: u64) -> String {
    format!("{cycle:06}.graph")
}

/// The inverse of [`graph_name`].
pub fn graph_cycle(name: &str) -> Option<u64> {
    name.strip_suffix(".graph")?.parse().ok().filter(|&cycle| graph_name(cycle) == name)
}
