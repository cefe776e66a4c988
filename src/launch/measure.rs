//! Reads what the Rubies of an unrecorded command said of themselves; `heapreel/measure.rb` writes it.

use std::path::Path;
use std::{fs, io};

/// What one process did after Ruby's own start, or after its fork. Times are nanoseconds of CPU time.
#[derive(Debug, Clone, Copy)]
pub struct ProcessCosts {
    pub allocated: u64,
    pub cycles: u64,
    pub gc_time: u64,
    pub cpu_time: u64,
    pub peak_rss: u64,
    /// `GC.measure_total_time`.
    pub is_timed: bool,
}

pub fn read(figures: &Path) -> io::Result<Vec<ProcessCosts>> {
    let process = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [allocated, cycles, gc_time, cpu_time, peak_rss, timed] = numbers.try_into().ok()?;
        Some(ProcessCosts { allocated, cycles, gc_time, cpu_time, peak_rss, is_timed: timed != 0 })
    };
    Ok(fs::read_to_string(figures)?.lines().filter_map(process).collect())
}
