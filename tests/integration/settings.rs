//! The same settings from the command line, the control file and the Ruby API, and what they leave behind.

use serde_json::{Value, json};

use crate::harness::{Scratch, newest_ruby, on_each_ruby, rubies_that};

/// Lets a recorded program run `heapreel start` or `stop` on itself, and waits until that has taken effect.
const ASK: &str = "def ask(*words)
      asking = spawn(ENV['HEAPREEL_COMMAND'], *words, 'out', err: File::NULL)
      GC.start(full_mark: false) && sleep(0.01) until Process.wait(asking, Process::WNOHANG)
      GC.start
      (Thread.list - [Thread.current]).each(&:join)
    end\n";

fn probe_count(scratch: &Scratch, folder: &str, probe: &str) -> Value {
    let report = scratch.heapreel(&["report", folder, "--json"]).ok().json();
    report["probes"]["counts"].as_array().unwrap().iter().find(|row| row["probe"] == probe).unwrap()["count"].clone()
}

#[test]
fn a_start_adds_settings_for_its_own_reel() {
    on_each_ruby(|ruby, scratch| {
        let program = "ask 'start', '--sites=10', '--holders', '--probes', 'raise'; ask 'stop'; ask 'start'";
        scratch.record(ruby, &["--paused", "--sites=100"], &format!("{ASK}{program}"));
        let told = |reel: &Value| json!([reel["site_rate"], reel["graph"], reel["probes"], reel["complete"]]);
        let reels: Vec<_> = scratch.reels().iter().map(told).collect();
        assert_eq!(reels, [json!([10, true, true, true]), json!([100, false, false, true])]);
    });
}

#[test]
fn what_a_later_release_writes_into_the_control_file_is_ignored() {
    let scratch = Scratch::new();
    let program = r#"
        post = ->(text) { File.binwrite("out/.heapreel/requests", text, mode: "a"); 2.times { GC.start } }
        post.("snapshot 0\nsnapshot #{$$}\n\xff\n#{"x" * 200_000}\n")
        post.("stop 0\nstart 0\tlater=1\tsites=7\n")"#;
    scratch.record(&newest_ruby(), &[], program);
    let reels = scratch.reels();
    assert_eq!(reels.iter().map(|reel| reel["site_rate"].as_u64()).collect::<Vec<_>>(), [None, Some(7)]);
    assert!(reels[0]["cycles"].as_u64() >= Some(3), "{reels:?}");
}

#[test]
fn the_splice_keeps_methods_equal_and_is_undone_with_its_probes() {
    // A C method's hash is that of its function.
    let program = r#"
        require "heapreel"
        module ZJIT; end
        methods = [Kernel.method(:require), Kernel.instance_method(:load), Module.instance_method(:class_eval)]
        hashes = -> { methods.map(&:hash) }
        equal = -> { Module.instance_method(:class_eval) == Module.instance_method(:module_eval) }
        before, was_equal = hashes.(), equal.()
        Heapreel.record("plain", frames: false, sites: true, probes: %i[gc raise]) { p hashes.() == before }
        Heapreel.record("inner", frames: false, probes: %i[require parse]) do
          p hashes.().zip(before).count { |now, old| now != old }, equal.() == was_equal
          require "shellwords"
        end
        p hashes.() == before"#;
    on_each_ruby(|ruby, scratch| {
        assert_eq!(scratch.record(ruby, &["--paused"], program).stdout, "true\n3\ntrue\ntrue\n");
        assert_eq!(probe_count(scratch, "inner", "require-entry"), 1);
    });
}

#[test]
fn probes_that_start_late_fire_in_code_that_a_jit_has_compiled() {
    let program = "def again = load('./empty.rb'); 200.times { again }; ask 'start'; 5.times { again }";
    for ruby in rubies_that("has YJIT", |ruby| ruby.can_run(&["--yjit", "-e", "exit RubyVM::YJIT.enabled?"])) {
        let scratch = Scratch::new();
        scratch.write("empty.rb", "");
        let flags = ["record", "-o", "out", "--no-frames", "--paused", "--probes", "require", "--"];
        scratch.heapreel(&[&flags[..], &[&ruby.path, "--yjit", "-e", &format!("{ASK}{program}")]].concat()).ok();
        assert_eq!(probe_count(&scratch, "out", "load-entry"), 5, "on {}", ruby.path);
    }
}

#[test]
fn what_a_file_allocates_as_it_is_parsed_belongs_to_a_line_that_exists() {
    on_each_ruby(|ruby, scratch| {
        scratch
            .write("short.rb", format!("def words = %w[{}]", (0..3000).map(|n| format!("w{n} ")).collect::<String>()));
        scratch.record(ruby, &["--sites"], &format!("{}load './short.rb'", "\n".repeat(76)));
        let site = &scratch.heapreel(&["report", "out", "--json"]).ok().json()["sites"][0];
        let place = (site["file"].as_str().unwrap(), site["line"].as_u64().unwrap());
        assert!(matches!(place, ("app.rb", 77) | ("./short.rb", ..=1)), "{site}");
    });
}
