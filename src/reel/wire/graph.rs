//! The reference graph: objects, their sizes, and what each refers to. `docs/internals/reel-format.md` has the format.

use std::io;

use super::bytes::{Cursor, Decoded, Malformed, Put};
use super::chunk::SOFT_PAYLOAD;
use super::kinds::KindRecord;

/// The source of the references that nothing in the heap holds.
pub const ROOT: u64 = 0;
/// The id of no name.
pub const UNNAMED: u32 = 0;
/// The most references in one record, which keeps a chunk small.
pub const MAX_REFERENCES: usize = 1 << 16;

/// What a name is the name of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Via {
    /// A group of the VM's roots, such as `global_tbl`.
    Root = 0,
    /// Without the name of its module.
    Constant = 1,
    Global = 2,
    /// An instance or class variable.
    Variable = 3,
    /// Of a Struct or Data.
    Member = 4,
    Local = 5,
    /// A key of `Thread#[]`.
    ThreadLocal = 6,
    /// A key of `Thread#thread_variable_get`.
    ThreadVariable = 7,
    /// A title: the object is the class or module of this name.
    Module = 8,
    /// A title: the object is a Proc of the block at this `file:line`.
    Block = 9,
    /// A title: the object is a living thread, and the name is `main` or empty.
    Thread = 10,
}

impl Via {
    #[rustfmt::skip]
    const ALL: [Via; 11] = [
        Self::Root, Self::Constant, Self::Global, Self::Variable, Self::Member, Self::Local, Self::ThreadLocal,
        Self::ThreadVariable, Self::Module, Self::Block, Self::Thread,
    ];

    pub fn from_code(code: u64) -> Option<Via> {
        Self::ALL.get(usize::try_from(code).ok()?).copied()
    }
}

/// Addresses, each as its distance from the object that refers to it.
#[derive(Debug, Clone, Copy)]
pub struct Targets<'a> {
    pub source: u64,
    pub bytes: &'a [u8],
}

impl<'a> Targets<'a> {
    #[inline]
    pub fn push(out: &mut Vec<u8>, source: u64, target: u64) {
        out.int(target.wrapping_sub(source) as i64 >> 2);
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = u64> + 'a {
        let mut input = Cursor(self.bytes);
        std::iter::from_fn(move || Some(self.source.wrapping_add((input.int().ok()? << 2) as u64)))
    }

    pub fn count(self) -> usize {
        self.bytes.iter().filter(|&&byte| byte < 0x80).count()
    }
}

/// The references of one source. The first of them have the `names`.
#[derive(Debug, Clone, Copy)]
pub struct References<'a> {
    names: &'a [u8],
    pub targets: Targets<'a>,
}

impl<'a> References<'a> {
    /// Each address with the id of its name.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (u64, u32)> + 'a {
        let mut names = Cursor(self.names);
        self.targets.iter().map(move |target| (target, names.u32().unwrap_or(UNNAMED)))
    }
}

/// Which heap a graph shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Scope {
    /// The graph shows the heap as it was at the last event of this cycle.
    pub cycle: u64,
    /// An address in the graph times this is the address in the reel's pages: 2 for a 32-bit Ruby's dump, else 1.
    pub scale: u64,
    /// No root and no object is missing, so what no root leads to is garbage.
    pub whole: bool,
}

#[derive(Debug, Clone)]
pub enum Record<'a> {
    Begin(Scope),
    /// Names count from 1 in the order of these records.
    Name(Via, String),
    /// Kinds count from 0 in the order of these records, apart from those of the reel's pages.
    Kind(KindRecord),
    Object {
        kind: u32,
        size: u64,
        references: References<'a>,
    },
    /// Further references of the last object or, before the first, of [`ROOT`].
    More(References<'a>),
    /// A name under which a programmer reaches `to` from `from`, whatever lies between them in the VM.
    Alias {
        from: u64,
        name: u32,
        to: u64,
    },
    /// What to call the object itself.
    Title {
        address: u64,
        name: u32,
    },
    End,
}

const BEGIN: u8 = 0;
const NAME: u8 = 1;
const KIND: u8 = 2;
const OBJECT: u8 = 3;
const MORE: u8 = 4;
const ALIAS: u8 = 5;
const TITLE: u8 = 6;
const END: u8 = 7;

/// Names are cut here, so that a record fits a chunk.
const MAX_NAME: usize = 4096;

impl<'a> Record<'a> {
    /// The records of one `GRAPH` chunk.
    pub fn decode_all(payload: Cursor<'a>) -> impl Iterator<Item = Decoded<Record<'a>>> {
        let (mut input, mut last) = (payload, 0);
        std::iter::from_fn(move || {
            (!input.is_empty()).then(|| Self::decode(&mut input, &mut last).inspect_err(|_| input.0 = &[]))
        })
    }

    /// Whether a `GRAPH` chunk is the last of its graph.
    pub fn ends_graph(payload: Cursor<'a>) -> bool {
        payload.0.last() == Some(&END) && matches!(Self::decode_all(payload).last(), Some(Ok(Record::End)))
    }

    #[inline]
    fn decode(input: &mut Cursor<'a>, last: &mut u64) -> Decoded<Record<'a>> {
        let mut references = |input: &mut Cursor<'a>| {
            *last = last.wrapping_add((input.int()? << 2) as u64);
            Ok(References { names: input.bytes()?, targets: Targets { source: *last, bytes: input.bytes()? } })
        };
        Ok(match input.byte()? {
            BEGIN => Record::Begin(Scope { cycle: input.uint()?, scale: input.uint()?, whole: input.uint()? != 0 }),
            NAME => {
                Record::Name(Via::from_code(input.uint()?).ok_or(Malformed("a name has no known use"))?, input.text()?)
            }
            KIND => Record::Kind(KindRecord::decode(input)?),
            OBJECT => Record::Object { kind: input.u32()?, size: input.uint()?, references: references(input)? },
            MORE => Record::More(references(input)?),
            ALIAS => Record::Alias { from: input.uint()?, name: input.u32()?, to: input.uint()? },
            TITLE => Record::Title { address: input.uint()?, name: input.u32()? },
            END => Record::End,
            _ => return Err(Malformed("a part of the graph is of no known kind")),
        })
    }
}

/// Writes a graph: first the roots, then the objects. Names and kinds come before their first use.
pub struct GraphWriter<'a> {
    chunk: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
    payload: Vec<u8>,
    scratch: Vec<u8>,
    last: u64,
    names: u32,
    kinds: u32,
}

impl<'a> GraphWriter<'a> {
    /// `chunk` takes the payload of each `GRAPH` chunk.
    pub fn begin(scope: Scope, chunk: &'a mut dyn FnMut(&[u8]) -> io::Result<()>) -> Self {
        let mut payload = vec![BEGIN];
        [scope.cycle, scope.scale, scope.whole.into()].into_iter().for_each(|value| payload.uint(value));
        GraphWriter { chunk, payload, scratch: Vec::new(), last: 0, names: 0, kinds: 0 }
    }

    /// Defines a name and gives its id.
    pub fn name(&mut self, via: Via, text: &[u8]) -> io::Result<u32> {
        self.record(NAME)?;
        self.payload.uint(via as u64);
        self.payload.bytes(&text[..text.len().min(MAX_NAME)]);
        self.names += 1;
        Ok(self.names)
    }

    /// Defines a kind, whatever its `id`, and gives its id in the graph.
    pub fn kind(&mut self, kind: &KindRecord) -> io::Result<u32> {
        self.record(KIND)?;
        KindRecord { id: self.kinds, ..kind.clone() }.encode(&mut self.payload);
        self.kinds += 1;
        Ok(self.kinds - 1)
    }

    pub fn root(&mut self, name: u32, target: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        Targets::push(&mut bytes, ROOT, target);
        self.record(MORE)?;
        self.references(&[name], Targets { source: ROOT, bytes: &bytes })
    }

    /// The first `targets` have the `names`.
    #[inline]
    pub fn object(&mut self, kind: u32, size: u64, names: &[u32], targets: Targets) -> io::Result<()> {
        self.record(OBJECT)?;
        self.payload.uint(kind.into());
        self.payload.uint(size);
        self.references(names, targets)
    }

    /// Further references of the last object.
    pub fn more(&mut self, targets: Targets) -> io::Result<()> {
        self.record(MORE)?;
        self.references(&[], targets)
    }

    pub fn alias(&mut self, from: u64, name: u32, to: u64) -> io::Result<()> {
        self.record(ALIAS)?;
        [from, name.into(), to].into_iter().for_each(|value| self.payload.uint(value));
        Ok(())
    }

    pub fn title(&mut self, address: u64, name: u32) -> io::Result<()> {
        self.record(TITLE)?;
        self.payload.uint(address);
        self.payload.uint(name.into());
        Ok(())
    }

    pub fn end(mut self) -> io::Result<()> {
        self.record(END)?;
        (self.chunk)(&self.payload)
    }

    #[inline]
    fn record(&mut self, code: u8) -> io::Result<()> {
        if self.payload.len() > SOFT_PAYLOAD {
            (self.chunk)(&self.payload)?;
            self.payload.clear();
            self.last = 0;
        }
        self.payload.push(code);
        Ok(())
    }

    /// Ends the open record, and goes on in further ones if there are too many references for it.
    fn references(&mut self, mut names: &[u32], targets: Targets) -> io::Result<()> {
        let mut rest = targets.bytes;
        loop {
            let mut ends = (0..rest.len()).filter(|&at| rest[at] < 0x80);
            let cut = if rest.len() > MAX_REFERENCES { ends.nth(MAX_REFERENCES - 1) } else { None };
            let (now, later) = rest.split_at(cut.map_or(rest.len(), |at| at + 1));
            let (names_now, names_later) = names.split_at(names.len().min(MAX_REFERENCES));
            self.payload.int(targets.source.wrapping_sub(self.last) as i64 >> 2);
            self.last = targets.source;
            self.scratch.clear();
            names_now.iter().for_each(|&name| self.scratch.uint(name.into()));
            self.payload.bytes(&self.scratch);
            self.payload.bytes(now);
            if later.is_empty() {
                return Ok(());
            }
            (rest, names) = (later, names_later);
            self.record(MORE)?;
        }
    }
}
