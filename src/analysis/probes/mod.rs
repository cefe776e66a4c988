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
    /// A row for each probe that was asked for and that this Ruby cannot give.
    pub unsupported: Vec<Unsupported>,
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

#[derive(Debug, Serialize)]
pub struct Unsupported {
    pub probe: String,
    pub reason: String,
}

/// On JRuby every probe fires at its own moment.
pub fn is_derived(reel: &Reel, probe: Probe) -> bool {
    probe.is_derived() && !reel.header.is_jruby()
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
            Count {
                probe: probe.name(),
                count: hits.saturating_add(dropped),
                dropped,
                derived: is_derived(reel, probe),
            }
        };
        let unsupported =
            reel.notices.iter().filter_map(|notice| notice.as_unsupported()).flat_map(|(names, reason)| {
                names.map(move |probe| Unsupported { probe: probe.into(), reason: reason.into() })
            });
        Ok(Some(Probes {
            counts: counts.on.iter().map(count).collect(),
            unsupported: unsupported.collect(),
            libraries: requires.libraries(!reel.header.is_jruby()),
        }))
    }
}
