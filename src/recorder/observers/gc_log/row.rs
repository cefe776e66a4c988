//! One row of a gc_tracer log: what its columns are, and how they are read and written.

use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::os;
use crate::vm::stats::Stats;
use crate::wire::event::InfoValue;

/// The values of the custom fields. They can still be read when their log has ended.
pub static FIELDS: [AtomicI64; 128] = [const { AtomicI64::new(0) }; 128];

/// In the order of `TICKS` in `gc/tracer/log.rb`.
#[derive(Debug, Clone, Copy)]
pub enum Tick {
    None,
    Time,
    NanoTime,
    HardwareCounter,
    UserTime,
    SystemTime,
}

impl Tick {
    pub const ALL: [Tick; 6] =
        [Self::None, Self::Time, Self::NanoTime, Self::HardwareCounter, Self::UserTime, Self::SystemTime];

    fn read(self) -> i64 {
        match self {
            Tick::None => 0,
            Tick::Time => (os::epoch_time() / 1000) as i64,
            Tick::NanoTime => os::now() as i64,
            Tick::HardwareCounter => os::hardware_counter() as i64,
            Tick::UserTime => os::rusage()[0],
            Tick::SystemTime => os::rusage()[1],
        }
    }
}

/// Where a column's value comes from, and its index there.
#[derive(Debug, Clone, Copy)]
pub enum Column {
    Stat(usize),
    Info(usize),
    Rusage(usize),
    Field(usize),
}

impl Column {
    /// Column `number` of all there can be: `GC.stat`, `GC.latest_gc_info`, rusage, the custom fields.
    pub fn numbered(keys: &Stats, number: usize) -> Option<Column> {
        let stats = (0..keys.stat_names.len()).map(Column::Stat);
        let info = (0..keys.info_names.len()).map(Column::Info);
        stats.chain(info).chain((0..16).map(Column::Rusage)).chain((0..FIELDS.len()).map(Column::Field)).nth(number)
    }
}

pub fn zero_fields(columns: &[Column]) {
    for column in columns {
        if let Column::Field(index) = column {
            FIELDS[*index].store(0, Relaxed);
        }
    }
}

/// Appends a row for this moment. Fit for a hook.
pub fn write(out: &mut Vec<u8>, keys: &Stats, name: &[u8], tick: Tick, columns: &[Column]) {
    let (mut stats, mut info, mut usage) = (None, None, None);
    out.extend_from_slice(name);
    let _ = write!(out, "\t{}\t", tick.read());
    for &column in columns {
        let _ = match column {
            Column::Stat(index) => {
                write!(out, "{}\t", stats.get_or_insert_with(|| Vec::from_iter(keys.values()))[index])
            }
            Column::Info(index) => match &info.get_or_insert_with(|| Vec::from_iter(keys.info()))[index] {
                InfoValue::Nil => write!(out, "0\t"),
                InfoValue::Bool(value) => write!(out, "{}\t", u8::from(*value)),
                InfoValue::Number(value) => write!(out, "{value}\t"),
                InfoValue::Symbol(name) => write!(out, "{name}\t"),
            },
            Column::Rusage(index) => write!(out, "{}\t", usage.get_or_insert_with(os::rusage)[index]),
            Column::Field(index) => write!(out, "{}\t", FIELDS[index].load(Relaxed)),
        };
    }
    out.push(b'\n');
}
