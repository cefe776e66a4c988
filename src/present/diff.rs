//! A diff as text.

use super::table::Text;
use super::words::{place, signed};
use crate::analysis::diff::{Change, Counts, Diff};
use crate::reel::text::{grouped, size};

const ROWS: usize = 20;

/// With `all`, tables have every row.
pub fn text(diff: &Diff, before: &str, after: &str, all: bool) -> String {
    let mut text = Text::new(all);
    text.heading(&format!("From {before} to {after}"));
    let spelled = |name: &'static str, change: Option<Change>, spell: fn(u64) -> String| Some((name, change?, spell));
    let totals = [
        spelled("objects allocated", Some(diff.total.allocated), grouped),
        spelled("objects live", diff.total.live, grouped),
        spelled("cycles", diff.cycles, grouped),
        spelled("GC time", diff.gc_time_ms, |time| format!("{} ms", grouped(time))),
        spelled("peak RSS", diff.peak_rss, size),
    ];
    text.table(["<", "before", "after", "change", ""], totals.into_iter().flatten(), ROWS, |(name, it, spell)| {
        let relative = (it.before > 0).then(|| format!("{:+.1}%", 100.0 * it.change as f64 / it.before as f64));
        [name.into(), spell(it.before), spell(it.after), signed(it.change, spell), relative.unwrap_or_default()]
    });
    if !diff.exact {
        text.paragraph("A reel has gaps, so its counts of allocated objects are lower bounds.");
    }
    if diff.total.live.is_none() {
        text.paragraph("Live objects are compared only if both runs have a major collection; --final-gc runs one.");
    }

    for (heading, change) in
        [("Memory at the end", &diff.memory.ledger), ("Memory at the peak", &diff.memory.peak_ledger)]
    {
        change.iter().for_each(|change| super::ledger::diff(&mut text, heading, change));
    }

    text.heading("Classes");
    changes(&mut text, "<class", diff.classes.iter().map(|class| (class.counts, class.name.clone())));
    if let Some(sites) = &diff.sites {
        text.heading(if diff.sites_estimated {
            "Allocation sites (estimates, from samples)"
        } else {
            "Allocation sites"
        });
        let rows = sites.iter().map(|site| (site.counts, format!("{} at {}", site.class, place(&site.place))));
        changes(&mut text, "<site", rows);
    }
    text.finish()
}

fn changes(text: &mut Text, title: &str, rows: impl ExactSizeIterator<Item = (Counts, String)>) {
    if rows.len() == 0 {
        text.paragraph("No change.");
    }
    text.table(
        ["± allocated", "before", "after", "± live", "before", "after", title],
        rows,
        ROWS,
        |(counts, name)| {
            let cells = |it: Change| [signed(it.change, grouped), grouped(it.before), grouped(it.after)];
            let ([a, b, c], [d, e, f]) = (cells(counts.allocated), counts.live.map(cells).unwrap_or_default());
            [a, b, c, d, e, f, name]
        },
    );
}
