//! Finds a graph's accumulation points: the highest groups that keep growing, each with all that its members own.
//! Those that are one bug are joined.

use rustc_hash::FxHashMap;

use super::counts::{self, Counts};
use super::evidence::Evidence;
use super::groups::{GroupId, Groups};
use super::history::{Growth, History};
use super::sight::Sight;
use super::summary::{Sum, Summary};
use super::timeline::{Clock, UNDATED};
use crate::analysis::holders::{Hold, NO_NODE, Node, PathRole, ROOT};
use crate::analysis::leaks::Rank;
use crate::replay::FrameId;

/// How often points that turn out to be none are dropped, so that those beneath them can show.
const ROUNDS: usize = 3;

/// A group that keeps growing.
#[derive(Clone, Copy)]
pub struct Choice {
    pub group: GroupId,
    pub growth: Growth,
    /// Its members grow themselves, and not in number.
    pub swells: bool,
    /// How many members it has, if they were judged alone and not with their family.
    pub judged: Option<f64>,
}

pub struct Point {
    pub choice: Choice,
    pub summary: Summary,
    pub hold: Hold,
    /// The bytes of sampled blocks that its objects point to.
    pub sampled: u64,
}

/// The points, and for each node the index of its point or [`NO_NODE`].
pub fn find(
    evidence: &Evidence,
    sight: &Sight,
    groups: &Groups,
    clock: &Clock,
    mut choices: Vec<Choice>,
) -> (Vec<Point>, Vec<u32>) {
    let mut claims = Claims::of(evidence, sight, groups, &choices);
    for _ in 1..ROUNDS {
        let (before, mut entries) = (choices.len(), claims.entries(choices.len()).into_iter());
        // A group may grow only because it also has the parts of another point's members.
        choices.retain(|choice| {
            let members = &entries.next().unwrap_or_default();
            let is_part = choice.judged.is_some_and(|all| (1.0..all / 2.0).contains(&members.total()));
            !is_part || History { clock, members, earlier: Vec::new(), died: &counts::NONE }.judge().growth().is_some()
        });
        if choices.len() == before {
            break;
        }
        drop(claims);
        claims = Claims::of(evidence, sight, groups, &choices);
    }
    claims.into_points(evidence, groups, &choices)
}

struct Claims<'a> {
    sight: &'a Sight<'a>,
    /// By group, the index of its choice.
    chosen: Vec<u32>,
    /// By node, the index of the choice that it is part of.
    labels: Vec<u32>,
}

/// The members that one holder has of one choice.
struct Holding {
    holder: Node,
    choice: usize,
    members: u64,
    sample: Node,
}

impl<'a> Claims<'a> {
    fn of(evidence: &Evidence, sight: &'a Sight, groups: &Groups, choices: &[Choice]) -> Self {
        let mut chosen = vec![NO_NODE; groups.all.len()];
        choices.iter().zip(0..).for_each(|(choice, index)| chosen[choice.group as usize] = index);
        let begin = evidence.timeline.begin().min(UNDATED.into()) as u8;
        let labels = sight.owners.inherit(NO_NODE, |node, above| {
            let (period, own) = (sight.periods[node as usize], chosen[sight.groups[node as usize] as usize]);
            let is_part = |it: &Choice| !it.swells && (it.growth.from.min(begin)..UNDATED).contains(&period);
            let is_member = |it: &Choice| it.swells || (it.growth.from..UNDATED).contains(&period);
            match (choices.get(above as usize), choices.get(own as usize)) {
                (Some(outer), _) if is_part(outer) => above,
                (_, Some(choice)) if is_member(choice) => own,
                _ => NO_NODE,
            }
        });
        Claims { sight, chosen, labels }
    }

    /// Whether a node with a label is a member of that choice's own group.
    #[inline]
    fn is_entry(&self, node: Node) -> bool {
        self.chosen[self.sight.groups[node as usize] as usize] == self.labels[node as usize]
    }

    fn labelled(&self) -> impl Iterator<Item = (Node, usize)> {
        (0..).zip(&self.labels).filter(|(_, label)| **label != NO_NODE).map(|(node, &label)| (node, label as usize))
    }

    fn entries(&self, count: usize) -> Vec<Counts> {
        let mut entries = vec![Counts::default(); count];
        for (node, label) in self.labelled().filter(|&(node, _)| self.is_entry(node)) {
            entries[label].add(self.sight.periods[node as usize], 1);
        }
        entries
    }

    /// In order of their holders.
    fn holdings(&self) -> Vec<Holding> {
        let mut found = FxHashMap::<_, (u64, Node)>::default();
        for (node, label) in self.labelled() {
            let holder = self.sight.owners.owner(node);
            if self.labels[holder as usize] as usize != label {
                found.entry((holder, label)).or_insert((0, node)).0 += 1;
            }
        }
        let holding = |((holder, choice), (members, sample))| Holding { holder, choice, members, sample };
        let mut holdings: Vec<Holding> = found.into_iter().map(holding).collect();
        holdings.sort_unstable_by_key(|holding| (holding.holder, holding.choice));
        holdings
    }

    fn into_points(mut self, evidence: &Evidence, groups: &Groups, choices: &[Choice]) -> (Vec<Point>, Vec<u32>) {
        let Sight { graph, owners, .. } = self.sight;
        let mut holdings = self.holdings();
        // A container that swells with its members is no point of its own.
        for holding in holdings.iter().filter(|it| !choices[it.choice].swells) {
            let label = &mut self.labels[holding.holder as usize];
            *label = if choices.get(*label as usize).is_some_and(|it| it.swells) { NO_NODE } else { *label };
        }
        holdings.retain(|holding| self.labels[holding.sample as usize] != NO_NODE);

        let summaries = self.sight.summarize(groups, &self.labels, choices.len(), |node, label, sum| {
            let is_first = self.sight.periods[node as usize] == choices[label as usize].growth.from;
            (sum.entries, sum.first) = (self.is_entry(node).into(), is_first.into());
        });
        let point = |(&choice, summary)| Point { choice, summary, hold: Hold::Program, sampled: 0 };
        let mut points: Vec<Point> = choices.iter().zip(summaries).map(point).collect();
        let mut largest = vec![None::<&Holding>; choices.len()];
        for holding in &holdings {
            largest[holding.choice] =
                largest[holding.choice].filter(|it| it.members >= holding.members).or(Some(holding));
        }
        for holding in largest.into_iter().flatten() {
            points[holding.choice].hold = owners.hold(graph, holding.sample);
        }
        self.add_buffers(groups, &mut points, &holdings);

        let mut bugs = Bugs((0..points.len()).collect());
        self.join_by_holder(&mut bugs, &points, &holdings);
        self.join_by_references(&mut bugs, &points, &holdings);
        join_by_line(evidence, &mut bugs, &points);
        let (points, places) = bugs.merge(evidence, points);
        self.labels.iter_mut().for_each(|label| *label = places.get(*label as usize).copied().unwrap_or(NO_NODE));
        (points, self.labels)
    }

    /// Whether a holder is a container, and not something that holds all sorts.
    fn is_container(&self, node: Node) -> bool {
        matches!(self.sight.owners.role(&self.sight.graph, node), PathRole::Plain | PathRole::Storage)
    }

    /// Adds the room that the members take in their holders. Such a buffer has the line that last made it grow, which
    /// is the line that stores them.
    fn add_buffers(&self, groups: &Groups, points: &mut [Point], holdings: &[Holding]) {
        let sight = self.sight;
        for same in holdings.chunk_by(|a, b| a.holder == b.holder) {
            let holder = same[0].holder;
            if self.is_container(holder) && self.labels[holder as usize] == NO_NODE {
                let each = sight.bytes(holder) as f64 / sight.graph.edges(holder).count().max(1) as f64;
                for holding in same.iter().filter(|holding| !points[holding.choice].choice.swells).collect::<Vec<_>>() {
                    let site = sight.buffers.get(&holder).and_then(|buffer| buffer.site);
                    points[holding.choice].summary.add_block(site, (each * holding.members as f64) as u64);
                }
            }
        }
        for (&node, buffer) in &sight.buffers {
            if let Some(point) = points.get_mut(self.labels[node as usize] as usize) {
                point.sampled += buffer.weight;
                if point.choice.swells {
                    sight.move_to_buffer(groups, node, &mut point.summary);
                }
            }
        }
    }

    /// The keys and values of one Hash are one bug.
    fn join_by_holder(&self, bugs: &mut Bugs, points: &[Point], holdings: &[Holding]) {
        for same in holdings.chunk_by(|a, b| a.holder == b.holder).filter(|same| self.is_container(same[0].holder)) {
            let mut piling = same.iter().filter(|holding| !points[holding.choice].choice.swells);
            let Some(first) = piling.next() else { continue };
            piling.for_each(|holding| bugs.join(first.choice, holding.choice));
        }
    }

    /// So are two points if one refers to half of the other's entries.
    fn join_by_references(&self, bugs: &mut Bugs, points: &[Point], holdings: &[Holding]) {
        let containers = holdings.chunk_by(|a, b| a.holder == b.holder).map(|same| (same[0].holder, same[0].choice));
        let containers =
            containers.filter(|&(holder, choice)| self.is_container(holder) && !points[choice].choice.swells);
        let (mut counted, mut references) = (vec![false; self.labels.len()], FxHashMap::<_, u64>::default());
        for (from, label) in self.labelled().chain(containers).filter(|&(from, _)| from != ROOT) {
            for to in self.sight.graph.edges(from).map(|edge| edge.to) {
                let other = self.labels[to as usize];
                let is_foreign = other != NO_NODE && bugs.leader(other as usize) != bugs.leader(label);
                if is_foreign && self.is_entry(to) && !std::mem::replace(&mut counted[to as usize], true) {
                    *references.entry((label, other as usize)).or_default() += 1;
                }
            }
        }
        let entries: Vec<u64> = points.iter().map(|point| point.summary.total().entries).collect();
        for ((from, to), count) in references {
            if count * 2 >= entries[to] && !points[to].choice.swells {
                bugs.join(from, to);
            }
        }
    }
}

/// What grows in the VM's tables is a side effect of a point from the same line; without lines, of the largest. Points
/// whose entries are made at the very same site are one bug too.
fn join_by_line(evidence: &Evidence, bugs: &mut Bugs, points: &[Point]) {
    let mut order: Vec<(usize, Sum)> = points.iter().map(|point| point.summary.total()).enumerate().collect();
    order.retain(|(_, total)| total.objects > 0);
    order.sort_by_cached_key(|&(index, total)| (is_side_effect(evidence, &points[index]), u64::MAX - total.bytes));
    let (mut by_line, mut by_site) = (FxHashMap::<FrameId, usize>::default(), FxHashMap::default());
    for &(index, _) in &order {
        let (point, lines) = (&points[index], points[index].summary.lines(evidence));
        if is_side_effect(evidence, point) {
            let same_line = lines.iter().filter_map(|line| by_line.get(line).copied()).min();
            same_line
                .or((lines.is_empty() && !point.choice.swells).then_some(order[0].0))
                .inspect(|&it| bugs.join(it, index));
        }
        lines.into_iter().for_each(|line| _ = by_line.entry(line).or_insert(index));
        let entries = point.summary.parts.iter().filter(|(_, sum)| sum.entries > 0 && !point.choice.swells);
        for site in entries.filter_map(|(&(_, site), _)| site).filter(|_| evidence.has_every_site()) {
            bugs.join(*by_site.entry(site).or_insert(index), index);
        }
    }
}

fn is_side_effect(evidence: &Evidence, point: &Point) -> bool {
    point.hold == Hold::Vm
        || point.summary.head(evidence).is_some_and(|(head, _)| evidence.ranks.of(head) == Rank::Internal)
}

/// Sets of points; each has the index of another in its set, and the leader its own.
struct Bugs(Vec<usize>);

impl Bugs {
    #[inline]
    fn leader(&mut self, mut point: usize) -> usize {
        while self.0[point] != point {
            self.0[point] = self.0[self.0[point]];
            point = self.0[point];
        }
        point
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.leader(one), self.leader(other));
        self.0[other] = one;
    }

    /// One point for each set, and where each old one went. The largest that the program holds speaks for its set.
    fn merge(mut self, evidence: &Evidence, points: Vec<Point>) -> (Vec<Point>, Vec<u32>) {
        let mut places = vec![NO_NODE; points.len()];
        let mut order: Vec<(usize, Point)> = points.into_iter().enumerate().collect();
        order.retain(|(_, point)| !point.summary.parts.is_empty());
        order.sort_by_cached_key(|(_, it)| {
            (it.choice.swells, is_side_effect(evidence, it), u64::MAX - it.summary.total().bytes)
        });
        let (mut merged, mut leaders) = (Vec::<Point>::new(), FxHashMap::default());
        for (index, mut point) in order {
            let place = *leaders.entry(self.leader(index)).or_insert(merged.len());
            places[index] = place as u32;
            match merged.get_mut(place) {
                Some(first) => {
                    if point.choice.swells || is_side_effect(evidence, &point) && first.hold != Hold::Vm {
                        point.summary.parts.values_mut().for_each(|sum| sum.entries = 0);
                    }
                    first.sampled += point.sampled;
                    first.summary.absorb(point.summary);
                }
                None => merged.push(point),
            }
        }
        (merged, places)
    }
}
