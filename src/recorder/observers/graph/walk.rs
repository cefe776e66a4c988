//! Follows every reference from the roots, and writes each object as it is reached.

use std::collections::VecDeque;
use std::io;

use crate::heap::classes::ClassTable;
use crate::os::collections::{HASH_FACTOR, List, Table};
use crate::os::mapped_list::MappedList;
use crate::os::peek::Peek;
use crate::vm::access::{Jump, Jumps};
use crate::vm::frozen::{FrozenHeap, NameId};
use crate::vm::object::Object;
use crate::vm::value::Value;
use crate::vm::{stats, threads};
use crate::wire::graph::{GraphWriter, ROOT, Scope, Targets, UNNAMED, Via};
use crate::wire::kinds::Type;

/// The most bytes that [`Targets::push`] adds.
const TARGET_BYTES: usize = 10;
/// An object's references are written so many at a time, so that a huge Array needs no huge buffer.
const TARGETS_AT_ONCE: usize = 4096;
/// A walk waits mostly for memory, so it announces each object this many before it reads it.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy)]
pub enum Occasion {
    /// With the Array of `holders.rb`, which is left out of the graph, since it refers to what the program holds.
    End { notes: Value },
    /// The program may be anywhere, even halfway through setting up an extension's object. The function that measures
    /// one was not written for that, so such an object counts as its slot alone.
    Growth,
}

/// Why a walk has ended early.
enum Stop {
    Jump(Jump),
    Write(io::Error),
}

impl From<Jump> for Stop {
    fn from(jump: Jump) -> Stop {
        Stop::Jump(jump)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::Write(error)
    }
}

type Walked<T> = Result<T, Stop>;

/// `chunk` takes the payload of each `GRAPH` chunk. Gives the bytes of all objects.
pub fn write(
    heap: &FrozenHeap,
    occasion: Occasion,
    mut chunk: impl FnMut(&[u8]) -> io::Result<()>,
) -> Jumps<io::Result<u64>> {
    let finalizers = heap.unlisted_finalizers()?;
    let out = GraphWriter::begin(Scope { cycle: stats::cycle(), scale: 1, whole: finalizers.is_some() }, &mut chunk);
    let (classes, kinds, ids, texts, blocks, frontier, top_level, bytes) = Default::default();
    let walk = Walk { heap, occasion, out, classes, kinds, ids, texts, blocks, frontier, top_level, bytes };
    match walk.run(&finalizers.unwrap_or_default()) {
        Err(Stop::Jump(jump)) => Err(jump),
        Err(Stop::Write(error)) => Ok(Err(error)),
        Ok(bytes) => Ok(Ok(bytes)),
    }
}

/// A kind in the graph.
struct Kind {
    id: u32,
    /// The names of a Struct's members.
    members: List<u32>,
}

struct Walk<'a, 'b> {
    heap: &'b FrozenHeap<'a>,
    occasion: Occasion,
    out: GraphWriter<'b>,
    /// The recorder's own table is under its lock, which a walk does not hold.
    classes: ClassTable,
    kinds: Table<u32, Kind>,
    /// The ids of the names that have been written.
    ids: Table<NameId, u32>,
    texts: Table<(Via, &'a [u8]), u32>,
    blocks: Table<u64, u32>,
    frontier: Frontier,
    /// The value of `TOPLEVEL_BINDING`.
    top_level: Option<Object<'a>>,
    bytes: u64,
}

/// Of the object that is being written.
#[derive(Default)]
struct Buffers {
    references: MappedList<u64>,
    /// Or its constants.
    variables: MappedList<(NameId, u64)>,
    /// The references that have names, and those names.
    named: List<u64>,
    names: List<u32>,
    targets: List<u8>,
}

impl<'a> Walk<'a, '_> {
    fn run(mut self, finalizers: &[u64]) -> Walked<u64> {
        let heap = self.heap;
        if let Occasion::End { notes } = self.occasion {
            self.frontier.is_new(notes.address());
        }
        // Its stack is none of the program's memory.
        threads::own_thread(heap.still).map(|thread| self.frontier.is_new(thread));
        let finalizers = finalizers.iter().map(|&list| (c"finalizers", list));
        for (group, root) in
            heap.roots()?.iter().copied().chain(finalizers).filter(|root| heap.object(root.1).is_some())
        {
            let name = self.name(Via::Root, group.to_bytes())?;
            self.out.root(name, root)?;
            self.frontier.offer(root);
        }
        let mut buffers = Buffers::default();
        while let Some(address) = self.frontier.next(heap) {
            heap.object(address).map(|object| self.visit(object, &mut buffers)).transpose()?;
        }
        self.write_aliases()?;
        self.out.end()?;
        Ok(self.bytes)
    }

    /// Asking for these names allocates, so it comes after the objects.
    fn write_aliases(&mut self) -> Walked<()> {
        let heap = self.heap;
        self.alias(ROOT, Via::Global, &heap.globals()?)?;
        let mut peek = Peek::default();
        for (thread, is_main) in heap.threads()? {
            if Some(thread.address()) == threads::own_thread(heap.still) {
                continue;
            }
            let name = self.name(Via::Thread, if is_main { b"main" } else { b"" })?;
            self.out.title(thread.address(), name)?;
            self.alias(thread.address(), Via::ThreadLocal, &heap.thread_locals(thread)?)?;
            self.alias(thread.address(), Via::ThreadLocal, &heap.running_fiber_storage(thread, &mut peek)?)?;
            self.alias(thread.address(), Via::ThreadVariable, &heap.thread_variables(thread)?)?;
        }
        if let Some(binding) = self.top_level {
            self.alias(ROOT, Via::Local, &heap.local_variables(binding)?)?;
        }
        if let Occasion::End { notes } = self.occasion {
            for note in heap.notes(notes)? {
                self.alias(note.closure, Via::Local, &[(note.name, note.object)])?;
            }
        }
        Ok(())
    }

    fn alias(&mut self, holder: u64, via: Via, named: &[(&'a [u8], u64)]) -> io::Result<()> {
        let heap = self.heap;
        for &(text, value) in named.iter().filter(|&&(_, value)| heap.is_reference(value)) {
            let name = self.name(via, text)?;
            self.out.alias(holder, name, value)?;
        }
        Ok(())
    }

    fn visit(&mut self, object: Object<'a>, buffers: &mut Buffers) -> Walked<()> {
        let (heap, address) = (self.heap, object.address());
        let Buffers { references, variables, named, names, targets } = buffers;
        let kind = self.learn_kind(object)?;
        heap.references(object, references);
        references.iter().for_each(|&target| self.frontier.offer(target));

        named.clear();
        names.clear();
        let mut note = |name: u32, value: u64| {
            if name != UNNAMED && heap.is_reference(value) {
                names.push(name);
                named.push(value);
            }
        };
        // An object whose only reference is its class has no variable that holds an object.
        if object.is_visible() && references.len() > 1 {
            heap.variables(object, variables)?;
            for &(id, value) in variables.iter().filter(|&&(_, value)| heap.is_reference(value)) {
                note(self.variable(id)?, value);
            }
        }
        let Kind { id, members } = &self.kinds[&kind];
        if !members.is_empty() {
            members.iter().zip(heap.members(object)).for_each(|(&name, value)| note(name, value));
        }
        let is_measured = matches!(self.occasion, Occasion::End { .. }) || !heap.is_sized_by_extension(object);
        let size = if is_measured { heap.size(object)? } else { object.slot_size() as u64 };
        self.bytes = self.bytes.saturating_add(size);
        // The VM mostly lists the variables in their order. One that is written twice does no harm.
        let mut written = named.iter().peekable();
        let mut unnamed = references.iter().filter(|target| written.next_if_eq(target).is_none()).peekable();
        encode(targets, address, named.iter().chain(unnamed.by_ref().take(TARGETS_AT_ONCE)));
        self.out.object(*id, size, names, Targets { source: address, bytes: targets })?;
        while unnamed.peek().is_some() {
            encode(targets, address, unnamed.by_ref().take(TARGETS_AT_ONCE));
            self.out.more(Targets { source: address, bytes: targets })?;
        }

        if object.is_module() {
            self.name_module(object, variables)?;
        } else if heap.is_proc(object)
            && let Some(code) = heap.code_among(references)
        {
            if !self.blocks.contains_key(&code.address()) {
                self.blocks.insert(code.address(), self.out.name(Via::Block, &code.place())?);
            }
            self.out.title(address, self.blocks[&code.address()])?;
        } else if object.ty() == Type::DATA {
            self.alias(address, Via::ThreadLocal, &heap.fiber_storage(object)?)?;
        }
        Ok(())
    }

    fn name_module(&mut self, module: Object<'a>, constants: &mut MappedList<(NameId, u64)>) -> Walked<()> {
        if let Some(text) = module.module_name() {
            let name = self.out.name(Via::Module, text)?;
            self.out.title(module.address(), name)?;
        }
        let heap = self.heap;
        heap.constants(module, constants)?;
        for &(id, value) in constants.iter().filter(|&&(_, value)| heap.is_reference(value)) {
            if let Some(text) = heap.name(id)? {
                self.alias(module.address(), Via::Constant, &[(text, value)])?;
                if text == b"TOPLEVEL_BINDING" && module.module_name() == Some(b"Object") {
                    self.top_level = heap.object(value);
                }
            }
        }
        Ok(())
    }

    /// Writes the object's kind if it is new, and gives its key in `kinds`.
    #[inline]
    fn learn_kind(&mut self, object: Object<'a>) -> Walked<u32> {
        let kind = self.classes.classify_object(object);
        if !self.kinds.contains_key(&kind) {
            let members = self.heap.member_names(object)?.into_iter().map(|text| self.name(Via::Member, text));
            let members = members.collect::<io::Result<_>>()?;
            let id = self.out.kind(&self.classes.kind(kind).expect("an object has a kind").record)?;
            self.kinds.insert(kind, Kind { id, members });
        }
        Ok(kind)
    }

    /// The name of an instance or class variable; [`UNNAMED`] for one that only C code can see.
    #[inline]
    fn variable(&mut self, id: NameId) -> Walked<u32> {
        if let Some(&name) = self.ids.get(&id) {
            return Ok(name);
        }
        let text = self.heap.name(id)?.filter(|text| text.starts_with(b"@"));
        let name = text.map_or(Ok(UNNAMED), |text| self.out.name(Via::Variable, text))?;
        self.ids.insert(id, name);
        Ok(name)
    }

    fn name(&mut self, via: Via, text: &'a [u8]) -> io::Result<u32> {
        if let Some(&name) = self.texts.get(&(via, text)) {
            return Ok(name);
        }
        let name = self.out.name(via, text)?;
        self.texts.insert((via, text), name);
        Ok(name)
    }
}

/// Replaces `bytes` with the targets of one record.
#[inline]
fn encode<'a>(bytes: &mut List<u8>, source: u64, targets: impl Iterator<Item = &'a u64>) {
    bytes.clear();
    targets.for_each(|&target| bytes.fill_with(TARGET_BYTES, |bytes| Targets::push(bytes, source, target)));
}

/// The addresses that have been reached, and those of them that are still to be written.
#[derive(Default)]
struct Frontier {
    /// For each 64 KiB of addresses, a bit for each 32 bytes, which is less than any slot.
    seen: Table<u64, Box<[u64; 32]>>,
    /// Some of those addresses. Most references are to a few classes and Strings, and this spares them the table.
    recent: [u64; 32],
    pending: MappedList<u64>,
    announced: VecDeque<u64>,
}

impl Frontier {
    #[inline]
    fn next(&mut self, heap: &FrozenHeap) -> Option<u64> {
        while self.announced.len() < LOOKAHEAD
            && let Some(address) = self.pending.pop()
        {
            heap.expect(address);
            self.announced.push_back(address);
        }
        self.announced.pop_front()
    }

    #[inline]
    fn offer(&mut self, address: u64) {
        let recent = &mut self.recent[(address.wrapping_mul(HASH_FACTOR) >> 59) as usize];
        if std::mem::replace(recent, address) != address && self.is_new(address) {
            self.pending.push(address);
        }
    }

    #[inline]
    fn is_new(&mut self, address: u64) -> bool {
        let word = &mut self.seen.entry(address >> 16).or_default()[address as usize >> 11 & 31];
        let bit = 1 << (address >> 5 & 63);
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
