//! Values under dense ids, in order of first appearance.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub type Table<T> = IndexSet<T, FxBuildHasher>;

/// The id of `value`, which is added if it is new.
#[inline]
pub fn intern<T: Eq + Hash>(table: &mut Table<T>, value: T) -> u32 {
    table.insert_full(value).0 as u32
}
