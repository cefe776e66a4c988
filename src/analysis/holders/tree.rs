//! All paths from the roots as one tree. Each object counts once, under its owner, so the branches add up.

use super::graph::Graph;
use super::owners::Owners;
use super::paths::{PathId, Paths, REPEATS};
use super::routes::{Routes, UNREACHED, is_left_out};
use crate::analysis::Amount;

pub struct PathTree<'a> {
    graph: &'a Graph,
    paths: Paths,
    /// For each path, the objects that end there, with their hidden storage. A path comes after the one that it
    /// extends, and the first is the empty one.
    pub amounts: Vec<Amount>,
}

impl<'a> PathTree<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let owners = Owners::of(graph);
        let (mut routes, mut amounts) = (Routes::new(graph, &owners), vec![Amount::default()]);
        for node in graph.objects() {
            let path = routes.path(node);
            if path != UNREACHED {
                amounts.resize(amounts.len().max(path as usize + 1), Amount::default());
                amounts[path as usize].objects += u64::from(!is_left_out(owners.role(graph, node)));
                amounts[path as usize].bytes += graph.size(node);
            }
        }
        PathTree { graph, paths: routes.paths, amounts }
    }

    /// The path one step shorter.
    pub fn before(&self, path: usize) -> usize {
        self.paths.before(path as PathId) as usize
    }

    /// The words that a path adds to the one before it. A constant repeats the name of its module.
    pub fn last_words(&self, path: usize) -> Vec<String> {
        let (before, mut words) = (self.words(self.before(path)), self.words(path));
        words.split_off(before.iter().zip(&words).take_while(|(a, b)| a == b).count())
    }

    /// For each of some paths in words, the path that goes furthest along it, if any goes at all.
    pub fn nearest(&self, wanted: &[&[String]]) -> Vec<Option<usize>> {
        let mut found = vec![None; wanted.len()];
        for path in (1..self.amounts.len()).filter(|_| !wanted.is_empty()) {
            let words = self.words(path);
            for (wanted, found) in wanted.iter().zip(&mut found) {
                let length = steps(&words).count();
                if steps(wanted).take(length).eq(steps(&words)) {
                    *found = (*found).max(Some((length, self.amounts[path].bytes, path)));
                }
            }
        }
        found.into_iter().map(|found| found.map(|(.., path)| path)).collect()
    }

    fn words(&self, path: usize) -> Vec<String> {
        self.paths.words(self.graph, path as PathId)
    }
}

/// Where a path is marked as repeating depends on which objects were asked about.
fn steps(words: &[String]) -> impl Iterator<Item = &String> {
    words.iter().filter(|word| *word != REPEATS)
}
