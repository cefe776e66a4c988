//! `export`, read back by the formats' own readers where there are such.

use serde_json::Value;

use crate::harness::{Scratch, has, newest_ruby, on_one_ruby, rubies_that};

const PROGRAM: &str = "Foo = Class.new
def make = Foo.new
def descend(depth) = depth.zero? ? Array.new(700) { make } : descend(depth - 1)
def shallow = 5_000.times { make }
$kept = descend(20)
shallow
20.times { Array.new(5_000) { [] } }
";

/// Records `program` with sites, and gives the report.
fn record(scratch: &Scratch, program: &str) -> Value {
    scratch.record(&newest_ruby(), &["--sites", "--final-gc"], program);
    scratch.heapreel(&["report", "out", "--json"]).ok().json()
}

fn export(scratch: &Scratch, format: &str, flags: &[&str]) -> String {
    scratch.heapreel(&[&["export", "out", "--to", format, "-o", format], flags].concat()).ok();
    scratch.read(format)
}

/// The objects that `callgrind_annotate` gives to the line of its output that has `name`.
fn annotated(scratch: &Scratch, flags: &[&str]) -> impl Fn(&str) -> u64 + use<> {
    let ran =
        scratch.run("callgrind_annotate", &[&["--threshold=100", "--show=Objects"], flags, &["callgrind"]].concat());
    assert!(ran.code == Some(0) && ran.stderr.is_empty(), "{ran:?}");
    move |name| {
        let line = ran
            .stdout
            .lines()
            .find(|line| line.contains(name))
            .unwrap_or_else(|| panic!("no {name} in {}", ran.stdout));
        line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap()
    }
}

#[test]
fn callgrind_annotate_reads_own_and_inclusive_costs() {
    if !has("callgrind_annotate") {
        return;
    }
    let scratch = Scratch::new();
    let report = record(&scratch, PROGRAM);
    export(&scratch, "callgrind", &[]);
    let (own, inclusive) = (annotated(&scratch, &["--auto=yes"]), annotated(&scratch, &["--inclusive=yes"]));
    assert_eq!([own("PROGRAM TOTALS"), inclusive("(all)")], [report["allocated"].as_u64().unwrap(); 2]);
    // The first call of a method also allocates the VM's caches.
    let near = |found: u64, objects: u64| assert!((objects..objects + 30).contains(&found), "{found} is not {objects}");
    near(own("app.rb:Object#make"), 5700);
    near(own("def make"), 5700);
    near(own("app.rb:Object#shallow"), 0);
    near(inclusive("app.rb:Object#shallow"), 5000);
    near(inclusive("app.rb:Object#descend"), 700);
}

#[test]
fn folded_stacks_add_up_to_the_report() {
    let scratch = Scratch::new();
    let report = record(&scratch, PROGRAM);
    let sum = |folded: &str, ending: &str| -> u64 {
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines.filter(|(stack, _)| stack.ends_with(ending)).map(|(_, count)| count.parse::<u64>().unwrap()).sum()
    };
    let (allocated, live) = (export(&scratch, "folded", &[]), export(&scratch, "folded", &["--live"]));
    assert_eq!((&sum(&allocated, "").into(), &sum(&live, "").into()), (&report["allocated"], &report["live"]));
    assert_eq!(sum(&allocated, "app.rb:4 in Object#shallow;app.rb:2 in Object#make;Foo"), 5000);
    assert_eq!(sum(&live, ";Foo"), 700);

    scratch.record(&newest_ruby(), &["--force"], "GC.disable; Foo = Class.new; 9.times { Foo.new }");
    let classes = scratch.heapreel(&["export", "out", "--to", "folded", "-o", "-"]).ok();
    assert!(classes.stdout.contains("\nFoo 9\n") && classes.stderr.contains("--sites"), "{classes:?}");
    scratch.heapreel(&["export", "out", "--to", "folded", "--live", "-o", "none"]).refused(1, &["--final-gc"]);
    scratch.heapreel(&["export", "out", "--to", "tsv", "--live", "-o", "none"]).refused(2, &["--live"]);
    scratch.heapreel(&["export", "out", "--to", "tsv", "-o", "absent/file"]).refused(1, &["absent"]);
    assert!(!scratch.path("none").exists());
}

#[test]
fn the_trace_and_the_table_have_every_pause_and_event() {
    on_one_ruby(|ruby, scratch| {
        scratch.record(ruby, &["--final-gc"], PROGRAM);
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        let gc = &report["gc"];

        let trace: Value = serde_json::from_str(&export(scratch, "trace", &[])).unwrap();
        let events = |key, value| {
            trace["traceEvents"].as_array().unwrap().iter().filter(move |event: &&Value| event[key] == value)
        };
        let spans: Vec<_> =
            events("name", "pause").map(|it| [&it["ts"], &it["dur"]].map(|it| it.as_f64().unwrap())).collect();
        assert_eq!(
            (&spans.len().into(), &events("cat", "cycle").count().into()),
            (&gc["pauses"]["count"], &gc["count"])
        );
        assert!(spans.windows(2).all(|pair| pair[0][0] + pair[0][1] <= pair[1][0]));
        let total = spans.iter().map(|span| span[1]).sum::<f64>() / 1e3;
        assert!((total - gc["pauses"]["total_ms"].as_f64().unwrap()).abs() < 0.01);
        assert_eq!(events("name", "slots").next_back().unwrap()["args"]["used"], report["slots"]["used"]);

        let tsv = export(scratch, "tsv", &[]);
        let rows: Vec<Vec<&str>> = tsv.lines().map(|line| line.split('\t').collect()).collect();
        assert!(rows.iter().all(|row| row.len() == rows[0].len()));
        let column = |title| {
            let mut places = (0..rows[0].len()).filter(|&at| rows[0][at] == title);
            let at = places.next().filter(|_| places.next().is_none()).unwrap();
            rows[1..].iter().map(|row| row[at]).collect::<Vec<_>>()
        };
        let numbers = |title| column(title).into_iter().filter_map(|cell| cell.parse().ok()).collect::<Vec<u64>>();
        let allocated = numbers("total_allocated_objects");
        assert_eq!(numbers("born").iter().sum::<u64>(), allocated[allocated.len() - 1] - allocated[0]);
        assert_eq!(gc["count"], column("event").iter().filter(|&&event| event == "end_mark").count());
        assert_eq!((rows[1][0], rows[rows.len() - 1][0]), ("begin", "finish"));
    });
}

#[test]
fn names_from_the_program_stay_text() {
    const HOSTILE: &str = r#"
        odd = Class.new.set_temporary_name("(1) odd;\e[2J\n\tfn=x 9")
        eval("def leak(odd) = ($kept ||= []) << odd.new\ndef collect = GC.start", nil, "=1+1;\e[31m\r\n\t\"fl=y")
        12.times { 50.times { leak(odd) }; collect }"#;
    let scratch = Scratch::new();
    if rubies_that("has set_temporary_name", |ruby| ruby.version >= (3, 3, 0)).is_empty() {
        record(&scratch, &HOSTILE.replace(".set_temporary_name", "; String.new"));
    } else {
        let report = record(&scratch, HOSTILE);
        assert_eq!(report["leaks"][0]["class"], "(1) odd;\x1b[2J\n\tfn=x 9");
    }
    let plain = |text: &str, allowed: &[char]| {
        assert!(text.contains(r"\u{1b}[31m\r\n\t"), "{text}");
        assert!(text.chars().all(|c| !c.is_control() || allowed.contains(&c)), "{text}");
    };
    plain(&scratch.heapreel(&["report", "out", "--all"]).ok().stdout, &['\n']);
    plain(&scratch.heapreel(&["check", "out", "--no-leaks"]).stdout, &['\n']);

    let folded = export(&scratch, "folded", &[]);
    plain(&folded, &['\n']);
    assert!(!folded.contains("1+1;") && !folded.contains("odd;"));
    let tsv = export(&scratch, "tsv", &[]);
    plain(&tsv, &['\n', '\t']);
    assert!(tsv.contains("\t'=1+1") && !tsv.contains("\t="));
    plain(&export(&scratch, "callgrind", &[]), &['\n']);
    if has("callgrind_annotate") {
        assert!(annotated(&scratch, &["--auto=no"])("fl=y:Object#leak") >= 600);
    }
    assert!(serde_json::from_str::<Value>(&export(&scratch, "trace", &[])).unwrap().to_string().contains("fl=y"));

    std::fs::rename(scratch.path("out"), scratch.path("before")).unwrap();
    record(&scratch, "Object.new");
    plain(&scratch.heapreel(&["diff", "before", "out"]).ok().stdout, &['\n']);
}
