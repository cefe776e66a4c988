//! The causes that a reel's graphs show: leaks, what is held, and a peak.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Kind, Manner};
use super::choices::Series;
use super::draft::{Draft, Measure};
use super::evidence::{Evidence, LATE};
use super::groups::Groups;
use super::points::{self, Choice};
use super::sight::{Sight, Tallies};
use super::snapshots::Snapshot;
use super::timeline::{OLDER, Period, UNDATED};
use super::{bulk, draft};
use crate::analysis::holders::sets::{self, Holding};
use crate::analysis::holders::{Hold, NO_NODE};
use crate::analysis::leaks::{Basis, Leak, is_core};
use crate::reel::wire::event::EventKind;
use crate::replay::{ClassId, FrameId, SiteId};

/// A point is gone if under this share of its members is left.
const GONE: f64 = 0.1;
/// It was a leak if it lived, and its sites went on allocating, until this share of the run. It rejects a batch that
/// was finished and dropped.
const UNTIL_THE_END: f64 = 0.9;
/// Sites go on if they keep this share of their pace.
const GOES_ON: f64 = 0.4;
/// It must have had this many bytes. It rejects a list that the program keeps for a report at its end.
const LEAST_GONE_BYTES: u64 = 1 << 20;
/// And a graph must have seen it after this share of the run.
const SEEN_LATE: f64 = 0.5;

#[derive(Default)]
pub struct Found {
    pub drafts: Vec<Draft>,
    /// What grew like a leak, and was gone at the end.
    pub released: Vec<Leak>,
    /// By the name of a class, its bytes in the last graph.
    pub real_bytes: FxHashMap<String, u64>,
    /// The lines whose blocks are counted with their wrappers.
    pub wrapped: FxHashSet<FrameId>,
}

struct Judge<'a> {
    evidence: &'a Evidence<'a>,
    snapshots: &'a [Snapshot],
    groups: Groups,
    /// For each snapshot, with the clock's reading.
    graphs: Vec<(f64, Tallies)>,
    found: Found,
}

/// `by_class` are the leaks that were found without a graph. Those that the graphs cannot judge get their holders.
pub fn find(evidence: &Evidence, snapshots: &[Snapshot], can_judge: bool, by_class: Vec<Draft>) -> Result<Found> {
    let snapshots = if can_judge { snapshots } else { &snapshots[snapshots.len() - 1..] };
    let (groups, graphs, found) = Default::default();
    let mut judge = Judge { evidence, snapshots, groups, graphs, found };
    for (index, snapshot) in snapshots.iter().enumerate() {
        let sight = Sight::load(evidence, &mut judge.groups, snapshot)?;
        judge.graphs.push((evidence.timeline.until(judge.time(index)).total, sight.tally(evidence, &judge.groups)));
        if index + 1 == snapshots.len() {
            judge.judge_last(sight, can_judge, by_class)?;
            break;
        }
    }
    let mut gone = FxHashSet::default();
    let mut in_local = FxHashSet::default();
    judge.judge_gone(&mut gone, &mut in_local)?;
    judge.judge_peak(&gone, &in_local)?;
    Ok(judge.found)
}

/// The keys of a summary's parts.
type Strata = FxHashSet<(Option<ClassId>, Option<SiteId>)>;

impl Judge<'_> {
    fn time(&self, graph: usize) -> f64 {
        self.evidence.timeline.periods.at(self.snapshots[graph].moment)
    }

    fn progress(&self, graph: usize) -> f64 {
        self.evidence.timeline.progress(self.time(graph))
    }

    fn choices(&self, graph: usize) -> Vec<Choice> {
        let clock = &self.evidence.timeline.until(self.time(graph));
        Series { evidence: self.evidence, groups: &self.groups, clock, graphs: &self.graphs[..=graph] }.choices()
    }

    /// Whether a choice's site went on allocating after a graph, and its objects were not found dead, until the end.
    fn goes_on(&self, graph: usize, choice: &Choice) -> bool {
        let (evidence, periods) = (self.evidence, &self.evidence.timeline.periods);
        let begin = periods.start(evidence.timeline.begin());
        let end = periods.containing(begin + UNTIL_THE_END * (periods.end() - begin));
        let (now, stratum) = (periods.containing(self.time(graph)), self.groups.all[choice.group as usize].stratum);
        let members = self.graphs[graph].1.groups[choice.group as usize].members.total();
        let dead =
            evidence.strata.fates.get(&stratum).map_or(0.0, |it| it.found_dead.sum(|it| (now..end).contains(&it)));
        let keeps_pace = stratum.1.filter(|_| !choice.swells && now < end).is_none_or(|site| {
            let pace = |from: Period, to: Period| {
                evidence.strata.born(site).sum(|period| (from..to).contains(&period)) / f64::from((to - from).max(1))
            };
            pace(now + (end - now) / 2, periods.count() as Period) >= GOES_ON * pace(choice.growth.from.min(now), now)
        });
        keeps_pace && (dead * 2.0 < members || stratum.1.is_none() && is_core(evidence.reel.kinds.class(stratum.0)))
    }

    /// The bytes of a choice's own members at each graph up to this one.
    fn sizes(&self, graph: usize, choice: &Choice) -> Vec<(usize, u64)> {
        let bytes = |tallies: &Tallies| tallies.groups.get(choice.group as usize).map_or(0, |tally| tally.bytes);
        self.snapshots
            .iter()
            .zip(&self.graphs[..=graph])
            .map(|(it, (_, tallies))| (it.moment, bytes(tallies)))
            .collect()
    }

    /// The leaks among the choices, with their holds, and each node's index among them.
    fn leaks(&self, graph: usize, sight: &Sight, choices: Vec<Choice>) -> (Vec<(Draft, Hold)>, Vec<u32>) {
        let (evidence, time) = (self.evidence, self.time(graph));
        let (points, mut labels) = points::find(evidence, sight, &self.groups, &evidence.timeline.until(time), choices);
        let mut live = vec![0; evidence.reel.kinds.classes.len()];
        sight.reached().for_each(|node| live[self.groups.shapes[sight.shape_id(node)].class.0 as usize] += 1);
        // After the graph at the end, only the recorder has allocated.
        let last = evidence.reel.last();
        let is_at_end = (last.kind, last.cycle) == (EventKind::Finish, sight.graph.scope.cycle);
        let rest = if is_at_end { 0.0 } else { 1.0 / self.progress(graph) - 1.0 };
        let room = evidence.memory.map_or(0, |memory| memory.peak_rss.saturating_sub(sight.snapshot.rss));

        let (mut leaks, mut places) = (Vec::new(), Vec::new());
        for point in points {
            let (choice, mut growth) = (point.choice, point.choice.growth);
            // `attach` ends at any moment, such as halfway through a job that builds its result.
            let is_result = || draft::is_bulk(evidence, point.summary.total().objects, growth.span, time);
            growth.certain &= !(evidence.reel.header.attached && point.hold == Hold::LocalVariable && is_result());
            // What it gained after the graph is worked out from its pace, and must fit in what the process gained.
            let later = if rest > draft::NEGLIGIBLE && self.goes_on(graph, &choice) { rest / growth.span } else { 0.0 };
            let factor = 1.0 + later.min(room as f64 / point.summary.total().bytes as f64);
            let at = Measure { time, cycle: sight.graph.scope.cycle, factor };
            let library = sight.library(evidence, &point.summary);
            let mut draft = Draft::growing(evidence, Kind::Leak, point.summary, growth, at);
            let is_leak =
                if choice.swells { point.hold != Hold::Vm } else { draft.is_leak_of_objects(evidence, growth, at) };
            places.push(if is_leak { leaks.len() as u32 } else { NO_NODE });
            if is_leak {
                draft.cause.library = library.map(|id| evidence.library_name(id));
                if choice.swells {
                    draft.cause.manner = Manner::Swelling;
                    draft.cause.objects = draft.head.map(|head| draft.summary.classes()[&head].objects);
                }
                if choice.swells || growth.is_backlog {
                    draft.summary.picks.sizes = self.sizes(graph, &choice);
                }
                draft.sampled = point.sampled.min(draft.outside);
                draft.add_leak(evidence, growth.share * factor, |class| live[class.0 as usize]);
                leaks.push((draft, point.hold));
            }
        }
        labels.iter_mut().for_each(|label| *label = places.get(*label as usize).copied().unwrap_or(NO_NODE));
        (leaks, labels)
    }

    fn judge_last(&mut self, sight: Sight, can_judge: bool, mut by_class: Vec<Draft>) -> Result<()> {
        let last = self.graphs.len() - 1;
        let bytes = sight.graph.bytes_by_class();
        self.found.real_bytes = bytes.into_iter().map(|(class, bytes)| (class.to_owned(), bytes)).collect();
        let (leaks, mut labels) = self.leaks(last, &sight, if can_judge { self.choices(last) } else { Vec::new() });
        let mut drafts: Vec<Draft> = leaks.into_iter().map(|(draft, _)| draft).collect();
        if can_judge {
            self.found.wrapped = sight.wrapped.keys().copied().collect();
            let total = self.graphs[last].1.bytes
                - drafts.iter().map(|it| it.summary.total().bytes).sum::<u64>().min(self.graphs[last].1.bytes);
            bulk::add_held(self.evidence, &sight, &self.groups, total, &mut drafts, &mut labels);
        }
        if can_judge && self.progress(last) >= LATE {
            // One graph cannot show a backlog.
            by_class.retain(|draft| last == 0 && draft.leak.as_ref().is_some_and(|leak| leak.basis == Basis::Counts));
        }
        let leaks = drafts.iter().filter_map(|draft| draft.leak.as_ref());
        let explained: FxHashSet<ClassId> = leaks.flat_map(Leak::classes).collect();
        by_class.retain(|draft| draft.head.is_none_or(|head| !explained.contains(&head)));
        let drafts = self.add_holders(sight, labels, drafts, by_class)?;
        self.found.drafts.extend(drafts);
        Ok(())
    }

    /// `labels` has each node's index among the `drafts`. The objects of those `by_class` go by class and birth.
    fn add_holders(
        &self,
        sight: Sight,
        labels: Vec<u32>,
        mut drafts: Vec<Draft>,
        by_class: Vec<Draft>,
    ) -> Result<Vec<Draft>> {
        let wanted = self.evidence.lists_members;
        let mut lists = if wanted { sight.list(self.evidence, &labels, drafts.len())? } else { Vec::new() }.into_iter();
        for draft in &mut drafts {
            draft.summary.picks.listed = Some((sight.snapshot.taken_at, lists.next().unwrap_or_default()));
        }
        let (labelled, periods) = (drafts.len(), &self.evidence.timeline.periods);
        let cohort = |(draft, index): (&Draft, usize)| {
            let first = periods.cycle(periods.start(0)).max(draft.cause.first_cycle?);
            Some((draft.head?, (index, periods.of_cycle(first).min(periods.of_cycle(first.saturating_sub(1))))))
        };
        let cohorts: FxHashMap<ClassId, (usize, Period)> = by_class.iter().zip(labelled..).filter_map(cohort).collect();
        drafts.extend(by_class);
        if drafts.is_empty() {
            return Ok(drafts);
        }
        let (graph, owners, sets) = sight.into_sets(&self.groups, labels, |label, class, period| {
            // Of dumps, `leaks` counts the objects of one interval.
            let is_counted = |leak: &Leak| leak.basis != Basis::Dumps || period == periods.of_cycle(leak.first_cycle);
            let is_its = |draft: &&Draft| draft.head == Some(class) && draft.leak.as_ref().is_none_or(is_counted);
            let own = drafts.get(label as usize).filter(is_its).map(|_| label as usize);
            let of_cohort =
                cohorts.get(&class).filter(|(_, from)| period == UNDATED || (*from..OLDER).contains(&period));
            own.or(of_cohort.map(|(index, _)| *index))
        });
        let rows = sets::rows(&graph, &owners, sets, drafts.len());
        for (index, (draft, Holding { rows, second })) in drafts.iter_mut().zip(rows).enumerate() {
            draft.cause.second_holder = second;
            draft.cause.holder = rows.first().map(|row| row.path.clone());
            if let Some(row) = rows.first().filter(|_| index >= labelled) {
                let each = row.retained_bytes as f64 / row.objects as f64;
                let bytes = (each * draft.cause.objects.unwrap_or(0) as f64) as u64;
                draft.add_sampled(bytes.saturating_sub(draft.cause.bytes));
                draft.cause.slots_only = false;
            }
            if let Some(leak) = &mut draft.leak {
                (leak.holder, leak.holders) = (rows.first().cloned(), rows);
            }
        }
        Ok(drafts)
    }

    /// Finds what grew until the program ended, and was freed only then. `gone` gets the strata of such leaks, and
    /// `in_local` of what a local variable held.
    fn judge_gone(&mut self, gone: &mut Strata, in_local: &mut Strata) -> Result<()> {
        let last = self.graphs.len() - 1;
        let members = |graph: usize, id: usize| {
            self.graphs[graph].1.groups.get(id).map_or((0.0, 0), |it| (it.members.total(), it.bytes))
        };
        let candidates =
            (0..last).rev().take_while(|&it| self.progress(it) >= SEEN_LATE && self.progress(it + 1) >= UNTIL_THE_END);
        let vanished = |graph: usize| {
            let mut choices = self.choices(graph);
            choices.retain(|choice| {
                let family = if choice.swells { choice.group } else { self.groups.all[choice.group as usize].family };
                let [then, now] = [graph, last].map(|graph| members(graph, family as usize));
                let is_gone = if choice.swells { (now.1 as f64) < GONE * then.1 as f64 } else { now.0 < GONE * then.0 };
                let own = [graph, last].map(|graph| members(graph, choice.group as usize).0);
                (is_gone || own[1] < GONE * own[0]) && self.goes_on(graph, choice)
            });
            (!choices.is_empty()).then_some((graph, choices))
        };
        let Some((graph, choices)) = candidates.filter_map(vanished).next() else { return Ok(()) };

        let sight = Sight::load(self.evidence, &mut self.groups, &self.snapshots[graph])?;
        let (leaks, labels) = self.leaks(graph, &sight, choices);
        let (drafts, holds): (Vec<Draft>, Vec<Hold>) = leaks.into_iter().unzip();
        for (mut draft, hold) in self.add_holders(sight, labels, drafts, Vec::new())?.into_iter().zip(holds) {
            // Objects may also have a new owner in the last graph.
            if self.share_left(graph, &draft) >= 0.5 {
                continue;
            }
            // A method that a signal ends would have gone on.
            let has_returned = hold == Hold::LocalVariable && !self.evidence.reel.was_interrupted();
            let is_leak = !has_returned && draft.cause.bytes >= LEAST_GONE_BYTES;
            let is_own = draft.head.is_some_and(|head| !is_core(self.evidence.reel.kinds.class(head)));
            self.found.released.extend(draft.leak.clone().filter(|_| is_own));
            if is_leak {
                gone.extend(draft.summary.parts.keys());
                draft.cause.freed_at_exit = true;
                self.found.drafts.push(draft);
            } else if hold == Hold::LocalVariable {
                in_local.extend(draft.summary.parts.keys());
            }
        }
        Ok(())
    }

    /// How many bytes the last graph has of a draft's strata beyond what others had of them then, as a share of its own.
    fn share_left(&self, graph: usize, draft: &Draft) -> f64 {
        let (then, now) = (&self.graphs[graph].1.shapes, &self.graphs[self.graphs.len() - 1].1.shapes);
        let is_its = |id: &usize| {
            let shape = self.groups.shapes[*id];
            draft.summary.parts.contains_key(&(Some(shape.class), shape.site))
        };
        let freed: u64 = (0..then.len()).filter(is_its).map(|id| then[id].saturating_sub(now[id])).sum();
        if draft.cause.manner == Manner::Swelling {
            0.0
        } else {
            1.0 - freed as f64 / draft.summary.total().bytes as f64
        }
    }

    fn judge_peak(&mut self, gone: &Strata, in_local: &Strata) -> Result<()> {
        let is_new = |id: usize| !gone.contains(&(Some(self.groups.shapes[id].class), self.groups.shapes[id].site));
        let tallies: Vec<&Tallies> = self.graphs.iter().map(|(_, tallies)| tallies).collect();
        let Some((graph, freed)) = bulk::highest(&tallies, is_new) else { return Ok(()) };
        let sight = Sight::load(self.evidence, &mut self.groups, &self.snapshots[graph])?;
        let (mut draft, labels) = bulk::peak(self.evidence, &sight, &self.groups, &freed);
        let local: u64 =
            draft.summary.parts.iter().filter(|(key, _)| in_local.contains(key)).map(|(_, it)| it.bytes).sum();
        if local * 2 > draft.summary.total().bytes {
            draft.cause.manner = Manner::InLocalVariable;
        }
        let drafts = self.add_holders(sight, labels, vec![draft], Vec::new())?;
        self.found.drafts.extend(drafts);
        Ok(())
    }
}
