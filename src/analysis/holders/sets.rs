//! How some sets of objects are held, and what they retain. For that it needs no dominators, which would take
//! more memory than the graph.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::graph::{Graph, NO_NODE, Node};
use super::owners::{Hold, Owners, PathRole};
use super::routes::{Routes, Row};

/// A second holder is named only if it has this many of a set's objects, and half of them.
const LEAST_SHARED: u64 = 5;

#[derive(Clone, Default)]
pub struct Holding {
    /// The ways in which a set's objects are held, the most common first.
    pub rows: Vec<Row>,
    /// The path of another container that has them too.
    pub second: Option<Vec<String>>,
}

/// For each of `count` sets. `sets` has each node's set, or [`NO_NODE`].
pub fn rows(graph: &Graph, owners: &Owners, mut sets: Vec<u32>, count: usize) -> Vec<Holding> {
    let mut routes = Routes::new(graph, owners);
    let mut by_set = vec![Holding::default(); count];
    for (set, holder) in second_holders(graph, owners, &sets, count) {
        let group = routes.groups([(set, holder)].into_iter(), |_, _| {}).remove(0);
        by_set[set as usize].second = Some(routes.row(&group).path);
    }
    // From here on it has each member's group instead.
    let cells = std::cell::Cell::from_mut(&mut sets[..]).as_slice_of_cells();
    let members = graph.objects().map(|node| (cells[node as usize].get(), node)).filter(|&(set, _)| set != NO_NODE);
    let mut groups = routes.groups(members, |node, group| cells[node as usize].set(group as u32));
    let mut rows: Vec<Row> = groups.iter().map(|group| routes.row(group)).collect();
    drop(routes);

    for (node, member) in graph.objects().zip(&retainers(graph, owners, &sets)[1..]) {
        if *member != NO_NODE {
            rows[sets[*member as usize] as usize].retained_bytes += graph.size(node);
        }
    }
    groups.drain(..).zip(rows).for_each(|(group, row)| by_set[group.set as usize].rows.push(row));
    by_set.iter_mut().for_each(|it| it.rows.sort_by_key(|row| Reverse((row.objects, row.retained_bytes))));
    by_set
}

fn second_holders(graph: &Graph, owners: &Owners, sets: &[u32], count: usize) -> Vec<(u32, Node)> {
    let mut sizes = vec![0; count];
    sets.iter().filter(|&&set| set != NO_NODE).for_each(|&set| sizes[set as usize] += 1);
    let mut found = Vec::new();
    let is_container = |node| matches!(owners.role(graph, node), PathRole::Plain | PathRole::Storage);
    for holder in graph.objects().filter(|&node| owners.owner(node) != NO_NODE && is_container(node)) {
        let mut shared = FxHashMap::<u32, u64>::default();
        for to in graph.edges(holder).map(|edge| edge.to) {
            if sets[to as usize] != NO_NODE && owners.owner(to) != holder {
                *shared.entry(sets[to as usize]).or_default() += 1;
            }
        }
        let many = shared.into_iter().filter(|&(set, objects)| objects >= LEAST_SHARED.max(sizes[set as usize] / 2));
        found.extend(many.filter(|_| owners.hold(graph, holder) == Hold::Program).map(|(set, _)| (set, holder)));
    }
    found
}

/// For each node, the member that alone keeps it alive, or [`NO_NODE`]. That can only be the nearest member above
/// it among the owners, and is that one unless a reference from elsewhere leads to it.
fn retainers(graph: &Graph, owners: &Owners, sets: &[u32]) -> Vec<Node> {
    let is_member = |node: Node| sets[node as usize] != NO_NODE;
    let mut retainers = owners.inherit(NO_NODE, |node, above| if is_member(node) { node } else { above });
    let mut pending = Vec::new();
    for start in (0..graph.nodes() as Node).filter(|&node| owners.owner(node) != NO_NODE) {
        pending.push(start);
        while let Some(from) = pending.pop() {
            for to in graph.edges(from).map(|edge| edge.to) {
                if ![NO_NODE, to, retainers[from as usize]].contains(&retainers[to as usize]) {
                    retainers[to as usize] = NO_NODE;
                    pending.push(to);
                }
            }
        }
    }
    retainers
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::dominators::Retention;
    use super::super::test_graph::TestGraph;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_object_retains_what_it_dominates(
            count in 1..24u64,
            edges in prop::collection::vec((0..100u64, 0..100u64), 0..60),
        ) {
            let mut heap = TestGraph::default();
            (1..=count).for_each(|node| _ = heap.sized("Thing", 1 << node));
            edges.into_iter().for_each(|(from, to)| heap.refer(from % (count + 1), to % count + 1));
            let graph = heap.graph();
            let (owners, retention) = (Owners::of(&graph), Retention::of(&graph));
            for node in graph.objects().filter(|&node| owners.owner(node) != NO_NODE) {
                let mut sets = vec![NO_NODE; graph.nodes()];
                sets[node as usize] = 0;
                prop_assert_eq!(rows(&graph, &owners, sets, 1)[0].rows[0].retained_bytes, retention.bytes[node as usize]);
            }
        }
    }
}
