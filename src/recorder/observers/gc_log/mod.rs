//! The logs of `GC::Tracer`. They read no heap page.

mod log;
mod row;

use std::io;
use std::path::PathBuf;

pub use self::log::{Format, Log};
pub use self::row::{Column, FIELDS, Tick};
use crate::observe::{Allocation, Observer, Wants};
use crate::os::output::say;
use crate::runtime::hook_table::Loss;
use crate::vm::access::Still;
use crate::vm::hook_events::event;

/// In the order of `EVENTS` in `gc/tracer/log.rb`.
pub const EVENTS: [(u32, &str); 7] = [
    (event::START, "start"),
    (event::END_MARK, "end_mark"),
    (event::END_SWEEP, "end_sweep"),
    (event::ENTER, "enter"),
    (event::EXIT, "exit"),
    (event::NEWOBJ, "newobj"),
    (event::FREEOBJ, "freeobj"),
];

/// The log of `start_logging` and that of `start_slot_logging`, which Ruby knows by their index.
#[derive(Default)]
pub struct GcLogs([Option<Log>; 2]);

impl GcLogs {
    pub fn get(&mut self, index: usize) -> Option<&mut Log> {
        self.0[index].as_mut()
    }

    /// The log that was in that place ends, unless this one fails.
    pub fn open(&mut self, index: usize, path: Option<PathBuf>, format: Format) -> io::Result<()> {
        let place = &mut self.0[index];
        place.iter_mut().for_each(Log::flush);
        match place {
            Some(log) if log.suits(path.as_deref(), &format) => log.format = format,
            _ => *place = Some(Log::open(path, format)?),
        }
        place.iter().for_each(|log| row::zero_fields(&log.format.columns));
        Ok(())
    }

    pub fn close(&mut self, index: usize) {
        self.0[index].take().iter_mut().for_each(Log::flush);
    }

    pub fn flush(&mut self) {
        self.0.iter_mut().flatten().for_each(Log::flush);
    }

    fn with_event(&mut self, event: u32) -> impl Iterator<Item = &mut Log> {
        self.0.iter_mut().flatten().filter(move |log| log.format.events & event != 0)
    }
}

impl Observer for GcLogs {
    fn wants(&self) -> Wants {
        Wants::events(self.0.iter().flatten().fold(0, |events, log| events | log.format.events))
    }

    fn vm_event(&mut self, still: Still, event: u32, _: &mut ()) {
        // A cycle's own rows are written at once, so that a killed process has left them.
        let is_urgent = matches!(event, event::START | event::END_MARK | event::END_SWEEP);
        for log in self.with_event(event) {
            let name = EVENTS.iter().find(|&&(bit, _)| bit == event).map_or("", |&(_, name)| name);
            log.row(&still.vm.stats, name.as_bytes(), is_urgent);
        }
    }

    fn allocation(&mut self, allocation: &mut Allocation, out: &mut ()) -> u64 {
        self.vm_event(allocation.object.still, event::NEWOBJ, out);
        self.with_event(event::NEWOBJ).next().map_or(u64::MAX, |_| allocation.number + 1)
    }

    fn loss(&mut self, loss: Loss, _: &mut ()) {
        let rows = match loss {
            Loss::AllocationsOnFullStack => "from a near overflow of the machine stack up to the next cycle",
            Loss::AllocationsBesideRactors => "from the start of a Ractor on, as their hook then crashes Ruby 3.4",
            _ => return,
        };
        for log in self.with_event(event::NEWOBJ) {
            if !std::mem::replace(&mut log.has_warned, true) {
                say(&format!("the GC log lacks the newobj rows {rows}"));
            }
        }
    }

    fn forked(&mut self) {
        self.0.iter_mut().flatten().for_each(Log::forked);
    }
}
