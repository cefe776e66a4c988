//! Takes blocked signals, and tells those sent to the process group from those sent to heapreel alone.

use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libc::{SIGCHLD, c_int, sigset_t};

/// How long a signal that was sent to the whole group may take to reach the witness.
const GROUP_DELAY: Duration = Duration::from_millis(50);

pub fn signal_set(signals: &[c_int]) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Takes the next of these blocked signals.
pub fn wait_for(signals: &sigset_t) -> c_int {
    let mut signal = SIGCHLD;
    // SAFETY: both pointers are valid.
    unsafe { libc::sigwait(signals, &mut signal) };
    signal
}

/// Takes a blocked signal if it is pending, and tells whether it was.
pub fn take_pending(signal: c_int) -> bool {
    let mut pending = signal_set(&[]);
    // SAFETY: the set is initialised.
    let is_pending = unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 };
    is_pending && wait_for(&signal_set(&[signal])) == signal
}

/// An idle process in heapreel's group. The system does not tell whether a signal was sent to a process
/// or to its group, but only the second kind reaches the witness too.
pub struct Witness {
    pid: libc::pid_t,
    socket: UnixStream,
}

impl Witness {
    /// Call it while heapreel has one thread, and the signals are blocked.
    pub fn start() -> Option<Witness> {
        let (socket, mut far_end) = UnixStream::pair().ok()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { libc::fork() } {
            ..0 => None,
            0 => {
                drop(socket);
                step_aside();
                // The socket closes when heapreel ends, however it ends.
                let mut asked = [0];
                while far_end.read_exact(&mut asked).is_ok() {
                    std::thread::sleep(GROUP_DELAY);
                    let _ = far_end.write_all(&[take_pending(asked[0].into()).into()]);
                }
                // SAFETY: the call has no precondition, and skips heapreel's own clean-up.
                unsafe { libc::_exit(0) }
            }
            pid => Some(Witness { pid, socket }),
        }
    }

    /// Whether the witness got this signal too.
    pub fn saw(&self, signal: c_int) -> bool {
        let mut answer = [0];
        let asked = (&self.socket).write_all(&[signal as u8]).and_then(|()| (&self.socket).read_exact(&mut answer));
        let saw = asked.is_ok() && answer[0] == 1;
        if saw {
            // `timeout` signals its child and then the group: both are one signal to the command.
            take_pending(signal);
        }
        saw
    }
}

/// Makes the witness let go of the standard streams, and of heapreel's name and arguments: `pkill
/// heapreel` must not look like a signal to the group.
fn step_aside() {
    for stream in 0..3 {
        // SAFETY: the witness never uses them.
        unsafe { libc::close(stream) };
    }
    // SAFETY: the kernel lays the arguments out one after another from this pointer, each with its NUL,
    // and the witness never reads them again.
    #[cfg(target_os = "linux")]
    unsafe {
        unsafe extern "C" {
            static program_invocation_name: *mut u8;
        }
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        program_invocation_name.write_bytes(0, std::env::args_os().map(|word| word.len() + 1).sum());
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the witness is this process's child and has not been reaped.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}
