//! What a click on a sentence of the verdict highlights. The page and its address call that a "light".

use super::occupant::{Death, Object, Occupant};
use crate::analysis::leaks::{Basis, Leak};
use crate::present::causes;
use crate::present::verdict::{Finding, Subject};
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Reel};

pub struct Highlight<'a> {
    /// The event that shows the finding best.
    pub event: usize,
    pub target: Target<'a>,
}

pub enum Target<'a> {
    Leak(&'a Leak),
    /// The pages that are nearly empty at the event.
    Pages,
    /// The objects that a compaction moved.
    Moved,
}

impl<'a> Highlight<'a> {
    pub fn of(subject: &Subject<'a>, finding: Finding) -> Option<Highlight<'a>> {
        let (report, moments) = (subject.report, &subject.reel.moments);
        let find = |cycle, kinds: &[EventKind]| {
            moments.iter().position(|moment| moment.cycle == cycle && kinds.contains(&moment.kind))
        };
        let of_leak = |leak: &'a Leak| {
            // Objects that swell cannot be told from the others of their class.
            let event =
                find(leak.last_cycle, &[EventKind::EndMark, EventKind::Dump]).filter(|_| leak.basis != Basis::Sizes)?;
            Some(Highlight { event, target: Target::Leak(leak) })
        };
        match finding {
            Finding::Leak(index) => of_leak(&report.leaks.found[index]),
            Finding::Released(index) => of_leak(&report.leaks.released[index]),
            Finding::Fragmentation => {
                Some(Highlight { event: report.fragmentation.as_ref()?.moment, target: Target::Pages })
            }
            Finding::Compaction(index) => {
                let cycle = report.fragmentation.as_ref()?.compactions[index].cycle;
                Some(Highlight { event: find(cycle, &[EventKind::EndSweep])?, target: Target::Moved })
            }
            _ => None,
        }
    }

    /// A leak's objects are those of its class that were born while it grew and were alive when it was counted.
    pub fn includes(&self, reel: &Reel, occupant: Occupant) -> bool {
        let (Target::Leak(leak), Occupant::Object(Object { kind, birth, death, .. })) = (&self.target, occupant) else {
            return false;
        };
        let too_late = matches!(birth, Birth::Cycle(cycle) if u64::from(cycle) >= leak.last_cycle);
        let died = matches!(death, Death::Cycle(cycle) if u64::from(cycle) <= leak.last_cycle);
        reel.kinds.kind(kind).class == leak.head.id && leak.includes(birth) && !too_late && !died
    }

    /// Names what is highlighted.
    pub fn label(&self, reel: &Reel) -> String {
        let noun = if reel.is_import() { "dump" } else { "cycle" };
        match self.target {
            Target::Leak(leak) => format!("{} kept until {noun} {}", leak.head.class, leak.last_cycle),
            Target::Pages => format!("pages nearly empty in {noun} {}", reel.moments[self.event].cycle),
            Target::Moved => "moved here".into(),
        }
    }
}

/// What stands before a sentence of the verdict.
pub struct Tag {
    pub word: &'static str,
    /// The sentence is bad news.
    pub alarming: bool,
}

pub fn tag(subject: &Subject, finding: Finding) -> Tag {
    match finding {
        Finding::Growth => Tag { word: "RSS", alarming: false },
        Finding::Cause(index) => Tag { word: causes::title(&subject.report.causes[index]), alarming: true },
        Finding::Leak(index) if !subject.report.leaks.found[index].certain => Tag { word: "Growth", alarming: true },
        Finding::Process(_) => Tag { word: "Process", alarming: true },
        Finding::Leak(_) | Finding::MoreLeaks => Tag { word: "Leak", alarming: true },
        Finding::NoLeak => Tag { word: "No leak", alarming: false },
        Finding::LeaksUnjudged => Tag { word: "Unjudged", alarming: false },
        Finding::Released(_) => Tag { word: "Growth", alarming: true },
        Finding::Memory => Tag { word: "Memory", alarming: true },
        Finding::Fragmentation => Tag { word: "Fragmented", alarming: true },
        Finding::Compaction(_) => Tag { word: "Compaction", alarming: false },
        Finding::Gc => Tag { word: "GC", alarming: false },
    }
}
