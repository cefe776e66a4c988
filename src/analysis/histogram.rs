//! Quantiles of many numbers in little memory.
//!
//! It is hand-written because it is a few lines, and reports print its buckets' lower bounds.

/// Numbers below 2^(`BITS` + 1) are counted exactly, larger ones by their leading `BITS` + 1 bits.
#[derive(Debug, Clone, Default)]
pub struct Histogram<const BITS: u32> {
    counts: Vec<u64>,
}

impl<const BITS: u32> Histogram<BITS> {
    #[inline]
    pub fn add(&mut self, value: u64) {
        let shift = (value | 1).ilog2().saturating_sub(BITS);
        let bucket = ((u64::from(shift) << BITS) + (value >> shift)) as usize;
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The `rank`th smallest number, counted from 1 and rounded down to its bucket.
    pub fn nth(&self, rank: u64) -> Option<u64> {
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= rank.max(1)
        })? as u64;
        let shift = (bucket >> BITS).saturating_sub(1);
        Some((bucket - (shift << BITS)) << shift)
    }

    pub fn percentile(&self, percent: u64) -> Option<u64> {
        self.nth((self.count() * percent).div_ceil(100))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn agrees_with_sorting(numbers in prop::collection::vec((any::<u64>(), 0..64u32), 1..200), percent in 1..=100u64) {
            let mut numbers: Vec<u64> = numbers.into_iter().map(|(number, shift)| number >> shift).collect();
            let mut histogram = Histogram::<7>::default();
            numbers.iter().for_each(|&number| histogram.add(number));
            numbers.sort();
            let exact = numbers[(numbers.len() * percent as usize).div_ceil(100) - 1];
            let found = histogram.percentile(percent).unwrap();
            prop_assert!(found <= exact && exact - found <= exact / 128);
        }
    }
}
