//! Runs commands, and waits for them with a deadline. Tests wait in no other way.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

/// How long any one wait may take. It is far above what a busy machine needs, so only a hang reaches it.
pub const DEADLINE: Duration = Duration::from_secs(300);

/// Tries `done` until it is true. `what` names the awaited thing, for the failure.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < DEADLINE, "waited {DEADLINE:?} for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    /// Runs a command until it has ended, and so has every process that shares its output.
    #[track_caller]
    pub fn of(command: &mut Command) -> Ran {
        Running::start(command).finish()
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.code, Some(0), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    /// Asserts that a program which uses `tests/programs/checks.rb` has passed all its checks.
    #[track_caller]
    pub fn all_checked(self) -> Ran {
        assert!(self.stdout.ends_with("all checked\n"), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self.ok()
    }

    /// Asserts that the command exited with `code` and said one line, which has all of `words`.
    #[track_caller]
    pub fn refused(&self, code: i32, words: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(code), 1), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in {:?}", self.stderr);
    }
}

/// What a command has just written.
enum Written {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

/// A command that runs beside the test, in a process group of its own. If the test does not [`finish`](Self::finish)
/// it, the group is killed.
pub struct Running {
    child: Child,
    /// The command line, for failures.
    words: String,
    deadline: Duration,
    written: Receiver<Written>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// How much of `stdout` [`await_line`](Self::await_line) has passed.
    passed: usize,
    reaped: bool,
}

impl Running {
    /// Both outputs are captured. The input is as `command` has it; make it `Stdio::piped()` to [`send`](Self::send).
    #[track_caller]
    pub fn start(command: &mut Command) -> Running {
        let words = [command.get_program()].into_iter().chain(command.get_args()).collect::<Vec<_>>();
        let words = words.join(" ".as_ref()).to_string_lossy().into_owned();
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C does not reach another group, so the command is told when the test is gone.
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, which is allowed between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {words}: {error}"));
        let (sender, written) = mpsc::channel();
        forward(child.stdout.take().unwrap(), Written::Stdout, sender.clone());
        forward(child.stderr.take().unwrap(), Written::Stderr, sender);
        let (stdout, stderr) = (Vec::new(), Vec::new());
        Running { child, words, deadline: DEADLINE, written, stdout, stderr, passed: 0, reaped: false }
    }

    /// Gives each wait another deadline than [`DEADLINE`].
    pub fn within(mut self, deadline: Duration) -> Running {
        self.deadline = deadline;
        self
    }

    /// Writes to the command's input. It must be little enough for a pipe to hold, so that it never waits.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().expect("the input is not piped").write_all(bytes.as_ref()).unwrap();
    }

    #[allow(dead_code, reason = "only `tests/integration/` uses it")]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the process is this test's own child, and has not been reaped.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    pub fn signal_group(&self, signal: i32) {
        // SAFETY: the group is led by this test's own child, which has not been reaped.
        unsafe { libc::kill(-(self.child.id() as i32), signal) };
    }

    /// Reads the standard output up to the next line that has `wanted`, and gives what follows it there.
    #[track_caller]
    pub fn await_line(&mut self, wanted: &str) -> String {
        let began = Instant::now();
        loop {
            while let Some(length) = memchr::memchr(b'\n', &self.stdout[self.passed..]) {
                let line = text(&self.stdout[self.passed..][..length]);
                self.passed += length + 1;
                if let Some((_, rest)) = line.split_once(wanted) {
                    return rest.to_owned();
                }
            }
            if !self.receive(began) {
                self.fail(&format!("ended without a line that has {wanted:?}"));
            }
        }
    }

    /// Whether the command has closed its outputs, as it does when it ends. This does not wait.
    pub fn has_ended(&mut self) -> bool {
        loop {
            match self.written.try_recv() {
                Ok(written) => self.keep(written),
                Err(error) => return error == TryRecvError::Disconnected,
            }
        }
    }

    /// Closes the command's input and waits for its end. The result has all that it ever wrote.
    #[track_caller]
    pub fn finish(self) -> Ran {
        self.finish_with_bytes().into()
    }

    #[track_caller]
    pub fn finish_with_bytes(mut self) -> Output {
        drop(self.child.stdin.take());
        let began = Instant::now();
        while self.receive(began) {}
        let mut status = None;
        wait_until(&format!("the end of {}", self.words), || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        self.reaped = true;
        let (stdout, stderr) = (std::mem::take(&mut self.stdout), std::mem::take(&mut self.stderr));
        Output { status: status.unwrap(), stdout, stderr }
    }

    /// Waits for more output, as part of a wait that `began` earlier. False means that none will come.
    #[track_caller]
    fn receive(&mut self, began: Instant) -> bool {
        let left = self.deadline.checked_sub(began.elapsed()).ok_or(RecvTimeoutError::Timeout);
        match left.and_then(|left| self.written.recv_timeout(left)) {
            Ok(written) => self.keep(written),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => self.fail(&format!("kept the test waiting for {:?}", self.deadline)),
        }
        true
    }

    fn keep(&mut self, written: Written) {
        match written {
            Written::Stdout(bytes) => self.stdout.extend(bytes),
            Written::Stderr(bytes) => self.stderr.extend(bytes),
        }
    }

    #[track_caller]
    fn fail(&self, how: &str) -> ! {
        panic!("{} {how}\nstdout:\n{}\nstderr:\n{}", self.words, text(&self.stdout), text(&self.stderr))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            self.signal_group(libc::SIGKILL);
            // The child may have left its group.
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

/// Reads a pipe to its end on another thread, since a read cannot be given a deadline.
fn forward(mut pipe: impl Read + Send + 'static, label: fn(Vec<u8>) -> Written, sender: Sender<Written>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            if sender.send(label(buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
