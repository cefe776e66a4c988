//! Where a reel's whole reference graphs lie: in its segments, or each in a file of its own.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::reel::Segment;
use crate::reel::wire::bytes::Cursor;
use crate::reel::wire::chunk::{HEAD_BYTES, Tag};
use crate::reel::wire::graph::Record;

/// A whole graph. It stays readable if the recorder deletes its file.
#[derive(Debug, Clone)]
pub struct StoredGraph {
    /// That of its `Scope`; for an import, the dump's number.
    pub cycle: u64,
    pub(super) file: Arc<Segment>,
    /// From its first chunk to the end of its last.
    pub(super) chunks: Range<u64>,
}

/// Follows the `GRAPH` chunks of one file.
pub(super) struct GraphFinder<'a> {
    file: &'a Arc<Segment>,
    /// The cycle and the offset of the graph that has begun.
    open: Option<(u64, u64)>,
}

impl<'a> GraphFinder<'a> {
    pub fn new(file: &'a Arc<Segment>) -> Self {
        GraphFinder { file, open: None }
    }

    /// Takes the chunk that starts at `offset`, and gives the graph that it makes whole.
    pub fn chunk(&mut self, offset: u64, payload: Cursor) -> Option<StoredGraph> {
        if let Some(Ok(Record::Begin(scope))) = Record::decode_all(payload).next() {
            self.open = Some((scope.cycle, offset));
        }
        let (cycle, start) = self.open.take_if(|_| Record::ends_graph(payload))?;
        let end = offset + (HEAD_BYTES + payload.0.len()) as u64;
        Some(StoredGraph { cycle, file: self.file.clone(), chunks: start..end })
    }
}

impl StoredGraph {
    /// The graph of a file that holds nothing else; `None` if it is half written or damaged.
    pub(super) fn in_file(file: Segment) -> io::Result<Option<StoredGraph>> {
        let file = Arc::new(file);
        let (mut finder, mut chunks) = (GraphFinder::new(&file), file.chunks(file.body()));
        loop {
            let offset = chunks.offset();
            let Some((Tag::GRAPH, payload)) = chunks.read()?.filter(|_| file.signed) else { return Ok(None) };
            if let Some(graph) = finder.chunk(offset, payload) {
                return Ok(Some(graph));
            }
        }
    }
}
