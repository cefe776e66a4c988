//! Allocations by gem, by entry point and by the application's line.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Cost, Place, StackRow};
use crate::analysis::origin::Origins;
use crate::analysis::share;
use crate::replay::{ClassId, FrameId, Reel};

#[derive(Debug, Default, Serialize)]
pub struct Totals {
    /// By the allocating line, so as exact as the sites. Like the others, those that allocated most come first.
    pub gems: Vec<Total<Named>>,
    /// These two are estimates, and empty without whole stacks.
    pub entry_points: Vec<Total<Named>>,
    pub app_lines: Vec<Total<Place>>,
}

#[derive(Debug, Serialize)]
pub struct Total<T> {
    #[serde(flatten)]
    pub of: T,
    #[serde(flatten)]
    pub cost: Cost,
    pub share: f64,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Named {
    pub name: String,
}

/// Who is behind most of what a line allocated of one class.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Callers {
    pub app: Option<Place>,
    pub entry_point: Option<String>,
}

/// The origin of each whole stack.
pub(super) struct Attribution<'a> {
    reel: &'a Reel,
    origins: Origins<'a>,
    rows: Vec<Row>,
}

struct Row {
    line: (FrameId, ClassId),
    app: Option<FrameId>,
    entry_point: Option<String>,
    /// For a borrowed stack, the application's frame in the short one. Such a stack serves the totals, but does not
    /// tell who made objects of this class.
    short_app: Option<Option<FrameId>>,
    cost: Cost,
}

impl<'a> Attribution<'a> {
    pub fn new(reel: &'a Reel, whole: &[StackRow]) -> Self {
        let origins = Origins::new(reel);
        let row = |row: &StackRow| {
            let site = row.site?;
            let (app, entry_point) = (origins.app(site), row.is_whole.then(|| origins.entry_point(site)).flatten());
            let short_app = row.borrowed_for.map(|short| origins.app(short));
            Some(Row { line: (reel.sites.top(site), row.class), app, entry_point, short_app, cost: row.cost })
        };
        Attribution { reel, rows: whole.iter().filter_map(row).collect(), origins }
    }

    /// `all` is the number of allocations, with or without a site.
    pub fn totals(&self, short: &[StackRow], all: u64) -> Totals {
        let named = |name: &str| Named { name: name.into() };
        let gems = short.iter().filter_map(|row| Some((self.origins.gem(row.site?), row.cost)));
        let rows = || {
            self.rows
                .iter()
                .filter(|row| self.reel.has_whole_stacks() && (row.cost.allocated > 0 || row.cost.live > Some(0)))
        };
        let entry_points = rows().filter_map(|row| Some((row.entry_point.as_deref()?, row.cost)));
        let app_lines = rows().filter_map(|row| Some((row.app?, row.cost)));
        Totals {
            gems: ranked(gems, named, all),
            entry_points: ranked(entry_points, named, all),
            app_lines: ranked(app_lines, |frame| Place::of(self.reel, frame), all),
        }
    }

    pub fn callers(&self) -> FxHashMap<(FrameId, ClassId), Callers> {
        let entry_points = self.commonest(|row| row.entry_point.as_deref().filter(|_| row.short_app.is_none()));
        let callers = |(line, app): (_, Option<FrameId>)| {
            let entry_point = entry_points[&line].map(str::to_owned);
            (line, Callers { app: app.map(|frame| Place::of(self.reel, frame)), entry_point })
        };
        self.commonest(|row| row.short_app.unwrap_or(row.app)).into_iter().map(callers).collect()
    }

    fn commonest<'r, T: Copy + Ord + Hash>(&'r self, of: impl Fn(&'r Row) -> T) -> FxHashMap<(FrameId, ClassId), T> {
        let mut sums = Vec::from_iter(sums(self.rows.iter().map(|row| ((row.line, of(row)), row.cost))));
        // The last for a line replaces the others.
        sums.sort_by_key(|&(key, cost)| (cost.allocated, cost.live, key));
        sums.into_iter().map(|(key, _)| key).collect()
    }
}

fn sums<K: Eq + Hash>(costs: impl Iterator<Item = (K, Cost)>) -> FxHashMap<K, Cost> {
    let mut sums: FxHashMap<K, Cost> = FxHashMap::default();
    costs.for_each(|(key, cost)| *sums.entry(key).or_default() += cost);
    sums
}

fn ranked<K: Eq + Hash, T: Ord>(
    costs: impl Iterator<Item = (K, Cost)>,
    describe: impl Fn(K) -> T,
    all: u64,
) -> Vec<Total<T>> {
    let total = |(key, cost): (K, Cost)| Total { of: describe(key), cost, share: share(cost.allocated, all) };
    let mut totals: Vec<Total<T>> = sums(costs).into_iter().map(total).collect();
    let rank = |total: &Total<T>| Reverse((total.cost.allocated, total.cost.live));
    totals.sort_by(|a, b| (rank(a), &a.of).cmp(&(rank(b), &b.of)));
    totals
}
