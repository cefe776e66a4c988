//! The types of `ObjectSpace.count_objects`. Each has the same colour in every reel.

use anyhow::Result;

use super::{EMPTY, Legend, Paints, Picker, PickerInput, Rule};
use crate::reel::wire::kinds::Type;

pub const PICKER: Picker =
    Picker { name: "type", about: "each object's type in the VM", needs: &[], paints: Paints::Objects(prepare) };

/// The commonest first, since the first colours are the most distinct.
const ORDER: [&str; 20] = [
    "STRING", "ARRAY", "OBJECT", "HASH", "DATA", "IMEMO", "CLASS", "STRUCT", "MATCH", "REGEXP", "SYMBOL", "ICLASS",
    "MODULE", "FLOAT", "BIGNUM", "RATIONAL", "COMPLEX", "FILE", "ZOMBIE", "MOVED",
];

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let mut present = [false; 32];
    for kind in input.compared.iter().flat_map(|surveyed| &surveyed.reel.kinds.kinds) {
        present[usize::from(kind.ty.0)] = true;
    }
    let others = (1..32).map(Type).filter(|ty| !ORDER.contains(&ty.name()));
    let mut by_type = [EMPTY; 32];
    for (rank, ty) in ORDER.into_iter().filter_map(Type::named).chain(others).enumerate() {
        if present[usize::from(ty.0)] {
            by_type[usize::from(ty.0)] = legend.add(ty.name(), input.palette.series(rank));
        }
    }
    let by_kind: Vec<u8> = input.reel.kinds.kinds.iter().map(|kind| by_type[usize::from(kind.ty.0)]).collect();
    Ok(Box::new(move |_, page, inks| {
        inks.iter_mut().zip(page.kinds()).for_each(|(ink, kind)| *ink = by_kind[kind.0 as usize]);
    }))
}
