//! Runs the `heapreel` command for `command.rb`.
//!
//! Ruby code cannot do that safely: a signal handler may raise between `Process.spawn` and the assignment of
//! the child's id, which leaves a zombie.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::value::Value;

pub fn define(module: Module) {
    module.method(c"run_command", run_command);
}

/// A child that is ended and reaped when it is dropped, so also when an exception passes.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

fn spawn(program: Value, arguments: Value) -> io::Result<(Running, PipeReader)> {
    let word = |value: Value| OsString::from_vec(value.bytes().unwrap_or_default());
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(word(program));
    command.arg0("heapreel").args(arguments.items().map(word));
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    // The command may be the gem's wrapper, which is a Ruby program and must not be recorded.
    for (name, _) in std::env::vars_os() {
        if name.as_bytes().starts_with(b"HEAPREEL_") || name == "RUBYOPT" || name == "RUBYLIB" {
            command.env_remove(name);
        }
    }
    Ok((Running(command.spawn()?), reader))
}

/// Gives the exit status and what the command printed, or just why it cannot be run. The status is nil if the
/// program has reaped the child itself, and 128 + n after a signal. `$?` stays as it was.
fn run_command(safe_point: &mut SafePoint, [program, arguments]: [Value; 2]) -> Jumps<Reply> {
    let (mut child, mut reader) = match spawn(program, arguments) {
        Ok(spawned) => spawned,
        Err(error) => return Ok(error.to_string().into()),
    };
    let (mut output, mut buffer) = (Vec::new(), vec![0; 4096]);
    loop {
        safe_point.wait_readable(reader.as_fd())?;
        match reader.read(&mut buffer) {
            Ok(length @ 1..) => output.extend_from_slice(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => break,
        }
    }
    let status = child.0.wait().ok().and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(Reply::array::<Reply>([
        status.map(|status| status as u64).into(),
        String::from_utf8_lossy(&output).as_ref().into(),
    ]))
}
