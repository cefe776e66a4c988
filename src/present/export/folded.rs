//! Folded stacks: a line for each stack, outermost frame first and the class last, then its count.

use std::cmp::Ordering;
use std::io::Write;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Format, NO_SITE, Options, native_function};
use crate::analysis::Report;
use crate::analysis::sites::{Cost, Place, blocks};
use crate::analysis::symbols::file_name;
use crate::present::words::place;
use crate::reel::text::printable;
use crate::replay::{FrameId, Reel, SiteId};

pub const FORMAT: Format =
    Format { name: "folded", about: "a line for each stack and class, for flame graphs", shows_sites: true, write };

/// Stands where an object has its class.
const BLOCK: &str = "(malloc)";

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
    let mut names = Names::default();
    let frames: Vec<u32> =
        (0..reel.sites.frames.len() as u32).map(|id| names.number(&place(&Place::of(reel, FrameId(id))))).collect();
    let no_site = names.number(NO_SITE);
    let frames_of = |site: Option<SiteId>, others_have_one: bool| match site {
        Some(site) => reel.sites.stack(site).iter().rev().map(|id| frames[id.0 as usize]).collect(),
        None => Vec::from_iter(others_have_one.then_some(no_site)),
    };

    let blocks = if options.bytes { blocks::rows(reel)? } else { Vec::new() };
    let mut lines: FxHashMap<Vec<u32>, u64> = FxHashMap::default();
    for row in options.stacks.rows(&report) {
        let mut stack = frames_of(row.site, report.sites.site_rate > 0 || !blocks.is_empty());
        stack.push(names.number(&reel.kinds.class(row.class).name));
        *lines.entry(stack).or_default() += count(row.cost);
    }
    for row in &blocks {
        let mut stack = frames_of(row.site, true);
        let native = row.caller.as_ref().map(|it| format!("{} in {}", file_name(it.library), native_function(it)));
        stack.extend(native.iter().map(String::as_str).chain([BLOCK]).map(|name| names.number(name)));
        let sum = lines.entry(stack).or_default();
        *sum = sum.saturating_add(count(row.cost));
    }
    let mut lines: Vec<_> = lines.into_iter().filter(|&(_, count)| count > 0).collect();
    lines.sort_by(|a, b| names.compare(&a.0, &b.0));
    for (stack, count) in lines {
        writeln!(out, "{} {count}", names.spell(&stack).collect::<String>())?;
    }
    Ok(())
}

/// Lines are kept as the numbers of their frames' names, since whole stacks as text can take gigabytes.
#[derive(Default)]
struct Names(IndexSet<String, FxBuildHasher>);

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.0.insert_full(printable(name).replace(';', r"\u{3b}")).0 as u32
    }

    fn spell(&self, stack: &[u32]) -> impl Iterator<Item = &str> {
        stack.iter().flat_map(|&number| [";", &self.0[number as usize]]).skip(1)
    }

    /// As their text compares.
    fn compare(&self, a: &[u32], b: &[u32]) -> Ordering {
        let from = a.iter().zip(b).take_while(|(a, b)| a == b).count().saturating_sub(1);
        self.spell(&a[from..]).flat_map(str::bytes).cmp(self.spell(&b[from..]).flat_map(str::bytes))
    }
}
