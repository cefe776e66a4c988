//! Finds the transient heap of Ruby 3.1, which has no symbol.

use std::ops::Range;

use super::Vm;
use crate::os::peek::Peek;

/// It consists of aligned blocks. Ruby writes the head of each as it starts, and a head's second word is the next
/// block of its list, or 0.
const BLOCK_BYTES: usize = 32 << 10;
const BYTES: usize = 32 << 20;
/// So many heads are checked at each end.
const CHECKED: usize = 4;

/// `pages` are the addresses of the resident pages that nothing else explains, in rising order.
pub fn find(vm: &Vm, pages: impl Iterator<Item = usize>, peek: &mut Peek) -> Option<Range<usize>> {
    if !vm.version.maps_transient_heap() {
        return None;
    }
    let mut row = 0..0;
    for head in pages.filter(|page| page.is_multiple_of(BLOCK_BYTES)) {
        row = if head == row.end { row.start.max((head + BLOCK_BYTES).saturating_sub(BYTES)) } else { head }
            ..head + BLOCK_BYTES;
        if row.len() == BYTES {
            let heads = || row.clone().step_by(BLOCK_BYTES);
            let is_link = |next: usize| next.is_multiple_of(BLOCK_BYTES) && row.contains(&next);
            let ends = heads().take(CHECKED).chain(heads().rev().take(CHECKED));
            let links = Vec::from_iter(ends.map(|head| peek.word(head + 8).unwrap_or(1)).filter(|&next| next != 0));
            if links.len() >= CHECKED && links.into_iter().all(is_link) {
                return Some(row);
            }
        }
    }
    None
}
