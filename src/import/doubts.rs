//! The sentences that say what an import could not read or cannot know.
//!
//! `replay::dumps` knows the reels of earlier versions by some words of theirs, so a sentence that leaves leaks to be
//! judged must not have those.

use super::cut;
use super::dump::{BadRecords, Dump, UNNAMED_TYPE};
use super::identity::{Pairing, Relation};
use super::input::Input;
use super::layout::Geometry;
use crate::reel::text::{counted, grouped};

/// A dump that repeats more slots than this is several. It rejects a line that a logger wrote twice.
const MOST_REPEATED_SLOTS: u64 = 100;

pub fn of_input(input: &Input, bad: BadRecords) -> Vec<String> {
    let mut doubts = Vec::new();
    if input.broken {
        doubts.push(format!("{} is a gzip file that is cut short or damaged; it was read up to there", input.name));
    }
    if bad.first != 0 {
        let (name, lines, first) = (&input.name, counted(bad.lost + bad.kept, "line"), bad.first);
        let kept = match bad.kept {
            0 => String::new(),
            kept => format!("; kept {} of which at least the address and type could be read", counted(kept, "object")),
        };
        doubts.push(format!("{name}: {lines} could not be read, the first at line {first}{kept}"));
    }
    doubts
}

pub fn of_dump(dump: &Dump, number: u64, geometry: &Geometry) -> Vec<String> {
    let mut doubts = Vec::new();
    if dump.cut {
        doubts.push(format!(
            "dump {number} is cut short, so objects are missing and the slots it does not list are unknown"
        ));
    } else if dump.is_selection() {
        doubts.push(format!("dump {number} lists only some objects, as with `since:`, so the other slots are unknown"));
    }
    if dump.repeated > 0 {
        let repeated = counted(dump.repeated, "slot");
        doubts.push(format!(
            "dump {number} repeats {repeated}, of which the last record counts; keep each dump in its own file"
        ));
    }
    if dump.forms.iter().any(|form| form.ty == UNNAMED_TYPE) {
        let objects =
            counted(dump.objects().filter(|(_, slot)| dump.form(slot).ty == UNNAMED_TYPE).count() as u64, "object");
        doubts.push(format!(
            "dump {number} has {objects} of a type that heapreel does not know, shown as {}",
            UNNAMED_TYPE.name()
        ));
    }
    if geometry.scale > 1 && number == 1 {
        doubts.push("the dump is from a 32-bit Ruby, so its page and slot sizes are shown doubled".into());
    }
    doubts
}

/// Why no leak can be judged with this dump among the dumps. `twin` is an earlier one that says the same.
pub fn unjudged_dump(dump: &Dump, number: u64, twin: Option<u64>) -> Option<String> {
    Some(match twin {
        _ if dump.cut => format!("dump {number} is cut short; take it again, and close its file before you copy it"),
        _ if cut::starts_late(dump) => {
            format!("dump {number} lacks its roots and other objects; import the whole file that Ruby wrote")
        }
        _ if dump.repeated > MOST_REPEATED_SLOTS => {
            format!("dump {number} is several dumps that run together; keep each in its own file")
        }
        Some(twin) => {
            format!(
                "dumps {twin} and {number} are the same; name each file once, and let the program work between dumps"
            )
        }
        None => return None,
    })
}

/// Why no leak can be judged with dump `number` after the one before it.
pub fn unjudged_pairing(pairing: &Pairing, number: u64) -> Option<String> {
    let both = format!("dumps {} and {number}", number - 1);
    let apart = "take all dumps from one process, or import each alone and use `heapreel diff`";
    let no_compaction = "take the dumps without `GC.compact` and `GC.auto_compact`";
    Some(match pairing.relation {
        Relation::Strangers => format!("{both} are of different processes; {apart}"),
        // A small compaction that left no pins looks the same.
        Relation::Siblings if pairing.untraced => format!(
            "{both} seem to be of different processes, such as two forked workers, or else the heap was compacted between them; take all dumps from one process, with allocations traced"
        ),
        Relation::Siblings => format!("{both} seem to be of different processes, such as two forked workers; {apart}"),
        Relation::Backwards => format!("{both} are out of order; name the files in the order they were taken"),
        Relation::InOrder if pairing.traces_lost => format!(
            "the heap was compacted between {both}, and before Ruby 3.4 nothing tells which objects moved where; {no_compaction}, or use `heapreel record`"
        ),
        Relation::InOrder if pairing.compacted && pairing.untraced => format!(
            "the heap was compacted between {both}, and without tracing nothing tells which objects moved where; call `ObjectSpace.trace_object_allocations_start` before the first dump, or {no_compaction}"
        ),
        Relation::InOrder => return None,
    })
}

/// For dumps that are not left unjudged.
pub fn of_pairing(pairing: &Pairing, number: u64) -> Vec<String> {
    let (before, mut doubts) = (number - 1, Vec::new());
    if pairing.after_partial {
        doubts.push(format!("dump {before} lacks objects, so it is uncertain which were born before dump {number}"));
    }
    if pairing.compacted {
        doubts.push(format!(
            "Ruby compacted the heap between dumps {before} and {number}; {} followed to another slot, and which is which is uncertain among those that look alike",
            counted(pairing.moved, "object") + if pairing.moved == 1 { " was" } else { " were" }
        ));
    }
    doubts
}

/// For all the dumps that were not traced, with the `doubtful` objects of them all.
pub fn of_no_tracing(doubtful: u64) -> String {
    let evidence = "objects were matched by address, class, age, contents and holder";
    let doubtful = if doubtful == 0 { String::new() } else { format!(", which disagree for {}", grouped(doubtful)) };
    format!(
        "without allocation tracing it is uncertain which objects are new: {evidence}{doubtful}; for a sure answer call `ObjectSpace.trace_object_allocations_start` before the first dump"
    )
}
