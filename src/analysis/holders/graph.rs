//! A reel's reference graph in memory.

use std::ops::Range;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::reel::wire::bytes::{Decoded, Malformed};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::graph::{self as wire, Record, References, Scope, UNNAMED, Via};
use crate::reel::wire::kinds::{KindRecord, Role, Type};
use crate::replay::Reel;

/// An object's number in the graph.
pub type Node = u32;
/// The node whose references are the roots.
pub const ROOT: Node = 0;
pub const NO_NODE: Node = Node::MAX;

/// The name of the roots that stand in for those that a dump lacks.
pub const UNKNOWN_ROOT: &str = "unknown";
/// The VM's name for the words on the running thread's machine stack.
pub const STACK_ROOT: &str = "machine_context";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub via: Via,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub to: Node,
    /// An index into [`Graph::names`], or [`UNNAMED`].
    pub name: u32,
}

#[derive(Debug, Clone)]
pub struct Kind {
    pub ty: Type,
    pub role: Role,
    /// As the report spells it.
    pub class: String,
}

#[derive(Debug, Default)]
pub struct Graph {
    pub scope: Scope,
    /// Each once. The first stands for [`UNNAMED`].
    pub names: Vec<Name>,
    /// The first is that of [`ROOT`].
    pub kinds: Vec<Kind>,
    /// For each node, an index into `kinds`.
    pub node_kinds: Vec<u32>,
    /// For each node, its bytes.
    pub sizes: Vec<u64>,
    pub titles: FxHashMap<Node, u32>,
    pub aliases: FxHashMap<Node, Vec<Edge>>,
    nodes: FxHashMap<u64, Node>,
    roots: Vec<Edge>,
    /// Where each node's edges end.
    ends: Vec<usize>,
    edges: Vec<Edge>,
}

impl Graph {
    /// The reel's last whole graph, if it has one.
    pub fn read(reel: &Reel) -> Result<Option<Graph>> {
        let (mut open, mut whole) = (None, None);
        reel.each_chunk(Tag::GRAPH, |payload| {
            for record in Record::decode_all(payload) {
                match (record?, &mut open) {
                    (Record::Begin(scope), _) => open = Some(Builder::new(scope)),
                    (Record::End, open) => whole = open.take().or(whole.take()),
                    (record, Some(builder)) => builder.add(record)?,
                    // The segment with this graph's start has been deleted.
                    (_, None) => {}
                }
            }
            Ok(())
        })
        .with_context(|| format!("the reference graph of reel {} cannot be read", reel.id))?;
        Ok(whole.map(Builder::finish))
    }

    /// All nodes but [`ROOT`].
    pub fn objects(&self) -> Range<Node> {
        1..self.sizes.len() as Node
    }

    /// The object that the reel's pages have at `address`.
    pub fn node_at(&self, address: u64) -> Option<Node> {
        self.nodes.get(&(address / self.scope.scale.max(1))).copied()
    }

    #[inline]
    pub fn edges(&self, node: Node) -> &[Edge] {
        match node as usize {
            0 => &self.roots,
            node => &self.edges[self.ends[node - 1]..self.ends[node]],
        }
    }

    #[inline]
    pub fn kind(&self, node: Node) -> &Kind {
        &self.kinds[self.node_kinds[node as usize] as usize]
    }

    pub fn title(&self, node: Node) -> Option<&Name> {
        self.titles.get(&node).map(|&name| &self.names[name as usize])
    }

    /// For each class that has objects, their bytes as `ObjectSpace.memsize_of` counts them.
    pub fn bytes_by_class(&self) -> FxHashMap<&str, u64> {
        let mut by_kind = vec![None; self.kinds.len()];
        self.objects().for_each(|node| {
            *by_kind[self.node_kinds[node as usize] as usize].get_or_insert(0) += self.sizes[node as usize]
        });
        let mut by_class = FxHashMap::default();
        self.kinds
            .iter()
            .zip(by_kind)
            .filter_map(|(kind, bytes)| Some((kind, bytes?)))
            .for_each(|(kind, bytes)| *by_class.entry(&*kind.class).or_default() += bytes);
        by_class
    }

    /// A class with objects whose name is `name` but for its case or the modules around it.
    pub fn similar_class(&self, name: &str) -> Option<&str> {
        let last = |name: &str| name.rsplit("::").next().unwrap_or(name).to_lowercase();
        self.bytes_by_class().into_keys().filter(|class| last(class) == last(name)).min()
    }

    /// Keeps a doubtful root only if no other root leads to its object. Two kinds are doubtful:
    /// - the words on the machine stack, which are often stale;
    /// - the roots made up for a dump that lacks its own: first each object that nothing refers to, then
    ///   one object of each cycle that is still unreached.
    fn prune_doubtful_roots(&mut self) {
        let on_stack = |edge: &mut Edge| self.names[edge.name as usize].text == STACK_ROOT;
        let mut doubtful: Vec<Edge> = self.roots.extract_if(.., on_stack).collect();
        let mut reached = vec![false; self.sizes.len()];
        self.reach(ROOT, &mut reached);
        if !self.scope.whole {
            let name = self.names.len() as u32;
            self.names.push(Name { via: Via::Root, text: UNKNOWN_ROOT.into() });
            let mut referred = vec![false; self.sizes.len()];
            self.edges.iter().for_each(|edge| referred[edge.to as usize] = true);
            let orphans = self.objects().filter(|&node| !referred[node as usize]).chain(self.objects());
            doubtful.extend(orphans.map(|to| Edge { to, name }));
        }
        for root in doubtful {
            if !reached[root.to as usize] {
                self.roots.push(root);
                self.reach(root.to, &mut reached);
            }
        }
    }

    fn reach(&self, start: Node, reached: &mut [bool]) {
        reached[start as usize] = true;
        let mut pending = vec![start];
        while let Some(node) = pending.pop() {
            let targets = self.edges(node).iter().map(|edge| edge.to);
            pending.extend(targets.filter(|&to| !std::mem::replace(&mut reached[to as usize], true)));
        }
    }
}

/// Gathers a graph's records, which name objects by address.
pub struct Builder {
    graph: Graph,
    /// From the ids in the file to indices into the graph's names.
    name_ids: Vec<u32>,
    /// The graph's names after the first, which is [`UNNAMED`].
    known_names: IndexSet<Name, FxBuildHasher>,
    addresses: Vec<u64>,
    /// The address that each of the graph's edges leads to.
    targets: Vec<u64>,
    aliases: Vec<Alias>,
    titles: Vec<(u64, u32)>,
}

/// A name for the reference between two addresses.
struct Alias {
    from: u64,
    name: u32,
    to: u64,
}

/// No object is larger, and no sum of this many bytes for each node overflows.
const MAX_SIZE: u64 = 1 << 36;

impl Builder {
    pub fn new(scope: Scope) -> Builder {
        let graph = Graph {
            scope,
            names: vec![Name { via: Via::Root, text: String::new() }],
            kinds: vec![Kind { ty: Type::NONE, role: Role::Internal, class: String::new() }],
            node_kinds: vec![0],
            sizes: vec![0],
            ends: vec![0],
            ..Graph::default()
        };
        let (known_names, targets, aliases, titles) = Default::default();
        Builder { graph, name_ids: vec![UNNAMED], known_names, addresses: vec![wire::ROOT], targets, aliases, titles }
    }

    pub fn add(&mut self, record: Record) -> Decoded<()> {
        let graph = &mut self.graph;
        match record {
            Record::Name(via, text) => {
                self.name_ids.push(self.known_names.insert_full(Name { via, text }).0 as u32 + 1)
            }
            Record::Kind(kind @ KindRecord { ty, role, .. }) => {
                graph.kinds.push(Kind { ty, role, class: kind.class_name() })
            }
            Record::Object { kind, size, references } => {
                if kind as usize + 1 >= graph.kinds.len() {
                    return Err(Malformed("an object is of no known class"));
                }
                graph.node_kinds.push(kind + 1);
                graph.sizes.push(size.min(MAX_SIZE));
                graph.ends.push(0);
                self.addresses.push(references.targets.source);
                self.refer(references)?;
            }
            Record::More(references) => self.refer(references)?,
            Record::Alias { from, name, to } => self.aliases.push(Alias { from, name: self.name(name)?, to }),
            Record::Title { address, name } => self.titles.push((address, self.name(name)?)),
            Record::Begin(_) | Record::End => {}
        }
        Ok(())
    }

    #[inline]
    fn name(&self, id: u32) -> Decoded<u32> {
        self.name_ids.get(id as usize).copied().ok_or(Malformed("a name is used that is not defined"))
    }

    #[inline]
    fn refer(&mut self, references: References) -> Decoded<()> {
        for (target, name) in references.iter() {
            self.graph.edges.push(Edge { to: NO_NODE, name: self.name(name)? });
            self.targets.push(target);
        }
        *self.graph.ends.last_mut().expect("the root comes first") = self.targets.len();
        Ok(())
    }

    /// Leaves out the references to addresses that hold no object.
    pub fn finish(self) -> Graph {
        let mut graph = self.graph;
        graph.names.extend(self.known_names);
        graph.nodes = self.addresses.into_iter().zip(0..).skip(1).collect();
        let nodes = &graph.nodes;
        let resolve = |(edge, target): (&mut Edge, u64)| edge.to = nodes.get(&target).copied().unwrap_or(NO_NODE);
        graph.edges.par_iter_mut().zip(self.targets).for_each(resolve);
        let (mut read, mut kept) = (0, 0);
        for end in &mut graph.ends {
            for at in std::mem::replace(&mut read, *end)..*end {
                graph.edges[kept] = graph.edges[at];
                kept += usize::from(graph.edges[at].to != NO_NODE);
            }
            *end = kept;
        }
        graph.edges.truncate(kept);
        graph.roots = graph.edges[..graph.ends[0]].to_vec();

        for Alias { from, name, to } in self.aliases {
            let from = if from == wire::ROOT { Some(&ROOT) } else { nodes.get(&from) };
            if let (Some(&from), Some(&to)) = (from, nodes.get(&to)) {
                graph.aliases.entry(from).or_default().push(Edge { to, name });
            }
        }
        graph.titles = self.titles.iter().filter_map(|(address, name)| Some((*nodes.get(address)?, *name))).collect();
        graph.prune_doubtful_roots();
        graph
    }
}
