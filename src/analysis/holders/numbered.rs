//! Names that a program makes up by counting, such as `:tags_8`, `:tags_16` and so on, are one name: `:tags_*`.

use rustc_hash::FxHashMap;

use super::graph::Name;
use crate::reel::wire::graph::Via;

/// So many names must differ only in their numbers. It rejects those that someone typed, such as `ISO_8859_1` to
/// `ISO_8859_16` or the code pages among Ruby's encodings.
const LEAST_ALIKE: usize = 64;

pub fn generalize(names: &mut [Name]) {
    let pattern_of = |name: &Name| {
        let is_made_up = !matches!(name.via, Via::Root | Via::Block);
        (is_made_up && name.text.contains(|it: char| it.is_ascii_digit())).then(|| (name.via, pattern(&name.text)))
    };
    let patterns: Vec<_> = names.iter().map(pattern_of).collect();
    let mut counts = FxHashMap::<_, usize>::default();
    patterns.iter().flatten().for_each(|pattern| *counts.entry(pattern).or_default() += 1);
    for (name, pattern) in names.iter_mut().zip(&patterns) {
        if let Some((_, text)) = pattern.as_ref().filter(|pattern| counts[pattern] >= LEAST_ALIKE) {
            name.text.clone_from(text);
        }
    }
}

/// With a star for each number, in decimal or hexadecimal digits.
fn pattern(text: &str) -> String {
    let mut pattern = String::new();
    for word in text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        let digits = word.strip_prefix(b"0x").unwrap_or(word);
        let is_number = digits.iter().all(|it| it.is_ascii_hexdigit() && !it.is_ascii_uppercase());
        if is_number && (digits.len() >= 4 || digits.iter().any(u8::is_ascii_digit)) {
            pattern.push('*');
            continue;
        }
        for part in word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            pattern += &if part[0].is_ascii_digit() { "*".into() } else { String::from_utf8_lossy(part) };
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_names_of_one_pattern_become_one() {
        let mut texts: Vec<String> = (0..100).map(|n| format!("größe_{}", n * 8)).collect();
        texts.extend((0..100).map(|n| format!("job-{:08x}-beef", n * 0x0123_4567)));
        texts.extend((0..100).map(|n| format!("C{n}")).chain(["utf_8".into(), "utf_16".into()]));
        let mut names: Vec<Name> = texts.into_iter().map(|text| Name { via: Via::ThreadLocal, text }).collect();
        generalize(&mut names);
        let mut left: Vec<&str> = names.iter().map(|name| &*name.text).collect();
        left.dedup();
        assert_eq!(left, ["größe_*", "job-*-*", "C*", "utf_8", "utf_16"]);
    }
}
