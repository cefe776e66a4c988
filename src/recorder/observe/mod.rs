//! The `Observer` trait, and the dispatch of the VM's events to all observers.

pub mod blocks;
pub mod reel_file;
pub mod spacing;
mod stack_ids;
mod total_size;

use std::any::Any;

use self::blocks::BlockTable;
use self::reel_file::ReelFile;
use crate::heap::cycles::CycleSummary;
use crate::heap::tables::Tables;
use crate::os::exec::Exec;
use crate::runtime::hook_table::Loss;
use crate::vm::access::Still;
use crate::vm::hook_events::{CodeEvent, LoaderCall};
use crate::vm::object::Object;
use crate::vm::page_list::{Pages, Relocation};
use crate::vm::splice::Spliced;
use crate::wire::event::{Event, Pause};
use crate::wire::probes::{Lane, Outcome};

/// What an observer needs of the VM. The recorder installs the union of all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wants {
    /// The heap at each event, the pauses, and each cycle's summary.
    pub heap: bool,
    /// The bits of `vm::hook_events::event`.
    pub events: u32,
    pub splice: Spliced,
    /// Samples of malloc, at least one in so many bytes.
    pub malloc_rate: Option<u64>,
    /// The calls of `exec`.
    pub exec: bool,
}

impl Wants {
    pub const HEAP: Wants = Wants { heap: true, events: 0, splice: Spliced::None, malloc_rate: None, exec: false };

    pub fn events(events: u32) -> Wants {
        Wants { events, ..Wants::default() }
    }

    pub fn and(self, other: Wants) -> Wants {
        Wants {
            heap: self.heap || other.heap,
            events: self.events | other.events,
            splice: self.splice.max(other.splice),
            malloc_rate: self.malloc_rate.into_iter().chain(other.malloc_rate).min(),
            exec: self.exec || other.exec,
        }
    }
}

/// The heap at one event.
pub struct HeapEvent<'a> {
    pub pages: Pages<'a>,
    pub tables: &'a mut Tables,
    pub blocks: &'a BlockTable,
    /// Its `time` is one of `os::now`.
    pub event: &'a Event,
    /// Tells one pause from another; `None` outside a collection. The program does not run within one.
    pub pause: Option<u64>,
}

/// A new object.
pub struct Allocation<'a> {
    pub object: Object<'a>,
    /// It counts the allocations that the hook has seen.
    pub number: u64,
    pub tables: &'a mut Tables,
}

/// The program's running code, outside any collection.
pub struct Running<'a> {
    pub still: Still<'a>,
    pub lane: Lane,
    pub tables: &'a mut Tables,
}

/// Every method runs while the recorder is locked, so none may allocate through Ruby, and one that is called
/// inside a collection has only 8 KiB of stack. An observer is also told of what only others want.
///
/// `Out` is where it writes: a [`ReelFile`] for the observers that make up a reel.
pub trait Observer<Out = ()>: Any + Send {
    /// When this changes, the hooks must be switched.
    fn wants(&self) -> Wants;
    /// Any event of the collector or the allocator but NEWOBJ, before the heap is read.
    fn vm_event(&mut self, _: Still, _event: u32, _: &mut Out) {}
    /// At `start`, `end_mark` and `end_sweep`, and at the `begin` and `finish` of the observer's own reel.
    fn heap_event(&mut self, _: &mut HeapEvent, _: &mut Out) {}
    /// As a pause ends, still inside the collection. Its `start` is a time of `os::now`.
    fn pause(&mut self, _: &Pause, _: &mut Out) {}
    /// After a cycle's last pause.
    fn cycle_end(&mut self, _: &CycleSummary, _: &mut Out) {}
    /// While a compaction updates references, if the observers have seen its marking.
    fn compaction(&mut self, _: &Relocation, _: &mut Out) {}
    /// Gives the number of the next allocation that it must be told of.
    fn allocation(&mut self, _: &mut Allocation, _: &mut Out) -> u64 {
        u64::MAX
    }
    fn code_event(&mut self, _: &CodeEvent, _: &mut Running, _: &mut Out) {}
    /// Tells whether it follows the call.
    fn loader_entered(&mut self, _: &LoaderCall, _: &mut Running, _: &mut Out) -> bool {
        false
    }
    fn loader_left(&mut self, _: Still, _call: u64, _: Outcome, _: &mut Out) {}
    /// If the call succeeds, nothing more is heard.
    fn exec(&mut self, _: Still, _: Exec, _: &mut Out) {}
    fn loss(&mut self, _: Loss, _: &mut Out) {}
    /// In a forked child, before anything else. The observers of a reel are dropped there instead.
    fn forked(&mut self) {}
}

/// A reel while it is being recorded.
pub struct OpenReel {
    /// The id of its session.
    pub session: u64,
    pub file: ReelFile,
    /// They write in this order.
    pub observers: Vec<Box<dyn Observer<ReelFile>>>,
}

impl OpenReel {
    /// Its observer of this type, and the file that it writes to.
    pub fn observer<T: Observer<ReelFile>>(&mut self) -> Option<(&mut T, &mut ReelFile)> {
        let observer =
            self.observers.iter_mut().find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())?;
        Some((observer, &mut self.file))
    }

    /// Shows an event to this reel alone.
    pub fn heap_event(&mut self, event: &mut HeapEvent) {
        self.observers.iter_mut().for_each(|observer| observer.heap_event(event, &mut self.file));
    }
}

#[derive(Default)]
pub struct Observers {
    /// Those that write no reel; at most one of each type.
    standalone: Vec<Box<dyn Observer>>,
    pub reels: Vec<OpenReel>,
}

/// Evaluates `$call` for every observer, with `$out` as its output.
macro_rules! each {
    ($all:expr, |$observer:ident, $out:ident| $call:expr) => {{
        for $observer in &mut $all.standalone {
            let $out = &mut ();
            $call;
        }
        for reel in &mut $all.reels {
            for $observer in &mut reel.observers {
                let $out = &mut reel.file;
                $call;
            }
        }
    }};
}

impl Observers {
    pub fn wants(&self) -> Wants {
        let in_reels = self.reels.iter().flat_map(|reel| &reel.observers).map(|observer| observer.wants());
        self.standalone.iter().map(|observer| observer.wants()).chain(in_reels).fold(Wants::default(), Wants::and)
    }

    pub fn reel(&mut self, session: u64) -> Option<&mut OpenReel> {
        self.reels.iter_mut().find(|reel| reel.session == session)
    }

    fn position<T: Observer>(&self) -> Option<usize> {
        self.standalone.iter().position(|observer| (&**observer as &dyn Any).is::<T>())
    }

    /// The standalone observer of this type, which is added the first time.
    pub fn get<T: Observer + Default>(&mut self) -> &mut T {
        let index = self.position::<T>().unwrap_or_else(|| {
            self.standalone.push(Box::<T>::default());
            self.standalone.len() - 1
        });
        (&mut *self.standalone[index] as &mut dyn Any).downcast_mut().expect("it is of that type")
    }

    /// Adds a standalone observer in place of any of its type.
    pub fn replace<T: Observer>(&mut self, observer: T) {
        self.remove::<T>();
        self.standalone.push(Box::new(observer));
    }

    pub fn remove<T: Observer>(&mut self) -> Option<Box<T>> {
        (self.standalone.remove(self.position::<T>()?) as Box<dyn Any>).downcast().ok()
    }

    pub fn vm_event(&mut self, still: Still, event: u32) {
        each!(self, |observer, out| observer.vm_event(still, event, out));
    }

    pub fn heap_event(&mut self, event: &mut HeapEvent) {
        each!(self, |observer, out| observer.heap_event(event, out));
    }

    pub fn pause(&mut self, pause: &Pause) {
        each!(self, |observer, out| observer.pause(pause, out));
    }

    pub fn cycle_end(&mut self, summary: &CycleSummary) {
        each!(self, |observer, out| observer.cycle_end(summary, out));
    }

    pub fn compaction(&mut self, relocation: &Relocation) {
        each!(self, |observer, out| observer.compaction(relocation, out));
    }

    /// Gives the number of the next allocation that any observer must be told of.
    #[inline]
    pub fn allocation(&mut self, allocation: &mut Allocation) -> u64 {
        let mut next = u64::MAX;
        each!(self, |observer, out| next = next.min(observer.allocation(allocation, out)));
        next
    }

    pub fn code_event(&mut self, event: &CodeEvent, running: &mut Running) {
        each!(self, |observer, out| observer.code_event(event, running, out));
    }

    /// Tells whether any observer follows the call.
    pub fn loader_entered(&mut self, call: &LoaderCall, running: &mut Running) -> bool {
        let mut is_followed = false;
        each!(self, |observer, out| is_followed |= observer.loader_entered(call, running, out));
        is_followed
    }

    pub fn loader_left(&mut self, still: Still, call: u64, outcome: Outcome) {
        each!(self, |observer, out| observer.loader_left(still, call, outcome, out));
    }

    pub fn exec(&mut self, still: Still, exec: Exec) {
        each!(self, |observer, out| observer.exec(still, exec, out));
    }

    /// Tells the observers of the losses that have been noted.
    pub fn report_losses(&mut self) {
        Loss::take().for_each(|loss| each!(self, |observer, out| observer.loss(loss, out)));
    }

    /// Abandons the parent's reels, unwritten buffers included.
    pub fn forked(&mut self) {
        self.reels.clear();
        self.standalone.iter_mut().for_each(|observer| observer.forked());
    }
}
