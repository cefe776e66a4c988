//! What the native files need of a system is read rightly, and a system or a Ruby that lacks it is told so.

use crate::harness::packaged::{run_with, text};
use crate::harness::{HEAPREEL, PROJECT, Ran, Scratch, has, newest_ruby, packaged};

fn gem_script(scratch: &Scratch, name: &str, args: &[&str]) -> Ran {
    scratch.run(&newest_ruby().path, &[&["-w", &format!("{PROJECT}/gem/{name}")], args].concat())
}

fn compile(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    scratch.write("source.c", source);
    scratch.run("cc", &[&["-shared", "-fPIC", "source.c", "-o", name], flags].concat()).ok();
}

/// The latest version of glibc that the files need, according to binutils.
fn glibc_by_readelf(scratch: &Scratch, paths: &[&str]) -> String {
    let listed = scratch.run("readelf", &[&["--version-info", "--wide"], paths].concat()).ok().stdout;
    let needed = listed.lines().filter(|line| line.contains("Flags: none"));
    let versions = needed.filter_map(|line| line.split_once("Name: GLIBC_")?.1.split(' ').next());
    let numbers = |version: &&str| Vec::from_iter(version.split('.').map(|number| number.parse::<u32>().ok()));
    versions.max_by_key(numbers).unwrap().into()
}

/// The folder of the one gem in `home`.
fn installed(scratch: &Scratch, home: &str) -> String {
    format!("{home}/gems/{}", scratch.list(&format!("{home}/gems"))[0])
}

#[test]
fn the_floor_is_the_latest_version_that_a_file_needs() {
    if !has("cc") || !has("readelf") {
        return;
    }
    let scratch = Scratch::new();
    // As text, the 2.7 of `eventfd` would come after the 2.25 of `getrandom`.
    let source = "int getrandom(), eventfd(), rb_gc(); extern int absent() __attribute__((weak));
        int f(void) { return getrandom() + eventfd() + rb_gc() + absent(); }";
    compile(&scratch, "a.so", source, &[]);
    assert_eq!(gem_script(&scratch, "floor.rb", &["2.25", "a.so"]).ok().stdout, "a.so needs glibc 2.25\n");
    gem_script(&scratch, "floor.rb", &["2.9", "a.so"]).refused(1, &["a.so needs glibc 2.25", "later than 2.9"]);

    let expected = format!("{HEAPREEL} needs glibc {}\n", glibc_by_readelf(&scratch, &[HEAPREEL]));
    assert_eq!(gem_script(&scratch, "floor.rb", &["9.0", HEAPREEL]).ok().stdout, expected);
}

#[test]
fn what_no_version_shows_fails_the_check_too() {
    if !has("cc") {
        return;
    }
    let scratch = Scratch::new();
    let calling = |name: &str| format!("int getpid(), {name}(); int f(void) {{ return getpid() + {name}(); }}");
    compile(&scratch, "libother.so", "int rb_other(void) { return 0; }", &["-nostdlib"]);
    compile(&scratch, "symbol.so", &calling("too_new"), &[]);
    compile(&scratch, "library.so", &calling("rb_other"), &["-L.", "-lother"]);
    compile(&scratch, "path.so", &calling("getppid"), &["-Wl,-rpath,/opt/tools"]);
    for (name, fault) in [
        ("symbol.so", "needs too_new"),
        ("library.so", "needs libother.so"),
        ("path.so", "looks for libraries in /opt/tools"),
        ("libother.so", "is not linked to glibc"),
        ("source.c", "is no 64-bit ELF file"),
    ] {
        gem_script(&scratch, "floor.rb", &["9.0", name]).refused(1, &[name, fault]);
    }
}

#[test]
fn no_gem_is_built_for_an_older_glibc_than_its_files_need() {
    let scratch = Scratch::new();
    gem_script(&scratch, "build.rb", &["--glibc", "2.3", HEAPREEL, "out"]).refused(1, &["later than 2.3"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_gem_names_its_glibc_and_refuses_an_older_one_in_one_line() {
    if !has("readelf") {
        return;
    }
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    scratch.run("cp", &["-R", text(&packaged::folder().join("home")), "home"]).ok();
    let (home, gem) = (scratch.path("home"), installed(&scratch, "home"));
    let (command, recorder) = (format!("{gem}/exe/heapreel"), format!("{gem}/lib/heapreel/heapreel_recorder.so"));
    let run = |args: &[&str]| run_with(&home, &scratch, &[&[ruby.path.as_str(), "-w"], args].concat());

    let glibc = glibc_by_readelf(&scratch, &[&format!("{gem}/libexec/heapreel"), &recorder]);
    let stated = run(&["-e", "puts Gem::Specification.find_by_name('heapreel').requirements"]).ok().stdout;
    assert_eq!(stated, format!("glibc {glibc} or later\n"));
    assert_eq!(scratch.read(&format!("{gem}/lib/heapreel/glibc.txt")), glibc);

    // As on musl.
    scratch.write("other.rb", "require 'etc'; Etc.send(:remove_const, :CS_GNU_LIBC_VERSION)");
    run(&["-r./other", &command, "--version"]).refused(1, &[&glibc, "another C library", "make gem"]);

    let load = ["-e", "begin; require 'heapreel'; rescue LoadError => e; abort e.message; end"];
    scratch.write(&recorder, "it cannot be loaded");
    run(&load).refused(1, &["heapreel_recorder.so"]);
    scratch.write(&format!("{gem}/lib/heapreel/glibc.txt"), "2.100");
    for args in [&load, &[&command, "--version"]] {
        run(args).refused(1, &["needs glibc 2.100 or later", "has glibc 2.", "make dist"]);
    }
}

#[test]
fn a_development_build_gets_the_refusal_of_a_released_one() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    // Such a Ruby raises this before it calls an extension's `Init_`.
    let development = r#"
        Object.send(:remove_const, :RUBY_PATCHLEVEL); RUBY_PATCHLEVEL = -1
        def require_relative(name)
          raise LoadError, "undefined symbol: ruby_abi_version" if name == "heapreel_recorder"
          require File.expand_path("../#{name}", caller_locations(1, 1)[0].path)
        end"#;
    let refusal = |version: &str, more: &str| {
        let pose = format!("Object.send(:remove_const, :RUBY_VERSION); RUBY_VERSION = {version:?}\n{more}");
        scratch.write("pose.rb", pose);
        let ran = scratch.heapreel(&["record", "-o", "out", "--", &ruby.path, "-r./pose", "-e", "print :ran"]).ok();
        // The second line is the command's, which has found no reel.
        assert!(ran.stdout == "ran" && ran.stderr.lines().count() == 2, "{ran:?}");
        ran.stderr.lines().next().unwrap().to_owned()
    };
    let released = refusal("4.1.0", "");
    assert!(released.contains("Ruby 4.1.0 is not one of") && released.ends_with("runs on"), "{released}");
    assert_eq!(refusal("4.1.0", development), released);
    assert!(refusal("4.0.0", development).contains("is a development build; use a released one"));
}
