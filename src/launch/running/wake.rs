//! Brings a process to a safe point, though it is idle.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::target::{Recorder, Vm};
use super::thread::{Held, hold};

/// How long a thread that is at work takes to come to a safe point, and one that has been signalled.
const BUSY_TIMEOUT: Duration = Duration::from_millis(50);
const SIGNAL_TIMEOUT: Duration = Duration::from_millis(200);
const MAIN_THREAD_TIMEOUT: Duration = Duration::from_millis(400);

/// A postponed job of the recorder's, or of the code that loads it.
pub struct Job {
    /// The function that asks for it, on the thread that is to run it.
    pub request: u64,
    /// A byte that is not 0 until it has begun.
    pub pending: u64,
}

/// Has a process that is recorded look at its requests by the deadline. The error says why it has not.
pub fn wake(pid: u32, deadline: Instant) -> Result<()> {
    let vm = Vm::inspect(pid)?;
    let recorder = vm.recorder().with_context(|| format!("process {pid} has the recorder of an older heapreel"))?;
    let job = Job::of(&vm, &recorder)?;
    hold(&vm, vm.process.pid, |held| held.call(job.request, 0))
        .with_context(|| format!("cannot wake process {pid}"))?;
    job.hurry(&vm);
    let has_begun = job.begins_within(&vm, deadline.saturating_duration_since(Instant::now()));
    ensure!(has_begun, "process {pid} runs no Ruby code: it may be inside a C function");
    Ok(())
}

impl Job {
    pub fn of(vm: &Vm, recorder: &Recorder) -> Result<Job> {
        vm.memory.write(recorder.pending, &[1])?;
        Ok(Job { request: recorder.wake, pending: recorder.pending })
    }

    /// For a job that the main thread has asked for. Each step is taken only if those before it have not been enough.
    pub fn hurry(&self, vm: &Vm) {
        let main = vm.process.pid;
        if self.begins_within(vm, BUSY_TIMEOUT) {
            return;
        }
        // Up to 3.2 Ruby wakes its own threads with this signal, and no program can trap it.
        let interrupt = || hold(vm, main, |held| held.send_if_caught(libc::SIGVTALRM)).unwrap_or(false);
        if vm.ruby.series < (3, 3) && is_asleep(vm, main) && interrupt() && self.begins_within(vm, SIGNAL_TIMEOUT) {
            return;
        }
        if is_asleep(vm, main) {
            let _ = hold(vm, main, |held| knock(vm, held));
        }
        if self.begins_within(vm, MAIN_THREAD_TIMEOUT) {
            return;
        }
        // The main thread is inside a C function. Any other Ruby thread can run the job.
        let threads = vm.process.tasks().into_iter().flatten().flatten().map(|task| task.tid);
        for thread in threads.filter(|&thread| thread != main) {
            let _ = hold(vm, thread, |held| held.call(self.request, 0));
            if self.begins_within(vm, Duration::from_millis(2)) {
                return;
            }
        }
    }

    /// Also true of a process that has ended.
    pub fn begins_within(&self, vm: &Vm, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        while vm.memory.read::<u8>(self.pending).is_some_and(|pending| pending != 0) {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }
}

/// Ruby wakes its main thread for any signal that its handler has queued. So that handler is called with a signal which
/// no program can trap, and for which Ruby then does nothing. Only if no signal has that handler is a real one sent.
fn knock(vm: &Vm, held: &mut Held) -> Result<()> {
    for signal in
        [libc::SIGALRM, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2, libc::SIGQUIT, libc::SIGINT]
    {
        held.syscall(libc::SYS_rt_sigaction, &[signal as u64, 0, held.scratch(), size_of::<u64>() as u64])?;
        if let Some(handler) = vm.memory.read(held.scratch()).filter(|&handler| vm.is_in_ruby(handler)) {
            return held.call(handler, libc::SIGVTALRM as u64);
        }
    }
    held.send_if_caught(libc::SIGCHLD).map(drop)
}

fn is_asleep(vm: &Vm, thread: i32) -> bool {
    vm.process.task_from_tid(thread).and_then(|task| task.stat()).is_ok_and(|stat| stat.state == 'S')
}
