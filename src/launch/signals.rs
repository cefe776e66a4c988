//! Takes blocked signals, and tells those sent to the process group from those sent to heapreel alone.

use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;
use std::ptr;
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, c_int, pid_t, sigset_t};

/// How long a signal that was sent to the whole group may take to reach the witness.
const GROUP_DELAY: Duration = Duration::from_millis(50);
/// How often the witness looks at a command that is stopped.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Begins and ends a watch. Any other byte that the witness gets is a signal's number.
const WATCH: u8 = 0;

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

pub fn is_pending(signal: c_int) -> bool {
    let mut pending = signal_set(&[]);
    // SAFETY: the set is initialised.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

/// Takes a blocked signal if it is pending, and tells whether it was.
pub fn take_pending(signal: c_int) -> bool {
    let set = signal_set(&[signal]);
    // A stopping signal or a CONT can be discarded between a look and a wait, which would then never end.
    #[cfg(target_os = "linux")]
    // SAFETY: the set and the time are valid, and no details are asked for.
    return unsafe { libc::sigtimedwait(&set, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) } == signal;
    #[cfg(not(target_os = "linux"))]
    (is_pending(signal) && wait_for(&set) == signal)
}

/// Stops heapreel by this signal, though it is blocked, and returns once heapreel has been continued.
pub fn stop_by(signal: c_int) {
    let set = signal_set(&[signal]);
    // SAFETY: the set is initialised, and no handler of heapreel's runs.
    unsafe {
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}

/// Calls `then` at the first INT, TERM or HUP; the next ends heapreel. One that is ignored stays so, as under `nohup`,
/// but for INT, which a shell ignores for every job in the background. Call it before any thread is started.
pub fn on_first_interrupt(then: impl FnOnce() + Send + 'static) {
    // SAFETY: heapreel has no handlers for these signals, and the set is initialised.
    let signals = unsafe {
        let is_wanted = |&signal: &c_int| {
            let is_ignored = libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN && signal != libc::SIGINT;
            !is_ignored || libc::signal(signal, libc::SIG_IGN) == libc::SIG_ERR
        };
        let signals =
            signal_set(&Vec::from_iter([libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(is_wanted)));
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        signals
    };
    std::thread::spawn(move || {
        let first = wait_for(&signals);
        then();
        // `timeout` signals its child and then the group.
        std::thread::sleep(GROUP_DELAY);
        take_pending(first);
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut()) };
        loop {
            std::thread::park();
        }
    });
}

/// An idle process in heapreel's group. The system does not tell whether a signal was sent to a process
/// or to its group, but only the second kind reaches the witness too.
pub struct Witness {
    pid: pid_t,
    socket: UnixStream,
}

impl Witness {
    /// Call it while heapreel has one thread, and the signals are blocked.
    pub fn start(command: pid_t) -> Option<Witness> {
        let (socket, far_end) = UnixStream::pair().ok()?;
        // SAFETY: with one thread, the child may do anything.
        match unsafe { libc::fork() } {
            ..0 => None,
            0 => {
                drop(socket);
                step_aside(c"signal-witness");
                // The socket closes when heapreel ends, however it ends.
                while answer(&far_end, command).is_ok() {}
                // SAFETY: the call has no precondition, and skips heapreel's own clean-up.
                unsafe { libc::_exit(0) }
            }
            pid => Some(Witness { pid, socket }),
        }
    }

    /// Whether the witness got this signal too.
    pub fn saw(&self, signal: c_int) -> bool {
        let saw = self.ask(signal as u8);
        if saw {
            // `timeout` signals its child and then the group: both are one signal to the command.
            take_pending(signal);
        }
        saw
    }

    /// Runs `stop`, which stops heapreel. If the command alone is continued or killed meanwhile, the witness
    /// continues heapreel.
    pub fn watch(&self, stop: impl FnOnce()) {
        let _ = (&self.socket).write_all(&[WATCH]);
        stop();
        if self.ask(WATCH) {
            // That CONT was not meant for the command.
            take_pending(SIGCONT);
        }
    }

    fn ask(&self, question: u8) -> bool {
        let mut answer = [0];
        let asked = (&self.socket).write_all(&[question]).and_then(|()| (&self.socket).read_exact(&mut answer));
        asked.is_ok() && answer[0] == 1
    }
}

/// The witness's side of one question.
fn answer(mut socket: &UnixStream, command: pid_t) -> io::Result<()> {
    let mut question = [0];
    socket.read_exact(&mut question)?;
    let answer = if question == [WATCH] {
        keep_watch(socket, command)?
    } else {
        std::thread::sleep(GROUP_DELAY);
        take_pending(question[0].into())
    };
    socket.write_all(&[answer.into()])
}

/// Until heapreel ends the watch, continues it if the command is not stopped. Tells whether it did.
fn keep_watch(mut socket: &UnixStream, command: pid_t) -> io::Result<bool> {
    let (heapreel, mut has_continued) = (std::os::unix::process::parent_id() as pid_t, false);
    socket.set_read_timeout(Some(WATCH_INTERVAL))?;
    while socket.read_exact(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
        let stat = std::fs::read(format!("/proc/{command}/stat")).unwrap_or_default();
        // The state follows the name, which is in brackets.
        let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
        if state.is_some_and(|state| !state.eq_ignore_ascii_case(&b'T')) {
            // SAFETY: heapreel lives, as its end of the socket is open.
            unsafe { libc::kill(heapreel, SIGCONT) };
            has_continued = true;
        }
    }
    if has_continued {
        // heapreel will not ask about a CONT that the group got at the same time.
        take_pending(SIGCONT);
    }
    socket.set_read_timeout(None).map(|()| has_continued)
}

/// Makes a forked helper let go of the standard streams, and of heapreel's name and arguments: `pkill
/// heapreel` must not look like a signal to the group.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn step_aside(name: &CStr) {
    for stream in 0..3 {
        // SAFETY: the helper never uses them.
        unsafe { libc::close(stream) };
    }
    // SAFETY: the kernel lays the arguments out one after another from this pointer, each with its NUL,
    // and the helper never reads them again.
    #[cfg(target_os = "linux")]
    unsafe {
        unsafe extern "C" {
            static program_invocation_name: *mut u8;
        }
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        program_invocation_name.write_bytes(0, std::env::args_os().map(|word| word.len() + 1).sum());
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the witness is killed only if it is still this process's child.
        unsafe {
            if libc::waitpid(self.pid, ptr::null_mut(), libc::WNOHANG) == 0 {
                libc::kill(self.pid, libc::SIGKILL);
                libc::waitpid(self.pid, ptr::null_mut(), 0);
            }
        }
    }
}
