//! `heapreel check`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::source::Source;
use super::{Usage, emit, say};
use crate::analysis::budgets::{self, Budget, Outcome};
use crate::present::{check, info};
use crate::reel::wire::settings::parse_size;
use crate::replay::Reel;

/// Fail if a run breaks a budget for leaks, memory, allocations or GC time
///
/// Prints a line for each budget, and exits with 1 if one is broken or the recording cannot judge
/// it. Without --reel, every process of the recording is held to the budgets.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("reel", |reel| reel.help("The reel to check, by its id or its process id [default: all]")),
    after_help = "Example:
  heapreel record -o out --no-frames --final-gc -- ruby soak.rb
  heapreel check out --no-leaks --max-allocated String=500000 --max-gc-percent 20
  heapreel check out --max-rss 500M --max-growth 20M"
)]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Nothing may keep growing: no objects, no buffer and no native memory
    #[arg(long)]
    no_leaks: bool,

    /// The highest RSS that a process may reach, such as 500M
    #[arg(long, value_name = "BYTES", value_parser = |text: &str| parse_size(text).map(Budget::Rss))]
    max_rss: Option<Budget>,

    /// How much RSS may grow from the end of start-up to the end of the run
    #[arg(long, value_name = "BYTES", value_parser = |text: &str| parse_size(text).map(Budget::Growth))]
    max_growth: Option<Budget>,

    /// The most objects that may be allocated, in all or of one class; may be given more than once
    #[arg(long, value_name = "[CLASS=]N", value_parser = allocations)]
    max_allocated: Vec<Budget>,

    /// The largest share of the CPU time that GC may take
    #[arg(long, value_name = "P", value_parser = gc_percent)]
    max_gc_percent: Option<Budget>,
}

fn allocations(text: &str) -> Result<Budget, String> {
    let (class, most) = text.rsplit_once('=').map_or((None, text), |(class, most)| (Some(class), most));
    let class = class.map(|class| class.trim().trim_start_matches("::").to_owned());
    match most.trim().replace(['_', ','], "").parse() {
        Ok(most) if class.as_deref() != Some("") => Ok(Budget::Allocated { class, most }),
        _ => Err("give a whole number, such as 500000, or a class and one, such as String=500000".into()),
    }
}

fn gc_percent(text: &str) -> Result<Budget, String> {
    let percent = text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(Budget::GcPercent).ok_or_else(|| "give a number from 0 to 100".into())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let no_leaks = args.no_leaks.then_some(Budget::NoLeaks);
    let first = [no_leaks, args.max_rss, args.max_growth].into_iter().flatten();
    let budgets: Vec<Budget> = first.chain(args.max_allocated).chain(args.max_gc_percent).collect();
    if budgets.is_empty() {
        let flags = "--no-leaks, --max-rss, --max-growth, --max-allocated or --max-gc-percent";
        bail!(Usage(format!("there is no budget to check; add {flags}")));
    }
    let reel_set = args.source.open_all()?;
    let reels: Vec<&Reel> = match (args.source.reel.as_deref(), reel_set.unreadable.first()) {
        (None, Some(unreadable)) => bail!("the budgets cannot be judged: {unreadable}"),
        (None, None) => reel_set.reels.iter().collect(),
        (wanted, _) => vec![&reel_set.reels[reel_set.choose(wanted)?]],
    };
    let checked = budgets::check_all(&reels, &budgets)?;
    let lacks_reels = args.source.reel.is_none() && reel_set.deleted > 0;
    let unjudged: Vec<&Budget> = budgets.iter().filter(|budget| lacks_reels && budget.needs_whole_run()).collect();
    let printed =
        emit(&(check::text(&checked, reel_set.count > 1) + &check::deleted_reels(reel_set.deleted, &unjudged)));
    if lacks_reels && unjudged.is_empty() {
        info::deleted_reels(&reel_set).iter().for_each(say);
    }

    let failed = |budget: &&Budget| {
        unjudged.contains(budget)
            || checked
                .iter()
                .flat_map(|trial| &trial.outcomes)
                .any(|(tried, outcome)| tried == budget && *outcome != Outcome::Kept)
    };
    let failed: Vec<String> = budgets.iter().filter(failed).map(check::flag).collect();
    // A closed pipe ends a command with status 0, so a failed check is reported before an error in printing.
    if !failed.is_empty() {
        bail!("the check failed: {}", failed.join(", "));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
