//! What changed between two runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Report;
use super::sites::{Place, SiteRow};

#[derive(Debug, Serialize)]
pub struct Diff {
    #[serde(flatten)]
    pub total: Counts,
    pub cycles: Option<Change>,
    /// In whole milliseconds.
    pub gc_time_ms: Option<Change>,
    pub peak_rss: Option<Change>,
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
        Diff {
            total: counts(total(before), total(after)),
            cycles: both(|report| Some(report.gc.as_ref()?.count)),
            gc_time_ms: both(|report| Some(report.gc.as_ref()?.time_ms.round() as u64)),
            peak_rss: both(|report| Some(report.memory.as_ref()?.peak_rss)),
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
