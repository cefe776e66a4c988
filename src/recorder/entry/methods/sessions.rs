//! Opening and closing sessions, and ending them with the process.
//!
//! The recorder alone knows which sessions are open, and each of these methods does all of its work whatever
//! exception arrives meanwhile. So no interrupt can leave Ruby's side believing something else.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::entry::events::between_cycles;
use crate::entry::reconcile::{end, finish, install, reconcile};
use crate::entry::recorder::{self, Recorder, session_ids};
use crate::entry::session::Session;
use crate::observers::gc_log::GcLogs;
use crate::runtime::folder::Folder;
use crate::runtime::hook_table::{self, Ban};
use crate::runtime::messages;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::stats;
use crate::vm::value::Value;
use crate::wire::notes::Topic;
use crate::wire::settings::Settings;

/// That of `heapreel record`, among the slots of `recorder.rb`.
const COMMAND_SLOT: u64 = 0;

pub fn define(module: Module) {
    module.method(c"new_session_id", |_, []| Ok(Session::new_id()));
    module
        .method(c"environment_settings", |_, []| Ok(Settings::from_variables(|name| std::env::var(name).ok()).line()));
    module.method(c"open_session", open_session);
    module.method(c"close_session", close_session);
    module.method(c"slot_taken?", |safe_point, [slot]| Ok(recorder::at(safe_point, |it| is_taken(it, slot))));
    module.method(c"last_reel", |safe_point, [id]| {
        Ok(recorder::at(safe_point, |it| it.session(id.number()?)?.last_reel.clone()))
    });
    module.method(c"mark", mark);
    module.method(c"note_signal", note_signal);
    module.method(c"before_exit", before_exit);
    module.method(c"shut_down", shut_down);
}

fn is_taken(recorder: &Recorder, slot: Value) -> bool {
    recorder.sessions.iter().any(|session| session.slot.is_some() && session.slot == slot.number())
}

/// Tells whether the session is open; it is not if its slot is taken. It begins a reel unless the recording is
/// paused. `settings` is a `Settings::line`.
fn open_session(safe_point: &mut SafePoint, [id, slot, folder, settings]: [Value; 4]) -> Jumps<bool> {
    messages::set_guest(false);
    let open = |recorder: &mut Recorder| {
        let settings = Settings::default().with_line(&String::from_utf8_lossy(&settings.bytes()?));
        let open = if slot.number() == Some(COMMAND_SLOT) { Folder::of_command } else { Folder::at };
        let folder = open(OsString::from_vec(folder.bytes()?).into());
        let session = Session::new(id.number()?, Some(slot.number()?), folder, settings);
        (!is_taken(recorder, slot)).then(|| recorder.sessions.push(session))
    };
    let is_open = recorder::at(safe_point, open).flatten().is_some();
    reconcile(safe_point).and(Ok(is_open))
}

/// Finishes the session's reel and makes no other. Gives the id of its last reel; nil if it was not open.
fn close_session(safe_point: &mut SafePoint, [id]: [Value; 1]) -> Jumps<Option<String>> {
    let Some(id) = id.number() else { return Ok(None) };
    let ended = end(safe_point, id);
    let finished = finish(safe_point, id, None);
    let remove = |recorder: &mut Recorder| {
        recorder.observers.reels.retain(|reel| reel.session != id);
        let mut session = recorder.sessions.extract_if(.., |session| session.id == id).next()?;
        session.control.leave();
        session.last_reel
    };
    let last_reel = recorder::at(safe_point, remove).flatten();
    // The VM remembers only the latest jump.
    install(safe_point).and(finished).and(ended).and(Ok(last_reel))
}

/// Puts a marker into every open reel, and gives their number.
fn mark(safe_point: &mut SafePoint, [label]: [Value; 1]) -> Jumps<Option<u64>> {
    let label = label.name().unwrap_or_default();
    Ok(recorder::at(safe_point, |Recorder { observers, .. }| {
        observers.reels.iter_mut().for_each(|reel| reel.file.mark(label.clone(), stats::cycle()));
        observers.reels.len() as u64
    }))
}

/// Only the verdict of `--holders=growth` needs to know.
fn note_signal(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<()> {
    recorder::at(safe_point, |Recorder { observers, sessions, .. }| {
        let is_wanted = |id: u64| sessions.iter().any(|session| session.id == id && session.takes_graphs_on_growth());
        let reels = observers.reels.iter_mut().filter(|reel| is_wanted(reel.session));
        reels.for_each(|reel| reel.file.notice(Topic::SIGNAL, "a signal ended the program"));
    });
    Ok(())
}

/// For the exit handler, which runs after the program's, while its other threads still hold their objects.
fn before_exit(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<()> {
    session_ids(safe_point).into_iter().try_for_each(|id| end(safe_point, id))?;
    // Ruby is about to remove every hook, which would hide the rest of a cycle under way.
    if hook_table::any_is_on() {
        between_cycles(safe_point, |_, _| ())?;
    }
    Ok(())
}

/// For a finalizer, which runs later still. Finishes every reel and log, and removes every hook for good before
/// Ruby takes its heap apart.
fn shut_down(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<()> {
    hook_table::note_shutdown();
    let mut outcome = install(safe_point);
    for id in session_ids(safe_point) {
        let ended = end(safe_point, id);
        outcome = finish(safe_point, id, None).and(ended).and(outcome);
        // The session stays, so that whoever opened it can still close it and paint its reel.
        recorder::at(safe_point, |recorder| recorder.session(id).map(|session| session.leave()));
    }
    hook_table::set_ban(Ban::Exit);
    let outcome = install(safe_point).and(outcome);
    recorder::at(safe_point, |recorder| recorder.observers.get::<GcLogs>().flush());
    outcome
}
