//! Which slots a forked worker still shares with another process.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Legend, Need, Paints, Picker, PickerInput, Rule, Tint};

pub const PICKER: Picker = Picker {
    name: "shared",
    about: "whether each slot's 4 KiB is still shared",
    needs: &[Need::Sharing],
    paints: Paints::Slots(prepare),
};

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let shared = input.add(legend, "shared", Tint::SHARED);
    let private = input.add(legend, "private", Tint::PRIVATE);
    let unknown = input.add(legend, "unknown", Tint::MUTED);
    let newest_pages: FxHashMap<_, _> = input.survey.reads.iter().map(|read| (read.event, read.newest_page)).collect();
    Ok(Box::new(move |heap, page, inks| {
        // A heap page that came after the read may lie where another one was then.
        let ledger = heap.ledger.as_ref().filter(|ledger| Some(page.id) <= newest_pages[&ledger.index]);
        for (slot, ink) in inks[..page.shape.slots as usize].iter_mut().enumerate() {
            *ink = match ledger.and_then(|ledger| ledger.is_shared(page.shape.address_of(slot))) {
                Some(true) => shared,
                Some(false) => private,
                None => unknown,
            };
        }
    }))
}
