//! Streams a reel as heap states, with births and deaths. Only this module knows which objects at
//! different events are the same object.
//!
//! [`Reel::open`] checks a reel and fixes its events and names, without decoding any page.
//! [`Reel::play`] then gives the [`Heap`] at each of those events, as often as it is called.

mod blocks;
mod dumps;
mod fate;
mod graphs;
mod heap;
mod index;
mod ledger;
mod names;
mod outline;
mod page;
mod part;
mod player;
mod ranking;
mod reel;
mod reel_set;
mod role;

pub use blocks::{Block, Blocks, Owner};
pub use fate::{Fate, FateTable};
pub use graphs::StoredGraph;
pub use heap::{Heap, MAX_SLOTS, SlotBytes};
pub use ledger::{Ledger, Parts};
pub use names::{Class, ClassId, FrameId, Kind, KindId, Kinds, SiteId, Sites};
pub use page::{Birth, Change, PROGRESS_STEPS, Page, PageId, Set, Slot, WholeStack};
pub use player::Player;
pub use reel::{Gap, Marker, Moment, Reel};
pub use reel_set::{Needed, ReelSet};
pub use role::Role;
