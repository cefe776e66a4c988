//! The arguments that name a recording and one of its reels.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::say;
use crate::film::{Need, Style};
use crate::present::info;
use crate::reel::text::counted;
use crate::reel::wire::chunk::Tag;
use crate::replay::{Needed, Reel, ReelSet};

#[derive(Debug, clap::Args)]
pub struct Source {
    /// The recording
    #[arg(value_name = "DIR")]
    pub dir: PathBuf,

    /// The reel to read, by its id or its process id [default: the one that did or grew most after start-up]
    #[arg(long, value_name = "ID")]
    pub reel: Option<String>,
}

impl Source {
    pub fn open(&self) -> Result<Opened> {
        Opened::new(&self.dir, self.reel.as_deref())
    }

    /// For a command that needs no heap, and so can read a reel from JRuby.
    pub fn open_any(&self) -> Result<Opened> {
        Opened::preferring(&self.dir, self.reel.as_deref(), Needed::Default, |_| None)
    }

    pub fn open_to_paint(&self, style: &Style) -> Result<Opened> {
        Opened::to_paint(&self.dir, self.reel.as_deref(), style)
    }

    /// The reels that `--reel` names, or else all; but none without a heap.
    pub fn open_all(&self) -> Result<ReelSet> {
        let mut reel_set = ReelSet::open_only(&self.dir, self.reel.as_deref().map_or(Needed::All, Needed::Named))?;
        if reel_set.reels.iter().all(|reel| reel.header.is_jruby()) {
            needs_heap(&reel_set.reels[0])?;
        }
        for reel in reel_set.reels.extract_if(.., |reel| reel.header.is_jruby()) {
            say(format!("reel {} is left out, as it is from JRuby and has no heap", reel.id));
        }
        Ok(reel_set)
    }
}

fn needs_heap(reel: &Reel) -> Result<()> {
    ensure!(
        !reel.header.is_jruby(),
        "reel {} is from JRuby and has no heap; use `heapreel info`, `report` or `export --to trace` on it",
        reel.id
    );
    Ok(())
}

/// The reels to open for these pickers when none is named.
pub fn needed_for(style: &Style) -> Needed<'static> {
    if style.needs(Need::Sharing) { Needed::DefaultAndWorker } else { Needed::Default }
}

/// The index of the reel to take when none is named, if the pickers are about forked workers and there is one.
pub fn worker_for(reel_set: &ReelSet, style: &Style) -> Option<usize> {
    style.needs(Need::Sharing).then(|| reel_set.worker()).flatten()
}

/// A recording with one of its reels chosen.
pub struct Opened {
    pub reel_set: ReelSet,
    chosen: usize,
}

impl Opened {
    /// Also tells the user which reel was taken if there are others, and what of it is damaged.
    pub fn new(dir: &Path, wanted: Option<&str>) -> Result<Opened> {
        Opened::preferring(dir, wanted, Needed::Default, |reel_set| reel_set.with_heap())?.with_heap()
    }

    /// With the reel that allocated most. It says nothing, for a recording that the user never sees.
    pub fn busiest(dir: &Path) -> Result<Opened> {
        let reel_set = ReelSet::open(dir)?;
        let busiest = (0..reel_set.reels.len()).max_by_key(|&index| reel_set.reels[index].allocated());
        Opened { chosen: busiest.map_or_else(|| reel_set.choose(None), Ok)?, reel_set }.with_heap()
    }

    /// As [`Opened::new`] with no reel named, for a command that reads the others too. They may be from JRuby.
    pub fn with_others(dir: &Path) -> Result<Opened> {
        Opened::preferring(dir, None, Needed::All, |_| None)
    }

    /// As [`Opened::new`], with the reel that these pickers are meant for.
    pub fn to_paint(dir: &Path, wanted: Option<&str>, style: &Style) -> Result<Opened> {
        let preferred = |reel_set: &ReelSet| worker_for(reel_set, style).or_else(|| reel_set.with_heap());
        let opened = Opened::preferring(dir, wanted, needed_for(style), preferred)?.with_heap()?;
        if style.needs(Need::Sharing) && !opened.reel().has(Tag::SHARING) {
            let id = &opened.reel().id;
            say(format!(
                "reel {id} does not tell which pages were shared, so all are unknown; record the program again"
            ));
        }
        Ok(opened)
    }

    fn preferring(
        dir: &Path,
        wanted: Option<&str>,
        unless_named: Needed,
        prefer: impl Fn(&ReelSet) -> Option<usize>,
    ) -> Result<Opened> {
        let reel_set = ReelSet::open_only(dir, wanted.map_or(unless_named, Needed::Named))?;
        let preferred = wanted.is_none().then(|| prefer(&reel_set)).flatten();
        let opened = Opened { chosen: preferred.map_or_else(|| reel_set.choose(wanted), Ok)?, reel_set };
        let (reel, reels) = (opened.reel(), opened.reel_set.count);
        opened.reel_set.unreadable.iter().for_each(say);
        if wanted.is_none() && reels > 1 {
            let (dir, reels) = (dir.display(), counted(reels, "reel"));
            let which = match &opened.reel_set {
                set if matches!(unless_named, Needed::DefaultAndWorker) && set.worker().is_some() => {
                    "the forked worker that"
                }
                set if opened.chosen != set.choose(None)? => "the one with a heap that",
                _ => "which",
            };
            let name = info::name(&opened.reel_set, reel);
            say(format!(
                "{dir} has {reels}; taking {name}, {which} did or grew most after start-up (--reel picks another)"
            ));
        }
        info::deleted_reels(&opened.reel_set).iter().filter(|_| wanted.is_none()).for_each(say);
        for damage in &reel.damage {
            say(format!("reel {}: {damage}; going on with the events that can be read", reel.id));
        }
        Ok(opened)
    }

    fn with_heap(self) -> Result<Opened> {
        needs_heap(self.reel()).map(|()| self)
    }

    /// Leaves out the reels without a heap. The chosen one must have one.
    pub fn forget_jruby(&mut self) {
        self.chosen -= self.reel_set.reels[..self.chosen].iter().filter(|reel| reel.header.is_jruby()).count();
        self.reel_set.reels.retain(|reel| !reel.header.is_jruby());
    }

    pub fn reel(&self) -> &Reel {
        &self.reel_set.reels[self.chosen]
    }

    pub fn reel_mut(&mut self) -> &mut Reel {
        &mut self.reel_set.reels[self.chosen]
    }
}
