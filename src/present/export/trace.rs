//! Chrome's trace event format: pauses and cycles as spans, the heap as counters, markers as instants.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Format, Options};
use crate::analysis::jvm::Collection;
use crate::analysis::ledger::{LedgerRead, Part};
use crate::analysis::memory::Sample;
use crate::analysis::milliseconds;
use crate::present::ledger::label;
use crate::reel::wire::event::{Event, EventKind};
use crate::replay::{Heap, Reel, Set};

pub const FORMAT: Format =
    Format { name: "trace", about: "pauses and counters as Chrome JSON, for Perfetto", shows_sites: false, write };

/// The rows of the timeline, each as its thread id and name.
const PAUSES: (u32, &str) = (1, "GC pauses");
const CYCLES: (u32, &str) = (2, "GC cycles");
const MARKERS: (u32, &str) = (3, "markers");

/// Writes events one by one, so that a long reel needs no memory for them.
struct Trace<'a> {
    out: &'a mut dyn Write,
    pid: u32,
    separator: &'static str,
}

impl Trace<'_> {
    /// `time` is in nanoseconds.
    fn put(&mut self, (thread, _): (u32, &str), time: u64, mut event: Value) -> io::Result<()> {
        (event["pid"], event["tid"], event["ts"]) = (self.pid.into(), thread.into(), microseconds(time).into());
        write!(self.out, "{}\n{event}", std::mem::replace(&mut self.separator, ","))
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

fn write(reel: &Reel, _: Options, out: &mut dyn Write) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
    let mut trace = Trace { out, pid: reel.header.pid, separator: "" };
    let process = if reel.is_import() { "heap dumps, a second apart" } else { &reel.header.command };
    trace.put(PAUSES, 0, json!({"ph": "M", "name": "process_name", "args": {"name": process}}))?;
    for row in [PAUSES, CYCLES, MARKERS] {
        trace.put(row, 0, json!({"ph": "M", "name": "thread_name", "args": {"name": row.1}}))?;
    }
    for marker in &reel.markers {
        trace.put(MARKERS, marker.time, json!({"ph": "i", "s": "p", "cat": "marker", "name": marker.label}))?;
    }
    crate::present::probes::trace(reel, |row, time, event| trace.put(row, time, event))?;

    let mut started: Option<Event> = None;
    let mut player = reel.play();
    while let Some(heap) = player.advance()? {
        let event = &heap.event;
        for pause in &heap.pauses {
            let length = microseconds(pause.length.saturating_sub(pause.own));
            let args = json!({"cycle": pause.cycle, "recorder_ms": milliseconds(pause.own)});
            trace.put(
                PAUSES,
                pause.start,
                json!({"ph": "X", "cat": "gc", "name": "pause", "dur": length, "args": args}),
            )?;
        }
        if reel.moments[heap.index].fresh && heap.index > 0 {
            trace.put(CYCLES, event.time, json!({"ph": "i", "s": "t", "cat": "gc", "name": "end of a gap"}))?;
        }
        match event.kind {
            EventKind::Start => started = Some(event.clone()),
            EventKind::EndSweep => {
                if let Some(start) = started.take().filter(|start| start.cycle == event.cycle) {
                    let mut span = cycle(&start, event);
                    if reel.header.is_jruby() {
                        span["args"] = serde_json::to_value(Collection::between(&start, event))?;
                    }
                    trace.put(CYCLES, start.time, span)?;
                }
            }
            _ => {}
        }
        if !reel.header.is_jruby() {
            counters(&mut trace, heap)?;
        } else if let (EventKind::Start | EventKind::EndSweep, [bytes]) = (event.kind, &event.stats[..]) {
            trace.put(PAUSES, event.time, json!({"ph": "C", "name": "JVM heap in use", "args": {"bytes": bytes}}))?;
        }
        if let Some(read) = LedgerRead::of(heap) {
            ledger_counters(&mut trace, event.time, &read)?;
        }
    }
    Ok(writeln!(trace.out, "\n]}}")?)
}

fn cycle(start: &Event, end: &Event) -> Value {
    let name = if start.compacting {
        "compacting cycle"
    } else if start.major {
        "major cycle"
    } else {
        "minor cycle"
    };
    let args = json!({"cycle": start.cycle, "file": start.path, "line": start.line});
    json!({"ph": "X", "cat": "cycle", "name": name, "dur": microseconds(end.time.saturating_sub(start.time)), "args": args})
}

fn counters(trace: &mut Trace, heap: &Heap) -> io::Result<()> {
    let event = &heap.event;
    let time = if event.kind == EventKind::Dump { event.cycle.saturating_sub(1) * 1_000_000_000 } else { event.time };
    let mut counter = |name: &str, args: Value| trace.put(PAUSES, time, json!({"ph": "C", "name": name, "args": args}));
    let used = heap.count(Set::Objects) - heap.count(Set::Garbage);
    match event.partial {
        true if event.kind == EventKind::Dump => counter("slots", json!({"used": used}))?,
        true => return Ok(()),
        false => counter("slots", json!({"used": used, "free": heap.slots() - used}))?,
    }
    if event.rss > 0 {
        let Sample { rss, live_slots, free_slots, rest, .. } = Sample::of(heap);
        counter("RSS", json!({"bytes": rss}))?;
        counter("bytes", json!({"in used slots": live_slots, "in free slots": free_slots, "outside slots": rest}))?;
    }
    Ok(())
}

fn ledger_counters(trace: &mut Trace, time: u64, read: &LedgerRead) -> io::Result<()> {
    let mut counter = |name: &str, args: Value| trace.put(PAUSES, time, json!({"ph": "C", "name": name, "args": args}));
    // A counter keeps its value until the next. So a read that failed on a known allocator is left out: with it,
    // malloc's memory would show both in its own parts and in `other`.
    if read.knows_malloc() || read.allocator.is_none() {
        let parts = Part::ALL.into_iter().filter_map(|part| Some((label(part), read.parts[part]?)));
        counter("resident", parts.collect())?;
    }
    for (name, bytes) in [("PSS", Some(read.pss)), ("private", Some(read.private)), ("trimmable", read.trimmable)] {
        bytes.map_or(Ok(()), |bytes| counter(name, json!({"bytes": bytes})))?;
    }
    Ok(())
}
