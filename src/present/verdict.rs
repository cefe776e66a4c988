//! The few sentences that a report opens with.

use std::path::Path;

use serde::Serialize;

use super::growth::{self, Growth};
use super::holders::arrows;
use super::words::{amount, duration, grew, listed, percent, place};
use crate::analysis::holders::{GARBAGE, Row};
use crate::analysis::leaks::{Basis, Leak, Leaked, Unjudged};
use crate::analysis::ledger::Part;
use crate::analysis::processes::{Distinction, Process};
use crate::analysis::{Report, share};
use crate::reel::text::{counted, grouped, shell_path, shell_word, size};
use crate::reel::wire::chunk::Tag;
use crate::replay::Reel;

/// How many leaks get a sentence.
const MOST_LEAKS: usize = 3;
/// Nearly empty pages get a sentence only if they are this share of the heap's pages, since every heap has a few.
const FRAGMENTED_SHARE: f64 = 0.4;
/// They must also take this many bytes: a small heap wastes too little to matter.
const FRAGMENTED_BYTES: u64 = 2 << 20;
/// A line that allocated more than this share of a leak is named as its only one.
const SOLE_SITE_SHARE: f64 = 0.95;

#[derive(Debug, Serialize)]
pub struct Sentence {
    #[serde(flatten)]
    pub about: Finding,
    /// Holds names as the program spelled them: escape it before it is shown.
    pub text: String,
    /// A shell command that shows the finding.
    pub command: Option<String>,
}

/// What a sentence is about; a number is an index into the report's list of such findings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "about", content = "index", rename_all = "snake_case")]
pub enum Finding {
    Process(usize),
    Leak(usize),
    MoreLeaks,
    NoLeak,
    LeaksUnjudged,
    Released(usize),
    Memory,
    Fragmentation,
    Compaction(usize),
    Gc,
}

/// A reel with its findings, and what a command needs to name it.
pub struct Subject<'a> {
    pub dir: &'a Path,
    pub reel: &'a Reel,
    /// The recording has other reels too.
    pub one_of_several: bool,
    pub report: &'a Report,
    /// Empty unless the recording's processes are compared.
    pub processes: &'a [Process],
}

impl Subject<'_> {
    /// What matters most comes first.
    pub fn verdict(&self) -> Vec<Sentence> {
        let (process, leaks) = (self.process(), &self.report.leaks);
        let (first, last) = match &process {
            Some(Sentence { about: Finding::Process(index), .. })
                if self.processes[*index].leak.is_some() && leaks.found.is_empty() =>
            {
                (process, None)
            }
            _ => (None, process),
        };
        let mut sentences: Vec<Sentence> = first.into_iter().collect();
        sentences.extend(leaks.found.iter().enumerate().take(MOST_LEAKS).map(|(index, leak)| self.leak(index, leak)));
        let rest = [
            self.more_leaks(),
            self.memory(),
            self.no_leak(),
            self.released(),
            last,
            self.fragmentation(),
            self.compaction(),
            self.gc(),
        ];
        sentences.extend(rest.into_iter().flatten());
        sentences
    }

    fn command(&self, name: &str, flags: &str) -> Option<String> {
        let reel = if self.one_of_several { format!(" --reel {}", shell_word(&self.reel.id)) } else { String::new() };
        Some(format!("heapreel {name} {}{reel} {flags}", self.dir_word()))
    }

    fn dir_word(&self) -> String {
        let flag_like = self.dir.as_os_str().as_encoded_bytes().starts_with(b"-");
        shell_path(&Path::new(if flag_like { "." } else { "" }).join(self.dir))
    }

    fn film_of(&self, leak: &Leak) -> Option<String> {
        self.command("gif", &format!("--picker class --class {} -o leak.gif", shell_word(&leak.head.class)))
    }

    fn process(&self) -> Option<Sentence> {
        let (index, process) = self.processes.iter().enumerate().find(|(_, process)| process.stands_out.is_some())?;
        let leaking = self.processes.iter().filter(|process| process.leak.is_some()).count() as u64;
        let why = match (process.stands_out?, &process.leak) {
            (Distinction::Leak, Some(leak)) => {
                let others = match leaking - 1 {
                    0 => "no other process shows such growth".into(),
                    others => format!("that is more than in the {} that grew too", counted(others, "other")),
                };
                format!("{} kept growing in it, by {}, and {others}", leak.class, counted(leak.objects, "object"))
            }
            (Distinction::RssGrowth, _) => {
                format!("its RSS {}, at least twice as much as any other's", grew(process.rss_growth?))
            }
            _ => format!("it allocated {}, at least twice as many as any other", counted(process.allocated, "object")),
        };
        let elsewhere = process.reel != self.reel.id;
        let aside =
            if elsewhere { format!(" The rest of this report is about reel {}.", self.reel.id) } else { String::new() };
        Some(Sentence {
            about: Finding::Process(index),
            text: format!(
                "Of {}, {} stands out: {why}.{aside}",
                counted(self.processes.len() as u64, "reel"),
                process.reel
            ),
            command: elsewhere
                .then(|| format!("heapreel report {} --reel {}", self.dir_word(), shell_word(&process.reel))),
        })
    }

    fn leak(&self, index: usize, leak: &Leak) -> Sentence {
        let (class, first, last) = (&leak.head.class, leak.first_cycle, leak.last_cycle);
        let objects = format!("{}{}", about(&leak.head), counted(leak.head.objects, "object"));
        let rate = leak.per_second.map(|rate| format!(" ({} a second)", amount(rate))).unwrap_or_default();
        let mut text = match leak.basis {
            Basis::Births => format!(
                "{class} keeps growing: {objects} born all through cycles {first} to {last}{rate} were still alive at the last major collection."
            ),
            Basis::Counts => format!(
                "{class} keeps growing: its count rose steadily by {objects}{rate} over the major collections from cycle {first} to {last}."
            ),
            Basis::Dumps => format!("{class} piles up: dump {last} still has {objects} born between dumps 1 and 2."),
        };
        let mut with: Vec<String> = leak.with.iter().take(3).map(quantity).collect();
        with.extend((leak.with.len() > 3).then(|| "other".into()));
        text += &match with.is_empty() {
            true => format!(" That is {} of slots.", size(leak.total_bytes)),
            false => {
                format!(
                    " With the {} objects that grew in step, that is {} of slots.",
                    listed(with),
                    size(leak.total_bytes)
                )
            }
        };
        match leak.sites.first() {
            Some(site) if site.share > SOLE_SITE_SHARE => text += &format!(" Allocated at {}.", place(&site.place)),
            Some(site) => {
                text += &format!(" Of these, {} were allocated at {}.", percent(site.share), place(&site.place))
            }
            None => {}
        }
        if let Some(Row { objects, retained_bytes, path, .. }) = &leak.holder {
            let some = if objects * 20 >= leak.head.objects * 19 {
                "They".into()
            } else {
                format!("Of them, {}", grouped(*objects))
            };
            text += &match path[0] == GARBAGE {
                true => format!(" {some} are garbage that awaits a collection; call GC.start before each dump."),
                false => format!(" {some} are held by {}, and retain {}.", arrows(path), size(*retained_bytes)),
            };
        }
        let lacking = [
            (self.report.sites.site_rate == 0, "--sites to get their line"),
            (leak.holder.is_none(), "--holders to see what holds them"),
        ];
        let advice = listed(lacking.iter().filter(|(lacks, _)| *lacks).map(|(_, flag)| format!("with {flag}")));
        if index == 0 && leak.basis != Basis::Dumps && !advice.is_empty() {
            text += &format!(" Record {advice}.");
        }
        Sentence { about: Finding::Leak(index), text, command: self.film_of(leak) }
    }

    fn more_leaks(&self) -> Option<Sentence> {
        let more = self.report.leaks.found.get(MOST_LEAKS..).filter(|more| !more.is_empty())?;
        let text = format!("The table of leaks has {} more, smaller than these.", grouped(more.len() as u64));
        Some(Sentence { about: Finding::MoreLeaks, text, command: None })
    }

    fn no_leak(&self) -> Option<Sentence> {
        let (leaks, as_of) = (&self.report.leaks, self.report.live_as_of.unwrap_or(0));
        let (about, text) = match leaks.unjudged {
            _ if !leaks.found.is_empty() => return None,
            Some(_) => (Finding::LeaksUnjudged, format!("Leaks cannot be judged: {}.", why_unjudged(self.report)?)),
            None if self.reel.is_import() => (
                Finding::NoLeak,
                format!("No leak seen: next to nothing that was born between dumps 1 and 2 is still in dump {as_of}."),
            ),
            None => (
                Finding::NoLeak,
                format!(
                    "No leak of objects seen: from cycle {} to the last major collection (cycle {as_of}), no class kept piling up survivors.",
                    leaks.start_up_until?
                ),
            ),
        };
        Some(Sentence { about, text, command: None })
    }

    fn released(&self) -> Option<Sentence> {
        let leak = self.report.leaks.released.first()?;
        let text = format!(
            "{} grew steadily up to cycle {}, by {}{}, but the last major collection freed them. If that was only because the program was ending, they leak while it runs.",
            leak.head.class,
            leak.last_cycle,
            about(&leak.head),
            counted(leak.head.objects, "object"),
        );
        Some(Sentence { about: Finding::Released(0), text, command: self.film_of(leak) })
    }

    fn memory(&self) -> Option<Sentence> {
        let Growth { text, largest } = growth::outside_slots(self.reel, self.report)?;
        let command = match largest {
            Some(Part::MallocUsed) if self.report.malloc.as_ref().is_some_and(|it| it.trusted != Some(false)) => {
                self.command("export", "--to pprof -o heap.pprof")
            }
            Some(Part::MallocFree) if self.reel.has(Tag::RESIDENT) => {
                self.command("gif", "--picker memory -o memory.gif")
            }
            Some(Part::MallocUsed) if self.reel.has(Tag::GRAPH) => {
                self.command("holders", "").map(|command| command.trim_end().into())
            }
            _ => self.command("export", "--to trace -o trace.json"),
        };
        Some(Sentence { about: Finding::Memory, text, command })
    }

    fn picture_of_pages(&self, cycle: u64, event: &str) -> Option<String> {
        self.command("compare", &format!("--picker class,age --gc {cycle}..{cycle} --event {event} -o pages.png"))
    }

    fn fragmentation(&self) -> Option<Sentence> {
        let found = self.report.fragmentation.as_ref()?;
        if share(found.nearly_empty_pages, found.pages) < FRAGMENTED_SHARE
            || found.nearly_empty_bytes < FRAGMENTED_BYTES
        {
            return None;
        }
        let text = format!(
            "The heap is fragmented: {} of its {} ({}) are at most a tenth full, kept alive mostly by {}. The live objects would fit in {}; GC.compact packs those that are not pinned.",
            grouped(found.nearly_empty_pages),
            counted(found.pages, "page"),
            size(found.nearly_empty_bytes),
            found.kept_by.first()?.class,
            counted(found.pages_needed, "page"),
        );
        let command = self.picture_of_pages(found.as_of, self.reel.moments[found.moment].kind.name());
        Some(Sentence { about: Finding::Fragmentation, text, command })
    }

    fn compaction(&self) -> Option<Sentence> {
        let compactions = self.report.fragmentation.as_ref()?.compactions.iter().enumerate();
        let (index, best) =
            compactions.max_by_key(|(_, it)| (it.pages_before.saturating_sub(it.pages_after), it.moved))?;
        let mostly = best
            .pinned_classes
            .first()
            .map(|class_share| format!(", above all {}", class_share.class))
            .unwrap_or_default();
        let text = format!(
            "The compaction in cycle {} moved {}, and took the pages with live objects from {} to {}; {} pinned{mostly}.",
            best.cycle,
            counted(best.moved, "object"),
            grouped(best.pages_before),
            grouped(best.pages_after),
            counted(best.pinned, "object") + " stayed",
        );
        let command = self.command("gif", &format!("--picker change --gc {0}..{0} -o compaction.gif", best.cycle));
        Some(Sentence { about: Finding::Compaction(index), text, command })
    }

    fn gc(&self) -> Option<Sentence> {
        let (report, gc) = (self.report, self.report.gc.as_ref()?);
        let at_least = if report.coverage.exact { "" } else { "at least " };
        let mut text = match gc.pauses.count {
            0 => "No collection was recorded.".into(),
            _ => format!(
                "GC took {at_least}{} of the CPU time: {} in {}, with a longest pause of {}.",
                percent(gc.percent / 100.0),
                duration(gc.time_ms),
                counted(gc.count, "cycle"),
                duration(gc.pauses.longest_ms),
            ),
        };
        if let Some(class) = report.classes.first().filter(|class| class.allocated > 0) {
            let allocated = counted(report.allocated, "object");
            text += &format!(" Of {at_least}{allocated} allocated, {} were {}.", percent(class.share), class.name);
        }
        if let Some(line) = report.sites.lines.first() {
            let about = if report.sites.sites_estimated { "about " } else { "" };
            text += &format!(" The busiest line, with {about}{}, is {}.", percent(line.share), place(&line.place));
        }
        Some(Sentence { about: Finding::Gc, text, command: self.command("gif", "--picker age -o heap.gif") })
    }
}

fn about(leaked: &Leaked) -> &'static str {
    if leaked.exact { "" } else { "about " }
}

/// `600 String`, or `~600 String` for an estimate.
pub(super) fn quantity(leaked: &Leaked) -> String {
    format!("{}{} {}", if leaked.exact { "" } else { "~" }, grouped(leaked.objects), leaked.class)
}

/// The cause and the remedy, if a report cannot say whether anything leaks.
pub(super) fn why_unjudged(report: &Report) -> Option<String> {
    const FINAL_GC: &str = "record with --final-gc, which runs one at the end";
    Some(match report.leaks.unjudged? {
        Unjudged::NoMajor => format!("too few major collections ran (none), and only those tell live objects from old garbage; {FINAL_GC}"),
        Unjudged::EarlyMajor => format!("too few major collections ran (none after cycle {}), and only those tell live objects from old garbage; {FINAL_GC}", report.live_as_of?),
        Unjudged::TooFewCycles => "too few collections ran to tell growth from start-up; record more work, or call GC.start now and then".into(),
        Unjudged::OnlyStartUp => "the program was loading code or data for most of the run, and too few collections came after; record more work".into(),
        Unjudged::Gaps => "gaps in the reel hide when objects were born, and too few major collections were seen to judge from counts; call GC.start now and then".into(),
        Unjudged::TooFewDumps => "that takes three dumps of one process; import them together, oldest first".into(),
    })
}
