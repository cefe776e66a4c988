//! The arguments that name a recording and one of its reels.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::say;
use crate::film::{Need, Style, busiest_worker};
use crate::reel::text::counted;
use crate::reel::wire::chunk::Tag;
use crate::replay::{Reel, ReelSet};

#[derive(Debug, clap::Args)]
pub struct Source {
    /// The recording
    #[arg(value_name = "DIR")]
    pub dir: PathBuf,

    /// The reel to read, by its id or its process id [default: the one with the most cycles]
    #[arg(long, value_name = "ID")]
    pub reel: Option<String>,
}

impl Source {
    pub fn open(&self) -> Result<Opened> {
        Opened::new(&self.dir, self.reel.as_deref())
    }

    pub fn open_to_paint(&self, style: &Style) -> Result<Opened> {
        Opened::to_paint(&self.dir, self.reel.as_deref(), style)
    }
}

/// The index of the reel to take when none is named, if the pickers are about forked workers and there is one.
pub fn worker_for(reel_set: &ReelSet, style: &Style) -> Option<usize> {
    style.needs(Need::Sharing).then(|| busiest_worker(&reel_set.reels)).flatten()
}

/// A recording with one of its reels chosen.
pub struct Opened {
    pub reel_set: ReelSet,
    chosen: usize,
}

impl Opened {
    /// Also tells the user which reel was taken if there are others, and what of it is damaged.
    pub fn new(dir: &Path, wanted: Option<&str>) -> Result<Opened> {
        Opened::preferring(dir, wanted, |_| None)
    }

    /// As [`Opened::new`], with the reel that these pickers are meant for.
    pub fn to_paint(dir: &Path, wanted: Option<&str>, style: &Style) -> Result<Opened> {
        let opened = Opened::preferring(dir, wanted, |reel_set| worker_for(reel_set, style))?;
        if style.needs(Need::Sharing) && !opened.reel().has(Tag::SHARING) {
            let id = &opened.reel().id;
            say(format!(
                "reel {id} does not tell which pages were shared, so all are unknown; record the program again"
            ));
        }
        Ok(opened)
    }

    fn preferring(dir: &Path, wanted: Option<&str>, worker: impl Fn(&ReelSet) -> Option<usize>) -> Result<Opened> {
        let reel_set = ReelSet::open(dir)?;
        let worker = wanted.is_none().then(|| worker(&reel_set)).flatten();
        let opened = Opened { chosen: worker.map_or_else(|| reel_set.choose(wanted), Ok)?, reel_set };
        let (reel, reels) = (opened.reel(), opened.reel_set.reels.len() as u64);
        opened.reel_set.unreadable.iter().for_each(say);
        if wanted.is_none() && reels > 1 {
            let (dir, reels) = (dir.display(), counted(reels, "reel"));
            let which = if worker.is_some() { "the forked worker with" } else { "which has" };
            say(format!("{dir} has {reels}; taking {}, {which} the most cycles (--reel picks another)", reel.id));
        }
        for damage in &reel.damage {
            say(format!("reel {}: {damage}; going on with the events that can be read", reel.id));
        }
        Ok(opened)
    }

    pub fn reel(&self) -> &Reel {
        &self.reel_set.reels[self.chosen]
    }

    pub fn reel_mut(&mut self) -> &mut Reel {
        &mut self.reel_set.reels[self.chosen]
    }
}
