//! The samples of `record --malloc` as text.

use super::ledger::final_gc_remedy;
use super::table::Text;
use super::words::{place, signed};
use crate::analysis::Report;
use crate::analysis::malloc::{Estimates, Malloc, MallocRow};
use crate::analysis::sites::Place;
use crate::reel::text::{counted, grouped, size};
use crate::reel::wire::notes::Topic;
use crate::replay::Reel;

const LIBRARIES: usize = 6;
const LINES: usize = 12;

pub(super) fn report(text: &mut Text, reel: &Reel, report: &Report) {
    if reel.header.malloc_rate == 0 && report.malloc.is_none() {
        return;
    }
    text.heading("Who called malloc");
    let mut notices = reel.notices.iter().filter(|notice| notice.topic == Topic::MALLOC).peekable();
    if report.malloc.is_none() && notices.peek().is_none() {
        let rate = size(reel.header.malloc_rate);
        text.paragraph(&format!("No block was sampled, at one sample in {rate}; --malloc=BYTES samples more often."));
    }
    notices.for_each(|notice| text.paragraph(&format!("Samples are missing: {}.", notice.text.trim_end_matches('.'))));
    let Some(malloc) = &report.malloc else { return };

    distrust(malloc).iter().for_each(|warning| text.paragraph(warning));
    let garbage = match report.memory.as_ref().is_some_and(|memory| memory.ends_with_garbage) {
        true => format!(" That includes the buffers of garbage{}.", final_gc_remedy(reel)),
        false => String::new(),
    };
    text.paragraph(&format!(
        "Estimates, from {}, one in {}; a figure that rests on few samples is rough. At the end ~{} was live, in {}.{garbage} `growth` counts from cycle {}, and `most` was live at cycle {}, when the sum was highest.",
        counted(malloc.samples, "sample"),
        size(malloc.rate),
        size(malloc.total.live_bytes),
        counted(malloc.total.live_samples, "sample"),
        malloc.growth_from_cycle,
        malloc.most_cycle,
    ));

    text.blank();
    let titles = ["live", "samples", "growth", "most", "allocated", "<library"];
    text.table(titles, largest_first(&malloc.libraries, |row| &row.estimates), LIBRARIES, |row| {
        let [live, samples, growth, most, allocated] = cells(&row.estimates);
        [live, samples, growth, most, allocated, row.library.name.clone().unwrap_or("(unknown)".into())]
    });
    text.blank();
    let titles = ["live", "samples", "growth", "most", "allocated", "<owner", "<native code", "<line"];
    text.table(titles, largest_first(&malloc.rows, |row| &row.estimates), LINES, |row| {
        let [live, samples, growth, most, allocated] = cells(&row.estimates);
        let (owner, code) = (row.owner.clone().unwrap_or_default(), native_code(row).unwrap_or_default());
        let line = line(row).unwrap_or("(no Ruby stack)".into()) + &reached_from(row);
        [live, samples, growth, most, allocated, owner, code, line]
    });
}

/// By the most that a row is shown to have held, so that a peak that has passed is not cut from the table.
fn largest_first<T>(rows: &[T], estimates: fn(&T) -> &Estimates) -> Vec<&T> {
    let mut rows: Vec<&T> = rows.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(estimates(row).live_bytes.max(estimates(row).most_bytes)));
    rows
}

fn cells(it: &Estimates) -> [String; 5] {
    let about = |bytes: u64| if bytes == 0 { "0".into() } else { format!("~{}", size(bytes)) };
    let growth = if it.growth_bytes == 0 { "0".into() } else { format!("~{}", signed(it.growth_bytes, size)) };
    [about(it.live_bytes), grouped(it.live_samples), growth, about(it.most_bytes), about(it.allocated_bytes)]
}

/// `app.rb:12 in Shop#price`.
pub(super) fn line(row: &MallocRow) -> Option<String> {
    Some(place(&Place { file: row.file.clone()?, line: row.line?, method: row.method.clone().unwrap_or_default() }))
}

/// `, mostly from app.rb:3 in Shop#show` for a line that is not the application's own; else nothing.
pub(super) fn reached_from(row: &MallocRow) -> String {
    let app = row.app.as_ref().map(place).filter(|app| Some(app) != line(row).as_ref());
    app.map(|app| format!(", mostly from {app}")).unwrap_or_default()
}

/// `xmlNewNode in libxml2.so.2`, or `libxml2.so.2+0x5e1c3` where the function is unknown.
pub(super) fn native_code(row: &MallocRow) -> Option<String> {
    let library = row.library.name.as_ref()?;
    Some(match &row.function {
        Some(function) => format!("{function} in {library}"),
        None => format!("{library}+{:#x}", row.offset?),
    })
}

/// Why the figures cannot be trusted, if they cannot.
fn distrust(malloc: &Malloc) -> Option<String> {
    let check = malloc.check.filter(|_| malloc.trusted == Some(false))?;
    Some(format!(
        "These figures cannot be trusted: at cycle {} the samples claim {}, but the allocator had only {} in use. Either some code frees by a way that the sampler does not see, so that freed blocks look like a leak, or many blocks were never written to, or were swapped out.",
        check.cycle,
        size(check.sampled_bytes),
        size(check.malloc_used),
    ))
}
