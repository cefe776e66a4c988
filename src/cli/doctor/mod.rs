//! `heapreel doctor`.

mod trials;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::emit;
use crate::launch::doctor::Facts;
use crate::reel::text::{counted, printable};
use crate::reel::wire::settings::Settings;

/// Say what a Ruby supports, and what to do about the rest
///
/// It records five small programs on that Ruby, to try recording, sites, holders, probes and malloc, and
/// checks each reel against what the program did. It exits with 1 if a trial fails.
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
    let (trial, reel) = trials::record(&args.ruby, &Settings::default(), "")?;
    let Some(facts) = &trial.facts else {
        if let (Some(failure), Some(_)) = (&trial.failure, reel.filter(|reel| !reel.is_complete())) {
            row("no", "recording", &format!("the trial {failure}"))?;
            return Ok(ExitCode::FAILURE);
        }
        bail!(
            "{} did not run Ruby code{}; name the Ruby without a script, as in `heapreel doctor -- bundle exec ruby`",
            args.ruby[0].to_string_lossy(),
            trial.failure.map(|failure| format!(" (it {})", printable(&failure))).unwrap_or_default()
        );
    };
    emit(&format!("{}\n", printable(&facts.description)))?;

    let cycles = match trials::checked(&trial, reel) {
        Ok(reel) => reel.cycles(),
        Err(cause) => {
            row("no", "recording", &format!("{cause:#}"))?;
            if let Some(remedy) = crate::launch::noexec_remedy() {
                bail!(remedy);
            }
            emit("Use a release build of CRuby 3.1 to 4.0 with its default collector, and let RUBYOPT reach it.\n")?;
            emit(match facts.engine.as_str() {
                "jruby" => {
                    "On JRuby, `record --probes` works, and so do the gem's profilers: `require \"profiler/gc\"` and \"profiler/memory\".\n"
                }
                _ => "Else write a heap dump with ObjectSpace.dump_all, and open it with `heapreel import`.\n",
            })?;
            return Ok(ExitCode::FAILURE);
        }
    };
    row("yes", "recording", &format!("the page layout is proven; a trial recorded {}", counted(cycles, "cycle")))?;

    let mut exit = ExitCode::SUCCESS;
    for feature in trials::FEATURES {
        let name = feature.name;
        match feature.try_on(&args.ruby) {
            Ok(found) => row("yes", name, &format!("{found}; add --{name} to `heapreel record`"))?,
            Err(cause) => {
                row("no", name, &format!("{cause:#}; leave out --{name} with this Ruby"))?;
                exit = ExitCode::FAILURE;
            }
        }
    }
    for (feature, whole, remark) in findings(facts) {
        row(if whole { "yes" } else { "limited" }, feature, &remark)?;
    }
    Ok(exit)
}

fn row(verdict: &str, feature: &str, remark: &str) -> std::io::Result<()> {
    emit(&format!("  {verdict:<8} {feature}: {}\n", printable(remark)))
}

fn findings(facts: &Facts) -> [Finding; 4] {
    let either = |feature, whole, yes: &str, no: &str| (feature, whole, if whole { yes } else { no }.to_owned());
    let ractors = match facts.version {
        (3, 1, ..4) | (3, 2, ..3) => {
            "recording ends when one starts, as this Ruby could crash; use 3.1.4, 3.2.3 or later"
        }
        (3, 4, _) => "some cycles go unseen, and --sites ends when one starts; Ruby 4.0 shows all",
        _ => "some cycles go unseen and are counted as missed; Ruby 4.0 shows all",
    };
    [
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
