//! `heapreel record`.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use anyhow::Result;

use super::destination::Destination;
use super::look::Look;
use super::settings::SettingFlags;
use super::{emit, frames, say};
use crate::film::Style;
use crate::launch::{self, OtherUsers, PrivateSpring, Relay, remote};
use crate::reel::Recording;
use crate::reel::text::shell_path;
use crate::reel::wire::control::Request;
use crate::reel::wire::settings::DEFAULT_MAX_SIZE;

/// Run a command, and record the heap of every Ruby that it starts
///
/// The command's streams and exit status pass through. When it has ended, the frames are painted.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  heapreel record -o out -- ruby app.rb
  heapreel record -o out --diagnose -- bundle exec rake import
  heapreel record -o out --paused --no-frames -- bundle exec puma")]
pub struct Args {
    #[command(flatten)]
    destination: Destination,

    /// Record nothing until `heapreel start`
    #[arg(long)]
    paused: bool,

    /// For the first release's Ruby library: check the flags, make the folder ready, print --max-size in bytes, and run nothing
    #[arg(long, hide = true)]
    prepare: bool,

    #[command(flatten)]
    settings: SettingFlags,

    /// The command and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    look: Look,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let style = args.look.style(frames::DEFAULT_PICKERS)?;
    let mut settings = args.settings.checked(Some(&style))?;
    // A recorder of the first release, which a gem may bring, has no default of its own.
    let max_size = *settings.max_size.get_or_insert(DEFAULT_MAX_SIZE);

    let recording = args.destination.create()?;
    if args.prepare {
        emit(&format!("{max_size}\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.paused {
        remote::post(&recording, Request { record: false, pid: None })?;
    }
    let program = args.command[0].to_string_lossy();
    let mut command = launch::command(&args.command, &recording, &settings)?;
    let _other_users = OtherUsers::serve(&mut command, &recording);
    let spring = PrivateSpring::set_up(&mut command);
    let relay = Relay::open(&mut command).unwrap_or_else(|error| {
        say(format!("{error:#}; systemd will hear the program only if its unit has NotifyAccess=all"));
        None
    });
    let exit = launch::run(command, relay);
    drop(spring);
    let exit = match exit {
        Ok(ended) => ended.exit,
        Err(error) => {
            recording.discard();
            say(launch::failure_to_run(&program, &error));
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    // From here on the exit status is the command's, whatever else fails.
    if let Err(error) = conclude(&args, &recording, &style) {
        say(format!("{error:#}"));
    }
    Ok(exit.status().into())
}

fn conclude(args: &Args, recording: &Recording, style: &Style) -> Result<()> {
    // The recorder has already said that its folder was removed.
    if !Recording::is_at(&recording.path) {
        return Ok(());
    }
    let dir = shell_path(&recording.path);
    super::import::jruby_logs_of(recording)?;

    if recording.reels()?.is_empty() {
        let program = args.command[0].to_string_lossy();
        say(match (args.paused, remote::processes(recording)?.is_empty()) {
            (true, true) => format!(
                "nothing was recorded, as the recording stayed paused; run `heapreel start {dir}` while the program runs"
            ),
            (true, false) => {
                format!("the program runs on in the background, paused; `heapreel start {dir}` begins recording")
            }
            (false, _) => format!(
                "nothing was recorded, as {program} started no Ruby that heapreel can record; `heapreel doctor` checks yours"
            ),
        });
        return Ok(());
    }
    args.destination.conclude(recording, style).map(drop)
}
