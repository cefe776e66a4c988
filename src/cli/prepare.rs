//! `heapreel prepare`, which is private to the Ruby library.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;

use super::look::Look;
use super::{Usage, emit, frames, settings};
use crate::film::{self, Format};
use crate::reel::Recording;
use crate::reel::text::Spelling;
use crate::reel::wire::settings::{DEFAULT_MALLOC_RATE, KEYS, Settings, parse_malloc_rate};

const OTHER_KEYWORDS: [&str; 7] = ["picker", "classes", "layout", "palette", "format", "force", "diagnose"];

/// Check the keywords of `Heapreel.record`, make its folder ready, and print its settings for the recorder
#[derive(Debug, clap::Args)]
pub struct Args {
    dir: PathBuf,

    /// A keyword without a value is off
    #[arg(value_name = "KEYWORD=VALUE")]
    options: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut settings, mut look, mut force, mut diagnose) = (Settings::default(), Look::default(), false, false);
    for option in &args.options {
        let (keyword, value) = option.split_once('=').map_or((option.as_str(), None), |pair| (pair.0, Some(pair.1)));
        if !KEYS.contains(&keyword) && !OTHER_KEYWORDS.contains(&keyword) {
            return Err(Usage(format!("unknown keyword: :{keyword}")).into());
        }
        let Some(value) = value else { continue };
        let list = || value.split(',').map(String::from).collect();
        let invalid = |remedy| Usage(format!("invalid value '{value}' for '{keyword}:'; {remedy}"));
        match keyword {
            "picker" => look.picker = list(),
            "classes" => look.class = list(),
            "layout" => look.layout = Some(choice(value).map_err(invalid)?),
            "palette" => look.palette = Some(choice(value).map_err(invalid)?),
            "format" => _ = choice::<Format>(value).map_err(invalid)?,
            "force" => force = true,
            "diagnose" => diagnose = true,
            "sites" if value == "true" => settings.sites = Some(1),
            "malloc" if value == "true" => settings.malloc = parse_malloc_rate(DEFAULT_MALLOC_RATE).ok(),
            _ => settings.set(keyword, value).map_err(invalid)?,
        }
    }
    if diagnose {
        settings.diagnose();
    }
    settings::check(&settings, Spelling::Keywords, Some(&look.style_in(Spelling::Keywords, frames::DEFAULT_PICKERS)?))?;
    film::remove_frames(&Recording::create_in(Spelling::Keywords, &args.dir, force)?.frames_folder())?;
    emit(&format!("ready{}\n", settings.line()))?;
    Ok(ExitCode::SUCCESS)
}

fn choice<T: ValueEnum>(value: &str) -> Result<T, String> {
    let names = T::value_variants().iter().filter_map(|choice| Some(choice.to_possible_value()?.get_name().to_owned()));
    T::from_str(value, false).map_err(|_| format!("choose from {}", Vec::from_iter(names).join(", ")))
}
