//! What a reel tells of its process beside the heap: its place in a server, and an `exec` that ended it.

use super::bytes::{Cursor, Decoded, Put};

/// All that is kept of a process's title, which may hold anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Title {
    #[default]
    Other,
    /// That of a server which numbers its workers. A new worker still has it.
    Server,
    /// That of such a server's worker.
    Worker(u8),
}

impl Title {
    pub fn parse(title: &str) -> Title {
        const SERVERS: [&str; 4] = ["puma", "unicorn", "unicorn_rails", "pitchfork"];
        let mut words = title.split([' ', ':', '[', ']']).filter(|word| !word.is_empty());
        // Arguments are parted by NUL, so a command line that no server has rewritten is no match.
        if !words.next().is_some_and(|name| SERVERS.contains(&name)) {
            return Title::Other;
        }
        let mut rest = words.skip_while(|word| *word == "cluster" || *word == "(gen" || word.ends_with(')'));
        match (rest.next(), rest.next().map(str::parse)) {
            (Some("worker"), Some(Ok(number))) => Title::Worker(number),
            _ => Title::Server,
        }
    }
}

/// It comes before an event, and holds until the next such record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ProcessRecord {
    /// How many names of methods, constants and variables the VM knows. They grow as code is loaded.
    pub names: u64,
    /// It came by `fork`, with no `exec` since.
    pub forked: bool,
    pub title: Title,
}

impl ProcessRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.uint(self.names);
        out.uint(self.forked.into());
        out.uint(match self.title {
            Title::Other => 0,
            Title::Server => 1,
            Title::Worker(number) => 2 + u64::from(number),
        });
    }

    pub fn decode(mut input: Cursor) -> Decoded<ProcessRecord> {
        Ok(ProcessRecord {
            names: input.uint()?,
            forked: input.uint()? != 0,
            title: match input.uint()? {
                0 => Title::Other,
                1 => Title::Server,
                number => u8::try_from(number - 2).map_or(Title::Server, Title::Worker),
            },
        })
    }
}

/// The process as it calls `exec`. An empty chunk takes that back: the call has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExecRecord {
    /// Nanoseconds since the reel began.
    pub time: u64,
    /// `total_allocated_objects`.
    pub allocated: u64,
    /// Resident bytes; 0 if unknown.
    pub rss: u64,
}

impl ExecRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        [self.time, self.allocated, self.rss].into_iter().for_each(|value| out.uint(value));
    }

    pub fn decode(mut input: Cursor) -> Decoded<Option<ExecRecord>> {
        if input.is_empty() {
            return Ok(None);
        }
        Ok(Some(ExecRecord { time: input.uint()?, allocated: input.uint()?, rss: input.uint()? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_gives_a_workers_number_and_nothing_else() {
        for (title, kept) in [
            ("puma: cluster worker 2: 4242 [shop]", Title::Worker(2)),
            ("unicorn_rails worker[11] -c config.rb", Title::Worker(11)),
            ("pitchfork (gen:3) worker[0] - requests: 7", Title::Worker(0)),
            ("puma 5.6.5 (tcp://127.0.0.1:9292) [worker 7]", Title::Server),
            ("unicorn master -E worker 7", Title::Server),
            ("puma\0worker\x007\0", Title::Other),
            ("ruby worker 7", Title::Other),
            ("", Title::Other),
        ] {
            assert_eq!(Title::parse(title), kept, "{title}");
        }
    }
}
