//! The lines that allocated the most objects.

use anyhow::{Result, ensure};

use super::{Legend, Need, Paints, Picker, PickerInput, Rule, Tint, most_frequent};
use crate::replay::{Reel, Set, SiteId};

pub const PICKER: Picker = Picker {
    name: "site",
    about: "the line that allocated each object",
    needs: &[Need::Sites],
    paints: Paints::Objects(prepare),
};

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let reel = input.reel;
    let remedy = if reel.is_import() {
        "dump the heap under ObjectSpace.trace_object_allocations, or use `heapreel record --sites`"
    } else {
        "record the program with `heapreel record --sites`"
    };
    ensure!(PICKER.suits(reel), "reel {} has no allocation sites for the site picker; {remedy}", reel.id);

    let counts =
        input.compared.iter().flat_map(|surveyed| lines(surveyed.reel).zip(surveyed.survey.sites.iter().copied()));
    let mut named = Vec::new();
    for (rank, (file, line)) in most_frequent(counts).into_iter().enumerate() {
        named.push(((file, line), legend.add(format!("{file}:{line}"), input.palette.series(rank))));
    }
    let (other, unknown) = (input.add(legend, "other", Tint::MUTED), input.add(legend, "unknown", Tint::DIM));

    let ink_of = |line| named.iter().find(|(named, _)| *named == line).map_or(other, |&(_, ink)| ink);
    let by_site: Vec<u8> = lines(reel).map(ink_of).collect();
    Ok(Box::new(move |_, page, inks| {
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = slot.site().map_or(unknown, |site| by_site[site.0 as usize]);
        }
    }))
}

/// The file and line of each stack, by [`SiteId`].
fn lines(reel: &Reel) -> impl Iterator<Item = (&str, u32)> {
    let frames = (0..reel.sites.stacks.len() as u32).map(|site| reel.sites.frame(reel.sites.top(SiteId(site))));
    frames.map(|frame| (frame.file.as_str(), frame.line))
}
