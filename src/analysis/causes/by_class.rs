//! The leaks that show without a graph. With sites, what grows is told apart by its line; else by its class alone.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Cause, Kind, Manner};
use super::counts::Counts;
use super::draft::{self, Draft, Measure};
use super::evidence::{Evidence, Replacement};
use super::history::{Growth, History};
use super::picks::{Cohort, Lives, Sites};
use super::strata::{Fates, Stratum};
use super::summary::{Sum, Summary};
use super::timeline::Period;
use crate::analysis::leaks::{self, Basis, Leak};
use crate::analysis::sites::Place;
use crate::replay::{ClassId, FrameId};

/// Searches among a leak's classes, and along lines that call each other, end here. It keeps the work linear.
const MOST_SEARCHED: usize = 64;

/// `by_census` are the classes that grew for at least half of the run.
pub fn find(evidence: &Evidence, by_census: Vec<Leak>, can_judge: bool) -> Vec<Draft> {
    let mut strata = BTreeMap::<ClassId, Vec<(Stratum, &Fates)>>::new();
    evidence
        .strata
        .fates
        .iter()
        .for_each(|(&stratum, fates)| strata.entry(stratum.0).or_default().push((stratum, fates)));
    let known: FxHashSet<ClassId> = by_census.iter().flat_map(Leak::classes).collect();
    let mut drafts: Vec<Draft> = by_census.into_iter().map(|leak| of_leak(evidence, &strata, leak)).collect();
    if can_judge && evidence.has_late_major() {
        let mut others = Vec::new();
        for (_, strata) in strata.iter().filter(|(class, _)| !known.contains(class)) {
            let mut lines = BTreeMap::<_, Vec<_>>::new();
            let line = |site| evidence.line(site).filter(|_| evidence.has_every_site());
            strata
                .iter()
                .for_each(|&(stratum, fates)| lines.entry(line(stratum.1)).or_default().push((stratum, fates)));
            others.extend(lines.values().filter_map(|strata| of_strata(evidence, strata)));
        }
        others.sort_by_key(|draft| draft.head.map(|head| evidence.ranks.of(head)));
        drafts.extend(others);
    }
    let mut drafts = join(evidence, drafts);
    drafts.retain_mut(|draft| {
        let Some(leak) = &mut draft.leak else { return false };
        let replacement = evidence.replacement(leak.head.id, leak.head.objects as f64, false);
        let is_net = leak.basis == Basis::Counts || replacement == Replacement::No;
        leak.certain &= is_net;
        (draft.cause.certain, draft.cause.slots_only) = (leak.certain, true);
        let objects = leak.with.iter().map(|it| it.objects).sum::<u64>() + leak.head.objects;
        (is_net || replacement == Replacement::Perhaps) && !draft::is_boot(evidence, objects)
    });
    drafts
}

/// The living of a stratum from some period on, without what loading code made.
fn living(evidence: &Evidence, (_, site): Stratum, fates: &Fates, from: Period) -> (Counts, Sum) {
    let mut members = Counts::default();
    fates.alive.iter().for_each(|(period, count)| members.add(evidence.period(site, period), count as u32));
    let objects = members.sum(|period| period >= from);
    let bytes = (fates.slot_bytes as f64 * objects / fates.alive.total().max(1.0)) as u64;
    (members, Sum { objects: objects as u64, slot_bytes: bytes, bytes, ..Sum::default() })
}

fn of_leak(evidence: &Evidence, strata: &BTreeMap<ClassId, Vec<(Stratum, &Fates)>>, leak: Leak) -> Draft {
    let (reel, from) = (evidence.reel, evidence.timeline.begin().min(Period::MAX.into()) as Period);
    let is_named = |frame: &FrameId| leak.sites.iter().any(|site| site.place == Place::of(reel, *frame));
    let mut summary = Summary::default();
    for &(stratum @ (class, site), fates) in leak.classes().flat_map(|class| strata.get(&class)).flatten() {
        if site.is_some_and(|site| reel.sites.stack(site).iter().any(is_named)) {
            let sum = living(evidence, stratum, fates, from).1;
            summary.add(Some(class), site, Sum { entries: if class == leak.head.id { sum.objects } else { 0 }, ..sum });
        }
    }
    pick(evidence, &leak, &mut summary);
    let cause = Cause {
        class: Some(leak.head.class.clone()),
        objects: Some(leak.head.objects),
        bytes_per_second: leak.per_second.map(|it| it * leak.total_bytes as f64 / leak.head.objects.max(1) as f64),
        first_cycle: Some(leak.first_cycle),
        last_cycle: Some(leak.last_cycle),
        manner: if leak.basis == Basis::Counts && !reel.has_gaps() { Manner::Backlog } else { Manner::Plain },
        ..Cause::new(Kind::Leak, leak.total_bytes)
    };
    Draft { cause, summary, head: Some(leak.head.id), leak: Some(leak), ..Draft::default() }
}

/// Notes the objects that a census has counted. Where their class has other survivors too, only the leak's lines count.
fn pick(evidence: &Evidence, leak: &Leak, summary: &mut Summary) {
    let censuses = || evidence.censuses.exact.iter().filter(|census| census.at.cycle <= leak.last_cycle);
    let Some(event) = censuses().next_back().map(|census| evidence.event_of(census)) else { return };
    let mut sites = FxHashMap::<_, Vec<_>>::default();
    for &(class, site) in summary.parts.keys().filter(|_| evidence.has_every_site()) {
        sites.entry(class).or_default().push(Sites::Only(site));
    }
    for leaked in std::iter::once(&leak.head).chain(&leak.with) {
        let lives = match leak.basis {
            Basis::Dumps => Lives::FirstInDump(leak.first_cycle),
            Basis::Births if leaked.exact => Lives::FromCycle(leak.first_cycle),
            _ => Lives::FromCycleOrUndated(leak.first_cycle),
        };
        let sites = sites.remove(&Some(leaked.id)).filter(|_| !leaked.exact).unwrap_or(vec![Sites::Any]);
        if leaked.id == leak.head.id && !leaked.exact && sites == [Sites::Any] {
            summary.picks.steady_from = Some(leak.first_cycle);
        }
        summary.picks.cohorts.extend(sites.into_iter().map(|site| Cohort { event, class: leaked.id, site, lives }));
    }
    if leak.basis == Basis::Counts {
        let since = censuses().filter(|census| census.at.cycle >= leak.first_cycle);
        let counts: Vec<_> = since.map(|it| (evidence.event_of(it), it.of(leak.head.id).objects)).collect();
        summary.picks.sizes = counts.iter().map(|&(event, count)| (event, count.saturating_sub(counts[0].1))).collect();
    }
}

/// Growth that the class's census does not show: it is recent, or lies among other objects of the class.
fn of_strata(evidence: &Evidence, strata: &[(Stratum, &Fates)]) -> Option<Draft> {
    let (mut members, mut died) = (Counts::default(), Counts::default());
    for &(stratum, fates) in strata {
        members.add_all(&living(evidence, stratum, fates, 0).0);
        died.add_all(&fates.died);
    }
    let moment = evidence.strata.counted_at;
    let at =
        Measure { time: evidence.timeline.periods.at(moment), cycle: evidence.reel.moments[moment].cycle, factor: 1.0 };
    let clock = &evidence.timeline.until(at.time);
    let growth: Growth = History { clock, members: &members, earlier: Vec::new(), died: &died }.judge().growth()?;
    // Where objects of the kind also die, only the census's rules tell a leak from a cache.
    let is_new = |period| period >= growth.from;
    if !leaks::growth::lasting(&[members.sum(is_new)], &[died.sum(is_new)]) {
        return None;
    }
    let mut summary = Summary::default();
    for &(stratum, fates) in strata {
        let sum = living(evidence, stratum, fates, growth.from).1;
        summary.add(Some(stratum.0), stratum.1, Sum { entries: sum.objects, ..sum });
        let (class, site, lives) = (stratum.0, Sites::Only(stratum.1), Lives::FromPeriod(growth.from));
        summary.picks.cohorts.push(Cohort { event: moment, class, site, lives });
    }
    let mut draft = Draft::growing(evidence, Kind::Leak, summary, growth, at);
    let census = evidence.censuses.exact.last()?;
    draft.add_leak(evidence, growth.share, |class| census.of(class).objects);
    draft.is_leak_of_objects(evidence, growth, at).then_some(draft)
}

/// Objects that are made at the line of a leak, or in what that line calls, are part of it. Without lines, so are those
/// of a core class that began to grow together with it.
fn join(evidence: &Evidence, drafts: Vec<Draft>) -> Vec<Draft> {
    let sites = &evidence.reel.sites;
    let main_site = |draft: &Draft| {
        let most = draft.summary.parts.iter().max_by_key(|&(key, sum)| (sum.entries, key));
        most.and_then(|(key, _)| key.1).filter(|_| evidence.has_every_site())
    };
    let mut by_line = FxHashMap::default();
    for (index, draft) in drafts.iter().enumerate() {
        main_site(draft).into_iter().for_each(|site| _ = by_line.entry(sites.top(site)).or_insert(index));
    }
    let outer = |(index, draft): (usize, &Draft)| match main_site(draft) {
        Some(site) => sites.stack(site).iter().rev().find_map(|frame| by_line.get(frame).copied()).unwrap_or(index),
        None if draft.cause.certain || !draft.head.is_some_and(|it| leaks::is_core(evidence.reel.kinds.class(it))) => {
            index
        }
        None => {
            let began = |draft: &Draft| draft.cause.first_cycle.map(|it| evidence.timeline.periods.of_cycle(it));
            let is_in_step = |other: &Draft| began(other).zip(began(draft)).is_some_and(|(a, b)| a.abs_diff(b) <= 1);
            drafts.iter().position(is_in_step).unwrap_or(index)
        }
    };
    let outers: Vec<usize> = drafts.iter().enumerate().map(outer).collect();
    let mut drafts: Vec<Option<Draft>> = drafts.into_iter().map(Some).collect();
    for index in 0..drafts.len() {
        let target =
            std::iter::successors(Some(index), |&at| Some(outers[at])).take(MOST_SEARCHED).find(|&at| outers[at] == at);
        if let Some(target) = target.filter(|&target| target != index)
            && let Some(part) = drafts[index].take()
            && let Some(whole) = &mut drafts[target]
        {
            absorb(whole, part);
        }
    }
    drafts.into_iter().flatten().collect()
}

fn absorb(whole: &mut Draft, mut part: Draft) {
    part.summary.parts.values_mut().for_each(|sum| sum.entries = 0);
    whole.summary.absorb(part.summary);
    let (Some(leak), Some(other)) = (&mut whole.leak, part.leak) else { return };
    let cause = &mut whole.cause;
    cause.bytes_per_second = cause.bytes_per_second.map(|it| it * (1.0 + part.cause.bytes as f64 / cause.bytes as f64));
    (cause.bytes, leak.total_bytes) = (cause.bytes + part.cause.bytes, leak.total_bytes + other.total_bytes);
    for leaked in [other.head].into_iter().chain(other.with) {
        let same = std::iter::once(&mut leak.head)
            .chain(leak.with.iter_mut().take(MOST_SEARCHED))
            .find(|it| it.id == leaked.id);
        match same {
            Some(same) => (same.objects, same.bytes) = (same.objects + leaked.objects, same.bytes + leaked.bytes),
            None => leak.with.push(leaked),
        }
    }
    cause.objects = Some(leak.head.objects);
}
