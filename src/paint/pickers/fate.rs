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
    // An object that no dump shows as old may have been promoted before it died.
    let mut entry = |of_import: bool, name, tint| {
        let is_needed = input.compared.iter().any(|surveyed| surveyed.reel.is_import() == of_import);
        is_needed.then(|| input.add(legend, name, tint))
    };
    let young = entry(false, "dies young", Tint(0x1d5a8c, 0x0072b2));
    let ageless = entry(true, "dies, age unknown", Tint(0x7a5fb0, 0xcc79a7));
    let dies_old = input.add(legend, "promoted, then dies", Tint(0xf0475a, 0xd55e00));
    let lives = input.add(legend, "lives to the end", Tint(0xffe14d, 0xf0e442));
    let before = input.add(legend, "before the reel", Tint::DIM);
    let unknown = input.add(legend, "unknown", Tint::MUTED);

    // No marking sees an object that was born after the last one. The table of fates says that it lives,
    // but most such objects are dead already, so they are painted as unknown.
    let last_marking = input.reel.moments.iter().rposition(|moment| moment.kind == EventKind::EndMark);
    let is_import = input.reel.is_import();
    let never_seen_old = if is_import { ageless } else { young }.unwrap_or(unknown);
    // An object that such a dump does not list may be alive.
    let partial_dumps: Vec<u64> = input.survey.partial_dumps.iter().map(|&at| input.reel.moments[at].cycle).collect();
    Ok(Box::new(move |heap, page, inks| {
        let untested = !is_import && Some(heap.index) > last_marking;
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = match slot.fate() {
                _ if slot.birth() == Birth::Before => before,
                Fate::DiesYoung(dump) | Fate::DiesOld(dump) if partial_dumps.contains(&dump.into()) => unknown,
                Fate::DiesYoung(_) => never_seen_old,
                Fate::DiesOld(_) => dies_old,
                Fate::Lives if untested && !slot.is(Set::Survivors) => unknown,
                Fate::Lives => lives,
                Fate::Unknown => unknown,
            };
        }
    }))
}
