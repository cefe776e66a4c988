//! The first pass over a reel: checks every chunk, and gathers events and names.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::graphs::GraphFinder;
use super::reel::SegmentRange;
use super::{Gap, Kinds, Marker, Moment, Reel, Sites, StoredGraph};
use crate::reel::wire::blocks::Library;
use crate::reel::wire::bytes::{Cursor, Decoded, Malformed};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind};
use crate::reel::wire::header::Header;
use crate::reel::wire::kinds::KindRecord;
use crate::reel::wire::notes::{MarkerRecord, Notice, Topic};
use crate::reel::wire::process::ExecRecord;
use crate::reel::wire::sites::{self, Frame};
use crate::reel::{Ending, ReelFolder, Segment};

impl Reel {
    /// `None` if the reel has no finished event yet.
    pub fn open(folder: &ReelFolder) -> Result<Option<Reel>> {
        // All are opened before any is read, since the recorder may be deleting the oldest.
        let mut graph_files = Vec::new();
        for (_, path) in folder.graph_files()? {
            graph_files.extend(Segment::open(&path)?);
        }
        let mut segments = Vec::new();
        for (number, path) in folder.segments()? {
            segments.extend(Segment::open(&path)?.map(|segment| (number, segment)));
        }
        if !segments.is_empty() && segments.iter().all(|(_, segment)| !segment.signed) {
            bail!("{} is not a heapreel reel; name a folder that `heapreel record` wrote", folder.path.display());
        }
        let bytes = segments.iter().map(|(_, segment)| segment).chain(&graph_files).map(|file| file.bytes).sum();
        let first = segments.first().map_or(1, |(number, _)| *number);
        let last = segments.last().map_or(1, |(number, _)| *number);

        let unreadable = || format!("cannot read {}", folder.path.display());
        let mut index = Index::default();
        let mut expected = first;
        for (number, segment) in segments {
            if number != expected {
                index.damaged(format!("segment {expected} is missing"));
            }
            expected = number.saturating_add(1);
            index.read(Arc::new(segment), number, number == last).with_context(unreadable)?;
        }
        if index.moments.is_empty() {
            return match index.damage.first() {
                Some(damage) => {
                    bail!("reel {} has no readable event, as {damage}; record the program again", folder.id)
                }
                None => Ok(None),
            };
        }
        // A graph in a file of its own may have outlived the events of its cycle.
        let cycles = index.moments[0].cycle..=index.moments[index.moments.len() - 1].cycle;
        for file in graph_files {
            let graph = StoredGraph::in_file(file).with_context(unreadable)?;
            index.graphs.extend(graph.filter(|graph| cycles.contains(&graph.cycle)));
        }
        index.graphs.sort_by_key(|graph| graph.cycle);
        Ok(Some(Reel {
            id: folder.id.clone(),
            header: index.header.unwrap_or_default(),
            role: None,
            exec: index.exec,
            kinds: Kinds::new(index.kinds),
            sites: Sites::new(index.frames, index.stacks),
            libraries: index.libraries,
            moments: index.moments,
            markers: index.markers,
            gaps: index.gaps,
            notices: index.notices,
            damage: index.damage,
            deleted_segments: first.saturating_sub(1),
            bytes,
            segments: index.segments,
            graphs: index.graphs,
            tags: std::array::from_fn(|tag| index.tags.contains(&Tag(tag as u8))),
            whole: None,
        }))
    }
}

/// The cycles whose marking an event shows: one or none. All before them have been marked, and none after.
pub(super) fn markings(event: &Event) -> Range<u64> {
    let after = event.cycle + u64::from(event.kind != EventKind::Start);
    after - u64::from(event.kind == EventKind::EndMark)..after
}

#[derive(Default)]
struct Index {
    header: Option<Header>,
    exec: Option<ExecRecord>,
    allocated_at: Option<usize>,
    kinds: BTreeMap<u32, KindRecord>,
    frames: BTreeMap<u32, Frame>,
    stacks: BTreeMap<u32, Vec<u32>>,
    libraries: BTreeMap<u32, Library>,
    moments: Vec<Moment>,
    markers: Vec<Marker>,
    gaps: Vec<Gap>,
    notices: Vec<Notice>,
    damage: Vec<String>,
    segments: Vec<SegmentRange>,
    graphs: Vec<StoredGraph>,
    tags: Vec<Tag>,
    /// Of the last event.
    sequence: Option<u64>,
    /// The first cycle whose marking is still to come.
    next_marking: u64,
    gap_reason: Option<String>,
    /// A `RESET` has come since the last event.
    reset: bool,
    /// So has a `LEDGER`.
    ledger: bool,
    /// The next segment follows damage.
    is_broken: bool,
}

impl Index {
    fn damaged(&mut self, damage: String) {
        self.gap_reason = Some("part of the reel is damaged".into());
        self.damage.push(damage);
        self.is_broken = true;
    }

    fn read(&mut self, segment: Arc<Segment>, number: u64, is_last: bool) -> std::io::Result<()> {
        let start = segment.body().start;
        let (mut events, mut end) = (start..start, start);
        let mut chunks = segment.chunks(segment.body());
        let mut graphs = GraphFinder::new(&segment);
        let mut ending = Ending::Damaged;
        let follows_damage = std::mem::take(&mut self.is_broken);
        (self.reset, self.ledger) = (false, false);
        loop {
            if !segment.signed {
                break;
            }
            let Some((tag, payload)) = chunks.read()? else {
                ending = chunks.ending;
                break;
            };
            let opens_segment = events.end == start;
            let Ok(repeats) = self.chunk(tag, payload, end == start, opens_segment) else { break };
            if tag == Tag::GRAPH {
                self.graphs.extend(graphs.chunk(end, payload));
            }
            end = chunks.offset();
            if tag == Tag::EVENT {
                events = if repeats { end..end } else { events.start..end };
            }
        }
        match ending {
            Ending::Damaged => self.damaged(format!("segment {number} is damaged from byte {end} on")),
            Ending::Cut if !is_last => self.damaged(format!("segment {number} is cut short at byte {end}")),
            _ => {}
        }
        self.segments.push(SegmentRange { segment, events, follows_damage, end });
        Ok(())
    }

    /// Takes one chunk in, and tells whether it is an event that only repeats the one before.
    fn chunk(&mut self, tag: Tag, payload: Cursor, first: bool, opens_segment: bool) -> Decoded<bool> {
        if first != (tag == Tag::HEADER) {
            return Err(Malformed("a segment does not start with its header"));
        }
        match tag {
            Tag::HEADER => {
                let header = self.header.get_or_insert(Header::decode(payload)?);
                self.allocated_at = header.stat_index("total_allocated_objects");
            }
            Tag::KINDS => {
                for record in payload.each(KindRecord::decode) {
                    let record = record?;
                    self.kinds.insert(record.id, record);
                }
            }
            Tag::FRAMES => self.frames.extend(payload.each(Frame::decode).collect::<Decoded<Vec<_>>>()?),
            Tag::STACKS => self.stacks.extend(payload.each(sites::decode_stack).collect::<Decoded<Vec<_>>>()?),
            Tag::LIBRARIES => self.libraries.extend(payload.each(Library::decode).collect::<Decoded<Vec<_>>>()?),
            Tag::LEDGER => self.ledger = true,
            Tag::EXEC => self.exec = ExecRecord::decode(payload)?,
            Tag::RESET => self.reset = true,
            Tag::MARKER => {
                let MarkerRecord { time, cycle, label } = MarkerRecord::decode(payload)?;
                self.markers.push(Marker { label, time, cycle, next_moment: self.moments.len() });
            }
            Tag::NOTICE => match Notice::decode(payload)? {
                Notice { topic: Topic::GAP, text } => self.gap_reason = Some(text),
                notice if !self.notices.contains(&notice) => self.notices.push(notice),
                _ => {}
            },
            Tag::EVENT => return self.event(&Event::decode(payload)?, opens_segment),
            _ => {}
        }
        if !self.tags.contains(&tag) {
            self.tags.push(tag);
        }
        Ok(false)
    }

    fn event(&mut self, event: &Event, opens_segment: bool) -> Decoded<bool> {
        let (fresh, has_ledger) = (std::mem::take(&mut self.reset), std::mem::take(&mut self.ledger));
        if opens_segment && !fresh {
            return Err(Malformed("a segment does not open with a full state"));
        }
        if opens_segment && self.sequence == Some(event.sequence) {
            return Ok(true);
        }
        if self.sequence >= Some(event.sequence) || self.moments.last().is_some_and(|last| last.cycle > event.cycle) {
            return Err(Malformed("events are out of order"));
        }
        (self.sequence, self.exec) = (Some(event.sequence), None);

        let Range { start: marked_before, end: next_marking } = markings(event);
        let reason = self.gap_reason.take();
        if marked_before > self.next_marking && !self.moments.is_empty() && event.kind != EventKind::Dump {
            let reason = reason.unwrap_or_else(|| "the VM fired no event".into());
            self.gaps.push(Gap { cycles: self.next_marking..marked_before, reason });
        }
        self.next_marking = next_marking;

        if let Some(start) = self.moments.last_mut()
            && (start.kind, start.cycle) == (EventKind::Start, event.cycle)
        {
            (start.major, start.compacting) = (event.major, event.compacting);
        }
        self.moments.push(Moment {
            kind: event.kind,
            cycle: event.cycle,
            time: event.time,
            allocated: self.allocated_at.and_then(|at| event.stats.get(at).copied()).unwrap_or(0),
            major: event.major,
            compacting: event.compacting,
            fresh,
            has_ledger,
        });
        Ok(false)
    }
}
