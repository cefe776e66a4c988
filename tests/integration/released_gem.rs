//! A program that has the gem of the first release still works under today's command.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::harness::packaged::{run_with, text};
use crate::harness::{HEAPREEL, PROJECT, Ruby, Scratch, on_each_ruby, skip};

const RELEASE: &str = "8adb8fe";

/// A gem home with that release's Ruby files and recorder, though not its command. It is built once.
static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gem-{RELEASE}"));
    // It is written last.
    let specification = home.join("specifications/heapreel-0.1.0.gemspec");
    if specification.exists() {
        return Some(home);
    }
    let scratch = Scratch::new();
    let archive = scratch.path("release.tar");
    let git = ["git", "-C", PROJECT, "archive", "-o", text(&archive), RELEASE, "assets/lib", "src"];
    if scratch.run("env", &git).code != Some(0) {
        return None;
    }
    scratch.run("tar", &["xf", "release.tar"]).ok();
    let recorder = "assets/lib/heapreel/heapreel_recorder.so";
    let flags = ["--crate-type=cdylib", "--edition=2024", "-Copt-level=1", "--cap-lints=allow"];
    scratch.run("rustc", &[&flags[..], &["src/recorder/lib.rs", "-o", recorder]].concat()).ok();

    let gem = home.join("gems/heapreel-0.1.0");
    for folder in [&gem, &home.join("specifications")] {
        fs::create_dir_all(folder).unwrap();
    }
    scratch.run("cp", &["-R", "assets/lib", text(&gem)]).ok();
    fs::write(specification, "Gem::Specification.new('heapreel', '0.1.0') { |gem| gem.summary = 'Released' }").unwrap();
    Some(home)
});

/// Uses every entry point, and prints how many of them came from the gem, and each recorder's origin.
const PROGRAM: &str = r#"
    entries = %w[profiler/gc profiler/memory profiler/allocations heapreel gc_tracer gc_tracer/version rack/gc_tracer]
    (ARGV.empty? ? entries : entries.reverse).each { |name| require name }
    Kept = Class.new
    cycles = []
    handle = Heapreel.after_gc { |cycle| cycles << cycle.number }
    [GC, MemoryProfiler, AllocationProfiler].each(&:enable_profiling)
    GC::Tracer.start_logging("log") { $kept = Array.new(100) { Kept.new }; GC.start }
    results = [GC, MemoryProfiler, AllocationProfiler].map(&:disable_profiling)
    handle.cancel
    raise "no cycle" unless cycles.include?(GC.count) && results[0].collections.any? && File.read("log")["end_sweep"]
    raise "no object" unless results[2].allocated_objects >= 100 && ObjectSpace.count_classes[:Kept] == 100
    raise "no reel" unless Heapreel.mark("here")
    raise "no answer" unless Rack::GCTracerMiddleware.new(->(_) { :answer }, filename: "rack").call({}) == :answer
    origin = ->(path) { path.include?("/gems/heapreel-0.1.0/") ? :gem : :command }
    p entries.count { |name| $".grep(%r{/gems/heapreel-0.1.0/lib/#{name}.rb}).any? }, $".grep(/heapreel_recorder/).map(&origin)
    Heapreel.record("inner", force: true) { GC.start } if origin[Heapreel::LIBRARY] == :command"#;

/// Runs the program under `heapreel record`, and checks whose recorder served it and what that recorded.
fn check(ruby: &Ruby, scratch: &Scratch, home: &Path, before: &[&str], after: &[&str], recorder: &str) {
    scratch.write("app.rb", PROGRAM);
    let record = [HEAPREEL, "record", "-o", "out", "--force", "--no-frames", "--sites", "--holders", "--probes", "gc"];
    let command = [&record[..], &["--", &ruby.path], before, &["app.rb"], after].concat();
    let ran = run_with(home, scratch, &command).ok();
    assert_eq!(ran.stdout, format!("7\n[:{recorder}]\n"), "{command:?}");
    assert!(ran.stderr.starts_with("heapreel: recorded"), "{ran:?}");

    let reels = scratch.reels();
    let reel = reels.iter().find(|reel| reel["command"] == "app.rb").unwrap();
    assert!(reel["complete"] == true && reel["graph"] == true && reel["probes"] == true, "{reel:#}");
    assert!(reel["site_rate"] == 1 && reel["markers"][0]["label"] == "here", "{reel:#}");
}

#[test]
fn its_files_use_the_commands_recorder() {
    let Some(home) = &*HOME else { return skip("the git history") };
    on_each_ruby(|ruby, scratch| {
        check(ruby, scratch, home, &["-w"], &[], "command");
        assert!(scratch.list("inner/frames/age").len() > 2);
        check(ruby, scratch, home, &["-w", "-rheapreel"], &["reversed"], "command");

        scratch.write("Gemfile", "gem 'heapreel'");
        let bundle = ["-e", "load Gem.bin_path('bundler', 'bundle')", "--", "exec", &ruby.path];
        check(ruby, scratch, home, &bundle, &["reversed"], "command");
    });
}

#[test]
fn its_recorder_serves_the_command_if_it_is_loaded_first() {
    let Some(home) = &*HOME else { return skip("the git history") };
    on_each_ruby(|ruby, scratch| {
        let lib = home.join("gems/heapreel-0.1.0/lib");
        check(ruby, scratch, home, &["-w", "-I", text(&lib), "-rprofiler/gc"], &[], "gem");
        scratch.write("Gemfile", "gem 'heapreel'");
        check(ruby, scratch, home, &["-I", text(&lib), "-rbundler/setup", "-rheapreel"], &["reversed"], "gem");
    });
}
