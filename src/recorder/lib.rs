//! The library that runs inside Ruby. It uses `std` alone and links to no Ruby: the few functions it
//! needs are declared in `vm::api` and bound when Ruby loads it.
//!
//! Two rules hold everywhere. Nothing that may allocate through Ruby, raise or collect is called
//! inside a hook or while the recorder is locked. And a hook has only 8 KiB of stack.
#![cfg_attr(test, allow(dead_code, reason = "unit tests cannot link the code that calls Ruby"))]

mod camera;
mod classes;
mod collector;
mod graph;
mod hash;
mod hooks;
mod library;
mod native;
mod os;
mod probes;
mod remote;
mod scan;
mod segments;
mod sites;
mod state;
mod take;
mod tend;
mod verbose;
mod vm;

#[path = "../reel/wire/mod.rs"]
mod wire;

/// Ruby calls this when it loads the library.
#[cfg(not(test))]
#[unsafe(no_mangle)]
pub extern "C" fn Init_heapreel_recorder() {
    state::guard(|| {
        let module = native::Module::open();
        native::define(module);
        graph::define(module);
        library::define(module);
        probes::define(module);
    });
}
