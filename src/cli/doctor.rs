//! `heapreel doctor`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use super::emit;
use crate::launch::doctor::{self, Facts};
use crate::reel::Recording;
use crate::reel::text::{counted, printable};
use crate::replay::ReelSet;

/// Say what a Ruby supports, and what to do about the rest
///
/// It records a few collections of that Ruby as a trial. It exits with 1 if the Ruby cannot be recorded.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  heapreel doctor -- bundle exec ruby")]
pub struct Args {
    /// The command that starts Ruby, without a script
    #[arg(value_name = "COMMAND", trailing_var_arg = true, default_value = "ruby")]
    ruby: Vec<OsString>,
}

/// A feature, whether it is all there, and a remark.
type Finding = (&'static str, bool, String);

pub fn run(args: Args) -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let recording = Recording::create(folder.path(), false)?;
    let trial = doctor::try_ruby(&args.ruby, &recording)?;
    let cycles =
        ReelSet::open(folder.path()).ok().and_then(|reel_set| reel_set.reels.iter().map(|reel| reel.cycles()).max());

    let mut text = format!("{}\n", printable(&trial.facts.description));
    let (Some(cycles @ 1..), None) = (cycles, &trial.refusal) else {
        let cause =
            trial.refusal.as_deref().unwrap_or("the recorder was not loaded, as when RUBYOPT is cleared or disabled");
        text += &format!("  no       recording: {}\n", printable(cause));
        text += "Use a release build of CRuby 3.1 to 4.0 with its default collector, and let RUBYOPT reach it.\n";
        text += match trial.facts.engine.as_str() {
            "jruby" => "On JRuby, the gem's profilers work: `require \"profiler/gc\"` and \"profiler/memory\".\n",
            _ => "Else write a heap dump with ObjectSpace.dump_all, and open it with `heapreel import`.\n",
        };
        emit(&text)?;
        return Ok(ExitCode::FAILURE);
    };
    for (feature, whole, remark) in findings(&trial.facts, cycles) {
        text += &format!("  {:<8} {feature}: {remark}\n", if whole { "yes" } else { "limited" });
    }
    emit(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn findings(facts: &Facts, cycles: u64) -> [Finding; 6] {
    let either = |feature, whole, yes: &str, no: &str| (feature, whole, if whole { yes } else { no }.to_owned());
    let ractors = match facts.version {
        (3, 1, ..4) | (3, 2, ..3) => {
            "recording ends when one starts, as this Ruby could crash; use 3.1.4, 3.2.3 or later"
        }
        (3, 4, _) => "some cycles go unseen, and --sites ends when one starts; Ruby 4.0 shows all",
        _ => "some cycles go unseen and are counted as missed; Ruby 4.0 shows all",
    };
    [
        ("recording", true, format!("the page layout is proven; a trial recorded {}", counted(cycles, "cycle"))),
        ("sites, holders and probes", true, "add --sites, --holders or --probes to `heapreel record`".into()),
        either(
            "compaction",
            facts.compacts,
            "moved objects are followed",
            "this Ruby has no GC.compact, so only a restart mends fragmentation",
        ),
        either("Ractors", facts.version.0 >= 4, "the cycles of all are seen", ractors),
        either(
            "other allocation tracers",
            facts.version >= (3, 4, 0),
            "they hide no cycle",
            "cycles that start inside trace_object_allocations go unseen; use --sites in its place",
        ),
        either(
            "memory in use (RSS)",
            facts.rss,
            "read at each event",
            "this system has no /proc; use Linux to see growth outside the heap",
        ),
    ]
}
