//! Who holds what: paths from the roots, and the bytes that objects retain.

mod addresses;
mod dominators;
mod graph;
mod numbered;
mod owners;
mod paths;
mod reader;
mod routes;
pub(super) mod sets;
#[cfg(test)]
mod test_graph;
mod tree;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use self::dominators::Retention;
pub use self::graph::Graph;
pub(super) use self::graph::{NO_NODE, Node, ROOT};
pub(super) use self::owners::{Hold, Owners, PathRole};
pub use self::routes::Row;
use self::routes::{Group, Routes, UNREACHED};
pub use self::tree::PathTree;
use super::Amount;
use crate::reel::wire::kinds::Role;

/// An object only wraps another if that one retains this many tenths of its bytes. It rejects a chain of
/// rows that all stand for the same memory.
const WRAPPED_TENTHS: u64 = 9;

/// The rows of some objects, as far as they are listed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// Those in no listed row.
    pub other_objects: u64,
    pub other_paths: u64,
}

impl Listing {
    pub fn of(rows: &[Row], limit: usize) -> Listing {
        let (listed, others) = rows.split_at(rows.len().min(limit));
        let other_objects = others.iter().map(|row| row.objects).sum();
        Listing { rows: listed.to_vec(), other_objects, other_paths: others.len() as u64 }
    }
}

pub struct Holders<'a> {
    graph: &'a Graph,
    owners: Owners,
    retention: Retention,
}

impl<'a> Holders<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let (owners, retention) = rayon::join(|| Owners::of(graph), || Retention::of(graph));
        Holders { graph, owners, retention }
    }

    /// The objects that a root leads to.
    pub fn held(&self) -> Amount {
        Amount { objects: self.reached().count() as u64, bytes: self.retention.bytes[ROOT as usize] }
    }

    /// The ways in which the instances of `class` are held, those that retain the most first.
    pub fn of_class(&self, class: &str, limit: usize) -> Listing {
        let fits: Vec<bool> = self.graph.kinds.iter().map(|kind| kind.class == class).collect();
        let instances = self.graph.objects().filter(|&node| fits[self.graph.node_kinds[node as usize] as usize]);
        let (routes, mut groups) = self.groups(instances);
        groups.sort_by_key(|group| (group.path == UNREACHED, Reverse((group.bytes, group.objects))));
        Listing::of(&groups.iter().map(|group| routes.row(group)).collect::<Vec<_>>(), limit)
    }

    /// The rows that retain the most bytes. The VM's own objects get no row. Nor does a wrapper, that is,
    /// one object nearly all of whose bytes are retained by one object that it holds.
    pub fn largest(&self, limit: usize) -> Vec<Row> {
        let (routes, mut groups) =
            self.groups(self.reached().filter(|&node| self.graph.kind(node).role != Role::Internal));
        groups.sort_by_key(|group| Reverse((group.bytes, group.objects)));
        // For each path, the largest row that is one step further.
        let mut further = FxHashMap::default();
        for group in &groups {
            further.entry(routes.paths.before(group.path)).or_insert((group.objects, group.bytes));
        }
        let wraps = |group: &Group, &(objects, bytes): &(u64, u64)| {
            (objects, group.objects) == (1, 1) && (group.bytes / 10 * WRAPPED_TENTHS..=group.bytes).contains(&bytes)
        };
        groups.retain(|group| !further.get(&group.path).is_some_and(|inner| wraps(group, inner)));
        groups.iter().take(limit).map(|group| routes.row(group)).collect()
    }

    fn reached(&self) -> impl Iterator<Item = Node> + Clone {
        self.graph.objects().filter(|&node| self.owners.owner(node) != NO_NODE)
    }

    fn groups(&self, nodes: impl Iterator<Item = Node> + Clone) -> (Routes<'_>, Vec<Group>) {
        let (mut routes, mut members) = (Routes::new(self.graph, &self.owners), Vec::<Vec<Node>>::new());
        let mut groups = routes.groups(nodes.map(|node| (0, node)), |node, group| {
            members.resize_with(members.len().max(group + 1), Vec::new);
            members[group].push(node);
        });
        groups.iter_mut().zip(members).for_each(|(group, mut nodes)| group.bytes = self.retention.total(&mut nodes));
        (routes, groups)
    }
}

#[cfg(test)]
mod tests {
    use super::routes::GARBAGE;
    use super::test_graph::TestGraph;
    use super::*;
    use crate::reel::wire::graph::Via;

    fn rows(heap: TestGraph, class: &str) -> Vec<(u64, u64, String)> {
        let graph = heap.graph();
        let rows = Holders::of(&graph).of_class(class, 100).rows;
        rows.into_iter().map(|row| (row.objects, row.retained_bytes, row.path.join(" → "))).collect()
    }

    #[test]
    fn a_named_path_wins_over_a_shorter_one_through_the_vm() {
        let mut heap = TestGraph::default();
        let cache = heap.held(0, "constcache");
        let registry = heap.named(0, Via::Global, "$registry", "Registry");
        let list = heap.named(registry, Via::Variable, "@all", "Array");
        let entry = heap.held(list, "Entry");
        heap.refer(cache, entry);
        heap.refer(0, entry);
        assert_eq!(rows(heap, "Entry"), [(1, 40, "$registry → Registry → @all → Array → Entry".into())]);
    }

    #[test]
    fn a_tree_is_one_row_and_its_bytes_count_once() {
        let mut heap = TestGraph::default();
        let mut level = vec![heap.named(0, Via::Global, "$tree", "Node")];
        for _ in 0..9 {
            let children = level.iter().flat_map(|&node| [(node, "@left"), (node, "@right")]);
            level = children.map(|(node, side)| heap.named(node, Via::Variable, side, "Node")).collect();
        }
        let rows = rows(heap, "Node");
        assert_eq!((rows.len(), rows[0].0, rows[0].1), (1, 1023, 1023 * 40), "{rows:?}");
    }

    #[test]
    fn arrays_fold_only_when_nested_deeply() {
        for (depth, path) in
            [(2, "$a → Array → Array → Leaf"), (100_000, "$a → Array → Array → Array → … → Array → Leaf")]
        {
            let mut heap = TestGraph::default();
            let outer = heap.named(0, Via::Global, "$a", "Array");
            let inner = (1..depth).fold(outer, |array, _| heap.held(array, "Array"));
            heap.held(inner, "Leaf");
            assert_eq!(rows(heap, "Leaf"), [(1, 40, path.into())]);
        }
    }

    #[test]
    fn garbage_is_listed_last_and_holds_nothing() {
        let mut heap = TestGraph::default();
        let kept = heap.named(0, Via::Global, "$kept", "Box");
        let inside = heap.held(kept, "String");
        let dead = heap.sized("Box", 4000);
        heap.refer(dead, inside);
        assert_eq!(rows(heap, "Box"), [(1, 80, "$kept → Box".into()), (1, 4000, format!("{GARBAGE} → Box"))]);
    }

    #[test]
    fn an_array_of_more_references_than_a_record_takes_keeps_them_all() {
        let mut heap = TestGraph::default();
        let list = heap.named(0, Via::Global, "$list", "Array");
        for _ in 0..200_000 {
            heap.held(list, "Item");
        }
        assert_eq!(rows(heap, "Item"), [(200_000, 8_000_000, "$list → Array → Item".into())]);
    }
}
