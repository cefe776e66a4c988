//! Folded stacks: a line for each stack, outermost frame first and the class last, then its count.

use std::cmp::Ordering;
use std::io::Write;

use anyhow::{Result, ensure};

use super::{Format, Options};
use crate::analysis::Report;
use crate::analysis::sites::Cost;
use crate::present::stacks::NamedStacks;
use crate::reel::text::printable;
use crate::replay::Reel;

pub const FORMAT: Format =
    Format { name: "folded", about: "a line for each stack and class, for flame graphs", shows_sites: true, write };

fn write(reel: &Reel, options: Options, out: &mut dyn Write) -> Result<()> {
    let report = Report::of(reel)?;
    // Dumps show what is there, and hardly what was allocated.
    let live = options.live || reel.is_import();
    ensure!(
        !live || report.live.is_some(),
        "no major collection ran, so it is unknown which objects are live; record with --final-gc"
    );
    let count = |cost: Cost| match (live, options.bytes) {
        (false, false) => cost.allocated,
        (false, true) => cost.allocated_bytes,
        (true, false) => cost.live.unwrap_or(0),
        (true, true) => cost.live_bytes.unwrap_or(0),
    };
    let stacks = NamedStacks::of(reel, &report, options.stacks.rows(&report), options.bytes, count)?;
    let names = Names(stacks.names.iter().map(|name| printable(name).replace(';', r"\u{3b}")).collect());
    let mut lines = stacks.counts;
    lines.sort_by(|a, b| names.compare(&a.0, &b.0));
    for (stack, count) in lines {
        writeln!(out, "{} {count}", names.spell(&stack).collect::<String>())?;
    }
    Ok(())
}

/// By their numbers, as a line spells them.
struct Names(Vec<String>);

impl Names {
    fn spell(&self, stack: &[u32]) -> impl Iterator<Item = &str> {
        stack.iter().flat_map(|&number| [";", &self.0[number as usize]]).skip(1)
    }

    /// As their text compares.
    fn compare(&self, a: &[u32], b: &[u32]) -> Ordering {
        let from = a.iter().zip(b).take_while(|(a, b)| a == b).count().saturating_sub(1);
        self.spell(&a[from..]).flat_map(str::bytes).cmp(self.spell(&b[from..]).flat_map(str::bytes))
    }
}
