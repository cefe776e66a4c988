//! A dump's bytes, plain or gzipped, in blocks of whole records.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::MultiGzDecoder;
use memchr::{memmem, memrchr_iter};

use super::line;

/// Small enough to stay in a core's cache between being read and being parsed.
const BLOCK: usize = 256 << 10;
/// Text without a record in this many bytes from its start is no dump.
const PREAMBLE: usize = 1 << 20;
/// The line of an array of about 60 million objects.
const MAX_LINE: usize = 1 << 30;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub struct Input {
    /// As messages call it.
    pub name: String,
    /// The gzip stream was cut or damaged, and the text ends there.
    pub broken: bool,
    reader: Box<dyn Read + Send>,
    gzipped: bool,
    /// Read but not yet given out.
    rest: Vec<u8>,
    ended: bool,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Input> {
        let (name, mut reader): (_, Box<dyn Read + Send>) = if path.as_os_str() == "-" {
            ("standard input".into(), Box::new(io::stdin()))
        } else if path.is_dir() {
            bail!("{} is a folder; name the files that `ObjectSpace.dump_all` wrote", path.display());
        } else {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            (path.display().to_string(), Box::new(file))
        };
        let mut magic = Vec::new();
        reader.by_ref().take(2).read_to_end(&mut magic).with_context(|| format!("cannot read {name}"))?;
        let gzipped = magic == GZIP_MAGIC;
        let reader = io::Cursor::new(magic).chain(reader);
        let reader: Box<dyn Read + Send> =
            if gzipped { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) };

        let mut input = Input { name, broken: false, reader, gzipped, rest: Vec::new(), ended: false };
        let mut start = Vec::new();
        input.fill(&mut start, PREAMBLE)?;
        if memmem::find(&start, b"\"type\":").is_none() {
            return Err(input.no_dump(start.trim_ascii().is_empty()));
        }
        input.rest = start;
        Ok(input)
    }

    pub fn no_dump(&self, empty: bool) -> anyhow::Error {
        let what = match (self.broken, empty) {
            (true, _) => "is a damaged gzip file with no readable object",
            (_, true) => "is empty",
            _ => "is not a Ruby heap dump",
        };
        anyhow::anyhow!(
            "{} {what}; name a file that `ObjectSpace.dump_all` wrote, with an object on each line",
            self.name
        )
    }

    /// Replaces `block` with the next one, and tells whether there was any.
    pub fn read(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        block.clear();
        block.append(&mut self.rest);
        while !self.ended {
            let searched = block.len().saturating_sub(2);
            self.fill(block, BLOCK)?;
            let mut newlines = memrchr_iter(b'\n', &block[searched..]).map(|at| searched + at);
            if let Some(at) = newlines.find(|&at| line::is_boundary(block, at)) {
                self.rest.extend(block.drain(at + 1..));
                break;
            }
            if block.len() > MAX_LINE {
                bail!("{} has a line of over 1 GiB, the most that heapreel reads; remove that line", self.name);
            }
        }
        Ok(!block.is_empty())
    }

    fn fill(&mut self, block: &mut Vec<u8>, bytes: usize) -> Result<()> {
        let start = block.len();
        block.resize(start + bytes, 0);
        let mut end = start;
        while end < block.len() && !self.ended {
            match self.reader.read(&mut block[end..]) {
                Ok(0) => self.ended = true,
                Ok(read) => end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if self.gzipped && error.raw_os_error().is_none() => {
                    (self.broken, self.ended) = (true, true)
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read {}", self.name)),
            }
        }
        block.truncate(end);
        Ok(())
    }
}
