//! What each object retains: the objects that every path from a root reaches only through it.
//!
//! This is the algorithm of Lengauer and Tarjan with path compression. It is hand-written so that it works
//! on the graph's own arrays without a copy, and does not recurse: a linked list is as deep as it is long.

use super::graph::{Graph, Node, ROOT};

const NONE: u32 = u32::MAX;

pub struct Retention {
    /// For each node, its own bytes and those of all that it dominates.
    pub bytes: Vec<u64>,
    /// For each node, its place in a walk of the dominator tree, and the place after the last that it dominates.
    spans: Vec<(u32, u32)>,
}

impl Retention {
    pub fn of(graph: &Graph) -> Retention {
        let search = DepthFirst::of(graph);
        let dominators = search.dominators(graph);
        let sizes = (0..graph.nodes() as Node).map(|node| graph.size(node));
        // A dominator is found before all that it dominates.
        let (mut bytes, mut counts) = (Vec::from_iter(sizes), vec![1; dominators.len()]);
        for (number, &dominator) in dominators.iter().enumerate().skip(1).rev() {
            bytes[search.nodes[dominator as usize] as usize] += bytes[search.nodes[number] as usize];
            counts[dominator as usize] += counts[number];
        }
        let (mut spans, mut next) = (vec![(NONE, NONE); bytes.len()], vec![1; dominators.len()]);
        spans[ROOT as usize] = (0, counts[0]);
        for (number, &dominator) in dominators.iter().enumerate().skip(1) {
            let place = next[dominator as usize];
            next[dominator as usize] += counts[number];
            next[number] = place + 1;
            spans[search.nodes[number] as usize] = (place, place + counts[number]);
        }
        Retention { bytes, spans }
    }

    /// The bytes that the `nodes` retain, each byte once although one of them may dominate another.
    /// An object that no root leads to retains itself.
    pub fn total(&self, nodes: &mut [Node]) -> u64 {
        nodes.sort_unstable_by_key(|&node| self.spans[node as usize].0);
        let (mut total, mut covered) = (0, 0);
        for &node in &*nodes {
            let (start, end) = self.spans[node as usize];
            if start >= covered {
                total += self.bytes[node as usize];
                covered = end;
            }
        }
        total
    }
}

/// A depth-first search, which numbers the nodes that a root leads to.
struct DepthFirst {
    /// By node.
    numbers: Vec<u32>,
    /// By number.
    nodes: Vec<Node>,
    parents: Vec<u32>,
}

impl DepthFirst {
    fn of(graph: &Graph) -> DepthFirst {
        let mut search = DepthFirst { numbers: vec![NONE; graph.nodes()], nodes: vec![ROOT], parents: vec![0] };
        search.numbers[ROOT as usize] = 0;
        let mut path = vec![(0, graph.edges(ROOT))];
        while let Some((parent, edges)) = path.last_mut() {
            match edges.find(|edge| search.numbers[edge.to as usize] == NONE) {
                Some(edge) => {
                    let number = search.nodes.len() as u32;
                    search.numbers[edge.to as usize] = number;
                    search.nodes.push(edge.to);
                    search.parents.push(*parent);
                    path.push((number, graph.edges(edge.to)));
                }
                None => drop(path.pop()),
            }
        }
        search
    }

    /// For each number, those that refer to it: all in one list, and where each one's part starts.
    fn referrers(&self, graph: &Graph) -> (Vec<u32>, Vec<usize>) {
        let targets = |node: Node| graph.edges(node).map(|edge| self.numbers[edge.to as usize] as usize);
        let mut starts = vec![0; self.nodes.len() + 1];
        self.nodes.iter().flat_map(|&node| targets(node)).for_each(|target| starts[target] += 1);
        (1..starts.len()).for_each(|number| starts[number] += starts[number - 1]);
        let mut referrers = vec![0; starts[self.nodes.len()]];
        for (&node, number) in self.nodes.iter().zip(0..) {
            for target in targets(node) {
                starts[target] -= 1;
                referrers[starts[target]] = number;
            }
        }
        (referrers, starts)
    }

    /// For each number, that of its immediate dominator.
    fn dominators(&self, graph: &Graph) -> Vec<u32> {
        let count = self.nodes.len();
        let (referrers, starts) = self.referrers(graph);
        let numbers = || (0..count as u32).collect();
        let mut forest = Forest { semis: numbers(), least: numbers(), above: vec![NONE; count], path: Vec::new() };
        // The nodes with one semidominator are a list: `first` has its head and `next` its links.
        let (mut first, mut next, mut dominators) = (vec![NONE; count], vec![NONE; count], vec![0; count]);
        for number in (1..count).rev() {
            for &referrer in &referrers[starts[number]..starts[number + 1]] {
                let least = forest.least_above(referrer);
                forest.semis[number] = forest.semis[number].min(forest.semis[least as usize]);
            }
            next[number] = std::mem::replace(&mut first[forest.semis[number] as usize], number as u32);
            let parent = self.parents[number];
            forest.above[number] = parent;
            let mut waiting = std::mem::replace(&mut first[parent as usize], NONE);
            while waiting != NONE {
                let least = forest.least_above(waiting);
                let is_lower = forest.semis[least as usize] < forest.semis[waiting as usize];
                dominators[waiting as usize] = if is_lower { least } else { parent };
                waiting = next[waiting as usize];
            }
        }
        for number in 1..count {
            if dominators[number] != forest.semis[number] {
                dominators[number] = dominators[dominators[number] as usize];
            }
        }
        dominators
    }
}

/// The part of the search tree that has been dealt with.
struct Forest {
    semis: Vec<u32>,
    /// For each node, the one with the least semidominator on the stretch up to `above`.
    least: Vec<u32>,
    above: Vec<u32>,
    path: Vec<u32>,
}

impl Forest {
    /// The node with the least semidominator from `start` up to, but without, the top of its tree.
    #[inline]
    fn least_above(&mut self, start: u32) -> u32 {
        let mut node = start as usize;
        while self.above[node] != NONE && self.above[self.above[node] as usize] != NONE {
            self.path.push(node as u32);
            node = self.above[node] as usize;
        }
        while let Some(below) = self.path.pop() {
            let below = below as usize;
            if self.semis[self.least[node] as usize] < self.semis[self.least[below] as usize] {
                self.least[below] = self.least[node];
            }
            self.above[below] = self.above[node];
            node = below;
        }
        self.least[start as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::test_graph::TestGraph;
    use super::*;

    /// The nodes that a root leads to if `without` is gone.
    fn reachable(graph: &Graph, without: Node) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; graph.nodes()], vec![ROOT]);
        while let Some(node) = pending.pop() {
            if node != without && !std::mem::replace(&mut reached[node as usize], true) {
                pending.extend(graph.edges(node).map(|edge| edge.to));
            }
        }
        reached
    }

    fn brute_force(graph: &Graph, nodes: &[Node]) -> u64 {
        let before = reachable(graph, NONE);
        let after: Vec<_> = nodes.iter().map(|&node| reachable(graph, node)).collect();
        let is_freed = |node: &Node| {
            nodes.contains(node) || after.iter().any(|after| before[*node as usize] != after[*node as usize])
        };
        graph.objects().filter(is_freed).map(|node| graph.size(node)).sum()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn retained_bytes_equal_those_freed_by_removal(
            count in 1..24u64,
            edges in prop::collection::vec((0..100u64, 0..100u64), 0..60),
            chosen in any::<u32>(),
        ) {
            let mut heap = TestGraph::default();
            for node in 1..=count {
                heap.sized("Thing", 1 << node);
            }
            edges.into_iter().for_each(|(from, to)| heap.refer(from % (count + 1), to % count + 1));
            let graph = heap.graph();
            let retention = Retention::of(&graph);
            for node in graph.objects() {
                prop_assert_eq!(retention.bytes[node as usize], brute_force(&graph, &[node]));
            }
            let mut group: Vec<Node> = graph.objects().filter(|node| chosen >> node & 1 == 1).collect();
            prop_assert_eq!(retention.total(&mut group), brute_force(&graph, &group));
        }
    }
}
