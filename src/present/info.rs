//! What a recording holds, as text and JSON.

use serde_json::{Value, json};

use crate::analysis::ledger::allocator;
use crate::reel::text::{counted, grouped, printable, size};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::notes::Topic;
use crate::replay::{Reel, ReelSet};

fn majors(reel: &Reel) -> u64 {
    reel.moments.iter().filter(|moment| moment.kind == EventKind::EndMark && moment.major).count() as u64
}

fn seconds(reel: &Reel) -> f64 {
    reel.last().time.saturating_sub(reel.moments[0].time) as f64 / 1e9
}

/// Whether a reel is still being written, given the ids of the processes that are recording now.
fn is_growing(reel_set: &ReelSet, reel: &Reel, recording: &[u32]) -> bool {
    let latest = reel_set.reels.iter().rfind(|other| other.header.pid == reel.header.pid);
    recording.contains(&reel.header.pid)
        && latest.is_some_and(|latest| latest.id == reel.id)
        && reel.last().kind != EventKind::Finish
        && reel.exec.is_none()
}

/// Its id, and its role if it is one of several: `4243-1 (worker 2)`.
pub fn name(reel_set: &ReelSet, reel: &Reel) -> String {
    let role = reel.role.filter(|_| reel_set.count > 1);
    role.map_or_else(|| reel.id.clone(), |role| format!("{} ({role})", reel.id))
}

/// A phrase on the reels that the recording has lost, if there are any.
pub fn deleted_reels(reel_set: &ReelSet) -> Option<String> {
    (reel_set.deleted > 0).then(|| format!("--max-total-size deleted {}", counted(reel_set.deleted, "older reel")))
}

/// Such as `12 cycles (3 major) in 1.25 s of app.rb on Ruby 3.4.8`.
pub fn summary(reel: &Reel) -> String {
    let (command, ruby) = (printable(&reel.header.command), printable(&reel.header.ruby));
    if reel.is_import() {
        return format!("{} imported from {command}", counted(reel.moments.len() as u64, "heap dump"));
    }
    let cycles = counted(reel.cycles(), "cycle");
    let ruby = match reel.header.is_jruby() {
        true => format!("JRuby {}", printable(&reel.header.jruby)),
        false => format!("Ruby {ruby}"),
    };
    format!("{cycles} ({} major) in {:.2} s of {command} on {ruby}", grouped(majors(reel)), seconds(reel))
}

/// A phrase for each way in which a reel is not the whole story.
pub fn remarks(reel_set: &ReelSet, reel: &Reel, recording: &[u32]) -> Vec<String> {
    let mut remarks = Vec::new();
    let cycle = reel.last().cycle;
    if is_growing(reel_set, reel, recording) {
        remarks
            .push(format!("incomplete: process {} is still recording, and has reached cycle {cycle}", reel.header.pid));
    } else if reel.exec.is_some() {
        remarks.push(format!("it ends in exec, after cycle {cycle}"));
    } else if !matches!(reel.last().kind, EventKind::Finish | EventKind::Dump) {
        remarks.push(format!(
            "incomplete: it breaks off at cycle {cycle}, as after a kill, a crash, exit!, a failed write or a lack of memory; every event up to there can be read"
        ));
    }
    remarks
        .extend(reel.damage.iter().map(|damage| format!("incomplete: {damage}, and the rest of that segment is lost")));
    if reel.deleted_segments > 0 {
        let (deleted, first) = (counted(reel.deleted_segments, "segment"), reel.moments[0].cycle);
        let limit = if reel_set.recording.has_total_limit() { "--max-total-size or --max-size" } else { "--max-size" };
        remarks.push(format!("{limit} deleted the oldest {deleted}; what is kept starts at cycle {first}"));
    }
    let mut missed: Vec<(&str, u64)> = Vec::new();
    for gap in &reel.gaps {
        let cycles = gap.cycles.end - gap.cycles.start;
        match missed.iter_mut().find(|(reason, _)| *reason == gap.reason) {
            Some((_, total)) => *total += cycles,
            None => missed.push((&gap.reason, cycles)),
        }
    }
    remarks.extend(missed.into_iter().map(|(reason, cycles)| format!("missed {}: {reason}", counted(cycles, "cycle"))));
    let notices = reel.notices.iter().filter(|notice| notice.topic != Topic::SIGNAL);
    remarks.extend(notices.map(|notice| format!("note: {}", notice.text)));
    remarks
}

/// What a reel holds beside the heap's states.
fn extras(reel: &Reel) -> Vec<String> {
    let sites = match reel.header.site_rate {
        0 => None,
        1 => Some("allocation sites".into()),
        rate => Some(format!("sites of 1 allocation in {}", grouped(rate.into()))),
    };
    let ledger =
        reel.has(Tag::LEDGER).then(|| format!("the ledger ({})", allocator(reel).unwrap_or("unknown allocator")));
    let malloc = reel.has_blocks().then(|| format!("a sample of malloc in every {}", size(reel.header.malloc_rate)));
    let markers = (!reel.markers.is_empty()).then(|| counted(reel.markers.len() as u64, "marker"));
    let graphs = match reel.graphs().len() {
        0 => None,
        1 => Some("the reference graph".into()),
        graphs => Some(counted(graphs as u64, "reference graph")),
    };
    let probes = reel.has(Tag::PROBES).then(|| "probes".into());
    [ledger, malloc, sites, markers, graphs, probes].into_iter().flatten().collect()
}

pub fn text(reel_set: &ReelSet, recording: &[u32]) -> String {
    let mut text = String::new();
    for reel in &reel_set.reels {
        text += &format!("reel {}: {}\n", name(reel_set, reel), summary(reel));
        let state = if reel.is_complete() { ", complete" } else { "" };
        let cycles = match (reel.moments.iter().find(|moment| moment.kind.in_cycle()), reel.last().cycle) {
            (Some(first), last) => format!(" in cycles {}..{last}", first.cycle),
            (None, _) => String::new(),
        };
        text += &format!("  {}{cycles}, {}{state}\n", counted(reel.moments.len() as u64, "event"), size(reel.bytes));
        if let extras @ [_, ..] = &extras(reel)[..] {
            text += &format!("  with {}\n", extras.join(", "));
        }
        for remark in remarks(reel_set, reel, recording) {
            text += &format!("  {}\n", printable(&remark));
        }
    }
    text + &deleted_reels(reel_set).map(|phrase| phrase + "\n").unwrap_or_default()
}

pub fn json(reel_set: &ReelSet, recording: &[u32]) -> Value {
    let reel = |reel: &Reel| {
        let gaps = reel
            .gaps
            .iter()
            .map(|gap| json!({ "first": gap.cycles.start, "last": gap.cycles.end - 1, "reason": gap.reason }));
        let markers = reel
            .markers
            .iter()
            .map(|marker| json!({ "label": marker.label, "cycle": marker.cycle, "time_ms": marker.time as f64 / 1e6 }));
        json!({
            "id": reel.id,
            "pid": reel.header.pid,
            "parent_pid": reel.header.parent_pid,
            "ruby": reel.header.ruby,
            "jruby": reel.header.is_jruby().then_some(&reel.header.jruby),
            "command": reel.header.command,
            "role": reel.role.map(|role| role.to_string()),
            "cycles": reel.cycles(),
            "major_cycles": majors(reel),
            "missed_cycles": reel.missed_cycles(),
            "gc_count_at_begin": reel.moments[0].cycle,
            "gc_count_at_end": reel.last().cycle,
            "events": reel.moments.len(),
            "seconds": seconds(reel),
            "complete": reel.is_complete(),
            "ended_by_exec": reel.exec.is_some(),
            "recording": is_growing(reel_set, reel, recording),
            "imported": reel.is_import(),
            "bytes": reel.bytes,
            "deleted_segments": reel.deleted_segments,
            "damage": reel.damage,
            "gaps": gaps.collect::<Vec<_>>(),
            "notices": reel.notices.iter().map(|notice| &notice.text).collect::<Vec<_>>(),
            "markers": markers.collect::<Vec<_>>(),
            "site_rate": Some(reel.header.site_rate).filter(|&rate| rate > 0),
            "malloc_rate": Some(reel.header.malloc_rate).filter(|&rate| rate > 0),
            "ledger_reads": reel.moments.iter().filter(|moment| moment.has_ledger).count(),
            "allocator": allocator(reel),
            "graph": reel.has(Tag::GRAPH),
            "graph_cycles": reel.graphs().iter().map(|graph| graph.cycle).collect::<Vec<_>>(),
            "probes": reel.has(Tag::PROBES),
        })
    };
    json!({ "reels": reel_set.reels.iter().map(reel).collect::<Vec<_>>(), "unreadable": reel_set.unreadable, "deleted_reels": reel_set.deleted })
}
