//! What a rule has counted toward a cause, in a form by which a later replay finds it again.

use super::timeline::Period;
use crate::replay::{Block, ClassId, Owner, SiteId};

#[derive(Debug, Default)]
pub struct Picks {
    pub cohorts: Vec<Cohort>,
    /// An event, and the objects that its graph has for the cause. They are listed only if members were asked for.
    pub listed: Option<(usize, Vec<Listed>)>,
    /// The objects that point to its sampled blocks at the last event, where nothing else tells its objects.
    pub owners: Vec<Owner>,
    pub blocks: Vec<BlockLife>,
    /// Events and its size at each, where the members at the end do not tell how it grew: they swell, or replace
    /// others. Only the proportions matter.
    pub sizes: Vec<(usize, u64)>,
    /// Where its size is worked out from its pace, since other objects hide its own: the cycle in which it began.
    pub steady_from: Option<u64>,
}

impl Picks {
    /// The sizes and the list stay those of the whole.
    pub fn absorb(&mut self, part: Picks) {
        self.cohorts.extend(part.cohorts);
        self.owners.extend(part.owners);
        self.blocks.extend(part.blocks);
    }
}

/// Some of the objects of one class that are alive at one event.
#[derive(Debug, Clone, Copy)]
pub struct Cohort {
    pub event: usize,
    pub class: ClassId,
    pub site: Sites,
    pub lives: Lives,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sites {
    Any,
    Only(Option<SiteId>),
}

#[derive(Debug, Clone, Copy)]
pub enum Lives {
    /// Born in this period or later, and not by loading code.
    FromPeriod(Period),
    AfterStartUp,
    /// Born in this cycle or later.
    FromCycle(u64),
    /// The same, or in a gap.
    FromCycleOrUndated(u64),
    FirstInDump(u64),
    /// Dead at this later event.
    DeadAt(usize),
}

#[derive(Debug, Clone, Copy)]
pub struct Listed {
    pub address: u64,
    pub weight: Weight,
}

/// What an object adds to its cause.
#[derive(Debug, Clone, Copy)]
pub struct Weight {
    pub bytes: u64,
    /// The first event at which it does. That is 0 but for an object from start-up, which counts for a later buffer.
    pub since: usize,
}

/// A sampled block. Times are nanoseconds since the reel began.
#[derive(Debug, Clone, Copy)]
pub struct BlockLife {
    pub site: Option<SiteId>,
    pub born: u64,
    pub freed: Option<u64>,
    /// The resident bytes that it stands for.
    pub bytes: u64,
}

impl BlockLife {
    pub fn of(block: &Block) -> BlockLife {
        let (born, freed) = (block.born.map_or(0, |born| born.time), block.freed.map(|freed| freed.time));
        BlockLife { site: block.site(), born, freed, bytes: block.resident_weight() }
    }
}
