//! Tables and paragraphs for a terminal. All text that passes through is made printable.

use std::fmt::Write;

use crate::reel::text::{grouped, printable};

/// Paragraphs are wrapped to about this many characters.
const WIDTH: usize = 96;
/// A longer cell pushes the rest of its own row aside, and leaves the other rows alone.
const WIDEST_COLUMN: usize = 56;

/// A page of text, built from top to bottom.
#[derive(Default)]
pub struct Text {
    out: String,
    /// Tables show every row.
    all: bool,
}

impl Text {
    pub fn new(all: bool) -> Text {
        Text { out: String::new(), all }
    }

    pub fn heading(&mut self, heading: &str) {
        if !self.out.is_empty() {
            self.blank();
        }
        self.line(0, heading);
    }

    pub fn blank(&mut self) {
        self.out.push('\n');
    }

    /// One line, however long.
    pub fn line(&mut self, indent: usize, line: &str) {
        let _ = writeln!(self.out, "{:indent$}{}", "", printable(line));
    }

    pub fn paragraph(&mut self, text: &str) {
        let mut line = String::new();
        for word in text.split(' ') {
            // A unit stays with its number.
            let unit = ["B", "KiB", "MiB", "GiB", "ms", "s"].contains(&word.trim_end_matches([',', '.', ':', ')']));
            if !line.is_empty() && !unit && 2 + line.chars().count() + word.chars().count() > WIDTH {
                self.line(2, std::mem::take(&mut line).trim_end());
            }
            line.extend([word, " "]);
        }
        self.line(2, line.trim_end());
    }

    /// A table of the first `most` items. A title that begins with `<` is that of a column of words,
    /// and the others hold numbers. A column with only empty cells is left out.
    pub fn table<T, const N: usize>(
        &mut self,
        titles: [&str; N],
        items: impl IntoIterator<Item = T>,
        most: usize,
        cells: impl Fn(T) -> [String; N],
    ) {
        let mut items = items.into_iter();
        let shown = items.by_ref().take(if self.all { usize::MAX } else { most });
        let mut rows = vec![titles.map(|title| title.trim_start_matches('<').to_owned())];
        rows.extend(shown.map(|item| cells(item).map(|cell| printable(&cell).into_owned())));
        if rows.len() == 1 {
            return;
        }
        let filled = (0..N).filter(|&column| rows[1..].iter().any(|row| !row[column].is_empty()));
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).filter(|&width| width <= WIDEST_COLUMN).max()
        };
        let columns: Vec<(usize, usize)> = filled.map(|column| (column, width(column).unwrap_or(0))).collect();
        for row in &rows {
            let pad = |&(column, width): &(usize, usize)| match titles[column].starts_with('<') {
                true => format!("{:<width$}", row[column]),
                false => format!("{:>width$}", row[column]),
            };
            self.line(2, columns.iter().map(pad).collect::<Vec<_>>().join("  ").trim_end());
        }
        match items.count() {
            0 => {}
            rest => self.line(2, &format!("... and {} more (--all shows them)", grouped(rest as u64))),
        }
    }

    pub fn finish(self) -> String {
        self.out
    }
}
