//! The rules that give each slot, or each page of the process, a legend entry.
//! A picker is a file here and a line in [`PICKERS`].

mod age;
mod birth;
mod cause;
mod change;
mod class;
mod fate;
mod memory;
mod shared;
mod site;
mod types;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

pub use self::cause::{Membership, Spotlight};
pub use self::class::MAX_CLASSES;
use super::colours::{Palette, Tint};
use super::memory_layout::{MemoryLayout, Region};
use super::survey::{Need, is_partial_dump};
use super::{Legend, Survey, Unit};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::ledger::{PAGE_BYTES, PageUse};
use crate::reel::wire::pages::MAX_SLOTS;
use crate::replay::{Heap, Ledger, Page, Reel, Set};

pub static PICKERS: [Picker; 9] = [
    age::PICKER,
    types::PICKER,
    class::PICKER,
    change::PICKER,
    birth::PICKER,
    fate::PICKER,
    site::PICKER,
    shared::PICKER,
    memory::PICKER,
];

#[derive(Debug)]
pub struct Picker {
    pub name: &'static str,
    /// What its colours tell, in a few words.
    pub about: &'static str,
    pub needs: &'static [Need],
    paints: Paints,
}

/// What a picker colours, with the function that adds its legend entries and gives its rule.
#[derive(Debug)]
enum Paints {
    /// The legend also has `empty slot` before those entries, and `garbage` after them.
    Objects(PrepareSlots),
    /// Every slot, whatever it holds.
    Slots(PrepareSlots),
    /// Every resident page of the process.
    Memory(fn(&PickerInput, &mut Legend) -> Result<MemoryRule>),
}

type PrepareSlots = for<'a> fn(&PickerInput<'_, 'a>, &mut Legend) -> Result<Rule<'a>>;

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
    pub survey: &'b Survey,
    /// That reel and any that are shown beside it. The legend must depend on this list and not on `reel`,
    /// so that all of them get the same legend.
    pub compared: &'b [SurveyedReel<'b, 'a>],
    pub palette: Palette,
    /// The classes that the user named.
    pub classes: &'b [String],
    /// Whether dead objects have an entry of their own.
    pub garbage: bool,
    pub spotlight: Option<&'b Spotlight>,
}

impl PickerInput<'_, '_> {
    fn add(&self, legend: &mut Legend, name: &str, tint: Tint) -> u8 {
        legend.add(name, self.palette.of(tint))
    }
}

/// A palette index for each slot of a page. What lies beyond the page's slots means nothing.
type Inks = [u8; MAX_SLOTS];

/// Paints a page's objects over inks that are all [`EMPTY`]. It is asked again only when the page changes,
/// and at each read of the ledger if the picker needs that.
type Rule<'a> = Box<dyn Fn(&Heap, &Page, &mut Inks) + Send + Sync + 'a>;

/// Takes the heap at a read of the ledger, and gives the ink of a resident page by its address and its use.
type MemoryRule = Box<dyn Fn(&Heap) -> Box<dyn Fn(u64, PageUse) -> u8> + Send + Sync>;

/// The index of `empty slot` in every legend of objects.
const EMPTY: u8 = 1;

/// A picker made ready for one reel.
pub struct Scheme<'a> {
    pub picker: &'static Picker,
    pub legend: Legend,
    rules: Rules<'a>,
}

/// The rule of each kind of [`Paints`].
enum Rules<'a> {
    Objects {
        rule: Rule<'a>,
        garbage: Option<u8>,
        /// For the slots that a partial dump does not list.
        unlisted: u8,
    },
    Slots(Rule<'a>),
    Memory(MemoryRule),
}

impl Picker {
    pub fn named(name: &str) -> Option<&'static Picker> {
        PICKERS.iter().find(|picker| picker.name == name)
    }

    /// Whether the reel holds what the picker needs.
    pub fn suits(&self, reel: &Reel) -> bool {
        self.needs.iter().all(|need| match need {
            Need::Classes | Need::Fates | Need::Numbers => true,
            Need::Sites => reel.header.site_rate > 0 || reel.has_sites(),
            Need::Resident => reel.has(Tag::RESIDENT),
            Need::Sharing => reel.has(Tag::SHARING),
        })
    }

    /// Whether its colours come from the ledger, and so are true only of the events at which that was read.
    pub fn needs_reads(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::Resident | Need::Sharing))
    }

    /// Whether its frames show the whole process, and not the slots.
    pub fn paints_memory(&self) -> bool {
        matches!(self.paints, Paints::Memory(_))
    }

    pub fn unit(&self) -> Unit {
        if self.paints_memory() { Unit::Page } else { Unit::Slot }
    }

    pub fn scheme<'a>(&'static self, input: &PickerInput<'_, 'a>) -> Result<Scheme<'a>> {
        let mut legend = Legend::default();
        let rules = match self.paints {
            Paints::Objects(prepare) => object_rules(prepare, input, &mut legend)?,
            Paints::Slots(prepare) => Rules::Slots(prepare(input, &mut legend)?),
            Paints::Memory(prepare) => Rules::Memory(prepare(input, &mut legend)?),
        };
        Ok(Scheme { picker: self, legend, rules })
    }
}

fn object_rules<'a>(prepare: PrepareSlots, input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rules<'a>> {
    input.add(legend, "empty slot", Tint::EMPTY);
    let rule = prepare(input, legend)?;
    let unlisted = match legend.entries.iter().position(|entry| entry.name == "unknown") {
        Some(entry) => entry as u8 + 1,
        None if input.compared.iter().all(|surveyed| surveyed.survey.partial_dumps.is_empty()) => EMPTY,
        None => input.add(legend, "unknown", Tint::UNKNOWN),
    };
    let garbage = input.garbage.then(|| input.add(legend, "garbage", Tint::GARBAGE));
    Ok(Rules::Objects { rule, garbage, unlisted })
}

impl Scheme<'_> {
    /// Does nothing for a picker of the whole process.
    pub(super) fn paint(&self, heap: &Heap, page: &Page, inks: &mut Inks) {
        let (rule, garbage, unlisted) = match &self.rules {
            Rules::Objects { rule, garbage, unlisted } => (rule, *garbage, *unlisted),
            Rules::Slots(rule) => return rule(heap, page, inks),
            Rules::Memory(_) => return,
        };
        inks[..page.shape.slots as usize].fill(EMPTY);
        // Zombies are painted before the rule runs, so that the type picker can paint its own colour over them.
        paint_set(inks, page, Set::Zombie, garbage.unwrap_or(EMPTY));
        rule(heap, page, inks);
        if let Some(garbage) = garbage {
            paint_set(inks, page, Set::Garbage, garbage);
        }
        if is_partial_dump(heap) {
            let free = (0..page.shape.slots as usize).filter(|&slot| !page.slot(slot).is(Set::Objects));
            free.for_each(|slot| inks[slot] = unlisted);
        }
    }

    /// Paints a whole frame from a read and the heap at that read. Does nothing for a picker of slots.
    pub(super) fn paint_memory(&self, heap: &Heap, ledger: &Ledger, layout: &MemoryLayout, pixels: &mut [u8]) {
        let Rules::Memory(rule) = &self.rules else { return };
        let ink_of = rule(heap);
        pixels.fill(0);
        for (region, run) in Region::of_runs(ledger) {
            let addresses = (run.address..).step_by(PAGE_BYTES as usize);
            for (pixel, address) in pixels[layout.pixels(region, run)].iter_mut().zip(addresses) {
                *pixel = ink_of(address, run.used_for);
            }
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
