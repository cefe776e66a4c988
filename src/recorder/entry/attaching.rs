//! The orders of `heapreel attach`. Each is a socket that the command has put into the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::recorder;
use super::session::Session;
use crate::os::mailbox::Mailbox;
use crate::runtime::folder::Folder;
use crate::runtime::server::{Address, Server};
use crate::runtime::{faults, hook_table, messages};
use crate::vm::access::SafePoint;
use crate::wire::files::Verb;
use crate::wire::settings::Settings;

pub static ORDERS: Mailbox = Mailbox::new();
/// The library is being set up, so orders wait.
static IS_LOADING: AtomicBool = AtomicBool::new(false);

pub fn note_loading() {
    IS_LOADING.store(true, Relaxed);
    messages::set_guest(true);
}

/// If the set-up has failed, those who wait are told why, and nothing is ever recorded.
pub fn note_loaded(outcome: Result<(), String>) {
    if let Err(reason) = outcome {
        faults::give_up_silently();
        waiting().for_each(|server| server.say(&reason));
    }
    IS_LOADING.store(false, Relaxed);
}

fn waiting() -> impl Iterator<Item = Server> {
    ORDERS.take_all().map(|link| Server::new(Address::Link(link)))
}

/// Opens a session for each order. One that is refused has its socket closed.
pub fn take_orders(safe_point: &SafePoint) {
    if IS_LOADING.load(Relaxed) {
        return;
    }
    for server in waiting().map(Arc::new) {
        if let Some(obstacle) = hook_table::obstacle() {
            server.say(obstacle);
        } else if let Ok(answer) = server.ask(Verb::Settings, "") {
            messages::note_attached(&server);
            let settings = Settings::default().with_line(&answer.text);
            let session = Session::new(Session::new_id(), None, Folder::Attached(server), settings);
            recorder::at(safe_point, |recorder| recorder.sessions.push(session));
        }
    }
}
