//! The report's tables of allocations by the application's line, by entry point and by gem.

use super::table::Text;
use super::words::{percent, place};
use crate::analysis::Report;
use crate::analysis::origin::APPLICATION;
use crate::analysis::sites::SiteTables;
use crate::analysis::sites::totals::{Named, Total, Totals};
use crate::reel::text::{counted, grouped, size};

pub fn note_on_cumulative(text: &mut Text, sites: &SiteTables) {
    if sites.cumulative_estimated {
        let sample = counted(sites.whole_stacks_sampled, "whole stack");
        text.paragraph(&format!("`cumulative` is an estimate, from a sample of {sample}."));
    }
}

pub fn report(text: &mut Text, report: &Report) {
    let Totals { gems, entry_points, app_lines } = &report.sites.totals;
    let name = |named: &Named| named.name.clone();
    let uses_libraries = gems.iter().any(|gem| gem.of.name != APPLICATION);
    if uses_libraries && !app_lines.is_empty() {
        text.heading("Application lines");
        text.paragraph("Estimates, with what a line had gems and Ruby's library allocate.");
        text.blank();
        table(text, report, "<line", app_lines, true, place);
    }
    if !entry_points.is_empty() {
        text.heading("Entry points");
        table(text, report, "<entry point", entry_points, true, name);
    }
    if uses_libraries {
        text.heading("Gems");
        table(text, report, "<gem", gems, report.sites.sites_estimated, name);
    }
}

fn table<T>(
    text: &mut Text,
    report: &Report,
    title: &str,
    rows: &[Total<T>],
    is_estimate: bool,
    name: impl Fn(&T) -> String,
) {
    let mark = if is_estimate { "~" } else { "" };
    let figure = |cell: Option<String>| cell.map(|cell| format!("{mark}{cell}")).unwrap_or_default();
    let born = |cell: String| figure((report.allocated > 0).then_some(cell));
    text.table(["allocated", "slot bytes", "share", "live", "live bytes", title], rows, 8, |row| {
        [
            born(grouped(row.cost.allocated)),
            born(size(row.cost.allocated_bytes)),
            born(percent(row.share)),
            figure(row.cost.live.map(grouped)),
            figure(row.cost.live_bytes.map(size)),
            name(&row.of),
        ]
    });
}
