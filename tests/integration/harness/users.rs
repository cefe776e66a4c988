//! Other users, and other things that only some machines allow.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::base::{Ruby, Scratch, skip};

/// Runs the words that follow as another user.
pub const NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

/// Whether the command succeeds. If not, the test skips for want of `what`.
pub fn can(scratch: &Scratch, what: &str, command: &[&str]) -> bool {
    let able = scratch.run("env", command).code == Some(0);
    if !able {
        skip(what);
    }
    able
}

pub fn can_run_as_nobody(scratch: &Scratch, ruby: &Ruby) -> bool {
    can(scratch, "a Ruby that it can run as another user", &[&NOBODY[..], &[&ruby.path, "-e1"]].concat())
}

impl Scratch {
    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }
}
