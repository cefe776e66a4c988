//! What is known of a reel before any of its pages is decoded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Kinds, Role, Sites, StoredGraph};
use crate::reel::wire::blocks::Library;
use crate::reel::wire::bytes::Cursor;
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::EventKind;
use crate::reel::wire::header::Header;
use crate::reel::wire::notes::{Notice, Topic};
use crate::reel::wire::process::ExecRecord;
use crate::reel::{Chunks, Segment};

/// An event in brief. [`super::Heap::event`] has the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moment {
    pub kind: EventKind,
    pub cycle: u64,
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// `total_allocated_objects`, or 0 if unknown.
    pub allocated: u64,
    /// At all three events of a cycle; at a `start` only if its `end_mark` was recorded.
    pub major: bool,
    pub compacting: bool,
    /// The heap was read afresh, so what was born and what died since the event before is unknown.
    /// True for the first event, and after a gap or damage.
    pub fresh: bool,
    /// The ledger was read at it.
    pub has_ledger: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Marker {
    pub label: String,
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// `GC.count` at that moment.
    pub cycle: u64,
    /// The index of the first event after it; the number of events if there is none.
    pub next_moment: usize,
}

/// A run of cycles whose markings were not seen.
#[derive(Debug, Clone, PartialEq)]
pub struct Gap {
    pub cycles: Range<u64>,
    pub reason: String,
}

/// The readable part of one segment.
#[derive(Debug)]
pub(super) struct SegmentRange {
    pub segment: Arc<Segment>,
    /// From the first change to the end of the last event. It leaves out an opening state that only
    /// repeats the segment before.
    pub events: Range<u64>,
    /// Something before it is damaged or missing.
    pub follows_damage: bool,
    /// The end of the last whole chunk.
    pub end: u64,
}

/// A reel as it stood when it was opened. It has at least one event.
#[derive(Debug)]
pub struct Reel {
    pub id: String,
    pub header: Header,
    /// `None` for an import, and where the recording's other reels were not read.
    pub role: Option<Role>,
    /// The call of `exec` that ended it, after its last event.
    pub exec: Option<ExecRecord>,
    pub kinds: Kinds,
    pub sites: Sites,
    /// The native libraries that sampled blocks name, by their ids.
    pub libraries: BTreeMap<u32, Library>,
    pub moments: Vec<Moment>,
    pub markers: Vec<Marker>,
    pub gaps: Vec<Gap>,
    /// Each once, and without those about gaps.
    pub notices: Vec<Notice>,
    /// A phrase for each segment that is damaged or missing.
    pub damage: Vec<String>,
    /// How many of the oldest segments are gone, as `--max-size` deletes them.
    pub deleted_segments: u64,
    pub bytes: u64,
    pub(super) segments: Vec<SegmentRange>,
    pub(super) graphs: Vec<StoredGraph>,
    pub(super) tags: [bool; 256],
    /// `None` unless [`Reel::narrow`] has made it a part of itself.
    pub(super) whole: Option<Whole>,
}

/// What a part of a reel keeps of the whole.
#[derive(Debug)]
pub(super) struct Whole {
    /// From the first event of the whole to the last of the part.
    pub moments: Vec<Moment>,
    pub last_kind: EventKind,
    pub has_exec: bool,
    /// What the user called the part.
    pub part_name: String,
}

impl Reel {
    /// Whether `name` is its id or that of its process.
    pub fn is_called(&self, name: &str) -> bool {
        self.id == name || self.header.pid.to_string() == name
    }

    /// How many cycles had their marking recorded.
    pub fn cycles(&self) -> u64 {
        self.moments.iter().filter(|moment| moment.kind == EventKind::EndMark).count() as u64
    }

    /// The growth of `total_allocated_objects` from the first event to the last.
    pub fn allocated(&self) -> u64 {
        self.last().allocated.saturating_sub(self.moments[0].allocated)
    }

    pub fn missed_cycles(&self) -> u64 {
        self.gaps.iter().map(|gap| gap.cycles.end - gap.cycles.start).sum()
    }

    /// Whether the heap was read afresh after the first event, so that some births are unknown.
    pub fn has_gaps(&self) -> bool {
        self.moments[1..].iter().any(|moment| moment.fresh)
    }

    pub fn last(&self) -> &Moment {
        &self.moments[self.moments.len() - 1]
    }

    /// Whether the events are heap dumps.
    pub fn is_import(&self) -> bool {
        self.last().kind == EventKind::Dump
    }

    /// Whether it was written to its end and none of it is damaged.
    pub fn is_complete(&self) -> bool {
        let last_kind = self.whole.as_ref().map_or(self.last().kind, |whole| whole.last_kind);
        self.damage.is_empty() && matches!(last_kind, EventKind::Finish | EventKind::Dump)
    }

    /// Whether it lacks nothing that its process could have written: it is complete, or ends in `exec`.
    pub fn is_intact(&self) -> bool {
        self.is_complete()
            || self.damage.is_empty() && self.whole.as_ref().map_or(self.exec.is_some(), |it| it.has_exec)
    }

    /// Whether a signal ended the program, which then ran its exit handlers.
    pub fn was_interrupted(&self) -> bool {
        self.notices.iter().any(|notice| notice.topic == Topic::SIGNAL)
    }

    /// Whether any object has an allocation site.
    pub fn has_sites(&self) -> bool {
        self.has(Tag::ALLOCATIONS)
    }

    /// Whether any object has all its callers.
    pub fn has_whole_stacks(&self) -> bool {
        self.has(Tag::WHOLE_STACKS)
    }

    /// Whether malloc was sampled, even if no sample was taken.
    pub fn has_blocks(&self) -> bool {
        self.has(Tag::BLOCKS)
    }

    /// Whether any chunk has this tag; for `GRAPH`, whether there is a whole graph.
    pub fn has(&self, tag: Tag) -> bool {
        if tag == Tag::GRAPH { !self.graphs.is_empty() } else { self.tags[usize::from(tag.0)] }
    }

    /// The whole reference graphs, oldest first.
    pub fn graphs(&self) -> &[StoredGraph] {
        &self.graphs
    }

    /// Visits the payloads of one graph in order.
    pub fn each_graph_chunk(&self, graph: &StoredGraph, visit: impl FnMut(Cursor) -> Result<()>) -> Result<()> {
        self.each_chunk_in(graph.file.chunks(graph.chunks.clone()), Tag::GRAPH, visit)
    }

    /// Visits the payloads with this tag in order: for what stands beside the heap's states, such as
    /// probes.
    pub fn each_chunk(&self, tag: Tag, mut visit: impl FnMut(Cursor) -> Result<()>) -> Result<()> {
        for range in self.segments.iter().filter(|_| self.has(tag)) {
            self.each_chunk_in(range.segment.chunks(range.segment.body().start..range.end), tag, &mut visit)?;
        }
        Ok(())
    }

    fn each_chunk_in(&self, mut chunks: Chunks, tag: Tag, mut visit: impl FnMut(Cursor) -> Result<()>) -> Result<()> {
        while let Some((found, payload)) = chunks.read().with_context(|| self.unreadable())? {
            if found == tag {
                visit(payload)?;
            }
        }
        Ok(())
    }

    pub(super) fn unreadable(&self) -> String {
        format!("reel {} cannot be read; record the program again", self.id)
    }
}
