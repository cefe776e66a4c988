//! `heapreel holders`.

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use super::output::Output;
use super::source::Source;
use super::{emit, say};
use crate::analysis::Report;
use crate::analysis::holders::{Graph, Holders, Listing};
use crate::present::holders::{self, Findings};
use crate::reel::text::shell_path;
use crate::reel::wire::notes::Topic;
use crate::replay::Reel;

/// How many rows are shown without `--all`: for each leak, and in the other lists.
const LEAK_ROWS: usize = 5;
const ROWS: usize = 20;

/// Show what holds the leaked objects, and what retains the most memory
///
/// Each row is the objects of one class that are held the same way: their count, the bytes that only
/// they keep alive, and their path from a root. It needs a recording made with `record --holders` or
/// with `import`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel record -o out --holders -- ruby app.rb
  heapreel holders out
  heapreel holders out --class Shop::Audit")]
#[command(mut_arg("all", |all| all.help("Show every path of each leak, or of the class")))]
#[command(mut_arg("json", |json| json.help("Print the rows as JSON")))]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Show what holds the instances of this class, whether or not they leak
    #[arg(long, value_name = "NAME")]
    class: Option<String>,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let opened = args.source.open()?;
    let reel = opened.reel();
    ensure!(!reel.graphs().is_empty(), no_graph(&args, reel));
    let class = args.class.as_deref().map(|name| name.trim_start_matches("::"));
    // Fewer than three dumps show no leak, and a large one takes long to replay.
    let may_leak = class.is_none() && (!reel.is_import() || reel.moments.len() >= 3);
    let leaks = if may_leak { Report::with_causes(reel)?.leaks.found } else { Vec::new() };
    let graph = Graph::read_last(reel)?.ok_or_else(|| no_graph(&args, reel))?;
    if let Some(class) = class.filter(|&class| !graph.bytes_by_class().contains_key(class)) {
        match graph.similar_class(class) {
            Some(similar) => bail!("no object of the class {class} was left; did you mean --class {similar}?"),
            None if reel.kinds.classes.iter().any(|known| known.name == class) => {}
            None => bail!("the recording has no object of a class {class}; `heapreel report --all` lists its classes"),
        }
    }
    let found = Holders::of(&graph);
    let Output { all, json } = args.output;
    let limit = |rows| if all { usize::MAX } else { rows };

    let held = found.held();
    let findings = Findings {
        moment: format!("{} {}", if reel.is_import() { "dump" } else { "cycle" }, graph.scope.cycle),
        held,
        garbage: graph.objects().len() as u64 - held.objects,
        partial: !graph.scope.whole,
        named: !reel.is_import(),
        leaks: leaks.iter().map(|leak| (&*leak.head.class, Listing::of(&leak.holders, limit(LEAK_ROWS)))).collect(),
        // JSON has no line that says how many rows are left out, so it gets them all.
        class: class.map(|class| (class, found.of_class(class, if json { usize::MAX } else { limit(ROWS) }))),
        largest: if class.is_some() { Vec::new() } else { found.largest(ROWS) },
    };
    if let Some(doubt) = reel.doubt_about_dumps().filter(|_| may_leak) {
        say(format!("leaks cannot be judged: {doubt}"));
    } else if !leaks.is_empty() {
        reel.notices.iter().filter(|notice| notice.topic == Topic::IMPORT).for_each(|notice| say(&notice.text));
    }
    emit(&if json { holders::json(&findings)? } else { holders::text(&findings) })?;
    Ok(ExitCode::SUCCESS)
}

fn no_graph(args: &Args, reel: &Reel) -> anyhow::Error {
    let (id, folder) = (&reel.id, shell_path(&args.source.dir));
    if let Some(notice) = reel.notices.iter().find(|notice| notice.topic == Topic::GRAPH) {
        return anyhow!(
            "reel {id} has no reference graph ({}); record it again, and end the reel at another moment",
            notice.text
        );
    }
    if reel.exec.is_some() {
        return anyhow!(
            "reel {id} has no reference graph, as its process called exec before one was taken; record it with --holders=growth"
        );
    }
    match reel.is_complete() {
        true => anyhow!("reel {id} has no reference graph; record the program again with --holders"),
        false => anyhow!(
            "reel {id} has no reference graph, which `record --holders` stores as a reel ends; if the program is still running, `heapreel stop {folder}` ends the reel"
        ),
    }
}
