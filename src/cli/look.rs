//! The flags that say how frames look and which events they show.

use std::path::Path;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Usage, say};
use crate::film::{Arrangement, Chosen, MAX_CLASSES, PICKERS, Palette, Picker, Playback, Selection, Style};
use crate::reel::text::{Spelling, counted, grouped, size};
use crate::reel::wire::event::EventKind;

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Look", about = None, long_about = None)]
pub struct Look {
    #[arg(long, value_name = "LIST", value_delimiter = ',', help = format!("What the colours tell: {}", picker_names()))]
    pub picker: Vec<String>,

    /// A heap page per tile, or per row [default: tiles]
    #[arg(long, value_name = "tiles|rows", hide_possible_values = true)]
    pub layout: Option<Arrangement>,

    /// The set of colours [default: classic]
    #[arg(long, value_name = "classic|colorblind", hide_possible_values = true)]
    pub palette: Option<Palette>,

    /// The classes that the class picker colours [default: the most frequent]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub class: Vec<String>,

    /// Paint dead objects as what they were, not as garbage
    #[arg(long)]
    pub no_garbage: bool,
}

impl Look {
    /// Checks the flags. Without `--picker` the pickers are `defaults`, and `class` if classes are named.
    pub fn style(&self, defaults: &[&str]) -> Result<Style> {
        self.style_in(Spelling::Flags, defaults)
    }

    /// As [`Look::style`], for a user who wrote the options in that spelling.
    pub fn style_in(&self, spelling: Spelling, defaults: &[&str]) -> Result<Style> {
        let (class, picker) = (spelling.choose("--class", "classes:"), spelling.choose("--picker", "picker:"));
        let classes = distinct(&self.class);
        let mut names = distinct(&self.picker);
        if self.picker.is_empty() {
            names = defaults.iter().copied().filter(|&name| name != "class" || classes.is_empty()).collect();
            names.extend((!classes.is_empty()).then_some("class"));
        }
        let known = |name: &&str| {
            Picker::named(name)
                .ok_or_else(|| Usage(format!("there is no picker {name:?}; choose from {}", picker_names())))
        };
        let pickers = names.iter().map(known).collect::<Result<_, _>>()?;
        if !classes.is_empty() && !names.contains(&"class") {
            bail!(Usage(format!("{class} is for the class picker; add class to {picker}")));
        }
        if classes.len() > MAX_CLASSES {
            bail!(Usage(format!("{class} takes at most {MAX_CLASSES} classes; name fewer")));
        }
        Ok(Style {
            pickers,
            arrangement: self.layout.unwrap_or_default(),
            palette: self.palette.unwrap_or_default(),
            classes: classes.into_iter().map(String::from).collect(),
            garbage: !self.no_garbage,
            is_still: false,
            spotlight: None,
        })
    }

    /// For commands that show one picker unless asked for more: `class` if classes are named, else `age`.
    pub fn style_of_one(&self) -> Result<Style> {
        self.style(if self.class.is_empty() { &["age"] } else { &[] })
    }
}

fn picker_names() -> String {
    PICKERS.iter().map(|picker| picker.name).collect::<Vec<_>>().join(", ")
}

fn distinct(words: &[String]) -> Vec<&str> {
    let mut seen = std::collections::HashSet::new();
    words.iter().map(|word| word.trim()).filter(|&word| seen.insert(word)).collect()
}

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Events", about = None, long_about = None)]
pub struct Select {
    /// Only these cycles: A..B, A.., ..B or A, each a cycle's number or a marker's label
    #[arg(long, value_name = "A..B")]
    pub gc: Option<String>,

    /// Only these events
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = event_parser())]
    pub event: Vec<EventKind>,

    /// At most N frames, whole cycles evenly spread; 0 for all [default: 1000 of a reel]
    #[arg(long, value_name = "N")]
    pub max_frames: Option<usize>,
}

impl Select {
    pub fn selection(&self, default_max_frames: usize) -> Selection {
        let max_frames = self.max_frames.unwrap_or(default_max_frames);
        Selection { range: self.gc.clone(), kinds: self.event.clone(), max_frames }
    }
}

fn event_parser() -> impl TypedValueParser<Value = EventKind> {
    let kind = |name: String| EventKind::ALL.into_iter().find(|kind| kind.name() == name).expect("a possible value");
    PossibleValuesParser::new(EventKind::ALL.map(EventKind::name)).map(kind)
}

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Pace {
    /// Frames a second, up to 50
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=50))]
    fps: u32,

    /// Pixels a side for each slot, up to 64 [default: what fits a screen]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    scale: Option<u8>,
}

impl Pace {
    pub fn playback(&self, bare: bool) -> Playback {
        Playback { fps: self.fps, scale: self.scale.map(usize::from), bare }
    }
}

/// Shows on standard error if that is a terminal, until it is dropped.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::no_length().with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

/// Tells the user if the limit on frames left events out. `command` is what to add the flag to.
pub fn say_if_thinned(chosen: &Chosen, command: &str) {
    if chosen.events.len() < chosen.matching {
        let (painted, all) = (grouped(chosen.events.len() as u64), grouped(chosen.matching as u64));
        say(format!("took {painted} of {all} events, evenly spread; `{command}--max-frames 0` paints all"));
    }
}

/// Reports a finished GIF.
pub fn say_filmed(path: &Path, chosen: &Chosen) {
    say_if_thinned(chosen, "");
    let bytes = path.metadata().ok().filter(|file| file.is_file()).map(|file| format!(", {}", size(file.len())));
    let frames = counted(chosen.events.len() as u64, "frame");
    say(format!("wrote {} ({frames}{})", path.display(), bytes.unwrap_or_default()));
}
