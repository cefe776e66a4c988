//! Judges whether an object keeps growing itself, by its sizes over time. A buffer grows in ever larger steps, each by
//! a half or by its whole size, so it cannot be asked to grow steadily.

use super::history::Growth;
use crate::analysis::leaks::growth::Count;

/// The most by which a full buffer grows, with some slack: that of an Array, and any other.
pub const ARRAY_GROWTH: f64 = 1.6;
pub const BUFFER_GROWTH: f64 = 2.1;
/// A step adds this share of the size before it. It rejects the odd byte.
const STEP: f64 = 0.05;
/// It takes this many steps. It rejects a buffer that once had to hold something large, `▁▁▁█████`.
const LEAST_STEPS: usize = 2;
/// It never loses this share of its size. It rejects a buffer that is filled and flushed, `▁▄█▁▄█▁▄`.
const SHRINKING: f64 = 0.1;
/// Growth is certain only if it began by this share of the run.
const CERTAIN_FROM: f64 = 0.5;

/// `sizes` end with the present one. `factor` is the most by which the buffer grows in one step; had it kept
/// growing, it would have taken one since the run was shorter by that factor. That rejects a table that is full,
/// `▁▄██████`.
pub fn judge(sizes: &[Count], factor: f64) -> Option<Growth> {
    let sizes = &sizes[sizes.iter().position(|size| size.value > 0.0)?..];
    let (first, now) = (sizes[0], sizes[sizes.len() - 1]);
    let steps: Vec<&[Count]> = sizes.windows(2).filter(|pair| pair[1].value > (1.0 + STEP) * pair[0].value).collect();
    let shrinks = sizes.windows(2).any(|pair| pair[1].value < (1.0 - SHRINKING) * pair[0].value);
    if steps.len() < LEAST_STEPS || shrinks {
        return None;
    }
    let (began, last) = (steps[0][0], steps[steps.len() - 1][1]);
    // If it had grown from nothing at the pace of its steps.
    let pace = (last.value - began.value) / (last.at - began.at).max(f64::MIN_POSITIVE);
    let is_from_nothing = began.value <= factor * pace * began.at;
    let begin = if is_from_nothing { (began.at - began.value / pace).max(0.0) } else { began.at };
    (last.at - begin >= (now.at - begin) / factor).then_some(Growth {
        from: 0,
        span: 1.0 - begin / now.at,
        share: if is_from_nothing { 1.0 } else { 1.0 - first.value / now.value },
        certain: begin <= CERTAIN_FROM * now.at,
        is_backlog: false,
    })
}
