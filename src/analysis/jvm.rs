//! What a reel from JRuby holds: the JVM's collections and the probes, but no heap.

use anyhow::Result;
use serde::Serialize;

use super::probes::Probes;
use super::{milliseconds, seconds};
use crate::reel::wire::event::{Event, EventKind, InfoValue};
use crate::replay::Reel;

#[derive(Debug, Serialize)]
pub struct JvmReport {
    pub reel: String,
    pub jruby: String,
    pub coverage: Coverage,
    pub gc: Collections,
    pub probes: Option<Probes>,
}

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub complete: bool,
    pub missed_cycles: u64,
    /// `None` if the reel has no end.
    pub duration_s: Option<f64>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Collections {
    pub count: usize,
    pub minor: usize,
    pub major: usize,
    /// On the wall clock. A concurrent collector lets the program run for most of it.
    pub time_ms: f64,
    pub cycles: Vec<Collection>,
}

#[derive(Debug, Serialize)]
pub struct Collection {
    pub cycle: u64,
    pub invoke_time_s: f64,
    pub time_ms: f64,
    pub major: bool,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub collector: String,
    pub reason: String,
}

impl JvmReport {
    pub fn of(reel: &Reel) -> Result<JvmReport> {
        let (mut cycles, mut start, mut player) = (Vec::new(), None, reel.play());
        while let Some(heap) = player.advance()? {
            match heap.event.kind {
                EventKind::Start => start = Some(heap.event.clone()),
                EventKind::EndSweep => {
                    cycles.extend(start.take().map(|start| Collection::between(&start, &heap.event)))
                }
                _ => {}
            }
        }
        let major = cycles.iter().filter(|cycle| cycle.major).count();
        let time_ms = cycles.iter().fold(0.0, |sum, cycle| sum + cycle.time_ms);
        Ok(JvmReport {
            reel: reel.id.clone(),
            jruby: reel.header.jruby.clone(),
            coverage: Coverage {
                complete: reel.is_complete(),
                missed_cycles: reel.missed_cycles(),
                duration_s: reel.is_complete().then(|| seconds(reel.last().time)),
                notices: reel.notices.iter().map(|notice| notice.text.clone()).collect(),
            },
            gc: Collections { count: cycles.len(), minor: cycles.len() - major, major, time_ms, cycles },
            probes: Probes::of(reel)?,
        })
    }
}

impl Collection {
    pub fn between(start: &Event, end: &Event) -> Collection {
        let [collector, reason] = [0, 1].map(|index| match end.info.get(index) {
            Some(InfoValue::Symbol(text)) => text.clone(),
            _ => String::new(),
        });
        let [bytes_before, bytes_after] = [start, end].map(|event| event.stats.first().copied().unwrap_or(0));
        Collection {
            cycle: end.cycle,
            invoke_time_s: seconds(start.time),
            time_ms: milliseconds(end.time.saturating_sub(start.time)),
            major: end.major,
            bytes_before,
            bytes_after,
            collector,
            reason,
        }
    }
}
