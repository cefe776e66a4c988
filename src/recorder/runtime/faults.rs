//! Giving up: after a fault the recorder stops for good, with one line, and the program runs on.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::messages::say;
use super::safe_points;
use crate::os::memory::OutOfMemory;

static GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// The hooks are removed at the next safe point.
pub fn give_up(reason: &str) {
    if !GIVEN_UP.swap(true, Relaxed) {
        say_recording_stops(reason);
        safe_points::request();
    }
}

/// For a forked child, where nothing may be allocated.
pub fn give_up_silently() {
    GIVEN_UP.store(true, Relaxed);
}

pub fn give_up_after(panic: &(dyn Any + Send)) {
    if panic.is::<OutOfMemory>() {
        return give_up("the recorder has run out of memory");
    }
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    give_up(&format!("the recorder met a fault of its own ({})", text.unwrap_or("no message")));
}

#[inline]
pub fn has_given_up() -> bool {
    GIVEN_UP.load(Relaxed)
}

pub fn say_recording_stops(reason: &str) {
    say(&recording_stops(reason));
}

pub fn recording_stops(reason: &str) -> String {
    format!("{reason}; recording stops and the program runs on")
}
