//! The members of one cause, bright on a dark heap. `gif --cause` brings it in, so it is not among [`super::PICKERS`].

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{EMPTY, Legend, MemoryRule, Need, Paints, Picker, PickerInput, Rule, Tint};
use crate::reel::wire::ledger::PageUse;
use crate::replay::{PageId, Set, Slot};

/// Tells what belongs to a cause.
pub trait Membership: Debug + Send + Sync {
    fn has_object(&self, slot: Slot) -> bool;
    fn has_page(&self, page: PageId) -> bool;
    fn has_memory(&self, address: u64, used_for: PageUse) -> bool;
}

/// A cause's members, and the legend's names for them. What has no name is not lit.
#[derive(Debug, Clone)]
pub struct Spotlight {
    pub members: Arc<dyn Membership>,
    /// Its objects of this class have an entry of their own.
    pub class: Option<String>,
    pub other_objects: Option<String>,
    /// For the slots without a live object in its pages.
    pub pages: Option<String>,
    pub memory: Option<String>,
}

static OF_SLOTS: Picker = Picker { name: "", about: "", needs: &[Need::Numbers], paints: Paints::Objects(prepare) };
static OF_MEMORY: Picker =
    Picker { name: "", about: "", needs: &[Need::Resident], paints: Paints::Memory(prepare_memory) };

const BRIGHTEST: Tint = Tint(0xfff04d, 0xf0e442);
const BRIGHT: Tint = Tint(0xff7a3d, 0x56b4e9);
const WASTED: Tint = Tint(0xb0402f, 0x0072b2);
const DARK_GARBAGE: Tint = Tint(0x2b1a30, 0x201a3d);

impl Spotlight {
    pub fn picker(&self) -> &'static Picker {
        if self.memory.is_some() { &OF_MEMORY } else { &OF_SLOTS }
    }

    /// The indices that its objects have in a frame, the most telling last.
    pub fn object_inks(&self) -> Vec<u8> {
        let entries = self.class.iter().chain(&self.other_objects).count() as u8;
        (EMPTY + 1..=EMPTY + entries).rev().collect()
    }
}

fn spotlight<'a>(input: &PickerInput<'a, '_>) -> Result<&'a Spotlight> {
    input.spotlight.context("no cause was named")
}

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let Spotlight { members, class, other_objects, pages, .. } = spotlight(input)?.clone();
    let of_class = class.as_ref().map(|class| input.add(legend, class, BRIGHTEST));
    let of_others =
        other_objects.map(|name| input.add(legend, &name, if class.is_some() { BRIGHT } else { BRIGHTEST }));
    let wasted = pages.map(|name| input.add(legend, &name, WASTED));
    let (other, garbage) = (input.add(legend, "other objects", Tint::DIM), input.add(legend, "garbage", DARK_GARBAGE));

    let kinds = &input.reel.kinds;
    let is_named = |id| class.as_ref() == Some(&kinds.class(id).name);
    let by_kind: Vec<u8> = kinds
        .kinds
        .iter()
        .map(|kind| of_class.filter(|_| is_named(kind.class)).or(of_others).unwrap_or(other))
        .collect();
    Ok(Box::new(move |_, page, inks| {
        let wasted = wasted.filter(|_| members.has_page(page.id));
        wasted.into_iter().for_each(|ink| inks[..page.shape.slots as usize].fill(ink));
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = match slot.is(Set::Garbage) {
                _ if members.has_object(slot) => by_kind[slot.kind().0 as usize],
                true => wasted.unwrap_or(garbage),
                false => other,
            };
        }
    }))
}

fn prepare_memory(input: &PickerInput, legend: &mut Legend) -> Result<MemoryRule> {
    let Spotlight { members, memory, .. } = spotlight(input)?.clone();
    let lit = input.add(legend, &memory.unwrap_or_default(), BRIGHTEST);
    let other = input.add(legend, "other resident memory", Tint::DIM);
    Ok(Box::new(move |_| {
        let members = members.clone();
        Box::new(move |address, used_for| if members.has_memory(address, used_for) { lit } else { other })
    }))
}
