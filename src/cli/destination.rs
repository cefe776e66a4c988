//! The folder that `record` and `attach` record into, and what they do with it at the end.

use std::path::PathBuf;

use anyhow::Result;

use super::{frames, say, source};
use crate::film::{self, Format, Style};
use crate::launch::remote;
use crate::present::info;
use crate::reel::Recording;
use crate::reel::pinned::Pinned;
use crate::reel::text::{counted, shell_path};
use crate::replay::ReelSet;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Destination {
    /// The folder to record into
    #[arg(short, long, value_name = "DIR", default_value = "heapreel-out")]
    output: PathBuf,

    /// Replace what heapreel wrote in that folder before, and leave the rest
    #[arg(long)]
    force: bool,

    /// Paint no frames; `heapreel frames` can do that later
    #[arg(long)]
    no_frames: bool,

    /// The frames' file format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Destination {
    pub fn create(&self) -> Result<Recording> {
        let recording = Recording::create(&self.output, self.force)?;
        let frames = recording.frames_folder();
        if frames.is_dir() {
            film::remove_frames(&Pinned::create(&frames)?.path)?;
            // A folder that holds anything else stays.
            let _ = std::fs::remove_dir(frames);
        }
        Ok(recording)
    }

    /// Paints the frames, and says what was recorded, where it is and what to run next. There must be a reel.
    pub fn conclude(&self, recording: &Recording, style: &Style) -> Result<ReelSet> {
        let dir = shell_path(&recording.path);
        let reel_set = ReelSet::open_only(&recording.path, source::needed_for(style))?;
        let reel = &reel_set.reels[reel_set.choose(None)?];
        say(format!("recorded {} into {}", info::summary(reel), recording.path.display()));
        info::remarks(&reel_set, reel, &remote::recording_now(recording)?).iter().for_each(say);
        if let others @ 1.. = reel_set.count - 1 {
            say(format!(
                "that is reel {}; `heapreel info {dir}` lists it and {}",
                info::name(&reel_set, reel),
                counted(others, "other")
            ));
            let missed = reel_set.missed_cycles();
            if missed > reel.missed_cycles() {
                say(format!(
                    "the other reels missed {}; `heapreel info {dir}` says why",
                    counted(missed - reel.missed_cycles(), "cycle")
                ));
            }
        }
        info::deleted_reels(&reel_set).iter().for_each(say);
        if reel.header.is_jruby() {
            say(format!("next: `heapreel report {dir}` or `heapreel export {dir} --to trace -o trace.json`"));
            return Ok(reel_set);
        }
        if !self.no_frames {
            frames::paint_recording(&reel_set, reel, style, self.format)?;
        }
        say(format!("next: `heapreel report {dir}`, `heapreel gif {dir} -o heap.gif` or `heapreel view {dir} --open`"));
        Ok(reel_set)
    }
}
