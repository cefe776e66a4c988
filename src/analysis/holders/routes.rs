//! Groups objects by the path through their owners, and puts each group in words.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::graph::{Graph, NO_NODE, Node, ROOT};
use super::owners::{Owners, PathRole};
use super::paths::{CAPTURED, PathId, Paths};
use crate::reel::wire::graph::UNNAMED;

/// The path of an object that no root leads to.
pub const UNREACHED: PathId = NO_NODE;
/// The first word of that path.
pub const GARBAGE: &str = "(garbage: no root leads to it)";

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

/// A row before it is put in words.
pub struct Group {
    /// Which of the caller's sets it is part of.
    pub set: u32,
    /// The path that most of its objects have.
    pub path: PathId,
    sample: Node,
    pub objects: u64,
    /// The caller's to fill in.
    pub bytes: u64,
}

/// It works out the paths of only those objects that it is asked about.
pub struct Routes<'a> {
    graph: &'a Graph,
    owners: &'a Owners,
    pub paths: Paths,
    node_paths: Vec<PathId>,
    pending: Vec<Node>,
}

impl<'a> Routes<'a> {
    pub fn new(graph: &'a Graph, owners: &'a Owners) -> Self {
        let mut node_paths = vec![Owners::UNSET; graph.nodes()];
        node_paths[ROOT as usize] = Paths::EMPTY;
        Routes { graph, owners, paths: Paths::new(graph), node_paths, pending: Vec::new() }
    }

    #[inline]
    pub fn path(&mut self, node: Node) -> PathId {
        let Routes { graph, owners, paths, node_paths, pending } = self;
        owners.inherit_at(node, node_paths, pending, &mut |node, path| match owners.name(node) {
            UNNAMED if is_left_out(owners.role(graph, node)) => path,
            UNNAMED if owners.role(graph, owners.owner(node)) == PathRole::Locals => {
                paths.extend(graph, path, CAPTURED, node)
            }
            name => paths.extend(graph, path, name, node),
        })
    }

    /// Groups each set's objects by their path; all the links of one list or tree go in one group. `joins` is told
    /// each object's group. The order depends on the graph alone.
    pub fn groups(
        &mut self,
        members: impl Iterator<Item = (u32, Node)> + Clone,
        mut joins: impl FnMut(Node, usize),
    ) -> Vec<Group> {
        // Where a list begins is known only once all of its links have their paths.
        let mut counts = IndexMap::<(u32, PathId), (u64, Node), FxBuildHasher>::default();
        for (set, node) in members.clone() {
            counts.entry((set, self.path(node))).or_insert((0, node)).0 += 1;
        }
        let mut groups = IndexMap::<_, (u64, Group), FxBuildHasher>::default();
        let mut places = FxHashMap::default();
        for ((set, path), (objects, sample)) in counts {
            let entry = groups.entry((set, if path == UNREACHED { path } else { self.paths.head(path) }));
            places.insert((set, path), entry.index());
            let (most, group) = entry.or_insert((0, Group { set, path, sample, objects: 0, bytes: 0 }));
            (*most, group.path) = (*most, group.path).max((objects, path));
            group.objects += objects;
        }
        members.for_each(|(set, node)| joins(node, places[&(set, self.node_paths[node as usize])]));
        groups.into_values().map(|(_, group)| group).collect()
    }

    pub fn row(&self, group: &Group) -> Row {
        let class = self.graph.kind(group.sample).class.clone();
        let mut path = match group.path {
            UNREACHED => vec![GARBAGE.into(), class.clone()],
            path => self.paths.words(self.graph, path),
        };
        if group.path == Paths::EMPTY
            || is_left_out(self.owners.role(self.graph, group.sample)) && path.last() != Some(&class)
        {
            path.push(class.clone());
        }
        Row { class, objects: group.objects, retained_bytes: group.bytes, path }
    }
}

/// Whether paths leave such an object out, so that it has the same path as its holder.
pub fn is_left_out(role: PathRole) -> bool {
    matches!(role, PathRole::Storage | PathRole::Locals)
}
