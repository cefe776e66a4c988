//! Heap states in, plain findings out. Nothing here prints.
//!
//! [`Report::with_causes`] replays a reel once, and shows each event to a `Pass` for each topic. The findings
//! serialize as the JSON that `docs/reference/report.md` describes.

pub mod budgets;
pub mod causes;
mod census;
pub mod classes;
pub mod diff;
pub mod fragmentation;
pub mod gc;
mod histogram;
pub mod holders;
pub mod jvm;
pub mod leaks;
pub mod ledger;
pub mod malloc;
pub mod memory;
pub mod origin;
pub mod probes;
pub mod processes;
mod report;
pub mod sites;
pub mod symbols;
pub mod tuning;

pub use report::Report;

/// Some objects, and their bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

/// Nanoseconds as milliseconds, to the microsecond.
pub fn milliseconds(nanoseconds: u64) -> f64 {
    (nanoseconds as f64 / 1e3).round() / 1e3
}

/// Nanoseconds as seconds, to the microsecond.
pub fn seconds(nanoseconds: u64) -> f64 {
    (nanoseconds as f64 / 1e3).round() / 1e6
}

/// `part` of `whole`, from 0 to 1; 0 if there is no whole.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
