//! What some objects and blocks are, and where they come from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::CauseSite;
use super::evidence::Evidence;
use super::picks::Picks;
use crate::analysis::share;
use crate::analysis::sites::Place;
use crate::replay::{ClassId, FrameId, SiteId};

const MOST_SITES: usize = 5;
/// A line is named only with this share of the bytes or of the objects. It rejects one that left a few strays.
const LEAST_SHARE: f64 = 0.02;
/// A class names a cause only with between half and this many objects for each entry. It rejects a rare class that
/// happens to be among them, and the many small parts of one large thing.
const MOST_PER_ENTRY: u64 = 4;
/// So few large objects name a cause themselves.
const FEW: u64 = 10;

#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    pub objects: u64,
    pub slot_bytes: u64,
    /// With what they own outside their slots, if that is known.
    pub bytes: u64,
    /// The objects that the accumulation point holds directly.
    pub entries: u64,
    /// Those born in the growth's first period.
    pub first: u64,
}

impl AddAssign for Sum {
    #[inline]
    fn add_assign(&mut self, other: Sum) {
        self.objects += other.objects;
        self.slot_bytes += other.slot_bytes;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.entries += other.entries;
        self.first += other.first;
    }
}

#[derive(Debug, Default)]
pub struct Summary {
    /// Blocks have no class.
    pub parts: FxHashMap<(Option<ClassId>, Option<SiteId>), Sum>,
    /// By site, the whole stacks of those that were sampled for one, with their weights.
    callers: FxHashMap<SiteId, BTreeMap<SiteId, u64>>,
    pub picks: Picks,
}

impl Summary {
    #[inline]
    pub fn add(&mut self, class: Option<ClassId>, site: Option<SiteId>, sum: Sum) {
        *self.parts.entry((class, site)).or_default() += sum;
    }

    pub fn add_block(&mut self, site: Option<SiteId>, bytes: u64) {
        self.add(None, site, Sum { bytes, ..Sum::default() });
    }

    pub fn add_caller(&mut self, site: SiteId, whole: SiteId, weight: u64) {
        *self.callers.entry(site).or_default().entry(whole).or_default() += weight;
    }

    pub fn absorb(&mut self, other: Summary) {
        self.picks.absorb(other.picks);
        other.parts.into_iter().for_each(|((class, site), sum)| self.add(class, site, sum));
        for (site, callers) in other.callers {
            callers.into_iter().for_each(|(whole, weight)| self.add_caller(site, whole, weight));
        }
    }

    pub fn total(&self) -> Sum {
        let mut total = Sum::default();
        self.parts.values().for_each(|&sum| total += sum);
        total
    }

    pub fn classes(&self) -> BTreeMap<ClassId, Sum> {
        let mut classes = BTreeMap::<_, Sum>::new();
        let parts = self.parts.iter().filter_map(|(&(class, _), &sum)| Some((class?, sum)));
        parts.for_each(|(class, sum)| *classes.entry(class).or_default() += sum);
        classes
    }

    /// The class that tells a programmer most, and the one with the most bytes.
    pub fn head(&self, evidence: &Evidence) -> Option<(ClassId, ClassId)> {
        let classes = self.classes();
        let (&heaviest, heavy) = classes.iter().max_by_key(|(_, sum)| sum.bytes)?;
        let entries = classes.values().map(|sum| sum.entries).max().filter(|&most| most > 0).unwrap_or(heavy.objects);
        if heavy.entries == 0
            && heavy.objects == entries
            && entries <= FEW
            && classes.values().all(|it| it.entries == 0)
        {
            return Some((heaviest, heaviest));
        }
        let fits =
            |sum: &Sum| sum.objects * 2 >= entries && (sum.entries > 0 || sum.objects <= entries * MOST_PER_ENTRY);
        let rank = |(class, sum): &(&ClassId, &Sum)| {
            (
                evidence.ranks.of(**class).sort(),
                sum.entries == 0,
                evidence.ranks.of(**class),
                sum.objects.abs_diff(entries),
                Reverse(sum.bytes),
            )
        };
        Some((classes.iter().filter(|(_, sum)| fits(sum)).min_by_key(rank).map_or(heaviest, |it| *it.0), heaviest))
    }

    /// Its parts by whole stack, as far as samples tell, each with its site.
    fn by_caller<'a>(&'a self, evidence: &'a Evidence) -> impl Iterator<Item = (SiteId, SiteId, Sum, f64)> {
        self.parts.iter().filter_map(|(&(_, site), &sum)| Some((site?, sum))).flat_map(|(site, sum)| {
            let mut callers = match self.callers.get(&site) {
                Some(own) => own.iter().map(|(&whole, &weight)| (whole, weight.max(1))).collect(),
                None => evidence.strata.callers(site).to_vec(),
            };
            callers.extend(callers.is_empty().then_some((site, 1)));
            let total = callers.iter().map(|(_, weight)| weight).sum();
            callers.into_iter().map(move |(whole, weight)| (site, whole, sum, share(weight, total)))
        })
    }

    /// The application's lines behind much of it; where a stack has none, its innermost line.
    pub fn lines(&self, evidence: &Evidence) -> FxHashSet<FrameId> {
        let rows = self.rows(evidence);
        rows.into_iter().filter(|row| row.is_notable).map(|row| row.app.unwrap_or(row.line)).collect()
    }

    /// The largest first.
    fn rows(&self, evidence: &Evidence) -> Vec<Row> {
        let (total, mut sums) = (self.total(), BTreeMap::<_, [f64; 3]>::new());
        for (site, whole, sum, part) in self.by_caller(evidence) {
            let app = evidence.origins.app(site).or_else(|| evidence.origins.app(whole));
            let row = sums.entry((evidence.reel.sites.top(site), app)).or_default();
            row.iter_mut().zip([sum.bytes, sum.objects, sum.entries]).for_each(|(to, it)| *to += it as f64 * part);
        }
        let row = |((line, app), [bytes, objects, entries]): (_, [f64; 3])| {
            let share = bytes / total.bytes.max(1) as f64;
            Row {
                line,
                app,
                share,
                entries,
                is_notable: share.max(objects / total.objects.max(1) as f64) >= LEAST_SHARE,
            }
        };
        let mut rows: Vec<Row> = sums.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.share.total_cmp(&a.share));
        rows
    }

    /// The first is the line that makes most of the entries, if there are any; then come those with most bytes.
    pub fn sites(&self, evidence: &Evidence) -> Vec<CauseSite> {
        let mut rows = self.rows(evidence);
        let direct = (0..rows.len()).rev().max_by(|&a, &b| rows[a].entries.total_cmp(&rows[b].entries));
        if let Some(at) = direct.filter(|&at| rows[at].entries > 0.0) {
            rows[at].is_notable = true;
            rows[..=at].rotate_right(1);
        }
        let place = |frame| Place::of(evidence.reel, frame);
        let site = |row: Row| CauseSite { place: place(row.line), share: row.share, app: row.app.map(place) };
        rows.into_iter().filter(|row| row.is_notable).take(MOST_SITES).map(site).collect()
    }

    /// That of at least half of the bytes that have a site.
    pub fn entry_point(&self, evidence: &Evidence) -> Option<String> {
        let (mut sums, mut total) = (BTreeMap::<_, f64>::new(), 0.0);
        for (_, whole, sum, part) in
            self.by_caller(evidence).filter(|_| evidence.reel.has_whole_stacks() || evidence.reel.has_blocks())
        {
            *sums.entry(evidence.origins.entry_point(whole)).or_default() += sum.bytes as f64 * part;
            total += sum.bytes as f64 * part;
        }
        sums.into_iter().find(|(name, bytes)| name.is_some() && bytes * 2.0 >= total)?.0
    }
}

struct Row {
    line: FrameId,
    app: Option<FrameId>,
    share: f64,
    entries: f64,
    is_notable: bool,
}
