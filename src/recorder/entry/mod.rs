//! Where Ruby enters: the one recorder and its lock, what the VM's callbacks do, and the methods of
//! `Heapreel::Native`.

mod callbacks;
mod control_file;
mod delivery;
mod events;
mod growth_graphs;
mod methods;
mod reconcile;
mod recorder;
mod session;

/// Ruby calls this when it loads the library.
#[cfg(not(test))]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub extern "C" fn Init_heapreel_recorder() {
    crate::vm::methods::initialize(&callbacks::CALLBACKS, methods::define);
}
