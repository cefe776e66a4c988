//! A line for each budget.

use super::causes;
use super::table::Text;
use super::verdict::why_unjudged;
use super::words::{grew, listed};
use crate::analysis::Report;
use crate::analysis::budgets::{self, Budget, CheckedReel, Obstacle, Outcome};
use crate::reel::text::{counted, size};
use crate::replay::Reel;

/// How many leaks a line names.
const MOST_LEAKS: usize = 10;

/// A budget as the flag that set it.
pub fn flag(budget: &Budget) -> String {
    match budget {
        Budget::NoLeaks => "--no-leaks".into(),
        Budget::Allocated { class: None, most } => format!("--max-allocated {most}"),
        Budget::Allocated { class: Some(class), most } => format!("--max-allocated {class}={most}"),
        Budget::GcPercent(most) => format!("--max-gc-percent {most}"),
        Budget::Rss(most) => format!("--max-rss {}", exact_size(*most)),
        Budget::Growth(most) => format!("--max-growth {}", exact_size(*most)),
    }
}

/// A size as a flag takes it, in the largest unit that needs no rounding: `1536M`.
fn exact_size(bytes: u64) -> String {
    let power = if bytes == 0 { 0 } else { (bytes.trailing_zeros() / 10).min(4) };
    format!("{}{}", bytes >> (10 * power), ["", "K", "M", "G", "T"][power as usize])
}

pub fn text(checked: &[CheckedReel], name_reels: bool) -> String {
    let mut text = Text::default();
    for CheckedReel { reel, report, outcomes } in checked {
        let name = if name_reels { format!(" in reel {}", reel.id) } else { String::new() };
        for &(budget, outcome) in outcomes {
            let (label, detail) = match outcome {
                Outcome::Kept => ("ok", measured(budget, report)),
                Outcome::Broken => ("FAIL", measured(budget, report)),
                Outcome::Unjudged(why) => ("FAIL", format!("cannot be judged: {}", obstacle(why, reel, report))),
            };
            text.line(0, &format!("{label:<4}  {}{name}: {detail}", flag(budget)));
        }
    }
    text.finish()
}

/// A line for each budget that the reels which are left cannot judge.
pub fn deleted_reels(reels: u64, budgets: &[&Budget]) -> String {
    let why = format!(
        "--max-total-size deleted {}; record with a larger one, or name a reel with --reel",
        counted(reels, "reel")
    );
    budgets.iter().map(|budget| format!("FAIL  {}: cannot be judged: {why}\n", flag(budget))).collect()
}

fn measured(budget: &Budget, report: &Report) -> String {
    let at_least = if report.coverage.exact { "" } else { "at least " };
    match budget {
        Budget::NoLeaks => {
            let leaks = report.causes.iter().filter(|cause| cause.is_leak() && cause.certain);
            let leak =
                |cause| format!("{} ({}){}", causes::what(report, cause), size(cause.bytes), causes::origin(cause));
            let mut named: Vec<String> = leaks.clone().take(MOST_LEAKS).map(leak).collect();
            named.extend(
                leaks.count().checked_sub(MOST_LEAKS).filter(|&more| more > 0).map(|more| format!("{more} more")),
            );
            if named.is_empty() { "nothing kept piling up".into() } else { format!("{} piled up", listed(named)) }
        }
        Budget::Allocated { class: Some(name), .. } if report.classes.iter().all(|class| class.name != *name) => {
            "no object of a class of that name was seen".into()
        }
        Budget::Allocated { class, .. } => {
            let at_least = if class.is_some() { at_least } else { "" };
            let until = if class.is_some() && report.coverage.ended_by_exec {
                " up to the last collection before exec"
            } else {
                ""
            };
            format!("{at_least}{} allocated{until}", counted(budgets::allocated(report, class.as_deref()), "object"))
        }
        Budget::GcPercent(_) => {
            format!("GC took {at_least}{:.2}% of the CPU time", report.gc.as_ref().map_or(0.0, |gc| gc.percent))
        }
        Budget::Rss(_) => format!("the highest RSS seen was {}", size(budgets::peak_rss(report))),
        Budget::Growth(_) => format!("RSS {} after start-up", grew(budgets::growth(report))),
    }
}

fn obstacle(why: Obstacle, reel: &Reel, report: &Report) -> String {
    match why {
        Obstacle::Leaks => why_unjudged(reel, report).unwrap_or_default(),
        Obstacle::Import => "heap dumps do not show what happened between them; use `heapreel record`".into(),
        Obstacle::Gaps => "the reel has gaps; `heapreel info` says why".into(),
        Obstacle::DeletedSegments => {
            "the start of the reel was deleted; record with a larger --max-size or --max-total-size".into()
        }
        Obstacle::NoRss => "the reel has no RSS; record where /proc can be read".into(),
        Obstacle::OnlyStartUp => {
            "the run ended before it had worked and collected after start-up; run it longer".into()
        }
        Obstacle::Unfinished => match &report.coverage.ended_early {
            Some(reason) => format!("the recording stopped early ({reason})"),
            None => "the reel has no end; let the program finish first".into(),
        },
    }
}
