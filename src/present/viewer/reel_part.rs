//! One reel's part of the file, made to fit its share.

use anyhow::Result;
use indicatif::ProgressBar;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::choice::Choice;
use super::highlights::Highlight;
use super::html::Blob;
use super::landmarks::Landmarks;
use super::patches::{PackedFrames, TooLarge};
use super::timeline::Timeline;
use super::{Request, flame, holders, memory, sentences};
use crate::analysis::causes::Members;
use crate::film::{PICKERS, PaintPlan, Style, caption, event_name};
use crate::paint::{Palette, Scheme};
use crate::present::verdict::{Sentence, Subject};
use crate::reel::text::{counted, printable};
use crate::replay::Reel;

/// Frames that lie further apart differ more, so each costs more: to halve the size, fewer than half stay.
const THINNING_EXPONENT: f64 = 1.3;
/// Each try aims this far below the room, so that it seldom misses by a little.
const THINNING_MARGIN: f64 = 0.95;
/// A tree gets one node for so many bytes of the room. A node takes up to about 20.
const ROOM_PER_NODE: u64 = 400;
/// The most nodes of a holder tree and of a flame graph, whose stacks are long.
const MOST_HOLDERS: usize = 4000;
const MOST_BARS: usize = 30_000;
/// The most classes that the search knows of although no frame has them.
const MOST_CLASSES_LEFT_OUT: usize = 1000;

pub struct ReelPart {
    pub id: String,
    pub frames: usize,
    /// A sentence, if events that were asked for are left out.
    pub thinned: Option<String>,
    pub blobs: Vec<Blob>,
}

impl ReelPart {
    /// With as many whole cycles as fit in `room` bytes; `None` if not even one frame does. `members` has one for each cause.
    pub fn within(
        room: u64,
        subject: &Subject,
        members: &[Members],
        request: &Request,
        progress: &ProgressBar,
    ) -> Result<Option<ReelPart>> {
        let (reel, verdict) = (subject.reel, sentences::verdict(subject));
        let highlights = Highlight::all(subject, &verdict, members)?;
        let choice = Choice::new(reel, request.selection)?;
        let selected = choice.matching[0]..=choice.matching[choice.matching.len() - 1];
        let landmarks = Landmarks::new(reel, subject.report, selected);
        let cited: Vec<usize> = highlights.iter().map(|highlight| highlight.event).collect();
        let choose = |most: usize| choice.events(most, &cited, &landmarks.ranked());

        let trees = trees(subject, &verdict, (room / ROOM_PER_NODE).max(1) as usize)?;
        let Some(room) = room.checked_sub(trees.bytes()) else { return Ok(None) };
        let mut events = choose(request.selection.max_frames)?;
        let plan = PaintPlan::new(reel, events.clone(), &style(reel, request), progress)?;
        let mut remedy = "--max-frames";
        loop {
            let share = match PackedFrames::pack(&plan, &events, &highlights, room, progress)? {
                Err(TooLarge(share)) => share,
                Ok(packed) => {
                    let chosen = ChosenFrames {
                        subject,
                        plan: &plan,
                        palette: request.style.palette,
                        events: &events,
                        verdict: &verdict,
                        highlights: &highlights,
                        landmarks: &landmarks,
                    };
                    let mut part = chosen.finish(packed, choice.narrowed(), choice.thinned(&events, remedy))?;
                    if part.bytes() <= room {
                        part.blobs.push(trees);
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

/// The holder trees and the flame graphs, with at most so many nodes each.
fn trees(subject: &Subject, verdict: &[Sentence], nodes: usize) -> Result<Blob> {
    let trees = json!({
        "holders": holders::trees(subject, verdict, nodes.min(MOST_HOLDERS))?,
        "flame": flame::trees(subject.reel, subject.report, nodes.min(MOST_BARS))?,
    });
    Ok(Blob::new(&format!("{}/trees", subject.reel.id), &serde_json::to_vec(&trees)?))
}

/// A reel with its frames chosen.
struct ChosenFrames<'a> {
    subject: &'a Subject<'a>,
    plan: &'a PaintPlan<'a>,
    palette: Palette,
    events: &'a [usize],
    verdict: &'a [Sentence],
    highlights: &'a [Highlight<'a>],
    landmarks: &'a Landmarks,
}

impl ChosenFrames<'_> {
    fn finish(&self, packed: PackedFrames, narrowed: Option<String>, thinned: Option<String>) -> Result<ReelPart> {
        let ChosenFrames { subject, plan, palette, events, highlights, landmarks, .. } = *self;
        let (reel, layout) = (plan.reel, &plan.layout);
        let (words, looks) = packed.looks.encode(reel, plan.schemes.len());
        let frame = |(frame, &event): (usize, &usize)| {
            let (moment, caption) = (reel.moments[event], caption(plan, event));
            let read = plan.survey.latest_read(event).map(|read| {
                let moment = reel.moments[read.event];
                json!({ "event": read.event, "name": event_name(moment.cycle, moment.kind) })
            });
            json!({
                "event": event,
                "cycle": moment.cycle,
                "kind": moment.kind.name(),
                "name": event_name(moment.cycle, moment.kind),
                "headline": caption.headline.split_whitespace().collect::<Vec<_>>().join(" "),
                "meaning": caption.meaning,
                "figures": caption.figures,
                "marker": printable(&caption.marker),
                "read": read,
                "looks": packed.looks_so_far[frame],
                "cost": packed.costs[frame],
            })
        };
        let damage = reel.damage.iter().map(|damage| format!("Part of the reel is lost: {damage}."));
        let notices = reel.notices.iter().map(|notice| format!("Note: {}.", notice.text));
        let deleted = (reel.deleted_segments > 0).then(|| "The start of the reel was deleted to save room.".into());
        let notes = narrowed.into_iter().chain(thinned.clone()).chain(deleted).chain(damage).chain(notices);
        let verdict = self.verdict.iter().enumerate().map(|(number, sentence)| {
            let light = highlights.iter().find(|highlight| highlight.sentence == Some(number)).map(Highlight::name);
            sentences::to_json(subject, sentence, light.as_deref())
        });
        let holds_all = events.len() == reel.moments.len();
        let held: FxHashSet<_> = packed.looks.classes(reel).collect();
        let left_out = subject.report.classes.iter().filter(|class| !holds_all && !held.contains(&class.id));
        let sheet = json!({
            "title": printable(&reel.header.command),
            "subtitle": printable(&subtitle(reel)),
            "notes": notes.take(12).map(|note| printable(&note).into_owned()).collect::<Vec<_>>(),
            "verdict": verdict.collect::<Vec<_>>(),
            "highlights": highlights.iter().map(|highlight| highlight.to_json(reel)).collect::<Vec<_>>(),
            "litSets": Vec::from_iter(&packed.looks.lit_sets),
            "cycles": { "first": reel.moments[0].cycle, "last": reel.last().cycle },
            "holdsAll": holds_all,
            "classesLeftOut": left_out.take(MOST_CLASSES_LEFT_OUT).map(|it| printable(&it.name)).collect::<Vec<_>>(),
            "width": layout.width,
            "height": layout.height,
            "tileWidth": layout.tile_width,
            "stretches": memory::stretches(&plan.memory_layout),
            "pickers": plan.schemes.iter().map(|scheme| picker(plan, scheme)).collect::<Vec<_>>(),
            "frames": events.iter().enumerate().map(frame).collect::<Vec<_>>(),
            "pages": packed.pages,
            "looks": packed.looks.count(),
            "words": words,
            "timeline": Timeline { plan, report: subject.report, landmarks, palette, frames: events }.to_json(),
        });
        let mut blobs = packed.blobs;
        blobs.push(Blob::new(&format!("{}/sheet", reel.id), &serde_json::to_vec(&sheet)?));
        blobs.push(Blob::new(&format!("{}/looks", reel.id), &looks));
        Ok(ReelPart { id: reel.id.clone(), frames: events.len(), thinned, blobs })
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
