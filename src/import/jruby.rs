//! Makes a reel of the lines that the probes log on JRuby. `docs/internals/jruby.md` has their format.

use std::fs::File;
use std::hash::RandomState;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::reel::files::{Access, write_whole};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind, InfoValue};
use crate::reel::wire::header::{Header, JVM_HEAP_KEY, JVM_INFO_KEYS};
use crate::reel::wire::notes::{Notice, Topic};
use crate::reel::wire::probes::{Batch, Hit, Lane, Outcome, Probe, ProbeSet};
use crate::reel::{Recording, ReelWriter};

const SIGNATURE: &str = "heapreel-jruby-log\t";
const VERSION: &str = "1";
/// Far below the most that a chunk holds, so that the longest line still fits.
const CHUNK_BYTES: usize = 256 << 10;
const LONGEST_LINE: u64 = 1 << 20;

/// Whether it is a file that begins as a log does. A pipe is left unread.
pub fn is_log(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE.as_bytes()
}

/// A log whose first line has been read.
pub struct Log {
    name: String,
    lines: BufReader<File>,
    header: Header,
}

impl Log {
    pub fn open(path: &Path) -> Result<Log> {
        let name = path.display().to_string();
        let mut lines = BufReader::new(File::open(path).with_context(|| format!("cannot read {name}"))?);
        let first = read_line(&mut lines).with_context(|| format!("cannot read {name}"))?.unwrap_or_default();
        let fields = Vec::from_iter(first.strip_prefix(SIGNATURE).unwrap_or("").split('\t'));
        let version = fields[0];
        ensure!(
            version == VERSION || version.parse::<u32>().is_err(),
            "{name} is a JRuby log of version {version}, and this heapreel reads version {VERSION}; use the one that recorded it"
        );
        let header = header(&fields)
            .with_context(|| format!("{name} does not begin as a JRuby log does; record the program again"))?;
        Ok(Log { name, lines, header })
    }

    pub fn pid(&self) -> u32 {
        self.header.pid
    }

    /// Adds its reel after the others of its process, and tells whether the log had its last line.
    pub fn add_to(mut self, recording: &Recording) -> Result<bool> {
        let earlier = recording.reels()?.into_iter().filter(|reel| reel.pid == self.pid()).map(|reel| reel.number);
        let segment = recording.add_reel(self.pid(), earlier.max().unwrap_or(0) + 1)?;
        let mut is_finished = false;
        write_whole(&segment, Access::Owner, |out| {
            let mut reel = Builder::new(out, &self.header)?;
            while let Some(line) = read_line(&mut self.lines).with_context(|| format!("cannot read {}", self.name))? {
                reel.add(&line)?;
            }
            is_finished = reel.end.is_some();
            Ok(reel.finish()?)
        })?;
        Ok(is_finished)
    }
}

/// Without its line break. A last line that has none was cut, and is left out. One that is too long comes empty.
fn read_line(lines: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    let length = lines.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    if line.pop() == Some(b'\n') {
        return Ok(Some(String::from_utf8_lossy(&line).into()));
    }
    Ok((length as u64 == LONGEST_LINE && lines.skip_until(b'\n')? > 0).then(String::new))
}

fn header(fields: &[&str]) -> Option<Header> {
    let &[VERSION, pid, parent_pid, jruby, ruby, command, started_at, ..] = fields else { return None };
    Some(Header {
        pid: number(pid)?,
        parent_pid: number(parent_pid)?,
        ruby: ruby.into(),
        jruby: Some(jruby).filter(|version| !version.is_empty())?.into(),
        command: command.into(),
        started_at: number(started_at)?,
        stat_keys: vec![JVM_HEAP_KEY.into()],
        info_keys: JVM_INFO_KEYS.map(String::from).into(),
        ..Header::default()
    })
}

fn number<T: FromStr>(field: &str) -> Option<T> {
    field.parse().ok()
}

fn probe(name: &str) -> Option<Probe> {
    Probe::all().find(|probe| probe.name() == name)
}

struct Collection {
    start: u64,
    end: u64,
    major: bool,
    bytes_before: u64,
    bytes_after: u64,
    info: Vec<InfoValue>,
}

/// The reel while lines are added to it. Its heap stays empty.
struct Builder<W> {
    writer: ReelWriter<W>,
    events: u64,
    on: ProbeSet,
    batch: Batch<RandomState>,
    /// They are logged late and by several collectors, so they are sorted at the end.
    collections: Vec<Collection>,
    notices: Vec<Notice>,
    /// The time, and how many collections the JVM counted.
    end: Option<(u64, u32)>,
    bad_lines: u64,
}

impl<W: Write> Builder<W> {
    fn new(out: W, header: &Header) -> io::Result<Self> {
        let mut builder = Builder {
            writer: ReelWriter::new(out, header)?,
            events: 0,
            on: ProbeSet::default(),
            batch: Batch::default(),
            collections: Vec::new(),
            notices: Vec::new(),
            end: None,
            bad_lines: 0,
        };
        builder.writer.chunk(Tag::RESET, &[])?;
        builder.event(Event { kind: EventKind::Begin, ..Event::default() })?;
        Ok(builder)
    }

    fn add(&mut self, line: &str) -> io::Result<()> {
        self.bad_lines += u64::from(self.take(&Vec::from_iter(line.split('\t'))).is_none());
        if self.batch.bytes() > CHUNK_BYTES { self.write_probes() } else { Ok(()) }
    }

    /// `None` if the line cannot be read.
    fn take(&mut self, fields: &[&str]) -> Option<()> {
        match *fields {
            ["hit", name_of_probe, time, thread, fiber, name, file, line, outcome] => self.batch.push(&Hit {
                probe: probe(name_of_probe)?,
                time: number(time)?,
                lane: Lane { thread: number(thread)?, fiber: number(fiber)? },
                name: name.as_bytes(),
                file: file.as_bytes(),
                line: number(line)?,
                allocated: 0,
                outcome: *Outcome::ALL.get(number::<usize>(outcome)?)?,
            }),
            ["collection", start, end, major, before, after, collector, cause] => self.collections.push(Collection {
                start: number(start)?,
                end: number(end)?,
                major: major == "1",
                bytes_before: number(before)?,
                bytes_after: number(after)?,
                info: [collector, cause].map(|text| InfoValue::Symbol(text.into())).into(),
            }),
            ["on", names] => {
                self.on = names.split(',').map(probe).chain(self.on.iter().map(Some)).collect::<Option<_>>()?
            }
            ["unsupported", names, reason] => {
                let probes: Option<ProbeSet> = names.split(',').map(probe).collect();
                self.notices.push(Notice::unsupported(probes?, reason));
            }
            ["dropped", name, hits] => self.batch.push_dropped(probe(name)?, number(hits)?),
            ["note", text] => self.notices.push(Notice { topic: Topic::PROBES, text: text.into() }),
            ["finish", time, collections] => self.end = Some((number(time)?, number(collections)?)),
            _ => return None,
        }
        Some(())
    }

    fn write_probes(&mut self) -> io::Result<()> {
        let first_time = self.batch.first_time().unwrap_or(0);
        self.writer.encode(Tag::PROBES, |out| self.batch.encode(out, self.on, first_time))?;
        self.batch.clear();
        Ok(())
    }

    fn event(&mut self, event: Event) -> io::Result<()> {
        let event = Event { sequence: self.events, ..event };
        self.events += 1;
        self.writer.encode(Tag::EVENT, |out| event.encode(out))
    }

    fn finish(mut self) -> io::Result<()> {
        self.write_probes()?;
        let mut collections = std::mem::take(&mut self.collections);
        collections.sort_by_key(|collection| collection.start);
        let logged = collections.len() as u64;
        for (cycle, Collection { start, end, major, bytes_before, bytes_after, info }) in (1..).zip(collections) {
            // A cycle counts by its `end_mark`. The JVM does not tell that moment, and nothing shows its time.
            let events = [
                (EventKind::Start, start, bytes_before),
                (EventKind::EndMark, end, bytes_after),
                (EventKind::EndSweep, end, bytes_after),
            ];
            for (kind, time, bytes) in events {
                self.event(Event {
                    kind,
                    cycle,
                    time,
                    major,
                    stats: vec![bytes],
                    info: info.clone(),
                    ..Event::default()
                })?;
            }
        }
        if self.bad_lines > 0 {
            let text = format!("{} of the log's lines could not be read", self.bad_lines);
            self.notices.push(Notice { topic: Topic::IMPORT, text });
        }
        self.notices.push(Notice { topic: Topic::GAP, text: "the JVM did not report them in time".into() });
        for notice in &self.notices {
            self.writer.encode(Tag::NOTICE, |out| notice.encode(out))?;
        }
        let Some((time, counted)) = self.end else { return Ok(()) };
        self.event(Event { kind: EventKind::Finish, cycle: logged.max(counted.into()), time, ..Event::default() })
    }
}
