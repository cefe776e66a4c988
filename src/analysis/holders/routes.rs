//! Chooses, for each object, the way from a root that tells a Ruby programmer the most.
//!
//! The search is breadth first, and starts from the names that a program can spell: globals,
//! constants and threads. It takes a step through the VM's internals only when no plain step is left.

use std::collections::VecDeque;

use super::graph::{Edge, Graph, NO_NODE, Node, ROOT, STACK_ROOT, UNKNOWN_ROOT};
use super::paths::{CAPTURED, PathId, Paths};
use crate::reel::wire::graph::{UNNAMED, Via};
use crate::reel::wire::kinds::{Role, Type};

/// The path of an object that no root leads to.
pub const UNREACHED: PathId = NO_NODE;

/// How a kind of object takes part in paths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PathRole {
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

pub struct Routes {
    pub paths: Paths,
    /// For each node, its path or [`UNREACHED`].
    pub node_paths: Vec<PathId>,
    /// By kind.
    roles: Vec<PathRole>,
}

impl Routes {
    pub fn of(graph: &Graph) -> Routes {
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
        let routes =
            Routes { paths: Paths::new(graph), node_paths: vec![UNREACHED; graph.sizes.len()], roles: roles.collect() };
        let mut search = RouteSearch { graph, routes, queue: VecDeque::new(), delayed: Default::default() };
        search.run();
        search.routes
    }

    /// Whether paths leave the node out, so that it has the same path as its holder.
    pub fn is_left_out(&self, graph: &Graph, node: Node) -> bool {
        matches!(self.role(graph, node), PathRole::Storage | PathRole::Locals)
    }

    #[inline]
    fn role(&self, graph: &Graph, node: Node) -> PathRole {
        self.roles[graph.node_kinds[node as usize] as usize]
    }
}

struct RouteSearch<'a> {
    graph: &'a Graph,
    routes: Routes,
    queue: VecDeque<Node>,
    /// The steps that wait for the next round, and for the one after it.
    delayed: [Vec<(Node, Edge)>; 2],
}

impl RouteSearch<'_> {
    fn run(&mut self) {
        let graph = self.graph;
        self.routes.node_paths[ROOT as usize] = Paths::EMPTY;
        self.start_from_modules();
        let mut threads: Vec<Node> =
            graph.titles.keys().copied().filter(|&node| self.is_titled(node, Via::Thread)).collect();
        threads.sort_unstable();
        threads.into_iter().for_each(|to| self.take(ROOT, Edge { to, name: UNNAMED }));
        self.queue.push_front(ROOT);
        self.drain();
        graph.edges(ROOT).iter().for_each(|&edge| self.take(ROOT, edge));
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
        let is_object =
            |node: &Node| graph.title(*node).is_some_and(|title| (title.via, &*title.text) == (Via::Module, "Object"));
        let mut pending: Vec<Node> = graph.titles.keys().copied().filter(is_object).collect();
        while let Some(module) = pending.pop() {
            if self.routes.node_paths[module as usize] == UNREACHED {
                self.take(ROOT, Edge { to: module, name: UNNAMED });
                let constants = graph.edges(module).iter().filter(|edge| edge.name == UNNAMED);
                pending.extend(constants.map(|edge| edge.to).filter(|&to| self.is_titled(to, Via::Module)));
            }
        }
    }

    fn is_titled(&self, node: Node, via: Via) -> bool {
        self.graph.title(node).is_some_and(|title| title.via == via)
    }

    fn expand(&mut self, from: Node) {
        let graph = self.graph;
        graph.aliases.get(&from).into_iter().flatten().for_each(|&alias| self.take(from, alias));
        for &edge in graph.edges(from) {
            if self.routes.node_paths[edge.to as usize] == UNREACHED {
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
        let to = self.routes.role(self.graph, edge.to);
        if from == ROOT {
            return match self.graph.names[edge.name as usize].text.as_str() {
                // A stack's words may be stale, and an orphan may be garbage.
                STACK_ROOT | UNKNOWN_ROOT => None,
                // `$LOAD_PATH` refers to the whole VM.
                "global_tbl" => Some(if to == PathRole::Internal { 2 } else { 0 }),
                _ => Some(1),
            };
        }
        Some(match (self.routes.role(self.graph, from), to) {
            _ if edge.name != UNNAMED => 0,
            (_, PathRole::Internal) => 2,
            (PathRole::Stack, _) | (_, PathRole::Module) => 1,
            _ => 0,
        })
    }

    #[inline]
    fn take(&mut self, from: Node, edge: Edge) {
        let (graph, routes) = (self.graph, &mut self.routes);
        if routes.node_paths[edge.to as usize] != UNREACHED {
            return;
        }
        let path = routes.node_paths[from as usize];
        let is_captured = edge.name == UNNAMED && routes.role(graph, from) == PathRole::Locals;
        routes.node_paths[edge.to as usize] = if routes.is_left_out(graph, edge.to) && edge.name == UNNAMED {
            path
        } else {
            routes.paths.extend(graph, path, if is_captured { CAPTURED } else { edge.name }, edge.to)
        };
        self.queue.push_back(edge.to);
    }
}
