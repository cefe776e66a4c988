//! The hook and the methods behind `GC::Tracer`'s logs. They read no heap page.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::log::{Format, Log};
use super::row::{self, Column, FIELDS, Tick};
use super::{api, with};
use crate::hooks;
use crate::native::{Method0, Method1, Method2, Method4, Module, body};
use crate::state::{self, Sink};
use crate::vm::api::{TraceArg, Value, event, rb_tracearg_event_flag};
use crate::vm::{Vm, values};

/// In the order of `EVENTS` in `gc/tracer/log.rb`.
const EVENTS: [(u32, &str); 7] = [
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
struct Logs([Option<Log>; 2]);

impl Logs {
    fn open(&mut self) -> impl Iterator<Item = &mut Log> {
        self.0.iter_mut().flatten()
    }
}

impl Sink for Logs {
    fn forked(&mut self) -> bool {
        self.open().for_each(Log::forked);
        true
    }
}

pub fn define(module: Module) {
    module.method::<Method4>(c"open_log", open_log);
    module.method::<Method1>(c"close_log", close_log);
    module.method::<Method0>(c"flush_logs", flush_logs);
    module.method::<Method1>(c"log_path", log_path);
    module.method::<Method2>(c"log_row", log_row);
    module.method::<Method2>(c"add_to_field", add_to_field);
    module.method::<Method2>(c"set_field", set_field);
}

extern "C" fn on_event(_: Value, event: &TraceArg) {
    let flag = rb_tracearg_event_flag(event);
    if flag == event::NEWOBJ && hooks::dodges_overflow(on_event) {
        return;
    }
    let (Some(vm), Some((_, name))) = (Vm::get(), EVENTS.iter().find(|(bit, _)| *bit == flag)) else { return };
    // A cycle's own rows are written at once, so that a killed process has left them.
    let urgent = matches!(flag, event::START | event::END_MARK | event::END_SWEEP);
    state::guard(|| {
        with(|logs: &mut Logs| {
            for log in logs.open().filter(|log| log.format.events & flag != 0) {
                log.row(&vm.keys, name.as_bytes(), urgent);
            }
        })
    });
}

/// Runs `work` on the place of the log with this index.
fn with_log<T>(index: Value, work: impl FnOnce(&mut Option<Log>) -> T) -> Option<T> {
    with(|logs: &mut Logs| Some(work(logs.0.get_mut(values::to_number(index)? as usize)?)))?
}

/// # Safety
/// As for [`hooks::set`].
unsafe fn switch_hook() {
    let events = with(|logs: &mut Logs| logs.open().fold(0, |events, log| events | log.format.events));
    // SAFETY: the caller's promise.
    unsafe { hooks::set(on_event, events.unwrap_or(0)) };
}

/// `open_log(index, path, header, [tick, events, columns])`: nil, or why the file cannot be written.
/// The three are given by their indices. The log that was in that place ends, unless this one fails.
extern "C" fn open_log(_: Value, index: Value, path: Value, header: Value, format: Value) -> Value {
    // SAFETY: the arguments are Ruby values, and a method may allocate.
    body(|| unsafe {
        let keys = &Vm::get()?.keys;
        let [tick, events, columns] = Vec::from_iter(values::items(format)).try_into().ok()?;
        let indices = |array| values::items(array).filter_map(values::to_number).map(|index| index as usize);
        let format = Format {
            tick: *Tick::ALL.get(values::to_number(tick)? as usize)?,
            events: indices(events).filter_map(|index| EVENTS.get(index)).fold(0, |events, (bit, _)| events | bit),
            columns: indices(columns).map(|number| Column::numbered(keys, number)).collect::<Option<_>>()?,
            header: values::binary(header)?,
        };
        let path = values::binary(path).map(|path| PathBuf::from(OsString::from_vec(path)));
        let opened = with_log(index, |place| {
            place.iter_mut().for_each(Log::flush);
            match place {
                Some(log) if log.suits(path.as_deref(), &format) => log.format = format,
                _ => *place = Some(Log::open(path, format)?),
            }
            place.iter().for_each(|log| row::zero_fields(&log.format.columns));
            Ok::<(), std::io::Error>(())
        })?;
        switch_hook();
        opened.err().map(|error| values::string(error.to_string()))
    })
}

extern "C" fn close_log(_: Value, index: Value) -> Value {
    body(|| {
        with_log(index, |place| place.take().map(|mut log| log.flush()));
        // SAFETY: a method may allocate.
        unsafe { switch_hook() };
        None
    })
}

extern "C" fn flush_logs(_: Value) -> Value {
    body(|| with(|logs: &mut Logs| logs.open().for_each(Log::flush)).and(None))
}

/// `log_path(index)`: the file that this process writes that log to, or nil.
extern "C" fn log_path(_: Value, index: Value) -> Value {
    body(|| {
        let path = with_log(index, |place| Some(place.as_ref()?.path()?.to_owned()))??;
        // SAFETY: a method may allocate.
        Some(unsafe { values::string(path.into_os_string().into_vec()) })
    })
}

/// `log_row(index, type)`.
extern "C" fn log_row(_: Value, index: Value, name: Value) -> Value {
    body(|| {
        // SAFETY: an argument is a Ruby value.
        let (keys, name) = (&Vm::get()?.keys, unsafe { values::binary(name) }?);
        with_log(index, |place| place.as_mut().map(|log| log.row(keys, &name, true))).and(None)
    })
}

/// Calls `change` with a custom field and an Integer of 64 bits, and gives the Integer that it gives.
fn change_field(index: Value, number: Value, change: impl FnOnce(&AtomicI64, i64) -> i64) -> Value {
    // SAFETY: a method may allocate, and the caller has checked the number, so nothing raises.
    body(|| unsafe {
        Some(api::rb_ll2inum(change(FIELDS.get(values::to_number(index)? as usize)?, api::rb_num2ll(number))))
    })
}

/// `add_to_field(index, number)`: its new value.
extern "C" fn add_to_field(_: Value, index: Value, number: Value) -> Value {
    change_field(index, number, |field, number| field.fetch_add(number, Relaxed).wrapping_add(number))
}

/// `set_field(index, number)`: the number.
extern "C" fn set_field(_: Value, index: Value, number: Value) -> Value {
    change_field(index, number, |field, number| {
        field.store(number, Relaxed);
        number
    })
}
