//! What a click on a sentence of the verdict shows.

use super::looks::{Death, Object, Occupant};
use crate::analysis::leaks::Leak;
use crate::present::verdict::{Finding, Subject};
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Reel};

pub struct Light<'a> {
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

impl<'a> Light<'a> {
    pub fn of(subject: &Subject<'a>, finding: Finding) -> Option<Light<'a>> {
        let (report, moments) = (subject.report, &subject.reel.moments);
        let find = |cycle, kinds: &[EventKind]| {
            moments.iter().position(|moment| moment.cycle == cycle && kinds.contains(&moment.kind))
        };
        let of_leak = |leak: &'a Leak| {
            let event = find(leak.last_cycle, &[EventKind::EndMark, EventKind::Dump])?;
            Some(Light { event, target: Target::Leak(leak) })
        };
        match finding {
            Finding::Leak(index) => of_leak(&report.leaks.found[index]),
            Finding::Released(index) => of_leak(&report.leaks.released[index]),
            Finding::Fragmentation => {
                Some(Light { event: report.fragmentation.as_ref()?.moment, target: Target::Pages })
            }
            Finding::Compaction(index) => {
                let cycle = report.fragmentation.as_ref()?.compactions[index].cycle;
                Some(Light { event: find(cycle, &[EventKind::EndSweep])?, target: Target::Moved })
            }
            _ => None,
        }
    }

    /// A leak's objects are those of its class that were born while it grew and were alive when it was counted.
    pub fn falls_on(&self, reel: &Reel, occupant: Occupant) -> bool {
        let (Target::Leak(leak), Occupant::Object(Object { kind, birth, death, .. })) = (&self.target, occupant) else {
            return false;
        };
        let too_late = matches!(birth, Birth::Cycle(cycle) if u64::from(cycle) >= leak.last_cycle);
        let died = matches!(death, Death::Cycle(cycle) if u64::from(cycle) <= leak.last_cycle);
        reel.kinds.kind(kind).class == leak.head.id && leak.includes(birth) && !too_late && !died
    }

    /// Names what is lit.
    pub fn label(&self, reel: &Reel) -> String {
        let noun = if reel.is_import() { "dump" } else { "cycle" };
        match self.target {
            Target::Leak(leak) => format!("{} kept until {noun} {}", leak.head.class, leak.last_cycle),
            Target::Pages => format!("pages nearly empty in {noun} {}", reel.moments[self.event].cycle),
            Target::Moved => "moved here".into(),
        }
    }
}

/// The word that stands before a sentence, and whether it is bad news.
pub fn tag(finding: Finding) -> (&'static str, bool) {
    match finding {
        Finding::Process(_) => ("Process", true),
        Finding::Leak(_) | Finding::MoreLeaks => ("Leak", true),
        Finding::NoLeak => ("No leak", false),
        Finding::LeaksUnjudged => ("Unjudged", false),
        Finding::Released(_) => ("Growth", true),
        Finding::Memory => ("Memory", true),
        Finding::Fragmentation => ("Fragmented", true),
        Finding::Compaction(_) => ("Compaction", false),
        Finding::Gc => ("GC", false),
    }
}
