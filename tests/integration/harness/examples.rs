//! The code blocks of the manual, for tests to run.

use std::path::Path;

#[derive(Debug)]
pub struct Example {
    /// The file and line, as in `docs/reference/ruby.md:12`.
    pub place: String,
    pub code: String,
    /// The `text` block that comes next, if one does: what the manual says that the example prints.
    pub output: Option<String>,
}

/// The fenced blocks of one language in a file of the project. There must be some.
pub fn examples(file: &str, language: &str) -> Vec<Example> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    let (mut lines, mut blocks) = (text.lines().zip(1..), Vec::new());
    while let Some((line, number)) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            let body = lines.by_ref().take_while(|(line, _)| *line != "```");
            blocks.push((language, number, body.flat_map(|(line, _)| [line, "\n"]).collect::<String>()));
        }
    }
    let example = |index: usize| Example {
        place: format!("{file}:{}", blocks[index].1),
        code: blocks[index].2.clone(),
        output: blocks.get(index + 1).filter(|next| next.0 == "text").map(|next| next.2.clone()),
    };
    let found: Vec<_> = (0..blocks.len()).filter(|&index| blocks[index].0 == language).map(example).collect();
    assert!(!found.is_empty(), "{file} has no {language} block");
    found
}

impl Example {
    /// Asserts that the example printed what the manual shows, if it shows anything. Numbers may differ.
    #[track_caller]
    pub fn assert_prints(&self, stdout: &str) {
        if let Some(shown) = &self.output {
            assert_eq!(without_numbers(stdout), without_numbers(shown), "{} printed:\n{stdout}", self.place);
        }
    }
}

fn without_numbers(text: &str) -> String {
    let mut marks: Vec<char> = text.chars().map(|mark| if mark.is_ascii_digit() { '0' } else { mark }).collect();
    marks.dedup_by(|a, b| *a == '0' && *b == '0');
    marks.into_iter().collect()
}
