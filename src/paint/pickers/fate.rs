//! What will become of each object, by hindsight.

use anyhow::Result;

use super::{Brief, Legend, Need, Picker, Rule, Tint};
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Fate, Set};

pub const PICKER: Picker =
    Picker { name: "fate", about: "what will become of each object", needs: &[Need::Fates], prepare };

fn prepare<'a>(brief: &Brief<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let dies_young = brief.add(legend, "dies young", Tint(0x1d5a8c, 0x0072b2));
    let dies_old = brief.add(legend, "promoted, then dies", Tint(0xf0475a, 0xd55e00));
    let lives = brief.add(legend, "lives to the end", Tint(0xffe14d, 0xf0e442));
    let before = brief.add(legend, "before the reel", Tint::DIM);
    let unknown = brief.add(legend, "unknown", Tint::MUTED);

    // What is born after the last marking is never put to the test, and most of it is dead already.
    let last_marking = brief.reel.moments.iter().rposition(|moment| moment.kind == EventKind::EndMark);
    let is_import = brief.reel.is_import();
    Ok(Box::new(move |heap, page, inks| {
        let untested = !is_import && Some(heap.index) > last_marking;
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = match slot.fate() {
                _ if slot.birth() == Birth::Before => before,
                Fate::DiesYoung(_) => dies_young,
                Fate::DiesOld(_) => dies_old,
                Fate::Lives if untested && !slot.is(Set::Survivors) => unknown,
                Fate::Lives => lives,
                Fate::Unknown => unknown,
            };
        }
    }))
}
