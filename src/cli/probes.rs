//! The flags of `heapreel record` that switch probes on.

use super::Usage;
use crate::reel::wire::probes::{Probe, ProbeSet};

#[derive(Debug, clap::Args)]
pub struct Probes {
    /// Record these probes: gc, require, parse, raise, method, create, all, or single ones such as string-create
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    probes: Vec<String>,

    /// Fire the method probes only for these, as in 'Shop#price,Cart,*#save'; * is any text
    #[arg(long, value_name = "PATTERN")]
    methods: Option<String>,
}

impl Probes {
    /// The probes' names and the pattern of methods, as the recorder takes them.
    pub fn settings(&self) -> anyhow::Result<(Vec<String>, Option<String>)> {
        self.check().map_err(|message| Usage(message).into()).map(|names| (names, self.methods.clone()))
    }

    fn check(&self) -> Result<Vec<String>, String> {
        let words: Vec<String> = self.probes.iter().map(|word| word.trim().to_lowercase()).collect();
        if let Some(word) = words.iter().find(|word| ProbeSet::named(word) == ProbeSet::default()) {
            let mut groups: Vec<_> = Probe::all().map(Probe::group).collect();
            groups.dedup();
            return Err(format!(
                "there is no probe called {word:?}; name a group ({}), all, or one probe such as require-entry",
                groups.join(", ")
            ));
        }
        let Some(pattern) = &self.methods else { return Ok(words) };
        if !words.iter().any(|word| ProbeSet::named(word).has_group("method")) {
            return Err("--methods limits the method probes, which are off; add --probes method".into());
        }
        // Operators are methods too, but none is a backslash or a bracket of this kind, or begins a name.
        let is_regexp = pattern.contains(['\\', '(', '$'])
            || pattern.starts_with(['^', '/'])
            || pattern.contains("#.")
            || pattern.split('|').skip(1).any(|rest| rest.starts_with(char::is_alphabetic));
        if is_regexp || pattern.trim().is_empty() {
            return Err(
                "--methods takes names with * for any text and commas between them, such as 'Shop#*,Cart'".into()
            );
        }
        Ok(words)
    }
}
