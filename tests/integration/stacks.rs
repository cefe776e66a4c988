//! Whole stacks: cumulative shares, the application's lines, entry points, gems, and the exports that use them.

use serde_json::Value;

use crate::harness::{PROJECT, Ruby, Scratch, newest_ruby, on_each_ruby, skip, system_ruby_with};

/// Two methods call one allocating line from 50 frames above it, in turn, so no short stack tells them apart.
/// Only what `rare` gets is kept.
const DEEP: &str = "Foo = Class.new
def make = Foo.new
def descend(depth, count) = depth.zero? ? Array.new(count) { make } : descend(depth - 1, count)
def often = descend(50, 70)
def rare = $kept << descend(50, 30)
$kept = []
ROUNDS.times do
  often
  rare
end
";

fn deep(rounds: u32) -> String {
    DEEP.replace("ROUNDS", &rounds.to_string())
}

fn report(scratch: &Scratch, flags: &[&str]) -> Value {
    scratch.heapreel(&[&["report", "out", "--json"], flags].concat()).ok().json()
}

#[track_caller]
fn row<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row[key] == value);
    found.unwrap_or_else(|| panic!("no {value} in {rows:#}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The standard error is about 0.6 points.
#[track_caller]
fn assert_share(found: f64, truth: f64) {
    assert!((found - truth).abs() < 0.03, "{found} is not {truth}");
}

#[track_caller]
fn assert_deep_shares(report: &Value) {
    assert_eq!(report["cumulative_estimated"], true);
    // Both have an Array for each call too.
    assert_share(number(&row(&report["lines"], "method", "Object#often")["cumulative_share"]), 71.0 / 102.0);
    assert_share(number(&row(&report["lines"], "method", "Object#rare")["cumulative_share"]), 31.0 / 102.0);
}

#[test]
fn a_method_far_above_the_allocating_line_has_its_share() {
    on_each_ruby(|ruby, scratch| {
        let has_yjit = ruby.can_run(&["--yjit", "-e", "exit RubyVM::YJIT.enabled?"]);
        scratch.write("app.rb", deep(1000));
        for jit in [&[][..], &["--yjit"]].into_iter().take(1 + usize::from(has_yjit)) {
            let record = ["record", "-o", "out", "--force", "--no-frames", "--sites", "--", &ruby.path];
            scratch.heapreel(&[&record, jit, &["app.rb"]].concat()).ok();
            let report = report(scratch, &[]);
            assert_deep_shares(&report);
            assert_eq!(row(&report["sites"], "class", "Foo")["allocated"], 100_000);
        }
    });
}

#[test]
fn it_has_its_share_in_a_sample_of_the_sites_too() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--sites=10"], &deep(5000));
    assert_deep_shares(&report(&scratch, &[]));
    assert!(scratch.heapreel(&["report", "out"]).ok().stdout.contains("`cumulative` is an estimate"));
}

#[test]
fn late_callers_of_rare_stacks_have_their_share_in_the_run_and_in_a_part_of_it() {
    // Each of 2,000 lines allocates 50 objects for `early`, and then 50 for `late`.
    const PHASES: &str = r#"Foo = Class.new
        eval("def make\n#{"Foo.new\n" * 2_000}end", nil, "lines.rb")
        def descend(depth) = depth.zero? ? 50.times { make } : descend(depth - 1)
        def early = descend(9)
        def late = descend(9)
        def collect = GC.start || puts(GC.count)
        GC.disable
        early
        collect if ARGV[0]
        late"#;
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let late = |report: Value| number(&row(&report["lines"], "method", "Object#late")["cumulative"]);
    scratch.record(&ruby, &["--sites"], PHASES);
    let share = late(report(&scratch, &[])) / 200_000.0;
    assert!((0.44..0.56).contains(&share), "{share}");
    let ran = scratch.record(&ruby, &["--sites", "--force"], &PHASES.replace("ARGV[0]", "true"));
    assert_share(late(report(&scratch, &["--gc", &format!("{}..", ran.stdout.trim())])) / 100_000.0, 1.0);
}

#[test]
fn stacks_survive_new_segments_compaction_and_any_depth() {
    let scratch = Scratch::new();
    let more = "def bottom = Object.new
        def sink(depth) = depth.zero? ? bottom : sink(depth - 1)
        sink(3000)
        GC.verify_compaction_references(toward: :empty)";
    scratch.write("app.rb", deep(600).replace("  rare\n", "  rare\n  GC.start if rand(100).zero?\n") + more);
    let record = ["record", "-o", "out", "--no-frames", "--sites", "--final-gc", "--", &newest_ruby().path, "app.rb"];
    scratch.run("env", &[&["HEAPREEL_SEGMENT_BYTES=0", crate::harness::HEAPREEL], &record[..]].concat()).ok();
    assert_deep_shares(&report(&scratch, &[]));
    let live = folded(&scratch, &["--stacks", "whole", "--live"]);
    assert_eq!(sum(&live, &["Object#rare", ";Foo"]), 18_000);
    let deepest = folded(&scratch, &["--stacks", "whole"]).lines().map(|line| line.split(';').count()).max();
    assert!((1000..=1025).contains(&deepest.unwrap()), "{deepest:?}");
}

fn folded(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.heapreel(&[&["export", "out", "--to", "folded", "-o", "-"], flags].concat()).ok().stdout
}

/// Of the folded stacks that have all of `parts`.
fn sum(folded: &str, parts: &[&str]) -> u64 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let fitting = lines.filter(|(stack, _)| parts.iter().all(|part| stack.contains(part)));
    fitting.map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}

#[test]
fn whole_folded_stacks_keep_the_exact_totals() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--sites", "--final-gc"], &deep(1000));
    for flags in [&[][..], &["--live"], &["--bytes"], &["--live", "--bytes"]] {
        let (short, whole) = (folded(&scratch, flags), folded(&scratch, &[flags, &["--stacks", "whole"]].concat()));
        assert!(short.lines().map(|line| line.rsplit_once(' ').unwrap().0).is_sorted());
        for parts in [&[][..], &["Object#make;Foo"], &[";Array"]] {
            assert_eq!(sum(&short, parts), sum(&whole, parts), "{flags:?} {parts:?}");
        }
    }
    assert_eq!(sum(&folded(&scratch, &["--bytes"]), &[";Foo"]), 100_000 * 40);
    assert_eq!(sum(&folded(&scratch, &[]), &["Object#often", ";Foo"]), 0);
    assert_share(sum(&folded(&scratch, &["--stacks", "whole"]), &["Object#often", ";Foo"]) as f64 / 1e5, 0.7);
    assert_eq!(sum(&folded(&scratch, &["--stacks", "whole", "--live"]), &["Object#rare", ";Foo"]), 30_000);

    let export = |flags: &[&str]| scratch.heapreel(&[&["export", "out", "-o", "-", "--to"], flags].concat());
    assert!(export(&["folded", "--stacks", "whole"]).ok().stderr.contains("estimate"));
    assert!(export(&["callgrind", "--stacks", "whole"]).ok().stdout.contains("estimate"));
    export(&["tsv", "--stacks", "whole"]).refused(2, &["--stacks"]);
    export(&["callgrind", "--bytes"]).refused(2, &["--bytes"]);
    scratch.record(&newest_ruby(), &["--force"], "");
    export(&["folded", "--stacks", "whole"]).refused(1, &["--sites"]);
}

/// The Go that `make test` fetches.
fn go() -> Option<String> {
    let named = std::env::var("HEAPREEL_GO").ok().filter(|path| !path.is_empty());
    let found = named.or(Some(format!("{PROJECT}/.go/bin/go")).filter(|path| std::path::Path::new(path).exists()));
    if found.is_none() {
        skip("Go, which `make test` fetches if micromamba is on the PATH");
    }
    found
}

/// The flat and the cumulative value of each function, as `go tool pprof` reads them from the file `heap.pprof`.
fn pprof(go: &str, scratch: &Scratch, sample_type: &str, flags: &[&str]) -> impl Fn(&str) -> [f64; 2] + use<> {
    let (index, unit) = (format!("-sample_index={sample_type}"), ["-unit=B"]);
    let unit = if sample_type.ends_with("space") { &unit[..] } else { &[] };
    let top = ["tool", "pprof", "-top", "-nodefraction=0", &index];
    let ran = scratch.run(go, &[&top, unit, flags, &["heap.pprof"]].concat()).ok();
    assert_eq!(ran.stderr, "");
    move |function| {
        let line = ran.stdout.lines().find(|line| line.ends_with(&format!("  {function}")));
        let cells: Vec<&str> = line.unwrap_or_else(|| panic!("no {function} in {ran:?}")).split_whitespace().collect();
        [cells[0], cells[3]].map(|cell| cell.trim_end_matches('B').parse().unwrap())
    }
}

#[test]
fn pprof_reads_the_four_sample_types() {
    let (Some(go), scratch) = (go(), Scratch::new()) else { return };
    scratch.record(&newest_ruby(), &["--sites", "--final-gc"], &deep(1000));
    scratch.heapreel(&["export", "out", "--to", "pprof", "-o", "heap.pprof"]).ok();
    for (sample_type, all, rare) in [
        ("alloc_objects", 1e5, 0.3),
        ("alloc_space", 4e6, 0.3),
        ("inuse_objects", 3e4, 1.0),
        ("inuse_space", 12e5, 1.0),
    ] {
        let values = pprof(&go, &scratch, sample_type, &["-tagfocus=class=^Foo$"]);
        assert_eq!(values("Object#make"), [all, all], "{sample_type}");
        assert_eq!(values("app.rb <main>"), [0.0, all], "{sample_type}");
        assert_share(values("Object#rare")[1] / all, rare);
    }
}

#[test]
fn exports_have_the_sampled_blocks() {
    const BYTES: f64 = (32 << 20) as f64;
    let scratch = Scratch::new();
    let program = "def keep = 'k' * 65_535\ndef drop = 'd' * 65_535\n$kept = Array.new(512) { drop && keep }";
    scratch.record(&newest_ruby(), &["--malloc=4096", "--final-gc"], program);
    let near = |found: f64, truth: f64| assert!((found - truth).abs() < 0.05 * BYTES, "{found} is not {truth}");
    let (allocated, live) = (folded(&scratch, &["--bytes"]), folded(&scratch, &["--bytes", "--live"]));
    for (stacks, method, truth) in [(&allocated, "#drop", BYTES), (&live, "#drop", 0.0), (&live, "#keep", BYTES)] {
        near(sum(stacks, &["<main>", method, ";(malloc)"]) as f64, truth);
    }
    assert!(sum(&live, &["(no site);String"]) >= 512 * 40 && !folded(&scratch, &[]).contains("malloc"));

    let Some(go) = go() else { return };
    scratch.heapreel(&["export", "out", "--to", "pprof", "-o", "heap.pprof"]).ok();
    let blocks = |sample_type| pprof(&go, &scratch, sample_type, &["-tagfocus=memory=malloc"]);
    let [flat, cumulative] = blocks("inuse_space")("Object#keep");
    assert_eq!(flat, 0.0, "the native frame is the leaf");
    near(cumulative, BYTES);
    near(blocks("alloc_objects")("Object#drop")[1] * 65_536.0, BYTES);
}

#[test]
fn a_site_in_a_gem_names_the_application_line_behind_it() {
    let scratch = Scratch::new();
    let library = "Part = Class.new
        module Deep
          def self.build(depth) = depth.zero? ? Part.new : build(depth - 1)
        end";
    scratch.write("gems/deep-thing-1.2.0/lib/deep.rb", library);
    let program = "require_relative 'gems/deep-thing-1.2.0/lib/deep'
        def plugin = Deep.build(30)
        def other = Deep.build(30)
        $kept = Array.new(2_000) { 3.times { plugin }; other }";
    scratch.record(&newest_ruby(), &["--sites", "--final-gc"], program);
    let report = report(&scratch, &[]);
    let site = row(&report["sites"], "class", "Part");
    assert_eq!(site["app"], serde_json::json!({ "file": "app.rb", "line": 2, "method": "Object#plugin" }));
    assert_eq!(site["entry_point"], Value::Null);
    let gem = row(&report["gems"], "name", "deep-thing");
    assert!((8000.0..8100.0).contains(&number(&gem["allocated"])), "{gem}");
    assert!((2000.0..2100.0).contains(&number(&gem["live"])), "{gem}");
    assert_share(number(&row(&report["app_lines"], "method", "Object#plugin")["allocated"]) / 8000.0, 0.75);
    let text = scratch.heapreel(&["report", "out"]).ok().stdout;
    assert!(text.contains("  deep-thing\n") && text.contains("  app.rb:2 in Object#plugin\n"), "{text}");
}

/// Records a program whose entry points each allocate objects of a class of their own.
#[track_caller]
fn assert_entry_points(ruby: &Ruby, program: &str, expected: &[(&str, &str)]) {
    let scratch = Scratch::new();
    scratch.record(ruby, &["--sites"], program);
    let report = report(&scratch, &[]);
    for (class, name) in expected {
        assert_eq!(row(&report["sites"], "class", class)["entry_point"], *name, "{:#}", report["entry_points"]);
        assert!(number(&row(&report["entry_points"], "name", name)["allocated"]) >= 500.0);
    }
    assert!(scratch.heapreel(&["report", "out"]).ok().stdout.contains("Entry points"));
}

#[test]
fn real_frameworks_show_their_entry_points() {
    const PROGRAM: &str = r#"%w[logger rake rack action_controller active_job].each { require _1 }
        A, B, C, D = Array.new(4) { Class.new }
        def build(type, depth = 9) = depth.zero? ? Array.new(5000) { type.new } : build(type, depth - 1)
        Rake::Task.define_task(:import) { build(A) }
        class ImportJob < ActiveJob::Base
          def perform = build(B)
        end
        class ShopController < ActionController::Base
          around_action { |_, action| action.call }
          def show = build(C) && head(:ok)
        end
        class Hello
          def call(_) = build(D) && [200, {}, []]
        end
        ActiveJob::Base.logger = Logger.new(nil)
        Rake::Task.define_task(work: :import) { ImportJob.perform_now }.invoke
        [ShopController.action(:show), Hello.new].each { Rack::MockRequest.new(_1).get("/") }"#;
    let Some(ruby) = system_ruby_with(&["rake", "rack", "actionpack", "activejob"]) else { return };
    let expected =
        [("A", "rake app.rb:4"), ("B", "ImportJob#perform"), ("C", "ShopController#show"), ("D", "Hello#call")];
    assert_entry_points(&ruby, PROGRAM, &expected);
}

#[test]
fn a_class_without_a_sample_gets_no_entry_point_of_another_class() {
    const PROGRAM: &str = r#"Common = Class.new
        def build(type, n, depth = 9) = depth.zero? ? Array.new(n) { type.new } : build(type, n, depth - 1)
        class BusyJob
          def perform = build(Common, 100_000)
        end
        class QuietJob
          def perform = 20.times { build(Object.const_set("Rare#{_1}", Class.new), 1) }
        end
        [BusyJob, QuietJob].each { _1.new.perform }"#;
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--sites"], PROGRAM);
    let report = report(&scratch, &[]);
    let entry_point = |class: &str| row(&report["sites"], "class", class)["entry_point"].as_str();
    assert_eq!(entry_point("Common"), Some("BusyJob#perform"));
    // Each is sampled with a chance of about one in 35.
    let rare: Vec<_> = (0..20).map(|index| entry_point(&format!("Rare{index}"))).collect();
    assert!(rare.contains(&None) && rare.iter().flatten().all(|&name| name == "QuietJob#perform"), "{rare:?}");
}

#[test]
fn a_range_of_cycles_is_judged_alone() {
    const PHASES: &str = r#"Leaked, Passing = Array.new(2) { Struct.new(:n) }
        $kept = []
        def churn = 10_000.times { Passing.new(_1) }
        def leak = 500.times { $kept << Leaked.new(_1) }
        GC.disable
        GC.start
        cycles = [GC.count]
        20.times { leak; churn; GC.start }
        cycles << GC.count
        Heapreel.mark("calm")
        20.times { churn; GC.start }
        puts cycles << GC.count"#;
    let scratch = Scratch::new();
    let ran = scratch.record(&newest_ruby(), &["--sites", "--holders"], &format!("require 'heapreel'; {PHASES}"));
    let cycles: Vec<u64> = ran.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let between = |from: usize| report(&scratch, &["--gc", &format!("{}..{}", cycles[from], cycles[from + 1])]);
    let (early, late) = (between(0), between(1));

    assert_eq!((&early["leaks"][0]["class"], &early["leaks"][0]["holder"]), (&"Leaked".into(), &Value::Null));
    assert_eq!((&late["leaks"], &late["leaks_unjudged"]), (&Value::Array(Vec::new()), &Value::Null));
    for (part, first, leaked) in [(&early, cycles[0], 10_000), (&late, cycles[1], 0)] {
        assert_eq!(part["coverage"]["range"], serde_json::json!([first, first + 20]));
        assert_eq!((&part["coverage"]["complete"], &part["coverage"]["exact"]), (&true.into(), &true.into()));
        assert_eq!((&part["gc"]["count"], &part["live_as_of"]), (&21.into(), &(first + 20).into()));
        assert_eq!(part["allocated"], part["allocated_by_vm"]);
        assert_eq!(row(&part["classes"], "name", "Passing")["allocated"], 200_000);
        let site = row(&part["sites"], "class", "Leaked");
        assert_eq!((&site["allocated"], &site["live"]), (&leaked.into(), &10_000.into()));
        let samples = part["memory"]["samples"].as_array().unwrap();
        assert_eq!([&samples[0]["cycle"], &samples[samples.len() - 1]["cycle"]], [first, first + 20]);
    }

    let text = scratch.heapreel(&["report", "out", "--gc", "calm.."]).ok().stdout;
    assert!(text.contains(&format!("about cycles {} to", cycles[1] + 1)) && text.contains("No leak"), "{text}");
    scratch.heapreel(&["report", "out", "--gc", "9000..9100"]).refused(1, &["--gc 9000..9100", "cycles run from"]);
    scratch.heapreel(&["report", "out", "--gc", "storm"]).refused(1, &["storm", "calm"]);
}
