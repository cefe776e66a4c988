//! The generations. The classic colours and the order of the entries are gc_tracer's.

use anyhow::Result;

use super::{Legend, Paints, Picker, PickerInput, Rule, SurveyedReel, Tint, paint_set};
use crate::replay::Set;

pub const PICKER: Picker =
    Picker { name: "age", about: "each object's generation", needs: &[], paints: Paints::Objects(prepare) };

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let infant = input.add(legend, "infant", Tint(0x1f77b4, 0x0072b2));
    let young = input.add(legend, "young", Tint(0xff7f0e, 0xf0e442));
    let old = input.add(legend, "old", Tint(0x2ca02c, 0x99ddcc));
    let shady = input.add(legend, "shady", Tint(0xd62728, 0xd55e00));
    let has_unknown =
        |surveyed: &SurveyedReel| surveyed.events.iter().any(|&event| surveyed.survey.slot_counts[event].ageless > 0);
    let unknown =
        if input.compared.iter().any(has_unknown) { input.add(legend, "unknown", Tint::MUTED) } else { infant };

    // The sets overlap, and a later one is painted over an earlier one.
    let layers = [
        (Set::Objects, infant),
        (Set::Ageless, unknown),
        (Set::Survivors, young),
        (Set::Old, old),
        (Set::Shady, shady),
    ];
    Ok(Box::new(move |_, page, inks| layers.into_iter().for_each(|(set, ink)| paint_set(inks, page, set, ink))))
}
