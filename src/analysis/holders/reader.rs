//! Makes a [`Graph`] of its records, which name objects by address. It goes through them twice: first to number
//! the objects, and then to resolve their references.

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::{Edge, Graph, Kind, MOST_NODES, NO_EDGES, Name, Node, ROOT, STACK_ROOT, UNKNOWN_ROOT};
use super::numbered;
use crate::reel::wire::bytes::{Cursor, Decoded, Malformed};
use crate::reel::wire::graph::{self as wire, Record, References, UNNAMED, Via};
use crate::reel::wire::kinds::{KindRecord, Role, Type};
use crate::replay::{Reel, StoredGraph};

/// No object is larger, and no sum of this many bytes for each node overflows.
const MAX_SIZE: u64 = 1 << 34;
const TOO_LARGE: Malformed = Malformed("the graph has too many objects or references");

type Visitor<'a> = &'a mut dyn FnMut(Cursor) -> Result<()>;

impl Graph {
    /// The reel's last whole graph, if it has one.
    pub fn read_last(reel: &Reel) -> Result<Option<Graph>> {
        reel.graphs().last().map(|stored| Graph::read(reel, stored)).transpose()
    }

    pub fn read(reel: &Reel, stored: &StoredGraph) -> Result<Graph> {
        Graph::of_chunks(|visit| reel.each_graph_chunk(stored, visit))
            .with_context(|| format!("the reference graph of reel {} cannot be read", reel.id))
    }

    /// `each_chunk` shows its visitor the payloads of one graph.
    pub(super) fn of_chunks(each_chunk: impl Fn(Visitor) -> Result<()>) -> Result<Graph> {
        let mut survey = Survey::default();
        each_chunk(&mut |payload| Record::decode_all(payload).try_for_each(|record| Ok(survey.add(record?)?)))?;
        let mut linker = survey.finish()?;
        each_chunk(&mut |payload| Record::decode_all(payload).try_for_each(|record| Ok(linker.add(record?)?)))?;
        Ok(linker.finish())
    }
}

#[derive(Default)]
struct Survey {
    graph: Graph,
    /// In the order of their ids, from 1 on.
    names: Vec<Name>,
    /// Each as in [`Record::Alias`].
    aliases: Vec<(u64, u32, u64)>,
    titles: Vec<(u64, u32)>,
}

impl Survey {
    #[inline]
    fn add(&mut self, record: Record) -> Decoded<()> {
        match record {
            Record::Begin(scope) => self.graph.scope = scope,
            Record::Name(via, text) => self.names.push(Name { via, text }),
            Record::Kind(kind @ KindRecord { ty, role, .. }) => {
                self.graph.kinds.push(Kind { ty, role, class: kind.class_name() })
            }
            Record::Object { kind, .. } if kind as usize >= self.graph.kinds.len() => {
                return Err(Malformed("an object is of no known class"));
            }
            Record::Object { references, .. } => self.graph.addresses.add(references.targets.source),
            Record::Alias { from, name, to } => self.aliases.push((from, name, to)),
            Record::Title { address, name } => self.titles.push((address, name)),
            Record::More(_) | Record::End => {}
        }
        Ok(())
    }

    fn finish(self) -> Result<Linker> {
        let Survey { mut graph, mut names, aliases, titles } = self;
        let nodes = graph.addresses.number();
        ensure!(nodes < MOST_NODES, TOO_LARGE);
        graph.kinds.insert(0, Kind { ty: Type::NONE, role: Role::Internal, class: String::new() });
        (graph.node_kinds, graph.sizes, graph.starts) = (vec![0; nodes], vec![0; nodes], vec![NO_EDGES; nodes]);

        numbered::generalize(&mut names);
        let mut distinct = IndexSet::<Name, FxBuildHasher>::default();
        let ids = names.into_iter().map(|name| distinct.insert_full(name).0 as u32 + 1);
        let name_ids: Vec<u32> = [UNNAMED].into_iter().chain(ids).collect();
        graph.names = [Name { via: Via::Root, text: String::new() }].into_iter().chain(distinct).collect();

        for (from, name, to) in aliases {
            let from = if from == wire::ROOT { Some(ROOT) } else { graph.addresses.node(from) };
            let name = resolve(&name_ids, name)?;
            if let (Some(from), Some(to)) = (from, graph.addresses.node(to)) {
                graph.aliases.entry(from).or_default().push(Edge { to, name });
            }
        }
        for (address, name) in titles {
            let name = resolve(&name_ids, name)?;
            graph.titles.extend(graph.addresses.node(address).map(|node| (node, name)));
        }
        let modules = modules_with_constants(&graph);
        Ok(Linker { graph, name_ids, modules, source: Some(ROOT), roots: Vec::new() })
    }
}

#[inline]
fn resolve(name_ids: &[u32], id: u32) -> Decoded<u32> {
    name_ids.get(id as usize).copied().ok_or(Malformed("a name is used that is not defined"))
}

/// The classes and modules that `Object`'s constants lead to, each with `false`.
fn modules_with_constants(graph: &Graph) -> FxHashMap<Node, bool> {
    let (mut found, mut pending) = (FxHashMap::default(), graph.top_modules());
    while let Some(module) = pending.pop() {
        if found.insert(module, false).is_none() {
            let constants = graph.aliases.get(&module).into_iter().flatten().map(|alias| alias.to);
            pending.extend(constants.filter(|&to| graph.is_titled(to, Via::Module)));
        }
    }
    found
}

struct Linker {
    graph: Graph,
    /// From the ids in the file to indices into the graph's names.
    name_ids: Vec<u32>,
    /// As [`modules_with_constants`] gives them, each with whether an edge to it was left out. Every object has
    /// one to its class, so those are half of all edges.
    modules: FxHashMap<Node, bool>,
    /// Whose references are being read; `None` for an object that is listed twice.
    source: Option<Node>,
    roots: Vec<Edge>,
}

impl Linker {
    #[inline]
    fn add(&mut self, record: Record) -> Decoded<()> {
        match record {
            Record::Object { kind, size, references } => {
                let graph = &mut self.graph;
                let is_new = |&node: &Node| graph.node_kinds[node as usize] == 0;
                self.source = graph.addresses.node(references.targets.source).filter(is_new);
                if let Some(node) = self.source {
                    graph.node_kinds[node as usize] = kind + 1;
                    graph.sizes[node as usize] = u32::try_from(size).unwrap_or(u32::MAX);
                    graph.huge.extend((size >= u32::MAX.into()).then_some((node, size.min(MAX_SIZE))));
                }
                self.refer(references)
            }
            Record::More(references) => self.refer(references),
            _ => Ok(()),
        }
    }

    /// Leaves out the references to addresses that hold no object.
    #[inline]
    fn refer(&mut self, references: References) -> Decoded<()> {
        let Some(from) = self.source else { return Ok(()) };
        let is_module = self.graph.is_module(from);
        for (target, name) in references.iter() {
            let name = resolve(&self.name_ids, name)?;
            let Some(to) = self.graph.addresses.node(target) else { continue };
            match self.modules.get_mut(&to) {
                _ if from == ROOT => self.roots.push(Edge { to, name }),
                Some(is_left_out) if !is_module => *is_left_out = true,
                _ => self.graph.add_edge(from, Edge { to, name }),
            }
        }
        if self.graph.words.len() < NO_EDGES as usize / 2 { Ok(()) } else { Err(TOO_LARGE) }
    }

    /// Keeps a doubtful root only if no other root leads to its object. Two kinds are doubtful:
    /// - the words on the machine stack, which are often stale;
    /// - the roots made up for a dump that lacks its own: first each object that nothing refers to, then
    ///   one object of each cycle that is still unreached.
    fn finish(self) -> Graph {
        let Linker { mut graph, modules, mut roots, .. } = self;
        let mut shared: Vec<Node> = modules.into_iter().filter_map(|(node, is)| is.then_some(node)).collect();
        shared.sort_unstable();
        roots.extend(shared.into_iter().map(|to| Edge { to, name: UNNAMED }));

        let mut doubtful: Vec<Edge> =
            roots.extract_if(.., |edge| graph.names[edge.name as usize].text == STACK_ROOT).collect();
        let mut reached = vec![false; graph.nodes()];
        roots.iter().for_each(|root| reach(&graph, root.to, &mut reached));
        if !graph.scope.whole {
            let name = graph.names.len() as u32;
            graph.names.push(Name { via: Via::Root, text: UNKNOWN_ROOT.into() });
            let mut referred = vec![false; graph.nodes()];
            graph.objects().flat_map(|node| graph.edges(node)).for_each(|edge| referred[edge.to as usize] = true);
            let orphans = graph.objects().filter(|&node| !referred[node as usize]).chain(graph.objects());
            doubtful.extend(orphans.map(|to| Edge { to, name }));
        }
        for root in doubtful {
            if !reached[root.to as usize] {
                roots.push(root);
                reach(&graph, root.to, &mut reached);
            }
        }
        roots.into_iter().for_each(|root| graph.add_edge(ROOT, root));
        graph
    }
}

fn reach(graph: &Graph, start: Node, reached: &mut [bool]) {
    let mut pending = Vec::new();
    pending.extend((!std::mem::replace(&mut reached[start as usize], true)).then_some(start));
    while let Some(node) = pending.pop() {
        let targets = graph.edges(node).map(|edge| edge.to);
        pending.extend(targets.filter(|&to| !std::mem::replace(&mut reached[to as usize], true)));
    }
}
