//! Builds small graphs for tests, by way of the wire format.

use super::graph::Graph;
use crate::reel::wire::bytes::Cursor;
use crate::reel::wire::graph::{GraphWriter, Scope, Targets, Via};
use crate::reel::wire::kinds::{KindRecord, Role, Type};

/// Objects are numbered from 1, as their nodes will be; 0 is the root.
#[derive(Default)]
pub struct TestGraph {
    objects: Vec<(&'static str, u64)>,
    edges: Vec<(u64, u64)>,
    aliases: Vec<(u64, Via, &'static str, u64)>,
}

impl TestGraph {
    /// A class in lower case is a type of IMEMO.
    pub fn sized(&mut self, class: &'static str, size: u64) -> u64 {
        self.objects.push((class, size));
        self.objects.len() as u64
    }

    /// Adds an object that `holder` refers to.
    pub fn held(&mut self, holder: u64, class: &'static str) -> u64 {
        let object = self.sized(class, 40);
        self.refer(holder, object);
        object
    }

    /// Adds an object that `holder` has under a name.
    pub fn named(&mut self, holder: u64, via: Via, name: &'static str, class: &'static str) -> u64 {
        let object = self.held(holder, class);
        self.aliases.push((holder, via, name, object));
        object
    }

    pub fn refer(&mut self, from: u64, to: u64) {
        self.edges.push((from, to));
    }

    pub fn graph(mut self) -> Graph {
        let scope = Scope { cycle: 1, scale: 1, whole: true };
        let mut chunks = Vec::new();
        let mut chunk = |payload: &[u8]| {
            chunks.push(payload.to_vec());
            Ok(())
        };
        let mut writer = GraphWriter::begin(scope, &mut chunk);
        self.edges.sort_by_key(|(from, _)| *from);
        let mut edges = self.edges.iter().peekable();
        let vm = writer.name(Via::Root, b"vm").unwrap();
        while let Some((_, to)) = edges.next_if(|(from, _)| *from == 0) {
            writer.root(vm, to * 8).unwrap();
        }
        for (&(class, size), object) in self.objects.iter().zip(1..) {
            let (ty, role) = match class {
                "Array" => (Type::ARRAY, Role::Instance),
                _ if class.starts_with(char::is_lowercase) => (Type::IMEMO, Role::Internal),
                _ => (Type::OBJECT, Role::Instance),
            };
            let kind = writer.kind(&KindRecord { id: 0, ty, role, name: class.into() }).unwrap();
            let mut bytes = Vec::new();
            while let Some((_, to)) = edges.next_if(|(from, _)| *from == object) {
                Targets::push(&mut bytes, object * 8, to * 8);
            }
            writer.object(kind, size, &[], Targets { source: object * 8, bytes: &bytes }).unwrap();
        }
        for (from, via, name, to) in self.aliases {
            let name = writer.name(via, name.as_bytes()).unwrap();
            writer.alias(from * 8, name, to * 8).unwrap();
        }
        writer.end().unwrap();
        Graph::of_chunks(|visit| chunks.iter().try_for_each(|payload| visit(Cursor(payload)))).unwrap()
    }
}
