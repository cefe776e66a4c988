//! What a recorder is asked to record. The same keys and values travel in the environment, from the
//! Ruby API, and in the control file.

use super::probes::{Probe, ProbeSet};

/// The default asks for nothing beyond the heap's pages.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// In bytes for each process; 0 for no limit. See [`Settings::size_limit`].
    pub max_size: Option<u64>,
    /// In bytes for all processes together; 0 for no limit.
    pub max_total_size: Option<u64>,
    pub verbose: bool,
    pub final_gc: bool,
    /// One allocation in this many has its site recorded.
    pub sites: Option<u32>,
    /// A graph at the end.
    pub holders: bool,
    /// Graphs while the program runs, too. It is set only with `holders`.
    pub holders_on_growth: bool,
    /// Those that CRuby has.
    pub probes: ProbeSet,
    /// The others. They are set with `probes`, and only `heapreel record` passes them on.
    pub java_probes: ProbeSet,
    /// The pattern that limits the method probes.
    pub methods: Option<String>,
    /// Malloc is sampled once in this many bytes.
    pub malloc: Option<u64>,
}

pub const KEYS: [&str; 9] =
    ["max_size", "verbose", "final_gc", "sites", "holders", "probes", "methods", "malloc", "max_total_size"];

pub const DEFAULT_MAX_SIZE: u64 = 1 << 30;
pub const DEFAULT_MALLOC_RATE: &str = "512K";
/// The value of `holders` that asks for graphs while the program runs.
pub const GROWTH: &str = "growth";
/// Dense enough to find a leak of a few megabytes.
const DIAGNOSE_MALLOC_RATE: u64 = 64 << 10;

/// Parts one `key=value` from the next in a line. No value has one.
const SEPARATOR: char = '\t';

impl Settings {
    /// Adds all that a verdict can use. A rate that has been set stays.
    pub fn diagnose(&mut self) {
        (self.final_gc, self.holders, self.holders_on_growth) = (true, true, true);
        self.sites.get_or_insert(1);
        self.malloc.get_or_insert(DIAGNOSE_MALLOC_RATE);
    }

    /// The value of a key as [`Settings::set`] reads it; `None` if it is not asked for.
    pub fn get(&self, key: &str) -> Option<String> {
        let switch = |on: bool| on.then(|| "1".to_owned());
        match key {
            "max_size" => self.max_size.map(|bytes| bytes.to_string()),
            "max_total_size" => self.max_total_size.map(|bytes| bytes.to_string()),
            "verbose" => switch(self.verbose),
            "final_gc" => switch(self.final_gc),
            "sites" => self.sites.map(|rate| rate.to_string()),
            "holders" if self.holders_on_growth => Some(GROWTH.into()),
            "holders" => switch(self.holders),
            "probes" => self.probes.list(),
            "methods" => self.methods.clone(),
            "malloc" => self.malloc.map(|bytes| bytes.to_string()),
            _ => None,
        }
    }

    /// The error says what the key takes. It names no flag or keyword, so that each caller can name its own.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "max_size" => self.max_size = Some(parse_size(value)?),
            "max_total_size" => self.max_total_size = Some(parse_size(value)?),
            "verbose" => self.verbose = true,
            "final_gc" => self.final_gc = true,
            "sites" => self.sites = Some(parse_rate(value)?),
            "holders" if value == GROWTH => (self.holders, self.holders_on_growth) = (true, true),
            "holders" => self.holders = true,
            "probes" => {
                let probes = parse_probes(value)?;
                self.probes = probes.iter().filter(|probe| !probe.is_java()).collect();
                self.java_probes = probes.iter().filter(|probe| probe.is_java()).collect();
            }
            "methods" => self.methods = Some(parse_methods(value)?),
            "malloc" => self.malloc = Some(parse_malloc_rate(value)?),
            _ => return Err(format!("there is no such setting; choose from {}", KEYS.join(", "))),
        }
        Ok(())
    }

    /// Each key's environment variable, and the value that it should have.
    pub fn variables(&self) -> impl Iterator<Item = (String, Option<String>)> {
        KEYS.into_iter().map(|key| (variable(key), self.get(key)))
    }

    /// The inverse of [`Settings::variables`]. A value that cannot be read is left out.
    pub fn from_variables(read: impl Fn(&str) -> Option<String>) -> Settings {
        let mut settings = Settings::default();
        for key in KEYS {
            let _ = read(&variable(key)).map(|value| settings.set(key, &value));
        }
        settings
    }

    /// All that is asked for, without a line break.
    pub fn line(&self) -> String {
        KEYS.iter().filter_map(|key| Some(format!("{SEPARATOR}{key}={}", self.get(key)?))).collect()
    }

    /// These settings, changed by those of a [`Settings::line`]. What a later release has added is left out.
    pub fn with_line(mut self, line: &str) -> Settings {
        for (key, value) in line.split(SEPARATOR).filter_map(|pair| pair.split_once('=')) {
            let _ = self.set(key, value);
        }
        self
    }

    /// How many bytes a process's reels may take.
    pub fn size_limit(&self) -> u64 {
        let own = Some(self.max_size.unwrap_or(DEFAULT_MAX_SIZE)).filter(|&bytes| bytes > 0);
        own.into_iter().chain(self.total_size_limit()).min().unwrap_or(u64::MAX)
    }

    /// How many bytes the reels of all processes may take.
    pub fn total_size_limit(&self) -> Option<u64> {
        self.max_total_size.filter(|&bytes| bytes > 0)
    }
}

fn variable(key: &str) -> String {
    format!("HEAPREEL_{}", key.to_ascii_uppercase())
}

/// Reads `4096`, `64K`, `1.5M` or `1GiB`; the units are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| ["", "b", "ib"].iter().any(|end| unit == format!("{prefix}{end}")));
    match (number.trim().parse::<f64>(), power) {
        // The limit keeps it a small Integer in Ruby.
        (Ok(number @ 0.0..), Some(power)) => Ok(((number * 1024f64.powi(power as i32)).ceil() as u64).min(1 << 60)),
        _ => Err("give a size such as 500M or 2G".into()),
    }
}

pub fn parse_rate(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|&rate| rate > 0).ok_or_else(|| "give a whole number from 1, such as 100".into())
}

/// A sample takes the recorder about a kilobyte, so denser ones would outweigh what they measure.
pub fn parse_malloc_rate(text: &str) -> Result<u64, String> {
    let rate = parse_size(text).ok().filter(|bytes| (1 << 10..=1 << 30).contains(bytes));
    rate.ok_or_else(|| "give the bytes between two samples, from 1K to 1G, such as 64K".into())
}

/// Reads groups, single probes and `all`, with commas between them.
pub fn parse_probes(list: &str) -> Result<ProbeSet, String> {
    let words = list.split(',').map(|word| word.trim().to_ascii_lowercase());
    if let Some(word) = words.clone().find(|word| ProbeSet::named(word) == ProbeSet::default()) {
        let mut groups: Vec<_> = Probe::all().filter(|probe| !probe.is_java()).map(Probe::group).collect();
        groups.dedup();
        return Err(format!(
            "there is no probe called {word:?}; name a group ({}), all, or one probe such as require-entry",
            groups.join(", ")
        ));
    }
    Ok(words.flat_map(|word| ProbeSet::named(&word).iter()).collect())
}

/// Refuses a regular expression, which would fit no method.
pub fn parse_methods(pattern: &str) -> Result<String, String> {
    // Operators are methods too, but none is a backslash or a bracket of this kind, or begins a name.
    let is_regexp = pattern.contains(['\\', '(', '$'])
        || pattern.starts_with(['^', '/'])
        || pattern.contains("#.")
        || pattern.split('|').skip(1).any(|rest| rest.starts_with(char::is_alphabetic));
    if is_regexp || pattern.trim().is_empty() {
        return Err("give names with * for any text and commas between them, such as 'Shop#*,Cart'".into());
    }
    Ok(pattern.replace(char::is_control, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_write_them() {
        for (text, bytes) in [("0", 0), ("4096", 4096), ("64K", 65_536), ("1.5 MB", 1_572_864), ("1GiB", 1 << 30)] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "-1", "big", "1X", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_key_survives_the_environment_and_a_line() {
        let mut all = Settings::default();
        for (key, value) in
            KEYS.into_iter().zip(["2M", "1", "1", "100", GROWTH, "gc, raise", "Shop#==,\tCart", "64K", "1G"])
        {
            all.set(key, value).unwrap();
        }
        assert!(all.variables().all(|(_, value)| value.is_some()));
        for settings in [all, Settings::default()] {
            let read = |name: &str| settings.variables().find(|(known, _)| known == name)?.1;
            assert_eq!(Settings::from_variables(read), settings);
            assert_eq!(Settings::default().with_line(&format!("{}\tlater=1", settings.line())), settings);
        }
    }
}
