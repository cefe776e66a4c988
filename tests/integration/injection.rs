//! How the recorder gets into a command's Rubies, and that the way in harms none of them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::users::{NOBODY, can, can_run_as_nobody};
use crate::harness::{HEAPREEL, Ran, Ruby, Scratch, has, newest_ruby, on_each_ruby, on_one_ruby};

/// Records `command` with a temporary folder and a cache of its own, `tmp` and `cache`, unless `variables` has others.
#[track_caller]
fn record(scratch: &Scratch, variables: &[(&str, &str)], command: &[&str]) -> Ran {
    let mut record = scratch.command(HEAPREEL, &["record", "-o", "out", "--force", "--no-frames", "--"]);
    for (variable, folder) in [("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache")].iter().chain(variables) {
        fs::create_dir_all(scratch.path(folder)).unwrap();
        record.env(variable, scratch.path(folder));
    }
    Ran::of(record.args(command)).ok()
}

#[track_caller]
fn shell(scratch: &Scratch, ruby: &Ruby, script: &str) -> Ran {
    record(scratch, &[], &["sh", "-c", script, &ruby.path])
}

/// What was said before heapreel's summary.
fn complaints(ran: &Ran) -> Vec<&str> {
    let is_summary =
        |line: &str| ["recorded", "nothing was"].iter().any(|word| line.starts_with(&format!("heapreel: {word}")));
    ran.stderr.lines().take_while(|line| !is_summary(line)).collect()
}

#[track_caller]
fn assert_recorded(scratch: &Scratch, ran: &Ran, stdout: &str, reels: usize) {
    assert_eq!((ran.stdout.as_str(), complaints(ran)), (stdout, vec![]));
    let found = scratch.reels();
    assert!(found.len() == reels && found.iter().all(|reel| reel["complete"] == true), "{found:#?}");
}

#[test]
fn a_child_is_recorded_after_either_copy_is_deleted_and_runs_on_after_both() {
    on_each_ruby(|ruby, scratch| {
        for folder in ["cache", "tmp"] {
            let ran = shell(scratch, ruby, &format!("rm -r {folder} && $0 -w -rheapreel -e 'p Heapreel.mark(1)'"));
            assert_recorded(scratch, &ran, "true\n", 1);
        }
        let ran = shell(scratch, ruby, "rm -r cache tmp && $0 -w -e 'p 1' && $0 -w --disable-gems -e 'p 2'");
        assert_eq!((ran.stdout.as_str(), complaints(&ran)), ("1\n2\n", vec![]));

        let ran = shell(scratch, ruby, "rm tmp/*/*/heapreel/heapreel_recorder.* && $0 -e 'p 1'");
        assert!(ran.stdout == "1\n" && matches!(complaints(&ran)[..], [line] if line.contains("runs on")), "{ran:?}");
    });
}

#[test]
fn the_library_loads_after_the_recorders_folder_is_deleted() {
    on_each_ruby(|ruby, scratch| {
        let rest = "require 'rack/gc_tracer'; require 'profiler/gc'; GC::Tracer.start_logging('log') { GC.start }
            p Heapreel.mark('here'), GC.enable_profiling";
        for first in ["", "require 'heapreel'", "require 'gc_tracer'"] {
            let ran = record(scratch, &[], &[&ruby.path, "-w", "-e", first, "-e", "system 'rm -r tmp'", "-e", rest]);
            assert_recorded(scratch, &ran, "true\ntrue\n", 1);
        }
    });
}

#[test]
fn a_command_may_set_or_clear_rubylib_whatever_the_folders_are_called() {
    on_each_ruby(|ruby, scratch| {
        for name in ["a home", "é"] {
            let script = "RUBYLIB=lib $0 -e 'require %(heapreel); p 1' && env -u RUBYLIB LC_ALL=C $0 -e 'p 2'";
            let ran = record(scratch, &[("XDG_CACHE_HOME", name), ("TMPDIR", name)], &["sh", "-c", script, &ruby.path]);
            assert_recorded(scratch, &ran, "1\n2\n", 2);
        }
    });
}

#[test]
fn a_child_of_another_user_that_can_read_no_copy_runs_on() {
    on_each_ruby(|ruby, scratch| {
        if !can_run_as_nobody(scratch, ruby) {
            return;
        }
        let command = [&NOBODY[..], &[&ruby.path, "-e", "p File.readable?('out/reels')"]].concat();
        for (mode, summary) in [(0o755, "heapreel: recorded"), (0o700, "heapreel: nothing was")] {
            scratch.set_mode("", mode);
            let ran = record(scratch, &[], &command);
            assert!(ran.stdout == "false\n" && ran.stderr.starts_with(summary), "{ran:?}");
        }
    });
}

#[test]
fn another_place_is_found_if_the_usual_ones_are_noexec() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    if !can(&scratch, "a mount namespace", &["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."]) {
        return;
    }
    // The binary and the Ruby may be in /tmp themselves, so only heapreel's folders there are hidden.
    let noexec = |folders: &str, command: &str| {
        let script = format!(
            "for it in cache /tmp/heapreel-0 /var/tmp/heapreel-0 {folders}; do mkdir -p $it && mount -t tmpfs -o noexec,mode=711 none $it; done
            unset TMPDIR XDG_RUNTIME_DIR; XDG_CACHE_HOME=$PWD/cache bin/heapreel {command}"
        );
        scratch.run("unshare", &["-rm", "sh", "-c", &script, &ruby.path])
    };
    fs::create_dir(scratch.path("bin")).and_then(|()| fs::copy(HEAPREEL, scratch.path("bin/heapreel"))).unwrap();
    assert_recorded(&scratch, &noexec("/dev/shm /var/cache", "record -o out --no-frames -- $0 -e 'p 1'"), "1\n", 1);
    let ran = noexec("/dev/shm /var/cache bin/heapreel-0", "doctor -- $0");
    assert!(ran.stderr.contains("noexec; set XDG_CACHE_HOME") && !ran.stdout.contains("release build"), "{ran:?}");
}

#[test]
fn noexec_and_hidden_folders_harm_no_child() {
    on_one_ruby(|ruby, scratch| {
        if !can(scratch, "a mount namespace", &["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."]) {
            return;
        }
        let hidden = "mount -t tmpfs none tmp && mount -t tmpfs none cache && $0 -e 'p 1'";
        let ran = record(scratch, &[], &["unshare", "-rm", "sh", "-c", hidden, &ruby.path]);
        assert_eq!((ran.stdout.as_str(), complaints(&ran)), ("1\n", vec![]));

        let noexec = "mount -t tmpfs -o noexec none cache && XDG_CACHE_HOME=$PWD/cache TMPDIR=$PWD/tmp \
            $1 record -o out --force --no-frames -- sh -c 'env | grep -c ^RUBY.*=.*/cache/; $0 -e 1' $0";
        assert_recorded(scratch, &scratch.run("unshare", &["-rm", "sh", "-c", noexec, &ruby.path, HEAPREEL]), "0\n", 1);
    });
}

#[test]
fn no_folder_that_others_can_write_is_on_the_load_path() {
    let scratch = Scratch::new();
    let open = |folder: &str| {
        fs::create_dir_all(scratch.path(folder)).unwrap();
        fs::set_permissions(scratch.path(folder), Permissions::from_mode(0o777)).unwrap();
    };
    let used = || {
        let paths = record(&scratch, &[], &["printenv", "RUBYOPT", "RUBYLIB"]).stdout;
        ["tmp", "cache"].map(|folder| paths.contains(scratch.path(folder).to_str().unwrap()))
    };
    assert_eq!(used(), [true, true]);
    let own = format!("tmp/{}", scratch.list("tmp")[0]);
    assert_eq!(scratch.path(&own).metadata().unwrap().permissions().mode() & 0o777, 0o711);

    // A folder that is made again has another name, so that knowing the old one is of no use.
    let names = scratch.list(&own);
    fs::remove_dir_all(scratch.path(&own)).unwrap();
    assert_eq!(used(), [true, true]);
    assert_ne!(scratch.list(&own), names);

    open(&own);
    assert_eq!(used(), [false, true]);
    fs::remove_dir_all(scratch.path(&own)).unwrap();
    open("tmp");
    open("cache/heapreel");
    assert_eq!(used(), [false, false]);
}

#[test]
fn bundlers_children_and_a_nested_recording_are_recorded() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("Gemfile", "");
        let child = "system(RbConfig.ruby, '-e', 'require %(heapreel); p Heapreel.mark(1)')";
        let program = format!("{child}; Bundler.with_unbundled_env {{ {child} }}; p defined?(RbConfig::SIZEOF)");
        let bundle = [&ruby.path, "-e", "load Gem.bin_path('bundler', 'bundle')", "--", "exec"];
        let ran = record(scratch, &[], &[&bundle[..], &[&ruby.path, "-e", &program]].concat());
        assert_eq!((ran.stdout.as_str(), complaints(&ran)), ("true\ntrue\nnil\n", vec![]));

        let program = "p Heapreel::Recorder.name, defined?(RbConfig::SIZEOF)";
        let inner = [HEAPREEL, "record", "-o", "inner", "--no-frames", "--", &ruby.path, "-w", "-e", program];
        assert_eq!(record(scratch, &[], &inner).stdout, "\"Heapreel::Recorder\"\nnil\n");
        assert_eq!((scratch.list("inner/reels").len(), scratch.list("out/reels").len()), (1, 0));
    });
}

#[test]
fn the_standard_file_that_rubyopt_names_is_still_the_programs() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("early.rb", "require 'rbconfig/sizeof'; p RbConfig::SIZEOF['int32_t']");
        let script = r#"$0 -w -r./early -e '' && $0 -w -rrbconfig/sizeof -e 'p RbConfig::SIZEOF["int32_t"]' &&
            $0 -w $($0 -e 'puts $:.map { "-I#{_1}" }') -e 'p defined?(RbConfig::SIZEOF); load "early.rb"'"#;
        assert_recorded(scratch, &shell(scratch, ruby, script), "4\n4\nnil\n4\n", 4);
    });
}

#[test]
fn a_line_that_cannot_be_written_is_left_out() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    scratch.write("old.rb", "Object.send(:remove_const, :RUBY_VERSION); RUBY_VERSION = '3.0.0'");
    scratch.write("unread.rb", "$stderr = IO.pipe.tap { |reader, _| reader.close }.last");
    let script = "$0 -r./old -r./unread -e 'p 1' && ulimit -f 0 && $0 -r./old -e 'p 2' 2>log";
    assert_eq!(shell(&scratch, &ruby, script).stdout, "1\n2\n");
}

const ENTRY_POINTS: &str =
    "heapreel gc_tracer gc_tracer/version rack/gc_tracer profiler/gc profiler/memory profiler/allocations";

/// Gives the program files of its own under `folder`, by the names of all of heapreel's.
fn write_own_files(scratch: &Scratch, folder: &str) -> String {
    let features = format!("{ENTRY_POINTS} profiler/base profiler/cruby gc/tracer heapreel/boot heapreel/library");
    for feature in features.split(' ') {
        let content = format!(
            "puts '{feature}'; module Own; {} = 1; end unless defined?(Again)",
            feature.replace('/', "__").to_uppercase()
        );
        scratch.write(&format!("{folder}/{feature}.rb"), content);
    }
    format!("features = %w[{features}]")
}

#[test]
fn the_programs_own_files_win() {
    on_each_ruby(|ruby, scratch| {
        let features = write_own_files(scratch, "gems/gems/own-1/lib");
        let specification = "Gem::Specification.new('own', '1') { |gem| gem.summary = 'Own'; gem.authors = ['Own'] }";
        scratch.write("gems/specifications/own-1.gemspec", specification);
        scratch.write("Gemfile", "gem 'own'");
        let (lib, require) = ("gems/gems/own-1/lib", "features.each { |name| p require(name), require(name) }");
        let load = "Again = true; features.each { |name| 2.times { p load(name + '.rb') } }";
        let autoload = "module Own; end; features.each { |name| Own.autoload(name.sub('/', '__').upcase, name) }
            p(features.map { |name| Own.const_get(name.sub('/', '__').upcase) })";
        let (late, beside) = (format!("$: << '{lib}'"), format!("Dir.chdir('{lib}')"));
        for (variable, before, way) in [
            ("A=1", format!("$:.unshift('{lib}')"), require),
            (&format!("RUBYLIB={lib}"), String::new(), require),
            ("A=1", late.clone(), require),
            ("A=1", late.clone(), autoload),
            ("A=1", late.clone(), load),
            ("A=1", beside, load),
            ("GEM_HOME=gems", String::new(), "p require('profiler/memory'), Gem.loaded_specs.key?('own')"),
            ("GEM_HOME=gems", "require 'bundler/setup'".into(), require),
        ] {
            let command = [variable, &ruby.path, "-w", "-e", &features, "-e", &before, "-e", way];
            let plain = scratch.run("env", &command).ok().stdout;
            assert!(plain.contains("profiler/memory\n"), "{plain}");
            assert_recorded(scratch, &record(scratch, &[], &[&["env"], &command[..]].concat()), &plain, 1);
        }
        // The command line's -r comes before heapreel has put its folders last.
        let ran =
            shell(scratch, ruby, &format!("RUBYLIB=$RUBYLIB:{lib} $0 -rgc_tracer -e '' && $0 -I{lib} -rgc_tracer -e1"));
        assert_recorded(scratch, &ran, "gc_tracer\ngc_tracer\n", 2);

        scratch.write("lib/gc_tracer.rb", "Wrapped = 1");
        let program = "$: << 'lib'; load 'gc_tracer.rb', mod = Module.new; p mod.constants, defined?(Wrapped)";
        assert_recorded(scratch, &record(scratch, &[], &[&ruby.path, "-e", program]), "[:Wrapped]\nnil\n", 1);
    });
}

#[test]
fn only_the_entry_points_can_be_required() {
    let program = r#"
        library = File.dirname(Heapreel.const_source_location(:Recorder).first, 2)
        names = Dir["**/*.{rb,so}", base: library].map { |name| name.sub(/\.\w+\z/, "") }
        tails = names.flat_map { |name| name.split("/").then { |parts| parts.each_index.map { parts[_1..].join("/") } } }
        puts tails.uniq.select { |name| $LOAD_PATH.resolve_feature_path(name)&.last&.start_with?(library) }.sort"#;
    on_each_ruby(|ruby, scratch| {
        let mut features: Vec<_> = ENTRY_POINTS.split(' ').collect();
        features.sort();
        assert_eq!(record(scratch, &[], &[&ruby.path, "-e", program]).stdout.lines().collect::<Vec<_>>(), features);

        let defined = "Heapreel::VERSION GC::Tracer::VERSION GC::Tracer::VERSION Rack::GCTracerMiddleware \
            GC.enable_profiling MemoryProfiler.enable_profiling AllocationProfiler.enable_profiling";
        for (feature, name) in ENTRY_POINTS.split(' ').zip(defined.split(' ')) {
            let ran = record(scratch, &[], &[&ruby.path, "-w", "-r", feature, "-e", &format!("p !!{name}")]);
            assert_recorded(scratch, &ran, "true\n", 1);
        }
    });
}

#[test]
fn jruby_says_one_line_gets_its_own_files_and_needs_no_copy() {
    if !has("jruby") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("lib/profiler/memory.rb", "puts :own");
    let script =
        "jruby --dev -rprofiler/gc -e '$: << %(lib); require %(profiler/memory); load %(profiler/memory.rb), true
        p GC.enable_profiling' && rm -r tmp cache && jruby --dev -e 'p 1'";
    let ran = record(&scratch, &[], &["sh", "-c", script]);
    assert_eq!(ran.stdout, "own\nown\ntrue\n1\n");
    assert!(matches!(complaints(&ran)[..], [line] if line.contains("this is jruby")), "{ran:?}");
}
