//! Chooses the allocations that get a site, and those of them that also get a whole stack.

use crate::os::collections::HASH_FACTOR;

/// Whole stacks are taken of so many allocations, and then of the nth with a chance of this over n. However long
/// the run, a share of it is then as good as one from twice this many samples: its standard error is at most
/// 0.65 points. Each doubling of the run costs 2,100 more.
const DENSE: u64 = 3000;
/// The chance falls no lower than one in this many, so that a late part of a long run has samples too.
const MOST_WEIGHT: u64 = 2048;
/// The kth allocation of one short stack has a chance of at least one in k, so that even a rare one shows how its
/// callers change. But that chance is at most this many times the general one, which bounds the cost.
const MOST_PREFERENCE: u64 = 16;

pub struct Sampling {
    /// One allocation in this many gets a site.
    rate: u32,
    random: u64,
    /// How many have got one.
    sited: u64,
}

impl Sampling {
    pub fn new(rate: u32, seed: u64) -> Sampling {
        Sampling { rate, random: seed, sited: 0 }
    }

    #[inline]
    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(HASH_FACTOR);
        (0..2).fold(self.random, |word, _| (word ^ word >> 31).wrapping_mul(HASH_FACTOR))
    }

    /// How far off the next allocation with a site is. The distance is geometric, so that each allocation has the
    /// same chance whatever the program's rhythm.
    #[inline]
    pub fn stride(&mut self) -> u64 {
        if self.rate == 1 {
            return 1;
        }
        let uniform = ((self.random() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        1 + (uniform.ln() / (-1.0 / f64::from(self.rate)).ln_1p()) as u64
    }

    /// For a short stack's `ordinal`th allocation, from 1: its weight, if it is to get a whole stack. The first does.
    #[inline]
    pub fn whole_stack(&mut self, ordinal: u64) -> Option<u32> {
        self.sited += 1;
        let general = (self.sited / DENSE + 1).min(MOST_WEIGHT);
        let weight = if ordinal == 1 { 1 } else { ordinal.clamp(general.div_ceil(MOST_PREFERENCE), general) };
        ((self.random() >> 32) * weight < 1 << 32).then_some(weight as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_add_up_to_the_allocations_from_few_samples() {
        let mut sampling = Sampling::new(1, 7);
        let weights: Vec<u32> = (1..=5_000_000).filter_map(|ordinal| sampling.whole_stack(ordinal)).collect();
        assert!((4_800_000..5_200_000).contains(&weights.iter().sum::<u32>()));
        assert!((20_000..26_000).contains(&weights.len()), "{}", weights.len());
        assert_eq!(sampling.whole_stack(1), Some(1));
    }
}
