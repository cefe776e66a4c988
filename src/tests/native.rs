//! What the tests of memory outside the slots share: a C extension, and jemalloc.

use std::sync::LazyLock;

use super::harness::{PROJECT, Ruby, Scratch, has, skip};
use super::{Recorded, record};
use crate::reel::wire::settings::Settings;

pub const MIB: u64 = 1 << 20;

/// Builds `tests/programs/native/{source}.c` as `name` in a folder, and gives its path. `None` without a C compiler.
pub fn build(folder: &Scratch, source: &str, name: &str, flags: &[&str]) -> Option<String> {
    has("cc").then(|| {
        let source = format!("{PROJECT}/tests/programs/native/{source}.c");
        let args = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", &source, "-o", name];
        folder.run("cc", &[&args, flags].concat()).ok();
        folder.path(name).to_str().unwrap().to_owned()
    })
}

pub fn build_leaky(folder: &Scratch, flags: &[&str]) -> Option<String> {
    build(folder, "leaky", "leaky.so", flags)
}

/// What to give `LD_PRELOAD`: nothing for glibc's malloc, and then jemalloc.
pub fn allocators() -> Vec<&'static str> {
    static IS_INSTALLED: LazyLock<bool> =
        LazyLock::new(|| Scratch::new().run("env", &["LD_PRELOAD=libjemalloc.so.2", "true"]).stderr.is_empty());
    if !*IS_INSTALLED {
        skip("libjemalloc.so.2");
    }
    ["", "libjemalloc.so.2"].into_iter().filter(|name| name.is_empty() || *IS_INSTALLED).collect()
}

/// Records a program that must succeed and say nothing on standard error.
#[track_caller]
pub fn record_with(ruby: &Ruby, preload: &str, args: &[&str], settings: &Settings) -> Recorded {
    let run = record(ruby, args, settings, &[("LD_PRELOAD", preload)]);
    assert_eq!((run.ran.code, run.ran.stderr.as_str()), (Some(0), ""), "with {preload:?}");
    run
}

#[track_caller]
pub fn assert_near(found: u64, expected: u64, margin: u64, about: &dyn std::fmt::Debug) {
    assert!(found.abs_diff(expected) <= margin, "{found} is not within {margin} of {expected}: {about:?}");
}
