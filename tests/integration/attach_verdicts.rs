//! The verdict on a recording that begins and ends in the middle of a program's work.

use serde_json::Value;

use crate::attach::{attach_now, interrupt, start_attach};
use crate::harness::obedient::ask;
use crate::harness::{Scratch, newest_ruby};

/// Runs `before`, attaches with `--diagnose`, runs `step` 400 times among garbage, and gives the report.
fn report_after(before: &str, step: &str) -> Value {
    let scratch = Scratch::new();
    let (mut program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    ask(&mut program, &format!("GC.enable; {before}; 4.times {{ GC.start }}"));
    let attach = start_attach(&scratch, &[&pid], &["--diagnose", "--no-frames"]);
    ask(&mut program, &format!("400.times {{ Array.new(1500) {{ |it| it.to_s }}; {step} }}"));
    interrupt(attach);
    scratch.heapreel(&["report", "out", "--json"]).ok().json()
}

fn kinds(report: &Value) -> Vec<String> {
    let causes = report["causes"].as_array().unwrap().iter();
    causes.map(|cause| format!("{} {}", cause["kind"].as_str().unwrap(), cause["certain"])).collect()
}

#[test]
fn a_leak_that_began_before_is_named_with_its_holder() {
    let keep = "10.times { KEPT << Note.new('n' * 1000) }";
    let report = report_after(&format!("Note = Struct.new(:text); KEPT = []; 2000.times {{ {keep} }}"), keep);
    let cause = &report["causes"][0];
    assert_eq!((kinds(&report), &cause["holder"][0]), (vec!["leak true".into()], &"KEPT".into()), "{cause}");
    assert!((3_000_000..6_000_000).contains(&cause["bytes"].as_u64().unwrap()), "{cause}");
}

#[test]
fn a_large_buffer_that_fills_is_growth() {
    // The first has room for all of it, and the second takes one step.
    for (before, step) in [
        ("LOG = 'y' * 20_000_000; LOG << 'y'", "LOG << 'y' * 25_000"),
        ("LOG = Array.new(3_000_000, 1)", "3000.times { LOG << 1 }"),
    ] {
        let report = report_after(before, step);
        let cause = &report["causes"][0];
        assert_eq!(kinds(&report), ["leak false"], "{}", report["verdict"]);
        assert!((7_000_000..13_000_000).contains(&cause["bytes"].as_u64().unwrap()), "{cause}");
    }
}

#[test]
fn a_cache_that_was_full_before_is_no_cause() {
    let put = "CACHE[$key += 1] = Entry.new('c' * 800); CACHE.shift if CACHE.size > 30_000";
    let before = format!("Entry = Struct.new(:text); CACHE = {{}}; $key = 0; 60_000.times {{ {put} }}");
    let report = report_after(&before, &format!("25.times {{ {put} }}"));
    assert_eq!(kinds(&report), [""; 0], "{}", report["verdict"]);
}

#[test]
fn a_result_that_is_half_built_is_not_certainly_a_leak() {
    let scratch = Scratch::new();
    let (mut program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    let attach = start_attach(&scratch, &[&pid], &["--diagnose", "--no-frames"]);
    ask(&mut program, "GC.enable; 200_000.times.map { |it| (puts '=> half'; sleep) if it == 100_000; it.to_s }");
    interrupt(attach);
    let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
    assert!(!kinds(&report).contains(&"leak true".into()), "{}", report["verdict"]);
}

#[test]
fn the_report_of_one_moment_blames_nothing_and_points_to_the_holders() {
    let scratch = Scratch::new();
    let (mut program, pid) = scratch.start_obedient(&[&newest_ruby().path]);
    ask(&mut program, "Array.new(300_000) { Object.new }; 0");
    attach_now(&scratch, &pid, &["--holders"]).ok();
    let text = scratch.heapreel(&["report", "out"]).ok().stdout;
    let verdict = text.split("GC profile").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        verdict.contains("$ heapreel holders out") && verdict.contains("only collection was heapreel's own"),
        "{verdict}"
    );
    assert!(!verdict.contains("start-up,") && !verdict.contains("free slots"), "{verdict}");
}
