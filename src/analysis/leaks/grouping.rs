//! Makes one finding of the classes that grow in step.

use std::cmp::Reverse;

use super::judge::Growth;
use crate::reel::wire::kinds::Role;
use crate::replay::{Class, Kinds};

/// The class of compiled Ruby code.
pub const CODE: &str = "(internal iseq)";

/// The classes that any object may be made of. One that usually holds another comes before it.
#[rustfmt::skip]
const CORE: [&str; 38] = [
    "Thread", "Fiber", "Enumerator", "Module", "Class", "Method", "UnboundMethod", "Binding", "Proc", CODE, "File",
    "IO", "StringIO", "Object", "Set", "MatchData", "Regexp", "Hash", "Array", "Range", "Time", "DateTime", "Date",
    "BigDecimal", "Complex", "Rational", "Symbol", "String", "Integer", "Float", "Monitor", "Thread::Mutex",
    "Thread::Queue", "Thread::ConditionVariable", "Thread::Backtrace", "Thread::Backtrace::Location",
    "ObjectSpace::WeakMap", "RubyVM::InstructionSequence",
];

/// A namespace with this many classes in the reel is taken for a library's.
const LIBRARY_CLASSES: usize = 10;
/// More than this many objects for each leaked one are a leak of their own.
const MOST_PER_OBJECT: u64 = 500;

/// The VM's caches fill for as long as code runs in new ways, so fewer of these are no finding.
const LEAST_INTERNAL: u64 = 1000;

/// Whether a class is Ruby's own, and so says little about which code leaks.
pub fn is_core(class: &Class) -> bool {
    class.role != Role::Instance || CORE.contains(&class.name.as_str())
}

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
fn misfit(head: &Growth, part: &Growth) -> f64 {
    let ratio = part.objects as f64 / head.objects as f64;
    (ratio - ratio.round().max(1.0)).abs() / ratio
}

/// Each group begins with the class that names it.
pub fn group(kinds: &Kinds, growing: Vec<Growth>) -> Vec<Vec<Growth>> {
    let mut ranked: Vec<_> =
        growing.into_iter().map(|growth| (rank(kinds, kinds.class(growth.class)), growth)).collect();
    // Of a library's classes the rarest is likely to hold the others.
    ranked.sort_by_key(|(rank, growth)| {
        (*rank, if *rank == Rank::Library { growth.objects } else { 0 }, Reverse(growth.objects))
    });
    let mut groups: Vec<Vec<Growth>> = Vec::new();
    for (rank, growth) in ranked {
        let in_step = |head: &Growth| match rank {
            Rank::Program => false,
            Rank::Library => misfit(head, &growth) <= 0.03,
            Rank::Core(_) => growth.start <= head.start + 1 && growth.objects <= head.objects * MOST_PER_OBJECT,
            Rank::Internal => true,
        };
        // Among fits that are alike, the first and so the largest takes it.
        let fit = |group: &&mut Vec<Growth>| (misfit(&group[0], &growth) * 50.0) as u64;
        match groups.iter_mut().filter(|group| in_step(&group[0])).min_by_key(fit) {
            Some(group) => group.push(growth),
            None if growth.doubtful || rank == Rank::Internal && growth.objects < LEAST_INTERNAL => {}
            None => groups.push(vec![growth]),
        }
    }
    groups
}
