//! The native half of the Ruby library: `after_gc`, `count_classes` and gc_tracer's logs.

mod api;
mod census;
mod cycles;
mod delivery;
mod log;
mod logging;
mod row;

use crate::native::{Method0, Module, body};
use crate::state::{self, Recorder, Sink};
use crate::vm::api::Value;
use crate::vm::{Vm, values};
use crate::{collector, os};

pub fn define(module: Module) {
    module.method::<Method0>(c"version", version);
    module.method::<Method0>(c"rss", rss);
    module.method::<Method0>(c"count_classes", count_classes);
    delivery::define(module);
    logging::define(module);
}

/// The recorder's sink of this type, which is added the first time.
fn sink<T: Sink + Default>(recorder: &mut Recorder) -> &mut T {
    if recorder.sink::<T>().is_none() {
        recorder.sinks.push(Box::<T>::default());
    }
    recorder.sink().expect("it was just added")
}

/// Runs `work` on the locked sink of this type, with the limits of [`state::with`].
fn with<T: Sink + Default, R>(work: impl FnOnce(&mut T) -> R) -> Option<R> {
    state::with(|recorder| work(sink(recorder)))
}

extern "C" fn version(_: Value) -> Value {
    // SAFETY: a method may allocate.
    body(|| Some(unsafe { values::string(env!("CARGO_PKG_VERSION")) }))
}

/// `rss`: resident bytes, or nil where the system does not tell.
extern "C" fn rss(_: Value) -> Value {
    body(|| os::rss().map(values::integer))
}

/// `count_classes`: the number of slots, that of free slots, and a [`census::table`] of the others.
extern "C" fn count_classes(_: Value) -> Value {
    // SAFETY: a method may finish a collection and allocate, and the recorder is unlocked by then.
    body(|| unsafe {
        let vm = Vm::get()?;
        let (total, free, table) =
            collector::between_cycles(vm, |recorder, stamp| recorder.listing.pages(vm, stamp).map(census::of_slots))??;
        Some(api::array(&[values::integer(total), values::integer(free), values::string(table)]))
    })
}
