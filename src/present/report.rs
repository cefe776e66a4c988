//! A report as text and as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::remedies::remedy;
use super::table::Text;
use super::verdict::{Sentence, Subject, quantity};
use super::words::{amount, cell, duration, grew, listed, percent, place, short_path, signed};
use crate::analysis::Report;
use crate::analysis::causes::Cause;
use crate::analysis::classes::ClassRow;
use crate::analysis::fragmentation::{ClassShare, Fragmentation};
use crate::analysis::gc::{CycleRow, GcProfile, Pauses};
use crate::analysis::memory::Memory;
use crate::analysis::processes::Process;
use crate::reel::text::{counted, grouped, size};

/// How many of the classes that leak with another are named.
const MOST_IN_STEP: usize = 5;

pub fn json(subject: &Subject, out: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Whole<'a> {
        verdict: Vec<Sentence>,
        causes: Vec<WithRemedy<'a>>,
        #[serde(flatten)]
        report: &'a Report,
        processes: &'a [Process],
    }
    #[derive(Serialize)]
    struct WithRemedy<'a> {
        #[serde(flatten)]
        cause: &'a Cause,
        remedy: Option<String>,
    }
    let Subject { reel, report, processes, .. } = *subject;
    let causes = report.causes.iter().map(|cause| WithRemedy { cause, remedy: remedy(reel, report, cause) }).collect();
    let whole = Whole { verdict: subject.verdict(), causes, report, processes };
    serde_json::to_writer_pretty(&mut *out, &whole)?;
    writeln!(out)
}

/// With `all`, tables have every row.
pub fn text(subject: &Subject, all: bool) -> String {
    let (report, mut text) = (subject.report, Text::new(all));
    text.heading(&title(subject));
    text.heading("Verdict");
    for (index, sentence) in subject.verdict().iter().enumerate() {
        if index > 0 {
            text.blank();
        }
        text.paragraph(&sentence.text);
        sentence.command.iter().for_each(|command| text.line(4, &format!("$ {command}")));
    }
    notes(&mut text, subject);
    processes(&mut text, subject.processes);
    causes(&mut text, report);
    leaks(&mut text, report);
    report.gc.iter().for_each(|profile| gc(&mut text, profile, all));
    classes(&mut text, report, all);
    sites(&mut text, report, all);
    super::origins::report(&mut text, report);
    report.fragmentation.iter().for_each(|found| fragmentation(&mut text, found, moment(report, found.as_of)));
    report.memory.iter().for_each(|found| memory(&mut text, found, all));
    report.memory.iter().for_each(|found| super::ledger::report(&mut text, subject.reel, found));
    super::malloc::report(&mut text, subject.reel, report);
    report.probes.iter().for_each(|found| super::probes::report(&mut text, found));
    markers(&mut text, report);
    text.finish()
}

fn title(subject: &Subject) -> String {
    let (reel, header) = (subject.reel, &subject.reel.header);
    if reel.is_import() {
        return format!("{}: {}", subject.dir.display(), counted(reel.moments.len() as u64, "heap dump"));
    }
    let length = duration(subject.report.coverage.duration_s * 1e3);
    format!("Reel {}: {} on Ruby {}, {length}", reel.id, header.command, header.ruby)
}

/// `cycle 12`, or `dump 3` for an import.
fn moment(report: &Report, number: u64) -> String {
    format!("{} {number}", if report.gc.is_some() { "cycle" } else { "dump" })
}

fn notes(text: &mut Text, subject: &Subject) {
    let (report, coverage) = (subject.report, &subject.report.coverage);
    let mut notes = Vec::new();
    if let Some([first, last]) = coverage.range {
        notes.push(format!("All figures are about cycles {first} to {last}, as if the reel began and ended there."));
    }
    if !coverage.exact {
        let missed = match subject.reel.gaps.first() {
            Some(gap) => format!("{} went unrecorded ({})", counted(coverage.missed_cycles, "cycle"), gap.reason),
            None => "The reel has a gap".into(),
        };
        notes.push(format!("{missed}, so objects allocated and promoted, pauses and GC time are lower bounds."));
    }
    if let Some(counted_by_vm) = report.allocated_by_vm.filter(|&count| count != report.allocated) {
        notes.push(format!(
            "Ruby counted {}; the reel shows {}.",
            counted(counted_by_vm, "allocation"),
            grouped(report.allocated)
        ));
    }
    if coverage.deleted_segments > 0 {
        let (segments, first) = (counted(coverage.deleted_segments, "older segment"), subject.reel.moments[0].cycle);
        notes.push(format!("The size limit cost the reel {segments}, so all figures count from cycle {first} on."));
    }
    if coverage.ended_by_exec {
        notes.push("The process called exec, so the reel ends with the last collection before that.".into());
    }
    if !subject.reel.is_intact() {
        notes.push("The reel has no end: its process is still running, or stopped abruptly.".into());
    }
    notes.extend(coverage.notices.iter().map(|notice| format!("Note: {}.", notice.trim_end_matches('.'))));
    if !notes.is_empty() {
        text.heading("About this reel");
        notes.iter().for_each(|note| text.paragraph(note));
    }
}

fn processes(text: &mut Text, processes: &[Process]) {
    if processes.is_empty() {
        return;
    }
    text.heading("Processes");
    let mut ranked: Vec<&Process> = processes.iter().collect();
    ranked.sort_by_key(|process| std::cmp::Reverse((process.stands_out.is_some(), process.allocated)));
    let titles = [
        "<reel",
        "<command",
        "<role",
        "cycles",
        "allocated",
        "live",
        "GC",
        "RSS",
        "growth",
        "shared",
        "owned",
        "<leak",
    ];
    text.table(titles, ranked, 32, |process| {
        // The ledger's last read may be older than the RSS beside it.
        let early = process.ledger_cycle.filter(|_| !process.ledger_is_at_end).map(|cycle| format!(" (cycle {cycle})"));
        [
            process.reel.clone(),
            process.command.clone(),
            process.role.clone().unwrap_or_default(),
            grouped(process.cycles),
            grouped(process.allocated),
            cell(process.live, grouped),
            process.gc_percent.map(|gc| percent(gc / 100.0)).unwrap_or_default(),
            cell(process.rss, size),
            process.rss_growth.map(|growth| signed(growth, size)).unwrap_or_default(),
            cell(process.shared, size),
            cell(process.private, size) + &early.unwrap_or_default(),
            match &process.leak {
                Some(leak) => format!("{} {}", grouped(leak.objects), leak.class),
                None if process.leaked_bytes.is_some() => cell(process.leaked_bytes, size),
                None if process.leaks_judged => "none seen".into(),
                None => "cannot be judged".into(),
            },
        ]
    });
    if processes.iter().any(|process| process.private.is_some()) {
        text.blank();
        text.paragraph("`shared` is what another process mapped too, and `owned` the rest of RSS, as each process ended. One that outlives its parent and siblings also owns the pages that it only inherited.");
    }
}

fn causes(text: &mut Text, report: &Report) {
    if report.causes.len() < 2 {
        return;
    }
    text.heading("Causes");
    text.table(
        ["cause", "<kind", "bytes", "objects", "<class or library", "<line"],
        (1..).zip(&report.causes),
        10,
        |(number, cause)| {
            [
                grouped(number),
                super::causes::title(cause).into(),
                size(cause.bytes),
                cell(cause.objects, grouped),
                cause.class.clone().or(cause.library.clone()).unwrap_or_default(),
                cause.sites.first().map(|site| place(site.app.as_ref().unwrap_or(&site.place))).unwrap_or_default(),
            ]
        },
    );
}

fn leaks(text: &mut Text, report: &Report) {
    if report.leaks.found.is_empty() {
        return;
    }
    text.heading("Leaks");
    let titles = ["<class", "objects", "a second", "a cycle", "slot bytes", "<in step", "<allocated at"];
    text.table(titles, &report.leaks.found, 10, |leak| {
        [
            leak.head.class.clone(),
            format!("{}{}", if leak.head.exact { "" } else { "~" }, grouped(leak.head.objects)),
            leak.per_second.map(amount).unwrap_or_default(),
            leak.per_cycle.map(amount).unwrap_or_default(),
            size(leak.total_bytes),
            leak.with.iter().take(MOST_IN_STEP).map(quantity).collect::<Vec<_>>().join(", "),
            leak.sites.first().map(|site| place(&site.place)).unwrap_or_default(),
        ]
    });
}

fn cpu_time_of_cycles(gc: &GcProfile) -> String {
    let (cycles, minor, major) = (counted(gc.count, "cycle"), grouped(gc.minor), grouped(gc.major));
    let [time, cpu, recorder] = [gc.time_ms, gc.cpu_ms, gc.recorder_ms].map(duration);
    format!(
        "{cycles} ({minor} minor, {major} major) took {time} of {cpu} CPU time, not counting the recorder's {recorder}."
    )
}

fn lengths_of_pauses(pauses: &Pauses) -> String {
    let count = counted(pauses.count, "pause");
    let [total, median, p99, longest] =
        [pauses.total_ms, pauses.median_ms, pauses.p99_ms, pauses.longest_ms].map(duration);
    let cycle = pauses.longest_cycle.map(|cycle| format!(" (cycle {cycle})")).unwrap_or_default();
    format!("{count} took {total} on the wall clock: median {median}, p99 {p99}, longest {longest}{cycle}.")
}

fn gc(text: &mut Text, gc: &GcProfile, all: bool) {
    if gc.count == 0 {
        return;
    }
    text.heading("GC profile");
    text.paragraph(&cpu_time_of_cycles(gc));
    text.paragraph(&lengths_of_pauses(&gc.pauses));
    text.blank();
    let mut rows: Vec<&CycleRow> = gc.cycles.iter().collect();
    if !all && rows.len() > 5 {
        rows.sort_by(|a, b| b.time_ms.total_cmp(&a.time_ms));
        text.paragraph("The slowest cycles:");
    }
    let titles = [
        "index",
        "cycle",
        "invoke s",
        "use size",
        "total size",
        "slots",
        "GC ms",
        "<kind",
        "<reason",
        "marked",
        "freed",
        "<set off at",
    ];
    text.table(titles, rows, 5, |row| {
        let reasons: Vec<&str> = [&row.reason, &row.major_by].into_iter().filter_map(Option::as_deref).collect();
        [
            row.index.to_string(),
            row.cycle.to_string(),
            format!("{:.3}", row.invoke_time_s),
            size(row.use_size),
            size(row.total_size),
            grouped(row.total_objects),
            format!("{:.2}", row.time_ms),
            if row.compacting {
                "compact"
            } else if row.major {
                "major"
            } else {
                "minor"
            }
            .into(),
            reasons.join("/"),
            grouped(row.marked),
            grouped(row.freed),
            row.file.iter().zip(row.line).map(|(file, line)| format!("{}:{line}", short_path(file))).collect(),
        ]
    });
}

fn classes(text: &mut Text, report: &Report, all: bool) {
    text.heading("Classes");
    let (slots, import) = (&report.slots, report.gc.is_none());
    let of_all =
        slots.total.zip(slots.free).map(|(total, free)| format!(" and {} free, of {}", grouped(free), grouped(total)));
    text.paragraph(&format!("At the end, {} used{}.", counted(slots.used, "slot"), of_all.unwrap_or_default()));
    let allocated = counted(report.allocated, "object");
    let allocated = match (import, report.coverage.exact) {
        (true, _) => format!("{allocated} new since the first dump"),
        (false, true) => format!("{allocated} allocated"),
        (false, false) => format!("At least {allocated} allocated"),
    };
    text.paragraph(&match report.live.zip(report.live_as_of) {
        Some((live, as_of)) if import => format!("{allocated}; {} live in dump {as_of}.", grouped(live)),
        Some((live, as_of)) => {
            format!("{allocated}; {} live at the last major collection (cycle {as_of}).", grouped(live))
        }
        None => format!("{allocated}; how many are live is unknown, as no major collection ran."),
    });
    text.blank();
    let rows = busiest(&report.classes, all, 15, |row| (row.allocated, row.live));
    let titles = [
        "<class",
        if import { "new" } else { "allocated" },
        "share",
        "slot bytes",
        "live",
        "live bytes",
        "real bytes",
        "promoted",
        "lifetime",
    ];
    text.table(titles, rows, 15, |row: &ClassRow| {
        let born = |cell: String| if report.allocated == 0 { String::new() } else { cell };
        let lifetime = match row.lifetime {
            Some(cycles) => counted(cycles, "cycle"),
            None if import || row.allocated == 0 => String::new(),
            None => "lives on".into(),
        };
        [
            row.name.clone(),
            born(grouped(row.allocated)),
            born(percent(row.share)),
            born(size(row.allocated_bytes)),
            cell(row.live, grouped),
            cell(row.live_bytes, size),
            cell(row.real_bytes, size),
            if import { String::new() } else { grouped(row.promoted) },
            lifetime,
        ]
    });
}

/// Reorders `rows`, which are sorted by objects allocated, for a table that shows only the first `most`.
/// Each row has a rank by objects allocated and one by objects live, and the better of the two counts.
fn busiest<T>(rows: &[T], all: bool, most: usize, counts: fn(&T) -> (u64, Option<u64>)) -> Vec<&T> {
    let mut by_live: Vec<usize> = (0..rows.len()).filter(|&index| counts(&rows[index]).1 > Some(0)).collect();
    by_live.sort_by_key(|&index| std::cmp::Reverse(counts(&rows[index]).1));
    let mut ranks: Vec<usize> =
        rows.iter().enumerate().map(|(rank, row)| if counts(row).0 > 0 { rank } else { usize::MAX }).collect();
    by_live.iter().enumerate().for_each(|(rank, &index)| ranks[index] = ranks[index].min(rank));
    let mut order: Vec<usize> = (0..rows.len()).collect();
    if !all {
        order.sort_by_key(|&index| ranks[index]);
        order[..most.min(rows.len())].sort();
    }
    order.into_iter().map(|index| &rows[index]).collect()
}

fn sites(text: &mut Text, report: &Report, all: bool) {
    let sites = &report.sites;
    if sites.lines.is_empty() {
        return;
    }
    text.heading("Allocation sites");
    if sites.sites_estimated {
        text.paragraph(&format!("Estimates, from a sample of one allocation in {}.", grouped(sites.site_rate.into())));
    }
    if report.allocated > 0 {
        text.paragraph("`own` is a line's share of all allocations; `cumulative` adds those of what it called.");
        super::origins::note_on_cumulative(text, sites);
        text.blank();
    }
    let mark = if sites.sites_estimated { "~" } else { "" };
    let figure = |number: Option<u64>, spell: fn(u64) -> String| {
        number.map(|it| format!("{mark}{}", spell(it))).unwrap_or_default()
    };
    let rows = busiest(&sites.lines, all, 15, |row| (row.cost.allocated, row.cost.live));
    let titles = ["allocated", "slot bytes", "own", "cumulative", "live", "live bytes", "<mostly", "<line"];
    text.table(titles, rows, 15, |row| {
        let born = |cell: String| if report.allocated == 0 { String::new() } else { cell };
        [
            born(figure(Some(row.cost.allocated), grouped)),
            born(figure(Some(row.cost.allocated_bytes), size)),
            born(percent(row.share)),
            born(format!("{}{}", if sites.cumulative_estimated { "~" } else { "" }, percent(row.cumulative_share))),
            figure(row.cost.live, grouped),
            figure(row.cost.live_bytes, size),
            row.class.clone().unwrap_or_default(),
            place(&row.place),
        ]
    });
}

fn fragmentation(text: &mut Text, found: &Fragmentation, moment: String) {
    text.heading("Fragmentation");
    text.paragraph(&format!(
        "At {moment}, {} held and {} needed{}. A nearly empty page is at most a tenth full.",
        counted(found.pages, "page"),
        grouped(found.pages_needed),
        if found.counts_old_garbage { ", some perhaps by garbage that awaits a major collection" } else { "" },
    ));
    text.blank();
    let named = |classes: &[ClassShare], count: fn(&ClassShare) -> String| {
        listed(classes.iter().take(3).map(|class_share| format!("{} ({})", class_share.class, count(class_share))))
    };
    let titles = ["slot size", "live", "pages", "needed", "empty", "nearly empty", "<kept alive by"];
    text.table(titles, &found.pools, 16, |pool| {
        [
            size(pool.slot_size.into()),
            grouped(pool.live),
            grouped(pool.pages),
            grouped(pool.pages_needed),
            grouped(pool.empty_pages),
            grouped(pool.nearly_empty_pages),
            named(&pool.kept_by, |class_share| counted(class_share.pages, "page")),
        ]
    });
    if !found.compactions.is_empty() {
        text.blank();
    }
    let titles = ["compaction", "moved", "pages in use", "after", "pinned", "<pinned classes"];
    text.table(titles, found.compactions.iter().rev(), 5, |compaction| {
        [
            format!("cycle {}", compaction.cycle),
            grouped(compaction.moved),
            grouped(compaction.pages_before),
            grouped(compaction.pages_after),
            grouped(compaction.pinned),
            named(&compaction.pinned_classes, |class_share| grouped(class_share.objects)),
        ]
    });
}

fn memory(text: &mut Text, memory: &Memory, all: bool) {
    const ROWS: usize = 6;
    text.heading("Memory");
    let growth = &memory.growth;
    text.paragraph(&format!(
        "RSS peaked at {}. Since cycle {} it {}: {} in slots, {} in the rest (contents too large for a slot, code, malloc).",
        size(memory.peak_rss),
        growth.from_cycle,
        grew(growth.rss),
        signed(growth.slots, size),
        signed(growth.rest, size),
    ));
    text.blank();
    let count = memory.samples.len();
    let shown = if all { count } else { count.min(ROWS) };
    let rows = (0..shown).map(|row| &memory.samples[row * (count - 1) / (shown - 1).max(1)]);
    text.table(["cycle", "time", "RSS", "live slots", "free slots", "rest"], rows, ROWS, |sample| {
        [
            sample.cycle.to_string(),
            format!("{:.2} s", sample.time_s),
            size(sample.rss),
            size(sample.live_slots),
            size(sample.free_slots),
            size(sample.rest),
        ]
    });
}

fn markers(text: &mut Text, report: &Report) {
    if !report.markers.is_empty() {
        text.heading("Markers");
    }
    text.table(["cycle", "time", "<label"], &report.markers, 20, |marker| {
        [marker.cycle.to_string(), format!("{:.2} s", marker.time_s), marker.label.clone()]
    });
}
