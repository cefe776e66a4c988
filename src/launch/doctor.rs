//! Tries the recorder on a Ruby, and finds what that Ruby supports.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::inject;
use crate::reel::Recording;
use crate::reel::wire::settings::Settings;

/// Any Ruby can run it. A compaction is asked for in the way that raises if there is none.
const PROGRAM: &str = r##"
compacts = GC.respond_to?(:compact) && (GC.compact rescue nil) rescue nil
3.times { GC.start }
text = lambda { |value| '"' + value.to_s.gsub(/[^ !#-\[\]-~]/, "?") + '"' }
puts "", %({"description":#{text[RUBY_DESCRIPTION]},"engine":#{text[RUBY_ENGINE]},"version":[#{RUBY_VERSION.tr(".", ",")}],) +
  %("compacts":#{!!compacts},"rss":#{File.exist?("/proc/self/statm")}})
"##;

/// What a Ruby said of itself.
#[derive(Debug, Deserialize)]
pub struct Facts {
    pub description: String,
    pub engine: String,
    pub version: (u32, u32, u32),
    pub compacts: bool,
    pub rss: bool,
}

pub struct Trial {
    pub facts: Facts,
    /// The line in which the recorder declined, if it did.
    pub refusal: Option<String>,
}

/// Runs a few collections under the recorder, into `recording`. `ruby` is a command that takes `-e`.
pub fn try_ruby(ruby: &[OsString], recording: &Recording) -> Result<Trial> {
    let name = ruby[0].to_string_lossy();
    let mut command = inject::command(ruby, recording, &Settings::default())?;
    let output = command.args(["-e", PROGRAM]).stdin(Stdio::null()).output();
    let output =
        output.with_context(|| format!("cannot run {name} (name a Ruby, as in `heapreel doctor -- /usr/bin/ruby`)"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let Some(facts) = stdout.lines().rev().find_map(|line| serde_json::from_str(line).ok()) else {
        let said = stderr.lines().next().map(|line| format!(" ({line})")).unwrap_or_default();
        bail!(
            "{name} did not run Ruby code{said}; name the Ruby without a script, as in `heapreel doctor -- bundle exec ruby`"
        );
    };
    let refusal = stderr
        .lines()
        .find_map(|line| line.strip_prefix("heapreel: "))
        .map(|line| line.rsplit_once("; ").map_or(line, |(cause, _)| cause).to_owned());
    Ok(Trial { facts, refusal })
}
