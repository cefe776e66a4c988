//! Sets frames in one picture for a GIF or a PNG: one picker, several side by side, or two runs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::align::{align, share};
use super::animation::{check_size, write_gif};
use super::caption::caption;
use super::plan::Renderer;
use super::{Chosen, Feature, PaintPlan, Playback, Selection, Style, indexed};
use crate::encode::Format;
use crate::paint::{Arrangement, Caption, Chart, Panel, Picker, Picture, Poster, PosterSpec, Scheme};
use crate::reel::files::{Access, write_whole};
use crate::replay::Reel;

/// Why a palette cannot fill up here.
const FITS: &str = "all pickers together have fewer than 256 colours";

/// A reel, and what to call it beside another.
pub struct Run<'a> {
    pub reel: &'a Reel,
    pub label: String,
}

pub struct Composition<'a> {
    /// The events of the leading run. The other run shows the nearest event to each.
    pub chosen: Chosen,
    plans: Vec<PaintPlan<'a>>,
    /// One for each plan; none if the film is bare.
    posters: Vec<Poster>,
    /// Of one plan's part of a picture.
    size: (usize, usize),
    scale: usize,
    playback: Playback,
    feature: Option<&'a Feature>,
}

/// What is kept from one picture to the next.
struct Easel<'a> {
    /// One for each plan.
    renderers: Vec<Renderer<'a>>,
    /// One plan's poster, if there are two.
    part: Picture,
}

impl<'a> Composition<'a> {
    /// Takes one run or two. Without captions (`bare`) there is one run and one picker.
    pub fn new(
        runs: &[Run<'a>],
        style: &Style,
        selection: &Selection,
        playback: Playback,
        progress: &ProgressBar,
    ) -> Result<Composition<'a>> {
        Composition::of_events(runs, style, choose(runs, style, selection)?, None, playback, progress)
    }

    /// The film of one cause. Of the style it takes the layout and the palette.
    pub fn of_cause(
        run: Run<'a>,
        feature: &'a Feature,
        style: &Style,
        selection: &Selection,
        playback: Playback,
        progress: &ProgressBar,
    ) -> Result<Composition<'a>> {
        let chosen = feature.choose(run.reel, selection)?;
        let events = vec![chosen.events.clone()];
        Composition::of_events(&[run], &feature.style(style), (chosen, events), Some(feature), playback, progress)
    }

    fn of_events(
        runs: &[Run<'a>],
        style: &Style,
        (chosen, events): (Chosen, Vec<Vec<usize>>),
        feature: Option<&'a Feature>,
        playback: Playback,
        progress: &ProgressBar,
    ) -> Result<Composition<'a>> {
        let plans = PaintPlan::alike(runs.iter().map(|run| run.reel).zip(events).collect(), style, progress)?;

        let columns = match style.pickers.len() {
            _ if runs.len() > 1 => 1,
            4 => 2,
            pickers => pickers.min(3),
        };
        let rows = style.pickers.len().div_ceil(columns);
        // Frames of the slots and of the whole process differ in size, so each picker has its own scale.
        let frame_of = |picker: &Picker| largest(plans.iter().map(|plan| plan.frame_size(picker)));
        let scale_and_zoom = |picker: &Picker| {
            let (width, height) = frame_of(picker);
            playback.scale_and_zoom((width * columns * runs.len(), height * rows))
        };
        let (scale, zoom) = largest(style.pickers.iter().map(|picker| scale_and_zoom(picker)));
        let mut specs = Vec::new();
        for (run, plan) in runs.iter().zip(&plans).filter(|_| !playback.bare) {
            let (title, subtitle) = titles(run, runs.len() > 1, style);
            let panel = |Scheme { picker, legend, .. }: &Scheme| Panel {
                name: picker.name.into(),
                about: picker.about.into(),
                legend: legend.clone(),
                unit: picker.unit(),
                frame: frame_of(picker),
                bands: plan.bands(picker),
                scale: scale_and_zoom(picker).0,
                dots: None,
            };
            let panels = plan.schemes.iter().map(panel).collect();
            let chart = Some(Chart::new(plan.reel, &plan.survey, &style.pickers, style.palette));
            let mut spec = PosterSpec { title, subtitle, statement: Vec::new(), panels, columns, zoom, chart };
            feature.inspect(|feature| feature.dress(&mut spec, plan.reel, style.palette));
            specs.push(spec);
        }
        if let [PosterSpec { chart: Some(first), .. }, PosterSpec { chart: Some(second), .. }] = &mut specs[..]
            && first.in_bytes == second.in_bytes
        {
            first.ceiling = first.ceiling.max(second.ceiling);
            second.ceiling = first.ceiling;
        }

        let (width, height) = frame_of(style.pickers[0]);
        let size =
            if playback.bare { (width * scale, height * scale) } else { largest(specs.iter().map(PosterSpec::size)) };
        let remedy = match style.arrangement {
            Arrangement::Rows => "use --layout tiles",
            Arrangement::Tiles => "name fewer with --picker, or use `heapreel frames`",
        };
        check_size((size.0 * runs.len(), size.1), scale, remedy)?;
        let posters = specs.into_iter().map(Poster::new).collect();
        Ok(Composition { chosen, plans, posters, size, scale, playback, feature })
    }

    pub fn write_gif(&self, path: &Path, progress: &ProgressBar) -> Result<()> {
        let (mut easel, count) = (self.easel(), self.chosen.events.len());
        write_gif(path, count, |step, picture| self.draw(&mut easel, step, picture), self.playback, progress)
    }

    /// Of the last event.
    pub fn write_png(&self, path: &Path) -> Result<()> {
        let mut picture = Picture::default();
        self.draw(&mut self.easel(), self.chosen.events.len() - 1, &mut picture)?;
        let failure = || format!("cannot write {}", path.display());
        write_whole(path, Access::Usual, |out| Format::Png.write(out, indexed(&picture)).with_context(failure))
    }

    fn easel(&self) -> Easel<'_> {
        Easel { renderers: self.plans.iter().map(PaintPlan::renderer).collect(), part: Picture::default() }
    }

    /// Replaces all of `picture`.
    fn draw(&self, Easel { renderers, part }: &mut Easel, step: usize, picture: &mut Picture) -> Result<()> {
        if self.posters.len() != 1 {
            picture.reset(self.size.0 * self.plans.len(), self.size.1);
        }
        for (number, (plan, renderer)) in self.plans.iter().zip(renderers).enumerate() {
            let event = plan.events[step];
            let frames = &renderer.render(event)?.frames;
            let fits = match &self.posters[..] {
                [] => picture.paste(&frames[0], (0, 0), self.scale),
                [poster] => poster.draw(picture, &self.caption(plan, event), frames),
                posters => (posters[number].draw(part, &self.caption(plan, event), frames))
                    .and_then(|()| picture.paste(part, (number * self.size.0, 0), 1)),
            };
            fits.context(FITS)?;
        }
        Ok(())
    }

    fn caption(&self, plan: &PaintPlan, event: usize) -> Caption {
        let mut caption = caption(plan, event);
        if self.plans.len() > 1 && !plan.reel.is_import() {
            caption.meaning = format!("{:.0}% of its objects allocated", 100.0 * share(&plan.reel.moments, event));
        }
        self.feature.inspect(|feature| feature.add_figures(&mut caption, plan.reel, &plan.survey));
        caption
    }
}

/// The events of the leading run, and each run's event at every step. The run with more events leads,
/// unless a range is given: that names cycles of the first.
fn choose(runs: &[Run], style: &Style, selection: &Selection) -> Result<(Chosen, Vec<Vec<usize>>)> {
    let paintable = |run: &Run| {
        let (moments, only_reads) = (&run.reel.moments, style.is_only_for_reads(run.reel));
        Vec::from_iter((0..moments.len()).filter(|&event| !only_reads || moments[event].has_ledger))
    };
    let longer = |second: &Run| selection.range.is_none() && paintable(second).len() > paintable(&runs[0]).len();
    let lead = usize::from(runs.get(1).is_some_and(longer));
    let chosen = selection.choose_for(runs[lead].reel, style)?;
    let events = runs.iter().enumerate().map(|(number, run)| {
        if number == lead {
            return Ok(chosen.events.clone());
        }
        let (moments, mut candidates) = (&run.reel.moments, paintable(run));
        candidates.retain(|&event| selection.allows(moments[event].kind));
        ensure!(!candidates.is_empty(), "--event selects no event of {}; name more kinds, or leave it out", run.label);
        Ok(align(&runs[lead].reel.moments, &chosen.events, moments, &candidates))
    });
    let events = events.collect::<Result<_>>()?;
    Ok((chosen, events))
}

fn titles(run: &Run, beside_another: bool, style: &Style) -> (String, String) {
    let header = &run.reel.header;
    let program = header.command.rsplit('/').next().unwrap_or_default();
    let ruby = if header.ruby.is_empty() { String::new() } else { format!("Ruby {}", header.ruby) };
    let (title, mut notes) = if beside_another || program.is_empty() {
        (run.label.as_str(), vec![program, &ruby])
    } else {
        (program, vec![ruby.as_str()])
    };
    let of_memory = style.pickers.iter().filter(|picker| picker.paints_memory()).count();
    notes.push(match style.arrangement {
        _ if of_memory == style.pickers.len() => "a dot is 4 KiB, blank is not resident",
        _ if of_memory > 0 => "a dot is a slot, or 4 KiB of memory",
        Arrangement::Tiles => "a dot is a slot, a tile is a page",
        Arrangement::Rows => "a dot is a slot, a row is a page",
    });
    notes.retain(|note| !note.is_empty());
    (title.into(), notes.join(" \u{b7} "))
}

/// The largest first and the largest second of some pairs.
fn largest(pairs: impl Iterator<Item = (usize, usize)>) -> (usize, usize) {
    pairs.fold((0, 0), |most, pair| (most.0.max(pair.0), most.1.max(pair.1)))
}
