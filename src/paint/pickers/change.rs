//! What happened in each slot since the event before.

use anyhow::Result;

use super::{Legend, Paints, Picker, PickerInput, Rule, Tint, paint_set};
use crate::replay::{Change, Set};

pub const PICKER: Picker = Picker {
    name: "change",
    about: "what happened since the event before",
    needs: &[],
    paints: Paints::Objects(prepare),
};

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let born = input.add(legend, "born", Tint(0x3d8fe8, 0x56b4e9));
    let freed = input.add(legend, "freed", Tint(0xc23a4b, 0xd55e00));
    let promoted = input.add(legend, "promoted", Tint(0x3fc56b, 0x009e73));
    let moved = input.add(legend, "moved here", Tint(0xf5e050, 0xf0e442));
    let pinned = input.add(legend, "pinned", Tint(0xff8ad0, 0xffffff));
    let unchanged = input.add(legend, "unchanged", Tint::DIM);
    let unknown = input.add(legend, "unknown", Tint::MUTED);
    Ok(Box::new(move |_, page, inks| {
        paint_set(inks, page, Set::Freed, freed);
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = match slot.change() {
                Change::Born => born,
                Change::Freed => freed,
                Change::Promoted => promoted,
                Change::Moved => moved,
                Change::Pinned => pinned,
                Change::Unchanged => unchanged,
                Change::Unknown => unknown,
            };
        }
    }))
}
