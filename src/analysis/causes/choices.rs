//! Judges each group of a graph by its members' births, and by what it was in earlier graphs.

use rustc_hash::FxHashMap;

use super::counts::{self, Counts};
use super::evidence::{Evidence, Replacement};
use super::groups::{GroupId, Groups, Tally};
use super::history::{Growth, History, Judgement, Look};
use super::points::Choice;
use super::sight::Tallies;
use super::swelling::{self, ARRAY_GROWTH, BUFFER_GROWTH};
use super::timeline::{Clock, Scale};
use crate::analysis::leaks::growth::Count;
use crate::reel::wire::kinds::Type;

/// A group with fewer members is too thin to be judged alone.
const THIN: f64 = 20.0;
/// A group grows only if its family gained this share of what it gained. It rejects new entries that replace those
/// from another line, or from before the reel.
const NET_GAIN: f64 = 0.5;
/// That is measured over this share of its members, the newest. It rejects a cache that filled up a while ago.
const RECENT_GAIN: f64 = 0.1;
/// Objects swell only if this share of them was there when they were first seen. It rejects more large objects.
const SAME_OBJECTS: f64 = 0.8;
/// And if they gain this many bytes. It rejects the tables of the VM and of libraries, which grow as code is first used.
const LEAST_SWELLING: u64 = 512 << 10;
/// A container with under this many bytes for each new object that it owns has grown with those, and is judged by them.
const BYTES_PER_CHILD: u64 = 200;

/// The groups in several graphs. The last is the one that is judged.
pub struct Series<'a> {
    pub evidence: &'a Evidence<'a>,
    pub groups: &'a Groups,
    pub clock: &'a Clock,
    /// Each with the clock's reading.
    pub graphs: &'a [(f64, Tallies)],
}

impl Series<'_> {
    pub fn choices(&self) -> Vec<Choice> {
        let now = &self.graphs[self.graphs.len() - 1].1.groups;
        let is_candidate =
            |id: &GroupId| now[*id as usize].members.iter().next().is_some() && !self.groups.all[*id as usize].is_part;
        let mut families = FxHashMap::<GroupId, Vec<GroupId>>::default();
        let mut choices = Vec::new();
        for id in (0..now.len() as GroupId).filter(|&id| self.groups.all[id as usize].family != id) {
            families.entry(self.groups.all[id as usize].family).or_default().extend(Some(id).filter(is_candidate));
            choices.extend(self.swelling(id).map(|growth| Choice { group: id, growth, swells: true, judged: None }));
        }
        let mut replaces = vec![false; now.len()];
        for (family, members) in families {
            self.choose_among(family, &members, &mut replaces, &mut choices);
        }
        // What the new entries of a full cache own is no leak either. A group comes after its holder's.
        (0..now.len()).for_each(|id| replaces[id] |= replaces[self.groups.all[id].holder as usize]);
        choices.retain(|choice| choice.swells || !replaces[choice.group as usize]);
        choices.sort_by_key(|choice| (choice.group, choice.swells));
        choices.dedup_by_key(|choice| choice.group);
        choices
    }

    fn tallies(&self, id: GroupId) -> impl DoubleEndedIterator<Item = (f64, Option<&Tally>)> {
        self.graphs.iter().map(move |(at, tallies)| (*at, tallies.groups.get(id as usize)))
    }

    fn looks(&self, id: GroupId) -> Vec<Look<'_>> {
        self.tallies(id)
            .map(|(at, tally)| Look { at, members: tally.map_or(&counts::NONE, |it| &it.members) })
            .collect()
    }

    fn judge(&self, id: GroupId, died: &Counts) -> Judgement {
        let mut earlier = self.looks(id);
        let members = earlier.pop().expect("there is a graph").members;
        History { clock: self.clock, members, earlier, died }.judge()
    }

    /// The entries of a leak may come from many lines, each too seldom to tell. Their family then speaks for them.
    fn choose_among(&self, family: GroupId, members: &[GroupId], replaces: &mut [bool], choices: &mut Vec<Choice>) {
        let died = |id: GroupId| self.evidence.strata.died(self.groups.all[id as usize].stratum);
        let size = |id: GroupId| self.tallies(id).next_back().and_then(|it| it.1).map_or(0.0, |it| it.members.total());
        let judge = |&id: &GroupId| match self.judge(id, died(id)) {
            Judgement::Grows(growth) => {
                let replacement = self.replacement(id, family);
                replaces[id as usize] = replacement == Replacement::Yes;
                Judgement::Grows(Growth { certain: growth.certain && replacement == Replacement::No, ..growth })
            }
            other => other,
        };
        let alone: Vec<Judgement> = members.iter().map(judge).collect();
        let mut all_died = Counts::default();
        members.iter().for_each(|&id| all_died.add_all(died(id)));
        let is_mixed = members.len() > 1 && members.iter().all(|&id| !replaces[id as usize]);
        let together = is_mixed.then(|| self.judge(family, &all_died).growth()).flatten();
        let is_certain = |it: &Judgement| it.growth().is_some_and(|growth| growth.certain);
        let has_certain = alone.iter().zip(members).any(|(it, &id)| is_certain(it) && size(id) >= THIN);
        for (&group, alone) in members.iter().zip(alone) {
            let is_part = |growth: &Growth| match alone {
                Judgement::Evicts => growth.is_backlog && !has_certain,
                _ => !is_certain(&alone) && (!has_certain || size(group) < THIN),
            };
            let (growth, judged) = match together.filter(is_part) {
                Some(growth) => (Some(growth), None),
                None => (alone.growth(), Some(size(group))),
            };
            choices.extend(growth.map(|growth| Choice { group, growth, swells: false, judged }));
        }
    }

    /// Whether a growing group has only taken the place of other objects.
    fn replacement(&self, id: GroupId, family: GroupId) -> Replacement {
        let (own, all) = (self.looks(id), self.looks(family));
        let now = own.len() - 1;
        let gain = |since: usize| all[now].members.total() - all[since].members.total();
        // With a site, those from before the reel are in the group too.
        let new = |since: usize| own[now].members.sum(|_| true) - own[since].members.sum(|_| true);
        let (size, older) = (own[now].members.sum(|_| true), all[now].members.older);
        let has_gained = |&since: &usize| new(since) >= (RECENT_GAIN * size).max(THIN / 4.0);
        let Some(since) = (0..now).filter(|&at| all[at].members.total() > 0.0).rfind(has_gained) else {
            let has_older = older > 0 || self.clock.scale == Scale::Dumps && now == 0;
            let class = self.groups.all[id as usize].stratum.0;
            return if has_older { self.evidence.replacement(class, size, older > 0) } else { Replacement::No };
        };
        // The family is as large as at the latest look since which the group has gained much, and has lost its oldest.
        let least = NET_GAIN * new(since);
        let lost_older = all[since].members.older.saturating_sub(older) as f64 >= least;
        match gain(since).abs() < least && (lost_older || self.judge(family, &counts::NONE) == Judgement::Evicts) {
            true => Replacement::Yes,
            false => Replacement::No,
        }
    }

    fn swelling(&self, id: GroupId) -> Option<Growth> {
        let now = self.tallies(id).next_back()?.1.filter(|now| now.bytes >= LEAST_SWELLING)?;
        let first = self.tallies(id).filter_map(|(_, tally)| tally).find(|tally| tally.bytes > 0)?;
        let children = now.children.saturating_sub(first.children);
        if first.members.total() < SAME_OBJECTS * now.members.total()
            || now.bytes < BYTES_PER_CHILD * children
            || now.bytes < first.bytes + LEAST_SWELLING
        {
            return None;
        }
        let sizes = |of: fn(&Tally) -> u64| {
            Vec::from_iter(self.tallies(id).map(|(at, tally)| Count { at, value: tally.map_or(0, of) as f64 }))
        };
        let factor = if self.groups.all[id as usize].ty == Type::ARRAY { ARRAY_GROWTH } else { BUFFER_GROWTH };
        // Many objects that are each filled once do not swell.
        swelling::judge(&sizes(|tally| tally.largest), factor).and(swelling::judge(&sizes(|tally| tally.bytes), factor))
    }
}
