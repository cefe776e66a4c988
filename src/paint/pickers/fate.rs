//! What will become of each object. An earlier replay of the whole reel has found that out.

use anyhow::Result;

use super::{Legend, Need, Paints, Picker, PickerInput, Rule, Tint};
use crate::reel::wire::event::EventKind;
use crate::replay::{Birth, Fate, Set};

pub const PICKER: Picker = Picker {
    name: "fate",
    about: "what will become of each object",
    needs: &[Need::Fates],
    paints: Paints::Objects(prepare),
};

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let dies_young = input.add(legend, "dies young", Tint(0x1d5a8c, 0x0072b2));
    let dies_old = input.add(legend, "promoted, then dies", Tint(0xf0475a, 0xd55e00));
    let lives = input.add(legend, "lives to the end", Tint(0xffe14d, 0xf0e442));
    let before = input.add(legend, "before the reel", Tint::DIM);
    let unknown = input.add(legend, "unknown", Tint::MUTED);

    // No marking sees an object that was born after the last one. The table of fates says that it lives,
    // but most such objects are dead already, so they are painted as unknown.
    let last_marking = input.reel.moments.iter().rposition(|moment| moment.kind == EventKind::EndMark);
    let is_import = input.reel.is_import();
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
