//! The methods behind `holders.rb`, which takes a graph only while there is no other Ractor.

use std::io::ErrorKind;

use crate::entry::recorder::{self, Recorder};
use crate::entry::session::Session;
use crate::observe::reel_file::ReelFile;
use crate::observers::graph::{self, Occasion};
use crate::runtime::faults;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::frozen::FrozenHeap;
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::value::Value;
use crate::vm::{Vm, fiber_storage, locals, ractors};
use crate::wire::chunk::Tag;

pub fn define(module: Module) {
    module.method(c"prepare_graphs", prepare_graphs);
    module.method(c"closures", closures);
    module.method(c"write_graph", write_graph);
}

/// Takes the running Ractor, a Fiber for `fiber_storage::learn`, and the Methods that `locals::learn` names.
fn prepare_graphs(safe_point: &mut SafePoint, [ractor, fiber, methods @ ..]: [Value; 7]) -> Jumps<()> {
    ractors::learn(ractor);
    safe_point.still().map(|still| (fiber_storage::learn(still, fiber), locals::learn(still, methods)));
    Ok(())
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
        let chunk = |payload: &[u8]| {
            with_file(&|file| file.chunk(Tag::GRAPH, payload)).then_some(()).ok_or(ErrorKind::NotFound.into())
        };
        // It fails only if the reel has ended, which has said why.
        let _ = graph::write(heap, Occasion::End { notes }, chunk)?;
        with_file(&ReelFile::flush);
        recorder::with(heap.still, |recorder| recorder.session(session.number()?).map(Session::note_graph));
        Ok(())
    })
}
