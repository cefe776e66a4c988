//! Runs the command as if heapreel were not between it and its caller.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr;

use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use libc::{SIGUSR1, SIGUSR2, SIGWINCH, c_int, pid_t, sigset_t};

use super::notify::Relay;
use super::signals::{Witness, is_pending, signal_set, stop_by, take_pending, wait_for};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    /// As a shell reports it.
    pub fn status(self) -> u8 {
        match self {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Ended {
    pub exit: Exit,
    /// heapreel got one of [`ENDING`] meanwhile, whatever the command made of it.
    pub was_interrupted: bool,
}

/// The signals that are meant for the command.
const PASSED_ON: [c_int; 12] =
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT];
/// Those that tell a program to end.
const ENDING: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// Those that stop a program which does not trap them.
const STOPPING: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// The variables in which systemd names the one process that its sockets and its watchdog are meant for.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

/// Runs the command to its end, with heapreel's standard streams and process group, so that a terminal
/// treats it as it would without heapreel. Call it before any thread is started.
///
/// A signal that is sent to heapreel alone is passed on. One that is sent to the group, as by Ctrl-C or
/// `timeout`, has already reached the command and is not. heapreel is stopped only while the command is.
pub fn run(mut command: Command, relay: Option<Relay>) -> io::Result<Ended> {
    extern "C" fn nothing(_: c_int) {}
    let awaited = signal_set(&[&PASSED_ON[..], &[SIGCHLD]].concat());
    let mut before = signal_set(&[]);
    // SAFETY: the sets are initialised, the handler does nothing, and the closure only makes calls that
    // are safe between `fork` and `exec`.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut before);
        // An ignored SIGCHLD would never be seen, and the exit status would be lost.
        let disposition = libc::signal(SIGCHLD, nothing as *const () as libc::sighandler_t);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, disposition);
            libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            Ok(())
        });
    }
    let outcome = with_own_pid(command).spawn().and_then(|child| {
        let pid = child.id() as pid_t;
        let witness = Witness::start(pid);
        let supervise = || supervise(pid, &awaited, witness.as_ref());
        relay.map_or_else(supervise, |relay| relay.during(pid, supervise))
    });
    // What is pending was meant for the command. From here on, a signal ends heapreel itself.
    for signal in PASSED_ON {
        take_pending(signal);
    }
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    // A message or a frame that passes the file size limit must fail, not replace the command's exit status.
    // SAFETY: ignoring a signal has no precondition.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    outcome
}

/// Lets [`run`] be called after parallel work too. Its threads would take the signals that `run` waits for.
pub fn keep_signals_from_workers() -> Result<(), rayon::ThreadPoolBuildError> {
    let (awaited, mut before) = (signal_set(&[&PASSED_ON[..], &[SIGCHLD]].concat()), signal_set(&[]));
    // SAFETY: the sets are initialised. New threads inherit the mask.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut before) };
    let built = rayon::ThreadPoolBuilder::new().build_global();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    built
}

/// What to say when [`run`] has failed.
pub fn failure_to_run(program: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => format!("{program}: command not found; check its spelling and your PATH"),
        _ => format!("cannot run {program}: {error}; if it is a script, put `ruby` before it"),
    }
}

/// The command, with its own id in those of [`PID_VARIABLES`] that have heapreel's.
fn with_own_pid(mut command: Command) -> Command {
    let is_ours = |name: &&str| std::env::var(name).is_ok_and(|pid| pid.parse() == Ok(std::process::id()));
    let names: Vec<&str> = PID_VARIABLES.into_iter().filter(is_ours).collect();
    if names.is_empty() {
        return command;
    }
    // A command's environment is fixed before the fork, and its id is known only after. So another command does the
    // fork, and reports a failure of this one's `exec` as its own.
    let mut forking = Command::new(command.get_program());
    let exec = move || Err(command.envs(names.iter().map(|name| (name, std::process::id().to_string()))).exec());
    // SAFETY: heapreel has one thread, so the child may do anything.
    unsafe { forking.pre_exec(exec) };
    forking
}

/// Passes signals on until the command has ended.
fn supervise(command: pid_t, awaited: &sigset_t, witness: Option<&Witness>) -> io::Result<Ended> {
    let (mut stopped_by, mut was_interrupted) = (None, false);
    loop {
        while let Some(status) = next_status(command)? {
            let ended = |exit| Ended { exit, was_interrupted: was_interrupted || ENDING.into_iter().any(is_pending) };
            match (status.code(), status.signal()) {
                (Some(code), _) => return Ok(ended(Exit::Code(code as u8))),
                (_, Some(signal)) => return Ok(ended(Exit::Signal(signal as u8))),
                _ => stopped_by = status.stopped_signal(),
            }
        }
        // A shell takes the terminal back when its own child stops. Stopping discards a pending CONT, so it comes last.
        match stopped_by.take_if(|_| !PASSED_ON.into_iter().any(is_pending)) {
            Some(signal) => witness.map_or_else(|| stop_by(signal), |witness| witness.watch(|| stop_by(signal))),
            None => {
                let signal = wait_for(awaited);
                was_interrupted |= ENDING.contains(&signal);
                pass_on(signal, command, witness);
            }
        }
    }
}

/// The next change in the command's state, if there is one. Other children that have ended are reaped: the first
/// process of a container inherits every orphan in it.
fn next_status(command: pid_t) -> io::Result<Option<ExitStatus>> {
    loop {
        let mut status = 0;
        // SAFETY: the pointer is valid.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Ok(None),
            pid if pid == command => return Ok(Some(ExitStatus::from_raw(status))),
            _ => {}
        }
    }
}

fn pass_on(signal: c_int, command: pid_t, witness: Option<&Witness>) {
    // SAFETY: plain system calls.
    let in_group = || unsafe { libc::getpgid(command) == libc::getpgrp() };
    if signal == SIGCHLD || witness.is_some_and(|witness| witness.saw(signal)) && in_group() {
        return;
    }
    // A CONT discards the stopping signals that are pending, and they discard it. So the witness may have lost this
    // signal to a later one that has reached the command, and that this one must not undo.
    let undoing: &[c_int] = match signal {
        SIGCONT => &STOPPING,
        _ if STOPPING.contains(&signal) => &[SIGCONT],
        _ => &[],
    };
    if !undoing.iter().copied().any(is_pending) {
        // SAFETY: the command has not been reaped, so the id is still its own.
        unsafe { libc::kill(command, signal) };
    }
}
