//! How some sets of objects are held, and what they retain. For that it needs no dominators, which would take
//! more memory than the graph.

use std::cmp::Reverse;

use super::graph::{Graph, NO_NODE, Node};
use super::owners::Owners;
use super::routes::{Routes, Row};

/// For each of `count` sets, the ways in which its objects are held, the most common first. `sets` has each
/// node's set, or [`NO_NODE`].
pub fn rows(graph: &Graph, owners: &Owners, mut sets: Vec<u32>, count: usize) -> Vec<Vec<Row>> {
    let mut routes = Routes::new(graph, owners);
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
    let mut by_set = vec![Vec::new(); count];
    groups.drain(..).zip(rows).for_each(|(group, row)| by_set[group.set as usize].push(row));
    by_set.iter_mut().for_each(|rows| rows.sort_by_key(|row| Reverse((row.objects, row.retained_bytes))));
    by_set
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
                prop_assert_eq!(rows(&graph, &owners, sets, 1)[0][0].retained_bytes, retention.bytes[node as usize]);
            }
        }
    }
}
