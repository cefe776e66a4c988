//! The few sentences that a report opens with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use super::remedies::remedy;
use super::words::{duration, grew, percent, place};
use super::{causes, growth, tune};
use crate::analysis::Report;
use crate::analysis::causes::{Cause, Kind, Manner, Shown};
use crate::analysis::leaks::{Leaked, Unjudged};
use crate::analysis::processes::{Distinction, Process};
use crate::analysis::tuning::Prospect;
use crate::reel::text::{counted, grouped, shell_path, shell_word, size};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::EventKind;
use crate::replay::Reel;

/// How many leaks get a sentence, and how many of what is held.
const MOST_OF_A_SORT: usize = 3;

#[derive(Debug, Serialize)]
pub struct Sentence {
    #[serde(flatten)]
    pub about: Finding,
    /// An index into the report's causes, if it tells of one.
    pub cause: Option<usize>,
    /// Holds names as the program spelled them: escape it before it is shown.
    pub text: String,
    /// A shell command that shows the finding.
    pub command: Option<String>,
}

impl Sentence {
    fn new(about: Finding, text: String, command: Option<String>) -> Sentence {
        Sentence { about, cause: None, text, command }
    }
}

/// What a sentence is about; a number is an index into the report's list of such findings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "about", content = "index", rename_all = "snake_case")]
pub enum Finding {
    /// The opening; it is `Memory` instead if much of the growth lies outside the slots.
    Growth,
    Process(usize),
    Leak(usize),
    /// One that has no row in `leaks`.
    Cause(usize),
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
    /// It opens with the growth, and then gives its causes, the largest first.
    pub fn verdict(&self) -> Vec<Sentence> {
        self.verdict_with(MOST_OF_A_SORT)
    }

    /// With a sentence for this many causes of each sort.
    pub fn verdict_with(&self, most: usize) -> Vec<Sentence> {
        let (process, causes) = (self.process(), &self.report.causes);
        let (first, last) = match &process {
            Some(Sentence { about: Finding::Process(index), .. })
                if self.processes[*index].leaked_bytes.is_some()
                    && !causes.iter().any(|it| it.is_leak() && it.certain) =>
            {
                (process, None)
            }
            _ => (None, process),
        };
        let mut sentences: Vec<Sentence> = first.into_iter().chain(self.opening()).collect();
        let mut told = BTreeMap::new();
        for (index, cause) in causes.iter().enumerate() {
            // Certain leaks are counted apart, so that larger growth which is not certain never hides them.
            let count = told.entry((causes::title(cause), cause.is_leak())).or_insert(0);
            *count += 1;
            sentences.extend((*count <= most).then(|| self.cause(index, cause)));
        }
        let more = told.iter().filter(|((_, is_leak), _)| *is_leak).map(|(_, count)| count.saturating_sub(most));
        let rest = [more_leaks(more.sum()), self.no_leak(), self.released(), last, self.compaction(), self.gc()];
        sentences.extend(rest.into_iter().flatten());

        let mut suggested = BTreeSet::new();
        sentences.iter_mut().for_each(|it| _ = it.command.take_if(|command| !suggested.insert(command.clone())));
        sentences
    }

    fn opening(&self) -> Option<Sentence> {
        let (memory, coverage) = (self.report.memory.as_ref()?, &self.report.coverage);
        let has_start = coverage.deleted_segments == 0 && coverage.range.is_none() && !self.reel.header.attached;
        let text = growth::opening(memory, has_start);
        Some(match growth::is_outside_slots(memory) {
            true => Sentence::new(Finding::Memory, text, self.command("export", "--to trace -o trace.json")),
            false => Sentence::new(Finding::Growth, text, None),
        })
    }

    fn cause(&self, index: usize, cause: &Cause) -> Sentence {
        let about = match (cause.leak, cause.kind) {
            (Some(leak), _) => Finding::Leak(leak),
            (None, Kind::Fragmentation) => Finding::Fragmentation,
            _ => Finding::Cause(index),
        };
        let words = [Some(causes::sentence(self.report, cause)), remedy(self.reel, self.report, cause)];
        let text = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Sentence { cause: Some(index), ..Sentence::new(about, text, self.command_for(index, cause)) }
    }

    /// One that shows something which the sentence does not say.
    fn command_for(&self, index: usize, cause: &Cause) -> Option<String> {
        let has_samples = self.report.malloc.as_ref().is_some_and(|malloc| malloc.trusted != Some(false));
        let other_paths = cause.leak.is_some_and(|leak| self.report.leaks.found[leak].holders.len() > 1);
        let holders = || self.command("holders", "");
        match (cause.kind, cause.shown) {
            (Kind::Leak, _) if other_paths || cause.manner == Manner::InMalloc && self.reel.has(Tag::GRAPH) => {
                holders()
            }
            (Kind::Fragmentation | Kind::Allocator | Kind::GcDisabled | Kind::Peak, _)
            | (Kind::Leak, Shown::Objects) => self.film_of_cause(index),
            _ if has_samples => self.command("export", "--to pprof -o heap.pprof"),
            _ if cause.kind != Kind::NativeLeak && self.reel.has(Tag::GRAPH) => holders(),
            _ => self.film_of_cause(index),
        }
    }

    /// `None` if the cause cannot be drawn. No two causes get the same file.
    fn film_of_cause(&self, index: usize) -> Option<String> {
        let stem = |cause: &Cause| match cause.kind {
            Kind::Leak | Kind::NativeLeak => "leak",
            Kind::Held => "held",
            Kind::Peak => "peak",
            Kind::Allocator => "memory",
            Kind::Fragmentation => "pages",
            Kind::GcDisabled => "garbage",
        };
        let (causes, number) = (&self.report.causes, index + 1);
        let cause = Some(&causes[index]).filter(|cause| cause.shown != Shown::Nothing)?;
        let is_taken = causes[..index].iter().any(|other| other.shown != Shown::Nothing && stem(other) == stem(cause));
        let suffix = if is_taken { format!("-{number}") } else { String::new() };
        // In a part of the reel, the causes are others.
        let part = self.reel.part_name().map(|name| format!("--gc={} ", shell_word(name))).unwrap_or_default();
        self.command("gif", &format!("{part}--cause {number} -o {}{suffix}.gif", stem(cause)))
    }

    fn command(&self, name: &str, flags: &str) -> Option<String> {
        let reel = if self.one_of_several { format!(" --reel {}", shell_word(&self.reel.id)) } else { String::new() };
        Some(format!("heapreel {name} {}{reel} {flags}", self.dir_word()).trim_end().into())
    }

    fn dir_word(&self) -> String {
        let flag_like = self.dir.as_os_str().as_encoded_bytes().starts_with(b"-");
        shell_path(&Path::new(if flag_like { "." } else { "" }).join(self.dir))
    }

    fn film_of(&self, class: &str, file: &str) -> Option<String> {
        self.command("gif", &format!("--picker class --class {} -o {file}", shell_word(class)))
    }

    fn process(&self) -> Option<Sentence> {
        let (index, process) = self.processes.iter().enumerate().find(|(_, process)| process.stands_out.is_some())?;
        let leaking = self.processes.iter().filter(|process| process.leaked_bytes.is_some()).count() as u64;
        let why = match (process.stands_out?, &process.leak) {
            (Distinction::Leak, leak) => {
                let others = match leaking - 1 {
                    0 => "no other process shows such growth".into(),
                    others => format!("that is more than in the {} that grew too", counted(others, "other")),
                };
                let what = leak.as_ref().map(|leak| format!(" ({} {})", grouped(leak.objects), leak.class));
                format!("it leaked {}{}, and {others}", size(process.leaked_bytes?), what.unwrap_or_default())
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
            cause: None,
            text: format!(
                "Of {}, {} stands out: {why}.{aside}",
                counted(self.processes.len() as u64, "reel"),
                process.reel
            ),
            command: elsewhere
                .then(|| format!("heapreel report {} --reel {}", self.dir_word(), shell_word(&process.reel))),
        })
    }

    fn no_leak(&self) -> Option<Sentence> {
        let (report, reel) = (self.report, self.reel);
        // Growth that is not certain has said so itself.
        if let Some(why) =
            why_unjudged(reel, report).filter(|_| report.leaks.unjudged != Some(Unjudged::UncertainGrowth))
        {
            let holders = self.command("holders", "").filter(|_| reel.header.attached && reel.has(Tag::GRAPH));
            return Some(Sentence::new(Finding::LeaksUnjudged, format!("Leaks cannot be judged: {why}."), holders));
        }
        let last = report.live_as_of.max(reel.graphs().last().map(|graph| graph.cycle))?;
        let text = match report.leaks.start_up_until {
            _ if report.causes.iter().any(Cause::is_leak) => return None,
            None => format!("No leak seen: nothing kept piling up from dump 1 to dump {last}."),
            Some(first) if reel.has_blocks() => {
                format!(
                    "No leak seen: from cycle {first} to {last}, neither objects nor malloc's blocks kept piling up."
                )
            }
            Some(first) => format!(
                "No leak of objects seen: from cycle {first} to {last}, none kept piling up. Outside the slots, a leak of under a few MiB would not show{}.",
                if reel.header.malloc_rate == 0 { "; --diagnose looks there too" } else { "" },
            ),
        };
        Some(Sentence::new(Finding::NoLeak, text, None))
    }

    fn released(&self) -> Option<Sentence> {
        let is_told = |class: &String| {
            self.report.causes.iter().any(|it| it.holder.is_some() && it.class.as_ref() == Some(class))
        };
        let (index, leak) =
            self.report.leaks.released.iter().enumerate().find(|(_, leak)| !is_told(&leak.head.class))?;
        let text = format!(
            "{} grew steadily up to cycle {}, by {}{}, but the last major collection freed them. If that was only because the program was ending, they leak while it runs.",
            leak.head.class,
            leak.last_cycle,
            if leak.head.exact { "" } else { "about " },
            counted(leak.head.objects, "object"),
        );
        Some(Sentence::new(Finding::Released(index), text, self.film_of(&leak.head.class, "growth.gif")))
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
        Some(Sentence::new(Finding::Compaction(index), text, command))
    }

    fn gc(&self) -> Option<Sentence> {
        let (report, gc) = (self.report, self.report.gc.as_ref()?);
        let at_least = if report.coverage.exact { "" } else { "at least " };
        // An attached reel may be so short that the collection at its end is most of what it has.
        let header = &self.reel.header;
        let is_collected = report.memory.as_ref().is_some_and(|memory| !memory.ends_with_garbage);
        let own = gc.cycles.last().filter(|_| header.attached && (header.final_gc || header.holders) && is_collected);
        let is_longest = own.is_some_and(|own| Some(own.cycle) == gc.pauses.longest_cycle);
        let mut text = match gc.pauses.count {
            0 => "No collection was recorded.".into(),
            _ if own.is_some() && gc.count == 1 => "The only collection was heapreel's own, at the end.".into(),
            _ => format!(
                "GC took {at_least}{} of the CPU time: {} in {}, with a longest pause of {}{}{}.",
                percent(gc.percent / 100.0),
                duration(gc.time_ms),
                counted(gc.count, "cycle"),
                duration(gc.pauses.longest_ms),
                if gc.pauses.longest_ms > gc.time_ms && header.attached { " on the wall clock" } else { "" },
                if is_longest { ", in heapreel's own collection at the end" } else { "" },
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
        let Some(prospect) = report.trace.as_ref().and_then(Prospect::of) else {
            return Some(Sentence::new(Finding::Gc, text, self.command("gif", "--picker age -o heap.gif")));
        };
        text += " Other GC settings should save time, at a price in memory.";
        let budget = prospect.max_rss.map(tune::budget_flag).unwrap_or_default();
        Some(Sentence::new(Finding::Gc, text, self.command("tune", &budget)))
    }
}

fn more_leaks(more: usize) -> Option<Sentence> {
    let text = format!("The table of causes has {} more, smaller than these.", grouped(more as u64));
    (more > 0).then(|| Sentence::new(Finding::MoreLeaks, text, None))
}

/// `600 String`, or `~600 String` for an estimate.
pub(super) fn quantity(leaked: &Leaked) -> String {
    format!("{}{} {}", if leaked.exact { "" } else { "~" }, grouped(leaked.objects), leaked.class)
}

/// The cause and the remedy, if a report cannot say whether anything leaks.
pub(super) fn why_unjudged(reel: &Reel, report: &Report) -> Option<String> {
    let final_gc = match reel.last().kind {
        _ if report.coverage.range.is_some() => "choose a range that ends with one",
        _ if reel.exec.is_some() => "call GC.start before exec, which leaves no time for one at the end",
        EventKind::Finish if !reel.header.final_gc => "record with --final-gc, which runs one at the end",
        _ if reel.header.attached => "attach for longer, with --diagnose",
        _ if reel.header.holders_on_growth => "let the process run longer, or end the reel with `heapreel stop`",
        _ => "for a process that is killed or still runs, record with --holders=growth",
    };
    Some(match report.leaks.unjudged? {
        Unjudged::NoMajor => format!("too few major collections ran (none), and only those tell live objects from old garbage; {final_gc}"),
        Unjudged::EarlyMajor => format!("too few major collections ran (none after cycle {}), and only those tell live objects from old garbage; {final_gc}", report.live_as_of?),
        Unjudged::TooFewCycles if reel.header.attached => "too little ran while it was attached; attach for longer, with --diagnose, while the process is at work".into(),
        Unjudged::TooFewCycles if reel.header.site_rate == 1 => "too little ran to tell growth from start-up; record more work".into(),
        Unjudged::TooFewCycles => "too few collections ran to tell growth from start-up; record more work, or call GC.start now and then".into(),
        Unjudged::OnlyStartUp => "the program was loading code or data for most of the run, and too few collections came after; record more work".into(),
        Unjudged::Gaps => "gaps in the reel hide when objects were born, and too few major collections were seen to judge from counts; call GC.start now and then".into(),
        Unjudged::DoubtfulDumps => reel.doubt_about_dumps()?.trim_end_matches('.').into(),
        Unjudged::UncertainGrowth => {
            let cause = report.causes.iter().find(|cause| cause.is_leak())?;
            let (bytes, what) = (size(cause.bytes), causes::what(report, cause) + &causes::origin(cause));
            format!("{bytes} may be a leak or a cache that is still filling ({what}); `heapreel report` says how to tell")
        }
        Unjudged::TooFewDumps => "that takes three dumps of one process; import them together, oldest first".into(),
    })
}
