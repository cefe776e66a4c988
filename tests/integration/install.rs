//! Installed away from its source, heapreel records and paints.

use std::fs;

use crate::harness::{DEADLINE, PROJECT, Running, Scratch, newest_ruby};

const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

/// Runs Cargo so that it reuses the dependencies which were built for the tests, and builds heapreel without
/// optimisation. Its binary goes to `target`, apart from the one under test.
fn cargo(scratch: &Scratch, target: &str, args: &[&str]) {
    let mut command = scratch.command(env!("CARGO"), args);
    command.args(["--locked", "--target-dir", target, "--config", "profile.dev.package.heapreel.opt-level=0"]);
    // Cargo ignores this before 1.91, and then builds the dependencies once more.
    command.env("CARGO_BUILD_BUILD_DIR", format!("{TEMPORARY}/.."));
    Running::start(&mut command).within(6 * DEADLINE).finish().ok();
}

fn assert_records_and_paints(scratch: &Scratch) {
    scratch.run("./bin/heapreel", &["record", "-o", "out", "--", &newest_ruby().path, "-e", "GC.start"]).ok();
    assert!(scratch.list("out/frames/type").iter().any(|name| name.ends_with(".2.png")));
}

#[test]
fn the_package_has_all_that_the_build_reads() {
    let (scratch, manifest) = (Scratch::new(), format!("{PROJECT}/Cargo.toml"));
    let args = ["package", "--list", "--locked", "--offline", "--allow-dirty", "--manifest-path", &manifest];
    let listed = scratch.run(env!("CARGO"), &args).ok().stdout;
    let read = ["build.rs", "src", "assets/lib", "assets/viewer"].map(|name| format!("{PROJECT}/{name}"));
    let found = scratch.run("find", &[&read.each_ref().map(String::as_str)[..], &["-type", "f"]].concat()).ok().stdout;
    assert!(found.lines().count() > 100);
    for path in found.lines().map(|path| &path[PROJECT.len() + 1..]) {
        assert!(listed.lines().any(|line| line == path), "the package lacks {path}");
    }
}

#[test]
#[ignore = "`make soak` runs it: it is a second whole build"]
fn from_the_package() {
    let (scratch, target) = (Scratch::new(), format!("{TEMPORARY}/from-package"));
    let manifest = format!("{PROJECT}/Cargo.toml");
    cargo(&scratch, &target, &["package", "--allow-dirty", "--no-verify", "--manifest-path", &manifest]);
    // At the same path in each run, the build is incremental and replaces the last one.
    let name = concat!("heapreel-", env!("CARGO_PKG_VERSION"));
    let source = format!("{target}/{name}");
    let _ = fs::remove_dir_all(&source);
    scratch.run("tar", &["xzmf", &format!("{target}/package/{name}.crate"), "-C", &target]).ok();

    cargo(&scratch, &target, &["install", "--debug", "--root", ".", "--path", &source]);
    fs::remove_dir_all(source).unwrap();
    assert_records_and_paints(&scratch);
}

#[test]
#[ignore = "`make soak` runs it: it is a third whole build"]
fn from_a_git_url() {
    let (scratch, target) = (Scratch::new(), format!("{TEMPORARY}/from-git"));
    cargo(&scratch, &target, &["install", "--debug", "--root", ".", "--git", &format!("file://{PROJECT}")]);
    assert_records_and_paints(&scratch);
}
