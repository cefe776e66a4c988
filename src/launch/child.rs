//! Runs the command as if heapreel were not between it and its caller.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::ptr;

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, c_int};

use super::signals::{Witness, signal_set, take_pending, wait_for};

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

/// The signals that are meant for the command.
const PASSED_ON: [c_int; 8] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

/// Runs the command to its end, with heapreel's standard streams and process group, so that a terminal
/// treats it as it would without heapreel. Call it before any thread is started.
///
/// A signal that is sent to heapreel alone is passed on. One that is sent to the group, as by Ctrl-C or
/// `timeout`, has already reached the command and is not.
pub fn run(mut command: Command) -> io::Result<Exit> {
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
    let outcome = command.spawn().and_then(|mut child| {
        let witness = Witness::start();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status
                    .signal()
                    .map_or(Exit::Code(status.code().unwrap_or(1) as u8), |signal| Exit::Signal(signal as u8)));
            }
            let (signal, pid) = (wait_for(&awaited), child.id() as libc::pid_t);
            // SAFETY: plain system calls. The child has not been reaped, so the id is still its own.
            unsafe {
                let in_group = || libc::getpgid(pid) == libc::getpgrp();
                if signal != SIGCHLD && !(witness.as_ref().is_some_and(|witness| witness.saw(signal)) && in_group()) {
                    libc::kill(pid, signal);
                }
            }
        }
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
