//! Pictures in order become a GIF, compressed on all threads, with only a few in memory at a time.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::{indexed, start_stage};
use crate::encode::gif::{MAX_SIDE, Patch, Scratch, Writer};
use crate::paint::{MAX_PIXELS, Picture};
use crate::reel::files::{Access, write_whole};
use crate::reel::text::grouped;

/// The width and height in pixels that a film is enlarged to at most, unless the user sets a scale.
const SCREEN: (usize, usize) = (1100, 720);
/// How much longer the last picture of a film with captions stays, in hundredths of a second.
const FINAL_HOLD: u16 = 200;

#[derive(Debug, Clone, Copy)]
pub struct Playback {
    /// From 1 to 50.
    pub fps: u32,
    /// Pixels a side for a slot.
    pub scale: Option<usize>,
    /// The frames alone, without caption and legend.
    pub bare: bool,
}

impl Playback {
    /// The scale for frames that together have this size, and the zoom that keeps text in proportion.
    pub(super) fn scale_and_zoom(&self, (width, height): (usize, usize)) -> (usize, usize) {
        let fitting = (SCREEN.0 / width).min(SCREEN.1 / height).clamp(1, 8);
        let scale = self.scale.unwrap_or(if self.bare { 1 } else { fitting });
        (scale, (width * scale / SCREEN.0).max(1))
    }

    /// In hundredths of a second. Rounding errors do not add up.
    fn delay(&self, frame: usize, frames: usize) -> u16 {
        let end = |frame: usize| frame * 100 / self.fps as usize;
        (end(frame + 1) - end(frame)) as u16 + if frame + 1 == frames && !self.bare { FINAL_HOLD } else { 0 }
    }
}

/// Refuses a picture that is too large, before any is drawn. `remedy` is for when the scale is already 1.
pub(super) fn check_size((width, height): (usize, usize), scale: usize, remedy: &str) -> Result<()> {
    ensure!(
        width.max(height) <= MAX_SIDE && width * height <= MAX_PIXELS,
        "the picture would be {} by {} pixels, and the limits are {} a side and {} in all; {}",
        grouped(width as u64),
        grouped(height as u64),
        grouped(MAX_SIDE as u64),
        grouped(MAX_PIXELS as u64),
        if scale > 1 { "use a smaller --scale" } else { remedy }
    );
    Ok(())
}

/// Writes at least one picture, all of a size that [`check_size`] allows. `draw` is called for each in order, and
/// replaces a picture that is done with. A large one would be mapped afresh each time, at a page fault for each 4 KiB.
pub(super) fn write_gif(
    path: &Path,
    count: usize,
    mut draw: impl FnMut(usize, &mut Picture) -> Result<()> + Send,
    playback: Playback,
    progress: &ProgressBar,
) -> Result<()> {
    start_stage(progress, "painting", count);
    let failure = || format!("cannot write {}", path.display());
    let spares = Mutex::new(Vec::<Picture>::new());
    let mut pictures = (0..count).map(|number| {
        let mut picture = spares.lock().expect("no thread panics").pop().unwrap_or_default();
        draw(number, &mut picture).map(|()| picture)
    });
    write_whole(path, Access::Usual, |out| {
        let first = Arc::new(pictures.next().context("there is no frame")??);
        let patch = Patch::new(None, indexed(&first), &mut Scratch::default());
        let writer = Writer::new(out, &patch).with_context(failure)?;
        let mut queue = Queue { writer, waiting: BTreeMap::new(), next: 0 };
        queue.push(0, patch, playback.delay(0, count)).with_context(failure)?;
        let queue = Mutex::new(queue);

        // Ends after the first error.
        let pairs = pictures.scan(Some(first), |last, picture| {
            let before = last.take()?;
            Some(picture.map(|picture| (before, last.insert(Arc::new(picture)).clone())))
        });
        (1..).zip(pairs).par_bridge().try_for_each_init(Scratch::default, |scratch, (number, pair)| {
            let (before, picture) = pair?;
            let patch = Patch::new(Some(indexed(&before)), indexed(&picture), scratch);
            spares.lock().expect("no thread panics").extend([before, picture].into_iter().filter_map(Arc::into_inner));
            progress.inc(1);
            let mut queue = queue.lock().expect("no thread panics");
            queue.push(number, patch, playback.delay(number, count)).with_context(failure)
        })?;
        queue.into_inner().expect("no thread panics").writer.finish().with_context(failure)
    })
}

/// Puts patches back in order.
struct Queue<W: Write> {
    writer: Writer<W>,
    waiting: BTreeMap<usize, (Patch, u16)>,
    next: usize,
}

impl<W: Write> Queue<W> {
    fn push(&mut self, number: usize, patch: Patch, delay: u16) -> Result<()> {
        self.waiting.insert(number, (patch, delay));
        while let Some((patch, delay)) = self.waiting.remove(&self.next) {
            self.writer.push(patch, delay)?;
            self.next += 1;
        }
        Ok(())
    }
}
