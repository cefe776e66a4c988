//! The flags that say what to record.

use anyhow::{Result, bail};

use super::Usage;
use crate::film::{Need, Style};
use crate::reel::text::Spelling;
use crate::reel::wire::settings::{self, Settings};

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct SettingFlags {
    /// Record all that a verdict can use: --final-gc --sites --holders=growth --malloc=64K
    #[arg(long)]
    diagnose: bool,

    /// Print a line as each cycle ends: objects before and after, capacity, time
    #[arg(long)]
    verbose: bool,

    /// Keep each process's reels within this size by deleting the oldest part; 0 keeps all [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = settings::parse_size)]
    max_size: Option<u64>,

    /// Keep the reels of all processes together within this size by deleting the oldest files
    #[arg(long, value_name = "BYTES", value_parser = settings::parse_size)]
    max_total_size: Option<u64>,

    /// Run one full collection at the end, so that what is left is what lives
    #[arg(long)]
    final_gc: bool,

    /// Record where objects are allocated; with =N, for a random one in N
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    #[arg(value_parser = settings::parse_rate)]
    sites: Option<u32>,

    /// Sample malloc, and follow each sample to its free; with =BYTES, once in so many [default: 512K]
    #[arg(long, value_name = "BYTES", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = settings::DEFAULT_MALLOC_RATE, value_parser = settings::parse_malloc_rate)]
    malloc: Option<u64>,

    /// At the end, run a full collection and store which object refers to which; with =growth, also as the heap grows
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "end")]
    #[arg(value_parser = ["end", settings::GROWTH])]
    holders: Option<String>,

    /// Record these probes: gc, require, parse, raise, method, create, all, or single ones such as string-create
    #[arg(long, value_name = "LIST")]
    probes: Vec<String>,

    /// Fire the method probes only for these, as in 'Shop#price,Cart,*#save'; * is any text
    #[arg(long, value_name = "PATTERN")]
    methods: Option<String>,
}

impl SettingFlags {
    pub fn checked(&self, style: Option<&Style>) -> Result<Settings> {
        let SettingFlags { max_size, max_total_size, verbose, final_gc, sites, malloc, .. } = *self;
        let mut settings =
            Settings { max_size, max_total_size, verbose, final_gc, sites, malloc, ..Settings::default() };
        if let Some(when) = &self.holders {
            settings.set("holders", when).map_err(Usage)?;
        }
        if self.diagnose {
            settings.diagnose();
        }
        if !self.probes.is_empty() {
            settings.set("probes", &self.probes.join(",")).map_err(Usage)?;
        }
        if let Some(pattern) = &self.methods {
            settings
                .set("methods", pattern)
                .map_err(|remedy| Usage(format!("--methods takes no such pattern; {remedy}")))?;
        }
        check(&settings, Spelling::Flags, style)?;
        Ok(settings)
    }
}

/// Refuses settings that do not fit each other, or the frames that are to be painted.
pub fn check(settings: &Settings, spelling: Spelling, style: Option<&Style>) -> Result<()> {
    if settings.methods.is_some() && ![settings.probes, settings.java_probes].iter().any(|it| it.has_group("method")) {
        let (methods, probes) =
            (spelling.choose("--methods", "methods:"), spelling.choose("--probes method", "probes: :method"));
        bail!(Usage(format!("{methods} limits the method probes, which are off; add {probes}")));
    }
    let lacking = [
        (Need::Sites, settings.sites.is_none(), "allocation sites", spelling.choose("--sites", "sites: true")),
        (Need::Resident, settings.malloc.is_none(), "a map of the memory", spelling.choose("--malloc", "malloc: true")),
    ];
    for (need, is_off, what, option) in lacking {
        let mut pickers = style.iter().flat_map(|style| &style.pickers);
        if is_off && let Some(picker) = pickers.find(|picker| picker.needs.contains(&need)) {
            bail!(Usage(format!("the {} picker needs {what}; add {option}", picker.name)));
        }
    }
    Ok(())
}
