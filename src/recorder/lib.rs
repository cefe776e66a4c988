//! The library that runs inside Ruby. It uses `std` alone and links to no Ruby: the functions that it
//! needs are declared in `vm` and bound when Ruby loads it.
//!
//! The modules are floors, and each imports only those below it: `entry`, `observers`, `observe`, `heap` with
//! `malloc` and `resident`, `runtime`, `vm`, and then `os` and `wire`. `docs/architecture.md` says what each owns.
#![deny(unsafe_code)]
#![cfg_attr(test, allow(dead_code, reason = "unit tests cannot link the code that calls Ruby"))]

mod entry;
mod heap;
mod malloc;
mod observe;
mod observers;
#[allow(unsafe_code)]
mod os;
mod resident;
mod runtime;
#[allow(unsafe_code)]
mod vm;

#[path = "../reel/wire/mod.rs"]
mod wire;
