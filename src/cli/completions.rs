//! `heapreel completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, emit};

/// Print a script that completes heapreel's commands and flags in a shell
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  heapreel completions bash > ~/.local/share/bash-completion/completions/heapreel
  heapreel completions zsh > ~/.zfunc/_heapreel
  heapreel completions fish > ~/.config/fish/completions/heapreel.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "heapreel", &mut script);
    emit(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
