//! Compiles the recorder as a shared library, and lists it and the Ruby files for the binary to embed.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    for watched in ["src/recorder", "src/reel/wire", "assets/lib"] {
        println!("cargo::rerun-if-changed={watched}");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let library = Path::new(&variable("CARGO_MANIFEST_DIR")).join("assets/lib");

    let recorder = compile_recorder(&out);
    let mut files = vec![(Path::new("heapreel").join(recorder.file_name().unwrap()), recorder)];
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
    assert!(rustc.arg("-o").arg(&recorder).status().unwrap().success(), "the recorder did not compile");
    recorder
}

fn list(root: &Path, folder: &Path, files: &mut Vec<(PathBuf, PathBuf)>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            list(root, &path, files);
        } else if path.extension().is_some_and(|extension| extension == "rb") {
            files.push((path.strip_prefix(root).unwrap().into(), path));
        }
    }
}
