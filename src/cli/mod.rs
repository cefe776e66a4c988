//! A file per command: flags, one library call, messages.
//!
//! Each command's help is the doc comment of its `Args`.

mod attach;
mod check;
mod compare;
mod completions;
mod destination;
mod diff;
mod doctor;
mod export;
mod frames;
mod gif;
mod holders;
mod import;
mod info;
mod look;
mod output;
mod prepare;
mod record;
mod report;
mod settings;
mod source;
mod start;
mod stop;
mod tune;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::reel::text::printable;

/// Films the Ruby heap, and says what leaks, what fragments and what GC costs.
#[derive(Debug, Parser)]
#[command(
    name = "heapreel",
    version,
    max_term_width = 100,
    after_help = "Example:
  heapreel record -o out -- ruby app.rb
  heapreel gif out -o heap.gif
  heapreel report out"
)]
enum Command {
    Record(record::Args),
    Attach(attach::Args),
    Frames(frames::Args),
    Gif(gif::Args),
    Compare(compare::Args),
    Info(info::Args),
    Start(start::Args),
    Stop(stop::Args),
    Doctor(doctor::Args),
    Report(report::Args),
    Diff(diff::Args),
    Check(check::Args),
    Tune(tune::Args),
    Export(export::Args),
    Holders(holders::Args),
    Import(import::Args),
    View(view::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    Prepare(prepare::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Record(args) => record::run(args),
        Command::Attach(args) => attach::run(args),
        Command::Frames(args) => frames::run(args),
        Command::Gif(args) => gif::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Info(args) => info::run(args),
        Command::Start(args) => start::run(args),
        Command::Stop(args) => stop::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Check(args) => check::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Export(args) => export::run(args),
        Command::Holders(args) => holders::run(args),
        Command::Import(args) => import::run(args),
        Command::View(args) => view::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Prepare(args) => prepare::run(args),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever reads the output has seen enough, as with `| head`.
        if error
            .chain()
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        say(format!("{error:#}"));
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}

/// A wrong use of flags that only the command can detect. It exits with 2, as those that clap detects do.
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Prints one line of a message on standard error.
fn say(message: impl AsRef<str>) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "heapreel: {}", printable(message.as_ref()));
}

/// Prints a command's data on standard output.
fn emit(data: &str) -> io::Result<()> {
    io::stdout().lock().write_all(data.as_bytes())
}
