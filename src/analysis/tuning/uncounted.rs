//! Memory that garbage holds, and that the VM's counts of malloc leave out.

use serde::Serialize;

use super::params::Series;
use crate::analysis::leaks::is_core;
use crate::reel::wire::kinds::Type;
use crate::replay::{Kind, Kinds};

/// The smallest blocks of the transient heap, each with its head: four elements, and a small Hash's table.
const ARRAY_BLOCK: f64 = 48.0;
const HASH_BLOCK: f64 = 144.0;
/// Fewer objects than this are not worth a warning.
const LEAST_OBJECTS: u64 = 1000;
const MOST_CLASSES: usize = 3;

/// A class whose objects may hold a stack, or the memory of a C library, until they are collected.
#[derive(Debug, Clone, Serialize)]
pub struct Unpriced {
    pub class: String,
    pub allocated: u64,
}

/// The bytes of the transient heap that an average object takes until the next cycle. `born` counts by kind.
///
/// Each Hash is given one block, and so is each Array on Ruby 3.1, where only three elements fit a slot. Some need
/// none, and others more.
pub fn transient_bytes(series: Series, kinds: &Kinds, born: &[u64]) -> f64 {
    let block = |kind: &Kind| match (series, kind.ty) {
        (Series::Ruby31 | Series::Ruby32, Type::HASH) => HASH_BLOCK,
        (Series::Ruby31, Type::ARRAY) => ARRAY_BLOCK,
        _ => 0.0,
    };
    let bytes: f64 = kinds.kinds.iter().zip(born).map(|(kind, &born)| block(kind) * born as f64).sum();
    bytes / born.iter().sum::<u64>().max(1) as f64
}

/// The most numerous first.
pub fn unpriced(kinds: &Kinds, born: &[u64]) -> Vec<Unpriced> {
    let found = kinds.kinds.iter().zip(born).filter_map(|(kind, &allocated)| {
        let class = kinds.class(kind.class);
        let may_hold = kind.ty == Type::DATA && (!is_core(class) || ["Fiber", "Thread"].contains(&class.name.as_str()));
        (may_hold && allocated >= LEAST_OBJECTS).then(|| Unpriced { class: class.name.clone(), allocated })
    });
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|class| std::cmp::Reverse(class.allocated));
    found.truncate(MOST_CLASSES);
    found
}
