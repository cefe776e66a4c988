//! A reference graph in memory. It is compact, so that judging a heap takes less memory than the heap did.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::addresses::Addresses;
pub use super::addresses::Node;
use crate::reel::wire::graph::{Scope, UNNAMED, Via};
use crate::reel::wire::kinds::{Role, Type};

/// The node whose references are the roots.
pub const ROOT: Node = 0;
pub const NO_NODE: Node = Node::MAX;

/// The name of the roots that stand in for those that a dump lacks.
pub const UNKNOWN_ROOT: &str = "unknown";
/// The VM's name for the words on the running thread's machine stack.
pub const STACK_ROOT: &str = "machine_context";

/// In the word of an edge: the next word is its name.
const NAMED: u32 = 1 << 31;
/// In the word of an edge: it is its node's last.
const LAST: u32 = 1 << 30;
pub(super) const MOST_NODES: usize = LAST as usize;
pub(super) const NO_EDGES: u32 = u32::MAX;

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
    pub titles: FxHashMap<Node, u32>,
    pub aliases: FxHashMap<Node, Vec<Edge>>,
    pub(super) addresses: Addresses,
    /// For each node, its bytes; the largest number stands for one in `huge`.
    pub(super) sizes: Vec<u32>,
    pub(super) huge: FxHashMap<Node, u64>,
    /// For each node, where its edges begin in `words`, or [`NO_EDGES`].
    pub(super) starts: Vec<u32>,
    pub(super) words: Vec<u32>,
    /// Where the edge that was added last is in `words`.
    pub(super) last_edge: usize,
}

/// The edges of one node.
#[derive(Clone)]
pub struct Edges<'a>(&'a [u32]);

impl Iterator for Edges<'_> {
    type Item = Edge;

    #[inline]
    fn next(&mut self) -> Option<Edge> {
        let &word = self.0.first()?;
        let (name, length) = if word & NAMED != 0 { (self.0[1], 2) } else { (UNNAMED, 1) };
        self.0 = if word & LAST != 0 { &[] } else { &self.0[length..] };
        Some(Edge { to: word & (LAST - 1), name })
    }
}

impl Graph {
    /// How many nodes there are, with [`ROOT`].
    pub fn nodes(&self) -> usize {
        self.sizes.len()
    }

    /// All nodes but [`ROOT`].
    pub fn objects(&self) -> Range<Node> {
        1..self.nodes() as Node
    }

    /// The object that the reel's pages have at `address`.
    #[inline]
    pub fn node_at(&self, address: u64) -> Option<Node> {
        self.addresses.node(address / self.scope.scale.max(1))
    }

    /// Without those from an instance to a class or module that has its constant, which holds it in any case.
    #[inline]
    pub fn edges(&self, node: Node) -> Edges<'_> {
        Edges(self.words.get(self.starts[node as usize] as usize..).unwrap_or_default())
    }

    /// A node's edges must be added without another's in between.
    #[inline]
    pub(super) fn add_edge(&mut self, from: Node, Edge { to, name }: Edge) {
        match &mut self.starts[from as usize] {
            start @ &mut NO_EDGES => *start = self.words.len() as u32,
            _ => self.words[self.last_edge] &= !LAST,
        }
        self.last_edge = self.words.len();
        match name {
            UNNAMED => self.words.push(to | LAST),
            name => self.words.extend([to | LAST | NAMED, name]),
        }
    }

    /// As `ObjectSpace.memsize_of` counts it.
    #[inline]
    pub fn size(&self, node: Node) -> u64 {
        match self.sizes[node as usize] {
            u32::MAX => self.huge[&node],
            size => size.into(),
        }
    }

    #[inline]
    pub fn kind(&self, node: Node) -> &Kind {
        &self.kinds[self.node_kinds[node as usize] as usize]
    }

    #[inline]
    pub fn is_module(&self, node: Node) -> bool {
        matches!(self.kind(node).ty, Type::CLASS | Type::MODULE)
    }

    /// The node of the class `Object`; a damaged graph may have several.
    pub(super) fn top_modules(&self) -> Vec<Node> {
        let is_object = |title: &Name| (title.via, &*title.text) == (Via::Module, "Object");
        self.titles.keys().copied().filter(|&node| self.title(node).is_some_and(is_object)).collect()
    }

    pub fn is_titled(&self, node: Node, via: Via) -> bool {
        self.title(node).is_some_and(|title| title.via == via)
    }

    pub fn title(&self, node: Node) -> Option<&Name> {
        self.titles.get(&node).map(|&name| &self.names[name as usize])
    }

    /// For each class that has objects, their bytes as `ObjectSpace.memsize_of` counts them.
    pub fn bytes_by_class(&self) -> FxHashMap<&str, u64> {
        let mut by_kind = vec![None; self.kinds.len()];
        self.objects()
            .for_each(|node| *by_kind[self.node_kinds[node as usize] as usize].get_or_insert(0) += self.size(node));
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
}
