//! One reason why a process grew. It serializes as a row of `causes`, which `docs/reference/report.md` describes.

use serde::Serialize;

use crate::analysis::sites::Place;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Reachable memory keeps growing: new objects, or one that swells.
    #[default]
    Leak,
    /// Memory that no Ruby object accounts for keeps growing.
    NativeLeak,
    /// Much was taken once after start-up, and is still reachable.
    Held,
    /// Much was live for a while, and then died.
    Peak,
    /// Freed memory that is still resident.
    Allocator,
    /// Slot pages that few objects keep.
    Fragmentation,
    /// Garbage that no collection was allowed to free.
    GcDisabled,
}

/// What else is known of how a cause came about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Manner {
    #[default]
    Plain,
    /// The oldest objects die, but more are born.
    Backlog,
    /// The objects grow themselves.
    Swelling,
    /// Only the ledger shows it, among malloc's blocks in use.
    InMalloc,
    /// Only the ledger shows it, in memory that is mapped without malloc.
    Mapped,
    /// It is still in use, and nothing shows that it has stopped growing.
    StillRising,
    /// Most of the freed memory lies in the arenas of threads.
    InArenas,
    /// It grew like a leak, but in a local variable.
    InLocalVariable,
}

/// What a picture of a cause can light.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Shown {
    Objects,
    /// Pages of the heap, and the objects that keep them.
    Pages,
    /// The resident pages outside the heap among which it lies.
    Memory,
    /// It lies outside the slots, and the reel has no map that shows it.
    #[default]
    Nothing,
}

#[derive(Debug, Default, Serialize)]
pub struct Cause {
    pub kind: Kind,
    /// Resident bytes, as far as the recording tells them.
    pub bytes: u64,
    /// False where the recording cannot tell a leak from a cache that is still filling.
    pub certain: bool,
    pub class: Option<String>,
    /// Of that class.
    pub objects: Option<u64>,
    /// The way from a root to those objects.
    pub holder: Option<Vec<String>>,
    pub library: Option<String>,
    pub entry_point: Option<String>,
    pub sites: Vec<CauseSite>,
    /// For a leak, over the time in which it grew.
    pub bytes_per_second: Option<f64>,
    pub first_cycle: Option<u64>,
    /// When it was measured.
    pub last_cycle: Option<u64>,
    /// It was freed only as the program ended.
    pub freed_at_exit: bool,
    /// `bytes` leaves out what the objects own outside their slots, since the recording does not have that.
    pub slots_only: bool,
    /// Its place in the report's `leaks`.
    #[serde(skip)]
    pub leak: Option<usize>,
    #[serde(skip)]
    pub manner: Manner,
    #[serde(skip)]
    pub shown: Shown,
    /// The class with the most bytes, if that is another one.
    #[serde(skip)]
    pub heaviest: Option<String>,
    /// Another holder of the same objects.
    #[serde(skip)]
    pub second_holder: Option<Vec<String>>,
    /// The function of `library` that asked for most of the bytes.
    #[serde(skip)]
    pub function: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct CauseSite {
    #[serde(flatten)]
    pub place: Place,
    /// Of the cause's bytes, from 0 to 1.
    pub share: f64,
    /// The innermost frame that is the application's.
    pub app: Option<Place>,
}

impl Cause {
    pub fn new(kind: Kind, bytes: u64) -> Cause {
        Cause { kind, bytes, certain: true, ..Cause::default() }
    }

    pub fn is_leak(&self) -> bool {
        matches!(self.kind, Kind::Leak | Kind::NativeLeak)
    }
}
