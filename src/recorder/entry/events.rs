//! Shows the heap to the observers: at the collector's events, and as a reel begins and finishes.

use super::recorder::{self, Recorder};
use crate::heap::Heap;
use crate::heap::cycles::Clocks;
use crate::observe::HeapEvent;
use crate::runtime::{faults, safe_points};
use crate::vm::access::{Jumps, SafePoint, Still};
use crate::vm::hook_events::{GcHook, event};
use crate::vm::page_list::{Compaction, Fit, Stamp};
use crate::vm::stats::{self, Counter};
use crate::vm::{Vm, hooks, proof};
use crate::wire::event::EventKind;
use crate::wire::notes::Topic;

/// Where a major START cannot list pages, the ENTER before it does. But such an ENTER also fires for
/// each page that the heap grows by, so it lists only once the heap has grown by this fraction.
const RELIST_FRACTION: u64 = 128;

const NO_GRAPH_NOTICE: &str = "the reference graph is missing, since another Ractor was running, an exception cut \
    its capture short, or the program let no thread take it";

/// A moment at which the list of pages can be read.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub still: Still<'a>,
    pub stamp: Stamp,
}

pub fn on_gc(hook: &GcHook) {
    recorder::with(hook.still, |recorder| {
        recorder.observers.vm_event(hook.still, hook.event);
        if hook.event == event::START {
            recorder.heap.cycles.started = stats::cycle();
        }
        match hook.event {
            event::ENTER => recorder.enter(hook),
            event::EXIT => recorder.exit(hook),
            _ if !recorder.observers.wants().heap => {}
            event::START => recorder.cycle_event(hook, EventKind::Start),
            event::END_MARK => recorder.cycle_event(hook, EventKind::EndMark),
            _ => recorder.cycle_event(hook, EventKind::EndSweep),
        }
    });
}

pub fn on_compaction(compaction: &Compaction) {
    recorder::with(compaction.still, |Recorder { heap, observers, .. }| {
        let began = Clocks::now();
        let relocation = heap.page_list.relocation(compaction);
        if let Some(relocation) = relocation.and_then(|relocation| heap.tables.follow_compaction(relocation)) {
            observers.compaction(&relocation);
            heap.cycles.count_own_time(began, false);
        }
    });
}

/// Outside a collection: finishes the cycle under way, and runs `work` on the locked recorder with a current
/// list of pages.
pub fn between_cycles<T>(
    safe_point: &mut SafePoint,
    work: impl FnOnce(&mut Recorder, Moment) -> T,
) -> Jumps<Option<T>> {
    let Some(vm) = Vm::get().filter(|_| !faults::has_given_up()) else { return Ok(None) };
    let listed = safe_point.list_pages(vm)?;
    Ok(safe_point.still().and_then(|still| {
        recorder::with(still, |recorder| {
            let moment = Moment { still, stamp: listed.stamp };
            recorder.heap.page_list.replace(listed);
            recorder.heap.tables.refresh(vm);
            recorder.end_cycle(true);
            recorder.observers.report_losses();
            work(recorder, moment)
        })
    }))
}

impl Recorder {
    fn enter(&mut self, hook: &GcHook) {
        self.heap.cycles.enter(hook.still, hook.is_idle);
        if !hook.is_idle {
            return;
        }
        if self.has_reel_due() {
            // A forked child is about to collect before it has reached a safe point.
            self.list_pages(hook);
            self.begin_reels(Moment { still: hook.still, stamp: hook.stamp() });
        } else if !hook.can_always_list() && self.observers.wants().heap {
            let may_grow = || hook.still.vm.stats.counter(Counter::Allocatable) > 0;
            match self.heap.page_list.fit(hook.stamp()) {
                Fit::Exact => {}
                Fit::Short(new) if new * RELIST_FRACTION < self.heap.page_list.len() as u64 && may_grow() => {}
                Fit::Short(_) | Fit::Unsafe => self.list_pages(hook),
            }
        }
    }

    fn exit(&mut self, hook: &GcHook) {
        if let Some(pause) = self.heap.cycles.exit(hook.still) {
            self.observers.pause(&pause);
            self.end_cycle(false);
        }
    }

    fn end_cycle(&mut self, is_over: bool) {
        self.heap.cycles.take_summary(is_over).inspect(|summary| self.observers.cycle_end(summary));
    }

    fn list_pages(&mut self, hook: &GcHook) {
        if let Some(listed) = hook.list_pages() {
            self.heap.page_list.replace(listed);
        }
    }

    fn cycle_event(&mut self, hook: &GcHook, kind: EventKind) {
        let (began, moment) = (Clocks::now(), Moment { still: hook.still, stamp: hook.stamp() });
        if self.heap.page_list.fit(moment.stamp) != Fit::Exact {
            self.list_pages(hook);
        }
        if kind == EventKind::Start {
            self.end_cycle(true);
        }
        self.observers.report_losses();
        self.show(moment, kind, began, None);
        self.heap.cycles.count_own_time(began, kind == EventKind::Start);
    }

    /// Opens a reel for each session that should have one. No cycle may be under way.
    pub fn begin_reels(&mut self, moment: Moment) {
        for id in self.session_ids() {
            if let Some(reel) = self.session(id).filter(|it| it.is_due()).and_then(|it| it.open_reel(moment.still.vm)) {
                self.observers.reels.push(reel);
                hooks::skip_to_allocation(0);
                self.show(moment, EventKind::Begin, Clocks::now(), Some(id));
            }
        }
    }

    /// Writes `finish`, and why the reel ends early if it does. No cycle may be under way.
    pub fn finish_reel(&mut self, moment: Moment, session: u64, reason: Option<&str>) {
        let lacks_graph = self.session(session).is_some_and(|session| session.lacks_graph());
        if let Some(reel) = self.observers.reel(session) {
            if lacks_graph {
                reel.file.notice(Topic::GRAPH, NO_GRAPH_NOTICE);
            }
            reason.inspect(|reason| reel.file.notice(Topic::END, reason));
            self.show(moment, EventKind::Finish, Clocks::now(), Some(session));
            self.close_reels(|id, _| id == session);
        }
    }

    /// Closes the reels that `which` picks, by their session and whether a write has failed.
    fn close_reels(&mut self, which: impl Fn(u64, bool) -> bool) {
        for reel in self.observers.reels.extract_if(.., |reel| which(reel.session, reel.file.failure.is_some())) {
            let session = self.sessions.iter_mut().find(|session| session.id == reel.session);
            session.expect("a reel has a session").close_reel(reel);
        }
    }

    /// Shows an event to one session's reel, or to all observers.
    fn show(&mut self, moment: Moment, kind: EventKind, at: Clocks, only: Option<u64>) {
        let Heap { page_list, tables, cycles } = &mut self.heap;
        // Only the START of a major cycle after a gap can lack a safe list; it is left out.
        let Some(pages) = page_list.pages(moment.still, moment.stamp) else { return };
        if kind == EventKind::EndMark
            && !std::mem::replace(&mut self.is_proven, true)
            && let Err(reason) = proof::check_marking(pages)
        {
            self.observers.reels.drain(..).for_each(|reel| reel.file.destroy());
            return faults::give_up(&reason);
        }
        let event = &cycles.read_event(pages, kind, at);
        tables.begin_event(pages, event);
        self.blocks.update(moment.still, tables, event);
        let pause = only.is_none().then_some(cycles.pause_number);
        let mut heap = HeapEvent { pages, tables, blocks: &self.blocks, event, pause };
        match only {
            Some(session) => self.observers.reel(session).into_iter().for_each(|reel| reel.heap_event(&mut heap)),
            None => self.observers.heap_event(&mut heap),
        }
        if only.is_none() {
            self.blocks.forget_changes();
        }
        if kind == EventKind::EndMark {
            tables.end_marking(pages, event);
        }
        if self.observers.reels.iter().any(|reel| reel.file.failure.is_some()) {
            self.close_reels(|_, has_failed| has_failed);
            safe_points::request();
        }
    }
}
