//! Writes that send the program no signal.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::time::Duration;

use super::c;

/// How many times, a millisecond apart, a full pipe is tried. Its reader may be a thread of this
/// process, which cannot run meanwhile.
const MOST_STALLS: u32 = 2000;

fn signal_set(signals: &[c_int]) -> c::SignalSet {
    let mut set = c::SignalSet::default();
    signals.iter().for_each(|&signal| _ = c::sigaddset(&mut set, signal));
    set
}

/// Runs a write with the signals blocked that it can raise: SIGPIPE if nobody reads, SIGXFSZ at the file
/// size limit, and SIGTTOU for a background job. Any of them could end or stop the program.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut blocked = c::SignalSet::default();
    c::pthread_sigmask(c::SIG_BLOCK, &signal_set(&[c::SIGPIPE, c::SIGXFSZ, c::SIGTTOU]), Some(&mut blocked));
    let result = write();
    let raised = result.as_ref().err().and_then(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Some(c::SIGPIPE),
        io::ErrorKind::FileTooLarge => Some(c::SIGXFSZ),
        _ => None,
    });
    let mut pending = c::SignalSet::default();
    if let Some(signal) = raised
        && c::sigpending(&mut pending) == 0
        && c::sigismember(&pending, signal) == 1
    {
        c::sigwait(&signal_set(&[signal]), &mut 0);
    }
    c::pthread_sigmask(c::SIG_SETMASK, &blocked, None);
    result
}

/// Not through `std`'s lock, which a fork could leave held.
fn standard_error() -> ManuallyDrop<File> {
    // SAFETY: the descriptor is only borrowed, and never closed.
    ManuallyDrop::new(unsafe { File::from_raw_fd(2) })
}

/// Prints one line on standard error, in one write. If that fails there is nobody to tell, and if it would
/// have to wait for a reader, the line is dropped: the whole VM would wait with it.
pub fn say(message: &str) {
    // SAFETY: the pointer and count describe one struct.
    if unsafe { c::poll(&mut c::Poll { fd: 2, events: c::POLLOUT, happened: 0 }, 1, 0) } == 0 {
        return;
    }
    let line = format!("heapreel: {}\n", message.replace(char::is_control, " "));
    let _ = without_signals(|| standard_error().write(line.as_bytes()));
}

/// Writes all of `bytes`. Ruby makes its pipes non-blocking, so a full one is waited for here.
pub fn write_to_standard_error(mut bytes: &[u8]) -> io::Result<()> {
    let mut stalls = 0;
    while !bytes.is_empty() {
        match without_signals(|| standard_error().write(bytes)) {
            Ok(written) => (bytes, stalls) = (&bytes[written..], 0),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && stalls < MOST_STALLS => {
                stalls += 1;
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
