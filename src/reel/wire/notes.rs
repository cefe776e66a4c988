//! Words in a reel: the program's markers and the recorder's notices.

use super::bytes::{Cursor, Decoded, Put};
use super::probes::{Probe, ProbeSet};

/// A named moment, from `Heapreel.mark`.
#[derive(Debug, Clone, PartialEq)]
pub struct MarkerRecord {
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// `GC.count` at that moment.
    pub cycle: u64,
    pub label: String,
}

impl MarkerRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.uint(self.time);
        out.uint(self.cycle);
        out.bytes(self.label.as_bytes());
    }

    pub fn decode(mut input: Cursor) -> Decoded<MarkerRecord> {
        Ok(MarkerRecord { time: input.uint()?, cycle: input.uint()?, label: input.text()? })
    }
}

/// What a notice is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Topic(pub u8);

impl Topic {
    /// Why the VM hid the cycles just before the next event.
    pub const GAP: Topic = Topic(0);
    /// Why the reel ends before its process does.
    pub const END: Topic = Topic(1);
    /// Why allocation sites are missing from here on.
    pub const SITES: Topic = Topic(2);
    /// What an imported file did not say.
    pub const IMPORT: Topic = Topic(3);
    /// Why probes are missing from here on.
    pub const PROBES: Topic = Topic(4);
    /// Why the graph that was asked for is missing.
    pub const GRAPH: Topic = Topic(5);
    /// Why samples of malloc, or the ledger's figures for it, are missing.
    pub const MALLOC: Topic = Topic(6);
    /// Why some of the graphs of `--holders=growth` are missing.
    pub const GROWTH_GRAPHS: Topic = Topic(7);
    /// Why imported dumps cannot show leaks, and the remedy.
    pub const UNJUDGED: Topic = Topic(9);
    /// That a signal is ending the program.
    pub const SIGNAL: Topic = Topic(10);
    /// Probes that were asked for and that this Ruby cannot give. See [`Notice::unsupported`].
    pub const UNSUPPORTED: Topic = Topic(11);
}

/// Something that a reader of the reel should be told, as a phrase.
#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    pub topic: Topic,
    pub text: String,
}

/// Stands between the probes and the reason.
const UNSUPPORTED: &str = ": unsupported, as ";

impl Notice {
    pub fn unsupported(probes: ProbeSet, reason: &str) -> Notice {
        let names = Vec::from_iter(probes.iter().map(Probe::name)).join(", ");
        Notice { topic: Topic::UNSUPPORTED, text: format!("{names}{UNSUPPORTED}{reason}") }
    }

    /// The probes' names and the reason, if this is such a notice.
    pub fn as_unsupported(&self) -> Option<(impl Iterator<Item = &str>, &str)> {
        let (names, reason) = self.text.split_once(UNSUPPORTED).filter(|_| self.topic == Topic::UNSUPPORTED)?;
        Some((names.split(", "), reason))
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.topic.0);
        out.bytes(self.text.as_bytes());
    }

    pub fn decode(mut input: Cursor) -> Decoded<Notice> {
        Ok(Notice { topic: Topic(input.byte()?), text: input.text()? })
    }
}
