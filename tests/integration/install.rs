//! Installed away from its source, heapreel records and paints.

use crate::harness::{DEADLINE, PROJECT, Running, Scratch, newest_ruby};

#[test]
fn from_a_git_url_and_from_the_package() {
    let scratch = Scratch::new();
    // The dependencies are built once for both, without optimisation, and kept for the next run.
    let target = format!("{}/install", env!("CARGO_TARGET_TMPDIR"));
    let cargo = |args: &[&str]| {
        let quick = [
            "--target-dir",
            &target,
            "--config",
            "profile.dev.opt-level=0",
            "--config",
            "profile.dev.package.'*'.opt-level=0",
        ];
        Running::start(scratch.command(env!("CARGO"), args).args(quick)).within(6 * DEADLINE).finish().ok()
    };
    let manifest = format!("{PROJECT}/Cargo.toml");
    cargo(&["package", "--locked", "--allow-dirty", "--no-verify", "--manifest-path", &manifest]);
    let name = concat!("heapreel-", env!("CARGO_PKG_VERSION"));
    scratch.run("tar", &["xzmf", &format!("{target}/package/{name}.crate")]).ok();

    cargo(&["install", "--locked", "--debug", "--root", "from-package", "--path", name]);
    cargo(&["install", "--locked", "--debug", "--root", "from-git", "--git", &format!("file://{PROJECT}")]);
    std::fs::remove_dir_all(scratch.path(name)).unwrap();
    for root in ["from-package", "from-git"] {
        let (heapreel, out) = (format!("./{root}/bin/heapreel"), format!("{root}/out"));
        scratch.run(&heapreel, &["record", "-o", &out, "--", &newest_ruby().path, "-e", "GC.start"]).ok();
        assert!(scratch.list(&format!("{out}/frames/type")).iter().any(|name| name.ends_with(".2.png")));
    }
}
