//! The verdict as the page has it. It has no tables to refer to, so it names every cause and every process that leaks.

use serde_json::{Value, json};

use crate::analysis::processes::Process;
use crate::present::causes;
use crate::present::members::why_not_shown;
use crate::present::verdict::{Finding, Sentence, Subject};
use crate::reel::text::{grouped, printable, size};

pub fn verdict(subject: &Subject) -> Vec<Sentence> {
    let mut sentences = subject.verdict_with(usize::MAX);
    if let Some(first) = sentences.iter().position(|it| matches!(it.about, Finding::Process(_))) {
        let others = subject.processes.iter().enumerate().filter(|(_, process)| process.stands_out.is_none());
        sentences.splice(first + 1..first + 1, others.filter_map(|(index, process)| also_leaks(index, process)));
    }
    sentences
}

fn also_leaks(index: usize, process: &Process) -> Option<Sentence> {
    let what = process.leak.as_ref().map(|leak| format!(" ({} {})", grouped(leak.objects), leak.class));
    let text =
        format!("Reel {} leaked too: {}{}.", process.reel, size(process.leaked_bytes?), what.unwrap_or_default());
    Some(Sentence { about: Finding::Process(index), cause: None, text, command: None })
}

/// `light` is the name of its highlight.
pub fn to_json(subject: &Subject, sentence: &Sentence, light: Option<&str>) -> Value {
    let (tag, alarming) = tag(subject, sentence);
    let reel = match sentence.about {
        Finding::Process(index) => Some(&subject.processes[index].reel),
        _ => None,
    };
    let is_unlit = sentence.cause.is_some() && light.is_none();
    json!({
        "tag": tag,
        "alarming": alarming,
        "text": printable(&sentence.text),
        "isCause": sentence.cause.is_some(),
        "light": light,
        "unlit": is_unlit.then(|| format!("There is nothing to show: {}.", why_not_shown(subject.reel))),
        "reel": reel,
    })
}

/// The word before a sentence, and whether the sentence is bad news.
fn tag(subject: &Subject, sentence: &Sentence) -> (&'static str, bool) {
    match sentence.about {
        Finding::Growth => ("RSS", false),
        Finding::Memory => ("Memory", true),
        Finding::Process(_) => ("Process", true),
        Finding::Cause(_) | Finding::Leak(_) | Finding::Fragmentation | Finding::MoreLeaks => {
            (sentence.cause.map_or("Leak", |index| causes::title(&subject.report.causes[index])), true)
        }
        Finding::NoLeak => ("No leak", false),
        Finding::LeaksUnjudged => ("Unjudged", false),
        Finding::Released(_) => ("Growth", true),
        Finding::Compaction(_) => ("Compaction", false),
        Finding::Gc => ("GC", false),
    }
}
