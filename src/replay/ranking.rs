//! The role of each process of a recording, and which reel a command takes when none is named.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::successors;

use super::Role;
use super::outline::{Outline, Progress};
use crate::reel::wire::process::Title;

/// Fewer allocations than this count as none. It rejects a heartbeat, and the exit.
const LEAST_WORK: u64 = 10_000;
/// A process only launched another if it did less than this many times the allocations of its loading before its
/// `exec`. It rejects a server that restarts itself after serving.
const LAUNCHING_PER_LOADING: u64 = 3;
/// What a process did before it forked was start-up if its workers did at least this fraction of that. It rejects a
/// job that forks a small helper as it ends.
const WORKERS_FRACTION: u64 = 20;
/// A process goes before the busiest if it grew by this fraction and these bytes more. It rejects workers whose heaps
/// merely took their last step at different times.
const LEAD_FRACTION: i64 = 4;
const LEAD_BYTES: i64 = 4 << 20;
/// How far a process's ancestors are followed.
const MOST_GENERATIONS: usize = 32;

/// A reel as it compares with the others.
#[derive(Debug)]
pub struct Ranked {
    /// 0 for the reel that says most.
    pub place: usize,
    /// `None` for an import.
    pub role: Option<Role>,
    pub missed_cycles: u64,
    pub has_heap: bool,
}

/// By the reels' ids. The one that says most is the busiest after start-up, unless another grew clearly more. The outlines are in
/// order of process id and number. `has_all` is false if the recording has lost reels.
pub fn rank(outlines: &[Outline], has_all: bool) -> BTreeMap<String, Ranked> {
    let family = Family::of(outlines);
    let roles: Vec<Role> = (0..outlines.len()).map(|index| family.role(index, has_all)).collect();
    let after_start_up: Vec<(Progress, bool)> = (0..outlines.len())
        .map(|index| match roles[index] {
            Role::Launcher => (Progress::default(), true),
            _ => family.after_start_up(index),
        })
        .collect();

    let mut order: Vec<usize> = (0..outlines.len()).collect();
    order.sort_by_key(|&index| {
        let ((Progress { work, .. }, starts_others), outline) = (after_start_up[index], &outlines[index]);
        let work = if work < LEAST_WORK { 0 } else { work };
        // JRuby's work is unknown. It goes before all that it started, and before a CRuby that did none.
        let header = &outline.header;
        let is_own = !family.is_under_jruby(index);
        Reverse((is_own, work, header.is_jruby(), !starts_others, outline.cycles, header.started_at))
    });
    let growth = |place: usize| after_start_up[order[place]].0.growth.max(0);
    if let Some(place) = (0..order.len()).rev().max_by_key(|&place| growth(place))
        && growth(place) - growth(0) >= LEAD_BYTES + growth(0) / LEAD_FRACTION
    {
        order[..=place].rotate_right(1);
    }
    let ranked = |(place, index): (usize, usize)| {
        let Outline { id, missed_cycles, is_import, header, .. } = &outlines[index];
        let role = (!is_import).then_some(roles[index]);
        (id.clone(), Ranked { place, role, missed_cycles: *missed_cycles, has_heap: !header.is_jruby() })
    };
    order.into_iter().enumerate().map(ranked).collect()
}

/// Who started whom. A *program* is the reels that one process wrote between two calls of `exec`, and is named by the
/// index of the first.
struct Family<'a> {
    outlines: &'a [Outline],
    /// Of each reel.
    programs: Vec<usize>,
    /// The program that started each reel's process.
    parents: Vec<Option<usize>>,
    /// The programs that each program forked, oldest first.
    workers: BTreeMap<usize, Vec<usize>>,
}

impl<'a> Family<'a> {
    fn of(outlines: &'a [Outline]) -> Family<'a> {
        let mut programs: Vec<usize> = Vec::new();
        for (index, outline) in outlines.iter().enumerate() {
            let goes_on = |before: &Outline| before.header.pid == outline.header.pid && before.exec_at.is_none();
            programs.push(if outlines[..index].last().is_some_and(goes_on) { programs[index - 1] } else { index });
        }
        let parent = |child: &Outline| {
            let (pid, began) = (child.header.parent_pid, child.header.started_at);
            let reels = outlines.partition_point(|it| it.header.pid < pid)..outlines.len();
            let mut reels = reels.take_while(|&index| outlines[index].header.pid == pid && pid != 0);
            reels.find(|&index| outlines[index].exec_at.is_none_or(|ended| ended >= began)).map(|index| programs[index])
        };
        let parents: Vec<_> = programs.iter().map(|&program| parent(&outlines[program])).collect();

        let mut workers: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, outline) in outlines.iter().enumerate() {
            // `system` may fork too, but that child calls `exec` at once.
            if let Some(parent) = parents[index].filter(|_| programs[index] == index && outline.is_forked)
                && !is_launcher(outline)
            {
                workers.entry(parent).or_default().push(index);
            }
        }
        workers.values_mut().for_each(|workers| workers.sort_by_key(|&index| outlines[index].header.started_at));
        Family { outlines, programs, parents, workers }
    }

    fn role(&self, index: usize, has_all: bool) -> Role {
        let (outline, program) = (&self.outlines[index], self.programs[index]);
        if let Title::Worker(number) = outline.title {
            return Role::Worker(Some(number.into()));
        }
        let siblings = self.parents[index].and_then(|parent| self.workers.get(&parent));
        let age = |index: usize| (self.outlines[index].header.started_at, index);
        match siblings.and_then(|siblings| siblings.binary_search_by_key(&age(program), |&it| age(it)).ok()) {
            _ if self.workers.contains_key(&program) => Role::Master,
            // A number of ours could be taken for the server's.
            Some(place) => Role::Worker((has_all && outline.title == Title::Other).then_some(place as u32 + 1)),
            None if program == index && is_launcher(outline) => Role::Launcher,
            None if self.parents[index].is_some() => Role::Child,
            None => Role::Main,
        }
    }

    fn is_under_jruby(&self, index: usize) -> bool {
        // Reused process ids can make a circle.
        let ancestors = successors(self.parents[index], |&parent| self.parents[parent]);
        ancestors.take(MOST_GENERATIONS).any(|ancestor| self.outlines[ancestor].header.is_jruby())
    }

    /// What a reel shows after start-up, and whether its process is there to start workers.
    fn after_start_up(&self, index: usize) -> (Progress, bool) {
        let outline = &self.outlines[index];
        let whole = outline.progress_since(0);
        let Some(workers) = self.workers.get(&self.programs[index]) else { return (whole, false) };
        let since_fork = outline.progress_since(self.outlines[workers[0]].header.started_at);
        let of_workers = workers.iter().map(|&worker| self.outlines[worker].progress_since(0).work);
        let of_workers = of_workers.fold(0, u64::saturating_add);
        if self.outlines[workers[0]].title != Title::Other && !matches!(outline.title, Title::Worker(_)) {
            // The master of such a server serves nothing, however long it hears its workers' heartbeats.
            (Progress { work: 0, ..since_fork }, true)
        } else if of_workers >= LEAST_WORK.max((whole.work - since_fork.work) / WORKERS_FRACTION) {
            (since_fork, true)
        } else {
            (whole, false)
        }
    }
}

fn is_launcher(outline: &Outline) -> bool {
    let most_work = outline.loading.saturating_mul(LAUNCHING_PER_LOADING).max(LEAST_WORK);
    outline.exec_at.is_some() && outline.progress_since(0).work < most_work
}
