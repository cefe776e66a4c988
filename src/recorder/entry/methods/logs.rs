//! The methods behind `gc/tracer/log.rb`, which knows logs, ticks, events, columns and fields by their indices.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::entry::reconcile::install;
use crate::entry::recorder;
use crate::observers::gc_log::{Column, EVENTS, FIELDS, Format, GcLogs, Tick};
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::value::Value;

pub fn define(module: Module) {
    module.method(c"open_log", open_log);
    module.method(c"close_log", close_log);
    module.method(c"flush_logs", |safe_point, []| Ok(with_logs(safe_point, GcLogs::flush)));
    module.method(c"log_path", log_path);
    module.method(c"log_row", log_row);
    module.method(c"add_to_field", |safe_point, arguments| {
        change_field(safe_point, arguments, |field, number| field.fetch_add(number, Relaxed).wrapping_add(number))
    });
    module.method(c"set_field", |safe_point, arguments| {
        change_field(safe_point, arguments, |field, number| (field.store(number, Relaxed), number).1)
    });
}

fn with_logs<T>(safe_point: &SafePoint, work: impl FnOnce(&mut GcLogs) -> T) -> Option<T> {
    recorder::at(safe_point, |recorder| {
        recorder.observers.report_losses();
        work(recorder.observers.get())
    })
}

fn index(value: Value) -> Option<usize> {
    value.number().map(|number| number as usize)
}

/// `format` is `[tick, events, columns]`. Gives nil, or why the file cannot be written.
fn open_log(safe_point: &mut SafePoint, [log, path, header, format]: [Value; 4]) -> Jumps<Option<String>> {
    let open = |logs: &mut GcLogs| {
        let stats = &Vm::get()?.stats;
        let [tick, events, columns] = Vec::from_iter(format.items()).try_into().ok()?;
        let format = Format {
            tick: *Tick::ALL.get(index(tick)?)?,
            events: events.items().filter_map(|event| EVENTS.get(index(event)?)).fold(0, |all, (bit, _)| all | bit),
            columns: columns.items().map(|column| Column::numbered(stats, index(column)?)).collect::<Option<_>>()?,
            header: header.bytes()?,
        };
        logs.open(index(log)?, path.bytes().map(|path| OsString::from_vec(path).into()), format).err()
    };
    let failure = with_logs(safe_point, open).flatten();
    install(safe_point).and(Ok(failure.map(|error| error.to_string())))
}

fn close_log(safe_point: &mut SafePoint, [log]: [Value; 1]) -> Jumps<()> {
    with_logs(safe_point, |logs| index(log).map(|log| logs.close(log)));
    install(safe_point)
}

/// Gives the file that this process writes that log to, or nil.
fn log_path(safe_point: &mut SafePoint, [log]: [Value; 1]) -> Jumps<Option<Reply>> {
    let path = with_logs(safe_point, |logs| Some(logs.get(index(log)?)?.path()?.to_owned())).flatten();
    Ok(path.map(|path| Reply::Text(path.into_os_string().into_vec())))
}

fn log_row(safe_point: &mut SafePoint, [log, name]: [Value; 2]) -> Jumps<()> {
    with_logs(safe_point, |logs| {
        let (stats, name) = (&Vm::get()?.stats, name.bytes()?);
        logs.get(index(log)?).map(|log| log.row(stats, &name, true))
    });
    Ok(())
}

/// Calls `change` with a custom field and an Integer of 64 bits, and gives the field's new value.
fn change_field(
    safe_point: &mut SafePoint,
    [field, number]: [Value; 2],
    change: impl FnOnce(&AtomicI64, i64) -> i64,
) -> Jumps<Option<Reply>> {
    let number = number.signed(safe_point)?;
    Ok(index(field).and_then(|field| FIELDS.get(field)).map(|field| Reply::Integer(change(field, number))))
}
