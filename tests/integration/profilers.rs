//! The three profilers. The checks themselves are in `tests/programs/profilers/`.

use crate::harness::{PROJECT, Ran, Scratch, examples, has, newest_ruby, on_each_ruby, system_ruby_with};

fn script(name: &str) -> String {
    format!("{PROJECT}/tests/programs/profilers/{name}")
}

#[track_caller]
fn assert_passed(ran: Ran) {
    let ran = ran.all_checked();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

fn recorded(scratch: &Scratch, flags: &[&str], command: &[&str]) -> Ran {
    scratch.heapreel(&[&["record", "-o", "out", "--force", "--no-frames"], flags, &["--"], command].concat())
}

/// Runs Ruby with heapreel's library on its load path, as the gem would put it, and records nothing.
fn alone(scratch: &Scratch, command: &[&str]) -> Ran {
    recorded(scratch, &[], &[&["env", "-u", "HEAPREEL_DIR", "-u", "RUBYOPT"], command].concat())
}

#[test]
fn the_portable_checks_pass_on_cruby_alone_and_beside_a_recording() {
    on_each_ruby(|ruby, scratch| {
        let command = [&ruby.path, "-w", &script("portable.rb")];
        assert_passed(alone(scratch, &command));
        assert_passed(recorded(scratch, &["--sites", "--probes", "gc,require,raise"], &command));
        let reel = &scratch.reels()[0];
        assert_eq!((&reel["complete"], &reel["missed_cycles"]), (&true.into(), &0.into()));
    });
}

#[test]
fn the_portable_checks_pass_on_jruby() {
    if has("jruby") {
        let (scratch, portable) = (Scratch::new(), script("portable.rb"));
        assert_passed(alone(&scratch, &["jruby", "--dev", "--disable-gems", &portable]));
        assert_passed(alone(&scratch, &["jruby", "--dev", "--disable-gems", "--debug", &portable, "debug"]));
    }
}

#[test]
fn jrubys_estimates_are_near_the_truth() {
    if has("jruby") {
        let options = ["-J-XX:+UseG1GC", "-J-XX:G1HeapRegionSize=1m", "-J-Xms256m", "-J-XX:TieredStopAtLevel=1"];
        let program = script("jruby.rb");
        let command = [&["jruby", "--disable-gems", "-Xreify.classes=true"], &options[..], &[&program]].concat();
        assert_passed(alone(&Scratch::new(), &command));
    }
}

#[test]
#[ignore = "`make soak` runs it: JRuby starts slowly"]
fn a_cycle_of_any_of_the_jvms_collectors_is_one_collection() {
    let program = "GC.enable_profiling; 2.times { java.lang.System.gc }; result = GC.disable_profiling
        p result.collections.count(&:major), result.missed, result.collections.all? { |one| one.bytes_before > 0 }";
    for collector in ["Z", "Shenandoah", "Parallel", "Serial"].into_iter().filter(|_| has("jruby")) {
        let option = format!("-J-XX:+Use{collector}GC");
        let command = ["jruby", "--dev", "--disable-gems", &option, "-J-Xms512m", "-rprofiler/gc", "-e", program];
        assert_eq!(alone(&Scratch::new(), &command).ok().stdout, "2\n0\ntrue\n", "{collector}");
    }
}

#[test]
fn the_numbers_are_crubys_own_in_hard_cases_too() {
    on_each_ruby(|ruby, scratch| assert_passed(alone(scratch, &[&ruby.path, "--disable-gems", &script("cruby.rb")])));
}

#[test]
fn the_memory_profiler_gem_works_beside_them_whichever_is_loaded_first() {
    let (Some(ruby), scratch) = (system_ruby_with(&["memory_profiler"]), Scratch::new()) else { return };
    let program = "def fill = Array.new(100) { 'x' * 10_000 }
        MemoryProfiler.enable_profiling
        theirs = MemoryProfiler.report { fill }
        ours = MemoryProfiler.disable_profiling
        p theirs.allocated_objects_by_class.find { |row| row[:data] == 'Array' }[:count], ours.by_method['Object#fill'].round(-5)";
    for [first, second] in [["-rmemory_profiler", "-rprofiler/memory"], ["-rprofiler/memory", "-rmemory_profiler"]] {
        let ran = alone(&scratch, &[&ruby.path, "-w", first, second, "-e", program]).ok();
        assert_eq!(ran.stdout, "1\n1000000\n");
        assert!(!ran.stderr.contains("profiler/memory"), "{}", ran.stderr);
    }
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    for example in examples::examples("docs/reference/profilers.md", "ruby") {
        example.assert_prints(&Scratch::new().record(&newest_ruby(), &[], &example.code).stdout);
    }
}
