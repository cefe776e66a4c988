//! When each object was born, on a ramp from the reel's first cycle to its last.

use anyhow::Result;

use super::{Legend, Paints, Picker, PickerInput, Rule, Tint};
use crate::replay::{Birth, Set};

pub const PICKER: Picker = Picker {
    name: "birth",
    about: "the cycle in which each object was born",
    needs: &[],
    paints: Paints::Objects(prepare),
};

const MAX_STEPS: u64 = 16;

fn prepare<'a>(input: &PickerInput<'_, 'a>, legend: &mut Legend) -> Result<Rule<'a>> {
    let reels = || input.compared.iter().map(|surveyed| surveyed.reel);
    let first = reels().map(|reel| reel.moments[0].cycle + u64::from(reel.is_import())).min().unwrap_or(0);
    let last = reels().map(|reel| reel.last().cycle).max().unwrap_or(0).max(first);
    let noun = if reels().all(|reel| reel.is_import()) { "dump" } else { "cycle" };
    let stride = (last - first + 1).div_ceil(MAX_STEPS);
    let steps = (last - first + 1).div_ceil(stride);

    let before = input.add(legend, "before the reel", Tint::DIM);
    for step in 0..steps {
        let (from, to) = (first + step * stride, last.min(first + (step + 1) * stride - 1));
        let name = if from == to { format!("{noun} {from}") } else { format!("{noun}s {from}-{to}") };
        legend.add(name, input.palette.ramp(step as f32 / (steps - 1).max(1) as f32));
    }
    let unknown = input.add(legend, "unknown", Tint::UNKNOWN);

    Ok(Box::new(move |_, page, inks| {
        for slot in page.slots_in(Set::Objects) {
            inks[slot.index] = match slot.birth() {
                Birth::Before => before,
                Birth::Cycle(cycle) => before + 1 + (cycle.saturating_sub(first as u32) / stride as u32) as u8,
                Birth::Unknown => unknown,
            };
        }
    }))
}
