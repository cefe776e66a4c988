//! The one recorder of a process, and its lock.

use super::session::Session;
use crate::heap::Heap;
use crate::observe::Observers;
use crate::observe::blocks::BlockTable;
use crate::runtime::lock::Lock;
use crate::vm::access::{SafePoint, Still};

#[derive(Default)]
pub struct Recorder {
    pub heap: Heap,
    pub blocks: BlockTable,
    pub observers: Observers,
    pub sessions: Vec<Session>,
    /// The second step of the layout's proof, which needs a marking, has been taken.
    pub is_proven: bool,
}

impl Recorder {
    pub fn session(&mut self, id: u64) -> Option<&mut Session> {
        self.sessions.iter_mut().find(|session| session.id == id)
    }

    pub fn session_ids(&self) -> Vec<u64> {
        self.sessions.iter().map(|session| session.id).collect()
    }

    /// Whether any session should have a reel and has none yet.
    pub fn has_reel_due(&self) -> bool {
        self.sessions.iter().any(Session::is_due)
    }

    #[cold]
    fn forked(&mut self) {
        self.observers.forked();
        self.sessions.iter_mut().for_each(Session::forked);
    }
}

/// It is made when it is first needed.
static RECORDER: Lock<Option<Box<Recorder>>> = Lock::new(None);

/// Runs `work` on the locked recorder. `None` if it has given up.
#[inline]
pub fn with<T>(_: Still, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    RECORDER.with(|recorder, has_forked| {
        let recorder = recorder.get_or_insert_default();
        if has_forked {
            recorder.forked();
        }
        work(recorder)
    })
}

/// As [`with`]; also `None` if this Ruby cannot be recorded.
pub fn at<T>(safe_point: &SafePoint, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    with(safe_point.still()?, work)
}

/// The ids of the open sessions.
pub fn session_ids(safe_point: &SafePoint) -> Vec<u64> {
    at(safe_point, |recorder| recorder.session_ids()).unwrap_or_default()
}

pub fn note_fork() {
    RECORDER.note_fork();
}

/// After giving up: frees the recorder's memory and closes its files, unless another thread is using them.
pub fn dismantle() {
    if let Some(mut recorder) = RECORDER.try_lock() {
        *recorder = None;
    }
}
