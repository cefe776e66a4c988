//! A GIF from a folder of frames: heapreel's, gc_tracer's or anybody's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;

use super::animation::{check_size, write_gif};
use super::caption::brief_caption;
use super::foreign::{frame_size, read_frame};
use super::name::{LEGEND_PICTURE, LEGEND_TEXT, parse_frame_name};
use super::select::spread;
use super::{Chosen, Playback, Selection};
use crate::encode::is_own_png;
use crate::paint::{Caption, Legend, Panel, Picker, Picture, Poster, PosterSpec, Unit};
use crate::reel::text::shell_path;
use crate::reel::wire::event::EventKind;

/// Where gc_tracer puts its frames, and its legend beside that folder.
const OLD_FRAMES: &str = "ppm";
const OLD_LEGEND: &str = "color_description.txt";

pub struct FrameFolder {
    path: PathBuf,
    /// In order; never empty.
    files: Vec<PathBuf>,
    /// Each file's cycle and kind, if all are named after an event.
    events: Option<Vec<(u64, EventKind)>>,
}

impl FrameFolder {
    pub fn open(path: &Path) -> Result<FrameFolder> {
        let shown = path.display();
        ensure!(path.exists(), "{shown} does not exist; name a recording or a folder of PNG or PPM frames");
        ensure!(path.is_dir(), "{shown} is a file; name a recording or the folder that holds the frames");
        let listing = list(path)?;
        let mut files: Vec<PathBuf> = listing.iter().filter(|file| is_frame(file)).cloned().collect();
        if files.is_empty() {
            let has_frames = |inner: &&PathBuf| list(inner).is_ok_and(|files| files.iter().any(|file| is_frame(file)));
            match listing.iter().find(has_frames) {
                Some(inner) if inner.ends_with(OLD_FRAMES) => return FrameFolder::open(inner),
                Some(inner) => bail!("{shown} holds no PNG or PPM frames itself; name {}", shell_path(inner)),
                None => bail!("{shown} holds neither a recording nor PNG or PPM frames; name a folder that does"),
            }
        }
        // A reel can begin in the middle of a cycle, although the digit of `begin` sorts after the cycle's own.
        let event = |file: &PathBuf| parse_frame_name(&name_of(file));
        if files.iter().all(|file| event(file).is_some()) {
            files.sort_by_cached_key(|file| event(file).map(|(cycle, kind)| (cycle, kind != EventKind::Begin)));
        }
        Ok(FrameFolder { path: path.into(), events: files.iter().map(event).collect(), files })
    }

    pub fn choose(&self, selection: &Selection) -> Result<Chosen> {
        if let Some(events) = &self.events {
            return selection.choose_among(events, &[]);
        }
        ensure!(
            selection.range.is_none() && selection.kinds.is_empty(),
            "the frames in {} are not named by cycle and event, as 00000012.1.png is; leave out --gc and --event",
            self.path.display()
        );
        let all: Vec<usize> = (0..self.files.len()).collect();
        Ok(Chosen { events: spread(&all.chunks(1).collect::<Vec<_>>(), selection.max_frames), matching: all.len() })
    }

    /// Frames that are smaller than the largest stand at its top left.
    pub fn write_gif(&self, chosen: &Chosen, path: &Path, playback: Playback, progress: &ProgressBar) -> Result<()> {
        let mut frame = (0, 0);
        for &number in &chosen.events {
            let (width, height) = frame_size(&self.files[number])?;
            frame = (width.max(frame.0), height.max(frame.1));
        }
        let remedy = "make the frames smaller, as `heapreel frames --layout tiles` does";
        check_size(frame, 1, remedy)?;
        let (scale, zoom) = playback.scale_and_zoom(frame);
        let spec = (!playback.bare).then(|| self.spec(frame, scale, zoom));
        let size = spec.as_ref().map_or((frame.0 * scale, frame.1 * scale), PosterSpec::size);
        check_size(size, scale, remedy)?;
        let poster = spec.map(Poster::new);

        let draw = |step: usize, drawn: &mut Picture| {
            let number = chosen.events[step];
            let file = &self.files[number];
            let picture = read_frame(file)?;
            let shown = file.display();
            ensure!(picture.width <= frame.0 && picture.height <= frame.1, "{shown} changed meanwhile; try again");
            if let Some(poster) = &poster {
                let fits = poster.draw(drawn, &self.caption(number), &[picture]);
                return fits.with_context(|| format!("{shown} leaves a GIF no colours for a caption; add --bare"));
            }
            if (picture.width, picture.height) == size {
                *drawn = picture;
                return Ok(());
            }
            drawn.reset(size.0, size.1);
            if (picture.width, picture.height) == frame {
                drawn.palette.clear();
            }
            let pasted = drawn.paste(&picture, (0, 0), scale);
            pasted.with_context(|| format!("{shown} leaves a GIF no colour to pad it with; give all frames one size"))
        };
        write_gif(path, chosen.events.len(), draw, playback, progress)
    }

    fn spec(&self, frame: (usize, usize), scale: usize, zoom: usize) -> PosterSpec {
        let places = [self.path.join(LEGEND_TEXT), self.path.join(OLD_LEGEND), self.path.join("..").join(OLD_LEGEND)];
        let text = places.iter().find_map(|place| fs::read(place).ok()).unwrap_or_default();
        let legend = Legend::from_text(&String::from_utf8_lossy(&text));
        let title = name_of(&self.path.canonicalize().unwrap_or_else(|_| self.path.clone()));
        let subtitle = Picker::named(&title).map_or("", |picker| picker.about).into();
        // Somebody else's folder may have a picker's name by chance, and then its pixels are only counted.
        let is_own = File::open(self.path.join(LEGEND_PICTURE)).is_ok_and(is_own_png);
        let unit = Picker::named(&title).filter(|_| is_own).map_or(Unit::Slot, Picker::unit);
        let (name, about, bands) = Default::default();
        let panels = vec![Panel { name, about, legend, unit, frame, bands, scale, dots: None }];
        PosterSpec { title, subtitle, statement: Vec::new(), panels, columns: 1, zoom, chart: None }
    }

    fn caption(&self, number: usize) -> Caption {
        let caption = match &self.events {
            Some(events) => brief_caption(events[number].0, events[number].1),
            None => Caption { headline: name_of(&self.files[number]), ..Caption::default() },
        };
        Caption { figures: format!("frame {} of {}", number + 1, self.files.len()), ..caption }
    }
}

/// In natural order.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.sort_by_cached_key(|path| (natural_key(&name_of(path)), path.clone()));
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_frame(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    (name.ends_with(".png") || name.ends_with(".ppm"))
        && !name.starts_with('.')
        && name != LEGEND_PICTURE
        && path.is_file()
}

/// Sorts `frame2` before `frame10`: a run of digits becomes a `0`, its length and its significant digits.
fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            key.extend([b'0', (run.len() - zeros) as u8]);
        }
        key.extend(&run[zeros..]);
    }
    key
}
