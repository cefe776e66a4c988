//! What was taken in bulk and is no leak: in the last graph it is held, and in an earlier one a peak.

use rustc_hash::FxHashMap;

use super::cause::Kind;
use super::draft::Draft;
use super::evidence::Evidence;
use super::groups::Groups;
use super::sight::{Sight, Tallies};
use super::summary::Summary;
use super::timeline::Period;
use crate::analysis::holders::{NO_NODE, Node, PathRole};

/// Neither is a cause with fewer bytes. It rejects the working set of one request.
pub const LEAST_BYTES: u64 = 4 << 20;
/// What is held is one in this many of the heap's bytes. It rejects a large application's many modest caches.
const HELD_ONE_IN: u64 = 10;
/// A peak is one in this many of the last heap's bytes. It rejects the requests that a busy server has in hand.
const PEAK_ONE_IN: u64 = 4;
/// A site's burst is the peak if a graph has this share of what it made; a line often makes some garbage too. It rejects
/// adding a line's later batches to the one that the graph saw.
const KEPT: f64 = 0.3;

/// Adds a draft for each holder of much that was born after start-up and has no label. The heap has `total` bytes.
pub fn add_held(
    evidence: &Evidence,
    sight: &Sight,
    groups: &Groups,
    total: u64,
    drafts: &mut Vec<Draft>,
    labels: &mut [u32],
) {
    let Sight { graph, owners, .. } = sight;
    let is_new = |period: Period| evidence.timeline.is_after_start_up(period);
    let counts = |node: Node| {
        labels[node as usize] == NO_NODE
            && (is_new(sight.periods[node as usize]) || sight.buffers.get(&node).is_some_and(|it| is_new(it.period)))
    };
    // For each such object, the container at the top of those above it.
    let mut tops = owners.inherit(NO_NODE, |node, above| match owners.owner(node) {
        _ if !counts(node) => NO_NODE,
        _ if above != NO_NODE && !graph.is_module(owners.owner(node)) => above,
        owner if matches!(owners.role(graph, owner), PathRole::Plain | PathRole::Storage) => owner,
        _ => node,
    });
    let mut sums = FxHashMap::<Node, u64>::default();
    for (node, &top) in (0..).zip(&tops).filter(|(_, top)| **top != NO_NODE) {
        *sums.entry(top).or_default() += sight.bytes(node);
    }
    sums.retain(|_, bytes| *bytes >= LEAST_BYTES.max(total / HELD_ONE_IN));
    let mut large: Vec<Node> = sums.into_keys().collect();
    large.sort_unstable();
    for (top, label) in tops.iter_mut().zip(labels) {
        *top = large.binary_search(top).map_or(NO_NODE, |index| index as u32);
        *label = if *top == NO_NODE { *label } else { drafts.len() as u32 + *top };
    }
    let summaries = summarize(sight, groups, &tops, large.len());
    drafts.extend(summaries.into_iter().map(|summary| draft(evidence, sight, Kind::Held, summary, 1.0)));
}

/// A large buffer goes to the line that made it grow.
fn summarize(sight: &Sight, groups: &Groups, labels: &[u32], count: usize) -> Vec<Summary> {
    let mut summaries = sight.summarize(groups, labels, count, |_, _, _| {});
    for &node in sight.buffers.keys().filter(|&&node| sight.bytes(node) >= LEAST_BYTES) {
        summaries
            .get_mut(labels[node as usize] as usize)
            .into_iter()
            .for_each(|it| sight.move_to_buffer(groups, node, it));
    }
    summaries
}

fn draft(evidence: &Evidence, sight: &Sight, kind: Kind, summary: Summary, factor: f64) -> Draft {
    let library = sight.library(evidence, &summary);
    let mut draft = Draft::new(evidence, kind, summary, factor);
    draft.cause.library = library.map(|id| evidence.library_name(id));
    (draft.cause.last_cycle, draft.later) = (Some(sight.graph.scope.cycle), factor - 1.0);
    draft
}

/// The graph of which most has gone by the last and was not replaced, if that is a peak. With it, whether each shape
/// is part of that. `is_new` leaves out the shapes that another cause has.
pub fn highest(graphs: &[&Tallies], is_new: impl Fn(usize) -> bool) -> Option<(usize, Vec<bool>)> {
    let (now, earlier) = graphs.split_last()?;
    let is_freed = |then: &Tallies, id: usize| is_new(id) && now.shapes[id] * 2 < then.shapes[id];
    let freed = |then: &Tallies| {
        (0..then.shapes.len()).filter(|&id| is_freed(then, id)).map(|id| then.shapes[id] - now.shapes[id]).sum::<u64>()
    };
    let (graph, bytes) = earlier.iter().map(|then| freed(then)).enumerate().max_by_key(|&(_, bytes)| bytes)?;
    let then = earlier[graph];
    (bytes >= LEAST_BYTES.max(now.bytes / PEAK_ONE_IN))
        .then(|| (graph, (0..then.shapes.len()).map(|id| is_freed(then, id)).collect()))
}

/// The peak in a graph, and a label of 0 for each of its nodes.
pub fn peak(evidence: &Evidence, sight: &Sight, groups: &Groups, freed: &[bool]) -> (Draft, Vec<u32>) {
    let mut labels = vec![NO_NODE; sight.graph.nodes()];
    for node in sight.reached().filter(|&node| freed.get(sight.shape_id(node)) == Some(&true)) {
        if evidence.timeline.is_after_start_up(sight.periods[node as usize]) {
            labels[node as usize] = 0;
        }
    }
    let summary = summarize(sight, groups, &labels, 1).remove(0);
    let room = evidence.memory.map_or(0, |memory| memory.peak_rss.saturating_sub(sight.snapshot.rss));
    let factor = later_growth(evidence, sight, &summary).min(1.0 + room as f64 / summary.total().bytes.max(1) as f64);
    (draft(evidence, sight, Kind::Peak, summary, factor), labels)
}

/// A graph is seldom taken at the very top. This tells by what factor the peak's main site went on in the same burst.
fn later_growth(evidence: &Evidence, sight: &Sight, summary: &Summary) -> f64 {
    let main = summary.parts.iter().max_by_key(|&(key, sum)| (sum.bytes, key)).and_then(|(key, _)| key.1);
    let Some(site) = main.filter(|_| evidence.has_every_site()) else { return 1.0 };
    let periods = &evidence.timeline.periods;
    let (born, time) = (evidence.strata.born(site), periods.at(sight.snapshot.moment));
    let now = periods.containing(time);
    let run =
        |steps: &mut dyn Iterator<Item = Period>| steps.map(|it| born.get(it)).take_while(|&it| it > 0.0).sum::<f64>();
    let passed = born.get(now) * (time - periods.start(now.into())) / (periods.start(1) - periods.start(0));
    let (before, later) = (run(&mut (0..now).rev()) + passed, run(&mut (now..periods.count() as Period)) - passed);
    let kept = summary.parts.iter().filter(|(key, _)| key.1 == Some(site)).map(|(_, sum)| sum.objects).sum::<u64>();
    if before > 0.0 && kept as f64 >= KEPT * before { 1.0 + later / before } else { 1.0 }
}
