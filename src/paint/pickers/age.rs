//! The generations. The classic colours and the order of the entries are gc_tracer's.

use anyhow::Result;

use super::{Brief, Legend, Picker, Rule, Subject, Tint, stamp};
use crate::replay::Set;

pub const PICKER: Picker = Picker { name: "age", about: "each object's generation", needs: &[], prepare };

fn prepare<'a>(brief: &Brief<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let infant = brief.add(legend, "infant", Tint(0x1f77b4, 0x0072b2));
    let young = brief.add(legend, "young", Tint(0xff7f0e, 0xf0e442));
    let old = brief.add(legend, "old", Tint(0x2ca02c, 0x99ddcc));
    let shady = brief.add(legend, "shady", Tint(0xd62728, 0xd55e00));
    let has_unknown = |subject: &Subject| subject.events.iter().any(|&event| subject.survey.tallies[event].ageless > 0);
    let unknown =
        if brief.subjects.iter().any(has_unknown) { brief.add(legend, "unknown", Tint::MUTED) } else { infant };

    // Each covers those before it.
    let layers = [
        (Set::Objects, infant),
        (Set::Ageless, unknown),
        (Set::Survivors, young),
        (Set::Old, old),
        (Set::Shady, shady),
    ];
    Ok(Box::new(move |_, page, inks| layers.into_iter().for_each(|(set, ink)| stamp(inks, page, set, ink))))
}
