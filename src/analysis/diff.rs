//! What changed between two runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Report;
use super::ledger::{ByPart, LedgerRead, Ledgers};
use super::sites::{Place, SiteRow};

#[derive(Debug, Serialize)]
pub struct Diff {
    #[serde(flatten)]
    pub total: Counts,
    pub cycles: Option<Change>,
    /// In whole milliseconds.
    pub gc_time_ms: Option<Change>,
    pub peak_rss: Option<Change>,
    pub memory: MemoryChange,
    /// Neither reel has a gap. If false, counts of allocated objects are lower bounds.
    pub exact: bool,
    /// Those that changed, the largest change first.
    pub classes: Vec<ClassChange>,
    /// Likewise; `None` unless both runs have sites.
    pub sites: Option<Vec<SiteChange>>,
    pub sites_estimated: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Change {
    pub before: u64,
    pub after: u64,
    pub change: i64,
}

impl Change {
    fn new(before: u64, after: u64) -> Change {
        Change { before, after, change: after.wrapping_sub(before) as i64 }
    }
}

/// Each is `None` if neither run has a ledger.
#[derive(Debug, Serialize)]
pub struct MemoryChange {
    /// Between the last reads.
    pub ledger: Option<LedgerChange>,
    /// Between the reads with the highest RSS.
    pub peak_ledger: Option<LedgerChange>,
}

#[derive(Debug, Serialize)]
pub struct LedgerChange {
    pub rss: PartialChange,
    pub pss: PartialChange,
    pub private: PartialChange,
    pub trimmable: PartialChange,
    pub parts: ByPart<PartialChange>,
}

/// A [`Change`] of which a side may be unknown.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct PartialChange {
    pub before: Option<u64>,
    pub after: Option<u64>,
    pub change: Option<i64>,
}

impl LedgerChange {
    fn between(before: Option<LedgerRead>, after: Option<LedgerRead>) -> Option<LedgerChange> {
        let compared = |figure: &dyn Fn(LedgerRead) -> Option<u64>| {
            let (before, after) = (before.and_then(figure), after.and_then(figure));
            let change = before.zip(after).map(|(before, after)| Change::new(before, after).change);
            PartialChange { before, after, change }
        };
        before.or(after).map(|_| LedgerChange {
            rss: compared(&|read| Some(read.rss)),
            pss: compared(&|read| Some(read.pss)),
            private: compared(&|read| Some(read.private)),
            trimmable: compared(&|read| read.trimmable),
            parts: ByPart::new(|part| PartialChange {
                change: before.zip(after).and_then(|(before, after)| after.growth_since(&before, part)),
                ..compared(&|read| read.parts[part])
            }),
        })
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Counts {
    pub allocated: Change,
    /// `None` unless both runs have a major marking.
    pub live: Option<Change>,
}

impl Counts {
    fn size(&self) -> u64 {
        self.allocated.change.unsigned_abs().max(self.live.map_or(0, |live| live.change.unsigned_abs()))
    }
}

#[derive(Debug, Serialize)]
pub struct ClassChange {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Serialize)]
pub struct SiteChange {
    /// As in the second run, if it has the site.
    #[serde(flatten)]
    pub place: Place,
    pub class: String,
    #[serde(flatten)]
    pub counts: Counts,
}

/// The objects of one run.
#[derive(Clone, Copy, Default)]
struct Side {
    allocated: u64,
    live: Option<u64>,
}

impl Diff {
    pub fn between(before: &Report, after: &Report) -> Diff {
        let both = |figure: fn(&Report) -> Option<u64>| Some(Change::new(figure(before)?, figure(after)?));
        let live = both(|report| report.live);
        let counts = |before: Side, after: Side| Counts {
            allocated: Change::new(before.allocated, after.allocated),
            live: live.map(|_| Change::new(before.live.unwrap_or(0), after.live.unwrap_or(0))),
        };

        let mut by_name: BTreeMap<&str, [Side; 2]> = BTreeMap::new();
        for (side, report) in [before, after].into_iter().enumerate() {
            for class in &report.classes {
                by_name.entry(&class.name).or_default()[side] = Side { allocated: class.allocated, live: class.live };
            }
        }
        let class = |(name, [before, after]): (&str, [Side; 2])| ClassChange {
            name: name.into(),
            counts: counts(before, after),
        };
        let site = |[before, after]: [Option<&SiteRow>; 2]| {
            let side = |row: Option<&SiteRow>| {
                row.map_or(Side::default(), |row| Side { allocated: row.cost.allocated, live: row.cost.live })
            };
            let row = after.or(before)?;
            Some(SiteChange {
                place: row.place.clone(),
                class: row.class.clone(),
                counts: counts(side(before), side(after)),
            })
        };
        let sites = || pair(&before.sites.sites, &after.sites.sites).into_iter().filter_map(site);
        let total = |report: &Report| Side { allocated: report.allocated, live: report.live };
        let ledger = |read: fn(&Ledgers) -> Option<LedgerRead>| {
            let side = |report: &Report| read(&report.memory.as_ref()?.reads);
            LedgerChange::between(side(before), side(after))
        };
        Diff {
            total: counts(total(before), total(after)),
            cycles: both(|report| Some(report.gc.as_ref()?.count)),
            gc_time_ms: both(|report| Some(report.gc.as_ref()?.time_ms.round() as u64)),
            peak_rss: both(|report| Some(report.memory.as_ref()?.peak_rss)),
            memory: MemoryChange { ledger: ledger(|it| it.ledger), peak_ledger: ledger(|it| it.peak_ledger) },
            exact: before.coverage.exact && after.coverage.exact,
            classes: ranked(by_name.into_iter().map(class), |class| class.counts),
            sites: (before.sites.site_rate > 0 && after.sites.site_rate > 0)
                .then(|| ranked(sites(), |site| site.counts)),
            sites_estimated: before.sites.sites_estimated || after.sites.sites_estimated,
        }
    }
}

fn ranked<T>(rows: impl Iterator<Item = T>, counts: fn(&T) -> Counts) -> Vec<T> {
    let mut rows: Vec<T> = rows.filter(|row| counts(row).size() > 0).collect();
    rows.sort_by_key(|row| Reverse(counts(row).size()));
    rows
}

/// Matches the sites of two runs. An edit shifts the lines below it, so where a method allocates a
/// class at equally many lines in both runs, these match in order.
fn pair<'a>(before: &'a [SiteRow], after: &'a [SiteRow]) -> Vec<[Option<&'a SiteRow>; 2]> {
    let mut methods: BTreeMap<_, [Vec<&SiteRow>; 2]> = BTreeMap::new();
    for (side, rows) in [before, after].into_iter().enumerate() {
        for row in rows {
            methods.entry((&row.place.file, &row.place.method, &row.class)).or_default()[side].push(row);
        }
    }
    let mut pairs = Vec::new();
    for sides in methods.into_values() {
        let in_order = sides[0].len() == sides[1].len();
        let mut lines: BTreeMap<u32, [Option<&SiteRow>; 2]> = BTreeMap::new();
        for (side, mut rows) in sides.into_iter().enumerate() {
            rows.sort_by_key(|row| row.place.line);
            for (row, order) in rows.into_iter().zip(0..) {
                lines.entry(if in_order { order } else { row.place.line }).or_default()[side] = Some(row);
            }
        }
        pairs.extend(lines.into_values());
    }
    pairs
}
