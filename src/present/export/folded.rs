//! Folded stacks: a line for each stack, outermost frame first and the class last, then its count.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};

use super::{Format, NO_SITE, Options};
use crate::analysis::Report;
use crate::analysis::sites::Place;
use crate::present::words::place;
use crate::reel::text::printable;
use crate::replay::{FrameId, Reel};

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
    let name = |name: &str| printable(name).replace(';', r"\u{3b}");
    let frames: Vec<String> =
        (0..reel.sites.frames.len() as u32).map(|id| name(&place(&Place::of(reel, FrameId(id))))).collect();
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for row in &report.sites.stacks {
        let mut stack: Vec<&str> = match row.site {
            Some(site) => reel.sites.stacks[site.0 as usize].iter().rev().map(|id| &*frames[id.0 as usize]).collect(),
            None if report.sites.site_rate > 0 => vec![NO_SITE],
            None => Vec::new(),
        };
        let class = name(&reel.kinds.class(row.class).name);
        stack.push(&class);
        *lines.entry(stack.join(";")).or_default() +=
            if live { row.cost.live.unwrap_or(0) } else { row.cost.allocated };
    }
    for (stack, count) in lines.iter().filter(|(_, count)| **count > 0) {
        writeln!(out, "{stack} {count}")?;
    }
    Ok(())
}
