//! Plays a reel: reads its chunks in order, and gives the heap at each event.

mod builder;
mod identities;
mod pending_sites;
mod sets;

use std::slice;

use anyhow::{Context, Result};

use self::builder::HeapBuilder;
use super::fate::{FateTable, FateTracker};
use super::reel::SegmentRange;
use super::{Heap, Reel};
use crate::reel::Chunks;
use crate::reel::wire::bytes::Malformed;
use crate::reel::wire::chunk::Tag;

impl Reel {
    /// The heap at each of [`Reel::moments`]. Every fate is [`Fate::Unknown`].
    pub fn play(&self) -> Player<'_> {
        Player::new(self, Default::default())
    }

    /// Like [`Reel::play`], but each object knows its fate.
    pub fn play_with<'a>(&'a self, fates: &'a FateTable) -> Player<'a> {
        Player::new(self, fates.reader())
    }
}

impl FateTable {
    /// Replays the reel to its end. `visit` sees each event too, which saves its caller a replay.
    pub fn learn(reel: &Reel, mut visit: impl FnMut(&Heap) -> Result<()>) -> Result<FateTable> {
        let fates = FateTable::empty()?;
        let mut player = Player::new(reel, fates.learner());
        while let Some(heap) = player.advance()? {
            visit(heap)?;
        }
        player.builder.into_fate_tracker().save(0)?;
        Ok(fates)
    }
}

/// One replay of a reel.
pub struct Player<'a> {
    segments: slice::Iter<'a, SegmentRange>,
    chunks: Option<Chunks<'a>>,
    builder: HeapBuilder<'a>,
}

impl<'a> Player<'a> {
    fn new(reel: &'a Reel, fate_tracker: FateTracker<'a>) -> Self {
        Player { segments: reel.segments.iter(), chunks: None, builder: HeapBuilder::new(reel, fate_tracker) }
    }

    /// Makes a replay that has not begun give each object a number. That takes eight bytes a slot.
    pub fn numbered(mut self) -> Self {
        self.builder.identities.number_objects();
        self
    }

    /// The heap at the next event; `None` after the last.
    pub fn advance(&mut self) -> Result<Option<&Heap>> {
        let skipped = self.builder.reel.skipped();
        if self.builder.is_done() {
            return Ok(None);
        }
        while self.builder.next < skipped {
            self.build_next()?;
        }
        self.build_next()?;
        if skipped > 0 && self.builder.heap.index == 0 {
            self.builder.heap.forget_past();
        }
        Ok(Some(&self.builder.heap))
    }

    fn build_next(&mut self) -> Result<()> {
        let reel = self.builder.reel;
        self.builder.prepare();
        loop {
            let chunk = self.chunks.as_mut().map(Chunks::read).transpose().with_context(|| reel.unreadable())?;
            let Some((tag, payload)) = chunk.flatten() else {
                let range = self.segments.next().with_context(|| reel.unreadable())?;
                self.chunks = Some(range.segment.chunks(range.events.clone()));
                if range.follows_damage {
                    self.builder.heap.blocks.forget();
                }
                continue;
            };
            let explain =
                |error: anyhow::Error| if error.is::<Malformed>() { error.context(reel.unreadable()) } else { error };
            self.builder.apply(tag, payload).map_err(explain)?;
            if tag == Tag::EVENT {
                return Ok(());
            }
        }
    }
}
