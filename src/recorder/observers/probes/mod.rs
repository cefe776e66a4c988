//! `record --probes`. `docs/reference/probes.md` says what each one measures.

mod hits;
mod loading;
mod pattern;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::hits::{Hits, hit_here};
use self::loading::Loading;
use self::pattern::Pattern;
use crate::heap::name::Name;
use crate::heap::stacks::CalledMethod;
use crate::observe::reel_file::ReelFile;
use crate::observe::{Allocation, HeapEvent, Observer, Running, Wants};
use crate::runtime::hook_table::{self, Loss};
use crate::vm::access::Still;
use crate::vm::hook_events::{CodeEvent, LoaderCall, event};
use crate::vm::splice::Spliced;
use crate::wire::event::EventKind;
use crate::wire::kinds::Type;
use crate::wire::notes::Topic;
use crate::wire::probes::{Hit, Lane, Outcome, Probe, ProbeSet};
use crate::wire::settings::Settings;

fn method_probes() -> [(u32, Probe); 4] {
    [
        (event::CALL, Probe::METHOD),
        (event::RETURN, Probe::METHOD.end()),
        (event::C_CALL, Probe::CMETHOD),
        (event::C_RETURN, Probe::CMETHOD.end()),
    ]
}

pub struct Probes {
    /// What the probes that are on need for as long as they are.
    lasting: Wants,
    pattern: Pattern,
    /// Tells this pattern from those of other reels.
    filter: u64,
    loading: Loading,
    hits: Hits,
}

impl Probes {
    pub fn new(settings: &Settings) -> Probes {
        static FILTERS: AtomicU64 = AtomicU64::new(0);
        Probes {
            lasting: needs(settings.probes),
            pattern: Pattern::new(settings.methods.as_deref().unwrap_or("*")),
            filter: FILTERS.fetch_add(1, Relaxed),
            loading: Loading::default(),
            hits: Hits::new(settings.probes, settings.size_limit()),
        }
    }

    #[inline]
    fn allows(&self, method: &mut CalledMethod) -> bool {
        if method.verdict.is_none_or(|(filter, _)| filter != self.filter) {
            method.verdict = Some((self.filter, self.pattern.allows(method.name.text())));
        }
        method.verdict.is_some_and(|(_, allowed)| allowed)
    }
}

fn needs(on: ProbeSet) -> Wants {
    let loads = on.has_group("require") || on.has_group("parse");
    let events = method_probes().map(|(event, probe)| (event, on.has(probe))).into_iter().chain([
        (event::RAISE, on.has(Probe::RAISE)),
        (event::NEWOBJ, on.has_group("create")),
        (event::SCRIPT_COMPILED, loads),
    ]);
    let splice = match loads {
        true if on.has(Probe::PARSE) => Spliced::LoadingAndEval,
        true => Spliced::Loading,
        false => Spliced::None,
    };
    Wants {
        exec: false,
        heap: true,
        events: events.filter(|&(_, is_on)| is_on).fold(0, |all, (event, _)| all | event),
        splice,
        malloc_rate: None,
    }
}

impl Observer<ReelFile> for Probes {
    fn wants(&self) -> Wants {
        let times_searches = self.hits.on.has_span(Probe::FIND) || self.hits.on.has(Probe::PARSE);
        // On Ruby 3, a hook that is switched in another Ractor switches the main one's off.
        let watches_search = times_searches && self.loading.is_searching() && !hook_table::ractors_started();
        self.lasting.and(Wants::events(if watches_search { event::NEWOBJ } else { 0 }))
    }

    fn heap_event(&mut self, heap: &mut HeapEvent, out: &mut ReelFile) {
        let probes: &[Probe] = match heap.event.kind {
            EventKind::Start => &[Probe::MARK],
            EventKind::EndMark => &[Probe::MARK.end(), Probe::SWEEP],
            EventKind::EndSweep => &[Probe::SWEEP.end()],
            _ => &[],
        };
        self.hits.end_period(probes, heap.event.time, out);
    }

    fn allocation(&mut self, allocation: &mut Allocation, out: &mut ReelFile) -> u64 {
        let (object, creates) = (allocation.object, self.lasting.events & event::NEWOBJ != 0);
        self.loading.allocation(object, &mut self.hits, out);
        let probe = match object.ty() {
            Type::ARRAY => Probe::ARRAY,
            Type::HASH => Probe::HASH,
            Type::STRING => Probe::STRING,
            Type::SYMBOL => Probe::SYMBOL,
            _ => Probe::OBJECT,
        };
        if self.hits.on.has(probe)
            && let Some(class) = allocation.tables.classes.name_of(object)
            && let Some(hit) = hit_here(object.still, probe, Lane { thread: object.still.thread(), fiber: 0 })
        {
            self.hits.push(Hit { name: class.text().as_bytes(), ..hit }, out);
        }
        if creates || self.loading.is_searching() { allocation.number + 1 } else { u64::MAX }
    }

    fn code_event(&mut self, what: &CodeEvent, running: &mut Running, out: &mut ReelFile) {
        let (still, lane) = (running.still, running.lane);
        match *what {
            CodeEvent::Method { event, owner, label } => {
                let method = running.tables.stacks.called_method(owner, label);
                if self.allows(method)
                    && let Some((_, probe)) = method_probes().into_iter().find(|&(known, _)| known == event)
                    && let Some(hit) = hit_here(still, probe, lane)
                {
                    self.hits.push(Hit { name: method.name.text().as_bytes(), ..hit }, out);
                }
            }
            CodeEvent::Raise(exception) => {
                let class = exception.and_then(|exception| running.tables.classes.name_of(exception));
                if let Some(hit) = hit_here(still, Probe::RAISE, lane) {
                    let (name, (file, line)) = (class.map_or("", Name::text).as_bytes(), still.program_line());
                    self.hits.push(Hit { name, file, line, ..hit }, out);
                }
            }
            CodeEvent::Compiled { path, evaluated } => {
                self.loading.compiled(path, evaluated, running, &mut self.hits, out)
            }
        }
    }

    fn loader_entered(&mut self, call: &LoaderCall, running: &mut Running, out: &mut ReelFile) -> bool {
        self.lasting.splice != Spliced::None && self.loading.enter(call, running, &mut self.hits, out)
    }

    fn loader_left(&mut self, still: Still, call: u64, outcome: Outcome, out: &mut ReelFile) {
        self.loading.leave(still, call, outcome, &mut self.hits, out);
    }

    fn loss(&mut self, loss: Loss, out: &mut ReelFile) {
        let matters = match loss {
            Loss::AllocationsOnFullStack | Loss::AllocationsBesideRactors => self.lasting.events & event::NEWOBJ != 0,
            Loss::CodeEventsOnFullStack => self.lasting.events & event::CODE != 0,
            Loss::Splice => self.lasting.splice != Spliced::None,
        };
        if matters {
            out.notice(Topic::PROBES, loss.notice());
        }
    }
}
