//! The environment variables that tune Ruby's collector.

/// Only these are recorded. Other names that begin with `RUBY_GC_` belong to gems, and may hold a token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GcVariable {
    /// Of Ruby 3.1 and 3.2.
    InitSlots,
    /// Of later ones, by the pool's number.
    PoolInitSlots(usize),
    FreeSlots,
    GrowthFactor,
    GrowthMaxSlots,
    MinFreeRatio,
    GoalFreeRatio,
    MaxFreeRatio,
    OldObjectFactor,
    MallocLimit,
    MallocLimitMax,
    MallocGrowthFactor,
    OldMallocLimit,
    OldMallocLimitMax,
    OldMallocGrowthFactor,
}

/// From Ruby 3.2 on, each size of slot has a pool of its own.
pub const POOLS: usize = 5;

impl GcVariable {
    pub fn all() -> impl Iterator<Item = GcVariable> {
        use GcVariable::*;
        let growth = [FreeSlots, GrowthFactor, GrowthMaxSlots, MinFreeRatio, GoalFreeRatio, MaxFreeRatio];
        let malloc = [MallocLimit, MallocLimitMax, MallocGrowthFactor];
        let old = [OldObjectFactor, OldMallocLimit, OldMallocLimitMax, OldMallocGrowthFactor];
        [InitSlots].into_iter().chain((0..POOLS).map(PoolInitSlots)).chain(growth).chain(malloc).chain(old)
    }

    pub fn name(self) -> String {
        let ending = match self {
            Self::InitSlots => "HEAP_INIT_SLOTS",
            Self::PoolInitSlots(pool) => &format!("HEAP_{pool}_INIT_SLOTS"),
            Self::FreeSlots => "HEAP_FREE_SLOTS",
            Self::GrowthFactor => "HEAP_GROWTH_FACTOR",
            Self::GrowthMaxSlots => "HEAP_GROWTH_MAX_SLOTS",
            Self::MinFreeRatio => "HEAP_FREE_SLOTS_MIN_RATIO",
            Self::GoalFreeRatio => "HEAP_FREE_SLOTS_GOAL_RATIO",
            Self::MaxFreeRatio => "HEAP_FREE_SLOTS_MAX_RATIO",
            Self::OldObjectFactor => "HEAP_OLDOBJECT_LIMIT_FACTOR",
            Self::MallocLimit => "MALLOC_LIMIT",
            Self::MallocLimitMax => "MALLOC_LIMIT_MAX",
            Self::MallocGrowthFactor => "MALLOC_LIMIT_GROWTH_FACTOR",
            Self::OldMallocLimit => "OLDMALLOC_LIMIT",
            Self::OldMallocLimitMax => "OLDMALLOC_LIMIT_MAX",
            Self::OldMallocGrowthFactor => "OLDMALLOC_LIMIT_GROWTH_FACTOR",
        };
        format!("RUBY_GC_{ending}")
    }

    /// The names and values of those that this process has set.
    pub fn in_environment() -> Vec<(String, String)> {
        let with_value = |name: String| std::env::var(&name).ok().map(|value| (name, value));
        GcVariable::all().map(GcVariable::name).filter_map(with_value).collect()
    }
}
