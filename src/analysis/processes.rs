//! The processes of one recording, side by side.

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::Report;
use super::memory::NOTABLE_BYTES;
use crate::replay::{Reel, Role};

/// A process stands out by growth or allocations with this many times as much as the next. It rejects
/// workers that merely got unequal shares of the load.
const LEAD: u64 = 2;

#[derive(Debug, Serialize)]
pub struct Process {
    pub reel: String,
    pub pid: u32,
    pub command: String,
    pub role: Option<String>,
    pub cycles: u64,
    pub allocated: u64,
    pub live: Option<u64>,
    pub gc_percent: Option<f64>,
    /// At the last event.
    pub rss: Option<u64>,
    /// Since the end of start-up.
    pub rss_growth: Option<i64>,
    /// What other processes mapped too, and what none did, at the ledger's last read. They add up to that read's RSS.
    pub shared: Option<u64>,
    pub private: Option<u64>,
    pub pss: Option<u64>,
    /// The cycle of that read.
    pub ledger_cycle: Option<u64>,
    #[serde(skip)]
    pub ledger_is_at_end: bool,
    pub leaks_judged: bool,
    /// The largest leak.
    pub leak: Option<ProcessLeak>,
    /// The bytes of its largest cause that is certainly a leak, native ones included.
    pub leaked_bytes: Option<u64>,
    pub stands_out: Option<Distinction>,
}

#[derive(Debug, Serialize)]
pub struct ProcessLeak {
    pub class: String,
    pub objects: u64,
    pub total_bytes: u64,
}

/// Why one process stands out from the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Distinction {
    Leak,
    RssGrowth,
    Allocations,
}

impl Process {
    fn of(reel: &Reel, report: &Report) -> Process {
        let memory = report.memory.as_ref();
        let ledger = memory.and_then(|memory| memory.reads.ledger);
        Process {
            reel: reel.id.clone(),
            pid: reel.header.pid,
            command: reel.header.command.clone(),
            role: reel.role.map(|role| role.to_string()),
            cycles: reel.cycles(),
            allocated: report.allocated,
            live: report.live,
            gc_percent: report.gc.as_ref().map(|gc| gc.percent),
            rss: memory.and_then(|memory| memory.samples.last()).map(|sample| sample.rss),
            rss_growth: memory.map(|memory| memory.growth.rss),
            shared: ledger.map(|read| read.rss.saturating_sub(read.private)),
            private: ledger.map(|read| read.private),
            pss: ledger.map(|read| read.pss),
            ledger_cycle: ledger.map(|read| read.cycle),
            ledger_is_at_end: reel.last().has_ledger,
            leaks_judged: report.leaks.unjudged.is_none(),
            leak: report.leaks.found.iter().find(|leak| leak.certain).map(|leak| ProcessLeak {
                class: leak.head.class.clone(),
                objects: leak.head.objects,
                total_bytes: leak.total_bytes,
            }),
            leaked_bytes: report.causes.iter().find(|it| it.is_leak() && it.certain).map(|cause| cause.bytes),
            stands_out: None,
        }
    }
}

/// A row for each of several reels; none for a single one. `known` is not worked out again.
pub fn compare(reels: &[Reel], known: &Report) -> Result<Vec<Process>> {
    if reels.len() < 2 {
        return Ok(Vec::new());
    }
    let process = |reel: &Reel| match reel.id == known.reel {
        true => Ok(Process::of(reel, known)),
        false => Report::with_causes(reel).map(|report| Process::of(reel, &report)),
    };
    let mut processes = reels.par_iter().map(process).collect::<Result<Vec<_>>>()?;

    // The index of the process with the most by some measure, if it reaches `least` and has `lead`
    // times what the second has.
    let leader = |measure: fn(&Process) -> u64, least: u64, lead: u64| {
        let mut ranked: Vec<(u64, usize)> = processes.iter().map(measure).zip(0..).collect();
        ranked.sort_by(|a, b| b.cmp(a));
        (ranked[0].0 >= least.max(ranked[1].0.saturating_mul(lead))).then_some(ranked[0].1)
    };
    // What these allocate is mostly their start-up.
    let serves = |&index: &usize| {
        !matches!(reels[index].role, Some(Role::Master | Role::Launcher)) || reels[index].id == known.reel
    };
    let leaders = [
        (leader(|process| process.leaked_bytes.unwrap_or(0), 1, 1), Distinction::Leak),
        (leader(|process| process.rss_growth.unwrap_or(0).max(0) as u64, NOTABLE_BYTES, LEAD), Distinction::RssGrowth),
        (leader(|process| process.allocated, 1, LEAD).filter(serves), Distinction::Allocations),
    ];
    if let Some((index, why)) = leaders.into_iter().find_map(|(index, why)| Some((index?, why))) {
        processes[index].stands_out = Some(why);
    }
    Ok(processes)
}
