//! A reel in the formats of other tools. A format is a file here and a line in [`FORMATS`].

mod callgrind;
mod folded;
mod pprof;
mod trace;
mod tsv;

use std::io::Write;

use anyhow::Result;

use crate::analysis::Report;
use crate::analysis::sites::StackRow;
use crate::replay::Reel;

pub const FORMATS: [Format; 5] = [callgrind::FORMAT, folded::FORMAT, pprof::FORMAT, trace::FORMAT, tsv::FORMAT];

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    /// For `--help`.
    pub about: &'static str,
    /// It shows stacks, and without allocation sites only classes.
    pub shows_sites: bool,
    pub write: fn(&Reel, Options, &mut dyn Write) -> Result<()>,
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Where a format has room for one count, it is that of live objects.
    pub live: bool,
    /// It is that of bytes, with those of sampled blocks.
    pub bytes: bool,
    pub stacks: Stacks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stacks {
    Short,
    Whole,
}

impl Stacks {
    fn rows(self, report: &Report) -> &[StackRow] {
        match self {
            Stacks::Short => &report.sites.stacks,
            Stacks::Whole => &report.sites.whole_stacks,
        }
    }
}

/// What an export with whole stacks says of them.
pub const WHOLE_STACKS_NOTE: &str = "callers beyond the nearest are estimates, from a sample of whole stacks";
