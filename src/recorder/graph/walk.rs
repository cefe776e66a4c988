//! Follows every reference from the roots, and writes each object as it is reached.

use std::io;

use super::objects::{Object, Sort, Still};
use crate::hash::WordMap;
use crate::vm::api::{Id, Value};
use crate::vm::values;
use crate::wire::graph::{GraphWriter, ROOT, Targets, UNNAMED, Via};
use crate::wire::kinds::Type;

/// `notes` is left out of the graph, since it refers to what the program holds.
pub fn write(heap: &Still, out: GraphWriter, notes: Value) -> io::Result<()> {
    let (kinds, members, ids, texts, blocks, frontier, buffers) = Default::default();
    let mut walk = Walk { heap, out, kinds, members, ids, texts, blocks, frontier, buffers };
    walk.frontier.is_new(notes as u64);
    for (group, root) in heap.roots() {
        let name = walk.name(Via::Root, group)?;
        walk.out.root(name, root.address())?;
        walk.frontier.offer(root);
    }
    while let Some(object) = walk.frontier.pending.pop() {
        if let Some(sort) = heap.sort(object) {
            walk.visit(object, sort)?;
        }
    }
    for (global, value) in heap.globals() {
        let name = walk.name(Via::Global, global)?;
        walk.out.alias(ROOT, name, value.address())?;
    }
    for (holder, code, text, object) in heap.notes(notes).filter(|note| values::is_object(note.3)) {
        let Some(via) = Via::from_code(code) else { continue };
        let name = walk.name(via, text)?;
        match via {
            Via::Thread => walk.out.title(object as u64, name)?,
            _ => walk.out.alias(holder as u64, name, object as u64)?,
        }
    }
    walk.out.end()
}

struct Walk<'a, 'b> {
    heap: &'a Still,
    out: GraphWriter<'b>,
    /// Each sort's kind, and its index in `members`.
    kinds: WordMap<Sort, (u32, usize)>,
    members: Vec<Vec<u32>>,
    /// The ids of the names that have been written.
    ids: WordMap<Id, u32>,
    texts: WordMap<(Via, &'a [u8]), u32>,
    blocks: WordMap<Object, u32>,
    frontier: Frontier,
    buffers: Buffers,
}

/// Of the object that is being written.
#[derive(Default)]
struct Buffers {
    references: Vec<Object>,
    variables: Vec<(Id, Value)>,
    /// The references that have names, and those names.
    named: Vec<u64>,
    names: Vec<u32>,
    targets: Vec<u8>,
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, object: Object, sort: Sort) -> io::Result<()> {
        let (heap, address) = (self.heap, object.address());
        let mut buffers = std::mem::take(&mut self.buffers);
        let Buffers { references, variables, named, names, targets } = &mut buffers;
        let (kind, members) = self.kind(sort)?;
        let is_module = matches!(sort.ty, Type::CLASS | Type::MODULE);
        heap.references(object, references);
        references.iter().for_each(|&target| self.frontier.offer(target));

        named.clear();
        names.clear();
        targets.clear();
        let mut note = |name: u32, value: Value| {
            if name != UNNAMED && values::is_object(value) {
                names.push(name);
                named.push(value as u64);
            }
        };
        // An object whose only reference is its class has no variable that holds an object.
        if (sort.is_visible() || is_module) && references.len() > 1 {
            heap.variables(object, variables);
            for &(id, value) in variables.iter().filter(|(_, value)| values::is_object(*value)) {
                note(self.id(id)?, value);
            }
            if !self.members[members].is_empty() {
                self.members[members].iter().zip(heap.members(object)).for_each(|(&name, value)| note(name, value));
            }
        }
        named.iter().for_each(|&target| Targets::push(targets, address, target));
        // The VM mostly lists the variables in their order. One that is written twice does no harm.
        let mut written = named.iter().peekable();
        for target in references.iter().map(|target| target.address()) {
            if written.next_if_eq(&&target).is_none() {
                Targets::push(targets, address, target);
            }
        }
        self.out.object(kind, heap.size(object), names, Targets { source: address, bytes: targets })?;

        if is_module {
            self.name_module(object)?;
        } else if heap.is_proc(object, sort)
            && let Some(code) = heap.code_among(references)
        {
            if !self.blocks.contains_key(&code) {
                self.blocks.insert(code, self.out.name(Via::Block, &heap.place(code))?);
            }
            self.out.title(address, self.blocks[&code])?;
        }
        self.buffers = buffers;
        Ok(())
    }

    fn name_module(&mut self, module: Object) -> io::Result<()> {
        if let Some(text) = self.heap.module_name(module) {
            let name = self.out.name(Via::Module, text)?;
            self.out.title(module.address(), name)?;
        }
        for (id, value) in self.heap.constants(module).into_iter().filter(|(_, value)| values::is_object(*value)) {
            if let Some(text) = self.heap.id_name(id) {
                let name = self.name(Via::Constant, text)?;
                self.out.alias(module.address(), name, value as u64)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn kind(&mut self, sort: Sort) -> io::Result<(u32, usize)> {
        if let Some(&known) = self.kinds.get(&sort) {
            return Ok(known);
        }
        let names = self.heap.member_names(sort).into_iter().map(|text| self.name(Via::Member, text));
        let names = names.collect::<io::Result<_>>()?;
        let new = (self.out.kind(&self.heap.kind(sort))?, self.members.len());
        self.members.push(names);
        self.kinds.insert(sort, new);
        Ok(new)
    }

    /// The name of an instance or class variable; [`UNNAMED`] for one that only C code can see.
    #[inline]
    fn id(&mut self, id: Id) -> io::Result<u32> {
        if let Some(&name) = self.ids.get(&id) {
            return Ok(name);
        }
        let text = self.heap.id_name(id).filter(|text| text.starts_with(b"@"));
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

/// The objects that have been reached, and those of them that are still to be written.
#[derive(Default)]
struct Frontier {
    /// For each 64 KiB of addresses, a bit for each 32 bytes, which is less than any slot.
    seen: WordMap<u64, Box<[u64; 32]>>,
    pending: Vec<Object>,
}

impl Frontier {
    #[inline]
    fn offer(&mut self, object: Object) {
        if self.is_new(object.address()) {
            self.pending.push(object);
        }
    }

    #[inline]
    fn is_new(&mut self, address: u64) -> bool {
        let word = &mut self.seen.entry(address >> 16).or_default()[address as usize >> 11 & 31];
        let bit = 1 << (address >> 5 & 63);
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
