//! Tries the recorder on a Ruby, and finds what that Ruby supports.

use std::ffi::OsString;
use std::fs;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::inject;
use crate::reel::Recording;
use crate::reel::wire::settings::Settings;

/// A trial takes under a second, but the command may first have to start a JVM or load a bundle.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The end of every trial. Any Ruby can run it. A compaction is asked for in the way that raises if there is none.
const EPILOGUE: &str = r##"
compacts = GC.respond_to?(:compact) && (GC.compact rescue nil) rescue nil
3.times { GC.start }
text = lambda { |value| '"' + value.to_s.gsub(/[^ !#-\[\]-~]/, "?") + '"' }
puts "", %({"description":#{text[RUBY_DESCRIPTION]},"engine":#{text[RUBY_ENGINE]},"version":[#{RUBY_VERSION.tr(".", ",")}],) +
  %("pid":#{$$},"compacts":#{!!compacts},"rss":#{File.exist?("/proc/self/statm")}})
"##;

/// What a Ruby said of itself.
#[derive(Debug, Deserialize)]
pub struct Facts {
    pub description: String,
    pub engine: String,
    pub version: (u32, u32, u32),
    pub pid: u32,
    pub compacts: bool,
    pub rss: bool,
}

/// How a trial program ran.
pub struct Trial {
    /// `None` if it did not get as far as printing them.
    pub facts: Option<Facts>,
    /// How it ended, unless that was with success.
    pub failure: Option<String>,
    /// The line in which the recorder declined or gave up, if it did.
    pub refusal: Option<String>,
}

/// Runs `program` and a few collections under the recorder, into `recording`. `ruby` is a command that takes `-e`.
pub fn try_ruby(ruby: &[OsString], recording: &Recording, settings: &Settings, program: &str) -> Result<Trial> {
    let name = ruby[0].to_string_lossy();
    // Unlike pipes, files need no reader meanwhile, and a process that stays behind does not hold them up.
    let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
    let mut command = inject::command(ruby, recording, settings)?;
    command.args(["-e", &format!("{program}\n{EPILOGUE}")]).stdin(Stdio::null());
    let child = command.stdout(stdout.reopen()?).stderr(stderr.reopen()?).spawn();
    let child =
        child.with_context(|| format!("cannot run {name} (name a Ruby, as in `heapreel doctor -- /usr/bin/ruby`)"))?;
    let status = wait_or_kill(child)?;

    let text = |file| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (stdout, stderr) = (text(stdout)?, text(stderr)?);
    let said = stderr.lines().find(|line| !line.trim().is_empty()).map(|line| format!(": {line}")).unwrap_or_default();
    let failure = match status {
        Some(status) if status.success() => None,
        Some(status) => Some(format!("ended with {status}{said}")),
        None => Some(format!("did not end within {} s", TIMEOUT.as_secs())),
    };
    let refusal = stderr
        .lines()
        .find_map(|line| line.strip_prefix("heapreel: "))
        .map(|line| line.rsplit_once("; ").map_or(line, |(cause, _)| cause).to_owned());
    Ok(Trial { facts: stdout.lines().rev().find_map(|line| serde_json::from_str(line).ok()), failure, refusal })
}

/// `None` if it had to be killed.
fn wait_or_kill(mut child: Child) -> Result<Option<ExitStatus>> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}
