//! What each Ruby stack and native caller took from `malloc`, for the exports.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Cost;
use crate::analysis::symbols::{Caller, Symbols};
use crate::reel::wire::blocks::NativeFrame;
use crate::replay::{Block, Reel, SiteId};

#[derive(Debug)]
pub struct BlockRow<'a> {
    pub site: Option<SiteId>,
    pub caller: Option<Caller<'a>>,
    /// Estimates, in blocks. What is live is that at the last event, and its bytes are the resident ones.
    pub cost: Cost,
}

/// Blocks and their bytes.
#[derive(Default)]
struct Sums {
    allocated: [f64; 2],
    live: [f64; 2],
}

/// Replays the reel, if it has sampled blocks.
pub fn rows(reel: &Reel) -> Result<Vec<BlockRow<'_>>> {
    let mut sums: BTreeMap<(Option<SiteId>, Vec<NativeFrame>), Sums> = BTreeMap::new();
    // A block counts at its end, since its owner, and with that its site, may be found late.
    let mut count = |block: &Block| {
        let Sums { allocated, live } = sums.entry((block.site(), block.native.clone())).or_default();
        if block.born.is_some_and(|born| reel.deleted_segments == 0 || born.time > reel.moments[0].time) {
            *allocated = [allocated[0] + block.count(), allocated[1] + block.weight as f64];
        }
        if block.freed.is_none() {
            *live = [live[0] + block.count(), live[1] + block.resident_weight() as f64];
        }
    };
    let mut player = reel.play();
    while reel.has_blocks()
        && let Some(heap) = player.advance()?
    {
        heap.blocks.freed().iter().for_each(&mut count);
        if heap.index + 1 == reel.moments.len() {
            heap.blocks.live().for_each(&mut count);
        }
    }
    let symbols = Symbols::new(reel);
    let row = |((site, native), sums): ((_, Vec<_>), Sums)| {
        let [[allocated, allocated_bytes], [live, live_bytes]] =
            [sums.allocated, sums.live].map(|pair| pair.map(|sum| sum.round() as u64));
        let cost = Cost { allocated, allocated_bytes, live: Some(live), live_bytes: Some(live_bytes) };
        BlockRow { site, caller: symbols.caller(&native), cost }
    };
    Ok(sums.into_iter().map(row).collect())
}
