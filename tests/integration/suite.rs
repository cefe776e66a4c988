//! The harness ends what hangs, and CI has every Ruby.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::harness::{Running, Scratch, rubies, skip, wait_until};

#[test]
fn a_hang_fails_its_test_and_leaves_no_process() {
    let scratch = Scratch::new();
    // The shell ends at once. Its child keeps the output open and the file locked.
    let mut running = Running::start(&mut scratch.command("sh", &["-c", "flock lock sh -c 'echo ready; sleep 900' &"]));
    running.await_line("ready");
    let is_locked = || scratch.run("flock", &["--nonblock", "lock", "true"]).code != Some(0);
    assert!(is_locked());

    let failure = catch_unwind(AssertUnwindSafe(|| running.within(Duration::from_millis(10)).finish())).unwrap_err();
    let message = failure.downcast::<String>().unwrap();
    assert!(message.contains("kept the test waiting") && message.contains("stdout:\nready"), "{message}");
    wait_until("the child to be killed", || !is_locked());
}

#[test]
fn every_supported_ruby_is_tested() {
    for (major, minor) in [(3, 1), (3, 2), (3, 3), (3, 4), (4, 0)] {
        if !rubies().iter().any(|ruby| (ruby.version.0, ruby.version.1) == (major, minor)) {
            skip(&format!("Ruby {major}.{minor}, which `make test` fetches if micromamba is on the PATH"));
        }
    }
}
