//! A row for each event: what the replay counts, then `GC.stat`, `GC.latest_gc_info` and the ledger.

use std::io::Write;

use anyhow::Result;

use super::{Format, Options};
use crate::analysis::ledger::{LedgerRead, Part};
use crate::analysis::seconds;
use crate::reel::text::printable;
use crate::reel::wire::event::{EventKind, InfoValue};
use crate::replay::{Reel, Set};

pub const FORMAT: Format =
    Format { name: "tsv", about: "a row for each event, with GC.stat, for spreadsheets", shows_sites: false, write };

const TITLES: [&str; 13] = [
    "event",
    "cycle",
    "time_s",
    "cpu_time_s",
    "rss",
    "major",
    "slots",
    "objects",
    "born",
    "garbage",
    "moved",
    "file",
    "line",
];

/// The ledger's columns before its parts. The titles of all its columns begin with `ledger_`.
const LEDGER_TOTALS: [&str; 4] = ["rss", "pss", "private", "trimmable"];

fn write(reel: &Reel, _: Options, out: &mut dyn Write) -> Result<()> {
    let (stats, infos) = (&reel.header.stat_keys, &reel.header.info_keys);
    let titles = TITLES.into_iter().chain(stats.iter().chain(infos).map(String::as_str));
    let ledger_titles = LEDGER_TOTALS.into_iter().chain(Part::ALL.map(Part::key)).map(|key| format!("ledger_{key}"));
    writeln!(out, "{}", titles.map(text).chain(ledger_titles).collect::<Vec<_>>().join("\t"))?;

    let mut player = reel.play();
    while let Some(heap) = player.advance()? {
        let event = &heap.event;
        let known = |known: bool, value: &dyn ToString| if known { value.to_string() } else { String::new() };
        let (recorded, followed) = (event.kind != EventKind::Dump, !reel.moments[heap.index].fresh);
        let cells: [String; TITLES.len()] = [
            event.kind.name().into(),
            event.cycle.to_string(),
            known(recorded, &seconds(event.time)),
            known(recorded, &seconds(event.cpu_time)),
            known(event.rss > 0, &event.rss),
            known(event.kind.in_cycle(), &event.major),
            known(recorded || !event.partial, &heap.slots()),
            heap.count(Set::Objects).to_string(),
            known(followed, &heap.count(Set::Born)),
            known(event.kind == EventKind::EndMark, &heap.count(Set::Garbage)),
            known(followed, &heap.count(Set::Moved)),
            text(&event.path),
            known(!event.path.is_empty(), &event.line),
        ];
        let stat = |at: usize| event.stats.get(at).map(u64::to_string).unwrap_or_default();
        let info = |at: usize| match event.info.get(at) {
            None | Some(InfoValue::Nil) => String::new(),
            Some(InfoValue::Bool(value)) => value.to_string(),
            Some(InfoValue::Number(value)) => value.to_string(),
            Some(InfoValue::Symbol(name)) => text(name),
        };
        let row = cells.into_iter().chain((0..stats.len()).map(stat)).chain((0..infos.len()).map(info));
        writeln!(out, "{}", row.chain(ledger_cells(LedgerRead::of(heap))).collect::<Vec<_>>().join("\t"))?;
    }
    Ok(())
}

fn ledger_cells(read: Option<LedgerRead>) -> impl Iterator<Item = String> {
    let totals: Option<[_; LEDGER_TOTALS.len()]> =
        read.map(|read| [Some(read.rss), Some(read.pss), Some(read.private), read.trimmable]);
    let figures = totals.unwrap_or_default().into_iter().chain(Part::ALL.map(|part| read?.parts[part]));
    figures.map(|bytes| bytes.map(|bytes| bytes.to_string()).unwrap_or_default())
}

/// A cell that a spreadsheet takes neither for a formula nor for the start of a quotation.
fn text(text: &str) -> String {
    format!("{}{}", if text.starts_with(['=', '+', '-', '@', '"']) { "'" } else { "" }, printable(text))
}
