//! The orders of `heapreel attach`, each a socket that the command has put into the process, and the state of a library
//! that it has loaded.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::recorder;
use super::session::Session;
use crate::os::mailbox::Mailbox;
use crate::runtime::folder::Folder;
use crate::runtime::server::{Address, Server};
use crate::runtime::{faults, hook_table, messages};
use crate::vm::access::SafePoint;
use crate::vm::late_load::Failure;
use crate::wire::files::Verb;
use crate::wire::settings::Settings;

pub static ORDERS: Mailbox = Mailbox::new();
/// `heapreel attach` has loaded the library, and no set-up has succeeded. Orders wait meanwhile.
static LACKS_SET_UP: AtomicBool = AtomicBool::new(false);
/// The process in which a thread is doing the set-up. A forked child lacks that thread.
static SETTING_UP_IN: AtomicU32 = AtomicU32::new(0);
/// Why a set-up has failed that cannot be tried again.
static FAILURE: OnceLock<String> = OnceLock::new();

/// It may be called anywhere, even in a signal handler.
pub fn needs_set_up() -> bool {
    LACKS_SET_UP.load(Relaxed) && SETTING_UP_IN.load(Relaxed) != std::process::id()
}

pub fn note_loaded() {
    LACKS_SET_UP.store(true, Relaxed);
    messages::set_guest(true);
}

/// Tells whether a set-up is to begin now.
pub fn claim_set_up() -> bool {
    FAILURE.get().inspect(|reason| refuse_orders(reason));
    let is_due = needs_set_up() && FAILURE.get().is_none();
    is_due.then(|| SETTING_UP_IN.store(std::process::id(), Relaxed)).is_some()
}

pub fn note_set_up(outcome: Result<(), Failure>) {
    LACKS_SET_UP.store(outcome.is_err(), Relaxed);
    if let Err(Failure { reason, is_final }) = outcome {
        refuse_orders(&reason);
        if is_final {
            faults::give_up_silently();
            let _ = FAILURE.set(reason);
        }
    }
    SETTING_UP_IN.store(0, Relaxed);
}

fn waiting() -> impl Iterator<Item = Server> {
    ORDERS.take_all().map(|link| Server::new(Address::Link(link)))
}

/// Their sockets are closed.
fn refuse_orders(reason: &str) {
    waiting().for_each(|server| server.say(reason));
}

/// Opens a session for each order.
pub fn take_orders(safe_point: &SafePoint) {
    if LACKS_SET_UP.load(Relaxed) {
        return;
    }
    hook_table::obstacle().inspect(|obstacle| refuse_orders(obstacle));
    for server in waiting().map(Arc::new) {
        if let Ok(answer) = server.ask(Verb::Settings, "") {
            messages::note_attached(&server);
            let settings = Settings::default().with_line(&answer.text);
            let session = Session::new(Session::new_id(), None, Folder::Attached(server), settings);
            recorder::at(safe_point, |recorder| recorder.sessions.push(session));
        }
    }
}
