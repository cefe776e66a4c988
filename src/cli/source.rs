//! The arguments that name a recording and one of its reels.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::say;
use crate::reel::text::counted;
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
}

/// A recording with one of its reels chosen.
pub struct Opened {
    pub reel_set: ReelSet,
    chosen: usize,
}

impl Opened {
    /// Also tells the user which reel was taken if there are others, and what of it is damaged.
    pub fn new(dir: &Path, wanted: Option<&str>) -> Result<Opened> {
        let reel_set = ReelSet::open(dir)?;
        let opened = Opened { chosen: reel_set.choose(wanted)?, reel_set };
        let (reel, reels) = (opened.reel(), opened.reel_set.reels.len() as u64);
        opened.reel_set.unreadable.iter().for_each(say);
        if wanted.is_none() && reels > 1 {
            let (dir, reels) = (dir.display(), counted(reels, "reel"));
            say(format!("{dir} has {reels}; taking {}, which has the most cycles (--reel picks another)", reel.id));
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
