//! One graph, with each object's owner, birth, site, group and resident bytes.

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::counts::Counts;
use super::evidence::Evidence;
use super::groups::{GroupId, Groups, Shape, Tally};
use super::picks::{Listed, Weight};
use super::snapshots::{Entry, Snapshot};
use super::summary::{Sum, Summary};
use super::timeline::{OLDER, Period};
use crate::analysis::holders::{Graph, Hold, NO_NODE, Node, Owners, PathRole};
use crate::reel::wire::graph::{UNNAMED, Via};
use crate::reel::wire::kinds::Type;
use crate::replay::{ClassId, FrameId, SiteId};

/// A holder adopts objects only if those that it refers to were born in this many periods.
const LEAST_SPREAD: u32 = 4;
/// A holder that lies deeper adopts nothing. It bounds the search for its ancestors.
const DEEPEST_ADOPTER: usize = 64;
/// The most that a thread or fiber takes beside its stack.
const MOST_WITHOUT_STACK: u64 = 4 << 10;
/// What a sleeping thread's stacks take, if the ledger does not tell.
const USUAL_STACK: u64 = 24 << 10;

/// The sampled block that an object points to.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub site: Option<SiteId>,
    pub period: Period,
    /// In nanoseconds.
    born: u64,
    /// The resident bytes that it stands for.
    pub weight: u64,
}

pub struct Sight<'a> {
    pub snapshot: &'a Snapshot,
    pub graph: Graph,
    pub owners: Owners,
    /// For each node, an index into [`Groups::shapes`].
    shapes: Vec<u32>,
    pub periods: Vec<Period>,
    pub groups: Vec<GroupId>,
    pub buffers: FxHashMap<Node, Buffer>,
    /// The lines whose blocks count as the memory of the wrappers that were made there, each with its library.
    pub wrapped: FxHashMap<FrameId, u32>,
    /// For the nodes whose resident bytes are not those of `memsize_of`.
    resident: FxHashMap<Node, u64>,
}

/// What is kept of a graph.
pub struct Tallies {
    /// By group; later groups are empty.
    pub groups: Vec<Tally>,
    /// By shape, the bytes of the objects from after start-up.
    pub shapes: Vec<u64>,
    /// Of all objects.
    pub bytes: u64,
}

impl<'a> Sight<'a> {
    pub fn load(evidence: &Evidence, groups: &mut Groups, snapshot: &'a Snapshot) -> Result<Sight<'a>> {
        let reel = evidence.reel;
        let graph = Graph::read(reel, &reel.graphs()[snapshot.graph])?;
        let owners = Owners::of(&graph);
        // The first shape is that of an object which the replay does not know.
        groups.shapes.insert(Shape { class: ClassId(0), site: None, slot_size: 0 });
        let (mut shapes, mut periods) = (vec![0; graph.nodes()], vec![OLDER; graph.nodes()]);
        let learn = |entry: Entry| {
            if let Some(node) = graph.node_at(entry.address) {
                let shape =
                    Shape { class: reel.kinds.kind(entry.kind).class, site: entry.site, slot_size: entry.slot_size };
                shapes[node as usize] = groups.shapes.insert_full(shape).0 as u32;
                periods[node as usize] = evidence.period(entry.site, entry.period);
            }
        };
        snapshot.each_entry(learn).context("cannot read a temporary file")?;

        let (buffers, wrapped, resident) = Default::default();
        let mut sight =
            Sight { snapshot, graph, owners, shapes, periods, groups: Vec::new(), buffers, wrapped, resident };
        sight.adopt(evidence);
        sight.weigh_buffers(evidence);
        sight.weigh_stacks();
        sight.weigh_wrappers(evidence, groups);
        let strata: Vec<_> =
            groups.shapes.iter().map(|it| (it.class, it.site.filter(|_| evidence.has_every_site()))).collect();
        sight.groups = groups.sort(&sight.graph, &sight.owners, |node| strata[sight.shape_id(node)]);
        Ok(sight)
    }

    pub fn reached(&self) -> impl Iterator<Item = Node> + Clone {
        self.graph.objects().filter(|&node| self.owners.owner(node) != NO_NODE)
    }

    #[inline]
    pub fn shape_id(&self, node: Node) -> usize {
        self.shapes[node as usize] as usize
    }

    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        self.resident.get(&node).copied().unwrap_or_else(|| self.graph.size(node))
    }

    /// An object with several holders goes to the one whose objects were born over the longest time. Else a cache
    /// would hide the newest objects of a leak that shares them.
    fn adopt(&mut self, evidence: &Evidence) {
        let Sight { graph, owners, periods, .. } = self;
        let is_new = |node: Node| evidence.timeline.is_after_start_up(periods[node as usize]);
        let mut spreads = FxHashMap::default();
        for node in graph.objects().filter(|&node| owners.owner(node) != NO_NODE) {
            if matches!(owners.role(graph, node), PathRole::Plain | PathRole::Storage) {
                let mut seen = [0u64; 4];
                for period in graph.edges(node).filter(|edge| is_new(edge.to)).map(|edge| periods[edge.to as usize]) {
                    seen[usize::from(period / 64)] |= 1 << (period % 64);
                }
                let spread: u32 = seen.iter().map(|word| word.count_ones()).sum();
                spreads.extend((spread >= LEAST_SPREAD).then_some((node, spread)));
            }
        }
        let mut adopters: Vec<(u32, Node)> = spreads.iter().map(|(&node, &spread)| (spread, node)).collect();
        adopters.sort_unstable_by(|a, b| b.cmp(a));
        for (spread, adopter) in adopters {
            let ancestors: Vec<Node> = owners.lineage(adopter).take(DEEPEST_ADOPTER).collect();
            if ancestors.len() == DEEPEST_ADOPTER || owners.hold(graph, adopter) == Hold::Vm {
                continue;
            }
            for node in graph.edges(adopter).map(|edge| edge.to) {
                if spreads.get(&owners.owner(node)).is_none_or(|&present| present < spread)
                    && is_new(node)
                    && owners.name(node) == UNNAMED
                    && !graph.is_module(node)
                    && !ancestors.contains(&node)
                {
                    owners.give(node, adopter);
                }
            }
        }
    }

    /// A buffer's untouched end is not resident.
    fn weigh_buffers(&mut self, evidence: &Evidence) {
        for block in &self.snapshot.blocks {
            let Some(node) = block.owner.and_then(|owner| self.graph.node_at(owner.address)) else { continue };
            let (site, period) = (block.site(), evidence.period_of_block(block));
            let born = block.born.map_or(0, |born| born.time);
            self.buffers.insert(node, Buffer { site, period, born, weight: block.resident_weight() });
            // Only the last event has a fresh measure of it.
            if block.resident < block.size && self.snapshot.moment + 2 >= evidence.reel.moments.len() {
                let size = self.graph.size(node);
                self.resident
                    .insert(node, size.saturating_sub(block.size - block.resident).max(size.min(block.resident)));
            }
        }
    }

    /// `memsize_of` counts all of a thread's stack and none of a fiber's. The ledger knows what they take together.
    fn weigh_stacks(&mut self) {
        let Sight { graph, owners, .. } = &*self;
        let nodes: Vec<Node> = self.reached().filter(|&node| owners.role(graph, node) == PathRole::Stack).collect();
        let is_thread = |node: Node| graph.is_titled(node, Via::Thread);
        let has_stack =
            |node: Node| is_thread(node) || graph.kind(node).class == "Fiber" && !is_thread(owners.owner(node));
        let count = nodes.iter().filter(|&&node| has_stack(node)).count();
        let each = self.snapshot.stack_bytes.unwrap_or(0) / count.max(1) as u64;
        let weigh = |node: Node| {
            let stack = if is_thread(node) { each.max(USUAL_STACK) } else { each * u64::from(has_stack(node)) };
            (node, stack + graph.size(node).min(MOST_WITHOUT_STACK))
        };
        self.resident.extend(nodes.into_iter().map(weigh).collect::<Vec<_>>());
    }

    /// A library's blocks point to no object, and its wrappers seldom know their size. But they are born at one line
    /// and one time. If most of a line's blocks have a wrapper of their period, they are shared out among those.
    fn weigh_wrappers(&mut self, evidence: &Evidence, groups: &Groups) {
        let mut lines = FxHashMap::<FrameId, (u32, FxHashMap<Period, u64>, Counts)>::default();
        for block in self.snapshot.blocks.iter().filter(|block| block.owner.is_none() && evidence.has_every_site()) {
            if let Some((line, library)) = evidence.line(block.site()).zip(evidence.foreign_library(block)) {
                let (_, bytes, _) = lines.entry(line).or_insert((library, FxHashMap::default(), Counts::default()));
                *bytes.entry(evidence.period_of_block(block)).or_default() += block.resident_weight();
            }
        }
        let is_data = |&node: &Node| self.graph.kind(node).ty == Type::DATA && self.periods[node as usize] != OLDER;
        let with_line = |node| Some((node, evidence.line(groups.shapes[self.shape_id(node)].site)?));
        let wrappers: Vec<(Node, FrameId)> =
            self.reached().filter(is_data).filter_map(with_line).filter(|(_, line)| lines.contains_key(line)).collect();
        for &(node, line) in &wrappers {
            lines.entry(line).and_modify(|(_, _, born)| born.add(self.periods[node as usize], 1));
        }
        // A block's period is worked out from its time, and may be off by one.
        let each = |(&line, (library, bytes, born)): (&FrameId, &(u32, FxHashMap<Period, u64>, Counts))| {
            let has_wrapper = |period: Period| born.sum(|other| other.abs_diff(period) <= 1) > 0.0;
            let matched: u64 = bytes.iter().filter(|(period, _)| has_wrapper(**period)).map(|(_, bytes)| bytes).sum();
            let new: u64 = bytes.iter().filter(|(period, _)| **period != OLDER).map(|(_, bytes)| bytes).sum();
            (matched > 0 && matched * 2 >= new).then(|| (line, (*library, new / born.total() as u64)))
        };
        let shares: FxHashMap<FrameId, (u32, u64)> = lines.iter().filter_map(each).collect();
        for (node, line) in wrappers {
            self.resident.extend(shares.get(&line).map(|&(_, bytes)| (node, bytes.max(self.graph.size(node)))));
        }
        self.wrapped = shares.into_iter().map(|(line, (library, _))| (line, library)).collect();
    }

    pub fn tally(&self, evidence: &Evidence, groups: &Groups) -> Tallies {
        let mut tallies = Tallies { groups: Vec::new(), shapes: vec![0; groups.shapes.len()], bytes: 0 };
        tallies.groups.resize_with(groups.all.len(), Tally::default);
        for node in self.reached() {
            let (period, bytes) = (self.periods[node as usize], self.bytes(node));
            let tally = &mut tallies.groups[self.groups[node as usize] as usize];
            tally.members.add(period, 1);
            let is_stack = self.owners.role(&self.graph, node) == PathRole::Stack;
            let room = if is_stack { 0 } else { bytes.max(self.graph.size(node)) };
            (tally.bytes, tally.largest) = (tally.bytes + room, tally.largest.max(room));
            tallies.bytes += bytes;
            if evidence.timeline.is_after_start_up(period) {
                tallies.shapes[self.shape_id(node)] += bytes;
                tallies.groups[self.groups[self.owners.owner(node) as usize] as usize].children += 1;
            }
        }
        for (id, group) in groups.all.iter().enumerate().filter(|(id, group)| group.family as usize != *id) {
            let members = std::mem::take(&mut tallies.groups[id].members);
            tallies.groups[group.family as usize].members.add_all(&members);
            tallies.groups[id].members = members;
        }
        tallies
    }

    /// Sums up each of `count` sets. `labels` has each node's set, or [`NO_NODE`]. `mark` may count a node among
    /// the entries, or the first.
    pub fn summarize(
        &self,
        groups: &Groups,
        labels: &[u32],
        count: usize,
        mark: impl Fn(Node, u32, &mut Sum),
    ) -> Vec<Summary> {
        let mut summaries: Vec<Summary> = (0..count).map(|_| Summary::default()).collect();
        for (node, &label) in (0..).zip(labels).filter(|(_, label)| **label != NO_NODE) {
            let Shape { class, site, slot_size } = groups.shapes[self.shape_id(node)];
            let mut sum = Sum { objects: 1, slot_bytes: slot_size.into(), bytes: self.bytes(node), ..Sum::default() };
            mark(node, label, &mut sum);
            summaries[label as usize].add(Some(class), site, sum);
        }
        for &(address, whole, weight) in &self.snapshot.whole_stacks {
            if let Some(node) = self.graph.node_at(address)
                && let Some(summary) = summaries.get_mut(labels[node as usize] as usize)
                && let Some(site) = groups.shapes[self.shape_id(node)].site
            {
                summary.add_caller(site, whole, weight.into());
            }
        }
        summaries
    }

    /// The objects of each of `count` sets. `labels` has each node's set, or [`NO_NODE`].
    pub fn list(&self, evidence: &Evidence, labels: &[u32], count: usize) -> Result<Vec<Vec<Listed>>> {
        let (timeline, mut lists) = (&evidence.timeline, vec![Vec::new(); count]);
        let since = |node: Node| {
            let is_new = |period| timeline.is_after_start_up(period);
            let buffer = self.buffers.get(&node).filter(|it| is_new(it.period) && !is_new(self.periods[node as usize]));
            buffer.map_or(0, |buffer| evidence.event_at(buffer.born).min(self.snapshot.taken_at))
        };
        let add = |Entry { address, .. }| {
            if let Some(node) = self.graph.node_at(address)
                && let Some(list) = lists.get_mut(labels[node as usize] as usize)
            {
                list.push(Listed { address, weight: Weight { bytes: self.bytes(node), since: since(node) } });
            }
        };
        self.snapshot.each_entry(add).context("cannot read a temporary file")?;
        Ok(lists)
    }

    /// In the summary that has a node, moves its buffer's bytes from its own site to the line that last made it grow.
    pub fn move_to_buffer(&self, groups: &Groups, node: Node, summary: &mut Summary) {
        let Shape { class, site, slot_size } = groups.shapes[self.shape_id(node)];
        if let Some(grown_at) = self.buffers.get(&node).and_then(|buffer| buffer.site) {
            let bytes = self.bytes(node).saturating_sub(slot_size.into());
            let own = summary.parts.entry((Some(class), site)).or_default();
            let entries = own.entries.min(1);
            (own.bytes, own.entries) = (own.bytes - bytes, own.entries - entries);
            summary.add(Some(class), Some(grown_at), Sum { bytes, entries, ..Sum::default() });
        }
    }

    /// The library whose memory some of these objects wrap.
    pub fn library(&self, evidence: &Evidence, summary: &Summary) -> Option<u32> {
        let lines: FxHashSet<FrameId> = summary.parts.keys().filter_map(|&(_, site)| evidence.line(site)).collect();
        lines.iter().filter_map(|line| self.wrapped.get(line).copied()).min()
    }

    /// Frees all but the graph and its owners, after `label` has given each node its set by its old one and its class.
    pub fn into_sets(
        self,
        groups: &Groups,
        mut labels: Vec<u32>,
        label: impl Fn(u32, ClassId, Period) -> Option<usize>,
    ) -> (Graph, Owners, Vec<u32>) {
        for (node, set) in labels.iter_mut().enumerate() {
            let is_reached = self.groups[node] != NO_NODE;
            let new = label(*set, groups.shapes[self.shapes[node] as usize].class, self.periods[node]);
            *set = new.filter(|_| is_reached).map_or(NO_NODE, |set| set as u32);
        }
        (self.graph, self.owners, labels)
    }
}
