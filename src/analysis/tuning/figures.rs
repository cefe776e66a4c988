//! The figures by which runs are compared.

use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Figures {
    pub cycles: u64,
    /// CPU time in the collector.
    pub gc_time_ms: f64,
    pub peak_rss: u64,
}

impl Figures {
    pub fn new(cycles: f64, gc_time_ms: f64, peak_rss: f64) -> Figures {
        let Part { cycles, gc_time_ms } = Part::new(cycles, gc_time_ms);
        Figures { cycles, gc_time_ms, peak_rss: peak_rss as u64 }
    }

    /// What is left beside one part of the run.
    pub fn less(self, part: Part) -> Part {
        Part::new(self.cycles.saturating_sub(part.cycles) as f64, (self.gc_time_ms - part.gc_time_ms).max(0.0))
    }
}

/// The collections of a part of the run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Part {
    pub cycles: u64,
    pub gc_time_ms: f64,
}

impl Part {
    pub fn new(cycles: f64, gc_time_ms: f64) -> Part {
        Part { cycles: cycles.round() as u64, gc_time_ms: (gc_time_ms * 10.0).round() / 10.0 }
    }
}
