//! The stacks of a flame graph: outermost frame first, and what was made last.

use anyhow::Result;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::words::place;
use crate::analysis::Report;
use crate::analysis::sites::{Cost, Place, StackRow, blocks};
use crate::analysis::symbols::{Caller, file_name};
use crate::replay::{FrameId, Reel, SiteId};

/// Stands for the stack of objects that have none.
pub const NO_SITE: &str = "(no site)";
/// Stands where an object has its class.
const BLOCK: &str = "(malloc)";

/// A stack is kept as the numbers of its names, since whole stacks as text can take gigabytes.
pub struct NamedStacks {
    /// As the program spelled them.
    pub names: IndexSet<String, FxBuildHasher>,
    /// The number of each frame's name, by `FrameId`.
    pub frames: Vec<u32>,
    /// Each once, with a count above 0, in no order.
    pub counts: Vec<(Vec<u32>, u64)>,
}

impl NamedStacks {
    /// Of some of the report's rows, and `with_blocks` of malloc's sampled blocks, which take a replay.
    pub fn of(
        reel: &Reel,
        report: &Report,
        rows: &[StackRow],
        with_blocks: bool,
        count: impl Fn(Cost) -> u64,
    ) -> Result<NamedStacks> {
        let mut names = IndexSet::default();
        let mut number = |name: &str| names.insert_full(name.to_owned()).0 as u32;
        let frames: Vec<u32> =
            (0..reel.sites.frames.len() as u32).map(|id| number(&place(&Place::of(reel, FrameId(id))))).collect();
        let no_site = number(NO_SITE);
        let frames_of = |site: Option<SiteId>, others_have_one: bool| match site {
            Some(site) => reel.sites.stack(site).iter().rev().map(|id| frames[id.0 as usize]).collect(),
            None => Vec::from_iter(others_have_one.then_some(no_site)),
        };

        let blocks = if with_blocks { blocks::rows(reel)? } else { Vec::new() };
        let mut counts: FxHashMap<Vec<u32>, u64> = FxHashMap::default();
        for row in rows.iter().filter(|row| count(row.cost) > 0) {
            let mut stack = frames_of(row.site, report.sites.site_rate > 0 || !blocks.is_empty());
            stack.push(number(&reel.kinds.class(row.class).name));
            *counts.entry(stack).or_default() += count(row.cost);
        }
        for row in blocks.iter().filter(|row| count(row.cost) > 0) {
            let mut stack = frames_of(row.site, true);
            let native = row.caller.as_ref().map(|it| format!("{} in {}", file_name(it.library), native_function(it)));
            stack.extend(native.iter().map(String::as_str).chain([BLOCK]).map(&mut number));
            let sum = counts.entry(stack).or_default();
            *sum = sum.saturating_add(count(row.cost));
        }
        Ok(NamedStacks { names, frames, counts: counts.into_iter().collect() })
    }
}

/// The function that called `malloc`, or where in its library the call is.
pub fn native_function(caller: &Caller) -> String {
    caller.function.clone().unwrap_or_else(|| format!("{:#x}", caller.frame.offset))
}
