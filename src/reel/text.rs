//! Wording that the messages of all modules share.

use std::borrow::Cow;
use std::path::Path;

/// Spells out control and direction characters, so that a name from the recorded program stays text
/// in a terminal or in a format made of lines.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let spell = |c: char| if acts(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// One word of a command that the user can paste into a shell.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=:,./@%".contains(c));
    if plain { word.into() } else { format!("'{}'", printable(word).replace('\'', r"'\''")) }
}

/// [`shell_word`] for a path.
pub fn shell_path(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 cycle`, `2,048 cycles`: for nouns whose plural ends in a plain `s`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `1536` as `1.50 KiB`.
pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// How the user has written the options that a message names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Flags,
    /// Those of the Ruby API.
    Keywords,
}

impl Spelling {
    pub fn choose<'a>(self, flag: &'a str, keyword: &'a str) -> &'a str {
        if self == Spelling::Flags { flag } else { keyword }
    }
}
