//! A reel made ready for painting, and the frames of its events.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::start_stage;
use crate::paint::{
    Arrangement, Layout, MAX_PIXELS, MAX_RESIDENT_PAGES, MemoryLayout, Need, Painter, Palette, Picker, PickerInput,
    Scheme, Spotlight, Survey, SurveyedReel,
};
use crate::reel::text::{grouped, size};
use crate::reel::wire::ledger::PAGE_BYTES;
use crate::replay::{Player, Reel};

/// How frames look.
#[derive(Debug, Clone)]
pub struct Style {
    pub pickers: Vec<&'static Picker>,
    pub arrangement: Arrangement,
    pub palette: Palette,
    /// For the class picker; empty for the most frequent.
    pub classes: Vec<String>,
    /// Whether dead objects have an entry of their own.
    pub garbage: bool,
    /// Only the last of the events will be painted, so the colours go to the classes and sites that it has.
    pub is_still: bool,
    /// For the picker of a cause.
    pub spotlight: Option<Spotlight>,
}

impl Style {
    pub fn needs(&self, need: Need) -> bool {
        self.pickers.iter().any(|picker| picker.needs.contains(&need))
    }

    /// Whether only the events at which the ledger was read can be painted. Where it was never read, a picker
    /// either refuses the reel or has nothing that could go stale.
    pub fn is_only_for_reads(&self, reel: &Reel) -> bool {
        self.pickers.iter().any(|picker| picker.needs_reads()) && reel.moments.iter().any(|moment| moment.has_ledger)
    }
}

/// All that is fixed before the first frame of a reel is painted.
pub struct PaintPlan<'a> {
    pub reel: &'a Reel,
    /// The indices of the events to paint, never falling.
    pub events: Vec<usize>,
    pub survey: Survey,
    pub layout: Layout,
    /// Without bands unless a picker paints the whole process.
    pub memory_layout: MemoryLayout,
    /// One for each picker.
    pub schemes: Vec<Scheme<'a>>,
}

impl<'a> PaintPlan<'a> {
    pub fn new(reel: &'a Reel, events: Vec<usize>, style: &Style, progress: &ProgressBar) -> Result<PaintPlan<'a>> {
        Ok(PaintPlan::alike(vec![(reel, events)], style, progress)?.remove(0))
    }

    /// Plans for several reels with the same legends, and frames of about the same width.
    pub fn alike(
        reels: Vec<(&'a Reel, Vec<usize>)>,
        style: &Style,
        progress: &ProgressBar,
    ) -> Result<Vec<PaintPlan<'a>>> {
        start_stage(progress, "reading", reels.iter().map(|(reel, _)| reel.moments.len()).sum());
        let needs: Vec<_> = style.pickers.iter().flat_map(|picker| picker.needs).copied().collect();
        let surveys = reels.iter().map(|(reel, events)| {
            let still = events.last().copied().filter(|_| style.is_still);
            Survey::of(reel, &needs, still, style.garbage, || progress.inc(1))
        });
        let surveys = surveys.collect::<Result<Vec<_>>>()?;

        let compared: Vec<_> =
            reels.iter().zip(&surveys).map(|((reel, events), survey)| SurveyedReel { reel, survey, events }).collect();
        let Style { arrangement, palette, ref classes, garbage, .. } = *style;
        let schemes = compared.iter().map(|surveyed| {
            let SurveyedReel { reel, survey, .. } = *surveyed;
            let spotlight = style.spotlight.as_ref();
            let input = PickerInput { reel, survey, compared: &compared, palette, classes, garbage, spotlight };
            style.pickers.iter().map(|picker| picker.scheme(&input)).collect()
        });
        let schemes = schemes.collect::<Result<Vec<_>>>()?;

        for SurveyedReel { reel, survey, .. } in &compared {
            ensure!(
                survey.resident.count() <= MAX_RESIDENT_PAGES,
                "reel {} had more than {} of addresses resident, the most that heapreel paints; \
                 `heapreel report` has no such limit",
                reel.id,
                size(MAX_RESIDENT_PAGES * PAGE_BYTES)
            );
        }
        let memory_width = surveys.iter().map(|survey| MemoryLayout::width_for(&survey.resident)).max().unwrap_or(1);
        let width = surveys.iter().map(|survey| Layout::new(arrangement, &survey.pools, None).width).max();
        let plans = reels.into_iter().zip(surveys).zip(schemes).map(|(((reel, events), survey), schemes)| {
            let layout = Layout::new(arrangement, &survey.pools, width);
            let memory_layout = MemoryLayout::new(&survey.resident, memory_width);
            let slots_fit = layout.width * layout.height <= MAX_PIXELS;
            ensure!(
                slots_fit && memory_layout.width * memory_layout.height <= MAX_PIXELS,
                "a frame of reel {} would have more than {} pixels, the most that heapreel paints; {}",
                reel.id,
                grouped(MAX_PIXELS as u64),
                if arrangement == Arrangement::Rows && !slots_fit {
                    "use --layout tiles"
                } else {
                    "`heapreel report` has no such limit"
                }
            );
            Ok(PaintPlan { reel, events, survey, layout, memory_layout, schemes })
        });
        plans.collect()
    }

    /// A replay, in which objects know their fates and numbers if a picker asked for those.
    pub fn play(&self) -> Player<'_> {
        let player = match &self.survey.fates {
            Some(fates) => self.reel.play_with(fates),
            None => self.reel.play(),
        };
        let needs_numbers = self.schemes.iter().any(|scheme| scheme.picker.needs.contains(&Need::Numbers));
        if needs_numbers { player.numbered() } else { player }
    }

    /// The width and height of a picker's frames.
    pub fn frame_size(&self, picker: &Picker) -> (usize, usize) {
        match picker.paints_memory() {
            true => (self.memory_layout.width, self.memory_layout.height),
            false => (self.layout.width, self.layout.height),
        }
    }

    /// The first row of each band of a picker's frames, and its label.
    pub fn bands(&self, picker: &Picker) -> Vec<(usize, String)> {
        match picker.paints_memory() {
            true => self.memory_layout.bands.iter().map(|band| (band.top, band.region.label().into())).collect(),
            false => self.layout.bands.iter().map(|band| (band.top, format!("{} B", band.slot_size))).collect(),
        }
    }

    pub fn painter(&self) -> Painter<'_> {
        Painter::new(&self.layout, &self.memory_layout, &self.schemes)
    }

    pub fn renderer(&self) -> Renderer<'_> {
        Renderer { player: self.play(), next: 0, painter: self.painter() }
    }
}

/// Replays the reel of a plan, and paints its frames.
pub struct Renderer<'a> {
    player: Player<'a>,
    /// The index of the event that the player gives next.
    next: usize,
    painter: Painter<'a>,
}

impl<'a> Renderer<'a> {
    /// Plays on to an event, which may be the one rendered last, and gives the painter with its frames.
    pub fn render(&mut self, event: usize) -> Result<&Painter<'a>> {
        while self.next <= event {
            let heap = self.player.advance()?.context("the reel ends before the event to paint")?;
            self.painter.follow(heap);
            if self.next == event {
                self.painter.paint(heap);
            }
            self.next += 1;
        }
        Ok(&self.painter)
    }
}
