//! The holder trees of a reel: that of its last graph, and those in which a cause was seen that is gone by then.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::tree::{Node, Tree};
use crate::analysis::Amount;
use crate::analysis::holders::{Graph, PathTree};
use crate::present::holders::arrows;
use crate::present::verdict::{Sentence, Subject};
use crate::reel::text::{counted, printable, size};
use crate::reel::wire::notes::Topic;
use crate::replay::Reel;

/// Each takes a reading of its graph.
const MOST_GRAPHS: usize = 3;

/// Each tree has about `most` nodes at most.
pub fn trees(subject: &Subject, verdict: &[Sentence], most: usize) -> Result<Value> {
    let (reel, graphs) = (subject.reel, subject.reel.graphs());
    let Some(last) = graphs.len().checked_sub(1) else { return Ok(json!({ "trees": [], "lacking": lacking(reel) })) };
    let held = |(number, sentence): (usize, &Sentence)| {
        let cause = &subject.report.causes[sentence.cause?];
        let graph = graphs.iter().rposition(|graph| Some(graph.cycle) == cause.last_cycle).unwrap_or(last);
        Some(HeldCause { sentence: number, graph, path: cause.holder.as_deref()? })
    };
    let causes: Vec<HeldCause> = verdict.iter().enumerate().filter_map(held).collect();
    let shown: IndexSet<usize> = [last].into_iter().chain(causes.iter().map(|it| it.graph)).collect();
    let tree = |&index: &usize| {
        let causes: Vec<_> = causes.iter().filter(|cause| cause.graph == index).collect();
        Ok(tree(reel, &Graph::read(reel, &graphs[index])?, &causes, most))
    };
    let trees = shown.iter().take(MOST_GRAPHS).map(tree).collect::<Result<Vec<_>>>()?;
    Ok(json!({ "trees": trees, "lacking": "" }))
}

struct HeldCause<'a> {
    sentence: usize,
    /// The index of the graph that it was measured in.
    graph: usize,
    path: &'a [String],
}

fn tree(reel: &Reel, graph: &Graph, causes: &[&HeldCause], most: usize) -> Value {
    let paths = PathTree::of(graph);
    let (modules, module_of) = outer_modules(&paths);
    // The modules' nodes stand between the root and the paths.
    let node_of = |path: usize| if path == 0 { 0 } else { path + modules.len() };
    let node = |(path, &Amount { objects, bytes })| {
        let parent = module_of.get(&path).map_or(node_of(paths.before(path)), |module| module + 1);
        Node { parent, bytes, objects, ..Node::default() }
    };
    let mut nodes: Vec<Node> = paths.amounts.iter().enumerate().map(node).collect();
    nodes.splice(1..1, modules.iter().map(|_| Node::default()));
    let found = paths.nearest(&causes.iter().map(|cause| cause.path).collect::<Vec<_>>());
    let causes = found.into_iter().zip(causes).filter_map(|(path, it)| Some((node_of(path?), it.sentence))).collect();

    let name = format!("{} {}", if reel.is_import() { "dump" } else { "cycle" }, graph.scope.cycle);
    let about = format!(
        "What held {} in {} at {name}. Each object counts under one holder, with what it owns outside its slot.{}",
        size(nodes.iter().fold(0, |sum, node| node.bytes.saturating_add(sum))),
        counted(nodes.iter().map(|node| node.objects).sum(), "object"),
        if graph.scope.whole { "" } else { " The dump lacks its roots or some objects, so paths may start midway." },
    );
    Tree { name, about, nodes, causes }.to_json(most, |node| match node.checked_sub(1) {
        None => "all".into(),
        Some(module) if module < modules.len() => format!("{}::*", modules[module]),
        Some(_) => arrows(&paths.last_words(node - modules.len())),
    })
}

/// Each class and module starts a path of its own, and a framework has thousands. Gives the outermost modules that
/// several of them lie in, and for each such path the index of its module.
fn outer_modules(paths: &PathTree) -> (Vec<String>, FxHashMap<usize, usize>) {
    let mut inside = IndexMap::<String, Vec<usize>>::new();
    for path in (1..paths.amounts.len()).filter(|&path| paths.before(path) == 0) {
        if let [word] = &paths.last_words(path)[..] {
            inside.entry(word.split("::").next().unwrap_or(word).into()).or_default().push(path);
        }
    }
    inside.retain(|_, paths| paths.len() > 1);
    let module_of = inside.values().enumerate().flat_map(|(module, paths)| paths.iter().map(move |&it| (it, module)));
    (inside.keys().cloned().collect(), module_of.collect())
}

fn lacking(reel: &Reel) -> String {
    match reel.notices.iter().find(|notice| notice.topic == Topic::GRAPH) {
        Some(notice) => format!("This reel has no reference graph: {}.", printable(&notice.text)),
        None if reel.header.holders => "This reel has no reference graph yet; `heapreel stop` ends it with one.".into(),
        None => {
            "This reel has no reference graph; record with --diagnose or --holders to see what holds the memory.".into()
        }
    }
}
