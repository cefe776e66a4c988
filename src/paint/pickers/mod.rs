//! The rules that give each slot a legend entry. A picker is a file here and a line in [`PICKERS`].

mod age;
mod birth;
mod change;
mod class;
mod fate;
mod site;
mod types;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

pub use self::class::MAX_CLASSES;
use super::colours::{Palette, Tint};
use super::survey::{Need, is_partial_dump};
use super::{Legend, Survey};
use crate::reel::wire::pages::MAX_SLOTS;
use crate::replay::{Heap, Page, Reel, Set};

pub static PICKERS: [Picker; 7] =
    [age::PICKER, types::PICKER, class::PICKER, change::PICKER, birth::PICKER, fate::PICKER, site::PICKER];

#[derive(Debug)]
pub struct Picker {
    pub name: &'static str,
    /// What its colours tell, in a few words.
    pub about: &'static str,
    pub needs: &'static [Need],
    /// Adds the picker's entries after `empty slot`, and gives its rule.
    prepare: for<'a> fn(&PickerInput<'_, 'a>, &mut Legend) -> Result<Rule<'a>>,
}

/// A reel that is about to be painted.
#[derive(Clone, Copy)]
pub struct SurveyedReel<'b, 'a> {
    pub reel: &'a Reel,
    pub survey: &'b Survey,
    /// The indices of the events that will be painted.
    pub events: &'b [usize],
}

/// What a picker is given to make its legend and its rule.
pub struct PickerInput<'b, 'a> {
    /// The reel that the rule is for.
    pub reel: &'a Reel,
    /// That reel and any that are shown beside it. The legend must depend on this list and not on `reel`,
    /// so that all of them get the same legend.
    pub compared: &'b [SurveyedReel<'b, 'a>],
    pub palette: Palette,
    /// The classes that the user named.
    pub classes: &'b [String],
    /// Whether dead objects have an entry of their own.
    pub garbage: bool,
}

impl PickerInput<'_, '_> {
    fn add(&self, legend: &mut Legend, name: &str, tint: Tint) -> u8 {
        legend.add(name, self.palette.of(tint))
    }
}

/// A palette index for each slot of a page. What lies beyond the page's slots means nothing.
type Inks = [u8; MAX_SLOTS];

/// Paints a page's objects over inks that are all [`EMPTY`]. It is asked again only when the page changes.
type Rule<'a> = Box<dyn Fn(&Heap, &Page, &mut Inks) + Send + Sync + 'a>;

/// The index of `empty slot` in every legend.
const EMPTY: u8 = 1;

/// A picker made ready for one reel.
pub struct Scheme<'a> {
    pub picker: &'static Picker,
    pub legend: Legend,
    rule: Rule<'a>,
    garbage: Option<u8>,
    /// For the slots that a partial dump does not list.
    unlisted: u8,
}

impl Picker {
    pub fn named(name: &str) -> Option<&'static Picker> {
        PICKERS.iter().find(|picker| picker.name == name)
    }

    /// Whether the reel holds what the picker needs.
    pub fn suits(&self, reel: &Reel) -> bool {
        !self.needs.contains(&Need::Sites) || reel.header.site_rate > 0 || reel.has_sites()
    }

    pub fn scheme<'a>(&'static self, input: &PickerInput<'_, 'a>) -> Result<Scheme<'a>> {
        let mut legend = Legend::default();
        input.add(&mut legend, "empty slot", Tint::EMPTY);
        let rule = (self.prepare)(input, &mut legend)?;
        let unlisted = match legend.entries.iter().position(|entry| entry.name == "unknown") {
            Some(entry) => entry as u8 + 1,
            None if input.compared.iter().all(|surveyed| surveyed.survey.partial_dumps.is_empty()) => EMPTY,
            None => input.add(&mut legend, "unknown", Tint::UNKNOWN),
        };
        let garbage = input.garbage.then(|| input.add(&mut legend, "garbage", Tint::GARBAGE));
        Ok(Scheme { picker: self, legend, rule, garbage, unlisted })
    }
}

impl Scheme<'_> {
    pub(super) fn paint(&self, heap: &Heap, page: &Page, inks: &mut Inks) {
        inks[..page.shape.slots as usize].fill(EMPTY);
        // Zombies are painted before the rule runs, so that the type picker can paint its own colour over them.
        paint_set(inks, page, Set::Zombie, self.garbage.unwrap_or(EMPTY));
        (self.rule)(heap, page, inks);
        if let Some(garbage) = self.garbage {
            paint_set(inks, page, Set::Garbage, garbage);
        }
        if is_partial_dump(heap) {
            let unlisted = (0..page.shape.slots as usize).filter(|&slot| !page.slot(slot).is(Set::Objects));
            unlisted.for_each(|slot| inks[slot] = self.unlisted);
        }
    }
}

/// Paints the slots of a set, eight at a time.
fn paint_set(inks: &mut Inks, page: &Page, set: Set, ink: u8) {
    const BYTES: u64 = u64::from_le_bytes([1; 8]);
    for (inks, &word) in inks.as_chunks_mut::<64>().0.iter_mut().zip(page.set(set)).filter(|(_, word)| **word != 0) {
        for (eight, bits) in inks.as_chunks_mut::<8>().0.iter_mut().zip(word.to_le_bytes()) {
            // Byte n keeps bit n of a copy of `bits`, and adding 0x7f carries that to the byte's top.
            let spread = ((u64::from(bits) * BYTES) & 0x8040_2010_0804_0201) + 0x7f * BYTES;
            let mask = (spread >> 7 & BYTES) * 0xff;
            *eight = (u64::from_le_bytes(*eight) & !mask | (u64::from(ink) * BYTES) & mask).to_le_bytes();
        }
    }
}

/// How many classes or sites get a colour of their own.
const TOP: usize = 12;

/// The [`TOP`] keys with the largest sums, largest first.
fn most_frequent<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> Vec<K> {
    let mut sums = BTreeMap::new();
    for (key, count) in counts.filter(|&(_, count)| count > 0) {
        *sums.entry(key).or_insert(0) += count;
    }
    let mut ranked: Vec<(K, u64)> = sums.into_iter().collect();
    ranked.sort_by_key(|&(_, sum)| Reverse(sum));
    ranked.into_iter().take(TOP).map(|(key, _)| key).collect()
}
