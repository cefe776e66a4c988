//! The report on a reel from JRuby.

use super::table::Text;
use super::words::duration;
use crate::analysis::jvm::{Collection, JvmReport};
use crate::reel::text::{counted, grouped, size};
use crate::reel::wire::notes::Topic;
use crate::replay::Reel;

/// With `all`, tables have every row.
pub fn text(reel: &Reel, report: &JvmReport, all: bool) -> String {
    let (mut text, coverage, gc) = (Text::new(all), &report.coverage, &report.gc);
    let length = coverage.duration_s.map(|seconds| format!(", {}", duration(seconds * 1e3))).unwrap_or_default();
    text.heading(&format!("Reel {}: {} on JRuby {}{length}", reel.id, reel.header.command, report.jruby));

    text.heading("About this reel");
    text.paragraph("On JRuby a reel has collections and probes but no heap, so it cannot tell why a process grows.");
    if !coverage.complete {
        text.paragraph("The reel has no end: its process is still running, called exec, or stopped abruptly.");
    }
    if coverage.missed_cycles > 0 {
        text.paragraph(&format!("{} went unrecorded.", counted(coverage.missed_cycles, "collection")));
    }
    for notice in reel.notices.iter().filter(|notice| notice.topic != Topic::UNSUPPORTED) {
        text.paragraph(&format!("Note: {}.", notice.text));
    }

    text.heading("GC profile");
    let (count, minor, major) = (counted(gc.count as u64, "collection"), gc.minor as u64, gc.major as u64);
    let (minor, major, time) = (grouped(minor), grouped(major), duration(gc.time_ms));
    text.paragraph(&format!("{count} ({minor} minor, {major} major) took {time} on the wall clock."));
    let mut rows: Vec<&Collection> = gc.cycles.iter().collect();
    if !rows.is_empty() {
        text.blank();
    }
    if !all && rows.len() > 5 {
        rows.sort_by(|a, b| b.time_ms.total_cmp(&a.time_ms));
        text.paragraph("The slowest:");
    }
    let titles = ["cycle", "invoke s", "GC ms", "<kind", "heap before", "heap after", "<collector", "<reason"];
    text.table(titles, rows, 5, |row| {
        [
            row.cycle.to_string(),
            format!("{:.3}", row.invoke_time_s),
            format!("{:.0}", row.time_ms),
            if row.major { "major" } else { "minor" }.into(),
            size(row.bytes_before),
            size(row.bytes_after),
            row.collector.clone(),
            row.reason.clone(),
        ]
    });
    report.probes.iter().for_each(|probes| super::probes::report(&mut text, probes));
    text.finish()
}
