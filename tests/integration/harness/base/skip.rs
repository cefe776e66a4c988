//! The one way to leave a test, or a part of one, out.

use std::io::Write;

/// Says that the calling test cannot do its work for want of something. In CI that fails it.
#[track_caller]
pub fn skip(missing: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may skip nothing, but lacks {missing}");
    let line = format!("NOT TESTED: {} lacks {missing}\n", std::thread::current().name().unwrap_or("a test"));
    // Written directly, since the test runner hides what a passing test prints.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether a program is on the PATH. If not, the test [`skip`]s.
#[track_caller]
pub fn has(program: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join(program).is_file());
    if !found {
        skip(program);
    }
    found
}
