//! The flags of the commands that print tables.

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Show every row of every table
    #[arg(long)]
    pub all: bool,

    /// Print everything as JSON
    #[arg(long)]
    pub json: bool,
}
