//! A reel in the formats of other tools. A format is a file here and a line in [`FORMATS`].

mod callgrind;
mod folded;
mod trace;
mod tsv;

use std::io::Write;

use anyhow::Result;

use crate::replay::Reel;

pub const FORMATS: [Format; 4] = [callgrind::FORMAT, folded::FORMAT, trace::FORMAT, tsv::FORMAT];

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
}

/// Stands for the stack of objects that have none.
const NO_SITE: &str = "(no site)";
