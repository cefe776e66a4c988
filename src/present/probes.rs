//! Probes as a part of the report, and as trace events.

use std::collections::HashMap;
use std::io;

use anyhow::Result;
use serde_json::{Value, json};

use super::table::Text;
use super::words::{cell, duration, short_path};
use crate::analysis::probes::spans::{self, Extent, Span};
use crate::analysis::probes::{Probes, is_derived};
use crate::reel::text::grouped;
use crate::reel::wire::probes::{Lane, Outcome};
use crate::replay::Reel;

pub fn report(text: &mut Text, probes: &Probes) {
    text.heading("Probes");
    text.table(["<probe", "count", "not in the trace", "<"], &probes.counts, usize::MAX, |row| {
        let dropped = if row.dropped > 0 { grouped(row.dropped) } else { String::new() };
        [row.probe.into(), grouped(row.count), dropped, if row.derived { "derived" } else { "" }.into()]
    });
    for group in probes.unsupported.chunk_by(|a, b| a.reason == b.reason) {
        let names = Vec::from_iter(group.iter().map(|row| row.probe.as_str())).join(", ");
        text.blank();
        text.paragraph(&format!("Unsupported: {names}, as {}.", group[0].reason));
    }
    if probes.libraries.is_empty() {
        return;
    }
    text.heading("Libraries");
    text.paragraph(
        "What it took to require each library's own files, and in total with the libraries that it required.",
    );
    let titles = ["<library", "files", "time", "objects", "total time", "total objects"];
    text.table(titles, &probes.libraries, 15, |library| {
        [
            short_path(&library.name).to_string(),
            grouped(library.files),
            duration(library.time_ms),
            cell(library.allocated, grouped),
            duration(library.total_time_ms),
            cell(library.total_allocated, grouped),
        ]
    });
}

/// The first row of the timeline that the probes may use.
const FIRST_ROW: u32 = 100;

/// Gives `put` each event of Chrome's trace format, with its row's id and name and its time in nanoseconds.
pub fn trace(reel: &Reel, mut put: impl FnMut((u32, &str), u64, Value) -> io::Result<()>) -> Result<()> {
    let mut rows = Rows::default();
    let visit = |span: Span| {
        let (row, name) = rows.of(span.lane);
        if let Some(name) = &name {
            put((row, name), 0, json!({"ph": "M", "name": "thread_name", "args": {"name": name}}))?;
        }
        Ok(put((row, ""), span.start, event(reel, span))?)
    };
    spans::each(reel, |_| true, visit).map(drop)
}

fn event(reel: &Reel, span: Span) -> Value {
    let mut args = json!({});
    if !span.name.is_empty() {
        args["name"] = span.name.into();
    }
    if !span.file.is_empty() {
        (args["file"], args["line"]) = (span.file.into(), span.line.into());
    }
    if is_derived(reel, span.probe) {
        args["derived"] = true.into();
    }
    if let Some(load) = span.load {
        args["outcome"] = match load.outcome {
            Outcome::Failed => "failed",
            Outcome::AlreadyLoaded => "already loaded",
            Outcome::Loaded => "loaded",
        }
        .into();
        args["allocated"] = (!reel.header.is_jruby()).then_some(load.objects).into();
        if !load.path.is_empty() {
            args["path"] = load.path.into();
        }
    }
    let mut event = json!({"ph": "X", "cat": "probe", "name": span.probe.name()});
    match span.extent {
        Extent::Instant => (event["ph"], event["s"]) = ("i".into(), "t".into()),
        Extent::Whole(length) | Extent::Unfinished(length) => {
            event["dur"] = (length as f64 / 1e3).into();
            args["until"] = (span.extent == Extent::Whole(length)).then(|| span.probe.end().name()).into();
        }
    }
    event["args"] = args;
    event
}

/// A row for the collector, one for each thread with its first fiber, and one for each other fiber.
#[derive(Default)]
struct Rows {
    rows: HashMap<Lane, u32>,
    /// Each thread's number and how many of its fibers have been seen.
    threads: HashMap<u64, (usize, usize)>,
    count: u32,
}

impl Rows {
    /// The lane's row, and its name if the row is new.
    fn of(&mut self, lane: Lane) -> (u32, Option<String>) {
        if let Some(&row) = self.rows.get(&lane) {
            return (row, None);
        }
        let (key, name) = if lane.thread == 0 {
            (lane, "GC probes".into())
        } else {
            let next = self.threads.len() + 1;
            let (thread, fibers) = self.threads.entry(lane.thread).or_insert((next, 0));
            *fibers += usize::from(lane.fiber != 0);
            match *fibers > 1 && lane.fiber != 0 {
                true => (lane, format!("thread {thread}, fiber {fibers}")),
                false => (Lane { fiber: 0, ..lane }, format!("thread {thread}")),
            }
        };
        let known = self.rows.get(&key).copied();
        let row = known.unwrap_or(FIRST_ROW + self.count);
        self.count += u32::from(known.is_none());
        self.rows.extend([(key, row), (lane, row)]);
        (row, known.is_none().then_some(name))
    }
}
