//! heapreel films the Ruby heap. `docs/architecture.md` is the map of this source.

mod analysis;
mod cli;
mod encode;
mod film;
mod import;
mod launch;
mod paint;
mod present;
mod reel;
mod replay;
#[cfg(test)]
mod tests;

fn main() -> std::process::ExitCode {
    cli::main()
}
