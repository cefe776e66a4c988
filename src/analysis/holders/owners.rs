//! Gives each object one owner: its holder on the way from a root that tells a Ruby programmer the most.
//!
//! The search is breadth first, and starts from the names that a program can spell: globals,
//! constants and threads. It takes a step through the VM's internals only when no plain step is left.

use std::collections::VecDeque;

use super::graph::{Edge, Graph, NO_NODE, Node, ROOT, STACK_ROOT, UNKNOWN_ROOT};
use crate::reel::wire::graph::{UNNAMED, Via};
use crate::reel::wire::kinds::{Role, Type};

/// How a kind of object takes part in paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathRole {
    Plain,
    Module,
    /// A thread or a fiber, whose stack refers to whatever it is working on.
    Stack,
    /// The hidden storage of its holder. Paths leave it out.
    Storage,
    /// The local variables of a block. Paths leave it out.
    Locals,
    Internal,
}

/// What sort of thing keeps an object alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// A constant, a global, a thread-local, an exit handler or the like.
    Program,
    /// A variable of code that is running.
    LocalVariable,
    /// One of the VM's own tables, or compiled code.
    Vm,
}

pub struct Owners {
    /// For each node; [`NO_NODE`] if no root leads to it.
    owners: Vec<Node>,
    /// For each node, the name under which its owner has it.
    names: Vec<u32>,
    /// By kind.
    roles: Vec<PathRole>,
}

impl Owners {
    pub fn of(graph: &Graph) -> Owners {
        let roles = graph.kinds.iter().map(|kind| match (kind.role, kind.ty, kind.class.as_str()) {
            (Role::Internal, Type::ARRAY | Type::HASH | Type::STRING, _) | (_, _, "(internal fields)") => {
                PathRole::Storage
            }
            (_, _, "(internal env)") => PathRole::Locals,
            (Role::Internal, ..) | (_, _, "RubyVM" | "RubyVM::InstructionSequence") => PathRole::Internal,
            (_, Type::CLASS | Type::MODULE, _) => PathRole::Module,
            (_, _, "Thread" | "Fiber") => PathRole::Stack,
            _ => PathRole::Plain,
        });
        let nodes = graph.nodes();
        let found = Owners { owners: vec![NO_NODE; nodes], names: vec![UNNAMED; nodes], roles: roles.collect() };
        let mut search = Search { graph, found, queue: VecDeque::new(), delayed: Default::default() };
        search.run();
        search.found
    }

    /// [`NO_NODE`] if no root leads to it.
    #[inline]
    pub fn owner(&self, node: Node) -> Node {
        self.owners[node as usize]
    }

    #[inline]
    pub fn name(&self, node: Node) -> u32 {
        self.names[node as usize]
    }

    #[inline]
    pub fn role(&self, graph: &Graph, node: Node) -> PathRole {
        self.roles[graph.node_kinds[node as usize] as usize]
    }

    /// The new owner must not lie below the node.
    pub fn give(&mut self, node: Node, owner: Node) {
        (self.owners[node as usize], self.names[node as usize]) = (owner, UNNAMED);
    }

    /// A node that a root leads to, its owner, and so on, without [`ROOT`].
    pub fn lineage(&self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), |&node| Some(self.owner(node))).take_while(|&node| node != ROOT)
    }

    /// A value for each node, made by `step` from the node and its owner's value. What no root leads to has
    /// [`NO_NODE`], which is also the only value above `u32::MAX - 2` that `step` may give.
    pub fn inherit(&self, root: u32, mut step: impl FnMut(Node, u32) -> u32) -> Vec<u32> {
        let mut values = vec![Self::UNSET; self.owners.len()];
        values[ROOT as usize] = root;
        let mut pending = Vec::new();
        for node in 1..self.owners.len() as Node {
            self.inherit_at(node, &mut values, &mut pending, &mut step);
        }
        values
    }

    pub(super) const UNSET: u32 = u32::MAX - 1;

    /// As [`Owners::inherit`], for one node and those above it whose values are [`Owners::UNSET`].
    #[inline]
    pub(super) fn inherit_at(
        &self,
        node: Node,
        values: &mut [u32],
        pending: &mut Vec<Node>,
        step: &mut impl FnMut(Node, u32) -> u32,
    ) -> u32 {
        if self.owner(node) == NO_NODE {
            values[node as usize] = NO_NODE;
        }
        pending.extend(self.lineage(node).take_while(|&above| values[above as usize] == Self::UNSET));
        while let Some(next) = pending.pop() {
            values[next as usize] = step(next, values[self.owner(next) as usize]);
        }
        values[node as usize]
    }

    /// For a node that a root leads to.
    pub fn hold(&self, graph: &Graph, node: Node) -> Hold {
        let step = |node: Node| {
            let (owner, name) = (self.owner(node), &graph.names[self.name(node) as usize]);
            match (self.role(graph, owner), name.via, name.text.as_str()) {
                (_, Via::Local, _) | (_, Via::Root, STACK_ROOT) if owner == ROOT => Some(Hold::LocalVariable),
                (_, Via::Root, "" | "end_proc" | "finalizers" | "global_tbl" | "global_list" | UNKNOWN_ROOT)
                    if owner == ROOT =>
                {
                    None
                }
                (_, Via::Root, _) if owner == ROOT => Some(Hold::Vm),
                _ if self.name(node) != UNNAMED => None,
                (PathRole::Stack, ..) => Some(Hold::LocalVariable),
                (PathRole::Internal, ..) => Some(Hold::Vm),
                _ => None,
            }
        };
        self.lineage(node).find_map(step).unwrap_or(Hold::Program)
    }
}

struct Search<'a> {
    graph: &'a Graph,
    found: Owners,
    queue: VecDeque<Node>,
    /// The steps that wait for the next round, and for the one after it.
    delayed: [Vec<(Node, Edge)>; 2],
}

impl Search<'_> {
    fn run(&mut self) {
        let graph = self.graph;
        self.found.owners[ROOT as usize] = ROOT;
        self.start_from_modules();
        let mut threads: Vec<Node> =
            graph.titles.keys().copied().filter(|&node| graph.is_titled(node, Via::Thread)).collect();
        threads.sort_unstable();
        threads.into_iter().for_each(|to| self.take(ROOT, Edge { to, name: UNNAMED }));
        self.queue.push_front(ROOT);
        self.drain();
        graph.edges(ROOT).for_each(|edge| self.take(ROOT, edge));
        self.drain();
    }

    fn drain(&mut self) {
        while !self.queue.is_empty() || self.delayed.iter().any(|steps| !steps.is_empty()) {
            while let Some(node) = self.queue.pop_front() {
                self.expand(node);
            }
            std::mem::take(&mut self.delayed[0]).into_iter().for_each(|(from, edge)| self.take(from, edge));
            self.delayed.rotate_left(1);
        }
    }

    /// A class or module that `Object`'s constants lead to needs no path but its name.
    fn start_from_modules(&mut self) {
        let graph = self.graph;
        let mut pending = graph.top_modules();
        while let Some(module) = pending.pop() {
            if self.found.owner(module) == NO_NODE {
                self.take(ROOT, Edge { to: module, name: UNNAMED });
                let constants = graph.edges(module).filter(|edge| edge.name == UNNAMED);
                pending.extend(constants.map(|edge| edge.to).filter(|&to| graph.is_titled(to, Via::Module)));
            }
        }
    }

    fn expand(&mut self, from: Node) {
        let graph = self.graph;
        graph.aliases.get(&from).into_iter().flatten().for_each(|&alias| self.take(from, alias));
        for edge in graph.edges(from) {
            if self.found.owner(edge.to) == NO_NODE {
                match self.delay(from, edge) {
                    Some(0) => self.take(from, edge),
                    Some(rounds) => self.delayed[rounds - 1].push((from, edge)),
                    None => {}
                }
            }
        }
    }

    /// For how many rounds of the search a step is put off, so that a more telling path can reach its object
    /// first. `None` puts it off until no other step is left.
    #[inline]
    fn delay(&self, from: Node, edge: Edge) -> Option<usize> {
        let to = self.found.role(self.graph, edge.to);
        if from == ROOT {
            return match self.graph.names[edge.name as usize].text.as_str() {
                // A stack's words may be stale, and an orphan may be garbage.
                STACK_ROOT | UNKNOWN_ROOT => None,
                // `$LOAD_PATH` refers to the whole VM.
                "global_tbl" => Some(if to == PathRole::Internal { 2 } else { 0 }),
                _ => Some(1),
            };
        }
        Some(match (self.found.role(self.graph, from), to) {
            _ if edge.name != UNNAMED => 0,
            (_, PathRole::Internal) => 2,
            (PathRole::Stack, _) | (_, PathRole::Module) => 1,
            _ => 0,
        })
    }

    #[inline]
    fn take(&mut self, from: Node, Edge { to, name }: Edge) {
        if self.found.owner(to) != NO_NODE {
            return;
        }
        self.found.owners[to as usize] = from;
        // Pages of names that are never written take no memory.
        if name != UNNAMED {
            self.found.names[to as usize] = name;
        }
        if self.graph.edges(to).next().is_some() || self.graph.aliases.contains_key(&to) {
            self.queue.push_back(to);
        }
    }
}
