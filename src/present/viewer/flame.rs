//! The flame graphs of a reel's live bytes: with all frames, and with the application's alone.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::tree::{Mark, Node, Tree};
use crate::analysis::Report;
use crate::analysis::origin::Origins;
use crate::present::stacks::{NO_SITE, NamedStacks};
use crate::replay::{FrameId, Reel};

/// Each tree has `most` nodes at most.
pub fn trees(reel: &Reel, report: &Report, most: usize) -> Result<Value> {
    let rows = if reel.has_whole_stacks() { &report.sites.whole_stacks } else { &report.sites.stacks };
    let has_blocks = report.malloc.as_ref().is_some_and(|malloc| malloc.trusted != Some(false));
    let mut stacks = NamedStacks::of(reel, report, rows, has_blocks, |cost| cost.live_bytes.unwrap_or(0))?;
    if stacks.counts.is_empty() {
        let lacking = "No major collection ran, so it is unknown which objects are live; record with --diagnose.";
        return Ok(json!({ "trees": [], "lacking": lacking }));
    }
    stacks.counts.sort_unstable();
    let origins = Origins::new(reel);
    let own = (0..).zip(&stacks.frames).filter(|&(id, _)| origins.is_app(FrameId(id)));
    let own: FxHashSet<u32> = own.map(|(_, &name)| name).collect();

    let tree = |name: &str, is_shown: &dyn Fn(u32) -> bool| {
        let (nodes, names) = merge(&stacks, &own, is_shown);
        let tree = Tree { name: name.into(), about: about(reel, report, has_blocks), nodes, causes: Vec::new() };
        tree.to_json(most, |node| names[node].map_or("all".into(), |name| stacks.names[name as usize].clone()))
    };
    let mut trees = vec![tree("all frames", &|_| true)];
    if stacks.counts.iter().any(|(stack, _)| stack.iter().any(|name| own.contains(name))) {
        let no_site = stacks.names.get_index_of(NO_SITE);
        trees.push(tree("the application's frames", &|name| own.contains(&name) || Some(name as usize) == no_site));
    }
    Ok(json!({ "trees": trees, "lacking": "" }))
}

/// The nodes, and the name of each but the root. The end of a stack is always shown.
fn merge(stacks: &NamedStacks, own: &FxHashSet<u32>, is_shown: &dyn Fn(u32) -> bool) -> (Vec<Node>, Vec<Option<u32>>) {
    let (mut nodes, mut names, mut known) = (vec![Node::default()], vec![None], FxHashMap::default());
    for (stack, bytes) in &stacks.counts {
        let Some((&made, frames)) = stack.split_last() else { continue };
        let marked = |&name: &u32| (name, if own.contains(&name) { Mark::Application } else { Mark::Plain });
        let steps = frames.iter().filter(|&&name| is_shown(name)).map(marked).chain([(made, Mark::Made)]);
        let end = steps.fold(0, |parent, (name, mark)| {
            *known.entry((parent, name, mark)).or_insert_with(|| {
                nodes.push(Node { parent, mark, ..Node::default() });
                names.push(Some(name));
                nodes.len() - 1
            })
        });
        nodes[end].bytes = nodes[end].bytes.saturating_add(*bytes);
    }
    (nodes, names)
}

fn about(reel: &Reel, report: &Report, has_blocks: bool) -> String {
    let noun = if reel.is_import() { "dump" } else { "cycle" };
    let slots = report.live_as_of.map(|cycle| format!("the slots that were live in {noun} {cycle}"));
    let blocks = has_blocks.then(|| "malloc's sampled blocks at the end".into());
    let what = slots.into_iter().chain(blocks).collect::<Vec<_>>().join(" and ");
    let remarks = [
        (!reel.has_sites() && !reel.is_import(), " For the stacks of objects, record with --sites."),
        (report.sites.sites_estimated, " Sites were sampled."),
        (reel.has_whole_stacks(), " Far callers are estimates."),
        (!reel.has_blocks() && !reel.is_import(), " For memory outside the slots, record with --malloc."),
    ];
    let remarks: String = remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect();
    format!("What allocated {what}.{remarks} Click a bar to widen it.")
}
