//! How the commands show the ledger and the samples of malloc, on programs whose memory is known.

use std::fs;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::harness::examples::examples;
use crate::harness::{HEAPREEL, Ran, Scratch, has, newest_ruby};

const MIB: f64 = (1 << 20) as f64;
const PARTS: [&str; 8] = ["live_slots", "free_slots", "malloc_used", "malloc_free", "stacks", "jit", "files", "other"];
/// A recording from before the ledger.
const OLD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// Keeps 40 MiB of strings from line 2.
const KEEPS: &str = "$kept = []; 3.times { GC.start }
    def keep = $kept << 'k' * 8192
    10.times { 512.times { keep }; 2000.times { [] }; GC.start }";

/// Takes 40 MiB at line 2 and frees it, but for one string in 64, which keeps malloc from giving it back.
const FREES: &str = "3.times { GC.start }
    all = Array.new(5120) { 'f' * 8192 }; GC.start
    $kept = all.each_slice(64).map(&:last); all.clear
    4.times { GC.start }";

/// Records into `out` with a read of the ledger at every marking, and gives what the program printed.
fn record(scratch: &Scratch, flags: &[&str], program: &str) -> String {
    scratch.write("app.rb", program);
    let ruby = newest_ruby();
    let words = [&["record", "-o", "out", "--force", "--no-frames"], flags, &["--", &ruby.path, "app.rb"]].concat();
    Ran::of(scratch.command(HEAPREEL, &words).env("HEAPREEL_LEDGER_SPACING", "0")).ok().stdout
}

fn json(scratch: &Scratch, words: &[&str]) -> Value {
    scratch.heapreel(&[words, &["--json"]].concat()).ok().json()
}

/// What a command prints, with each run of spaces and line ends as one space.
fn text(scratch: &Scratch, words: &[&str]) -> String {
    squeezed(&scratch.heapreel(words).ok().stdout)
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

#[track_caller]
fn assert_mib(bytes: &Value, expected: f64, slack: f64) {
    let found = bytes.as_f64().unwrap_or_else(|| panic!("{bytes} is no number")) / MIB;
    assert!((found - expected).abs() <= slack, "{found:.1} MiB is not within {slack} of {expected}");
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in: {text}"));
}

fn size(bytes: &Value) -> String {
    indicatif::HumanBytes(bytes.as_u64().unwrap()).to_string()
}

/// The verdict's sentences, which must open with memory outside the slots.
#[track_caller]
fn verdict(report: &Value) -> String {
    let sentences = rows(&report["verdict"]);
    assert_eq!(sentences[0]["about"], "memory", "{sentences:?}");
    sentences.iter().map(|sentence| sentence["text"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_report_splits_rss_and_names_the_part_that_grew() {
    let scratch = Scratch::new();
    record(&scratch, &[], &format!("{KEEPS}; 5000.times {{ [] }}"));
    let report = json(&scratch, &["report", "out"]);
    let memory = &report["memory"];
    let (reads, [start, peak, end]) =
        (rows(&memory["ledgers"]), ["start_ledger", "peak_ledger", "ledger"].map(|key| &memory[key]));
    assert!(reads.contains(start) && reads.contains(peak) && reads.last() == Some(end));
    for read in reads {
        assert_eq!(read["rss"], PARTS.iter().map(|part| read["parts"][part].as_u64().unwrap()).sum::<u64>());
        assert!(read["rss"].as_u64() <= peak["rss"].as_u64());
    }
    assert_eq!(json!([end["event"], end["allocator"], report["malloc"]]), json!(["finish", "glibc", null]));
    assert_eq!(start["cycle"], memory["growth"]["from_cycle"]);

    let used = [start, peak, end].map(|read| size(&read["parts"]["malloc_used"])).join(" ");
    let printed = text(&scratch, &["report", "out"]);
    assert_says(&printed, &["after start-up peak end", &format!("malloc in use {used} +"), "includes garbage"]);
    assert_says(&verdict(&report), &["growth is in malloc's blocks in use (+", "Record with --diagnose"]);
    assert!(!verdict(&report).contains("malloc_trim") && !printed.contains("Who called malloc"));
    assert_says(&text(&scratch, &["info", "out"]), &["the ledger (glibc)"]);
    let info = &scratch.reels()[0];
    assert_eq!(
        json!([info["allocator"], info["malloc_rate"], info["ledger_reads"]]),
        json!(["glibc", null, reads.len()])
    );
}

#[test]
fn freed_memory_is_told_from_a_leak_in_the_verdict_and_the_diff() {
    let scratch = Scratch::new();
    record(&scratch, &["--final-gc"], KEEPS);
    fs::rename(scratch.path("out"), scratch.path("keeps")).unwrap();
    record(&scratch, &["--final-gc"], FREES);
    let report = json(&scratch, &["report", "out"]);
    let end = &report["memory"]["ledger"];
    let trim = format!("malloc_trim(0) would return {}", size(&end["trimmable"]));
    assert_says(&verdict(&report), &["freed memory that malloc keeps resident", &trim]);
    assert!(!verdict(&report).contains("--malloc") && report["memory"]["ends_with_garbage"] == false);

    let memory = &json(&scratch, &["diff", "keeps", "out"])["memory"];
    let freed = &memory["ledger"]["parts"]["malloc_free"];
    assert_mib(&memory["ledger"]["parts"]["malloc_used"]["change"], -40.0, 4.0);
    assert_mib(&freed["change"], 40.0, 4.0);
    assert_eq!(memory["peak_ledger"]["rss"]["after"], report["memory"]["peak_ledger"]["rss"]);
    let row = format!("malloc freed {} {} +{}", size(&freed["before"]), size(&freed["after"]), size(&freed["change"]));
    assert_says(&text(&scratch, &["diff", "keeps", "out"]), &["Memory at the end", &row, "Memory at the peak"]);

    let one_sided = &json(&scratch, &["diff", OLD, "out"])["memory"]["ledger"];
    assert_eq!(one_sided["rss"], json!({"before": null, "after": end["rss"], "change": null}));
    assert_says(&text(&scratch, &["diff", "out", OLD]), &[&format!("RSS {} unknown", size(&end["rss"]))]);
}

#[test]
fn the_verdicts_command_fits_the_part_and_what_was_recorded() {
    let scratch = Scratch::new();
    for (flag, program, word, phrase) in [
        ("--malloc", FREES, "memory.gif", "from app.rb:2 "),
        ("--malloc", KEEPS, "leak.gif", "from app.rb:2 "),
        ("--holders", KEEPS, "leak.gif", "Record with --sites"),
    ] {
        record(&scratch, &[flag], program);
        let report = json(&scratch, &["report", "out"]);
        let command =
            rows(&report["verdict"]).iter().filter_map(|it| it["command"].as_str()).find(|it| it.contains(word));
        let words: Vec<&str> = command.unwrap_or_else(|| panic!("{}", report["verdict"])).split(' ').collect();
        assert_says(&verdict(&report), &[phrase]);
        scratch.heapreel(&words[1..]).ok();
    }
}

#[test]
fn a_reel_without_a_ledger_claims_nothing() {
    let scratch = Scratch::new();
    let report = json(&scratch, &["report", OLD]);
    for key in ["ledger", "peak_ledger", "start_ledger", "ledgers"] {
        assert_eq!(report["memory"].get(key), Some(&Value::Null), "{key}");
    }
    assert_eq!(json(&scratch, &["diff", OLD, OLD])["memory"], json!({"ledger": null, "peak_ledger": null}));
    assert!(!text(&scratch, &["report", OLD]).contains("trimmable"));
    assert!(json(&scratch, &["info", OLD])["reels"][0]["allocator"].is_null());
}

#[test]
fn the_trace_and_the_table_have_each_read_and_no_more() {
    let scratch = Scratch::new();
    record(&scratch, &[], FREES);
    let report = json(&scratch, &["report", "out"]);
    let reads = rows(&report["memory"]["ledgers"]);
    let export = |format| scratch.heapreel(&["export", "out", "--to", format, "-o", "-"]).ok();
    let of_reads = |pointer| reads.iter().map(|read| read.pointer(pointer).unwrap().clone()).collect::<Vec<_>>();

    let trace = export("trace").json();
    let track = |name: &str, series: &str| {
        let events = rows(&trace["traceEvents"]).iter().filter(|event| event["ph"] == "C" && event["name"] == name);
        events.map(|event| event["args"][series].clone()).collect::<Vec<_>>()
    };
    assert_eq!(track("resident", "malloc freed"), of_reads("/parts/malloc_free"));
    assert_eq!(track("trimmable", "bytes"), of_reads("/trimmable"));

    let tsv = export("tsv").stdout;
    let lines: Vec<Vec<&str>> = tsv.lines().map(|line| line.split('\t').collect()).collect();
    let first = lines[0].iter().position(|title| title.starts_with("ledger_")).unwrap();
    let filled: Vec<_> = lines[1..].iter().filter(|line| !line[first..].concat().is_empty()).collect();
    assert!(filled.len() == reads.len() && lines.len() > 2 * reads.len() && lines[0].len() == first + 12);
    for (line, read) in filled.into_iter().zip(reads) {
        for (title, cell) in lines[0].iter().zip(line).skip(first) {
            let key = title.strip_prefix("ledger_").unwrap();
            assert_eq!(*cell, read.get(key).unwrap_or(&read["parts"][key]).to_string(), "{title}");
        }
    }
}

#[test]
fn a_long_run_lists_some_of_its_reads_with_the_peak_among_them() {
    let scratch = Scratch::new();
    let program = "620.times { |i| big = 'b' * 40_000_000 if i == 301; GC.start(full_mark: false); big&.clear }";
    record(&scratch, &[], program);
    let memory = &json(&scratch, &["report", "out"])["memory"];
    let reads = rows(&memory["ledgers"]);
    assert!((300..=503).contains(&reads.len()) && reads.contains(&memory["peak_ledger"]), "{}", reads.len());
    assert_mib(&memory["peak_ledger"]["parts"]["malloc_used"], 42.0, 6.0);
}

#[test]
fn the_table_of_processes_tells_what_each_worker_shares_and_owns() {
    const PROGRAM: &str = "text = 'a' * (40 << 20)
        [false, true].each { |writes| puts Process.wait(fork { text.tr!('a', 'b') if writes; GC.start }) }";
    let scratch = Scratch::new();
    let pids = record(&scratch, &[], PROGRAM);
    let (report, printed) = (json(&scratch, &["report", "out"]), text(&scratch, &["report", "out"]));
    let worker =
        |pid: &str| rows(&report["processes"]).iter().find(|it| it["pid"].as_u64() == pid.parse().ok()).unwrap();
    let [reader, writer] = pids.lines().map(worker).collect::<Vec<_>>()[..] else { panic!("{pids}") };
    let more = |key: &str| json!(writer[key].as_f64().unwrap() - reader[key].as_f64().unwrap());
    assert_mib(&more("private"), 40.0, 4.0);
    assert_mib(&more("shared"), -40.0, 4.0);
    assert_mib(&more("pss"), 20.0, 4.0);
    assert_says(&printed, &["shared owned", &format!("{} {}", size(&writer["shared"]), size(&writer["private"]))]);
}

#[test]
fn samples_name_the_line_that_grew_and_the_one_that_peaked() {
    let scratch = Scratch::new();
    let spike = "spike = Array.new(2560) { 's' * 8192 }; GC.start; spike.each(&:clear)";
    record(&scratch, &["--malloc=16K", "--final-gc"], &format!("{KEEPS}\n{spike}; $kept.pop(512).each(&:clear)"));
    let report = json(&scratch, &["report", "out"]);
    let malloc = &report["malloc"];
    let kept = &malloc["rows"][0];
    assert_eq!(
        json!([kept["file"], kept["line"], kept["method"], kept["owner"], malloc["rate"], malloc["trusted"]]),
        json!(["app.rb", 2, "Object#keep", "String", 16_384, true])
    );
    assert!(kept["library"].as_str().unwrap().contains("ruby"), "{kept}");
    assert!(kept["function"].as_str().unwrap().contains("str"), "{kept}");
    assert_mib(&kept["live_bytes"], 36.0, 4.0);
    assert_mib(&kept["allocated_bytes"], 40.0, 4.0);
    assert_mib(&json!(kept["live_blocks"].as_f64().unwrap() * 8192.0), 36.0, 4.0);
    let peaked = rows(&malloc["rows"]).iter().filter(|row| row["line"] == 4);
    let peaked = peaked.max_by_key(|row| row["most_bytes"].as_u64()).unwrap();
    assert_mib(&peaked["most_bytes"], 20.0, 3.0);
    assert_eq!(peaked["live_bytes"], 0);
    for key in ["live_bytes", "allocated_bytes", "peak_bytes", "growth_bytes", "live_samples"] {
        let sum = |list: &str| rows(&malloc[list]).iter().map(|row| row[key].as_i64().unwrap()).sum::<i64>();
        assert_eq!([sum("rows"), sum("libraries")], [malloc[key].as_i64().unwrap(); 2], "{key}");
    }

    assert_says(&verdict(&report), &["from app.rb:2 in Object#keep"]);
    let printed = text(&scratch, &["report", "out"]);
    assert_says(&printed, &["Estimates, from", &format!("~{}", size(&kept["live_bytes"])), "app.rb:4"]);
    assert!(!printed.contains("--malloc") && !printed.contains("--final-gc"), "{printed}");
    assert_says(&text(&scratch, &["info", "out"]), &["a sample of malloc in every 16.00 KiB"]);
    assert_eq!(scratch.reels()[0]["malloc_rate"], 16_384);
}

#[test]
fn the_peak_is_that_of_rss_and_growth_leaves_out_what_only_turns_over() {
    const PROGRAM: &str = "cache = Array.new(2560) { 'c' * 8192 }; 3.times { GC.start }
        20.times { cache.map! { |old| old.clear; 'c' * 8192 }; 2000.times { [] }; GC.start }
        big = 'b' * (40 << 20); GC.start; big.clear; $cache = cache";
    let scratch = Scratch::new();
    record(&scratch, &["--malloc=16K", "--final-gc"], PROGRAM);
    let malloc = &json(&scratch, &["report", "out", "--gc", "15.."])["malloc"];
    assert_mib(&malloc["live_bytes"], 20.0, 4.0);
    assert_mib(&malloc["growth_bytes"], 0.0, 4.0);
    let big = rows(&malloc["rows"]).iter().max_by_key(|row| row["peak_bytes"].as_u64()).unwrap();
    assert_eq!(json!([big["line"], big["live_bytes"]]), json!([3, 0]));
    assert_mib(&big["peak_bytes"], 40.0, 0.5);
}

/// Builds `stock.so`. False if there is no compiler.
fn build_extension(scratch: &Scratch, flags: &[&str]) -> bool {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/stock.c");
    let words = [&["-shared", "-fPIC", "-O0", "-o", "stock.so", source], flags].concat();
    has("cc") && scratch.run("cc", &words).ok().stderr.is_empty()
}

#[test]
fn a_function_is_named_only_by_a_symbol_that_holds_it_in_the_file_that_was_loaded() {
    const PROGRAM: &str = "require './stock'; 3.times { GC.start }
        10.times { 3.times { grow }
                   hoard; 2000.times { [] }; GC.start }";
    let scratch = Scratch::new();
    let functions = || {
        let malloc = &json(&scratch, &["report", "out"])["malloc"];
        assert_eq!(malloc["libraries"][0]["library"], "stock.so");
        assert_mib(&malloc["libraries"][0]["live_bytes"], 40.0, 4.0);
        let named = |row: &Value| json!([row["line"], row["function"], row["offset"].is_u64(), row["owner"]]);
        rows(&malloc["rows"])[..2].iter().map(named).collect::<Value>()
    };
    if !build_extension(&scratch, &[]) {
        return;
    }
    record(&scratch, &["--malloc=16K"], PROGRAM);
    let grow = json!([2, "shop::grow(unsigned long)", false, null]);
    assert_eq!(functions(), json!([grow, [3, "hoard", false, null]]));
    assert_says(&verdict(&json(&scratch, &["report", "out"])), &["app.rb:2", "shop::grow(unsigned long) in stock.so"]);

    assert!(build_extension(&scratch, &["-s"]));
    record(&scratch, &["--malloc=16K"], PROGRAM);
    assert_eq!(functions(), json!([grow, [3, null, true, null]]));
    assert_says(&text(&scratch, &["report", "out"]), &["stock.so+0x"]);

    let nameless = json!([[2, null, true, null], [3, null, true, null]]);
    fs::File::open(scratch.path("stock.so")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(functions(), nameless);
    fs::remove_file(scratch.path("stock.so")).unwrap();
    assert_eq!(functions(), nameless);
    scratch.run("mkfifo", &["stock.so"]).ok();
    assert_eq!(functions(), nameless);
}

#[test]
fn samples_that_claim_more_than_is_in_use_are_not_trusted() {
    let scratch = Scratch::new();
    if !build_extension(&scratch, &[]) {
        return;
    }
    record(&scratch, &["--malloc=16K"], "require './stock'; churn");
    let malloc = &json(&scratch, &["report", "out"])["malloc"];
    assert_eq!(malloc["trusted"], false, "{}", malloc["check"]);
    assert_says(&text(&scratch, &["report", "out"]), &["cannot be trusted", &size(&malloc["check"]["malloc_used"])]);
}

#[test]
fn the_guides_example_says_what_the_guide_shows() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    scratch.write("app.rb", &examples("docs/reference/memory.md", "ruby")[0].code);
    // Figures differ from run to run, and with them their units and where lines break.
    let words = |text: &str| {
        let is_figure = |word: &&str| word.contains(char::is_numeric) && !word.contains("app.rb") || word.contains('B');
        text.split_whitespace().filter(|word| !is_figure(word)).collect::<Vec<_>>().join(" ")
    };
    for example in examples("docs/reference/memory.md", "sh") {
        let code = example.code.replace(" ruby ", &format!(" '{}' ", ruby.path));
        let script = format!("heapreel() {{ '{HEAPREEL}' \"$@\"; }}\n{code}");
        let printed = words(&scratch.run("sh", &["-ec", &script]).ok().stdout);
        let shown = example.output.unwrap_or_else(|| panic!("{} shows no output", example.place));
        shown.split("...").for_each(|piece| assert_says(&printed, &[&words(piece)]));
    }
}

#[test]
fn threads_that_pile_up_are_judged_before_ruby_ends_them() {
    let program = "def deep(depth) = depth.zero? ? sleep : [1].each { deep(depth - 1) }
        3.times { GC.start }
        8.times { Array.new(10) { Thread.new { deep(600) } }.each { |it| Thread.pass until it.stop? }; GC.start }";
    let scratch = Scratch::new();
    record(&scratch, &[], program);
    let report = json(&scratch, &["report", "out"]);
    assert_says(&verdict(&report), &["grew with threads", "in the stacks of threads and fibers (+"]);
}
