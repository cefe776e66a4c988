//! What can be told of a reel from its events alone. The chunks with its heap are skipped, and no file stays open.

use anyhow::{Context, Result};

use super::index::markings;
use crate::reel::wire::bytes::{Cursor, Decoded};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind};
use crate::reel::wire::header::Header;
use crate::reel::wire::ledger::{PageUse, Run};
use crate::reel::wire::process::{ExecRecord, ProcessRecord, Title};
use crate::reel::{ReelFolder, Segment};

/// Each name that is new to the VM shows that code was loaded, and accounts for up to so many allocations. Bundler,
/// Puma and Rails make fewer as they boot. It rejects a long stretch of work in which one file was autoloaded.
const ALLOCATIONS_PER_NAME: u64 = 200;

/// What a process has done since its reel began, apart from loading code.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// Objects allocated.
    pub work: u64,
    /// Bytes of RSS.
    pub growth: i64,
}

#[derive(Debug, Default)]
pub struct Outline {
    pub id: String,
    pub header: Header,
    pub cycles: u64,
    pub missed_cycles: u64,
    pub is_import: bool,
    pub is_forked: bool,
    pub title: Title,
    /// When it ended in `exec`, in nanoseconds since the Unix epoch.
    pub exec_at: Option<u64>,
    /// Objects allocated in loading code.
    pub loading: u64,
    /// At each event, with its time on the same clock. It is never empty.
    progress: Vec<(u64, Progress)>,
}

impl Outline {
    /// `None` if the reel has no event that can be read.
    pub fn read(folder: &ReelFolder) -> Result<Option<Outline>> {
        let mut reader =
            Reader { outline: Outline { id: folder.id.clone(), ..Outline::default() }, ..Reader::default() };
        let unreadable = || format!("cannot read {}", folder.path.display());
        for (_, path) in folder.segments()? {
            let Some(segment) = Segment::open(&path)?.filter(|segment| segment.signed) else { continue };
            let mut chunks = segment.sparse_chunks();
            while let Some((tag, payload)) = chunks.read_next(|tag| reader.wants(tag)).with_context(unreadable)? {
                if reader.chunk(tag, payload).is_err() {
                    break;
                }
            }
        }
        Ok(Some(reader.outline).filter(|outline| !outline.progress.is_empty()))
    }

    /// From the first event that is not before `time` to the end.
    pub fn progress_since(&self, time: u64) -> Progress {
        let (_, last) = self.progress[self.progress.len() - 1];
        let first = self.progress.iter().find(|(at, _)| *at >= time).map_or(last, |&(_, first)| first);
        Progress { work: last.work - first.work, growth: last.growth.saturating_sub(first.growth) }
    }
}

/// The process's counters at one time.
#[derive(Clone, Copy)]
struct Counters {
    allocated: u64,
    rss: u64,
    names: Option<u64>,
}

#[derive(Default)]
struct Reader {
    outline: Outline,
    allocated_at: Option<usize>,
    /// From the last `PROCESS` chunk. Reels of the first release have none.
    names: Option<u64>,
    last: Option<Counters>,
    sequence: Option<u64>,
    next_marking: Option<u64>,
}

impl Reader {
    fn wants(&self, tag: Tag) -> bool {
        let tells_of_fork = tag == Tag::SHARING && self.names.is_none() && self.last.is_none();
        tells_of_fork || [Tag::HEADER, Tag::PROCESS, Tag::EVENT, Tag::EXEC].contains(&tag)
    }

    fn chunk(&mut self, tag: Tag, payload: Cursor) -> Decoded<()> {
        match tag {
            Tag::HEADER if self.last.is_none() => {
                self.outline.header = Header::decode(payload)?;
                self.allocated_at = self.outline.header.stat_index("total_allocated_objects");
            }
            Tag::PROCESS => {
                let ProcessRecord { names, forked, title } = ProcessRecord::decode(payload)?;
                (self.names, self.outline.is_forked, self.outline.title) = (Some(names), forked, title);
            }
            // A spawned child's heap is its own from the start.
            Tag::SHARING => {
                self.outline.is_forked |= Run::decode_all(payload).flatten().any(|run| run.used_for == PageUse::Shared);
            }
            Tag::EXEC => {
                self.outline.exec_at =
                    ExecRecord::decode(payload)?.map(|it| self.advance(it.time, it.allocated, it.rss));
            }
            Tag::EVENT => self.event(&Event::decode(payload)?),
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, event: &Event) {
        // A segment opens by repeating an event.
        if self.sequence.replace(event.sequence) == Some(event.sequence) {
            return;
        }
        let (outline, markings) = (&mut self.outline, markings(event));
        (outline.exec_at, outline.is_import) = (None, event.kind == EventKind::Dump);
        outline.cycles += u64::from(event.kind == EventKind::EndMark);
        if let Some(next) = self.next_marking.replace(markings.end).filter(|_| !outline.is_import) {
            outline.missed_cycles += markings.start.saturating_sub(next);
        }
        let allocated = self.allocated_at.and_then(|at| event.stats.get(at).copied()).unwrap_or(0);
        self.advance(event.time, allocated, event.rss);
    }

    /// Splits what has happened since the last call into loading and work. Gives the time since the Unix epoch.
    fn advance(&mut self, time: u64, allocated: u64, rss: u64) -> u64 {
        let now = Counters { allocated, rss, names: self.names };
        let before = self.last.replace(now).unwrap_or(now);
        let objects = now.allocated.saturating_sub(before.allocated);
        let names = now.names.zip(before.names).map_or(0, |(now, before)| now.saturating_sub(before));
        let loading = objects.min(names.saturating_mul(ALLOCATIONS_PER_NAME));
        let grown = if now.rss > 0 && before.rss > 0 { now.rss as f64 - before.rss as f64 } else { 0.0 };
        let grown_by_work = grown * (1.0 - loading as f64 / objects.max(1) as f64);

        let outline = &mut self.outline;
        let (time, last) = (outline.header.started_at.saturating_add(time), outline.progress.last());
        let Progress { work, growth } = last.map_or(Progress::default(), |&(_, progress)| progress);
        let (work, growth) = (work.saturating_add(objects - loading), growth.saturating_add(grown_by_work as i64));
        outline.loading = outline.loading.saturating_add(loading);
        outline.progress.push((time, Progress { work, growth }));
        time
    }
}
