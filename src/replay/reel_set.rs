//! All the reels of a recording, and the choice of one.

use std::path::Path;

use anyhow::{Result, bail};

use super::Reel;
use crate::reel::text::shell_path;
use crate::reel::{Recording, files};

pub struct ReelSet {
    pub recording: Recording,
    /// In order of process id and number; never empty.
    pub reels: Vec<Reel>,
    /// A sentence for each reel that could not be opened.
    pub unreadable: Vec<String>,
}

impl ReelSet {
    pub fn open(path: &Path) -> Result<ReelSet> {
        let recording = Recording::open(path)?;
        files::allow_many_open_files();
        let (mut reels, mut failures) = (Vec::new(), Vec::new());
        for folder in recording.reels()? {
            match Reel::open(&folder) {
                Ok(reel) => reels.extend(reel),
                Err(failure) => failures.push(failure),
            }
        }
        if reels.is_empty() {
            if let Some(failure) = failures.into_iter().next() {
                return Err(failure);
            }
            let (shown, word) = (path.display(), shell_path(path));
            bail!(
                "{shown} holds no recorded event; record a Ruby program there, or if it is paused run `heapreel start {word}`"
            );
        }
        Ok(ReelSet { recording, reels, unreadable: failures.iter().map(|failure| format!("{failure:#}")).collect() })
    }

    /// The index of the reel with the most cycles, among those whose id or process id is `wanted`.
    pub fn choose(&self, wanted: Option<&str>) -> Result<usize> {
        let fits = |reel: &Reel| wanted.is_none_or(|wanted| reel.is_called(wanted));
        let fitting = self.reels.iter().enumerate().filter(|(_, reel)| fits(reel));
        match fitting.max_by_key(|(_, reel)| (reel.cycles(), reel.header.started_at)) {
            Some((index, _)) => Ok(index),
            None => {
                let path = &self.recording.path;
                bail!(
                    "{} has no reel {:?}; `heapreel info {}` lists its reels",
                    path.display(),
                    wanted.unwrap_or(""),
                    shell_path(path)
                )
            }
        }
    }
}
