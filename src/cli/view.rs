//! `heapreel view`.

use std::path::{Path, PathBuf, absolute};
use std::process::{Command, ExitCode, Stdio};
use std::slice;

use anyhow::{Context, Result, ensure};

use super::look::{Look, Select, progress_bar};
use super::say;
use super::source::{Source, worker_for};
use crate::film::DEFAULT_MAX_FRAMES;
use crate::present::viewer::{Request, Viewer};
use crate::reel::files::{Access, write_whole};
use crate::reel::text::{counted, size};
use crate::reel::wire::settings::parse_size;

/// Write one HTML file to scrub through a recording, with the report's verdict on top
///
/// The file opens from disk and needs no network. It holds every picker, and --picker names those that
/// it opens with. It holds every process, unless --reel names one. If the recording is too long for
/// --max-size, it keeps whole cycles, evenly spread.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  heapreel view out --open
  heapreel view out -o bug.html --gc 100..120 --picker class,fate")]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// The file to write [default: DIR/viewer.html]
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,

    /// Open the file in the browser
    #[arg(long)]
    open: bool,

    /// Keep the file within this size
    #[arg(long, value_name = "BYTES", default_value = "23M", value_parser = parse_size)]
    max_size: u64,

    #[command(flatten)]
    look: Look,

    #[command(flatten)]
    select: Select,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (style, dir) = (args.look.style(&["age", "class"])?, &args.source.dir);
    let reel_set = args.source.open_all()?;
    reel_set.unreadable.iter().for_each(say);
    let worker = args.source.reel.is_none().then(|| worker_for(&reel_set, &style)).flatten();
    let main = &reel_set.reels[worker.map_or_else(|| reel_set.choose(args.source.reel.as_deref()), Ok)?];
    let request = Request {
        dir,
        main,
        reels: if args.source.reel.is_some() { slice::from_ref(main) } else { &reel_set.reels },
        one_of_several: reel_set.count > 1,
        style: &style,
        selection: &args.select.selection(DEFAULT_MAX_FRAMES),
        max_bytes: args.max_size,
    };
    let path = args.output.unwrap_or_else(|| dir.join("viewer.html"));
    let access = if absolute(&path)?.starts_with(absolute(dir)?) { Access::Owner } else { Access::Usual };
    // Inside `write_whole`, so that a path that cannot be written is refused before the work.
    let (viewer, bytes) = write_whole(&path, access, |out| {
        let viewer = Viewer::new(&request, &progress_bar())?;
        let bytes = viewer.write(out).with_context(|| format!("cannot write {}", path.display()))?;
        Ok((viewer, bytes))
    })?;
    viewer.omissions().for_each(say);
    say(format!("wrote {} ({}, {})", path.display(), counted(viewer.frames() as u64, "frame"), size(bytes)));
    if args.open {
        open(&path)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn open(path: &Path) -> Result<()> {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let status = Command::new(opener).arg(absolute(path)?).stdin(Stdio::null()).stdout(Stdio::null()).status();
    let opened = status.is_ok_and(|status| status.success());
    ensure!(opened, "{opener} could not start a browser; open {} in one yourself", path.display());
    Ok(())
}
