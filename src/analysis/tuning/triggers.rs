//! Why the recorded cycles ran.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figures::Part;
use super::trace::{Cycle, Trace};

/// The cycles that ran for one reason.
#[derive(Debug, Serialize)]
pub struct Trigger {
    /// `:gc_by` of `GC.latest_gc_info`.
    pub reason: String,
    /// Its `:major_by`; `None` for minor cycles.
    pub major_by: Option<String>,
    #[serde(flatten)]
    pub part: Part,
}

/// A line that asked for cycles.
#[derive(Debug, Serialize)]
pub struct Call {
    /// Both are `None` if none of the program's code was running.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// It was C code that the line called, and not `GC.start`.
    pub from_c: bool,
    #[serde(flatten)]
    pub part: Part,
}

/// The costliest first.
pub fn triggers(trace: &Trace) -> Vec<Trigger> {
    let key = |cycle: &Cycle| (cycle.reason.clone(), cycle.major.then(|| cycle.major_by.clone()));
    summed(trace.cycles(), key).map(|((reason, major_by), part)| Trigger { reason, major_by, part }).collect()
}

/// The costliest first.
pub fn calls(trace: &Trace) -> Vec<Call> {
    let key = |cycle: &Cycle| (cycle.file.clone(), cycle.line, cycle.reason == "capi");
    let call = |((file, line, from_c), part): ((String, u32, bool), Part)| {
        let (file, line) = Some((file, line)).filter(|(file, _)| !file.is_empty()).unzip();
        Call { file, line, from_c, part }
    };
    summed(trace.cycles().filter(|cycle| cycle.is_asked()), key).map(call).collect()
}

pub fn sum<'a>(cycles: impl IntoIterator<Item = &'a Cycle>) -> Part {
    let (count, time) = cycles.into_iter().fold((0.0, 0.0), |(count, time), it| (count + 1.0, time + it.time_ms()));
    Part::new(count, time)
}

fn summed<'a, K: Ord>(
    cycles: impl Iterator<Item = &'a Cycle>,
    key: impl Fn(&Cycle) -> K,
) -> impl Iterator<Item = (K, Part)> {
    let mut groups: BTreeMap<K, Vec<&Cycle>> = BTreeMap::new();
    cycles.for_each(|cycle| groups.entry(key(cycle)).or_default().push(cycle));
    let mut sums = Vec::from_iter(groups.into_iter().map(|(key, cycles)| (key, sum(cycles))));
    sums.sort_by(|a, b| b.1.gc_time_ms.total_cmp(&a.1.gc_time_ms));
    sums.into_iter()
}
