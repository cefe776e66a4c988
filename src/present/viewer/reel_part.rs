//! One reel's part of the file, made to fit its share.

use anyhow::Result;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::Request;
use super::highlights::{Highlight, Tag, Target, tag};
use super::html::Blob;
use super::memory;
use super::patches::{PackedFrames, TooLarge};
use super::timeline::Timeline;
use crate::film::{PICKERS, PaintPlan, Selection, Style, caption, event_name};
use crate::paint::Scheme;
use crate::present::verdict::{Finding, Sentence, Subject};
use crate::reel::text::{counted, grouped, printable};
use crate::replay::Reel;

/// Frames that lie further apart differ more, so each costs more: to halve the size, fewer than half stay.
const THINNING_EXPONENT: f64 = 1.3;
/// Each try aims this far below the room, so that it seldom misses by a little.
const THINNING_MARGIN: f64 = 0.95;

pub struct ReelPart {
    pub id: String,
    /// For the list of reels.
    pub name: String,
    pub frames: usize,
    /// A sentence, if events that were asked for are left out.
    pub thinned: Option<String>,
    pub blobs: Vec<Blob>,
}

impl ReelPart {
    /// With as many whole cycles as fit in `room` bytes; `None` if not even one frame does.
    pub fn within(room: u64, subject: &Subject, request: &Request, progress: &ProgressBar) -> Result<Option<ReelPart>> {
        let (reel, verdict) = (subject.reel, subject.verdict());
        let highlights: Vec<_> = verdict.iter().map(|sentence| Highlight::of(subject, sentence.about)).collect();
        let counted_at = highlights.iter().flatten().find(|highlight| matches!(highlight.target, Target::Pages));

        // The cycles that the verdict speaks of are kept, unless the user's selection leaves them out.
        let matching = Selection { max_frames: 0, ..request.selection.clone() }.choose(reel)?.events;
        let cycle = |event: usize| (reel.moments[event].cycle, reel.moments[event].kind.in_cycle());
        let is_cited =
            |event: &usize| highlights.iter().flatten().any(|highlight| cycle(highlight.event) == cycle(*event));
        let cited: Vec<usize> = matching.iter().copied().filter(is_cited).collect();
        let choose = |max_frames: usize| -> Result<Vec<usize>> {
            let cited = if max_frames >= cited.len() + 3 && max_frames < matching.len() { &cited[..] } else { &[] };
            let spread = Selection { max_frames: max_frames - cited.len(), ..request.selection.clone() };
            let mut events = [&spread.choose(reel)?.events, cited].concat();
            events.sort_unstable();
            events.dedup();
            Ok(events)
        };

        let mut events = choose(request.selection.max_frames)?;
        let plan = PaintPlan::new(reel, events.clone(), &style(reel, request), progress)?;
        let mut remedy = "--max-frames";
        loop {
            let share = match PackedFrames::pack(
                &plan,
                &events,
                counted_at.map(|highlight| highlight.event),
                room,
                progress,
            )? {
                Err(TooLarge(share)) => share,
                Ok(packed) => {
                    let thinned = (events.len() < matching.len()).then(|| thinned(reel, &events, &matching, remedy));
                    let chosen = ChosenFrames {
                        subject,
                        plan: &plan,
                        events: &events,
                        verdict: &verdict,
                        highlights: &highlights,
                    };
                    let part = chosen.finish(packed, thinned)?;
                    if part.bytes() <= room {
                        return Ok(Some(part));
                    }
                    room as f64 / part.bytes() as f64
                }
            };
            if events.len() == 1 {
                return Ok(None);
            }
            events = choose(((events.len() as f64 * share.powf(THINNING_EXPONENT) * THINNING_MARGIN) as usize).max(1))?;
            remedy = "--max-size";
        }
    }

    pub fn bytes(&self) -> u64 {
        self.blobs.iter().map(Blob::bytes).sum()
    }
}

/// Every picker that suits the reel. Only the main reel must have the pickers and classes that the user named.
fn style(reel: &Reel, request: &Request) -> Style {
    let (mut style, is_main) = (request.style.clone(), reel.id == request.main.id);
    let is_named = |name| is_main && request.style.pickers.iter().any(|named| named.name == name);
    style.pickers = PICKERS.iter().filter(|picker| picker.suits(reel) || is_named(picker.name)).collect();
    style.classes.retain(|name| is_main || reel.kinds.classes.iter().any(|class| class.name == *name));
    style
}

fn thinned(reel: &Reel, events: &[usize], matching: &[usize], remedy: &str) -> String {
    let cycles = |events: &[usize]| {
        let moments = events.iter().map(|&event| reel.moments[event]);
        let mut cycles: Vec<u64> =
            moments.filter(|moment| moment.kind.in_cycle() || reel.is_import()).map(|moment| moment.cycle).collect();
        cycles.dedup();
        cycles.len() as u64
    };
    format!(
        "This file holds {} of {}, evenly spread ({} of {}); raise {remedy} or narrow --gc for more.",
        grouped(cycles(events)),
        counted(cycles(matching), if reel.is_import() { "dump" } else { "cycle" }),
        grouped(events.len() as u64),
        counted(matching.len() as u64, "event"),
    )
}

/// A reel with its frames chosen.
struct ChosenFrames<'a> {
    subject: &'a Subject<'a>,
    plan: &'a PaintPlan<'a>,
    events: &'a [usize],
    verdict: &'a [Sentence],
    /// One for each sentence.
    highlights: &'a [Option<Highlight<'a>>],
}

impl ChosenFrames<'_> {
    fn finish(&self, packed: PackedFrames, thinned: Option<String>) -> Result<ReelPart> {
        let ChosenFrames { subject, plan, events, .. } = *self;
        let (reel, layout) = (plan.reel, &plan.layout);
        let (words, looks) = packed.looks.encode(reel, self.highlights, plan.schemes.len());
        let frame = |(&event, cost)| {
            let (moment, caption) = (reel.moments[event], caption(plan, event));
            let read = plan.survey.latest_read(event).map(|read| {
                let moment = reel.moments[read.event];
                json!({ "event": read.event, "name": event_name(moment.cycle, moment.kind) })
            });
            json!({
                "event": event,
                "cycle": moment.cycle,
                "kind": moment.kind.name(),
                "headline": caption.headline.split_whitespace().collect::<Vec<_>>().join(" "),
                "meaning": caption.meaning,
                "figures": caption.figures,
                "marker": printable(&caption.marker),
                "read": read,
                "cost": cost,
            })
        };
        let damage = reel.damage.iter().map(|damage| format!("Part of the reel is lost: {damage}."));
        let notices = reel.notices.iter().map(|notice| format!("Note: {}.", notice.text));
        let deleted = (reel.deleted_segments > 0).then(|| "The start of the reel was deleted to save room.".into());
        let notes = thinned.iter().cloned().chain(deleted).chain(damage).chain(notices);
        let verdict = self.verdict.iter().zip(self.highlights).map(|(it, highlight)| self.sentence(it, highlight));
        let sheet = json!({
            "title": printable(&reel.header.command),
            "subtitle": printable(&subtitle(reel)),
            "notes": notes.take(12).map(|note| printable(&note).into_owned()).collect::<Vec<_>>(),
            "verdict": verdict.collect::<Vec<_>>(),
            "width": layout.width,
            "height": layout.height,
            "tileWidth": layout.tile_width,
            "stretches": memory::stretches(&plan.memory_layout),
            "pickers": plan.schemes.iter().map(|scheme| picker(plan, scheme)).collect::<Vec<_>>(),
            "frames": events.iter().zip(&packed.costs).map(frame).collect::<Vec<_>>(),
            "pages": packed.pages,
            "looks": packed.looks.count(),
            "words": words,
            "timeline": Timeline::new(plan, subject.report).to_json(events),
        });
        let mut blobs = packed.blobs;
        blobs.push(Blob::new(&format!("{}/sheet", reel.id), &serde_json::to_vec(&sheet)?));
        blobs.push(Blob::new(&format!("{}/looks", reel.id), &looks));
        let command: String = reel.header.command.chars().take(60).collect();
        let name = format!("{} · {command} · {}", reel.id, counted(reel.cycles(), "cycle"));
        Ok(ReelPart { id: reel.id.clone(), name, frames: events.len(), thinned, blobs })
    }

    fn sentence(&self, sentence: &Sentence, highlight: &Option<Highlight>) -> Value {
        let highlight = highlight.as_ref().map(|highlight| {
            let target = match highlight.target {
                Target::Leak(_) => "objects",
                Target::Pages => "pages",
                Target::Moved => "moved",
            };
            json!({ "event": highlight.event, "target": target, "label": printable(&highlight.label(self.plan.reel)) })
        });
        let reel = match sentence.about {
            Finding::Process(index) => Some(&self.subject.processes[index].reel),
            _ => None,
        };
        let Tag { word, alarming } = tag(self.subject, sentence.about);
        let text = printable(&sentence.text);
        json!({ "tag": word, "alarming": alarming, "text": text, "light": highlight, "reel": reel })
    }
}

fn subtitle(reel: &Reel) -> String {
    let ruby = (!reel.header.ruby.is_empty()).then(|| format!("Ruby {}", reel.header.ruby));
    let rest = match reel.is_import() {
        true => vec![counted(reel.moments.len() as u64, "imported dump")],
        false => vec![format!("process {}", reel.header.pid), counted(reel.cycles(), "cycle")],
    };
    let unfinished = (!reel.is_intact()).then(|| "incomplete".into());
    ruby.into_iter().chain(rest).chain(unfinished).collect::<Vec<_>>().join(" · ")
}

fn picker(plan: &PaintPlan, Scheme { picker, legend, .. }: &Scheme) -> Value {
    let (width, height) = plan.frame_size(picker);
    let bands = plan.bands(picker).into_iter().map(|(top, label)| json!({ "top": top, "label": label }));
    json!({
        "name": picker.name,
        "about": picker.about,
        "palette": legend.palette(),
        "entries": legend.entries.iter().map(|entry| printable(&entry.name)).collect::<Vec<_>>(),
        "width": width,
        "height": height,
        "bands": bands.collect::<Vec<_>>(),
        "needsReads": picker.needs_reads(),
        "paintsMemory": picker.paints_memory(),
    })
}
