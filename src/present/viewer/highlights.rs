//! What a Show button lights. The page and its address call that a "light".

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::timeline::{STACK, named_event};
use crate::analysis::causes::{Cause, Kind, Manner, Members, Shown};
use crate::analysis::leaks::{Basis, Leak};
use crate::analysis::ledger::{LedgerRead, Part};
use crate::present::ledger;
use crate::present::members::{caveat, label, why_not_shown};
use crate::present::verdict::{Finding, Sentence, Subject};
use crate::reel::text::printable;
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Fate, Reel, Set, Slot};

pub struct Highlight<'a> {
    /// The number of its sentence in the verdict; `None` for that of the button "Nearly empty pages".
    pub sentence: Option<usize>,
    /// The event that shows it best.
    pub event: usize,
    pub target: Target<'a>,
    label: String,
    /// Where what is lit is not just what the verdict counts.
    note: Option<String>,
    /// The part of the ledger that it lies in, unless it is objects.
    part: Option<Part>,
}

pub enum Target<'a> {
    /// The objects of a cause.
    Objects(&'a Members),
    /// Those that grew and were freed at the end.
    Released(&'a Leak),
    /// The numbers of the objects that a compaction moved.
    Moved(FxHashSet<u64>),
    /// The heap's pages that are nearly empty at the event.
    Pages,
    /// The resident pages of a cause.
    Memory(&'a Members),
    /// Nothing but its part of the ledger.
    Ledger,
}

impl<'a> Highlight<'a> {
    /// Those of the verdict in its order, and then the nearly empty pages. `members` has one for each cause.
    pub fn all(subject: &Subject<'a>, verdict: &[Sentence], members: &'a [Members]) -> Result<Vec<Highlight<'a>>> {
        let (reel, report, mut all) = (subject.reel, subject.report, Vec::new());
        for (number, sentence) in verdict.iter().enumerate() {
            let highlight = match (sentence.cause, sentence.about) {
                (Some(index), _) => Highlight::of_cause(subject, &report.causes[index], &members[index]),
                (_, Finding::Released(index)) => Highlight::of_released(reel, &report.leaks.released[index]),
                (_, Finding::Compaction(index)) => {
                    let cycle = report.fragmentation.as_ref().map(|found| found.compactions[index].cycle);
                    let event = cycle.and_then(|cycle| event_of(reel, cycle, &[EventKind::EndSweep]));
                    event.map(|event| Highlight::of_compaction(reel, event)).transpose()?
                }
                _ => None,
            };
            all.extend(highlight.map(|highlight| Highlight { sentence: Some(number), ..highlight }));
        }
        let counted = report.fragmentation.as_ref().map(|found| found.moment);
        let event_where = |is: fn(&Target) -> bool| all.iter().find(|it| is(&it.target)).map(|it| it.event);
        // A compaction that the verdict tells of has done away with the pages that are worth seeing.
        let before_compaction = event_where(|it| matches!(it, Target::Moved(_))).and_then(|compacted| {
            let cycle = reel.moments[compacted].cycle;
            event_of(reel, cycle.checked_sub(1)?, &[EventKind::EndSweep]).or(event_of(
                reel,
                cycle,
                &[EventKind::EndMark],
            ))
        });
        let event = event_where(|it| matches!(it, Target::Pages)).or(before_compaction).or(counted);
        all.extend(event.map(|event| Highlight::of_pages(reel, event)));
        Ok(all)
    }

    fn new(event: usize, target: Target<'a>, label: String) -> Highlight<'a> {
        Highlight { sentence: None, event, target, label, note: None, part: None }
    }

    fn of_cause(subject: &Subject, cause: &Cause, members: &'a Members) -> Option<Highlight<'a>> {
        let lit = |target| Highlight {
            note: caveat(cause, members),
            ..Highlight::new(members.event, target, label(cause, members))
        };
        let reads = subject.report.memory.as_ref().and_then(|memory| memory.reads.ledgers.as_deref());
        let part = reads.and_then(<[_]>::last).map(|read| match (cause.kind, cause.manner) {
            (_, manner) if manner == Manner::Mapped || !read.knows_malloc() => Part::Other,
            (Kind::Allocator, _) => Part::MallocFree,
            _ => Part::MallocUsed,
        });
        Some(match members.shown {
            Shown::Objects => lit(Target::Objects(members)),
            Shown::Pages => Highlight::of_pages(subject.reel, members.event),
            Shown::Memory => Highlight { part, ..lit(Target::Memory(members)) },
            Shown::Nothing => Highlight::of_part(subject.reel, cause, part?, reads?)?,
        })
    }

    /// At the read with the most in that part. A peak may have come and gone between two reads.
    fn of_part(reel: &Reel, cause: &Cause, part: Part, reads: &[LedgerRead]) -> Option<Highlight<'a>> {
        let read = reads.iter().max_by_key(|read| read.parts[part])?;
        (read.parts[part]? >= cause.bytes).then(|| Highlight {
            part: Some(part),
            note: Some(format!("Only its part of the timeline is lit: {}.", why_not_shown(reel))),
            ..Highlight::new(read.moment, Target::Ledger, format!("all of {}", ledger::label(part)))
        })
    }

    /// Objects that swell cannot be told from the others of their class.
    fn of_released(reel: &Reel, leak: &'a Leak) -> Option<Highlight<'a>> {
        let event = event_of(reel, leak.last_cycle, &[EventKind::EndMark, EventKind::Dump])?;
        let label = format!("{} kept until {}", leak.head.class, cycle_at(reel, event));
        (leak.basis != Basis::Sizes).then(|| Highlight::new(event, Target::Released(leak), label))
    }

    fn of_pages(reel: &Reel, event: usize) -> Highlight<'a> {
        Highlight::new(event, Target::Pages, format!("nearly empty in {}", cycle_at(reel, event)))
    }

    /// Replays the reel up to the event, so that the objects are known in their old places too.
    fn of_compaction(reel: &Reel, event: usize) -> Result<Highlight<'a>> {
        let (mut player, mut moved) = (reel.play().numbered(), FxHashSet::default());
        while let Some(heap) = player.advance()? {
            if heap.index == event {
                moved.extend(heap.pages().flat_map(|page| page.slots_in(Set::Moved)).map(Slot::number));
                break;
            }
        }
        Ok(Highlight::new(event, Target::Moved(moved), format!("moved in {}", cycle_at(reel, event))))
    }

    pub fn lights_objects(&self) -> bool {
        matches!(self.target, Target::Objects(_) | Target::Released(_) | Target::Moved(_))
    }

    /// For a slot with an object, in a numbered replay with fates.
    #[inline]
    pub fn includes(&self, reel: &Reel, slot: Slot) -> bool {
        match &self.target {
            Target::Objects(members) => members.includes(slot),
            Target::Moved(numbers) => numbers.contains(&slot.number()),
            // Those of its class that were born while it grew, and were alive when it was counted.
            Target::Released(leak) => {
                let too_late = matches!(slot.birth(), Birth::Cycle(cycle) if u64::from(cycle) >= leak.last_cycle);
                let died =
                    matches!(slot.fate(), Fate::DiesYoung(at) | Fate::DiesOld(at) if u64::from(at) <= leak.last_cycle);
                reel.kinds.kind(slot.kind()).class == leak.head.id && leak.includes(slot.birth()) && !too_late && !died
            }
            Target::Pages | Target::Memory(_) | Target::Ledger => false,
        }
    }

    /// As the address has it.
    pub fn name(&self) -> String {
        self.sentence.map_or("pages".into(), |number| format!("finding:{number}"))
    }

    pub fn to_json(&self, reel: &Reel) -> Value {
        let pages = matches!(self.target, Target::Pages).then_some("pages");
        json!({
            "name": self.name(),
            "label": printable(&self.label),
            "note": printable(self.note.as_deref().unwrap_or_default()),
            "at": named_event(reel, self.event),
            "slots": pages.or(self.lights_objects().then_some("objects")),
            "memory": matches!(self.target, Target::Memory(_)),
            "part": STACK.iter().position(|&(part, _)| Some(part) == self.part),
        })
    }
}

fn event_of(reel: &Reel, cycle: u64, kinds: &[EventKind]) -> Option<usize> {
    reel.moments.iter().position(|moment| moment.cycle == cycle && kinds.contains(&moment.kind))
}

fn cycle_at(reel: &Reel, event: usize) -> String {
    format!("{} {}", if reel.is_import() { "dump" } else { "cycle" }, reel.moments[event].cycle)
}
