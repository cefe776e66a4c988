//! Writes a reel of one segment from outside Ruby.

use std::io::{self, Write};

use super::wire::chunk::{self, Tag};
use super::wire::header::Header;

/// Frames chunks for a segment file. The first event must follow a `RESET` chunk.
pub struct ReelWriter<W> {
    out: W,
    framed: Vec<u8>,
}

impl<W: Write> ReelWriter<W> {
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        out.write_all(&chunk::signature())?;
        let mut writer = ReelWriter { out, framed: Vec::new() };
        writer.encode(Tag::HEADER, |payload| header.encode(payload))?;
        Ok(writer)
    }

    pub fn chunk(&mut self, tag: Tag, payload: &[u8]) -> io::Result<()> {
        self.framed.clear();
        chunk::put(&mut self.framed, tag, payload);
        self.out.write_all(&self.framed)
    }

    /// Writes a chunk with the payload that `fill` makes.
    pub fn encode(&mut self, tag: Tag, fill: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let mut payload = Vec::new();
        fill(&mut payload);
        self.chunk(tag, &payload)
    }
}
