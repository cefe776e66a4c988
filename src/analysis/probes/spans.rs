//! Pairs the probes' hits into spans, fiber by fiber.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::reel::wire::chunk::Tag;
use crate::reel::wire::probes::{self, Hit, Lane, Outcome, Probe, ProbeSet, Record};
use crate::replay::Reel;

/// A hit, with what the hit that closes it adds.
#[derive(Debug)]
pub struct Span {
    /// Counts the spans in the order in which they open.
    pub number: u64,
    /// The number of the span around it.
    pub parent: Option<u64>,
    pub probe: Probe,
    pub lane: Lane,
    pub name: String,
    pub file: String,
    pub line: u32,
    /// Nanoseconds since the reel began.
    pub start: u64,
    pub extent: Extent,
    /// For a `require` or `load` that has returned.
    pub load: Option<Load>,
    allocated: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    /// Its probe has no partner, the partner is off, or the reel lacks the span's beginning.
    Instant,
    /// So many nanoseconds.
    Whole(u64),
    /// The reel lacks its end. It was open for at least this long.
    Unfinished(u64),
}

#[derive(Debug)]
pub struct Load {
    pub outcome: Outcome,
    /// The file that it compiled; empty for a C extension.
    pub path: String,
    /// How many objects the process allocated meanwhile.
    pub objects: u64,
}

/// How often each probe fired, by [`Probe::index`].
#[derive(Default)]
pub struct HitCounts {
    pub on: ProbeSet,
    pub hits: [u64; Probe::COUNT],
    pub dropped: [u64; Probe::COUNT],
}

/// Visits the spans and instants of the `wanted` probes as each ends, and counts the hits of all.
pub fn each(reel: &Reel, wanted: impl Fn(Probe) -> bool, visit: impl FnMut(Span) -> Result<()>) -> Result<HitCounts> {
    let (mut counts, mut latest) = (HitCounts::default(), 0);
    let mut stacks = Stacks { open: BTreeMap::new(), opened: 0, visit };
    let times = reel.part().unwrap_or(0..=u64::MAX);
    reel.each_chunk(Tag::PROBES, |payload| {
        let (on, records) = probes::decode(payload)
            .with_context(|| format!("the probes of reel {} cannot be read; record the program again", reel.id))?;
        counts.on = on;
        for record in records {
            match record {
                Record::Hit(hit) if !times.contains(&hit.time) => latest = hit.time.max(latest),
                // Dropped hits have no time, and count as of the hit before them.
                Record::Dropped(..) if !times.contains(&latest) => {}
                Record::Hit(hit) => {
                    counts.hits[hit.probe.index()] += 1;
                    latest = hit.time.max(latest);
                    if wanted(hit.probe) {
                        stacks.take(&hit, hit.probe.partner().is_some_and(|partner| on.has(partner)))?;
                    }
                }
                Record::Dropped(probe, hits) => {
                    counts.dropped[probe.index()] = counts.dropped[probe.index()].saturating_add(hits);
                    // The end of an open span may be among them.
                    stacks.cut(|span| span.end() == probe, latest)?;
                }
            }
        }
        Ok(())
    })?;
    stacks.cut(|_| true, latest.min(*times.end()))?;
    Ok(counts)
}

struct Stacks<V> {
    /// By thread and fiber, innermost last.
    open: BTreeMap<(u64, u64), Vec<Span>>,
    opened: u64,
    visit: V,
}

impl<V: FnMut(Span) -> Result<()>> Stacks<V> {
    fn take(&mut self, hit: &Hit, paired: bool) -> Result<()> {
        let stack = self.open.entry((hit.lane.thread, hit.lane.fiber)).or_default();
        let (name, file) = (String::from_utf8_lossy(hit.name), String::from_utf8_lossy(hit.file));
        let closes = |span: &Span| span.probe.end() == hit.probe && span.name == name;
        if let Some(index) = (paired && !hit.probe.opens()).then(|| stack.iter().rposition(closes)).flatten() {
            for (depth, mut span) in stack.drain(index..).enumerate().rev() {
                let length = hit.time.saturating_sub(span.start);
                span.extent = if depth == 0 { Extent::Whole(length) } else { Extent::Unfinished(length) };
                let objects = hit.allocated.saturating_sub(span.allocated);
                span.load = (depth == 0 && hit.probe.loads()).then(|| Load {
                    outcome: hit.outcome,
                    path: file.to_string(),
                    objects,
                });
                (self.visit)(span)?;
            }
            return Ok(());
        }
        self.opened += 1;
        let Hit { probe, lane, line, time: start, allocated, .. } = *hit;
        let (number, parent, name, file) =
            (self.opened, stack.last().map(|span| span.number), name.into(), file.into());
        let span = Span {
            number,
            parent,
            probe,
            lane,
            name,
            file,
            line,
            start,
            extent: Extent::Instant,
            load: None,
            allocated,
        };
        if !paired || !probe.opens() {
            return (self.visit)(span);
        }
        stack.push(span);
        Ok(())
    }

    /// Ends the open spans of some probes, and all inside them, as unfinished at `time`.
    fn cut(&mut self, lost: impl Fn(Probe) -> bool, time: u64) -> Result<()> {
        for stack in self.open.values_mut() {
            let outermost = stack.iter().position(|span| lost(span.probe)).unwrap_or(stack.len());
            for span in stack.drain(outermost..).rev() {
                (self.visit)(Span { extent: Extent::Unfinished(time.saturating_sub(span.start)), ..span })?;
            }
        }
        Ok(())
    }
}
