//! Turns a block of text into slots. Blocks are parsed side by side, so a batch has ids of its own.

use std::hash::BuildHasher;

use memchr::memchr;
use rustc_hash::FxBuildHasher;

use super::dump::{BadRecords, Contents, Form, Module, NO_SITE, Slot, Transition, UNNAMED_TYPE, flag};
use super::line::{self, Line, Outcome, unescaped};
use super::table::{Table, intern};
use crate::reel::wire::bytes::Put;
use crate::reel::wire::kinds::Type;
use crate::reel::wire::sites::Frame;

/// The most lines that newlines in its names may spread one record over.
const MAX_PARTS: u64 = 100;

/// Consecutive records, of which the roots come first.
#[derive(Debug, Default)]
pub struct Batch {
    pub contents: Contents,
    pub forms: Vec<Form>,
    pub imemo_types: Vec<Vec<u8>>,
    pub sites: Vec<Frame>,
    pub lines: u64,
    /// With lines counted from the batch's first.
    pub bad: BadRecords,
    /// Whether its last record is cut short; `None` if it has no record.
    pub ends_broken: Option<bool>,
}

/// The batches of a block: one, unless another dump starts in it.
pub fn parse(block: &[u8]) -> Vec<Batch> {
    let (mut batches, mut builder) = (Vec::new(), Builder::default());
    let (mut references, mut start) = (Vec::new(), 0);
    let line_end = |from: usize| memchr(b'\n', &block[from..]).map_or(block.len(), |at| from + at);
    while start < block.len() {
        let (mut end, mut parts) = (line_end(start), 1);
        let mut line;
        let outcome = loop {
            line = Line::default();
            references.clear();
            let text = trimmed(&block[start..end]);
            if text.is_empty() {
                break None;
            }
            let outcome = line::parse(text, &mut line, &mut references);
            if outcome != Outcome::Open || parts == MAX_PARTS || end + 1 >= block.len() || line::is_boundary(block, end)
            {
                break Some(outcome);
            }
            (end, parts) = (line_end(end + 1), parts + 1);
        };
        if let Some(outcome) = outcome {
            if line.ty == b"ROOT" && !builder.batch.contents.slots.is_empty() {
                batches.push(std::mem::take(&mut builder).finish());
            }
            builder.add(&line, &mut references, outcome == Outcome::Whole);
        }
        builder.batch.lines += parts;
        start = end + 1;
    }
    batches.push(builder.finish());
    batches
}

#[inline]
fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

/// An allocation site as the dump spells it.
#[derive(PartialEq, Eq, Hash)]
struct RawSite<'a> {
    file: &'a [u8],
    line: u32,
    method: &'a [u8],
    /// The file's name has JSON's escapes in it.
    escaped: bool,
}

#[derive(Default)]
struct Builder<'a> {
    batch: Batch,
    forms: Table<Form>,
    imemo_types: Table<&'a [u8]>,
    sites: Table<RawSite<'a>>,
    targets: Vec<u8>,
}

impl<'a> Builder<'a> {
    #[inline]
    fn add(&mut self, line: &Line<'a>, references: &mut Vec<u64>, whole: bool) {
        let contents = &mut self.batch.contents;
        let mut is_slot = false;
        let understood = match line.ty {
            b"ROOT" => {
                contents.roots.push((line.name.to_vec(), std::mem::take(references)));
                true
            }
            b"SHAPE" => {
                let variable = line.name.starts_with(b"@").then(|| unescaped(line.name));
                contents.shapes.extend(line.shape.map(|id| (id, Transition { parent: line.parent_shape, variable })));
                true
            }
            _ => {
                is_slot = line.address != 0 && line.address.is_multiple_of(4) && line.address < 1 << 62;
                is_slot &= !line.ty.is_empty();
                is_slot
            }
        };
        if is_slot {
            self.slot(line, references, whole);
        }
        self.batch.ends_broken = Some(!whole && understood);
        if !(whole && understood) {
            let (lost, kept) = (u64::from(!is_slot), u64::from(is_slot));
            self.batch.bad.add(BadRecords { lost, kept, first: self.batch.lines + 1 }, 0);
        }
    }

    #[inline]
    fn slot(&mut self, line: &Line<'a>, references: &mut Vec<u64>, whole: bool) {
        let ty = match line.ty {
            b"STRING" => Type::STRING,
            b"OBJECT" => Type::OBJECT,
            b"ARRAY" => Type::ARRAY,
            b"HASH" => Type::HASH,
            b"IMEMO" => Type::IMEMO,
            b"NONE" => Type::NONE,
            other => str::from_utf8(other).ok().and_then(Type::named).unwrap_or(UNNAMED_TYPE),
        };
        let form = intern(
            &mut self.forms,
            Form {
                ty,
                class: if ty == Type::IMEMO { 0 } else { line.class },
                imemo_type: (ty == Type::IMEMO).then(|| intern(&mut self.imemo_types, line.name)),
                slot_size: line.slot_size,
                shape: line.shape.filter(|_| ty == Type::OBJECT),
                whole,
            },
        );
        let contents = &mut self.batch.contents;
        contents.has_flags |= line.has_flags;
        contents.has_superclasses |= line.has_superclass;
        let mut slot = Slot { address: line.address, details: 0, form, site: NO_SITE, flags: 0 };

        if ty == Type::NONE || ty == Type::ZOMBIE {
            slot.flags = if ty == Type::NONE { flag::FREE } else { flag::ZOMBIE };
            // Of a run of free slots only the first and the last are kept: they are enough to find the page.
            if let [.., before, last] = &mut contents.slots[..]
                && [&before, &last].iter().all(|other| other.form == form && other.address >> 12 == slot.address >> 12)
                && ty == Type::NONE
            {
                *last = slot;
            } else {
                contents.slots.push(slot);
            }
            return;
        }

        let shady = !line.protected && (whole || line.has_flags);
        for (is, flag) in [
            (line.old, flag::OLD),
            (shady, flag::UNPROTECTED),
            (line.frozen, flag::FROZEN),
            (line.fstring, flag::INTERNED),
            (line.pinned, flag::PINNED),
            (line.fstring && line.value == b"dump_all" || line.called == b"_dump_all", flag::DUMP_ALL),
        ] {
            slot.flags |= u8::from(is) * flag;
        }
        if !line.file.is_empty() {
            slot.site = intern(
                &mut self.sites,
                RawSite { file: line.file, line: line.line, method: line.method, escaped: line.rewritten },
            );
        }
        if ty == Type::CLASS || ty == Type::MODULE {
            let (name, real_name) = (unescaped(line.name), unescaped(line.real_class_name));
            contents.modules.push((line.address, Module { name, real_name, singleton: line.singleton }));
        }
        // A dump does not list an object's class among its references, so it is added. A call cache is the
        // exception: it names a class, but does not keep it alive.
        let holds_class = line.class != 0 && !(ty == Type::IMEMO && line.name == b"callcache");
        references.extend(holds_class.then_some(line.class));

        let has_text = line.bytesize.is_some() || !line.value.is_empty();
        let text = if has_text { FxBuildHasher.hash_one((line.value, line.bytesize)) as u32 | 1 } else { 0 };
        self.targets.clear();
        line::encode(&mut self.targets, line.address, references);
        slot.details = contents.details.len() as u32;
        contents.details.uint(line.memsize);
        contents.details.uint(line.generation.map_or(0, |generation| u64::from(generation) + 1));
        contents.details.uint(text.into());
        contents.details.bytes(&self.targets);
        contents.slots.push(slot);
    }

    fn finish(self) -> Batch {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let frame = |RawSite { file, line, method, escaped }| Frame {
            file: if escaped { text(&unescaped(file)) } else { text(file) },
            line,
            method: line::method_name(method),
        };
        Batch {
            forms: self.forms.into_iter().collect(),
            imemo_types: self.imemo_types.into_iter().map(<[u8]>::to_vec).collect(),
            sites: self.sites.into_iter().map(frame).collect(),
            ..self.batch
        }
    }
}
