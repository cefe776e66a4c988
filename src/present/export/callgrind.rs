//! The Callgrind profile format: each line's allocations, and the calls that led to them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Format, Options, Stacks, WHOLE_STACKS_NOTE};
use crate::analysis::Report;
use crate::analysis::sites::Cost;
use crate::present::stacks::NO_SITE;
use crate::reel::text::printable;
use crate::replay::{FrameId, Reel};

pub const FORMAT: Format =
    Format { name: "callgrind", about: "allocations by line and caller, for KCachegrind", shows_sites: true, write };

/// A file and a method.
type Function<'a> = (&'a str, &'a str);

/// A made-up function that calls the outermost frame of every stack.
/// Readers add up a function's inclusive cost from the calls to it,
/// so a stack that was cut short still needs a caller.
const ROOT: Function = (NO_SITE, "(all)");

#[derive(Default)]
struct Body<'a> {
    own: BTreeMap<u32, Cost>,
    calls: BTreeMap<(u32, Function<'a>), Cost>,
}

fn write(reel: &Reel, options: Options, out: &mut dyn Write) -> Result<()> {
    let report = Report::of(reel)?;
    let line = |id: &FrameId| {
        let frame = reel.sites.frame(*id);
        ((frame.file.as_str(), if frame.method.is_empty() { "(unknown)" } else { &frame.method }), frame.line)
    };
    let mut bodies: BTreeMap<Function, Body> = BTreeMap::new();
    let mut total = Cost::default();
    for row in options.stacks.rows(&report) {
        let mut stack: Vec<(Function, u32)> = match row.site {
            Some(site) => reel.sites.stacks[site.0 as usize].iter().map(line).collect(),
            None => vec![((NO_SITE, &reel.kinds.class(row.class).name), 0)],
        };
        stack.push((ROOT, 0));
        total += row.cost;
        *bodies.entry(stack[0].0).or_default().own.entry(stack[0].1).or_default() += row.cost;
        let mut outer = FxHashSet::from_iter([ROOT]);
        for depth in (1..stack.len()).rev() {
            // A recursive function is charged once, at its outermost call.
            let (callee, (caller, line)) = (stack[depth - 1].0, stack[depth]);
            if outer.insert(callee) {
                let body = bodies.entry(caller).or_default();
                *body.calls.entry((line, callee)).or_default() += row.cost;
                // `callgrind_annotate` stumbles over a file whose lines have only calls.
                body.own.entry(line).or_default();
            }
        }
    }

    let costs = |cost: Cost| {
        let live = report.live.map(|_| format!(" {} {}", cost.live.unwrap_or(0), cost.live_bytes.unwrap_or(0)));
        format!("{} {}{}", cost.allocated, cost.allocated_bytes, live.unwrap_or_default())
    };
    writeln!(out, "# callgrind format\nversion: 1\ncreator: heapreel {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "pid: {}\ncmd: {}", reel.header.pid, printable(&reel.header.command))?;
    if report.sites.sites_estimated {
        writeln!(out, "desc: Sampling: estimates, from one allocation in {}", report.sites.site_rate)?;
    }
    if options.stacks == Stacks::Whole {
        writeln!(out, "desc: Stacks: {WHOLE_STACKS_NOTE}")?;
    }
    writeln!(out, "positions: line")?;
    writeln!(out, "events: Objects Bytes{}", if report.live.is_some() { " LiveObjects LiveBytes" } else { "" })?;
    writeln!(out, "summary: {}", costs(total))?;
    let (mut files, mut methods) = (Names::default(), Names::default());
    for ((file, method), body) in bodies {
        writeln!(out, "\nfl={}\nfn={}", files.spell(file), methods.spell(method))?;
        for (line, cost) in body.own {
            writeln!(out, "{line} {}", costs(cost))?;
        }
        for ((line, (file, method)), cost) in body.calls {
            writeln!(out, "cfi={}\ncfn={}", files.spell(file), methods.spell(method))?;
            // Calls are not counted, and readers drop those that were made 0 times.
            writeln!(out, "calls=1 0\n{line} {}", costs(cost))?;
        }
    }
    Ok(())
}

/// Gives every name a number, without which one that begins with `(` would be misread.
#[derive(Default)]
struct Names<'a>(IndexSet<&'a str, FxBuildHasher>);

impl<'a> Names<'a> {
    fn spell(&mut self, name: &'a str) -> String {
        let (index, is_new) = self.0.insert_full(name);
        let number = index + 1;
        match is_new {
            false => format!("({number})"),
            true if name.trim().is_empty() => format!("({number}) ???"),
            true => format!("({number}) {}", printable(name)),
        }
    }
}
