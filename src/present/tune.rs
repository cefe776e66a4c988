//! What `heapreel tune` finds, as text.

use serde_json::{Map, Value};

use super::table::Text;
use super::words::{duration, listed, percent, short_path};
use crate::analysis::tuning::{
    Advice, CYCLES_ALIKE, Call, Figures, LEAST_CYCLES, LEAST_GAIN, Measured, Outcome, Phases, Refusal, Trial, Tuning,
    Unpriced,
};
use crate::reel::text::{counted, grouped, shell_word, size};
use crate::reel::wire::chunk::Tag;
use crate::replay::Reel;

/// A replay is close if its cycles, GC time and peak RSS are within these shares of the reel's.
const CLOSE: [f64; 3] = [0.25, 0.3, 0.15];
/// So many lines that ask for cycles are named.
const MOST_CALLS: usize = 5;

pub fn text(reel: &Reel, tuning: &Tuning) -> String {
    let mut text = Text::new(true);
    advice(&mut text, tuning);
    trials(&mut text, tuning);
    other_points(&mut text, tuning);
    tuning.phases.iter().for_each(|it| phases(&mut text, it, !tuning.settings.is_empty()));
    triggers(&mut text, tuning);
    model(&mut text, reel, tuning);
    text.finish()
}

pub fn refusal(reel: &Reel, refusal: &Refusal) -> String {
    let reason = match refusal {
        Refusal::Import => "it is an import, and dumps show no collections; record the program with `heapreel record`",
        Refusal::Old => {
            "an earlier heapreel recorded it, without the GC settings and the counts of malloc; record the program again"
        }
        Refusal::UnknownRuby => {
            &format!("there is no model of Ruby {}'s collector; use a later heapreel", reel.header.ruby)
        }
        Refusal::Gaps => {
            let why = reel.gaps.first().map(|gap| &gap.reason).or(reel.damage.first());
            let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
            &format!("it has gaps{why}, in which births and deaths went unseen; record a run without them")
        }
        Refusal::Part => "only a part of it was taken; take the whole",
        Refusal::FewCycles(cycles) => &format!(
            "it has {}, and a prediction needs {LEAST_CYCLES}; record a longer run, if GC costs that anything",
            counted(*cycles, "cycle")
        ),
        Refusal::Stress => "GC.stress was on, which no setting affects; record a run without it",
    };
    format!("reel {} cannot be tuned: {reason}", reel.id)
}

/// `NAME=value NAME=value`, for a shell.
pub fn assignments(settings: &Map<String, Value>) -> String {
    Vec::from_iter(settings.iter().map(|(name, value)| assignment(name, value))).join(" ")
}

/// For a budget in whole MiB.
pub(super) fn budget_flag(bytes: u64) -> String {
    format!("--max-rss {}M", bytes >> 20)
}

fn assignment(name: &str, value: &Value) -> String {
    format!("{name}={}", shell_word(value.as_str().unwrap_or_default()))
}

fn advice(text: &mut Text, tuning: &Tuning) {
    // A limit and its maximum share a line.
    let settings = Vec::from_iter(&tuning.settings);
    for line in settings.chunk_by(|first, second| *second.0 == format!("{}_MAX", first.0)) {
        let words = Vec::from_iter(line.iter().map(|(name, value)| assignment(name, value)));
        text.line(0, &format!("export {}", words.join(" ")));
    }
    let is_advised = !settings.is_empty();
    if !is_advised {
        text.line(0, "No settings are advised.");
        text.paragraph(&why_not(tuning));
    }
    text.blank();

    let real = |run: Option<Measured>| (run.map(|run| run.figures), run.map(|run| run.cpu_ms));
    let columns = [
        (Some(tuning.before), None),
        (is_advised.then_some(tuning.predicted), None),
        real(tuning.measured_before),
        real(tuning.measured.filter(|_| is_advised)),
    ]
    .map(|(figures, cpu_ms)| {
        let [cycles, time, rss] = figures.map(cells).unwrap_or_default();
        [cycles, time, rss, cpu_ms.map(duration).unwrap_or_default()]
    });
    let rows = ["cycles", "GC time", "peak RSS", "CPU time"].into_iter().enumerate();
    let rows = rows.filter(|(row, _)| columns.iter().any(|column| !column[*row].is_empty()));
    text.table(["<", "now", "predicted", "measured without", "measured with"], rows, 0, |(row, name)| {
        let [now, predicted, without, with] = columns.each_ref().map(|column| column[row].clone());
        [name.into(), now, predicted, without, with]
    });
    if is_advised {
        let budget = size(tuning.max_rss);
        text.blank();
        text.paragraph(&match tuning.measured_before.zip(tuning.measured) {
            Some((before, after)) => format!(
                "Within a budget of {budget}, GC time fell by {} of the CPU time.",
                percent((before.figures.gc_time_ms - after.figures.gc_time_ms) / before.cpu_ms)
            ),
            None => format!(
                "Within a budget of {budget}, GC time should fall by {} of the CPU time. That is a prediction, and \
                 the RSS may pass the budget: `heapreel tune -- COMMAND` proves it.",
                percent(tuning.gain)
            ),
        });
        if tuning.measured.is_none() && !tuning.unpriced.is_empty() {
            let named = |it: &Unpriced| format!("{} {}", grouped(it.allocated), it.class);
            text.paragraph(&format!(
                "The program made {} objects. What those hold in stacks or C libraries is not in the price, and fewer \
                 cycles free it later. The RSS can be far higher.",
                listed(tuning.unpriced.iter().map(named))
            ));
        }
        if tuning.predicted.cycles <= CYCLES_ALIKE {
            text.paragraph("With so few cycles, much garbage is never collected. A longer run gains less.");
        }
    }
    if tuning.measured_before.is_some_and(|run| !are_cycles_close(run.figures, tuning.before)) {
        text.paragraph(
            "Unrecorded, Ruby ran a different number of cycles. A few more objects, such as the recorder's, can \
             tip a pool into growing.",
        );
    }
}

fn are_cycles_close(figures: Figures, recorded: Figures) -> bool {
    let off = figures.cycles.abs_diff(recorded.cycles);
    off <= CYCLES_ALIKE || off as f64 <= CLOSE[0] * recorded.cycles as f64
}

fn why_not(tuning: &Tuning) -> String {
    let (budget, least) = (size(tuning.max_rss), format!("{:.0}%", LEAST_GAIN * 100.0));
    let asked: f64 = tuning.calls.iter().map(|call| call.part.gc_time_ms).sum();
    match &tuning.too_little {
        _ if !tuning.trusted => "The model cannot replay this reel, so its predictions would be guesses.".into(),
        _ if tuning.trials.last().is_some_and(|trial| trial.outcome == Outcome::OverBudget) => format!(
            "What the model advised is withdrawn, as it broke the budget of {budget}. No smaller settings were found \
             that keep it and save {least} of the CPU time."
        ),
        _ if !tuning.trials.is_empty() => {
            "What the model advised is withdrawn, as real runs did not bear it out.".into()
        }
        _ if tuning.measured_before.map_or(tuning.before, |run| run.figures).peak_rss >= tuning.max_rss => format!(
            "The process passes the budget of {budget} already, and settings buy time with memory. \
             `heapreel report` says why it is that large."
        ),
        _ if tuning.before.gc_time_ms < LEAST_GAIN * tuning.cpu_ms => format!(
            "GC takes only {} of the CPU time, and settings are advised if they save {least}.",
            percent(tuning.before.gc_time_ms / tuning.cpu_ms)
        ),
        _ if 2.0 * asked > tuning.before.gc_time_ms => {
            "Most of the GC time is in cycles that the program asks for, and no setting changes those.".into()
        }
        Some(best) if best.gain >= LEAST_GAIN => {
            format!("Within a budget of {budget}, those that save time would run about as many cycles.")
        }
        Some(best) if best.gain > 0.0 => format!(
            "Within a budget of {budget}, the best would save {} of the CPU time, and settings are advised if they \
             save {least}.",
            percent(best.gain)
        ),
        _ if 2.0 * tuning.sweeping_ms > tuning.before.gc_time_ms => format!(
            "Within a budget of {budget}, none would save {least} of the CPU time. Most of the GC time is sweeping, \
             which only fewer allocations shorten."
        ),
        _ => format!("Within a budget of {budget}, none would save {least} of the CPU time."),
    }
}

fn trials(text: &mut Text, tuning: &Tuning) {
    let withdrawn = Vec::from_iter(tuning.trials.iter().filter(|trial| trial.outcome != Outcome::Helped));
    if !withdrawn.is_empty() {
        text.heading("Tried and withdrawn");
    }
    for Trial { advice, measured, outcome } in withdrawn {
        let spelled = |figures: Figures| {
            let [_, time, rss] = cells(figures);
            format!("{}, {time} and {rss}", counted(figures.cycles, "cycle"))
        };
        let found = measured.map(|run| format!("; measured {}", spelled(run.figures))).unwrap_or_default();
        let why = match outcome {
            Outcome::OverBudget => &format!("It broke the budget of {}", size(tuning.max_rss)),
            Outcome::Failed => "The command failed",
            Outcome::NoHelp | Outcome::Helped => "It did not help",
        };
        text.line(2, &assignments(&advice.settings));
        text.line(4, &format!("{why}: predicted {}{found}.", spelled(advice.predicted)));
    }
}

fn other_points(text: &mut Text, tuning: &Tuning) {
    if !tuning.other_points.is_empty() {
        text.heading("Predicted for other budgets");
    }
    let titles = ["<", "cycles", "GC time", "peak RSS", "CPU saved", "<"];
    text.table(titles, &tuning.other_points, 0, |point: &Advice| {
        let [cycles, time, rss] = cells(point.predicted);
        let remark = if point.worthwhile { "" } else { "not enough to advise" };
        [budget_flag(point.max_rss), cycles, time, rss, percent(point.gain), remark.into()]
    });
}

fn phases(text: &mut Text, Phases { start_up, steady, lasting_gain }: &Phases, is_advised: bool) {
    text.heading("Boot and steady work");
    let titles = ["<", "CPU time", "cycles", "GC time", "predicted cycles", "GC time"];
    text.table(titles, [("boot", start_up), ("steady", steady)], 0, |(name, phase)| {
        let predicted = is_advised.then(|| [grouped(phase.predicted.cycles), duration(phase.predicted.gc_time_ms)]);
        let ([cycles, time], now) = (predicted.unwrap_or_default(), phase.before);
        [name.into(), duration(phase.cpu_ms), grouped(now.cycles), duration(now.gc_time_ms), cycles, time]
    });
    if is_advised {
        text.paragraph(&match *lasting_gain {
            0.005.. => format!(
                "A server that goes on with the steady work should save {} of its CPU time.",
                percent(*lasting_gain)
            ),
            _ => "The gain is at boot. A server that goes on with the steady work would gain nothing, or lose.".into(),
        });
    }
}

fn triggers(text: &mut Text, tuning: &Tuning) {
    text.heading("Why collections ran");
    text.table(["cycles", "GC time", "<trigger", "<"], &tuning.triggers, 0, |trigger| {
        let why = match trigger.reason.as_str() {
            "newobj" => "no free slot",
            "malloc" => "malloc passed its limit",
            "method" => "GC.start or GC.compact",
            "capi" => "C code asked",
            _ => "unknown",
        };
        let major = match trigger.major_by.as_deref() {
            None => "",
            Some("nofree") => "; major, as the heap had to grow",
            Some("oldgen") => "; major, as old objects passed their limit",
            Some("shady") => "; major, as shady objects passed their limit",
            Some("oldmalloc") => "; major, as malloc passed its limit for those",
            Some(_) => "; major",
        };
        let name = Vec::from_iter([&trigger.reason].into_iter().chain(&trigger.major_by).map(String::as_str)).join("/");
        [grouped(trigger.part.cycles), duration(trigger.part.gc_time_ms), name, format!("{why}{major}")]
    });
    if !tuning.calls.is_empty() {
        text.blank();
        text.paragraph("No setting helps with the cycles that code asks for. Remove the call, or make it less often:");
    }
    for Call { file, line, from_c, part } in tuning.calls.iter().take(MOST_CALLS) {
        let place = file.as_ref().zip(*line).map(|(file, line)| format!("{}:{line}", short_path(file)));
        let (place, how) = (place.unwrap_or("an unknown line".into()), if *from_c { ", through C code" } else { "" });
        text.line(4, &format!("{place}{how}: {}, {}", counted(part.cycles, "cycle"), duration(part.gc_time_ms)));
    }
    if let more @ 1.. = tuning.calls.len().saturating_sub(MOST_CALLS) {
        text.line(4, &format!("... and {} more (--json has them)", grouped(more as u64)));
    }
}

fn model(text: &mut Text, reel: &Reel, tuning: &Tuning) {
    text.heading(&format!("How well the model of Ruby {} replays this reel", reel.header.ruby));
    let (before, names) = (tuning.before, ["cycles", "GC time", "peak RSS"]);
    let numbers = |it: Figures| [it.cycles as f64, it.gc_time_ms, it.peak_rss as f64];
    let mut missed = Vec::from(names.map(String::from));
    if let Some(replayed) = tuning.replayed {
        let error = |row: usize| numbers(replayed)[row] / numbers(before)[row].max(1.0) - 1.0;
        text.table(["<", "recorded", "replayed", "off by"], 0..names.len(), 0, |row| {
            let [recorded, replayed] = [before, replayed].map(|figures| cells(figures)[row].clone());
            [names[row].into(), recorded, replayed, format!("{:+.0}%", 100.0 * error(row))]
        });
        let is_missed = |&row: &usize| match row {
            0 => !are_cycles_close(replayed, before),
            _ => error(row).abs() > CLOSE[row],
        };
        missed = (0..names.len()).filter(is_missed).map(|row| names[row].into()).collect();
    }
    if !missed.is_empty() {
        text.paragraph(&format!(
            "It misses the {}, so its predictions may be off as well. That happens where a pool is on the verge of \
             growing, as in small heaps, and with GC.disable, GC.config, Ractors or huge blocks.",
            listed(missed)
        ));
    }
    if !tuning.settings_in_effect.is_empty() {
        text.paragraph(&format!(
            "It starts from {}. Keep those that the advice does not name.",
            assignments(&tuning.settings_in_effect)
        ));
    }
    if !tuning.settings_ignored.is_empty() {
        text.paragraph(&format!(
            "This Ruby ignores {}, for the name or the value.",
            assignments(&tuning.settings_ignored)
        ));
    }
    let header = &reel.header;
    if reel.deleted_segments > 0 || !reel.is_complete() {
        text.paragraph("The reel lacks the beginning or the end of the run, and the figures are only of what it has.");
    }
    if header.site_rate > 0 || header.malloc_rate > 0 || header.holders_on_growth || reel.has(Tag::PROBES) {
        text.paragraph(
            "The reel was recorded with flags that add time and memory, so the gain reads too low and the RSS too \
             high. Record without flags for the best advice.",
        );
    }
}

fn cells(figures: Figures) -> [String; 3] {
    [grouped(figures.cycles), duration(figures.gc_time_ms), size(figures.peak_rss)]
}
