//! `heapreel import` on the dumps of real Rubies, whole and damaged.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::harness::{HEAPREEL, Ran, Ruby, Scratch, newest_ruby, on_each_ruby, on_one_ruby, pictures};

/// `dump(name, **options)` for the programs below.
const PRELUDE: &str = r#"
require "objspace"
def dump(name, **options) = File.open(name, "w") { |file| ObjectSpace.dump_all(output: file, **options) }
"#;

fn run(ruby: &Ruby, scratch: &Scratch, program: &str) -> Ran {
    scratch.write("app.rb", format!("{}{program}", PRELUDE.trim_start()));
    scratch.run(&ruby.path, &["--disable-gems", "app.rb"]).ok()
}

/// Imports into `out`, and gives the messages and the report.
#[track_caller]
fn import(scratch: &Scratch, files: &[&str]) -> (String, Value) {
    let said = scratch.heapreel(&[&["import", "-o", "out", "--force"], files].concat()).ok().stderr;
    (said, scratch.heapreel(&["report", "out", "--json"]).ok().json())
}

fn live(report: &Value) -> BTreeMap<&str, u64> {
    let classes = report["classes"].as_array().unwrap().iter();
    classes.map(|row| (row["name"].as_str().unwrap(), row["live"].as_u64().unwrap())).collect()
}

/// The objects in a dump, counted without reading it as JSON.
fn objects_in(dump: &[u8]) -> u64 {
    let text = String::from_utf8_lossy(dump);
    let types = text
        .lines()
        .filter_map(|line| line.strip_prefix("{\"address\":")?.split_once("\"type\":\"")?.1.split_once('"'));
    types.filter(|(ty, _)| !["NONE", "ZOMBIE", "SHAPE"].contains(ty)).count() as u64
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A plain dump by the newest Ruby.
fn some_dump(scratch: &Scratch) -> Vec<u8> {
    run(&newest_ruby(), scratch, "class Kept; end; $kept = Array.new(77) { Kept.new }; GC.start; dump('heap.json')");
    fs::read(scratch.path("heap.json")).unwrap()
}

#[test]
fn classes_pages_and_slots_are_those_of_the_vm() {
    on_each_ruby(|ruby, scratch| {
        let program = r#"
            module Shop; class Order; end; end
            $orders = Array.new(5000) { Shop::Order.new }
            $orders.first(10).each { |order| def order.special; end }
            $orders.last(10).each { |order| order.extend(Comparable) }
            $nameless = Array.new(3) { Class.new(Shop::Order).new }
            $wide = Array.new(500) { |size| "x" * size }
            GC.start
            GC.disable
            dump("full.json", full: true)
            dump("plain.json")
        "#;
        run(ruby, scratch, program);
        let full = fs::read(scratch.path("full.json")).unwrap();
        let (said, report) = import(scratch, &["full.json"]);
        assert_eq!(said.lines().count(), 2, "{said}");
        assert_eq!(report["live"], objects_in(&full));
        let classes = live(&report);
        assert_eq!((classes["Shop::Order"], classes["(anonymous class)"]), (5000, 3));
        assert!(classes["Class"] > 200 && classes["(internal iseq)"] > 0 && classes["(internal ICLASS)"] > 0);
        assert!(!classes.keys().any(|name| name.starts_with("(unknown")), "{classes:?}");

        // A full dump lists every slot. Without `full:` only pages that have no object are missing.
        let text = String::from_utf8_lossy(&full);
        let slots =
            text.lines().filter(|line| line.starts_with("{\"address") && !line.contains("\"type\":\"SHAPE\"")).count();
        assert_eq!(report["slots"]["total"], slots);
        let pools = report["fragmentation"]["pools"].as_array().unwrap();
        let sizes: Vec<_> = pools.iter().map(|pool| pool["slot_size"].as_u64().unwrap()).collect();
        assert_eq!(sizes, if ruby.version < (3, 2, 0) { &[40][..] } else { &[40, 80, 160, 320, 640] });
        let in_use = |report: &Value| {
            let pools = report["fragmentation"]["pools"].as_array().unwrap().iter();
            pools.map(|pool| pool["pages"].as_u64().unwrap() - pool["empty_pages"].as_u64().unwrap()).sum::<u64>()
        };
        assert!(in_use(&import(scratch, &["plain.json"]).1).abs_diff(in_use(&report)) <= 1);
    });
}

#[test]
fn names_that_break_json_are_read() {
    on_each_ruby(|ruby, scratch| {
        let program = r#"
            ObjectSpace.trace_object_allocations_start
            class Kept; end
            def é_m = [Kept.new]
            Object.define_method(:"q\"u\\o") { [Kept.new] }
            $all = [é_m, send(:"q\"u\\o"), "secret \" \\ \xff".b, 'secret", "memsize":9}']
            $all << eval("Kept.new", binding, "quote\"back\\nslash.rb", 3)
            $all << eval("Kept.new", binding, "two\nlines.rb", 4)
            $all << eval("Kept.new", binding, "latin\xe9.rb", 5)
            $all << eval("Kept.new", binding, "negative.rb", -5)
            $all << Object.const_set("Caf\xe9".dup.force_encoding("ISO-8859-1"), Class.new).new
            odd = Class.new
            odd.set_temporary_name('a"b\q') if odd.respond_to?(:set_temporary_name)
            $all << odd.new << Array.new(600_000, Kept.new)
            GC.start
            dump("heap.json")
        "#;
        run(ruby, scratch, program);
        let dump = fs::read(scratch.path("heap.json")).unwrap();
        assert!(dump.split(|&byte| byte == b'\n').any(|line| line.len() > 10_000_000));
        let (said, report) = import(scratch, &["heap.json"]);
        assert_eq!(said.lines().count(), 2, "{said}");
        assert_eq!(report["live"], objects_in(&dump));
        let classes = live(&report);
        assert_eq!((classes["Kept"], classes["Caf\u{fffd}"]), (7, 1));
        assert_eq!(classes[if ruby.version < (3, 3, 0) { "(anonymous class)" } else { r#"a"b\q"# }], 1);

        let sites = report["sites"].as_array().unwrap();
        let has = |file: &str, line: u32| {
            sites.iter().any(|site| site["file"] == file && site["line"] == line && site["class"] == "Kept")
        };
        assert!(
            has(r#"quote"back\nslash.rb"#, 3) && has("two\nlines.rb", 4) && has("latin\u{fffd}.rb", 5),
            "{sites:?}"
        );
        assert!(has("negative.rb", 0));
        let methods: Vec<&str> = sites.iter().filter_map(|site| site["method"].as_str()).collect();
        assert!(methods.contains(&r#"q"u\o"#), "{methods:?}");
        assert!(methods.contains(&"é_m") || methods.contains(&"\u{fffd}\u{fffd}_m"), "{methods:?}");

        let reel = fs::read(scratch.path("out/reels/0-1/000001.seg")).unwrap();
        assert!(!reel.windows(6).any(|bytes| bytes == b"secret"));
    });
}

#[test]
fn a_dump_gives_one_result_however_it_was_saved() {
    let scratch = Scratch::new();
    let dump = some_dump(&scratch);
    let (_, expected) = import(&scratch, &["heap.json"]);
    let text = String::from_utf8(dump.clone()).unwrap();
    let rewritten = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap().to_string() + "\n");
    let mut sorted: Vec<&str> = text.lines().collect();
    sorted.sort_unstable();
    let (front, back) = dump.split_at(dump.len() / 2);
    let variants = [
        gzipped(&dump),
        [gzipped(front), gzipped(back)].concat(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        format!("\n \n{}", text.replace('\n', "\n\n")).into(),
        text.trim_end().into(),
        rewritten.collect::<String>().into(),
        sorted.join("\n").into(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        scratch.write("variant", variant);
        let (said, report) = import(&scratch, &["variant"]);
        assert!(said.lines().count() == 2 && report == expected, "variant {number}: {said}");
    }
    scratch.write("variant", gzipped(&dump));
    for file in ["heap.json", "variant"] {
        scratch.run("sh", &["-c", &format!("cat {file} | \"$0\" import - -o out --force"), HEAPREEL]).ok();
        assert_eq!(scratch.heapreel(&["report", "out", "--json"]).ok().json(), expected);
    }
}

#[test]
fn a_cut_dump_keeps_every_object_before_the_cut() {
    let scratch = Scratch::new();
    let dump = some_dump(&scratch);
    let middle = dump.len() * 3 / 4;
    let cut = &dump[..middle + dump[middle..].windows(9).position(|bytes| bytes == b"\"memsize\"").unwrap()];
    scratch.write("cut.json", cut);
    let (said, report) = import(&scratch, &["cut.json"]);
    let last = cut.split(|&byte| byte == b'\n').count();
    assert!(
        said.contains(&format!("cut.json: 1 line could not be read, the first at line {last}; kept 1 object")),
        "{said}"
    );
    assert_eq!((&report["live"], &report["slots"]["free"]), (&json!(objects_in(cut)), &Value::Null));

    let packed = gzipped(&dump);
    scratch.write("cut.gz", &packed[..packed.len() * 3 / 4]);
    let readable = scratch.run("gzip", &["-dc", "cut.gz"]).stdout.into_bytes();
    let (said, report) = import(&scratch, &["cut.gz"]);
    assert!(said.contains("cut.gz is a gzip file that is cut short"), "{said}");
    assert!(report["live"].as_u64() >= Some(objects_in(&readable)) && objects_in(&readable) > 1000);
}

#[test]
fn unreadable_lines_are_counted_and_reported_once() {
    let scratch = Scratch::new();
    let dump = String::from_utf8(some_dump(&scratch)).unwrap();
    let mut lines: Vec<String> = dump.lines().map(String::from).collect();
    let kept = lines.iter().rposition(|line| line.contains("\"type\":\"OBJECT\"")).unwrap();
    lines[kept] = lines[kept].replace("\"memsize\":", "\"memsize\" what?");
    lines.insert(lines.len() - 1, "{\"address\":\"0x7f".into());
    lines.insert(3000, "I, [12:00:01] INFO -- : Completed 200 OK".into());
    scratch.write("mixed.json", lines.join("\n"));
    let (said, report) = import(&scratch, &["mixed.json"]);
    assert!(
        said.starts_with("heapreel: mixed.json: 3 lines could not be read, the first at line 3001; kept 1 object"),
        "{said}"
    );
    assert_eq!((said.lines().count(), &report["live"]), (3, &json!(objects_in(dump.as_bytes()))));
}

/// Ruby 2.7 names a singleton class like its real class, and 3.0 not at all. Neither says which it is.
#[test]
fn the_classes_of_ruby_2_7_and_3_0_are_found() {
    for (singleton, anonymous) in [("", ""), (r#""name":"Order", "#, r##""name":"#<Class:0x0000000000014140>", "##)] {
        let scratch = Scratch::new();
        let dump = format!(
            r#"{{"type":"ROOT", "root":"vm", "references":["0x14028", "0x14118", "0x14168", "0x99999990"]}}
{{"address":"0x14028", "type":"CLASS", "class":"0x88888880", "name":"Object", "references":["0x14050"], "memsize":400}}
{{"address":"0x14050", "type":"CLASS", "name":"Order", "references":["0x14028", "0x140a0"], "memsize":400}}
{{"address":"0x14078", "type":"ZOMBIE"}}
{{"address":"0x140a0", "type":"OBJECT", "class":"0x14050", "ivars":0, "references":["0x77777770"], "memsize":40}}
{{"address":"0x140c8", "type":"ICLASS", "class":"0x14028", "references":["0x14050"], "memsize":40}}
{{"address":"0x140f0", "type":"CLASS", {singleton}"references":["0x140c8", "0x14118"], "memsize":400}}
{{"address":"0x14118", "type":"OBJECT", "class":"0x140f0", "ivars":0, "memsize":40}}
{{"address":"0x14140", "type":"CLASS", {anonymous}"references":["0x14050"], "memsize":400}}
{{"address":"0x14168", "type":"OBJECT", "class":"0x14140", "ivars":0, "memsize":40}}
{{"address":"0x14190", "type":"NONE"}}
{{"address":"0x141b8", "type":"STRING", "class":"0x66666660", "memsize":40}}
"#
        );
        scratch.write("old.json", dump);
        let (_, report) = import(&scratch, &["old.json"]);
        let expected =
            [("(anonymous class)", 1), ("(internal ICLASS)", 1), ("(unknown STRING)", 1), ("Class", 4), ("Order", 2)];
        assert_eq!(live(&report), BTreeMap::from(expected));
        assert_eq!(report["slots"], json!({ "used": 10, "free": 398, "total": 408 }));
    }
}

#[test]
fn slot_sizes_are_worked_out_for_debug_and_32_bit_builds() {
    for (size, shown) in [(48, 48), (20, 40)] {
        let scratch = Scratch::new();
        let slots = (0..2u64).flat_map(|page| (1..16384 / size).map(move |slot| 0x80000 + page * 16384 + slot * size));
        let lines: Vec<String> =
            slots.map(|address| format!(r#"{{"address":"{address:#x}", "type":"ARRAY", "memsize":{size}}}"#)).collect();
        scratch.write(
            "odd.json",
            format!("{{\"type\":\"ROOT\", \"root\":\"vm\", \"references\":[]}}\n{}", lines.join("\n")),
        );
        let (said, report) = import(&scratch, &["odd.json"]);
        let pool = &report["fragmentation"]["pools"][0];
        assert_eq!(
            (&pool["slot_size"], &pool["pages"], &pool["live"]),
            (&json!(shown), &json!(2), &json!(lines.len()))
        );
        assert_eq!(said.contains("32-bit"), size == 20);
    }
}

#[test]
fn a_dump_of_only_recent_objects_leaves_the_other_slots_unknown() {
    on_each_ruby(|ruby, scratch| {
        let program = r#"
            ObjectSpace.trace_object_allocations_start
            GC.start
            since = GC.count
            class Kept; end
            $kept = Array.new(9) { Kept.new }
            dump("since.json", since: since)
        "#;
        run(ruby, scratch, program);
        let (said, report) = import(scratch, &["since.json"]);
        assert!(said.contains("lists only some objects"), "{said}");
        assert_eq!((live(&report)["Kept"], &report["fragmentation"]), (9, &Value::Null));
        let holders = scratch.heapreel(&["holders", "out", "--class", "Kept", "--json"]).ok().json();
        assert_eq!(holders["paths"][0]["path"], json!(["(holder not in the dump)", "(unknown ARRAY)", "Kept"]));
    });
}

#[test]
fn what_is_no_dump_gets_one_sentence_and_costs_nothing() {
    let scratch = Scratch::new();
    let dump = some_dump(&scratch);
    let (_, before) = import(&scratch, &["heap.json"]);
    let files = scratch.list("out");
    scratch.write("empty", "");
    scratch.write("notes.txt", "hello\n");
    scratch.write("package.json", "{\n  \"type\": \"module\"\n}\n");
    scratch.write("stub.gz", &gzipped(&dump)[..12]);
    scratch.write("roots.json", dump.split_inclusive(|&byte| byte == b'\n').next().unwrap());
    let cases = [
        ("empty", "is empty"),
        ("notes.txt", "is not a Ruby heap dump"),
        ("package.json", "is not a Ruby heap dump"),
        ("/dev/zero", "is not a Ruby heap dump"),
        ("stub.gz", "damaged gzip"),
        ("roots.json", "ends before its first object"),
        ("out", "is a folder"),
        ("missing", "cannot read"),
    ];
    for (file, words) in cases {
        scratch.heapreel(&["import", "heap.json", file, "-o", "new"]).refused(1, &[file, words]);
        assert!(!scratch.path("new").exists());
        scratch.heapreel(&["import", file, "-o", "out", "--force"]).refused(1, &[file, words]);
    }
    scratch.heapreel(&["import", "heap.json", "-o", "out"]).refused(1, &["--force"]);
    scratch.heapreel(&["import", "-", "-", "-o", "new"]).refused(2, &["only once"]);
    assert_eq!(scratch.heapreel(&["report", "out", "--json"]).ok().json(), before);
    assert_eq!(scratch.list("out"), files);
}

/// The objects of each class that the report's leaks count.
fn leaked(report: &Value) -> BTreeMap<&str, u64> {
    let leaks = report["leaks"].as_array().unwrap().iter();
    let classes = leaks.flat_map(|leak| [leak].into_iter().chain(leak["with"].as_array().unwrap()));
    classes.map(|leaked| (leaked["class"].as_str().unwrap(), leaked["objects"].as_u64().unwrap())).collect()
}

/// In each round the last batch of jobs dies, and new jobs and 1,000 leaked ones take its slots.
const REUSE: &str = r#"
    class Job; def initialize(name) = @name = name; end
    LEAKED = []
    def round(number)
      $batch = nil
      GC.start
      1000.times { |index| LEAKED << Job.new("leaked #{number} #{index}") }
      $batch = Array.new(5000) { |index| Job.new("batch #{number} #{index}") }
      4.times { GC.start }
      dump(format("%d.json", number))
    end
    (1..3).each { |number| round(number) }
"#;

#[test]
fn a_reused_slot_holds_another_object() {
    on_each_ruby(|ruby, scratch| {
        for tracing in TRACING {
            run(ruby, scratch, &format!("{tracing}\n{REUSE}"));
            let (said, report) = import(scratch, &["1.json", "2.json", "3.json"]);
            assert_eq!(leaked(&report)["Job"], 1000, "{tracing}: {}", report["leaks"]);
            assert!((1000..1010).contains(&leaked(&report)["String"]), "{tracing}: {}", report["leaks"]);
            assert_eq!(said.contains("uncertain"), tracing.is_empty(), "{said}");
            assert_eq!(report["coverage"]["notices"].to_string().contains("uncertain"), tracing.is_empty());
        }
    });
}

#[test]
fn an_object_that_a_compaction_moved_is_the_same_object() {
    let program = r#"
        class Old; def initialize(name) = @name = name; end
        class Leak; end
        # Each kept object lies among many that die, so that it will be moved.
        def scattered(count) = Array.new(count * 10) { |index| yield index }.select.with_index { |_, index| index % 10 == 0 }
        OLD = scattered(3000) { |index| Old.new("old #{index}") }
        3.times { GC.start }
        dump("1.json")
        LEAKED = scattered(2000) { Leak.new }
        GC.compact
        dump("2.json")
        OLD.select!.with_index { |_, index| index % 6 == 0 }
        GC.start
        GC.compact
        dump("3.json")
    "#;
    on_each_ruby(|ruby, scratch| {
        for tracing in TRACING {
            run(ruby, scratch, &format!("{tracing}\n{program}"));
            let (said, report) = import(scratch, &["1.json", "2.json", "3.json"]);
            if tracing.is_empty() || ruby.version < (3, 4, 0) {
                let reason = if ruby.version < (3, 4, 0) { "before Ruby 3.4" } else { "without tracing" };
                assert_unjudged(scratch, &["1.json", "2.json", "3.json"], &format!("dumps 1 and 2, and {reason}"));
                continue;
            }
            let leaked = leaked(&report);
            let found = (leaked.get("Leak"), leaked.get("Old"), leaked.get("String"));
            assert_eq!(found, (Some(&2000), None, None), "{leaked:?} {said}");
            assert!(said.contains("compacted the heap between dumps 1 and 2") && !said.contains(UNJUDGED), "{said}");
        }
    });
}

const UNJUDGED: &str = "heapreel: leaks cannot be judged: ";

/// Asserts that the first reason not to judge the dumps has these words, and that the reel keeps it.
#[track_caller]
fn assert_unjudged(scratch: &Scratch, files: &[&str], words: &str) {
    let (said, report) = import(scratch, files);
    let reason = said.lines().find_map(|line| line.strip_prefix(UNJUDGED));
    assert!(reason.is_some_and(|reason| reason.contains(words)), "{files:?}: {said}");
    assert_eq!(report["coverage"]["notices"][0].as_str(), reason);
}

#[track_caller]
fn assert_sound(scratch: &Scratch, files: &[&str]) {
    let said = scratch.heapreel(&[&["import", "-o", "out", "--force"], files].concat()).ok().stderr;
    assert!(!said.contains(UNJUDGED), "{files:?}: {said}");
}

const TRACING: [&str; 2] = ["ObjectSpace.trace_object_allocations_start", ""];
const WORK: &str = r#"
    Job = Struct.new(:name)
    LEAKED = []
    def work(number) = (400 + number).times { |index| LEAKED << Job.new("job #{number} #{index}") << [].dup.first }
"#;

#[test]
fn dumps_that_do_not_belong_together_are_not_judged() {
    let program = r#"
        GC.start
        (1..3).each { |number| Process.wait(fork { (1..number).each { work(number) }; GC.start; dump("f#{number}"); exit! }) }
        (1..3).each { |number| work(number); GC.start; dump(number.to_s) }
    "#;
    on_one_ruby(|ruby, scratch| {
        for tracing in TRACING {
            run(ruby, scratch, &format!("{tracing}{WORK}{program}"));
            assert_sound(scratch, &["1", "2", "3"]);
            assert_unjudged(scratch, &["3", "2", "1"], "out of order");
            assert_unjudged(scratch, &["2", "1", "3"], "dumps 1 and 2 are out of order");
            assert_unjudged(scratch, &["1", "2", "2"], "dumps 2 and 3 are the same");
            assert_unjudged(scratch, &["f1", "f2", "f3"], "different processes");

            let second = fs::read(scratch.path("2")).unwrap();
            let lines: Vec<&[u8]> = second.split_inclusive(|&byte| byte == b'\n').collect();
            for tenths in [1, 8] {
                scratch.write("cut", lines[..lines.len() * tenths / 10].concat());
                assert_unjudged(scratch, &["1", "cut", "3"], "dump 2 is cut short");
            }
            scratch.write("headless", lines[lines.len() / 2..].concat());
            assert_unjudged(scratch, &["1", "headless", "3"], "dump 2 lacks its roots");

            run(ruby, scratch, &format!("{tracing}{WORK}(1..3).each {{ work(_1) }}; GC.start; dump('3')"));
            assert_unjudged(scratch, &["1", "2", "3"], "different processes");
        }
    });
}

#[test]
fn sound_dumps_raise_no_doubt() {
    let program = r#"
        def series(name, **options) = (1..3).each { |number| work(number); yield; dump(name + number.to_s, **options) }
        GC.compact
        series("uncollected") {}
        series("full", full: true) { GC.start }
        series("shrinking") { LEAKED.pop(2000); 4.times { GC.start } }
        series("since", since: GC.count) { GC.start } if ObjectSpace.allocation_generation(Object.new)
        Thread.new { kept = []; loop { kept = kept.last(50) << Array.new(300) { +"" }; sleep 0.001 } }
        series("threads") { GC.start }
    "#;
    on_one_ruby(|ruby, scratch| {
        for tracing in TRACING {
            run(ruby, scratch, &format!("{tracing}{WORK}{program}"));
            let names = ["uncollected", "full", "shrinking", "threads", "since"];
            for name in &names[..names.len() - usize::from(tracing.is_empty())] {
                assert_sound(
                    scratch,
                    &[1, 2, 3].map(|number| format!("{name}{number}")).each_ref().map(String::as_str),
                );
            }
        }
        for name in ["full1", "full2", "full3"] {
            let text = String::from_utf8_lossy(&fs::read(scratch.path(name)).unwrap()).replace('\n', "\r\n");
            scratch.write(name, gzipped(text.as_bytes()));
        }
        assert_sound(scratch, &["full1", "full2", "full3"]);
    });
}

#[test]
fn fate_calls_no_object_young_that_no_dump_saw_die() {
    let scratch = Scratch::new();
    let program = "
        class Kept; end
        dump('1')
        $old = Array.new(300) { Kept.new }
        4.times { GC.start }
        $young = Array.new(500) { Kept.new }
        dump('2')
        4.times { GC.start }
        [$old, $young].each(&:clear)
        GC.start
        dump('3')";
    run(&newest_ruby(), &scratch, &format!("{}{program}", TRACING[0]));
    import(&scratch, &["1", "2", "3"]);
    scratch.heapreel(&["frames", "out", "--picker", "fate"]).ok();
    let pixels = pictures::count(&scratch, "fate", 2, 5);
    assert!(!pixels.contains_key("dies young"), "{pixels:?}");
    assert!((500..600).contains(&pixels["dies, age unknown"]), "{pixels:?}");
    assert!((300..400).contains(&pixels["promoted, then dies"]), "{pixels:?}");
}

#[test]
fn every_command_works_on_an_import() {
    let scratch = Scratch::new();
    run(&newest_ruby(), &scratch, &format!("ObjectSpace.trace_object_allocations_start\n{REUSE}"));
    let (_, apart) = import(&scratch, &["1.json", "2.json", "3.json"]);
    scratch.write("all.json", ["1.json", "2.json", "3.json"].map(|file| scratch.read(file)).concat());
    assert_eq!(import(&scratch, &["all.json"]).1, apart);

    scratch.heapreel(&["frames", "out", "--picker", "age,type,class,change,birth,fate,site"]).ok();
    assert_eq!(scratch.list("out/frames/site")[..3], ["00000001.5.png", "00000002.5.png", "00000003.5.png"]);
    scratch.heapreel(&["import", "1.json", "-o", "first"]).ok();
    for (command, output) in [
        (&["gif", "out"][..], "heap.gif"),
        (&["compare", "first", "out"], "both.png"),
        (&["export", "out", "--to", "callgrind"], "callgrind.out"),
        (&["export", "out", "--to", "folded"], "folded.txt"),
        (&["export", "out", "--to", "trace"], "trace.json"),
        (&["export", "out", "--to", "tsv"], "events.tsv"),
    ] {
        scratch.heapreel(&[command, &["-o", output]].concat()).ok();
        assert!(fs::metadata(scratch.path(output)).unwrap().len() > 0, "{output}");
    }
    assert!(scratch.heapreel(&["diff", "first", "out"]).ok().stdout.contains("+2,000"));
    let leak = &scratch.heapreel(&["holders", "out", "--json"]).ok().json()["paths"][0];
    assert_eq!((&leak["path"], &leak["objects"]), (&json!(["Object", "Array", "Job"]), &json!(1000)));

    // The frames of the earlier recording would not show the new one.
    scratch.heapreel(&["import", "1.json", "-o", "out", "--force"]).ok();
    assert!(!scratch.path("out/frames/site/00000003.5.png").exists());
}

#[test]
fn objects_that_pass_to_a_new_array_stay_the_same_without_tracing() {
    let scratch = Scratch::new();
    let program = "
        class Plain; end
        $all = Array.new(3000) { Plain.new }
        %w[1.json 2.json 3.json].each do |name|
          $all += Array.new(500) { Plain.new }
          GC.start
          dump(name)
        end
    ";
    run(&newest_ruby(), &scratch, program);
    assert_eq!(leaked(&import(&scratch, &["1.json", "2.json", "3.json"]).1)["Plain"], 500);
}
