//! The leak verdict, on the shapes of `tests/programs/shapes.rb`.

use serde_json::Value;

use crate::harness::{HEAPREEL, Ran, Ruby, Scratch, newest_ruby, on_each_ruby, on_one_ruby};

const SHAPES: &str = include_str!("../programs/shapes.rb");

/// Records the shapes into `out`, with a major collection at the end, and gives the report.
fn report(ruby: &Ruby, scratch: &Scratch, flags: &[&str], shapes: &str) -> Value {
    println!("{shapes}");
    scratch.record(
        ruby,
        &[&["--force", "--final-gc"], flags].concat(),
        &format!("ARGV.replace(%w[{shapes}])\n{SHAPES}"),
    );
    json(scratch)
}

fn json(scratch: &Scratch) -> Value {
    scratch.heapreel(&["report", "out", "--json"]).ok().json()
}

/// Asserts that these classes leak, each by its number of objects give or take `slack` of it.
#[track_caller]
fn assert_leaks(report: &Value, expected: &[(&str, u64)], slack: f64) {
    let (leaks, verdict) = (report["leaks"].as_array().unwrap(), &report["verdict"]);
    assert_eq!((leaks.len(), &report["leaks_unjudged"]), (expected.len(), &Value::Null), "{verdict:#}");
    for &(class, objects) in expected {
        let found = leaks.iter().find(|leak| leak["class"] == class).map(|leak| leak["objects"].as_u64().unwrap());
        assert!(found.is_some_and(|found| found.abs_diff(objects) as f64 <= slack * objects as f64), "{verdict:#}");
    }
}

fn topics(report: &Value) -> Vec<&str> {
    report["verdict"].as_array().unwrap().iter().map(|sentence| sentence["about"].as_str().unwrap()).collect()
}

#[test]
fn a_leak_is_one_finding_with_what_it_holds() {
    on_each_ruby(|ruby, scratch| {
        // Loading code makes Strings too, and whether they hide the leak's turns on where the cycles fall.
        assert_leaks(&report(ruby, scratch, &[], "leak lru requires"), &[("Audit", 400)], 0.0);
        let report = report(ruby, scratch, &[], "leak lru");
        assert_leaks(&report, &[("Audit", 400)], 0.0);
        let mut with: Vec<_> = report["leaks"][0]["with"].as_array().unwrap().iter().map(|it| &it["class"]).collect();
        with.sort_by_key(|class| class.as_str());
        assert_eq!(with, ["Array", "String"]);
        assert!(report["verdict"][1]["text"].as_str().unwrap().contains("second): 400 Audit."));
        assert!(!report["verdict"].to_string().contains("Entry"));
    });
}

#[test]
fn leaks_of_a_class_of_their_own_are_counted_exactly() {
    on_one_ruby(|ruby, scratch| {
        for (shapes, expected) in [
            ("slow fifo", &[("Listener", 40)][..]),
            ("leak second", &[("Audit", 400), ("Listener", 1334)]),
            ("leak start_up minors", &[("Audit", 400)]),
            ("leak lru compact", &[("Audit", 400)]),
            ("bursts", &[("Audit", 500)]),
            ("late", &[("Audit", 239)]),
            ("by_chance majors", &[("Audit", 189)]),
            ("result", &[("Audit", 80_000)]),
        ] {
            assert_leaks(&report(ruby, scratch, &[], shapes), expected, 0.0);
        }
    });
}

#[test]
fn leaks_among_other_objects_of_their_class_are_found() {
    on_one_ruby(|ruby, scratch| {
        for (shapes, class, objects) in [
            ("strings lru", "String", 1000),
            ("strings batches majors", "String", 1000),
            ("hashes fifo", "Hash", 1000),
            ("procs", "Proc", 400),
            ("code", "(internal iseq)", 2000),
            ("some_entries fifo", "Entry", 400),
            ("backlog majors", "Audit", 2000),
        ] {
            assert_leaks(&report(ruby, scratch, &[], shapes), &[(class, objects)], 0.15);
        }
    });
}

#[test]
fn bounded_caches_are_no_leaks() {
    on_one_ruby(|ruby, scratch| {
        for shapes in [
            "fifo compact",
            "late_fifo",
            "lru",
            "skewed_lru",
            "text_keys",
            "rare_text_keys",
            "random_eviction",
            "memo",
            "fills_late majors",
        ] {
            assert_leaks(&report(ruby, scratch, &[], shapes), &[], 0.0);
        }
    });
}

#[test]
fn start_up_batches_and_old_garbage_are_no_leaks() {
    on_one_ruby(|ruby, scratch| {
        for shapes in ["start_up minors", "requires", "batches majors", "two_batches", "filtered", "dropped minors"] {
            assert_leaks(&report(ruby, scratch, &[], shapes), &[], 0.0);
        }
        let report = report(ruby, scratch, &[], "dropped majors");
        assert_leaks(&report, &[], 0.0);
        assert_eq!(report["released"][0]["class"], "Entry");
    });
}

#[test]
fn growth_outside_the_slots_is_named_as_such() {
    on_one_ruby(|ruby, scratch| {
        let growing = report(ruby, scratch, &[], "large_string");
        assert_eq!(topics(&growing)[..2], ["memory", "cause"]);
        assert_eq!(growing["leaks_unjudged"], "uncertain_growth");
        let growth = &growing["memory"]["growth"];
        assert!((70e6..100e6).contains(&growth["rest"].as_f64().unwrap()), "{growth}");
        assert_eq!(growth["rest_keeps_growing"], true);
        let garbage = report(ruby, scratch, &[], "large_garbage");
        assert_eq!(garbage["memory"]["growth"]["rest_keeps_growing"], false);
        assert_leaks(&garbage, &[], 0.0);
    });
}

#[test]
fn a_leak_of_strings_names_its_line_and_not_the_caches() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let line = SHAPES.lines().position(|line| line.starts_with("  strings:")).unwrap() + 2;
    for flag in ["--sites", "--sites=5"] {
        let report = report(&ruby, &scratch, &[flag], "strings fifo start_up majors");
        assert_leaks(&report, &[("String", 1000)], 0.15);
        assert_eq!(report["leaks"][0]["sites"][0]["line"], line);
        assert!(report["verdict"][1]["text"].as_str().unwrap().contains(&format!("app.rb:{line} ")));
    }
}

#[test]
fn without_a_late_major_collection_nothing_is_judged() {
    const LEAK: &str =
        "Foo = Class.new; kept = []; 12.times { 50.times { kept << Foo.new }; GC.start(full_mark: false) }";
    on_one_ruby(|ruby, scratch| {
        let early = format!("GC.start; {LEAK}");
        for (flags, program, why, remedy) in [
            (&[][..], "Array.new(100) { Object.new }", "no_major", "--final-gc"),
            (&[], &early, "early_major", "--final-gc"),
            (&["--final-gc"], "$kept = Array.new(100) { Object.new }", "too_few_cycles", "more work"),
        ] {
            scratch.record(ruby, &[flags, &["--force"]].concat(), program);
            let report = json(scratch);
            assert_eq!((&report["leaks_unjudged"], topics(&report)[1]), (&why.into(), "leaks_unjudged"));
            assert!(report["verdict"][1]["text"].as_str().unwrap().contains(remedy));
            let check = scratch.heapreel(&["check", "out", "--no-leaks"]);
            check.refused(1, &["--no-leaks"]);
            assert!(check.stdout.contains("cannot be judged"));
        }
        scratch.record(ruby, &["--force", "--final-gc"], &format!("require 'optparse'; {LEAK}"));
        assert_leaks(&json(scratch), &[("Foo", 600)], 0.0);
    });
}

/// Records in small segments, and gives their paths, oldest first.
fn record_in_segments(ruby: &Ruby, scratch: &Scratch, flags: &[&str], shapes: &str) -> Vec<std::path::PathBuf> {
    scratch.write("shapes.rb", SHAPES);
    let mut record = scratch.command(HEAPREEL, &["record", "-o", "out", "--force", "--no-frames", "--final-gc"]);
    record.args(flags).args(["--", &ruby.path, "shapes.rb"]).args(shapes.split(' '));
    Ran::of(record.env("HEAPREEL_SEGMENT_BYTES", "60000")).ok();
    let reel = format!("out/reels/{}", scratch.list("out/reels")[0]);
    scratch.list(&reel).iter().map(|segment| scratch.path(&reel).join(segment)).collect()
}

#[test]
fn a_finding_survives_deleted_segments_and_gaps() {
    on_one_ruby(|ruby, scratch| {
        for (shapes, leaks) in [("leak lru majors", true), ("lru majors", false)] {
            let segments = record_in_segments(ruby, scratch, &[], shapes);
            let count = segments.len();
            assert!(count >= 10, "{count} segments");
            let expect = |objects| if leaks { vec![("Audit", objects)] } else { Vec::new() };

            segments[..count / 4].iter().for_each(|segment| std::fs::remove_file(segment).unwrap());
            let report = json(scratch);
            assert_eq!(report["coverage"]["deleted_segments"], count / 4);
            assert_leaks(&report, &expect(300), 0.2);
            scratch.heapreel(&["check", "out", "--max-allocated", "99999999"]).refused(1, &["--max-allocated"]);

            for lost in [count * 3 / 5, count * 4 / 5] {
                std::fs::remove_file(&segments[lost]).unwrap();
                let report = json(scratch);
                assert_eq!(report["coverage"]["exact"], false);
                assert_leaks(&report, &expect(300), 0.3);
            }
            assert!(scratch.heapreel(&["report", "out"]).stdout.contains("lower bounds"));
            let check = scratch.heapreel(&["check", "out", "--max-allocated", "Entry=99999999"]);
            assert!(check.code == Some(1) && check.stdout.contains("gaps"), "{check:?}");
        }
    });
}

#[test]
fn a_finding_survives_cycles_that_the_vm_hides() {
    const TRACED: &str = "require 'objspace'
        require_relative 'shapes'
        trace = ->(i) { every(5, i + 100) { ObjectSpace.trace_object_allocations { 40_000.times { Object.new } } } }
        serve([*SHAPES.fetch_values(:leak, :fifo, :majors), trace])";
    on_each_ruby(|ruby, scratch| {
        scratch.write("shapes.rb", SHAPES);
        scratch.record(ruby, &["--final-gc"], TRACED);
        let report = json(scratch);
        println!("{}", report["coverage"]);
        assert_leaks(&report, &[("Audit", 400)], 0.25);
    });
}

#[test]
fn the_worker_that_leaks_stands_out() {
    const FORKS: &str = "require_relative 'shapes'
        workers = [%i[lru majors minors], %i[leak lru], %i[lru]].map { |names| fork { serve(SHAPES.fetch_values(*names)) } }
        Process.waitall
        print workers[1]";
    on_one_ruby(|ruby, scratch| {
        scratch.write("shapes.rb", SHAPES);
        let pid = scratch.record(ruby, &["--final-gc"], FORKS).stdout;
        let report = json(scratch);
        let processes = report["processes"].as_array().unwrap();
        let leaking: Vec<_> = processes.iter().filter(|process| !process["leak"].is_null()).collect();
        assert_eq!((processes.len(), leaking.len()), (4, 1));
        assert_eq!((leaking[0]["pid"].to_string(), &leaking[0]["stands_out"]), (pid.clone(), &"leak".into()));
        // It may be the reel that the report is about, which then opens with its growth.
        let opening = report["verdict"].as_array().unwrap().iter().find(|sentence| sentence["about"] != "growth");
        assert!(opening.unwrap()["text"].as_str().unwrap().contains("Audit"), "{:#}", report["verdict"]);

        let check = scratch.heapreel(&["check", "out", "--no-leaks"]);
        check.refused(1, &["--no-leaks"]);
        let failures: Vec<_> = check.stdout.lines().filter(|line| line.starts_with("FAIL")).collect();
        let expected = format!("FAIL  --no-leaks in reel {pid}-1: 400 Audit (");
        assert!(failures.len() == 1 && failures[0].starts_with(&expected), "{failures:?}");
    });
}

#[test]
fn with_three_dumps_a_leak_is_what_was_born_between_the_first_two() {
    const DUMPS: &str = "require 'objspace'
        Foo = Struct.new(:name); Bar = Class.new
        kept = []
        4.times do |round|
          300.times { |i| kept << Foo.new(i.to_s) }
          $latest = Array.new(100) { Bar.new } if round < 3
          GC.start
          File.open(\"#{round}.json\", 'w') { |file| ObjectSpace.dump_all(output: file) }
          $latest = nil if round == 2
        end";
    on_each_ruby(|ruby, scratch| {
        scratch.run(&ruby.path, &["-e", DUMPS]).ok();
        scratch.heapreel(&["import", "1.json", "2.json", "3.json", "-o", "out"]).ok();
        let report = json(scratch);
        assert_leaks(&report, &[("Foo", 300)], 0.0);
        assert_eq!((&report["gc"], &report["memory"], &report["live_as_of"]), (&Value::Null, &Value::Null, &3.into()));
        assert!(!scratch.heapreel(&["report", "out"]).ok().stdout.contains("cycle"));
        for budget in [&["--no-leaks"][..], &["--max-gc-percent", "100"], &["--max-allocated", "99999999"]] {
            scratch.heapreel(&[&["check", "out"], budget].concat()).refused(1, &[budget[0]]);
        }

        scratch.heapreel(&["import", "1.json", "-o", "one"]).ok();
        assert_eq!(scratch.heapreel(&["report", "one", "--json"]).ok().json()["leaks_unjudged"], "too_few_dumps");
        let diff = scratch.heapreel(&["diff", "one", "out", "--json"]).ok().json();
        let foo = diff["classes"].as_array().unwrap().iter().find(|class| class["name"] == "Foo").unwrap();
        assert_eq!(foo["live"]["change"], 600);
        assert!(scratch.heapreel(&["export", "one", "--to", "folded", "-o", "-"]).ok().stdout.contains("\nFoo 600\n"));
    });
}
