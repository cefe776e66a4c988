//! Numbers and places in words.

use crate::analysis::sites::Place;
use crate::reel::text::{grouped, size};

/// A share from 0 to 1 as `12.3%`.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// To about three digits: `0.25`, `12.3`, `1,234`.
pub fn amount(number: f64) -> String {
    match number {
        100.0.. => grouped(number.round() as u64),
        10.0.. => format!("{number:.1}"),
        _ => format!("{number:.2}"),
    }
}

pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        1000.0.. => format!("{} s", amount(milliseconds / 1e3)),
        _ => format!("{} ms", amount(milliseconds)),
    }
}

/// An empty cell for what is unknown.
pub fn cell(number: Option<u64>, spell: fn(u64) -> String) -> String {
    number.map(spell).unwrap_or_default()
}

/// `+1,024`, `-3` or `0`, with the digits that `spell` gives.
pub fn signed(change: i64, spell: fn(u64) -> String) -> String {
    format!("{}{}", ["-", "", "+"][(change.signum() + 1) as usize], spell(change.unsigned_abs()))
}

/// `grew by 1.50 MiB` or `fell by 1.50 MiB`.
pub fn grew(bytes: i64) -> String {
    format!("{} by {}", if bytes < 0 { "fell" } else { "grew" }, size(bytes.unsigned_abs()))
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_last() {
        Some((last, first @ [_, ..])) => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// A gem's file from the gem's name on, and any other as it is.
pub fn short_path(path: &str) -> &str {
    let versioned =
        |rest: &&str| rest.split('/').next().is_some_and(|gem| gem.contains('-') && gem.contains(char::is_numeric));
    path.rsplit_once("/gems/").map(|(_, rest)| rest).filter(versioned).unwrap_or(path)
}

/// `app.rb:12 in Shop#price`.
pub fn place(place: &Place) -> String {
    let within = if place.method.is_empty() { "" } else { " in " };
    format!("{}:{}{within}{}", short_path(&place.file), place.line, place.method)
}
