//! The sentences that say what an import could not read or cannot know.

use super::dump::{BadRecords, Dump, UNNAMED_TYPE};
use super::identity::Pairing;
use super::input::Input;
use super::layout::Geometry;
use crate::reel::text::{counted, grouped};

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
            "dump {number} repeats {repeated}, and the last record of each counts; keep each dump in its own file"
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

pub fn of_pairing(pairing: &Pairing, number: u64) -> Vec<String> {
    let (before, mut doubts) = (number - 1, Vec::new());
    if pairing.backwards {
        doubts.push(format!(
            "dump {number} has no object as young as the youngest of dump {before}, so births are uncertain; check that the files are in the order they were taken"
        ));
    }
    if pairing.unrelated {
        doubts.push(format!(
            "dumps {before} and {number} have almost no object in common, so births and leaks are uncertain; take all dumps from one process, or import each alone and use `heapreel diff`"
        ));
    } else if pairing.after_partial {
        doubts.push(format!("dump {before} lacks objects, so it is uncertain which were born before dump {number}"));
    }
    if pairing.compacted {
        doubts.push(format!(
            "the heap was compacted between dumps {before} and {number}; {} followed to another slot, and which is which is uncertain among those that look alike",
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
