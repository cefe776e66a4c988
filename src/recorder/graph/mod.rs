//! Captures the reference graph for `record --holders`: the native half of `holders.rb`.

mod objects;
mod walk;

use std::io;

use self::objects::Still;
use crate::hash::WordMap;
use crate::native::{self, Method0, Method1, Method2, Module};
use crate::vm::api::Value;
use crate::vm::{stats, values};
use crate::wire::chunk::Tag;
use crate::wire::graph::{GraphWriter, Scope};
use crate::{os, state};

/// The variables of a block get their names only if it has at most this many Procs: for all or for none
/// of them, so that objects held the same way keep one path.
const MOST_PROCS_OF_A_BLOCK: usize = 16;
/// Naming a Proc's variables takes as long as walking this many slots, which bounds how many are named.
const SLOTS_PER_PROC: usize = 64;

pub fn define(module: Module) {
    module.method::<Method0>(c"closures", closures);
    module.method::<Method2>(c"write_graph", write_graph);
    module.method::<Method1>(c"no_graph", no_graph);
}

/// `closures`: an Array of the Procs whose variables are worth naming.
extern "C" fn closures(_: Value) -> Value {
    let choose = |heap: &Still| {
        let (procs, slots) = heap.procs();
        let (mut blocks, mut references) = (WordMap::<_, Vec<_>>::default(), Vec::new());
        for proc in procs {
            heap.references(proc, &mut references);
            if let Some(code) = heap.code_among(&references) {
                blocks.entry(code).or_default().push(proc);
            }
        }
        let (mut chosen, budget) = (Vec::new(), slots / SLOTS_PER_PROC);
        for procs in blocks.into_values().filter(|procs| procs.len() <= MOST_PROCS_OF_A_BLOCK) {
            if chosen.len() < budget {
                chosen.extend(procs);
            }
        }
        heap.array(&chosen)
    };
    // SAFETY: this is a method, which `holders.rb` calls only while there is no other Ractor.
    native::body(|| unsafe { Still::with(choose) })
}

/// `write_graph(camera, notes)`: `holders.rb` says what the notes are.
extern "C" fn write_graph(_: Value, camera: Value, notes: Value) -> Value {
    native::body(|| {
        let camera = values::to_number(camera)? as u32;
        let write = |heap: &Still| {
            let mut chunk = |payload: &[u8]| {
                let written =
                    state::with(|recorder| recorder.take(camera).map(|take| take.out.chunk(Tag::GRAPH, payload)));
                written.flatten().ok_or(io::ErrorKind::NotFound.into())
            };
            let writer = GraphWriter::begin(Scope { cycle: stats::cycle(), scale: 1, whole: true }, &mut chunk);
            // A reel that has ended has said why.
            let _ = walk::write(heap, writer, notes);
            state::with(|recorder| recorder.take(camera).map(|take| take.out.flush()));
        };
        // SAFETY: as in `closures`.
        if unsafe { Still::with(write) }.is_none() {
            give_reason("Ruby raised an error while the heap was read");
        }
        None
    })
}

/// `no_graph(reason)`: tells the user.
extern "C" fn no_graph(_: Value, reason: Value) -> Value {
    native::body(|| {
        // SAFETY: an argument is a Ruby value.
        give_reason(&unsafe { values::name(reason) }?);
        None
    })
}

fn give_reason(reason: &str) {
    os::say(&format!("the reference graph is not recorded, since {reason}"));
}
