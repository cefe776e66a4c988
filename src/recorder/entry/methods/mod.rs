//! The methods of `Heapreel::Native`, which are private to heapreel's Ruby files.
//!
//! One gives nil where the recorder has stopped. It raises only what Ruby raises in it: NoMemoryError,
//! SystemStackError, or an exception that was aimed at its thread.

mod after_gc;
mod child_process;
mod graph;
mod logs;
mod process;
mod profilers;
mod ractors;
mod sessions;

use crate::vm::methods::Module;

pub fn define(module: Module) {
    after_gc::define(module);
    child_process::define(module);
    graph::define(module);
    logs::define(module);
    process::define(module);
    profilers::define(module);
    ractors::define(module);
    sessions::define(module);
}
