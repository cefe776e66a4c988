//! Where Ruby enters: the one recorder and its lock, what the VM's callbacks do, and the methods of
//! `Heapreel::Native`. What the library exports stands here.

mod attaching;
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

/// What the command calls with `ptrace`, in a process that it has stopped. A later release's command relies on these
/// names. The socket is the link of `wire::files`.
#[cfg(not(test))]
#[allow(unsafe_code)]
mod exports {
    use std::os::fd::OwnedFd;
    use std::sync::atomic::AtomicBool;

    use super::{attaching, callbacks};
    use crate::runtime::safe_points;

    /// A flag that the next job clears.
    #[unsafe(no_mangle)]
    static HEAPREEL_PENDING: &AtomicBool = &safe_points::AWAITED;

    /// Has the recorder look at its requests. It may be called anywhere, even in a signal handler.
    #[unsafe(no_mangle)]
    extern "C" fn heapreel_wake() {
        callbacks::wake();
    }

    /// It may be called anywhere too. The order is taken once the recorder is woken.
    #[unsafe(no_mangle)]
    extern "C" fn heapreel_attach(socket: OwnedFd) {
        attaching::ORDERS.put(socket);
    }

    /// In the postponed job that has loaded the library.
    #[unsafe(no_mangle)]
    extern "C" fn heapreel_load(socket: OwnedFd) {
        attaching::ORDERS.put(socket);
        callbacks::loaded_late();
    }
}
