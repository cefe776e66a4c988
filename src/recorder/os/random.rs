//! Random numbers for sampling.

use super::collections::HASH_FACTOR;

/// The `number`th of a series that is spread evenly over (0, 1].
#[inline]
pub fn uniform(number: u64) -> f64 {
    let mix = |word: u64, _| (word ^ word >> 31).wrapping_mul(HASH_FACTOR);
    (((0..2).fold(number.wrapping_mul(HASH_FACTOR), mix) >> 11) + 1) as f64 / (1u64 << 53) as f64
}
