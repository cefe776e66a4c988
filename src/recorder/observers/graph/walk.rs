//! Follows every reference from the roots, and writes each object as it is reached.

use std::io;

use crate::heap::classes::ClassTable;
use crate::os::collections::{List, Table};
use crate::vm::access::{Jump, Jumps};
use crate::vm::frozen::{FrozenHeap, NameId};
use crate::vm::object::Object;
use crate::vm::stats;
use crate::vm::value::Value;
use crate::wire::graph::{GraphWriter, ROOT, Scope, Targets, UNNAMED, Via};

/// The most bytes that [`Targets::push`] adds.
const TARGET_BYTES: usize = 10;

/// Why a walk has ended early.
enum Stop {
    Jump(Jump),
    /// The reel has ended, and has said why.
    NoReel,
}

impl From<Jump> for Stop {
    fn from(jump: Jump) -> Stop {
        Stop::Jump(jump)
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Stop {
        Stop::NoReel
    }
}

type Walked<T> = Result<T, Stop>;

/// `chunk` takes the payload of each `GRAPH` chunk, and tells whether its reel is still open. The Array of
/// `notes` is left out of the graph, since it refers to what the program holds.
pub fn write(heap: &FrozenHeap, notes: Value, mut chunk: impl FnMut(&[u8]) -> bool) -> Jumps<()> {
    let mut chunk = |payload: &[u8]| chunk(payload).then_some(()).ok_or(io::ErrorKind::NotFound.into());
    let out = GraphWriter::begin(Scope { cycle: stats::cycle(), scale: 1, whole: true }, &mut chunk);
    let (classes, kinds, ids, texts, blocks, frontier, buffers) = Default::default();
    match (Walk { heap, out, classes, kinds, ids, texts, blocks, frontier, buffers }).run(notes) {
        Err(Stop::Jump(jump)) => Err(jump),
        Ok(()) | Err(Stop::NoReel) => Ok(()),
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
    out: GraphWriter<'b>,
    /// The recorder's own table is under its lock, which a walk does not hold.
    classes: ClassTable,
    kinds: Table<u32, Kind>,
    /// The ids of the names that have been written.
    ids: Table<NameId, u32>,
    texts: Table<(Via, &'a [u8]), u32>,
    blocks: Table<u64, u32>,
    frontier: Frontier,
    buffers: Buffers,
}

/// Of the object that is being written.
#[derive(Default)]
struct Buffers {
    references: List<u64>,
    variables: List<(NameId, u64)>,
    /// The references that have names, and those names.
    named: List<u64>,
    names: List<u32>,
    targets: List<u8>,
}

impl<'a> Walk<'a, '_> {
    fn run(mut self, notes: Value) -> Walked<()> {
        let heap = self.heap;
        self.frontier.is_new(notes.address());
        for (group, root) in heap.roots()?.into_iter().filter(|&(_, root)| heap.object(root).is_some()) {
            let name = self.name(Via::Root, group.to_bytes())?;
            self.out.root(name, root)?;
            self.frontier.offer(root);
        }
        while let Some(address) = self.frontier.pending.pop() {
            heap.object(address).map(|object| self.visit(object)).transpose()?;
        }
        for (global, value) in heap.globals()? {
            let name = self.name(Via::Global, global)?;
            self.out.alias(ROOT, name, value)?;
        }
        for note in heap.notes(notes)?.into_iter().filter(|note| heap.is_reference(note.object)) {
            let Some(via) = Via::from_code(note.via) else { continue };
            let name = self.name(via, note.name)?;
            match via {
                Via::Thread => self.out.title(note.object, name)?,
                _ => self.out.alias(note.holder, name, note.object)?,
            }
        }
        Ok(self.out.end()?)
    }

    fn visit(&mut self, object: Object<'a>) -> Walked<()> {
        let (heap, address) = (self.heap, object.address());
        let mut buffers = std::mem::take(&mut self.buffers);
        let Buffers { references, variables, named, names, targets } = &mut buffers;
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
        targets.clear();
        let mut push = |target: u64| targets.fill_with(TARGET_BYTES, |bytes| Targets::push(bytes, address, target));
        named.iter().for_each(|&target| push(target));
        // The VM mostly lists the variables in their order. One that is written twice does no harm.
        let mut written = named.iter().peekable();
        references.iter().filter(|target| written.next_if_eq(target).is_none()).for_each(|&target| push(target));
        self.out.object(*id, heap.size(object)?, names, Targets { source: address, bytes: targets })?;

        if object.is_module() {
            self.name_module(object)?;
        } else if heap.is_proc(object)
            && let Some(code) = heap.code_among(references)
        {
            if !self.blocks.contains_key(&code.address()) {
                self.blocks.insert(code.address(), self.out.name(Via::Block, &code.place())?);
            }
            self.out.title(address, self.blocks[&code.address()])?;
        }
        self.buffers = buffers;
        Ok(())
    }

    fn name_module(&mut self, module: Object<'a>) -> Walked<()> {
        if let Some(text) = module.module_name() {
            let name = self.out.name(Via::Module, text)?;
            self.out.title(module.address(), name)?;
        }
        for (id, value) in self.heap.constants(module)?.into_iter().filter(|&(_, value)| self.heap.is_reference(value))
        {
            if let Some(text) = self.heap.name(id)? {
                let name = self.name(Via::Constant, text)?;
                self.out.alias(module.address(), name, value)?;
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

/// The addresses that have been reached, and those of them that are still to be written.
#[derive(Default)]
struct Frontier {
    /// For each 64 KiB of addresses, a bit for each 32 bytes, which is less than any slot.
    seen: Table<u64, Box<[u64; 32]>>,
    pending: List<u64>,
}

impl Frontier {
    #[inline]
    fn offer(&mut self, address: u64) {
        if self.is_new(address) {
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
