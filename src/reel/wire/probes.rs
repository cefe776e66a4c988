//! Probes, and the `PROBES` chunk that `docs/internals/reel-format.md` describes. Each chunk can be read alone.

use super::bytes::{Cursor, Decoded, Malformed, Put};

/// One probe, by its number in the file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Probe(u8);

/// Each probe's group and name. All but the [`INSTANTS`] come in pairs that open and close a span.
const PROBES: [(&str, &str); 24] = [
    ("gc", "gc-mark-begin"),
    ("gc", "gc-mark-end"),
    ("gc", "gc-sweep-begin"),
    ("gc", "gc-sweep-end"),
    ("require", "require-entry"),
    ("require", "require-return"),
    ("require", "find-require-entry"),
    ("require", "find-require-return"),
    ("require", "load-entry"),
    ("require", "load-return"),
    ("parse", "parse-begin"),
    ("parse", "parse-end"),
    ("method", "method-entry"),
    ("method", "method-return"),
    ("method", "cmethod-entry"),
    ("method", "cmethod-return"),
    ("raise", "raise"),
    ("create", "object-create"),
    ("create", "array-create"),
    ("create", "hash-create"),
    ("create", "string-create"),
    ("create", "symbol-create"),
    ("method", "java-method-entry"),
    ("method", "java-method-return"),
];
const INSTANTS: std::ops::Range<u8> = 16..22;

/// A span is named by the probe that opens it.
impl Probe {
    pub const MARK: Probe = Probe(0);
    pub const SWEEP: Probe = Probe(2);
    pub const REQUIRE: Probe = Probe(4);
    pub const FIND: Probe = Probe(6);
    pub const LOAD: Probe = Probe(8);
    pub const PARSE: Probe = Probe(10);
    pub const METHOD: Probe = Probe(12);
    pub const CMETHOD: Probe = Probe(14);
    pub const RAISE: Probe = Probe(16);
    pub const OBJECT: Probe = Probe(17);
    pub const ARRAY: Probe = Probe(18);
    pub const HASH: Probe = Probe(19);
    pub const STRING: Probe = Probe(20);
    pub const SYMBOL: Probe = Probe(21);
    pub const JAVA_METHOD: Probe = Probe(22);
    pub const COUNT: usize = PROBES.len();

    pub fn all() -> impl Iterator<Item = Probe> {
        (0..Probe::COUNT as u8).map(Probe)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn group(self) -> &'static str {
        PROBES[self.index()].0
    }

    pub fn name(self) -> &'static str {
        PROBES[self.index()].1
    }

    /// The probe at the other end of its span; `None` for an instant.
    pub fn partner(self) -> Option<Probe> {
        (!INSTANTS.contains(&self.0)).then_some(Probe(self.0 ^ 1))
    }

    /// The probe that closes the span that this one opens.
    pub fn end(self) -> Probe {
        Probe(self.0 | 1)
    }

    pub fn opens(self) -> bool {
        self.partner() > Some(self)
    }

    /// Only JRuby has it.
    pub fn is_java(self) -> bool {
        self.end() == Probe::JAVA_METHOD.end()
    }

    /// CRuby has no event for it, so it stands at the nearest moment that can be observed.
    pub fn is_derived(self) -> bool {
        self.end() == Probe::FIND.end() || self == Probe::PARSE
    }

    /// Whether it is an end of a `require` or a `load`.
    pub fn loads(self) -> bool {
        [Probe::REQUIRE.end(), Probe::LOAD.end()].contains(&self.end())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ProbeSet(u32);

impl ProbeSet {
    /// The probes that a word stands for: a probe's name, a group's, or `all`.
    pub fn named(word: &str) -> ProbeSet {
        Probe::all().filter(|probe| [probe.name(), probe.group(), "all"].contains(&word)).collect()
    }

    #[inline]
    pub fn has(self, probe: Probe) -> bool {
        self.0 >> probe.0 & 1 == 1
    }

    /// Whether it has either end of a span.
    pub fn has_span(self, span: Probe) -> bool {
        self.has(span) || self.has(span.end())
    }

    pub fn has_group(self, group: &str) -> bool {
        self.iter().any(|probe| probe.group() == group)
    }

    /// The names with commas between them; `None` if there are none.
    pub fn list(self) -> Option<String> {
        Some(Vec::from_iter(self.iter().map(Probe::name)).join(",")).filter(|list| !list.is_empty())
    }

    pub fn iter(self) -> impl Iterator<Item = Probe> {
        Probe::all().filter(move |&probe| self.has(probe))
    }
}

impl FromIterator<Probe> for ProbeSet {
    fn from_iter<I: IntoIterator<Item = Probe>>(probes: I) -> ProbeSet {
        ProbeSet(probes.into_iter().fold(0, |bits, probe| bits | 1 << probe.0))
    }
}

/// Where a probe fired. The numbers only tell threads and fibers apart; the collector's are both 0,
/// and a fiber of 0 is one that could not be asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    pub thread: u64,
    pub fiber: u64,
}

/// How a `require` or a `load` ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Outcome {
    /// By an exception or a `throw`.
    #[default]
    Failed = 0,
    AlreadyLoaded = 1,
    Loaded = 2,
}

impl Outcome {
    /// By their numbers.
    pub const ALL: [Outcome; 3] = [Outcome::Failed, Outcome::AlreadyLoaded, Outcome::Loaded];
}

/// One firing of a probe.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Hit<'a> {
    pub probe: Probe,
    /// In nanoseconds.
    pub time: u64,
    pub lane: Lane,
    /// A feature, a file, a method or a class.
    pub name: &'a [u8],
    /// The code that was running; but as a `require` or `load` returns, the file that it compiled.
    pub file: &'a [u8],
    pub line: u32,
    /// `total_allocated_objects`. This and `outcome` are kept only if [`Probe::loads`].
    pub allocated: u64,
    pub outcome: Outcome,
}

/// The codes of the records that are not hits. A hit starts with the number of its probe.
const TEXT: u8 = 0x80;
const LANE: u8 = 0x81;
const DROPPED: u8 = 0x82;

/// Gathers the records of one chunk. It numbers their texts by hand, as the recorder may use `std` alone.
#[derive(Default)]
pub struct Batch<S> {
    records: Vec<u8>,
    texts: std::collections::HashMap<Vec<u8>, u64, S>,
    lane: Lane,
    /// The times of the first hit and of the last.
    times: Option<(u64, u64)>,
}

impl<S: std::hash::BuildHasher + Default> Batch<S> {
    pub fn bytes(&self) -> usize {
        self.records.len()
    }

    pub fn first_time(&self) -> Option<u64> {
        self.times.map(|(first, _)| first)
    }

    #[inline]
    pub fn push(&mut self, hit: &Hit) {
        if hit.lane != self.lane {
            self.lane = hit.lane;
            self.records.push(LANE);
            self.records.uint(hit.lane.thread);
            self.records.uint(hit.lane.fiber);
        }
        let [name, file] = [hit.name, hit.file].map(|text| self.text(text));
        let (_, last) = self.times.get_or_insert((hit.time, hit.time));
        self.records.push(hit.probe.0);
        self.records.int(hit.time.wrapping_sub(std::mem::replace(last, hit.time)) as i64);
        for value in [name, file, hit.line.into()] {
            self.records.uint(value);
        }
        if hit.probe.loads() {
            self.records.uint(hit.allocated);
            self.records.push(hit.outcome as u8);
        }
    }

    /// Notes that a probe fired this many times without a record.
    pub fn push_dropped(&mut self, probe: Probe, hits: u64) {
        self.records.extend([DROPPED, probe.0]);
        self.records.uint(hits);
    }

    #[inline]
    fn text(&mut self, text: &[u8]) -> u64 {
        if let Some(&number) = self.texts.get(text) {
            return number;
        }
        let number = self.texts.len() as u64;
        self.texts.insert(text.to_vec(), number);
        self.records.push(TEXT);
        self.records.bytes(text);
        number
    }

    /// Writes the payload. `first_time` is the time of the first hit on the reel's clock.
    pub fn encode(&self, out: &mut Vec<u8>, on: ProbeSet, first_time: u64) {
        out.uint(on.0.into());
        out.uint(first_time);
        out.extend_from_slice(&self.records);
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.texts.clear();
        (self.lane, self.times) = Default::default();
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Record<'a> {
    Hit(Hit<'a>),
    Dropped(Probe, u64),
}

/// The probes that were on, and the chunk's records with their times on the reel's clock.
pub fn decode(mut input: Cursor<'_>) -> Decoded<(ProbeSet, Vec<Record<'_>>)> {
    let probe = |number: u8| Probe::all().nth(number.into()).ok_or(Malformed("a probe is of no known kind"));
    let (on, mut time) = (ProbeSet(input.u32()?), input.uint()?);
    let (mut texts, mut lane, mut records) = (Vec::new(), Lane::default(), Vec::new());
    while !input.is_empty() {
        match input.byte()? {
            TEXT => texts.push(input.bytes()?),
            LANE => lane = Lane { thread: input.uint()?, fiber: input.uint()? },
            DROPPED => records.push(Record::Dropped(probe(input.byte()?)?, input.uint()?)),
            number => {
                time = time.saturating_add_signed(input.int()?);
                let mut text = || texts.get(input.u32()? as usize).copied().ok_or(Malformed("a probe has no name"));
                let (probe, name, file) = (probe(number)?, text()?, text()?);
                let mut hit = Hit { probe, time, lane, name, file, line: input.u32()?, ..Hit::default() };
                if probe.loads() {
                    hit.allocated = input.uint()?;
                    hit.outcome = *Outcome::ALL
                        .get(usize::from(input.byte()?))
                        .ok_or(Malformed("a load has no known outcome"))?;
                }
                records.push(Record::Hit(hit));
            }
        }
    }
    Ok((on, records))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_gives_back_its_hits_on_the_reels_clock_and_a_cut_one_never_panics() {
        let lane = Lane { thread: 7, fiber: 9 };
        let hits = [
            Hit { probe: Probe::REQUIRE, time: 1000, lane, name: b"json", allocated: 5, ..Hit::default() },
            Hit { probe: Probe::SWEEP, time: 1500, ..Hit::default() },
            Hit { probe: Probe::PARSE, time: 1200, lane, name: b"json", file: b"a.rb", line: 3, ..Hit::default() },
            Hit { probe: Probe::REQUIRE.end(), time: 2000, lane, outcome: Outcome::Loaded, ..Hit::default() },
        ];
        let (mut batch, mut payload) = (Batch::<std::hash::RandomState>::default(), Vec::new());
        batch.push(&hits[2]);
        batch.clear();
        hits.iter().for_each(|hit| batch.push(hit));
        batch.push_dropped(Probe::RAISE, 300);
        batch.encode(&mut payload, ProbeSet::named("require"), 100);

        let mut expected = hits.map(|hit| Record::Hit(Hit { time: hit.time - 900, ..hit })).to_vec();
        expected.push(Record::Dropped(Probe::RAISE, 300));
        assert_eq!(decode(Cursor(&payload)), Ok((ProbeSet::named("require"), expected)));
        for length in 0..payload.len() {
            assert!(decode(Cursor(&payload[..length])).map_or(true, |(_, records)| records.len() < 5));
        }
    }
}
