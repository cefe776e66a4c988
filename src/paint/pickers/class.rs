//! The most frequent classes, or those that the user names.

use anyhow::{Result, bail};

use super::{Legend, Need, Paints, Picker, PickerInput, Rule, SurveyedReel, Tint, most_frequent};
use crate::reel::wire::kinds::Role;
use crate::replay::Set;

pub const PICKER: Picker =
    Picker { name: "class", about: "each object's class", needs: &[Need::Classes], paints: Paints::Objects(prepare) };

/// The most that can be named, so that all pickers together fit the palette of one GIF.
pub const MAX_CLASSES: usize = 64;

/// Named classes start at the brightest colours: there may be only a few pixels of them.
const BRIGHTEST_FIRST: [usize; 4] = [3, 0, 4, 2];

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let mut named = Vec::new();
    if input.classes.is_empty() {
        for (rank, name) in most_frequent(input.compared.iter().flat_map(class_counts)).into_iter().enumerate() {
            named.push((name, legend.add(name, input.palette.series(rank))));
        }
    }
    let ranks = BRIGHTEST_FIRST.into_iter().chain((0..).filter(|rank| !BRIGHTEST_FIRST.contains(rank)));
    for (name, rank) in input.classes.iter().zip(ranks) {
        check_known(input, name)?;
        named.push((name, legend.add(name, input.palette.series(rank))));
    }
    let (internal, other) = (input.add(legend, "internal", Tint::DIM), input.add(legend, "other", Tint::MUTED));

    let kinds = &input.reel.kinds;
    let classes = kinds.kinds.iter().map(|kind| kinds.class(kind.class));
    let by_kind: Vec<u8> = classes
        .map(|class| match named.iter().find(|(name, _)| *name == class.name) {
            Some(&(_, ink)) => ink,
            None if class.role == Role::Internal => internal,
            None => other,
        })
        .collect();
    Ok(Box::new(move |_, page, inks| {
        page.slots_in(Set::Objects).for_each(|slot| inks[slot.index] = by_kind[slot.kind().0 as usize]);
    }))
}

/// The classes that Ruby code can see, each as often as it has kinds.
fn class_counts<'a>(surveyed: &SurveyedReel<'_, 'a>) -> impl Iterator<Item = (&'a str, u64)> {
    let kinds = &surveyed.reel.kinds;
    let classes = kinds.kinds.iter().map(|kind| kinds.class(kind.class)).zip(&surveyed.survey.kinds);
    classes.filter(|(class, _)| class.role == Role::Instance).map(|(class, &count)| (class.name.as_str(), count))
}

fn check_known(input: &PickerInput, name: &str) -> Result<()> {
    let mut known = input.compared.iter().flat_map(|surveyed| &surveyed.reel.kinds.classes).map(|class| &class.name);
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    let last_part = |name: &str| name.rsplit("::").next().map(str::to_lowercase);
    match known.find(|known| last_part(known) == last_part(name)) {
        Some(near) => bail!("no recorded object is of class {name}; did you mean --class {near}?"),
        None => bail!("no recorded object is of class {name}; `heapreel report --all` lists the classes"),
    }
}
