//! A reel made ready for painting, and the frames of its events.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::stage;
use crate::paint::{Arrangement, Brief, Layout, MAX_PIXELS, Painter, Palette, Picker, Scheme, Subject, Survey};
use crate::reel::text::grouped;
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
}

pub struct Take<'a> {
    pub reel: &'a Reel,
    /// The indices of the events to paint, never falling.
    pub events: Vec<usize>,
    pub survey: Survey,
    pub layout: Layout,
    /// One for each picker.
    pub schemes: Vec<Scheme<'a>>,
}

impl<'a> Take<'a> {
    pub fn new(reel: &'a Reel, events: Vec<usize>, style: &Style, progress: &ProgressBar) -> Result<Take<'a>> {
        Ok(Take::alike(vec![(reel, events)], style, progress)?.remove(0))
    }

    /// Takes of several reels with the same legends, and frames of about the same width.
    pub fn alike(reels: Vec<(&'a Reel, Vec<usize>)>, style: &Style, progress: &ProgressBar) -> Result<Vec<Take<'a>>> {
        stage(progress, "reading", reels.iter().map(|(reel, _)| reel.moments.len()).sum());
        let needs: Vec<_> = style.pickers.iter().flat_map(|picker| picker.needs).copied().collect();
        let surveys = reels.iter().map(|(reel, _)| Survey::take(reel, &needs, || progress.inc(1)));
        let surveys = surveys.collect::<Result<Vec<_>>>()?;

        let subjects: Vec<_> =
            reels.iter().zip(&surveys).map(|((reel, events), survey)| Subject { reel, survey, events }).collect();
        let Style { arrangement, palette, ref classes, garbage, .. } = *style;
        let schemes = subjects.iter().map(|subject| {
            let brief = Brief { reel: subject.reel, subjects: &subjects, palette, classes, garbage };
            style.pickers.iter().map(|picker| picker.scheme(&brief)).collect()
        });
        let schemes = schemes.collect::<Result<Vec<_>>>()?;

        let width = surveys.iter().map(|survey| Layout::new(arrangement, &survey.pools, None).width).max();
        let takes = reels.into_iter().zip(surveys).zip(schemes).map(|(((reel, events), survey), schemes)| {
            let layout = Layout::new(arrangement, &survey.pools, width);
            ensure!(
                layout.width * layout.height <= MAX_PIXELS,
                "a frame of reel {} would have more than {} pixels, the most that heapreel paints; {}",
                reel.id,
                grouped(MAX_PIXELS as u64),
                if arrangement == Arrangement::Rows {
                    "use --layout tiles"
                } else {
                    "`heapreel report` has no such limit"
                }
            );
            Ok(Take { reel, events, survey, layout, schemes })
        });
        takes.collect()
    }

    /// A replay with the hindsight that the pickers asked for.
    pub fn play(&self) -> Player<'_> {
        match &self.survey.fates {
            Some(fates) => self.reel.play_with(fates),
            None => self.reel.play(),
        }
    }

    pub fn camera(&self) -> Camera<'_> {
        Camera { player: self.play(), next: 0, painter: Painter::new(&self.layout, &self.schemes) }
    }
}

/// One replay of a take.
pub struct Camera<'a> {
    player: Player<'a>,
    next: usize,
    painter: Painter<'a>,
}

impl<'a> Camera<'a> {
    /// Plays on to an event, which may be the one shot last, and gives the painter with its frames.
    pub fn shoot(&mut self, event: usize) -> Result<&Painter<'a>> {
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
