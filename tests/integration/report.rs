//! `report`, `diff` and `check`, with the VM's own counters as the oracle.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{HEAPREEL, Ran, Scratch, newest_ruby, on_each_ruby, on_one_ruby};

fn report(scratch: &Scratch) -> Value {
    scratch.heapreel(&["report", "out", "--json"]).ok().json()
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    rows(list).iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn classes_are_exact_even_under_compaction() {
    const PROGRAM: &str = "Foo = Class.new; Brief = Class.new; Middling = Class.new
        $kept = []
        12_345.times { |i| foo = Foo.new; $kept << foo if i % 10 == 0 }
        5_000.times { Brief.new }
        GC.compact
        GC.disable
        $middling = Array.new(500) { Middling.new }
        5.times { GC.start }
        $middling.clear
        GC.start
        7.times { Foo.new }";
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &[], PROGRAM);
        let report = report(scratch);
        let row = |name| {
            let row = named(&report["classes"], name);
            json!([row["allocated"], row["live"], row["promoted"], row["lifetime"]])
        };
        assert_eq!(row("Foo"), json!([12_352, 1235, 1235, 0]));
        assert_eq!(row("Brief"), json!([5000, 0, 0, 0]));
        assert_eq!(row("Middling"), json!([500, 0, 500, 5]));
        assert_eq!(named(&report["classes"], "Foo")["live_bytes"], 1235 * 40);

        let sum = |key| rows(&report["classes"]).iter().map(|row| number(&row[key])).sum::<f64>();
        assert_eq!([sum("allocated"), number(&report["allocated"])], [number(&report["allocated_by_vm"]); 2]);
        assert_eq!(sum("live"), number(&report["live"]));
        assert_eq!(report["live_as_of"], rows(&report["gc"]["cycles"]).last().unwrap()["cycle"]);
        assert!(scratch.heapreel(&["report", "out"]).ok().stdout.contains(" 12,352 "));
    });
}

#[test]
fn a_program_that_never_collects_has_a_report() {
    on_one_ruby(|ruby, scratch| {
        scratch.record(ruby, &[], "GC.disable; Foo = Class.new; 100.times { Foo.new }");
        let report = report(scratch);
        assert_eq!(json!([report["live"], report["live_as_of"], report["gc"]["count"]]), json!([null, null, 0]));
        assert_eq!(named(&report["classes"], "Foo")["allocated"], 100);
        assert!(scratch.heapreel(&["report", "out", "--all"]).ok().stdout.contains("No collection was recorded"));
    });
}

#[test]
fn the_profile_agrees_with_the_vm() {
    const PROGRAM: &str = "kept = []
        400_000.times { |i| kept[i % 100_000] = [i.to_s] }
        GC.start
        GC.start(full_mark: false); GC.disable
        p GC.stat.values_at(:count, :heap_available_slots, :heap_marked_slots)";
    on_each_ruby(|ruby, scratch| {
        let vm = scratch.record(ruby, &[], PROGRAM).json();
        let gc = &report(scratch)["gc"];
        let cycles = rows(&gc["cycles"]);
        let [.., major, minor] = cycles else { panic!("{gc}") };
        let described = |row: &Value| json!([row["major"], row["reason"], row["file"], row["line"]]);
        assert_eq!(
            [described(major), described(minor)],
            [json!([true, "method", "app.rb", 3]), json!([false, "method", "app.rb", 4])]
        );
        assert_eq!((&minor["cycle"], &minor["index"], &cycles[0]["reason"]), (&vm[0], &gc["count"], &"newobj".into()));
        // The VM's count is from after the sweep, and before 3.4 includes empty pages that it has set aside.
        assert!((0.8..1.25).contains(&(number(&minor["total_objects"]) / number(&vm[1]))), "{minor} {vm}");
        assert!((number(&minor["marked"]) - number(&vm[2])).abs() <= 0.001 * number(&vm[2]), "{minor} {vm}");
        assert_eq!(number(&gc["minor"]) + number(&gc["major"]), cycles.len() as f64);

        let (own, by_vm) = (number(&gc["time_ms"]), number(&gc["vm_time_ms"]));
        let unseen = if ruby.version >= (3, 3, 0) { number(&gc["recorder_at_start_ms"]) } else { 0.0 };
        let together = own + number(&gc["recorder_ms"]) - unseen;
        println!("{own} ms, with the recorder {together} ms, by the VM {by_vm} ms");
        assert!((together - by_vm).abs() <= 0.1 * by_vm, "{together} ms against the VM's {by_vm} ms");
        assert!(cycles.iter().map(|row| number(&row["time_ms"])).sum::<f64>() > 0.95 * own);
        let pause = |key| number(&gc["pauses"][key]);
        assert!(pause("count") > 2.0 * cycles.len() as f64, "lazy sweeping takes many pauses");
        assert!([0.0, pause("median_ms"), pause("p99_ms"), pause("longest_ms"), pause("total_ms")].is_sorted());

        let lines = |flags: &[&str]| {
            let text = scratch.heapreel(&[&["report", "out"], flags].concat()).ok().stdout;
            text.lines().filter(|line| line.contains(" app.rb:")).count()
        };
        assert_eq!((lines(&[]), lines(&["--all"])), (5, cycles.len()));
    });
}

const FRAGMENTS: &str = "Stray = Class.new
    all = Array.new(300_000) { Stray.new }
    $kept = all.each_slice(100).map(&:first)
    all.clear
    3.times { GC.start }";

#[test]
fn fragmentation_names_the_class_and_what_compaction_gained() {
    on_each_ruby(|ruby, scratch| {
        let pages = scratch.record(ruby, &[], &format!("{FRAGMENTS}; p GC.stat(:heap_eden_pages)")).json();
        let before = report(scratch);
        let found = &before["fragmentation"];
        assert_eq!((&found["pages"], &found["kept_by"][0]["class"]), (&pages, &"Stray".into()));
        assert!(number(&found["nearly_empty_pages"]) > 0.6 * number(&pages), "{found}");
        assert!(number(&found["pages_needed"]) < 0.2 * number(&pages), "{found}");
        assert!(rows(&before["verdict"]).iter().any(|sentence| sentence["about"] == "fragmentation"));

        let compacts = format!("{FRAGMENTS}; GC.compact; p GC.stat(:total_moved_objects)");
        let moved = scratch.record(ruby, &["--force"], &compacts).json();
        let after = report(scratch);
        let compaction = &after["fragmentation"]["compactions"][0];
        assert_eq!(compaction["moved"], moved);
        assert!(number(&compaction["pages_after"]) < 0.5 * number(&compaction["pages_before"]), "{compaction}");
        assert!(number(&compaction["pinned"]) >= number(&compaction["pinned_classes"][0]["objects"]));
        assert!(rows(&after["verdict"]).iter().all(|sentence| sentence["about"] != "fragmentation"));
    });
}

#[test]
fn every_command_of_a_verdict_runs_as_printed() {
    const PROGRAM: &str = "GC.start
        Process.wait(fork { Leaked = Class.new; $kept = []; 40.times { 50.times { $kept << Leaked.new }; GC.start } })
        Process.wait(fork do
          $text = +''
          Größe = Class.new
          $kept = []
          12.times { |i| 40.times { $kept << Größe.new }; $text << 'x' * 4_000_000; i == 5 ? GC.compact : GC.start }
          puts $$
        end)";
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let path = format!("{}:{}", Path::new(HEAPREEL).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut topics = Vec::new();
    let mut run_all = |args: &[&str]| {
        for sentence in rows(&scratch.heapreel(&[&["report", "--json"], args].concat()).ok().json()["verdict"]) {
            let Some(command) = sentence["command"].as_str() else { continue };
            println!("{command}");
            Ran::of(scratch.command("sh", &["-c", command]).env("PATH", &path)).ok();
            topics.push(sentence["about"].as_str().unwrap().to_owned());
        }
    };
    let leaking = scratch.record(&ruby, &[], PROGRAM).stdout;
    std::fs::rename(scratch.path("out"), scratch.path("-it's here")).unwrap();
    run_all(&["--", "-it's here"]);
    run_all(&["--reel", leaking.trim(), "--", "-it's here"]);
    scratch.record(
        &ruby,
        &[],
        &format!(
            "{FRAGMENTS}; 12.times {{ 200.times {{ $kept << RubyVM::InstructionSequence.compile('1') }}; GC.start }}"
        ),
    );
    run_all(&["out"]);
    run_all(&["out", "--gc", "12.."]);
    topics.sort();
    topics.dedup();
    assert_eq!(topics, ["compaction", "fragmentation", "gc", "leak", "memory", "process"]);
}

const SITES: &str = "Foo = Class.new
def make = Foo.new
def outer = 3_000.times { make }
def work
  outer
  $kept = Array.new(20_000) { |i| i.even? ? Foo.new : [i] }
end
";

#[test]
fn sites_agree_with_allocation_tracing() {
    const TRACED: &str = "require 'objspace'
        GC.disable
        ObjectSpace.trace_object_allocations { work }
        ObjectSpace.each_object(Foo) { |foo| puts ObjectSpace.allocation_sourceline(foo) }";
    on_each_ruby(|ruby, scratch| {
        scratch.write("traced.rb", format!("{SITES}{TRACED}"));
        let mut traced: BTreeMap<String, f64> = BTreeMap::new();
        scratch
            .run(&ruby.path, &["traced.rb"])
            .ok()
            .stdout
            .lines()
            .for_each(|line| *traced.entry(line.into()).or_default() += 1.0);

        scratch.record(ruby, &["--sites", "--final-gc"], &format!("{SITES}work"));
        let report = report(scratch);
        let foos: Vec<_> = rows(&report["sites"]).iter().filter(|site| site["class"] == "Foo").collect();
        assert_eq!(traced, foos.iter().map(|site| (site["line"].to_string(), number(&site["allocated"]))).collect());
        assert_eq!(
            json!([foos[0]["file"], foos[0]["live"], foos[1]["method"], foos[1]["live"]]),
            json!(["app.rb", 10_000, "Object#make", 0])
        );
        let call = rows(&report["lines"]).iter().find(|line| line["file"] == "app.rb" && line["line"] == 5).unwrap();
        assert!(number(&call["allocated"]) < 10.0 && (3000.0..3050.0).contains(&number(&call["cumulative"])), "{call}");
    });
}

#[test]
fn sampled_sites_are_marked_as_estimates() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--sites=10"], &format!("{SITES}10.times {{ work }}"));
    let report = report(&scratch);
    let site = rows(&report["sites"]).iter().find(|site| site["class"] == "Foo").unwrap();
    assert!((90e3..110e3).contains(&number(&site["allocated"])), "{site}");
    assert_eq!(
        (&report["sites_estimated"], &named(&report["classes"], "Foo")["allocated"]),
        (&true.into(), &130_000.into())
    );
    assert!(
        scratch.heapreel(&["report", "out"]).ok().stdout.contains("Estimates, from a sample of one allocation in 10")
    );
}

#[test]
fn a_diff_puts_the_largest_change_first_and_follows_shifted_lines() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let program = |foos, bars| {
        format!(
            "Foo = Class.new; Bar = Class.new; Same = Class.new\n$foos = Array.new({foos}) {{ Foo.new }}\n{bars}.times {{ Bar.new }}\n9_000.times {{ Same.new }}"
        )
    };
    scratch.record(&ruby, &["--sites", "--final-gc"], &program(1000, 8000));
    std::fs::rename(scratch.path("out"), scratch.path("before")).unwrap();
    scratch.record(&ruby, &["--sites", "--final-gc"], &format!("\n{}", program(3000, 500)));

    let diff = scratch.heapreel(&["diff", "before", "out", "--json"]).ok().json();
    let change = |row: &Value, name| json!([row[name], row["line"], row["allocated"]["change"], row["live"]["change"]]);
    assert_eq!(
        rows(&diff["classes"])[..2].iter().map(|row| change(row, "name")).collect::<Value>(),
        json!([["Bar", null, -7500, 0], ["Foo", null, 2000, 2000]])
    );
    assert_eq!(
        rows(&diff["sites"])[..2].iter().map(|row| change(row, "class")).collect::<Value>(),
        json!([["Bar", 4, -7500, 0], ["Foo", 3, 2000, 2000]])
    );
    let text = scratch.heapreel(&["diff", "before", "out"]).ok().stdout;
    assert!(text.contains("-7,500") && text.contains("Foo at app.rb:3") && !text.contains("Same"), "{text}");
    assert!(scratch.heapreel(&["diff", "out", "out"]).ok().stdout.contains("No change"));
    scratch.heapreel(&["diff", "out", "absent"]).refused(1, &["absent"]);
}

#[test]
fn check_names_each_broken_budget() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    const PROGRAM: &str = "module A; Foo = Class.new; end; 10.times { 1_000.times { A::Foo.new }; GC.start }";
    scratch.record(&ruby, &[], PROGRAM);
    let total = report(&scratch)["allocated"].as_u64().unwrap();
    let check =
        |budgets: &str| scratch.heapreel(&[vec!["check", "out"], budgets.split_whitespace().collect()].concat());

    let kept = check(&format!(
        "--no-leaks --max-allocated {total} --max-allocated A::Foo=10_000 --max-allocated Absent=0 --max-gc-percent 100"
    ))
    .ok();
    assert_eq!(kept.stdout.lines().filter(|line| line.starts_with("ok")).count(), 5);
    let broken =
        check(&format!("--no-leaks --max-allocated {} --max-allocated A::Foo=9999 --max-gc-percent 1", total - 1));
    broken.refused(1, &[&format!("--max-allocated {}", total - 1), "A::Foo=9999", "--max-gc-percent 1"]);
    assert!(!broken.stderr.contains("leaks") && broken.stdout.contains("A::Foo=9999: 10,000 objects allocated"));

    check("").refused(2, &["no budget"]);
    for wrong in ["--max-allocated Foo", "--max-allocated =3", "--max-gc-percent nan", "--max-gc-percent 101"] {
        assert_eq!(check(wrong).code, Some(2), "{wrong}");
    }

    scratch.record(&ruby, &["--force"], &format!("{PROGRAM}; exit!(0)"));
    let unfinished = check("--max-allocated 99999999");
    assert!(unfinished.code == Some(1) && unfinished.stdout.contains("cannot be judged"), "{unfinished:?}");
    assert!(scratch.heapreel(&["report", "out"]).ok().stdout.contains("The reel has no end"));
}
