//! A cause while it may still be joined with others.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cause::{Cause, Kind, Manner};
use super::evidence::Evidence;
use super::history::{Growth, LEAST_IN_DUMPS};
use super::summary::{Sum, Summary};
use super::timeline::Scale;
use crate::analysis::leaks::{self, Basis, Leak, Leaked, Rank};
use crate::replay::ClassId;

/// Objects of any number make a leak if they have this many bytes.
const LEAST_BYTES: u64 = 256 << 10;
/// The VM's own objects need this many. It rejects its caches, which fill for as long as new code runs, as in a test suite.
const LEAST_INTERNAL_BYTES: u64 = 1 << 20;
/// So do fewer objects than this that a library makes. It rejects the library's caches, which fill in the same way.
const LEAST_OF_A_LIBRARY: f64 = 100.0;
/// Growth that is not certain needs [`LEAST_BYTES`], or this many objects. It rejects what a page keeps when it is first asked
/// for late in the run.
const LEAST_UNCERTAIN: f64 = 100.0;
/// Growth over less than this share of the run is one bulk load, and no leak, if it kept [`BULK_SURVIVAL`] of all
/// that was allocated meanwhile. It rejects a result that is built at the end.
const BULK_SPAN: f64 = 0.25;
const BULK_SURVIVAL: f64 = 0.3;
/// Growth that spans this share of the run began with it. It rejects a later start for its first few objects' sake.
const FROM_THE_START: f64 = 0.9;
/// What happens in this share of a run is not worth an estimate.
pub const NEGLIGIBLE: f64 = 0.01;

#[derive(Default)]
pub struct Draft {
    pub cause: Cause,
    pub summary: Summary,
    pub head: Option<ClassId>,
    /// Its row of the report's `leaks`.
    pub leak: Option<Leak>,
    /// How many of its bytes lie outside the slots, and how many bytes of sampled blocks are known to be its own.
    pub outside: u64,
    pub sampled: u64,
    /// What it is taken to have gained after it was counted, as a share of what it had then. Its bytes include that.
    pub later: f64,
}

/// When a growth was measured, and how much of what was counted then belongs to it.
#[derive(Clone, Copy)]
pub struct Measure {
    pub time: f64,
    pub cycle: u64,
    /// It went on after that, to this many times its size.
    pub factor: f64,
}

impl Draft {
    /// With the figures of `summary` times `factor`.
    pub fn new(evidence: &Evidence, kind: Kind, summary: Summary, factor: f64) -> Draft {
        let (total, head) = (summary.total(), summary.head(evidence));
        let name = |class| evidence.reel.kinds.class(class).name.clone();
        let cause = Cause {
            class: head.map(|(head, _)| name(head)),
            objects: head.map(|(head, _)| scaled(summary.classes()[&head].objects, factor)),
            heaviest: head.filter(|(head, heaviest)| head != heaviest).map(|(_, heaviest)| name(heaviest)),
            ..Cause::new(kind, scaled(total.bytes, factor))
        };
        let outside = scaled(total.bytes.saturating_sub(total.slot_bytes), factor);
        Draft { cause, summary, head: head.map(|(head, _)| head), leak: None, outside, sampled: 0, later: 0.0 }
    }

    /// What keeps growing.
    pub fn growing(evidence: &Evidence, kind: Kind, summary: Summary, growth: Growth, at: Measure) -> Draft {
        let periods = &evidence.timeline.periods;
        let mut draft = Draft::new(evidence, kind, summary, growth.share * at.factor);
        draft.later = at.factor - 1.0;
        let after_start_up = periods.start(evidence.timeline.begin());
        // A backlog's members are younger than it is, and an object that swells is older.
        let began = match growth.from == 0 && growth.span < FROM_THE_START {
            true => at.time - growth.span * (at.time - after_start_up),
            false => periods.start(growth.from.into()),
        };
        let seconds = (periods.seconds(at.time) - periods.seconds(began)) * at.factor;
        let cause = &mut draft.cause;
        (cause.certain, cause.first_cycle, cause.last_cycle) =
            (growth.certain, Some(periods.cycle(began)), Some(at.cycle));
        cause.bytes_per_second = (periods.scale != Scale::Dumps && seconds > 0.0).then(|| cause.bytes as f64 / seconds);
        cause.manner = if growth.is_backlog { Manner::Backlog } else { Manner::Plain };
        draft
    }

    /// Whether it is large enough for a leak of objects, and more than one bulk load.
    pub fn is_leak_of_objects(&self, evidence: &Evidence, growth: Growth, at: Measure) -> bool {
        let Some(rank) = self.head.map(|head| evidence.ranks.of(head)) else { return false };
        let clock = evidence.timeline.until(at.time);
        let least = match rank {
            Rank::Program | Rank::Library if clock.scale == Scale::Dumps => LEAST_IN_DUMPS,
            rank => rank.least_objects().max(if growth.certain { 0.0 } else { LEAST_UNCERTAIN }),
        };
        let is_bulk = growth.span < BULK_SPAN
            && clock.scale != Scale::Dumps
            && is_bulk(evidence, self.summary.total().objects, growth.span, at.time);
        let is_large = match rank {
            Rank::Internal => self.cause.bytes >= LEAST_INTERNAL_BYTES,
            _ if self.is_few_of_a_library(evidence) => self.cause.bytes >= LEAST_INTERNAL_BYTES,
            _ => self.cause.bytes >= LEAST_BYTES || self.cause.objects.unwrap_or(0) as f64 >= least,
        };
        is_large && !is_bulk && !is_boot(evidence, self.summary.total().objects)
    }

    /// Such as the statements that a database adapter prepares, one whenever a page is first asked for.
    fn is_few_of_a_library(&self, evidence: &Evidence) -> bool {
        let mut entries = self.summary.parts.iter().filter(|(_, sum)| sum.entries > 0);
        (self.cause.objects.unwrap_or(0) as f64) < LEAST_OF_A_LIBRARY
            && entries.all(|(&(_, site), _)| evidence.line(site).is_some_and(|line| !evidence.origins.is_app(line)))
    }

    /// Gives it its row of `leaks`. `live` counts all objects of a class.
    pub fn add_leak(&mut self, evidence: &Evidence, factor: f64, live: impl Fn(ClassId) -> u64) {
        let (Some(head), cause) = (self.head, &self.cause) else { return };
        let basis = match cause.manner {
            Manner::Swelling => Basis::Sizes,
            _ if evidence.reel.is_import() => Basis::Dumps,
            Manner::Backlog => Basis::Counts,
            _ => Basis::Births,
        };
        let factor = if basis == Basis::Sizes { 1.0 } else { factor };
        let leaked = |(&id, sum): (&ClassId, &Sum)| {
            let objects = if basis == Basis::Dumps { sum.first } else { scaled(sum.objects, factor) };
            let bytes = scaled(sum.slot_bytes, objects as f64 / sum.objects.max(1) as f64);
            let class = evidence.reel.kinds.class(id).name.clone();
            Leaked { id, class, objects, exact: factor == 1.0, bytes, live: live(id) }
        };
        let mut with: Vec<Leaked> = self.summary.classes().iter().map(leaked).collect();
        let total_bytes = with.iter().map(|leaked| leaked.bytes).sum();
        let head = with.remove(with.iter().position(|leaked| leaked.id == head).expect("the head is among them"));
        with.retain(|leaked| leaked.objects > 0);
        with.sort_by_key(|leaked| Reverse(leaked.objects));

        let mut lines = BTreeMap::new();
        for (&(_, site), sum) in self.summary.parts.iter().filter(|((class, _), _)| *class == Some(head.id)) {
            evidence.line(site).into_iter().for_each(|line| *lines.entry(line).or_insert(0.0) += sum.objects as f64);
        }
        let (first_cycle, last_cycle) = (cause.first_cycle.unwrap_or(0), cause.last_cycle.unwrap_or(0));
        let counts = |_: &f64| !matches!(basis, Basis::Dumps | Basis::Sizes);
        let per_cycle = (last_cycle > first_cycle).then(|| head.objects as f64 / (last_cycle - first_cycle) as f64);
        self.leak = Some(Leak {
            total_bytes,
            basis,
            certain: cause.certain,
            first_cycle,
            last_cycle,
            per_second: cause.bytes_per_second.map(|it| it * head.objects as f64 / cause.bytes as f64).filter(counts),
            per_cycle: per_cycle.filter(counts),
            sites: leaks::ranked_sites(evidence.reel, lines.into_iter().map(|(line, it)| (it, line)).collect()),
            holder: None,
            holders: Vec::new(),
            head,
            with,
        });
    }

    /// Takes in sampled blocks. What `ObjectSpace.memsize_of` counts may be the same memory, so the larger holds.
    pub fn add_sampled(&mut self, bytes: u64) {
        self.sampled += bytes;
        let (cause, more) = (&mut self.cause, self.sampled.saturating_sub(self.outside));
        cause.bytes_per_second = cause.bytes_per_second.map(|it| it * (1.0 + more as f64 / cause.bytes.max(1) as f64));
        (cause.bytes, self.outside) = (cause.bytes + more, self.outside + more);
    }
}

/// Whether so many objects are much of all that was allocated in this share of the run up to `time`.
pub fn is_bulk(evidence: &Evidence, objects: u64, span: f64, time: f64) -> bool {
    objects as f64 >= BULK_SURVIVAL * span * evidence.timeline.until(time).total
}

/// Whether so many objects are a table that the process built before it did nothing but wait.
pub fn is_boot(evidence: &Evidence, objects: u64) -> bool {
    is_bulk(evidence, objects, 1.0, evidence.timeline.periods.end()) && evidence.worked_at_once()
}

fn scaled(number: u64, factor: f64) -> u64 {
    (number as f64 * factor).round() as u64
}
