//! Reads the chunks of one segment file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::wire::bytes::Cursor;
use super::wire::chunk::{self, HEAD_BYTES, Head, SIGNATURE_BYTES, Tag};

/// An open segment. It stays readable if the recorder deletes it, and ends where it ended when it
/// was opened.
#[derive(Debug)]
pub struct Segment {
    file: File,
    pub bytes: u64,
    /// Whether it starts as a segment does, as far as it goes.
    pub signed: bool,
}

/// Why there is no next chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// The file ends inside a chunk.
    Cut,
    Damaged,
}

impl Segment {
    /// `None` if the file is gone.
    pub fn open(path: &Path) -> Result<Option<Segment>> {
        let failure = || format!("cannot read {}", path.display());
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(failure)?,
        };
        let bytes = file.metadata().with_context(failure)?.len();
        let mut start = Vec::new();
        (&file).take(SIGNATURE_BYTES as u64).read_to_end(&mut start).with_context(failure)?;
        // Versions are small: other bytes in the field mean damage.
        if let Some(&[version, 0, 0, 0]) = start.strip_prefix(chunk::MAGIC)
            && u32::from(version) > chunk::VERSION
        {
            let (path, known) = (path.display(), chunk::VERSION);
            bail!(
                "{path} has format version {version} and this heapreel reads up to version {known}; upgrade heapreel"
            );
        }
        Ok(Some(Segment { file, bytes, signed: chunk::signature().starts_with(&start) }))
    }

    /// The offsets of all chunks.
    pub fn body(&self) -> Range<u64> {
        self.bytes.min(SIGNATURE_BYTES as u64)..self.bytes
    }

    /// Reads the chunks between two offsets. Any number of readers can be at work at once.
    pub fn chunks(&self, range: Range<u64>) -> Chunks<'_> {
        self.chunks_with(1 << 16, range)
    }

    /// All chunks, for a reader that skips the large ones.
    pub fn sparse_chunks(&self) -> Chunks<'_> {
        self.chunks_with(1 << 10, self.body())
    }

    fn chunks_with(&self, buffer_bytes: usize, range: Range<u64>) -> Chunks<'_> {
        let input = BufReader::with_capacity(buffer_bytes, ReadAt { file: &self.file, offset: range.start });
        Chunks { input, range, payload: Vec::new(), ending: Ending::Clean }
    }
}

struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

pub struct Chunks<'a> {
    input: BufReader<ReadAt<'a>>,
    range: Range<u64>,
    payload: Vec<u8>,
    /// Meaningful once [`Chunks::read`] has returned `None`.
    pub ending: Ending,
}

impl Chunks<'_> {
    /// Where the next chunk starts.
    pub fn offset(&self) -> u64 {
        self.range.start
    }

    /// The next chunk that is whole and matches its checksum.
    pub fn read(&mut self) -> io::Result<Option<(Tag, Cursor<'_>)>> {
        self.read_next(|_| true)
    }

    /// The same among the chunks that are wanted. The payloads of the others are neither read nor checked.
    pub fn read_next(&mut self, is_wanted: impl Fn(Tag) -> bool) -> io::Result<Option<(Tag, Cursor<'_>)>> {
        while let Some(head) = self.read_head()? {
            if is_wanted(head.tag) {
                self.payload.resize(head.length, 0);
                self.input.read_exact(&mut self.payload)?;
                if chunk::checksum(&self.payload) != head.checksum {
                    self.ending = Ending::Damaged;
                    break;
                }
            } else {
                let buffered = self.input.buffer().len().min(head.length);
                self.input.consume(buffered);
                self.input.get_mut().offset += (head.length - buffered) as u64;
            }
            self.ending = Ending::Clean;
            self.range.start += (HEAD_BYTES + head.length) as u64;
            if is_wanted(head.tag) {
                return Ok(Some((head.tag, Cursor(&self.payload))));
            }
        }
        Ok(None)
    }

    /// The head of the next chunk, if the file has all of that chunk.
    fn read_head(&mut self) -> io::Result<Option<Head>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        self.ending = Ending::Cut;
        let Some(room) = (self.range.end - self.range.start).checked_sub(HEAD_BYTES as u64) else {
            return Ok(None);
        };
        let mut head = [0; HEAD_BYTES];
        self.input.read_exact(&mut head)?;
        let Some(head) = Head::parse(&head) else {
            self.ending = Ending::Damaged;
            return Ok(None);
        };
        Ok((head.length as u64 <= room).then_some(head))
    }
}
