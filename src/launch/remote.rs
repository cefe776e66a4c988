//! The command's side of `heapreel start` and `heapreel stop`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::running;
use crate::reel::wire::control::{self, Request, State, Status};
use crate::reel::wire::files;
use crate::reel::wire::settings::Settings;
use crate::reel::{Recording, lock};

/// How long a process that collects often is left to notice a request by itself.
const WAKE_DELAY: Duration = Duration::from_millis(100);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// A living process that has the recorder loaded.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: u32,
    pub status: Status,
    /// Its id in this command's PID namespace; 0 if it has none there.
    local_pid: u32,
}

/// In order of process id.
pub fn processes(recording: &Recording) -> Result<Vec<Process>> {
    let living = |(pid, path)| {
        let (mut file, mut line) = (File::open(path).ok()?, String::new());
        let local_pid = lock::holder(&file)?;
        file.read_to_string(&mut line).ok()?;
        Some(Process { pid, status: Status::parse(&line)?, local_pid })
    };
    Ok(recording.status_files()?.into_iter().filter_map(living).collect())
}

/// Posts a request, and gives the length that the requests have with it.
pub fn post(recording: &Recording, request: Request) -> Result<u64> {
    post_with(recording, request, &Settings::default())
}

/// As [`post`], for a start that asks for `more` than `heapreel record` did.
pub fn post_with(recording: &Recording, request: Request, more: &Settings) -> Result<u64> {
    let path = recording.path.join(control::FOLDER).join(control::REQUESTS);
    let post = || {
        let mut file = recording.open_requests()?;
        file.write_all(request.line(more).as_bytes())?;
        file.stream_position()
    };
    post().with_context(|| format!("cannot write {}", path.display()))
}

/// How long to wait for a process to come to a safe point, and for one that has come to one to answer.
#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    pub wake: Duration,
    pub answer: Duration,
}

/// Waits until no living process `is_pending`, and wakes those that are. Gives the ones that have not answered in time,
/// each with the reason why it could not be woken, if there is one.
pub fn await_answers(
    recording: &Recording,
    timeouts: Timeouts,
    mut is_pending: impl FnMut(&Process) -> bool,
) -> Result<BTreeMap<u32, Option<String>>> {
    let began = Instant::now();
    let wake = move |Process { pid, local_pid, .. }| {
        ensure!(local_pid != 0, "process {pid} is in another PID namespace, and can be woken only from there");
        running::wake(local_pid, began + timeouts.wake)
    };
    thread::scope(|scope| {
        let (mut wakes, mut failures) = (BTreeMap::new(), BTreeMap::new());
        loop {
            let pending: Vec<Process> = processes(recording)?.into_iter().filter(&mut is_pending).collect();
            let is_late = began.elapsed() >= timeouts.answer;
            for &process in pending.iter().filter(|_| began.elapsed() >= WAKE_DELAY) {
                let waking = wakes.entry(process.pid).or_insert_with(|| Some(scope.spawn(move || wake(process))));
                if let Some(Ok(Err(error))) = waking.take_if(|it| is_late || it.is_finished()).map(|it| it.join()) {
                    failures.insert(process.pid, format!("{error:#}"));
                }
            }
            let is_lost = |process: &Process| began.elapsed() >= timeouts.wake && failures.contains_key(&process.pid);
            if is_late || pending.iter().all(is_lost) {
                return Ok(pending.iter().map(|process| (process.pid, failures.remove(&process.pid))).collect());
            }
            thread::sleep(LOOK_INTERVAL);
        }
    })
}

/// What became of a process that was asked to stop.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Stopped,
    /// It has not yet acted on the request; perhaps since it could not be woken, for this reason.
    Pending(Option<String>),
    /// It came to its ordinary end meanwhile.
    Exited,
    /// It is gone without having run its exit handlers.
    Died,
}

/// Asks one process or all to stop, and waits until those that were recording have answered or ended.
/// Gives what became of each, in order of process id.
pub fn stop(recording: &Recording, pid: Option<u32>, timeouts: Timeouts) -> Result<Vec<(u32, Outcome)>> {
    let is_asked = |id: u32| pid.is_none_or(|pid| pid == id);
    let mut asked: BTreeSet<u32> = recording_now(recording)?.into_iter().filter(|&id| is_asked(id)).collect();
    let posted = post(recording, Request { record: false, pid })?;
    let mut pending = await_answers(recording, timeouts, |&Process { pid, status, .. }| {
        let is_pending = is_asked(pid) && status.state == State::Recording && status.seen < posted;
        // Some may have been forked meanwhile.
        asked.extend(is_pending.then_some(pid));
        is_pending
    })?;
    // A process removes its status file as it exits. One that `attach` has recorded leaves its last answer there.
    let mut outcome = |id| match (pending.remove(&id), fs::read_to_string(recording.file(&files::status_name(id)))) {
        (Some(reason), _) => Outcome::Pending(reason),
        (_, Ok(line)) if Status::parse(&line).is_some_and(|it| it.seen >= posted || it.state != State::Recording) => {
            Outcome::Stopped
        }
        (_, Ok(_)) => Outcome::Died,
        (_, Err(_)) => Outcome::Exited,
    };
    Ok(asked.into_iter().map(|id| (id, outcome(id))).collect())
}

/// The ids of the processes that have a reel open.
pub fn recording_now(recording: &Recording) -> Result<Vec<u32>> {
    let processes = processes(recording)?.into_iter();
    Ok(processes.filter(|process| process.status.state == State::Recording).map(|process| process.pid).collect())
}

/// The length of the requests so far.
pub fn posted(recording: &Recording) -> u64 {
    recording.control_folder().join(control::REQUESTS).metadata().map_or(0, |found| found.len())
}
