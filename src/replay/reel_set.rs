//! The reels of a recording that a command needs, and the choice of one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use rayon::prelude::*;

use super::outline::Outline;
use super::ranking::{self, Ranked};
use super::{Reel, Role};
use crate::reel::text::shell_path;
use crate::reel::{Recording, ReelFolder, files};

/// Which reels to open. A server that forks for each job leaves thousands.
#[derive(Debug, Clone, Copy)]
pub enum Needed<'a> {
    All,
    /// Those that [`ReelSet::choose`] and [`ReelSet::with_heap`] give.
    Default,
    /// Those, and the one that [`ReelSet::worker`] gives.
    DefaultAndWorker,
    /// Those with this id or process id. No other reel is touched, so they have no roles.
    Named(&'a str),
    /// The same, with their roles, for which the events of all reels are read.
    NamedWithRoles(&'a str),
}

pub struct ReelSet {
    pub recording: Recording,
    /// Those that were needed, in order of process id and number; never empty.
    pub reels: Vec<Reel>,
    /// A sentence for each reel that was tried and could not be opened.
    pub unreadable: Vec<String>,
    /// How many reels the recording has.
    pub count: u64,
    /// How many more `--max-total-size` has deleted.
    pub deleted: u64,
    /// All that were considered.
    folders: Vec<ReelFolder>,
    /// By their ids.
    ranking: BTreeMap<String, Ranked>,
}

impl ReelSet {
    pub fn open(path: &Path) -> Result<ReelSet> {
        ReelSet::open_only(path, Needed::All)
    }

    pub fn open_only(path: &Path, needed: Needed) -> Result<ReelSet> {
        let recording = Recording::open(path)?;
        files::allow_many_open_files();
        let (mut folders, deleted) = (recording.reels()?, recording.deleted_reels());
        let mut count = folders.len();
        if let Needed::Named(name) = needed {
            folders.retain(|folder| folder.is_called(name));
        }
        // What keeps a reel from having an outline is told when it is opened.
        let outlines: Vec<_> = folders.par_iter().map(|folder| Outline::read(folder).ok().flatten()).collect();
        let ranking = ranking::rank(&Vec::from_iter(outlines.into_iter().flatten()), deleted == 0);

        let (mut reels, mut failures) = (Vec::new(), Vec::new());
        let worker = ranking.values().filter(|it| is_worker(it.role)).map(|it| it.place).min();
        let with_heap = ranking.values().filter(|it| it.has_heap).map(|it| it.place).min();
        let is_default = |it: &Ranked| it.place == 0 || Some(it.place) == with_heap;
        for folder in &folders {
            let ranked = ranking.get(&folder.id);
            let is_needed = match needed {
                Needed::All => true,
                Needed::Default => ranked.is_none_or(is_default),
                Needed::DefaultAndWorker => ranked.is_none_or(|it| is_default(it) || Some(it.place) == worker),
                Needed::Named(name) | Needed::NamedWithRoles(name) => folder.is_called(name),
            };
            match is_needed.then(|| Reel::open(folder)) {
                Some(Ok(Some(mut reel))) => {
                    reel.role = ranked.and_then(|it| it.role).filter(|_| !matches!(needed, Needed::Named(_)));
                    reels.push(reel);
                }
                Some(unusable) => {
                    failures.extend(unusable.err());
                    count -= 1;
                }
                None => {}
            }
        }
        if reels.is_empty() {
            return match needed {
                // The first choice is damaged, or has just been deleted.
                Needed::Default | Needed::DefaultAndWorker if !ranking.is_empty() => ReelSet::open(path),
                Needed::Named(name) | Needed::NamedWithRoles(name) if failures.is_empty() && count > 0 => {
                    Err(no_such_reel(path, name))
                }
                _ => Err(failures.into_iter().next().unwrap_or_else(|| no_event(path))),
            };
        }
        let unreadable = failures.iter().map(|failure| format!("{failure:#}")).collect();
        Ok(ReelSet { recording, reels, unreadable, count: count as u64, deleted, folders, ranking })
    }

    /// The index of the reel that did or grew most after start-up, among those whose id or process id is `wanted`.
    pub fn choose(&self, wanted: Option<&str>) -> Result<usize> {
        match self.first_that(|reel| wanted.is_none_or(|wanted| reel.is_called(wanted))) {
            Some(index) => Ok(index),
            None => bail!(no_such_reel(&self.recording.path, wanted.unwrap_or(""))),
        }
    }

    /// The same among the forked workers, if there are any.
    pub fn worker(&self) -> Option<usize> {
        self.first_that(|reel| is_worker(reel.role))
    }

    /// The same among those that are not from JRuby.
    pub fn with_heap(&self) -> Option<usize> {
        self.first_that(|reel| !reel.header.is_jruby())
    }

    fn first_that(&self, fits: impl Fn(&Reel) -> bool) -> Option<usize> {
        let fitting = (0..self.reels.len()).filter(|&index| fits(&self.reels[index]));
        fitting.min_by_key(|&index| self.ranking.get(&self.reels[index].id).map_or(usize::MAX, |it| it.place))
    }

    /// The first reel of each of these processes, if it can be read. One that was not needed is opened now.
    pub fn into_first_reels(mut self, pids: &[u32]) -> impl Iterator<Item = Reel> {
        pids.iter().filter_map(move |&pid| {
            let folder = self.folders.iter().find(|folder| folder.pid == pid)?;
            match self.reels.iter().position(|reel| reel.id == folder.id) {
                Some(index) => Some(self.reels.swap_remove(index)),
                None => Reel::open(folder).ok()?,
            }
        })
    }

    /// Those of the reels that were not opened too.
    pub fn missed_cycles(&self) -> u64 {
        self.ranking.values().map(|ranked| ranked.missed_cycles).sum()
    }
}

fn is_worker(role: Option<Role>) -> bool {
    matches!(role, Some(Role::Worker(_)))
}

fn no_such_reel(path: &Path, name: &str) -> Error {
    anyhow!("{} has no reel {name:?}; `heapreel info {}` lists its reels", path.display(), shell_path(path))
}

fn no_event(path: &Path) -> Error {
    let (shown, word) = (path.display(), shell_path(path));
    anyhow!(
        "{shown} holds no recorded event; record a Ruby program there, or if it is paused run `heapreel start {word}`"
    )
}
