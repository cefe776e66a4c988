//! The methods behind `holders.rb`, which calls them only while there is no other Ractor.

use crate::entry::recorder::{self, Recorder};
use crate::entry::session::Session;
use crate::observe::reel_file::ReelFile;
use crate::observers::graph;
use crate::runtime::faults;
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::frozen::FrozenHeap;
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::value::Value;
use crate::wire::chunk::Tag;

pub fn define(module: Module) {
    module.method(c"closures", closures);
    module.method(c"write_graph", write_graph);
}

fn frozen<T>(safe_point: &mut SafePoint, work: impl FnOnce(&FrozenHeap) -> Jumps<T>) -> Jumps<Option<T>> {
    Vm::get().filter(|_| !faults::has_given_up()).map(|vm| safe_point.with_frozen_heap(vm, work)).transpose()
}

/// Gives an Array of the Procs whose variables are worth naming.
fn closures(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<Option<Reply>> {
    frozen(safe_point, |heap| heap.array(&graph::closures(heap)).map(Reply::Value))
}

/// Writes the graph into a session's reel. `holders.rb` says what the notes are.
fn write_graph(safe_point: &mut SafePoint, [session, notes]: [Value; 2]) -> Jumps<Option<()>> {
    frozen(safe_point, |heap| {
        let with_file = |work: &dyn Fn(&mut ReelFile)| {
            let work =
                |recorder: &mut Recorder| recorder.observers.reel(session.number()?).map(|reel| work(&mut reel.file));
            recorder::with(heap.still, work).flatten().is_some()
        };
        graph::write(heap, notes, |payload| with_file(&|file| file.chunk(Tag::GRAPH, payload)))?;
        with_file(&ReelFile::flush);
        recorder::with(heap.still, |recorder| recorder.session(session.number()?).map(Session::note_graph));
        Ok(())
    })
}
