//! Readies one cause of the verdict for `gif --cause`.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::causes;
use super::members::{caveat, label, why_not_shown};
use super::verdict::why_unjudged;
use crate::analysis::Report;
use crate::analysis::causes::{Members, Shown};
use crate::film::{Feature, Membership, Spotlight};
use crate::reel::text::{counted, size};
use crate::reel::wire::ledger::PageUse;
use crate::replay::{PageId, Reel, Slot};

/// An error lists this many causes at most.
const MOST_LISTED: usize = 5;

impl Membership for Members {
    fn has_object(&self, slot: Slot) -> bool {
        self.includes(slot)
    }

    fn has_page(&self, page: PageId) -> bool {
        self.includes_page(page)
    }

    fn has_memory(&self, address: u64, used_for: PageUse) -> bool {
        self.includes_memory(address, used_for)
    }
}

/// `number` counts the causes from 1, the largest first.
pub fn feature(reel: &Reel, number: usize) -> Result<Feature> {
    let (report, all) = Report::with_members(reel)?;
    let Some((cause, members)) = number.checked_sub(1).and_then(|index| report.causes.iter().zip(all).nth(index))
    else {
        bail!(no_such_cause(reel, &report, number));
    };
    let brief = format!("{}, {}", causes::title(cause), size(cause.bytes));
    ensure!(members.shown != Shown::Nothing, "cause {number} ({brief}) cannot be drawn: {}", why_not_shown(reel));

    let (shown, label) = (members.shown, label(cause, &members));
    let class = cause.class.clone().filter(|_| members.of_class > 0);
    let other_objects = match &class {
        _ if members.objects == members.of_class => None,
        _ if shown == Shown::Pages => Some("others that keep those pages".into()),
        Some(_) => Some("rest of the cause".into()),
        None => Some(label.clone()),
    };
    let (pages, memory) =
        (Some(label.clone()).filter(|_| shown == Shown::Pages), Some(label).filter(|_| shown == Shown::Memory));
    // The font has no arrow.
    let caption = format!("Cause {number}. {}", causes::sentence(&report, cause)).replace('→', "->");
    let feature = Feature {
        statement: [caption].into_iter().chain(caveat(cause, &members)).collect(),
        events: members.events.clone(),
        counted_at: members.event,
        objects: members.objects,
        course: members.course(reel)?,
        spotlight: Spotlight { members: Arc::new(members), class, other_objects, pages, memory },
    };
    Ok(feature.trimmed())
}

fn no_such_cause(reel: &Reel, report: &Report, number: usize) -> String {
    if report.causes.is_empty() {
        let remedy = match why_unjudged(reel, report) {
            Some(why) => format!("leaks cannot be judged: {why}"),
            None => "leave out --cause to film the whole heap".into(),
        };
        return format!("the verdict on reel {} has no cause to show; {remedy}", reel.id);
    }
    let listed = (1..).zip(&report.causes).take(MOST_LISTED);
    let listed: Vec<String> =
        listed.map(|(number, cause)| format!("{number} ({}, {})", causes::title(cause), size(cause.bytes))).collect();
    let more = if report.causes.len() > MOST_LISTED { " or another that `heapreel report --all` lists" } else { "" };
    let count = counted(report.causes.len() as u64, "cause");
    format!("there is no cause {number}: the verdict on reel {} has {count}; name {}{more}", reel.id, listed.join(", "))
}
