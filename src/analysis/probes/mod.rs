//! What a reel's probes say: how often each fired, and what each library cost to load.

mod libraries;
pub mod spans;

use anyhow::Result;
use serde::Serialize;

use crate::reel::wire::chunk::Tag;
use crate::reel::wire::probes::Probe;
use crate::replay::Reel;
use libraries::{Library, Requires};

#[derive(Debug, Serialize)]
pub struct Probes {
    /// A row for each probe that was on.
    pub counts: Vec<Count>,
    /// The slowest first.
    pub libraries: Vec<Library>,
}

#[derive(Debug, Serialize)]
pub struct Count {
    pub probe: &'static str,
    pub count: u64,
    /// The part of `count` that did not fit the size limit, and so is in no trace.
    pub dropped: u64,
    pub derived: bool,
}

impl Probes {
    /// `None` if the reel was recorded without probes.
    pub fn of(reel: &Reel) -> Result<Option<Probes>> {
        if !reel.has(Tag::PROBES) {
            return Ok(None);
        }
        let mut requires = Requires::default();
        let is_require = |probe: Probe| probe.end() == Probe::REQUIRE.end();
        let counts = spans::each(reel, is_require, |span| {
            requires.add(span);
            Ok(())
        })?;
        let count = |probe: Probe| {
            let (hits, dropped) = (counts.hits[probe.index()], counts.dropped[probe.index()]);
            Count { probe: probe.name(), count: hits.saturating_add(dropped), dropped, derived: probe.is_derived() }
        };
        Ok(Some(Probes { counts: counts.on.iter().map(count).collect(), libraries: requires.libraries() }))
    }
}
