//! Where the recorder's lines for the user go. `heapreel attach` prints them itself, since the output of a process
//! that it records stays untouched.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::server::Server;
use crate::os::output;

/// The latest `heapreel attach`. Nobody waits for the lock, which a fork could leave held.
static ATTACHED: Mutex<Weak<Server>> = Mutex::new(Weak::new());
/// Nothing but `heapreel attach` has used the recorder.
static IS_GUEST: AtomicBool = AtomicBool::new(false);

pub fn set_guest(is_guest: bool) {
    IS_GUEST.store(is_guest, Relaxed);
}

pub fn note_attached(server: &Arc<Server>) {
    let _ = ATTACHED.try_lock().map(|mut attached| *attached = Arc::downgrade(server));
}

/// The `heapreel attach` that is there now.
pub fn attached() -> Option<Arc<Server>> {
    ATTACHED.try_lock().ok()?.upgrade()
}

/// A line that concerns the whole process.
pub fn say(message: &str) {
    attached().inspect(|server| server.say(message));
    if !IS_GUEST.load(Relaxed) {
        output::say(message);
    }
}
