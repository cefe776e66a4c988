//! Events, and the pauses between them.

use super::bytes::{Cursor, Decoded, Malformed, Put};

/// The discriminant is the digit in a frame's file name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EventKind {
    Start = 0,
    EndMark = 1,
    EndSweep = 2,
    #[default]
    Begin = 3,
    Finish = 4,
    /// One imported heap dump.
    Dump = 5,
}

impl EventKind {
    pub const ALL: [EventKind; 6] = [Self::Start, Self::EndMark, Self::EndSweep, Self::Begin, Self::Finish, Self::Dump];

    pub fn name(self) -> &'static str {
        ["start", "end_mark", "end_sweep", "begin", "finish", "dump"][self as usize]
    }

    /// Whether the event is one of a cycle's three.
    pub fn in_cycle(self) -> bool {
        self <= Self::EndSweep
    }
}

/// A value of `GC.latest_gc_info`.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum InfoValue {
    #[default]
    Nil,
    Bool(bool),
    Number(u64),
    Symbol(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Event {
    /// Counts the reel's events from 0. A segment opens by repeating the last event of the one before.
    pub sequence: u64,
    pub kind: EventKind,
    /// `GC.count`; for a dump, its number from 1.
    pub cycle: u64,
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// The process's CPU time in nanoseconds.
    pub cpu_time: u64,
    /// Resident bytes; 0 if unknown.
    pub rss: u64,
    /// The cycle marks the whole heap. The VM decides that after `start`, so the file has it from
    /// `end_mark` on.
    pub major: bool,
    /// The cycle compacts; in the file from `end_mark` on.
    pub compacting: bool,
    /// At `start`: the newest pages are missing, since the VM could not be asked for them.
    /// For a dump: slots that hold no object are unknown, not free.
    pub partial: bool,
    /// In the order of the header's `stat_keys`.
    pub stats: Vec<u64>,
    /// In the order of the header's `info_keys`.
    pub info: Vec<InfoValue>,
    /// At `start`, the Ruby file that set the cycle off; empty if unknown.
    pub path: String,
    pub line: u32,
}

impl Event {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let flags = u64::from(self.major) | u64::from(self.compacting) << 1 | u64::from(self.partial) << 2;
        for value in [self.sequence, self.kind as u64, flags, self.cycle, self.time, self.cpu_time, self.rss] {
            out.uint(value);
        }
        out.uint(self.stats.len() as u64);
        self.stats.iter().for_each(|&value| out.uint(value));
        out.uint(self.info.len() as u64);
        for value in &self.info {
            match value {
                InfoValue::Nil => out.push(0),
                InfoValue::Bool(value) => out.push(1 + u8::from(*value)),
                InfoValue::Number(value) => {
                    out.push(3);
                    out.uint(*value);
                }
                InfoValue::Symbol(name) => {
                    out.push(4);
                    out.bytes(name.as_bytes());
                }
            }
        }
        out.bytes(self.path.as_bytes());
        out.uint(self.line.into());
    }

    pub fn decode(mut input: Cursor) -> Decoded<Event> {
        let sequence = input.uint()?;
        let kind = *EventKind::ALL.get(input.u32()? as usize).ok_or(Malformed("an event is of no known kind"))?;
        let flags = input.uint()?;
        Ok(Event {
            sequence,
            kind,
            major: flags & 1 != 0,
            compacting: flags & 2 != 0,
            partial: flags & 4 != 0,
            cycle: input.u32()?.into(),
            time: input.uint()?,
            cpu_time: input.uint()?,
            rss: input.uint()?,
            stats: input.list(Cursor::uint)?,
            info: input.list(|input| match input.byte()? {
                0 => Ok(InfoValue::Nil),
                tag @ (1 | 2) => Ok(InfoValue::Bool(tag == 2)),
                3 => input.uint().map(InfoValue::Number),
                4 => input.text().map(InfoValue::Symbol),
                _ => Err(Malformed("a value is of no known type")),
            })?,
            path: input.text()?,
            line: input.u32()?,
        })
    }
}

/// The time from one of the VM's `gc_enter` events to its `gc_exit`: a whole cycle, or one step of
/// incremental marking or lazy sweeping. Times are in nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Pause {
    /// The cycle that it worked on.
    pub cycle: u64,
    /// Since the reel began.
    pub start: u64,
    /// On the wall clock, `own` included.
    pub length: u64,
    /// The recorder's part of `length`.
    pub own: u64,
    /// On the process's CPU clock, which `GC.stat(:time)` uses; `own_cpu` included.
    pub cpu: u64,
    /// The recorder's part of `cpu`.
    pub own_cpu: u64,
    /// The part of `own_cpu` spent at `start`, which `GC.stat(:time)` leaves out from Ruby 3.3 on.
    pub own_cpu_at_start: u64,
    /// It has a chunk of its own, and is zero in a reel without that.
    pub malloc: MallocCount,
}

/// `oldmalloc_increase_bytes` of `GC.stat` around a pause. The program moves it between two pauses, and sweeping
/// within one. Unlike `malloc_increase_bytes`, which moves in step, only a major cycle resets it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MallocCount {
    pub at_entry: u64,
    pub at_exit: u64,
}

impl MallocCount {
    pub fn encode(self, out: &mut Vec<u8>) {
        out.uint(self.at_entry);
        out.uint(self.at_exit);
    }

    pub fn decode(input: &mut Cursor) -> Decoded<MallocCount> {
        Ok(MallocCount { at_entry: input.uint()?, at_exit: input.uint()? })
    }
}

impl Pause {
    pub fn encode_all(out: &mut Vec<u8>, pauses: &[Pause]) {
        let mut last = Pause::default();
        for pause in pauses {
            out.uint(pause.cycle.wrapping_sub(last.cycle));
            out.uint(pause.start.wrapping_sub(last.start));
            for value in [pause.length, pause.own, pause.cpu, pause.own_cpu, pause.own_cpu_at_start] {
                out.uint(value);
            }
            last = *pause;
        }
    }

    pub fn decode_all(input: Cursor) -> impl Iterator<Item = Decoded<Pause>> {
        let mut last = Pause::default();
        input.each(move |input| {
            last = Pause {
                cycle: last.cycle.wrapping_add(input.uint()?),
                start: last.start.wrapping_add(input.uint()?),
                length: input.uint()?,
                own: input.uint()?,
                cpu: input.uint()?,
                own_cpu: input.uint()?,
                own_cpu_at_start: input.uint()?,
                malloc: MallocCount::default(),
            };
            Ok(last)
        })
    }
}
