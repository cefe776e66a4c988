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
enum Part {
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
    parts: Vec<Part>,
}

impl Routes {
    pub fn of(graph: &Graph) -> Routes {
        let parts = graph.kinds.iter().map(|kind| match (kind.role, kind.ty, kind.class.as_str()) {
            (Role::Internal, Type::ARRAY | Type::HASH | Type::STRING, _) | (_, _, "(internal fields)") => Part::Storage,
            (_, _, "(internal env)") => Part::Locals,
            (Role::Internal, ..) | (_, _, "RubyVM" | "RubyVM::InstructionSequence") => Part::Internal,
            (_, Type::CLASS | Type::MODULE, _) => Part::Module,
            (_, _, "Thread" | "Fiber") => Part::Stack,
            _ => Part::Plain,
        });
        let routes =
            Routes { paths: Paths::new(graph), node_paths: vec![UNREACHED; graph.sizes.len()], parts: parts.collect() };
        let mut search = Search { graph, routes, queue: VecDeque::new(), detours: Default::default() };
        search.run();
        search.routes
    }

    /// Whether the node has its holder's path, in which it is no step.
    pub fn is_left_out(&self, graph: &Graph, node: Node) -> bool {
        matches!(self.part(graph, node), Part::Storage | Part::Locals)
    }

    #[inline]
    fn part(&self, graph: &Graph, node: Node) -> Part {
        self.parts[graph.node_kinds[node as usize] as usize]
    }
}

struct Search<'a> {
    graph: &'a Graph,
    routes: Routes,
    queue: VecDeque<Node>,
    /// The steps that wait for the next round, and for the one after it.
    detours: [Vec<(Node, Edge)>; 2],
}

impl Search<'_> {
    fn run(&mut self) {
        let graph = self.graph;
        self.routes.node_paths[ROOT as usize] = Paths::EMPTY;
        self.start_from_modules();
        let mut threads: Vec<Node> =
            graph.titles.keys().copied().filter(|&node| self.is_titled(node, Via::Thread)).collect();
        threads.sort_unstable();
        threads.into_iter().for_each(|to| self.take(ROOT, Edge { to, name: UNNAMED }));
        self.queue.push_front(ROOT);
        self.spread();
        graph.edges(ROOT).iter().for_each(|&edge| self.take(ROOT, edge));
        self.spread();
    }

    fn spread(&mut self) {
        while !self.queue.is_empty() || self.detours.iter().any(|steps| !steps.is_empty()) {
            while let Some(node) = self.queue.pop_front() {
                self.expand(node);
            }
            std::mem::take(&mut self.detours[0]).into_iter().for_each(|(from, edge)| self.take(from, edge));
            self.detours.rotate_left(1);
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
                    Some(rounds) => self.detours[rounds - 1].push((from, edge)),
                    None => {}
                }
            }
        }
    }

    /// How many rounds a step waits; `None` if it waits until no other is left.
    #[inline]
    fn delay(&self, from: Node, edge: Edge) -> Option<usize> {
        let to = self.routes.part(self.graph, edge.to);
        if from == ROOT {
            return match self.graph.names[edge.name as usize].text.as_str() {
                // A stack's words may be stale, and an orphan may be garbage.
                STACK_ROOT | UNKNOWN_ROOT => None,
                // `$LOAD_PATH` refers to the whole VM.
                "global_tbl" => Some(if to == Part::Internal { 2 } else { 0 }),
                _ => Some(1),
            };
        }
        Some(match (self.routes.part(self.graph, from), to) {
            _ if edge.name != UNNAMED => 0,
            (_, Part::Internal) => 2,
            (Part::Stack, _) | (_, Part::Module) => 1,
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
        let is_captured = edge.name == UNNAMED && routes.part(graph, from) == Part::Locals;
        routes.node_paths[edge.to as usize] = if routes.is_left_out(graph, edge.to) && edge.name == UNNAMED {
            path
        } else {
            routes.paths.extend(graph, path, if is_captured { CAPTURED } else { edge.name }, edge.to)
        };
        self.queue.push_back(edge.to);
    }
}
