//! What happened in each slot since the event before.

use anyhow::Result;

use super::{Brief, Legend, Picker, Rule, Tint, stamp};
use crate::replay::{Change, Set};

pub const PICKER: Picker =
    Picker { name: "change", about: "what happened since the event before", needs: &[], prepare };

fn prepare<'a>(brief: &Brief<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let born = brief.add(legend, "born", Tint(0x3d8fe8, 0x56b4e9));
    let freed = brief.add(legend, "freed", Tint(0xc23a4b, 0xd55e00));
    let promoted = brief.add(legend, "promoted", Tint(0x3fc56b, 0x009e73));
    let moved = brief.add(legend, "moved here", Tint(0xf5e050, 0xf0e442));
    let pinned = brief.add(legend, "pinned", Tint(0xff8ad0, 0xffffff));
    let unchanged = brief.add(legend, "unchanged", Tint::DIM);
    let unknown = brief.add(legend, "unknown", Tint::MUTED);
    Ok(Box::new(move |_, page, inks| {
        stamp(inks, page, Set::Freed, freed);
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
