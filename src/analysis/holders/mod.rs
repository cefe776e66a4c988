//! Who holds what: paths from the roots, and the bytes that objects retain.

mod dominators;
mod graph;
mod paths;
mod routes;
#[cfg(test)]
mod test_graph;

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use self::dominators::Retention;
pub use self::graph::Graph;
use self::graph::{Node, ROOT};
use self::paths::{PathId, Paths};
use self::routes::{Routes, UNREACHED};
use super::Amount;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::kinds::Role;
use crate::replay::{Birth, ClassId, Kind, Moment, Reel, Set};

/// The first word of the path of objects that nothing holds.
pub const GARBAGE: &str = "(garbage: no root leads to it)";

/// An object only wraps another if that one retains this many tenths of its bytes. It rejects a chain of
/// rows that all stand for the same memory.
const WRAPPED_TENTHS: u64 = 9;

/// Objects of one class that are held the same way.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    pub class: String,
    pub objects: u64,
    /// Their own bytes and those of the objects that only one of them keeps alive.
    pub retained_bytes: u64,
    /// Root first.
    pub path: Vec<String>,
}

/// The rows of some objects, as far as they are listed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// Those in no listed row.
    pub other_objects: u64,
    pub other_paths: u64,
}

/// Some of the objects of one class, told from the others by when they were born. A leak is one.
pub trait Cohort {
    fn class(&self) -> ClassId;
    /// Whether an object of the class with this birth belongs to it.
    fn includes(&self, birth: Birth) -> bool;
}

/// A row before it is put in words.
struct Group {
    /// The path that most of its objects have.
    path: PathId,
    sample: Node,
    objects: u64,
    bytes: u64,
}

pub struct Holders<'a> {
    graph: &'a Graph,
    routes: Routes,
    retention: Retention,
}

impl<'a> Holders<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let (routes, retention) = rayon::join(|| Routes::of(graph), || Retention::of(graph));
        Holders { graph, routes, retention }
    }

    /// The objects that a root leads to.
    pub fn held(&self) -> Amount {
        Amount { objects: self.reached().count() as u64, bytes: self.retention.bytes[ROOT as usize] }
    }

    /// The ways in which the instances of `class` are held, those that retain the most first.
    pub fn of_class(&self, class: &str, limit: usize) -> Listing {
        let fits: Vec<bool> = self.graph.kinds.iter().map(|kind| kind.class == class).collect();
        let instances = self.graph.objects().filter(|&node| fits[self.graph.node_kinds[node as usize] as usize]);
        let mut groups = self.groups(instances);
        groups.sort_by_key(|group| (group.path == UNREACHED, Reverse((group.bytes, group.objects))));
        self.list(&groups, limit)
    }

    /// For each cohort, the ways in which its objects are held, the most common first.
    pub fn of_cohorts(&self, reel: &Reel, cohorts: &[impl Cohort], limit: usize) -> Result<Vec<Listing>> {
        let mut members = vec![Vec::new(); cohorts.len()];
        let cohort_of = |kind: &Kind| cohorts.iter().position(|cohort| cohort.class() == kind.class);
        let cohort_of: Vec<Option<usize>> = reel.kinds.kinds.iter().map(cohort_of).collect();
        // Addresses match the graph only at the end of its own cycle: after that the program may have reused them.
        let is_swept = |moment: &Moment| moment.cycle >= self.graph.scope.cycle && moment.kind > EventKind::EndMark;
        let moment = reel.moments.iter().position(is_swept);
        let mut player = reel.play();
        while !cohorts.is_empty()
            && let Some(heap) = player.advance()?
        {
            if Some(heap.index) == moment {
                for slot in heap.pages().flat_map(|page| page.slots_in(Set::Objects)) {
                    if let Some(cohort) =
                        cohort_of[slot.kind().0 as usize].filter(|&cohort| cohorts[cohort].includes(slot.birth()))
                    {
                        members[cohort].extend(self.graph.node_at(slot.address()));
                    }
                }
                break;
            }
        }
        let listing = |members: Vec<Node>| {
            let mut groups = self.groups(members.into_iter());
            groups.sort_by_key(|group| Reverse((group.objects, group.bytes)));
            self.list(&groups, limit)
        };
        Ok(members.into_iter().map(listing).collect())
    }

    /// The rows that retain the most bytes. The VM's own objects get no row. Nor does a wrapper, that is,
    /// one object nearly all of whose bytes are retained by one object that it holds.
    pub fn largest(&self, limit: usize) -> Vec<Row> {
        let mut groups = self.groups(self.reached().filter(|&node| self.graph.kind(node).role != Role::Internal));
        groups.sort_by_key(|group| Reverse((group.bytes, group.objects)));
        // For each path, the largest row that is one step further.
        let mut further = FxHashMap::default();
        for group in &groups {
            further.entry(self.routes.paths.before(group.path)).or_insert((group.objects, group.bytes));
        }
        let wraps = |group: &Group, &(objects, bytes): &(u64, u64)| {
            (objects, group.objects) == (1, 1) && (group.bytes / 10 * WRAPPED_TENTHS..=group.bytes).contains(&bytes)
        };
        groups.retain(|group| !further.get(&group.path).is_some_and(|inner| wraps(group, inner)));
        self.list(&groups, limit).rows
    }

    fn reached(&self) -> impl Iterator<Item = Node> {
        self.graph.objects().filter(|&node| self.routes.node_paths[node as usize] != UNREACHED)
    }

    /// Groups objects by their path; all the links of one list or tree go in one group. The order depends on
    /// the graph alone.
    fn groups(&self, nodes: impl Iterator<Item = Node>) -> Vec<Group> {
        let paths = &self.routes.paths;
        let mut heads = vec![None; paths.count()];
        let mut members = FxHashMap::<PathId, Vec<Node>>::default();
        let mut counts = FxHashMap::<PathId, u64>::default();
        for node in nodes {
            let path = self.routes.node_paths[node as usize];
            let head =
                heads.get_mut(path as usize).map_or(UNREACHED, |head| *head.get_or_insert_with(|| paths.head(path)));
            members.entry(head).or_default().push(node);
            *counts.entry(path).or_default() += 1;
        }
        let mut usual = FxHashMap::<PathId, (u64, PathId)>::default();
        for (path, count) in counts {
            let most = usual.entry(heads.get(path as usize).copied().flatten().unwrap_or(UNREACHED)).or_default();
            *most = (*most).max((count, path));
        }
        let group = |(head, mut nodes): (PathId, Vec<Node>)| Group {
            path: usual[&head].1,
            sample: nodes[0],
            objects: nodes.len() as u64,
            bytes: self.retention.total(&mut nodes),
        };
        let mut groups: Vec<Group> = members.into_iter().map(group).collect();
        groups.sort_unstable_by_key(|group| group.path);
        groups
    }

    fn list(&self, groups: &[Group], limit: usize) -> Listing {
        let (listed, others) = groups.split_at(groups.len().min(limit));
        let row = |group: &Group| {
            let class = self.graph.kind(group.sample).class.clone();
            let mut path = match group.path {
                UNREACHED => vec![GARBAGE.into(), class.clone()],
                path => self.routes.paths.words(self.graph, path),
            };
            if group.path == Paths::EMPTY
                || self.routes.is_left_out(self.graph, group.sample) && path.last() != Some(&class)
            {
                path.push(class.clone());
            }
            Row { class, objects: group.objects, retained_bytes: group.bytes, path }
        };
        Listing {
            rows: listed.iter().map(row).collect(),
            other_objects: others.iter().map(|group| group.objects).sum(),
            other_paths: others.len() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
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
