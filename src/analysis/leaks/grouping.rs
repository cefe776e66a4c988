//! Makes one finding of the classes that grow in step.

use std::cmp::Reverse;

use super::finder::ClassGrowth;
use super::ranks::{Rank, Ranks};
use crate::replay::Kinds;

/// A library's class joins a leak only if it is this near to a whole number of objects for each leaked one.
/// It rejects a second leak that merely runs at the same time.
const MOST_LIBRARY_MISFIT: f64 = 0.03;
/// Misfits are compared in steps of one in this many, so that chance does not move a class from a large
/// leak to a small one that fits a hair better.
const MISFIT_STEPS: f64 = 50.0;
/// A core class joins a leak only with at most this many objects for each leaked one. More are a leak of
/// their own.
const MOST_PER_OBJECT: u64 = 500;
/// A class may join only one of this many first groups, which keeps the work linear in the classes.
const MOST_JOINED: usize = 64;

/// How far `part` is from a whole number of objects for each of `head`'s, relative to that number.
fn misfit(head: &ClassGrowth, part: &ClassGrowth) -> f64 {
    let ratio = part.objects as f64 / head.objects as f64;
    (ratio - ratio.round().max(1.0)).abs() / ratio
}

/// Each group begins with the class that names it.
pub fn group(kinds: &Kinds, growing: Vec<ClassGrowth>) -> Vec<Vec<ClassGrowth>> {
    let ranks = Ranks::new(kinds);
    let mut ranked: Vec<_> = growing.into_iter().map(|growth| (ranks.of(growth.class), growth)).collect();
    // Of a library's classes the rarest is likely to hold the others.
    ranked.sort_by_key(|(rank, growth)| {
        (*rank, if *rank == Rank::Library { growth.objects } else { 0 }, Reverse(growth.objects))
    });
    let mut groups: Vec<Vec<ClassGrowth>> = Vec::new();
    for (rank, growth) in ranked {
        let in_step = |head: &ClassGrowth| match rank {
            Rank::Program => false,
            Rank::Library => misfit(head, &growth) <= MOST_LIBRARY_MISFIT,
            Rank::Core(_) => growth.start <= head.start + 1 && growth.objects <= head.objects * MOST_PER_OBJECT,
            Rank::Internal => true,
        };
        // Of the groups that fit equally well, the first takes the class, and that is the largest.
        let fit = |group: &&mut Vec<ClassGrowth>| (misfit(&group[0], &growth) * MISFIT_STEPS) as u64;
        match groups.iter_mut().take(MOST_JOINED).filter(|group| in_step(&group[0])).min_by_key(fit) {
            Some(group) => group.push(growth),
            None if growth.doubtful || rank == Rank::Internal && (growth.objects as f64) < rank.least_objects() => {}
            None => groups.push(vec![growth]),
        }
    }
    groups
}
