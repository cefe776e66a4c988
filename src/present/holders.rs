//! What holds the heap, as text and as JSON.

use indexmap::IndexMap;
use serde::Serialize;

use super::table::Text;
use crate::analysis::Amount;
use crate::analysis::holders::{Listing, Row};
use crate::reel::text::{counted, grouped, size};

/// What `heapreel holders` found.
pub struct Findings<'a> {
    /// Such as `cycle 12` or `dump 3`.
    pub moment: String,
    /// The objects that a root leads to.
    pub held: Amount,
    /// The objects in the graph that no root leads to.
    pub garbage: u64,
    /// Some roots or objects are missing.
    pub partial: bool,
    /// The graph has the names of constants and variables.
    pub named: bool,
    /// Each leak's class and holders.
    pub leaks: Vec<(&'a str, Listing)>,
    /// The class that was asked for, and its holders.
    pub class: Option<(&'a str, Listing)>,
    pub largest: Vec<Row>,
}

/// A path in one line.
pub fn arrows(path: &[String]) -> String {
    path.join(" → ")
}

pub fn json(findings: &Findings) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Listed<'a> {
        #[serde(flatten)]
        row: &'a Row,
        reason: &'static str,
    }
    #[derive(Serialize)]
    struct Whole<'a> {
        objects: u64,
        bytes: u64,
        garbage_objects: u64,
        partial: bool,
        paths: Vec<Listed<'a>>,
    }
    let rows = |listings: &mut dyn Iterator<Item = _>, reason| -> Vec<Listed> {
        listings.flat_map(|(_, listing): &(_, Listing)| &listing.rows).map(|row| Listed { row, reason }).collect()
    };
    let mut paths = rows(&mut findings.leaks.iter(), "leak");
    paths.extend(rows(&mut findings.class.iter(), "class"));
    // A reader may add the rows up, so none comes twice.
    let largest: Vec<_> =
        findings.largest.iter().filter(|row| paths.iter().all(|it| it.row.path != row.path)).collect();
    paths.extend(largest.into_iter().map(|row| Listed { row, reason: "size" }));
    let Findings { held: Amount { objects, bytes }, garbage, partial, .. } = *findings;
    Ok(serde_json::to_string_pretty(&Whole { objects, bytes, garbage_objects: garbage, partial, paths })? + "\n")
}

pub fn text(findings: &Findings) -> String {
    let mut text = Text::new(true);
    let Amount { objects, bytes } = findings.held;
    text.heading(&format!("At {}: {} with {}", findings.moment, counted(objects, "object"), size(bytes)));
    if findings.garbage > 0 {
        text.paragraph(&format!("Not counted, since no root leads there: {}.", counted(findings.garbage, "object")));
    }
    if findings.partial {
        text.paragraph(
            "The dump lacks its roots or some objects, so paths may start midway and retained bytes are uncertain.",
        );
    }
    for (class, listing) in &findings.leaks {
        text.heading(&format!("What holds the leaked {class}"));
        list(&mut text, listing);
    }
    if let Some((class, listing)) = &findings.class {
        text.heading(&format!("What holds {class}"));
        list(&mut text, listing);
    }
    if !findings.largest.is_empty() {
        text.heading("What retains the most");
        table(&mut text, &findings.largest);
    }
    if !findings.named {
        text.blank();
        text.paragraph("A dump does not name constants or globals; `heapreel record --holders` does.");
    }
    text.finish()
}

fn list(text: &mut Text, listing: &Listing) {
    table(text, &listing.rows);
    if listing.rows.is_empty() {
        text.paragraph("None of them was left when the graph was taken.");
    }
    if listing.other_paths > 0 {
        let (objects, paths) = (counted(listing.other_objects, "object"), counted(listing.other_paths, "other path"));
        text.paragraph(&format!("... and {objects} on {paths} (--all shows them)"));
    }
}

fn table(text: &mut Text, rows: &[Row]) {
    text.table(["retained", "objects", "<path"], tree(rows), usize::MAX, |(row, path)| match row {
        Some(row) => [size(row.retained_bytes), grouped(row.objects), path],
        None => [String::new(), String::new(), path],
    });
}

/// Rows whose paths agree up to and with the step `from`, and so stand under one line of the tree.
struct Branch<'a> {
    rows: Vec<&'a Row>,
    from: usize,
    /// What is drawn before its own line, and before the lines under it.
    lead: String,
    indent: String,
}

/// The lines of a tree in which a shared prefix stands once, each with the row that ends there. Branches come in the
/// order of their first rows.
fn tree(rows: &[Row]) -> Vec<(Option<&Row>, String)> {
    let top = |rows| Branch { rows, from: 0, lead: String::new(), indent: String::new() };
    let mut pending: Vec<Branch> = by_step(rows, 0).into_iter().rev().map(top).collect();
    let mut lines = Vec::new();
    while let Some(Branch { mut rows, from, lead, indent }) = pending.pop() {
        let path = &rows[0].path;
        let is_shared = |step: &usize| rows.iter().all(|row| row.path.get(*step) == Some(&path[*step]));
        let end = from + (from..path.len()).take_while(is_shared).count();
        let steps = lead.clone() + &arrows(&path[from..end]);
        // Objects of different types can have one class, and so one path.
        let ending: Vec<&Row> = rows.extract_if(.., |row| row.path.len() == end).collect();
        lines.extend(ending.is_empty().then(|| (None, steps.clone())));
        lines.extend(ending.into_iter().map(|row| (Some(row), steps.clone())));
        for (from_last, rows) in by_step(rows, end).into_iter().rev().enumerate() {
            let (lead, below) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push(Branch { rows, from: end, lead: indent.clone() + lead, indent: indent.clone() + below });
        }
    }
    lines
}

/// Groups rows by one step of their paths, and keeps their order.
fn by_step<'a>(rows: impl IntoIterator<Item = &'a Row>, step: usize) -> Vec<Vec<&'a Row>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| groups.entry(row.path.get(step)).or_default().push(row));
    groups.into_values().collect()
}
