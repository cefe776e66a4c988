//! All that one replay of a reel finds.

use anyhow::Result;
use serde::Serialize;

use super::causes::{self, Cause, Findings, Members};
use super::classes::{self, ClassRow, Slots};
use super::fragmentation::{self, Fragmentation};
use super::gc::{self, GcProfile};
use super::leaks::{self, Leaks};
use super::malloc::{self, Malloc};
use super::memory::{self, Memory};
use super::probes::Probes;
use super::sites::{self, SiteTables};
use super::tuning::{self, Trace};
use super::{census, seconds};
use crate::reel::wire::notes::Topic;
use crate::replay::{Heap, Reel};

/// So many cycles are traced, which keeps the time and memory of that small on any reel.
const TRACED_CYCLES: usize = 300;

#[derive(Debug, Serialize)]
pub struct Report {
    pub reel: String,
    /// Objects born during the reel.
    pub allocated: u64,
    /// The growth of `total_allocated_objects`, less moves. It also counts those born in a gap.
    pub allocated_by_vm: Option<u64>,
    /// As of the last major marking, or the last dump.
    pub live: Option<u64>,
    pub live_as_of: Option<u64>,
    pub coverage: Coverage,
    /// The largest first. `present` adds their remedies.
    #[serde(skip)]
    pub causes: Vec<Cause>,
    #[serde(flatten)]
    pub leaks: Leaks,
    /// `None` for an import.
    pub gc: Option<GcProfile>,
    /// At the last event.
    pub slots: Slots,
    pub classes: Vec<ClassRow>,
    #[serde(flatten)]
    pub sites: SiteTables,
    /// `None` for a dump of only some objects.
    pub fragmentation: Option<Fragmentation>,
    /// `None` if the reel has no RSS.
    pub memory: Option<Memory>,
    /// `None` without samples from `record --malloc`.
    pub malloc: Option<Malloc>,
    pub markers: Vec<MarkerRow>,
    /// `None` without `record --probes`.
    pub probes: Option<Probes>,
    /// Of the last cycles, to tell whether `heapreel tune` has advice. It comes with the causes, if the reel allows.
    #[serde(skip)]
    pub trace: Option<Trace>,
}

/// How much of the process's life the reel shows.
#[derive(Debug, Serialize)]
pub struct Coverage {
    /// No birth between the first event and the last went unseen. If false, counts of allocated
    /// and promoted objects and the GC time are lower bounds.
    pub exact: bool,
    /// The reel was written to its end.
    pub complete: bool,
    /// It has no such end because its process called `exec`.
    pub ended_by_exec: bool,
    #[serde(skip)]
    pub before_exec: BeforeExec,
    pub missed_cycles: u64,
    pub deleted_segments: u64,
    /// Why the recorder stopped before the process did.
    pub ended_early: Option<String>,
    pub duration_s: f64,
    /// With `--gc`, the first and last cycle of the part that all figures are about.
    pub range: Option<[u64; 2]>,
    /// What the recorder or the import had to say.
    pub notices: Vec<String>,
}

/// What happened between the last event and an `exec`; zeros if there was none.
#[derive(Debug, Default)]
pub struct BeforeExec {
    pub allocated: u64,
    /// At the call; 0 if unknown.
    pub rss: u64,
}

#[derive(Debug, Serialize)]
pub struct MarkerRow {
    pub label: String,
    pub time_s: f64,
    pub cycle: u64,
}

/// How far a report goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Figures,
    Causes,
    Members,
}

impl Report {
    /// Without the causes, which take longest. Its `leaks` are then only what the censuses say.
    pub fn of(reel: &Reel) -> Result<Report> {
        Ok(Report::new(reel, Depth::Figures)?.0)
    }

    pub fn with_causes(reel: &Reel) -> Result<Report> {
        Ok(Report::new(reel, Depth::Causes)?.0)
    }

    /// With the causes, and the members of each. Those take another replay.
    pub fn with_members(reel: &Reel) -> Result<(Report, Vec<Members>)> {
        Report::new(reel, Depth::Members)
    }

    fn new(reel: &Reel, depth: Depth) -> Result<(Report, Vec<Members>)> {
        let live_at = census::last_exact(reel);
        let mut gc = gc::Pass::new(reel);
        let mut classes = classes::Pass::new(reel);
        let mut sites = sites::Pass::new(reel);
        let mut censuses = census::Pass::new(reel, live_at);
        let mut fragmentation = fragmentation::Pass::new(reel, live_at);
        let mut memory = memory::Pass::new(reel);
        let mut malloc = malloc::Pass::new(reel);
        let mut tuning = (depth != Depth::Figures).then(|| tuning::Pass::new(reel, TRACED_CYCLES).ok()).flatten();
        let mut causes = (depth != Depth::Figures).then(|| causes::Pass::new(reel, censuses.periods(), live_at));
        let (mut slots, mut moves_at_first, mut moves_at_last) = (Slots::default(), 0, 0);

        let mut player = reel.play();
        while let Some(heap) = player.advance()? {
            gc.observe(heap);
            classes.observe(heap);
            sites.observe(heap, Some(heap.index) == live_at);
            censuses.observe(heap);
            fragmentation.observe(heap);
            memory.observe(heap);
            malloc.observe(heap);
            tuning.iter_mut().for_each(|tuning| tuning.observe(heap));
            causes.iter_mut().try_for_each(|causes| causes.observe(heap))?;
            moves_at_last = moves_counted_as_allocations(reel, heap);
            if heap.index == 0 {
                moves_at_first = moves_at_last;
            }
            if heap.index + 1 == reel.moments.len() {
                slots = Slots::of(heap);
            }
        }

        drop(player);

        let censuses = censuses.finish();
        let mut leaks = leaks::find(reel, &censuses);
        if let Some(causes) = &mut causes {
            leaks.start_up_until = causes.end_of_start_up(&leaks);
        }
        let memory = memory.finish(leaks.start_up_until);
        let last = censuses.exact.last();
        let mut classes = classes.finish(last);
        let fragmentation = fragmentation.finish();
        let malloc = malloc.finish(memory.as_ref().map_or(0, |memory| memory.growth.from_cycle));
        let findings = Findings {
            censuses: &censuses,
            memory: memory.as_ref(),
            fragmentation: fragmentation.as_ref(),
            trusts_blocks: malloc.as_ref().is_some_and(|malloc| malloc.trusted != Some(false)),
        };
        let causes = causes.map(|causes| causes.finish(findings, &mut leaks, depth == Depth::Members)).transpose()?;
        leaks.forget_early_releases(reel, &censuses);
        if let Some(bytes) = causes.as_ref().and_then(|causes| causes.real_bytes.as_ref()) {
            classes.iter_mut().for_each(|row| row.real_bytes = Some(bytes.get(&row.name).copied().unwrap_or(0)));
        }
        let allocated = classes.iter().map(|class| class.allocated).sum();
        let live = last.map(|census| census.classes.values().map(|alive| alive.objects).sum());
        let (first_event, last_event) = (&reel.moments[0], reel.last());
        let end = reel.notices.iter().find(|notice| notice.topic == Topic::END);
        let (causes, members) = causes.map(|causes| (causes.all, causes.members)).unwrap_or_default();
        let report = Report {
            reel: reel.id.clone(),
            allocated,
            allocated_by_vm: (!reel.is_import()).then(|| {
                last_event
                    .allocated
                    .saturating_sub(first_event.allocated)
                    .saturating_sub(moves_at_last.saturating_sub(moves_at_first))
            }),
            live,
            live_as_of: last.map(|census| census.at.cycle),
            coverage: Coverage {
                exact: !reel.has_gaps(),
                complete: reel.is_complete(),
                ended_by_exec: reel.exec.is_some(),
                before_exec: reel.exec.map_or(BeforeExec::default(), |exec| BeforeExec {
                    allocated: exec.allocated.saturating_sub(last_event.allocated),
                    rss: exec.rss,
                }),
                missed_cycles: reel.missed_cycles(),
                deleted_segments: reel.deleted_segments,
                ended_early: end.map(|notice| notice.text.clone()),
                duration_s: seconds(last_event.time.saturating_sub(first_event.time)),
                range: reel.part().map(|_| [first_event.cycle, last_event.cycle]),
                notices: reel.notices.iter().map(|notice| notice.text.clone()).collect(),
            },
            gc: gc.finish(),
            slots,
            sites: sites.finish(&classes),
            classes,
            fragmentation,
            malloc,
            causes,
            memory,
            trace: tuning.and_then(|tuning| tuning.finish(leaks.start_up_until).ok()),
            leaks,
            probes: Probes::of(reel)?,
            markers: reel
                .markers
                .iter()
                .map(|marker| MarkerRow {
                    label: marker.label.clone(),
                    time_s: seconds(marker.time),
                    cycle: marker.cycle,
                })
                .collect(),
        };
        Ok((report, members))
    }
}

/// From Ruby 3.4 on, `total_allocated_objects` also counts each object that a compaction moves.
fn moves_counted_as_allocations(reel: &Reel, heap: &Heap) -> u64 {
    let moves = reel.header.stat_index("total_moved_objects").and_then(|at| heap.event.stats.get(at).copied());
    moves.filter(|_| reel.header.ruby.split('.').map_while(|part| part.parse::<u32>().ok()).ge([3, 4])).unwrap_or(0)
}
