//! The framing of a segment: a signature, then checksummed chunks.

pub const MAGIC: &[u8; 8] = b"HEAPREEL";
pub const VERSION: u32 = 1;
pub const SIGNATURE_BYTES: usize = 12;
pub const HEAD_BYTES: usize = 12;
/// A chunk's length has 24 bits.
pub const MAX_PAYLOAD: usize = (1 << 24) - 1;
/// Writers end a chunk once it has passed this size, which bounds their buffers and the reader's.
pub const SOFT_PAYLOAD: usize = 128 << 10;

/// What a chunk holds. A reader skips the tags it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag(pub u8);

impl Tag {
    pub const HEADER: Tag = Tag(1);
    pub const KINDS: Tag = Tag(2);
    /// What follows describes the whole heap, not changes to it.
    pub const RESET: Tag = Tag(3);
    /// The objects that the last marking left unmarked are gone.
    pub const SWEEP: Tag = Tag(4);
    pub const MOVES: Tag = Tag(5);
    pub const PAGES: Tag = Tag(6);
    /// Ends an event: the changes before it now describe the heap.
    pub const EVENT: Tag = Tag(7);
    pub const PAUSES: Tag = Tag(8);
    pub const MARKER: Tag = Tag(9);
    pub const NOTICE: Tag = Tag(10);
    pub const FRAMES: Tag = Tag(11);
    pub const STACKS: Tag = Tag(12);
    pub const ALLOCATIONS: Tag = Tag(13);
    pub const GRAPH: Tag = Tag(14);
    pub const PROBES: Tag = Tag(15);
    pub const LEDGER: Tag = Tag(16);
    /// What each resident page is used for, at the same read.
    pub const RESIDENT: Tag = Tag(17);
    /// Which parts of the heap's pages another process maps too, at the same read.
    pub const SHARING: Tag = Tag(18);
    pub const LIBRARIES: Tag = Tag(19);
    pub const BLOCKS: Tag = Tag(20);
    /// The whole stacks of a sample of the objects in `ALLOCATIONS`.
    pub const WHOLE_STACKS: Tag = Tag(21);
    /// The process is calling `exec`, or that call has failed.
    pub const EXEC: Tag = Tag(22);
    /// What tells the process's role, and how much code it has loaded.
    pub const PROCESS: Tag = Tag(23);
    /// The VM's count of malloc'ed bytes around each pause of the `PAUSES` before it.
    pub const MALLOC_COUNTS: Tag = Tag(24);
}

pub fn signature() -> [u8; SIGNATURE_BYTES] {
    let mut signature = [0; SIGNATURE_BYTES];
    signature[..8].copy_from_slice(MAGIC);
    signature[8..].copy_from_slice(&VERSION.to_le_bytes());
    signature
}

/// Appends one chunk.
///
/// # Panics
/// If the payload is longer than [`MAX_PAYLOAD`].
pub fn put(out: &mut Vec<u8>, tag: Tag, payload: &[u8]) {
    assert!(payload.len() <= MAX_PAYLOAD, "a chunk is too long");
    let first = (u32::from(tag.0) | (payload.len() as u32) << 8).to_le_bytes();
    out.extend_from_slice(&first);
    out.extend_from_slice(&checksum(&first).to_le_bytes());
    out.extend_from_slice(&checksum(payload).to_le_bytes());
    out.extend_from_slice(payload);
}

/// The start of a chunk. It has a checksum of its own, so that a damaged length is not taken for a
/// file that was cut short.
#[derive(Debug, Clone, Copy)]
pub struct Head {
    pub tag: Tag,
    pub length: usize,
    pub checksum: u32,
}

impl Head {
    pub fn parse(bytes: &[u8; HEAD_BYTES]) -> Option<Head> {
        let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        let head = Head { tag: Tag(bytes[0]), length: word(0) as usize >> 8, checksum: word(8) };
        (checksum(&bytes[..4]) == word(4)).then_some(head)
    }
}

/// Hand-written, as the recorder may use `std` alone. It mixes eight bytes a step, since it runs inside
/// the collector's pause.
pub fn checksum(bytes: &[u8]) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |sum: u64, word: [u8; 8]| (sum ^ u64::from_le_bytes(word)).wrapping_mul(ODD).rotate_left(29);
    let (words, rest) = bytes.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let sum = mix(words.iter().copied().fold(ODD ^ bytes.len() as u64, mix), last);
    (sum.wrapping_mul(ODD) >> 32) as u32
}
