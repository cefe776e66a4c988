//! Makes one finding of the classes that grow in step.

use std::cmp::Reverse;

use super::core_classes::CORE;
use super::finder::ClassGrowth;
use crate::reel::wire::kinds::Role;
use crate::replay::{Class, Kinds};

/// A namespace with this many classes in the reel is taken for a library's.
const LIBRARY_CLASSES: usize = 10;
/// A library's class joins a leak only if it is this near to a whole number of objects for each leaked one.
/// It rejects a second leak that merely runs at the same time.
const MOST_LIBRARY_MISFIT: f64 = 0.03;
/// Misfits are compared in steps of one in this many, so that chance does not move a class from a large
/// leak to a small one that fits a hair better.
const MISFIT_STEPS: f64 = 50.0;
/// A core class joins a leak only with at most this many objects for each leaked one. More are a leak of
/// their own.
const MOST_PER_OBJECT: u64 = 500;

/// The VM's caches fill for as long as code runs in new ways, so an internal class that grows by
/// fewer objects than this is not reported alone.
const LEAST_INTERNAL: u64 = 1000;

/// How well a class names a leak, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Program,
    Library,
    Core(usize),
    Internal,
}

fn rank(kinds: &Kinds, class: &Class) -> Rank {
    let namespace = |name: &str| name.split_once("::").map(|(namespace, _)| namespace.to_owned());
    let crowded = |wanted: String| {
        let members = kinds.classes.iter().filter(|other| namespace(&other.name).as_ref() == Some(&wanted));
        members.count() >= LIBRARY_CLASSES
    };
    match CORE.iter().position(|&name| name == class.name) {
        Some(place) => Rank::Core(place),
        None if class.role != Role::Instance => Rank::Internal,
        None if namespace(&class.name).is_some_and(crowded) => Rank::Library,
        None => Rank::Program,
    }
}

/// How far `part` is from a whole number of objects for each of `head`'s, relative to that number.
fn misfit(head: &ClassGrowth, part: &ClassGrowth) -> f64 {
    let ratio = part.objects as f64 / head.objects as f64;
    (ratio - ratio.round().max(1.0)).abs() / ratio
}

/// Each group begins with the class that names it.
pub fn group(kinds: &Kinds, growing: Vec<ClassGrowth>) -> Vec<Vec<ClassGrowth>> {
    let mut ranked: Vec<_> =
        growing.into_iter().map(|growth| (rank(kinds, kinds.class(growth.class)), growth)).collect();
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
        match groups.iter_mut().filter(|group| in_step(&group[0])).min_by_key(fit) {
            Some(group) => group.push(growth),
            None if growth.doubtful || rank == Rank::Internal && growth.objects < LEAST_INTERNAL => {}
            None => groups.push(vec![growth]),
        }
    }
    groups
}
