//! The first chunk of every segment.

use super::bytes::{Cursor, Decoded, Put};

/// What an event from JRuby has in place of `GC.stat`: the bytes of the JVM's heap that are in use.
pub const JVM_HEAP_KEY: &str = "heap_used_bytes";
/// And in place of `GC.latest_gc_info`.
pub const JVM_INFO_KEYS: [&str; 2] = ["collector", "gc_by"];

/// What is true of a whole reel. Later releases may add fields at the end.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Header {
    /// 0 for an import.
    pub pid: u32,
    pub parent_pid: u32,
    /// Such as `3.4.8`; empty if unknown.
    pub ruby: String,
    /// The program's name, never its arguments.
    pub command: String,
    /// When the reel began, in nanoseconds since the Unix epoch. All other times count from here.
    pub started_at: u64,
    pub page_size: u32,
    /// One allocation in this many has its site recorded; 0 if none has.
    pub site_rate: u32,
    /// The keys of `GC.stat`, in the order of each event's values.
    pub stat_keys: Vec<String>,
    /// The keys of `GC.latest_gc_info`, in the order of each event's values.
    pub info_keys: Vec<String>,
    /// Samples of malloc were asked for, once in this many bytes; 0 if not.
    pub malloc_rate: u64,
    /// `--final-gc` was asked for.
    pub final_gc: bool,
    /// A graph at the end was asked for.
    pub holders: bool,
    /// So were graphs while the program runs.
    pub holders_on_growth: bool,
    /// JRuby's own version, such as `9.3.9.0`; empty on CRuby.
    pub jruby: String,
    /// `heapreel attach` made it, so it begins and ends wherever the program happened to be.
    pub attached: bool,
    /// The names and values of the variables that tune the collector, as they were when the recorder was loaded.
    /// `None` if they were not recorded.
    pub gc_variables: Option<Vec<(String, String)>>,
}

impl Header {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.uint(self.pid.into());
        out.uint(self.parent_pid.into());
        out.bytes(self.ruby.as_bytes());
        out.bytes(self.command.as_bytes());
        out.uint(self.started_at);
        out.uint(self.page_size.into());
        out.uint(self.site_rate.into());
        for keys in [&self.stat_keys, &self.info_keys] {
            out.uint(keys.len() as u64);
            keys.iter().for_each(|key| out.bytes(key.as_bytes()));
        }
        out.uint(self.malloc_rate);
        [self.final_gc, self.holders, self.holders_on_growth].into_iter().for_each(|asked| out.uint(asked.into()));
        out.bytes(self.jruby.as_bytes());
        out.uint(self.attached.into());
        if let Some(variables) = &self.gc_variables {
            out.uint(variables.len() as u64);
            variables.iter().flat_map(|(name, value)| [name, value]).for_each(|text| out.bytes(text.as_bytes()));
        }
    }

    pub fn decode(mut input: Cursor) -> Decoded<Header> {
        Ok(Header {
            pid: input.u32()?,
            parent_pid: input.u32()?,
            ruby: input.text()?,
            command: input.text()?,
            started_at: input.uint()?,
            page_size: input.u32()?,
            site_rate: input.u32()?,
            stat_keys: input.list(Cursor::text)?,
            info_keys: input.list(Cursor::text)?,
            malloc_rate: if input.is_empty() { 0 } else { input.uint()? },
            final_gc: !input.is_empty() && input.uint()? != 0,
            holders: !input.is_empty() && input.uint()? != 0,
            holders_on_growth: !input.is_empty() && input.uint()? != 0,
            jruby: if input.is_empty() { String::new() } else { input.text()? },
            attached: !input.is_empty() && input.uint()? != 0,
            gc_variables: match input.is_empty() {
                true => None,
                false => Some(input.list(|input| Ok((input.text()?, input.text()?)))?),
            },
        })
    }

    /// Such a reel has collections and probes, but no heap.
    pub fn is_jruby(&self) -> bool {
        !self.jruby.is_empty()
    }

    /// Where an event's `stats` has the value of `key`.
    pub fn stat_index(&self, key: &str) -> Option<usize> {
        self.stat_keys.iter().position(|known| known == key)
    }

    /// Where an event's `info` has the value of `key`.
    pub fn info_index(&self, key: &str) -> Option<usize> {
        self.info_keys.iter().position(|known| known == key)
    }
}
