//! Hands the queued cycles to `Heapreel.after_gc`'s blocks.
//!
//! No Ruby code runs in the postponed job itself. There it could not lock a Mutex or `require`, and a
//! Timeout, `Thread#raise` or `Thread#kill` aimed at the interrupted thread would be swallowed. So the
//! job starts a thread for one round of deliveries, and waits for it without handling interrupts. The
//! wait is bounded, since a block may want a lock that the interrupted thread holds.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::recorder;
use crate::observers::after_gc::AfterGc;
use crate::runtime::{hook_table, safe_points};
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::threads::RactorMark;

/// How long the interrupted thread waits for the round's thread to get its turn, and then for it to finish.
const ROUND_START_TIMEOUT: Duration = Duration::from_secs(1);
const ROUND_END_TIMEOUT: Duration = Duration::from_millis(100);

/// The Ractor that the blocks belong to.
pub static HOME: RactorMark = RactorMark::new();

pub fn with_queue<T>(safe_point: &SafePoint, work: impl FnOnce(&mut AfterGc) -> T) -> Option<T> {
    recorder::at(safe_point, |recorder| work(recorder.observers.get()))
}

/// Starts a round if one is wanted, and waits for it.
pub fn deliver(safe_point: &mut SafePoint) {
    if !HOME.is_set(safe_point)
        || hook_table::is_shutting_down()
        || with_queue(safe_point, |queue| queue.is_own_round()) != Some(false)
    {
        return;
    }
    let round = match with_queue(safe_point, AfterGc::claim_thread) {
        Some(true) => Some(start_round(safe_point)),
        _ => with_queue(safe_point, |queue| queue.awaited.take()).flatten(),
    };
    if let Some(round) = round {
        await_round(safe_point, round);
    }
}

/// If there is no thread to be had, the cycles stay queued until the next one ends.
fn start_round(safe_point: &mut SafePoint) -> Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    let is_started = safe_point.spawn(move |safe_point| run_round(safe_point, sender));
    with_queue(safe_point, |queue| queue.note_thread(is_started));
    receiver
}

fn run_round(safe_point: &mut SafePoint, sender: Sender<()>) -> Jumps<()> {
    let _ = sender.send(());
    if with_queue(safe_point, AfterGc::begin_round) != Some(true) {
        return Ok(());
    }
    // Other threads can run, and collect, as the method returns; but not from there to the round's end.
    let delivered = loop {
        let delivered = safe_point.call(c"deliver", []);
        if delivered.is_err() || with_queue(safe_point, |queue| queue.has_due()) != Some(true) {
            break delivered;
        }
    };
    with_queue(safe_point, AfterGc::end_round);
    delivered
}

fn await_round(safe_point: &mut SafePoint, round: Receiver<()>) {
    let has_waited = safe_point.wait_uninterrupted(|| {
        let _ = round.recv_timeout(ROUND_START_TIMEOUT).and_then(|()| round.recv_timeout(ROUND_END_TIMEOUT));
    });
    // An interrupt came first, most likely the end of this thread's time slice. Where a job cannot wait for
    // that to be handled and run again, the end of the slice gives the round its turn.
    if !has_waited && Vm::get().is_some_and(|vm| vm.version.jobs_can_repeat()) {
        with_queue(safe_point, |queue| queue.awaited = Some(round));
        safe_points::request();
    }
}
