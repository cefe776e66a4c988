//! The programs that `heapreel doctor` records, and what each one's reel must then show.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};

use crate::analysis::Report;
use crate::analysis::holders::{Graph, Holders};
use crate::analysis::probes::spans;
use crate::launch::doctor::{self, Trial};
use crate::reel::Recording;
use crate::reel::wire::probes::Probe;
use crate::reel::wire::settings::Settings;
use crate::replay::{Block, Reel, ReelSet};

/// How many objects each program makes, and their class.
const OBJECTS: u64 = 100;
const CLASS: &str = "HeapreelTrial";

/// It makes the objects on [`ALLOCATION_LINE`], each in a call of `make`, and keeps them in a global.
/// Then it raises, evaluates a string and requires a feature that is built in, once each. On [`BUFFER_LINE`] it makes
/// as many buffers.
fn program() -> String {
    format!(
        "class {CLASS}; Failure = Class.new(StandardError)
           def self.make = new
         end
         $heapreel_trial = Array.new({OBJECTS}) {{ {CLASS}.make }}
         begin; raise {CLASS}::Failure; rescue {CLASS}::Failure; end
         eval('1 + 1', nil, 'heapreel_trial.rb')
         require 'enumerator'
         $heapreel_buffers = Array.new({OBJECTS}) {{ 'x' * {BUFFER_BYTES} }}"
    )
}
const ALLOCATION_LINE: u32 = 2;
const BUFFER_LINE: u32 = 8;
/// At a sample in a 32nd of this, every buffer is one.
const BUFFER_BYTES: u64 = 32 << 10;

/// What one flag of `heapreel record` adds.
pub struct Feature {
    /// The flag without its dashes.
    pub name: &'static str,
    settings: fn() -> Settings,
    /// Says what the reel shows, or fails with what it lacks.
    check: fn(&Reel) -> Result<String>,
}

pub const FEATURES: [Feature; 4] = [
    Feature { name: "sites", settings: || Settings { sites: Some(1), ..Settings::default() }, check: check_sites },
    Feature { name: "holders", settings: || Settings { holders: true, ..Settings::default() }, check: check_holders },
    Feature {
        name: "probes",
        settings: || Settings {
            probes: Probe::all().filter(|probe| !probe.is_java()).collect(),
            ..Settings::default()
        },
        check: check_probes,
    },
    Feature {
        name: "malloc",
        settings: || Settings { malloc: Some(BUFFER_BYTES / 32), ..Settings::default() },
        check: check_malloc,
    },
];

impl Feature {
    /// Tries it in a process of its own, so that a crash is put down to the right feature.
    pub fn try_on(&self, ruby: &[OsString]) -> Result<String> {
        let (trial, reel) = record(ruby, &(self.settings)(), &program())?;
        let reel = checked(&trial, reel)?;
        (self.check)(&reel).map_err(|lack| match reel.notices.first() {
            Some(notice) => lack.context(notice.text.clone()),
            None => lack,
        })
    }
}

/// Gives the reel of the Ruby that ran the program, and not that of a wrapper such as `bundle exec`.
pub fn record(ruby: &[OsString], settings: &Settings, program: &str) -> Result<(Trial, Option<Reel>)> {
    let folder = tempfile::tempdir()?;
    let trial = doctor::try_ruby(ruby, &Recording::create(folder.path(), false)?, settings, program)?;
    // A reel keeps its files open, so it outlasts the folder.
    let reels = ReelSet::open(folder.path()).map(|set| set.reels).unwrap_or_default();
    let ran_the_program = |reel: &Reel| trial.facts.as_ref().is_none_or(|facts| facts.pid == reel.header.pid);
    let reel = reels.into_iter().filter(ran_the_program).max_by_key(|reel| reel.header.started_at);
    Ok((trial, reel))
}

/// The reel of a trial that ran and was recorded to its end.
pub fn checked(trial: &Trial, reel: Option<Reel>) -> Result<Reel> {
    if let Some(failure) = &trial.failure {
        bail!("the trial {failure}");
    }
    if let Some(refusal) = &trial.refusal {
        bail!("{refusal}");
    }
    ensure!(trial.facts.is_some(), "the trial did not run to its end");
    let reel = reel.context("the recorder was not loaded, as when RUBYOPT is cleared or disabled")?;
    ensure!(reel.is_complete(), "the trial's reel breaks off at cycle {}", reel.last().cycle);
    ensure!(reel.cycles() > 0, "the trial's collections were not recorded");
    Ok(reel)
}

fn check_sites(reel: &Reel) -> Result<String> {
    let sites = Report::of(reel)?.sites.sites;
    let rows = sites.iter().filter(|row| row.class == CLASS);
    let rows = rows.filter(|row| row.place.file == "-e" && row.place.line == ALLOCATION_LINE);
    let found: u64 = rows.map(|row| row.cost.allocated).sum();
    ensure!(found == OBJECTS, "{found} of a trial's {OBJECTS} objects had the line that made them");
    Ok(format!("a trial's {OBJECTS} objects had the line that made them"))
}

fn check_holders(reel: &Reel) -> Result<String> {
    let graph = Graph::read_last(reel)?.context("the trial's reel has no reference graph")?;
    let rows = Holders::of(&graph).of_class(CLASS, usize::MAX).rows;
    let rows = rows.iter().filter(|row| row.path.iter().any(|step| step.contains("$heapreel_trial")));
    let found: u64 = rows.map(|row| row.objects).sum();
    ensure!(found == OBJECTS, "{found} of a trial's {OBJECTS} objects were traced to the global that holds them");
    Ok(format!("a trial's {OBJECTS} objects were traced to the global that holds them"))
}

fn check_malloc(reel: &Reel) -> Result<String> {
    let is_buffer = |block: &&Block| {
        let frame = block.site().map(|site| reel.sites.frame(reel.sites.top(site)));
        block.size >= BUFFER_BYTES && block.owner.is_some() && frame.is_some_and(|frame| frame.line == BUFFER_LINE)
    };
    let (mut player, mut found) = (reel.play(), 0);
    while let Some(heap) = player.advance()? {
        found = heap.blocks.live().filter(is_buffer).count() as u64;
    }
    ensure!(found == OBJECTS, "{found} of a trial's {OBJECTS} buffers had their line and their owner");
    Ok(format!("a trial's {OBJECTS} buffers had their line and their owner"))
}

fn check_probes(reel: &Reel) -> Result<String> {
    let expected = [
        (Probe::METHOD, format!("{CLASS}.make"), OBJECTS),
        (Probe::OBJECT, CLASS.into(), OBJECTS),
        (Probe::RAISE, format!("{CLASS}::Failure"), 1),
        (Probe::PARSE, "heapreel_trial.rb".into(), 1),
        (Probe::REQUIRE, "enumerator".into(), 1),
    ];
    let mut seen = Vec::new();
    let counts = spans::each(
        reel,
        |_| true,
        |span| {
            seen.push(span);
            Ok(())
        },
    )?;
    for (probe, name, times) in expected {
        let fired = seen.iter().filter(|span| span.probe == probe && span.name == name).count() as u64;
        ensure!(fired == times, "{} fired for {fired} of a trial's {times} uses of {name}", probe.name());
    }
    let (fired, cycles) = (counts.hits[Probe::MARK.index()], reel.cycles());
    ensure!(fired == cycles, "{} fired for {fired} of a trial's {cycles} cycles", Probe::MARK.name());
    Ok("a trial's calls, objects, cycles, raise, eval and require were all seen".into())
}
