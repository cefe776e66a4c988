//! Finds the reel that a picker of shared pages is meant for.

use crate::reel::wire::chunk::Tag;
use crate::reel::wire::ledger::PageUse;
use crate::replay::Reel;

/// The index of the forked worker with the most cycles, if a recording has one.
pub fn busiest_worker(reels: &[Reel]) -> Option<usize> {
    let has_parent = |reel: &Reel| reels.iter().any(|other| other.header.pid == reel.header.parent_pid);
    let mut children: Vec<usize> = (0..reels.len()).filter(|&index| has_parent(&reels[index])).collect();
    children.sort_by_key(|&index| (reels[index].cycles(), reels[index].header.started_at));
    children.into_iter().rfind(|&index| shares_at_first_read(&reels[index]))
}

/// Tells a forked child from one that was spawned, whose heap is its own from the start.
fn shares_at_first_read(reel: &Reel) -> bool {
    let mut player = reel.play();
    while reel.has(Tag::SHARING)
        && let Ok(Some(heap)) = player.advance()
    {
        if let Some(ledger) = &heap.ledger {
            return ledger.sharing.iter().any(|run| run.used_for == PageUse::Shared);
        }
    }
    false
}
