//! Compiles the recorder as a shared library, and lists it and the Ruby and Java files for the binary to embed.

#[path = "src/reel/wire/rubies.rs"]
#[allow(dead_code, reason = "only the names are needed here")]
mod rubies;

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// With this variable set, the recorder is only type-checked.
const CHECK_ONLY: &str = "HEAPREEL_CHECK_ONLY";

fn main() {
    println!("cargo::rerun-if-env-changed={CHECK_ONLY}");
    for watched in ["src/recorder", "src/reel/wire", "assets/lib"] {
        println!("cargo::rerun-if-changed={watched}");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let library = Path::new(&variable("CARGO_MANIFEST_DIR")).join("assets/lib");

    let recorder = compile_recorder(&out);
    let known = out.join("rubies.txt");
    fs::write(&known, rubies::Ruby::known()).unwrap();
    let mut files =
        Vec::from([recorder, known].map(|path| (Path::new("heapreel").join(path.file_name().unwrap()), path)));
    list(&library, &library, &mut files);
    files.sort();

    let (mut hasher, mut entries) = (DefaultHasher::new(), String::new());
    for (name, path) in &files {
        (name, fs::read(path).unwrap()).hash(&mut hasher);
        writeln!(entries, "    ({name:?}, include_bytes!({path:?})),").unwrap();
    }
    let hash = hasher.finish();
    let source = format!("const HASH: &str = \"{hash:016x}\";\nconst FILES: &[(&str, &[u8])] = &[\n{entries}];\n");
    fs::write(out.join("embedded.rs"), source).unwrap();
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// It is optimised in every profile, and keeps unwinding so that a panic can be caught before it reaches Ruby.
fn compile_recorder(out: &Path) -> PathBuf {
    let apple = variable("CARGO_CFG_TARGET_VENDOR") == "apple";
    let recorder = out.join(if apple { "heapreel_recorder.bundle" } else { "heapreel_recorder.so" });
    let mut rustc = Command::new(variable("RUSTC"));
    // RUSTFLAGS come first, so that the flags below win. `+crt-static` would win from any place.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS").replace("+crt-static", "-crt-static");
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(["src/recorder/lib.rs", "--crate-name=heapreel_recorder", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=3", "-Cpanic=unwind", "--cap-lints=allow", "--target", &variable("TARGET")]);
    if variable("PROFILE") == "release" {
        rustc.args(["-Ccodegen-units=1", "-Clto"]);
    }
    if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        rustc.arg("-Cdebug-assertions=on");
    }
    // Profiling the recorder needs its symbols: build with CARGO_PROFILE_RELEASE_DEBUG=true.
    if variable("DEBUG") == "false" {
        rustc.arg("-Cstrip=symbols");
    }
    if apple {
        rustc.arg("-Clink-arg=-Wl,-undefined,dynamic_lookup");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    // With a static C library, which is musl's default, rustc writes no shared library and still succeeds.
    if variable("CARGO_CFG_TARGET_OS") == "linux" {
        rustc.arg("-Ctarget-feature=-crt-static");
    }
    // `cargo check` runs this script too, also for a system that there is no linker for. Nothing can load that file.
    if env::var_os(CHECK_ONLY).is_some() {
        rustc.arg("--emit=metadata");
    }
    let _ = fs::remove_file(&recorder);
    assert!(rustc.arg("-o").arg(&recorder).status().unwrap().success(), "the recorder did not compile");
    assert!(recorder.exists(), "rustc writes no shared library for {}, and the recorder is one", variable("TARGET"));
    recorder
}

fn list(root: &Path, folder: &Path, files: &mut Vec<(PathBuf, PathBuf)>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            list(root, &path, files);
        } else if path.extension().is_some_and(|extension| extension == "rb" || extension == "java") {
            files.push((path.strip_prefix(root).unwrap().into(), path));
        }
    }
}
