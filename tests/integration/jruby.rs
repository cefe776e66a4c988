//! `record --probes` on JRuby. `tests/programs/jruby/probed.rb` fires each probe a known number of times.

use serde_json::{Value, json};

use crate::harness::{PROJECT, Ran, Scratch, has, newest_ruby};

const METHODS: &str = "Shop,Priced,java.util.ArrayList,java.util.TreeMap,java.lang.Math.abs,Java::JavaUtilZip::*";
/// Without the JVM's slower compiler JRuby starts in half the time, and compiles Ruby as ever.
const JRUBY: [&str; 4] = ["jruby", "-J-XX:TieredStopAtLevel=1", "--disable-gems", "-w"];

fn record(scratch: &Scratch, flags: &[&str], arguments: &[&str]) -> Ran {
    scratch.heapreel(&[&["record", "-o", "out", "--force"], flags, &["--"], &JRUBY, arguments].concat())
}

fn json_of(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&scratch.heapreel(arguments).ok().stdout).unwrap()
}

fn report(scratch: &Scratch) -> Value {
    json_of(scratch, &["report", "out", "--json"])
}

struct Trace(Vec<Value>);

impl Trace {
    fn of(scratch: &Scratch) -> Trace {
        let trace = json_of(scratch, &["export", "out", "--to", "trace", "-o", "-"]);
        Trace(trace["traceEvents"].as_array().unwrap().clone())
    }

    fn spans(&self, probe: &str, name: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["name"] == probe && event["args"]["name"] == name).collect()
    }

    #[track_caller]
    fn has(&self, probe: &str, counts: &[(&str, usize)]) {
        for &(name, count) in counts {
            let spans = self.spans(probe, name);
            assert_eq!(spans.len(), count, "{probe} {name}");
            assert!(spans.iter().all(|span| probe == "raise" || span["args"]["until"].is_string()), "{spans:?}");
        }
    }
}

/// Runs the program with and without all probes, and checks those that need no flag of JRuby's.
fn probed(scratch: &Scratch, options: &[&str]) -> Trace {
    let program = format!("{PROJECT}/tests/programs/jruby/probed.rb");
    let arguments = [options, &[&program]].concat();
    let plain = scratch.run(JRUBY[0], &[&JRUBY[1..], &arguments].concat());
    let ran = record(scratch, &["--probes", "all", "--methods", METHODS], &arguments);
    let own = ran.stderr.lines().filter(|line| !line.starts_with("heapreel: "));
    assert_eq!(
        (&ran.stdout, ran.code, own.collect::<Vec<_>>()),
        (&plain.stdout, Some(3), plain.stderr.lines().collect())
    );

    let trace = Trace::of(scratch);
    let requires = [("outer", 2), ("inner", 1), ("missing", 1), ("broken", 1), ("lazy", 1)];
    trace.has("require-entry", &requires);
    trace.has("find-require-entry", &requires);
    trace.has("load-entry", &[("inner.rb", 1)]);
    let outcome = |feature: &str, index: usize| &trace.spans("require-entry", feature)[index]["args"]["outcome"];
    let outcomes = [outcome("outer", 0), outcome("outer", 1), outcome("missing", 0), outcome("broken", 0)];
    assert_eq!(outcomes, ["loaded", "already loaded", "failed", "failed"]);
    let inner = trace.spans("require-entry", "inner")[0];
    let path = inner["args"]["path"].as_str().unwrap();
    assert!(path.ends_with("/inner.rb") && inner["dur"].as_f64().unwrap() >= 50_000.0, "{inner}");
    assert!(inner["args"]["file"].as_str().unwrap().ends_with("/outer.rb") && inner["args"]["line"] == 1, "{inner}");
    assert!(inner["args"]["allocated"].is_null());
    assert_eq!(trace.spans("load-entry", "inner.rb")[0]["args"]["path"], path);
    trace.has("parse-begin", &[(path, 2), ("sum.rb", 1), (&program, 1)]);

    trace
        .has("raise", &[("Refusal", 2), ("IOError", 1), ("LoadError", 1), ("ZeroDivisionError", 1), ("SystemExit", 1)]);
    assert_eq!(trace.spans("raise", "Refusal")[0]["args"]["line"], line_of("    raise Refusal"));
    let list = |name: &str| format!("java.util.ArrayList#{name}");
    trace.has("java-method-entry", &[(&list("add"), 200), (&list("get"), 1), (&list("isEmpty"), 2)]);
    trace.has("java-method-entry", &[(&list("size"), 2), ("java.util.LinkedList#add", 0)]);
    trace.has("java-method-entry", &[("java.lang.Math.abs", 1), ("java.util.zip.CRC32.new", 1)]);
    trace.has("java-method-entry", &[("java.util.zip.CRC32#getValue", 1), ("java.util.HashMap#size", 0)]);
    let map = |name: &str| format!("java.util.TreeMap#{name}");
    trace.has("java-method-entry", &[(&map("size"), 2), (&map("isEmpty"), 2), (&map("clear"), 1)]);
    assert_eq!(trace.spans("java-method-entry", &list("add"))[199]["args"]["line"], line_of("list.add(number)"));

    let asked_for = |event: &&Value| event["cat"] == "cycle" && event["args"]["reason"] == "System.gc()";
    let collections: Vec<_> = trace.0.iter().filter(asked_for).collect();
    assert!(collections.len() == 2 && collections.iter().all(|it| it["name"] == "major cycle"), "{collections:?}");
    assert!(collections[0]["ts"].as_f64() > inner["ts"].as_f64());
    let reel = &scratch.reels()[0];
    assert_eq!(
        [&reel["complete"], &reel["missed_cycles"], &reel["command"]],
        [&json!(true), &json!(0), &json!("probed.rb")]
    );
    assert_eq!(scratch.list("out"), [".heapreel", "reels"]);
    trace
}

fn line_of(text: &str) -> usize {
    include_str!("../programs/jruby/probed.rb").lines().position(|line| line.contains(text)).unwrap() + 1
}

fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["probe"].as_str().unwrap()).collect()
}

#[test]
fn every_probe_is_true_or_unsupported_and_the_program_is_unharmed() {
    if !has("jruby") {
        return;
    }
    let scratch = Scratch::new();
    let trace = probed(&scratch, &["--debug"]);
    trace.has("method-entry", &[("Shop.open", 1), ("Priced#price", 300), ("Shop#tax", 301), ("Object#shown", 0)]);
    trace.has("method-entry", &[("Shop#refuse", 1), ("Shop#insist", 1), ("Shop#first", 2), ("Shop#leave", 1)]);
    trace.has("method-entry", &[("Shop#fall", 2), ("Shop#wait", 1)]);
    assert_eq!(trace.spans("raise", "ArgumentError")[0]["args"]["line"], line_of("def tax"));
    let [refuse, insist] = ["Shop#refuse", "Shop#insist"].map(|name| trace.spans("method-entry", name)[0]);
    let end = |span: &Value| span["ts"].as_f64().unwrap() + span["dur"].as_f64().unwrap();
    assert!(end(insist) - end(refuse) >= 50_000.0, "{refuse} {insist}");
    assert_eq!(refuse["args"]["line"], line_of("def refuse"));
    let first = trace.spans("method-entry", "Shop#first");
    assert!(first[0]["tid"] != first[1]["tid"] && first.iter().all(|span| span["tid"] != refuse["tid"]));

    let probes = &report(&scratch)["probes"];
    let (on, unsupported) = (names(&probes["counts"]), names(&probes["unsupported"]));
    assert_eq!((on.len(), unsupported.len()), (13, 11), "{probes}");
    assert!(
        unsupported.iter().all(|name| name.starts_with("gc-") || name.starts_with("cm") || name.ends_with("create"))
    );
}

#[test]
fn stack_overflows_under_the_method_probes_leave_backtraces_whole() {
    if has("jruby") {
        let (scratch, program) = (Scratch::new(), format!("{PROJECT}/tests/programs/jruby/overflowing.rb"));
        let ran = record(&scratch, &["--probes", "method", "--methods", "Shop"], &["--debug", &program]).ok();
        let labels = Vec::from_iter(ran.stdout.lines().map(|line| line.rsplit('`').next().unwrap()));
        assert_eq!(labels, ["100", "block in <main>'", "each'", "<main>'"], "{ran:?}");
    }
}

#[test]
fn compiled_code_raises_in_threads_and_fibers_without_debug() {
    if has("jruby") {
        let (scratch, program) = (Scratch::new(), format!("{PROJECT}/tests/programs/jruby/frameless.rb"));
        let ran = record(&scratch, &["--probes", "raise,method"], &[&program, &newest_ruby().path]).ok();
        assert_eq!(ran.stdout, "IOError\n".to_owned() + &"ZeroDivisionError\n".repeat(3));
        assert!(ran.stderr.lines().all(|line| line.starts_with("heapreel: ")), "{}", ran.stderr);
        assert!(
            ran.stderr.contains("method-return: unsupported, as JRuby reports calls only when it is run with --debug")
        );
        Trace::of(&scratch).has("raise", &[("ZeroDivisionError", 3), ("IOError", 1)]);

        // Its child on CRuby is taken only by what needs a heap.
        assert!(ran.stderr.contains("of frameless.rb on JRuby") && report(&scratch)["jruby"].is_string(), "{ran:?}");
        for command in ["export out --to tsv -o a.tsv", "frames out --max-frames 1"] {
            let said = scratch.heapreel(&Vec::from_iter(command.split(' '))).ok().stderr;
            assert!(said.contains("(child), the one with a heap that"), "{said}");
        }
    }
}

#[test]
#[ignore = "`make soak` runs it: JRuby starts slowly"]
fn compiled_code_and_concurrent_collectors_give_the_same() {
    for options in [&[][..], &["-J-XX:+UseZGC", "-Xcompile.invokedynamic=true"], &["-J-XX:+UseShenandoahGC", "--dev"]] {
        if has("jruby") {
            let scratch = Scratch::new();
            probed(&scratch, options);
            let text = scratch.heapreel(&["report", "out"]).ok().stdout;
            assert!(text.contains("Unsupported: method-entry, method-return, as JRuby reports calls only"), "{text}");
        }
    }
}

#[test]
#[ignore = "`make soak` runs it: JRuby starts slowly"]
fn hits_past_the_size_limit_are_counted_and_a_killed_process_keeps_its_log() {
    if has("jruby") {
        let scratch = Scratch::new();
        let program = "1000.times { Integer('x') rescue nil }
            sleep 0.1 until Dir['out/.heapreel/*.log'].flat_map { |log| File.readlines(log) }.sum { |line|
              line.start_with?('hit') ? 1 : line[/^dropped.*\\t(\\d+)$/, 1].to_i } == 1000
            Process.kill(:KILL, $$)";
        record(&scratch, &["--probes", "raise", "--max-size", "8K", "--sites"], &["-e", program]);
        let report = report(&scratch);
        let raises = &report["probes"]["counts"][0];
        assert!(raises["count"] == 1000 && raises["dropped"].as_u64() > Some(500), "{report}");
        assert_eq!(report["coverage"]["complete"], false);
        assert_eq!(report["coverage"]["notices"], json!(["--sites does nothing on JRuby"]));
    }
}

#[test]
fn a_log_imports_as_far_as_it_can_be_read_and_only_what_needs_no_heap_works_on_it() {
    let scratch = Scratch::new();
    let log = "heapreel-jruby-log|1|77|1|9.3.9.0|2.6.8|app.rb|5
on|require-entry,require-return
unsupported|string-create|of a reason
hit|require-entry|1000000|1|1|json|app.rb|3|0
collection|9000000|12000000|1|800|300|Old|System.gc()
collection|2000000|3000000|0|900|500|Young|Allocation Failure
hit|no-such-probe|1|1|1|a|b|1|0
hit|require-return|5000000|1|1|json|/json.rb|0|2
finish|20000000|3
hit|require-entry|21"
        .replace('|', "\t");
    scratch.write("a.log", &log);
    scratch.heapreel(&["import", "a.log", "-o", "out"]).ok();
    let report = report(&scratch);
    assert_eq!([&report["gc"]["count"], &report["gc"]["major"], &report["coverage"]["missed_cycles"]], [2, 1, 1]);
    assert_eq!([&report["gc"]["time_ms"], &report["probes"]["libraries"][0]["time_ms"]], [4.0, 4.0]);
    assert_eq!([&report["gc"]["cycles"][0]["bytes_before"], &report["gc"]["cycles"][0]["bytes_after"]], [900, 500]);
    assert_eq!(report["probes"]["unsupported"], json!([{"probe": "string-create", "reason": "of a reason"}]));
    assert!(report["probes"]["libraries"][0]["allocated"].is_null());
    let info = scratch.heapreel(&["info", "out"]).ok().stdout;
    for words in ["2 cycles (1 major) in 0.02 s of app.rb on JRuby 9.3.9.0", "1 of the log's lines", "of a reason"] {
        assert!(info.contains(words), "{info}");
    }
    let text = scratch.heapreel(&["report", "out"]).ok().stdout;
    assert!(text.contains("2 collections (1 minor, 1 major)") && !text.contains("objects"), "{text}");
    Trace::of(&scratch).has("require-entry", &[("json", 1)]);

    let commands =
        ["frames out", "gif out -o a.gif", "view out", "holders out", "diff out out", "check out --no-leaks"];
    for command in commands.into_iter().chain(["export out --to tsv -o a.tsv"]) {
        let ran = scratch.heapreel(&Vec::from_iter(command.split(' ')));
        assert!(ran.code != Some(0) && ran.stderr.contains("is from JRuby and has no heap"), "{ran:?}");
    }
    scratch.write("b.log", log.replacen("\t1\t", "\t2\t", 1));
    scratch.heapreel(&["import", "b.log", "-o", "other"]).refused(1, &["version 2", "reads version 1"]);
}
