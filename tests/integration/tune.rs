//! `heapreel tune`: its advice against real runs, and what it says of a reel.

use std::fs;

use serde_json::Value;

use crate::harness::{
    HEAPREEL, PROJECT, Ran, Ruby, Running, Scratch, is_soak, newest_ruby, on_each_ruby, on_one_ruby, rubies_that,
    system_ruby_with, wait_until,
};

/// Spends most of its time in GC: each minor cycle marks the large Array again, since it has young elements.
const CHURN: &str = "$kept = Array.new(400_000, Object.new)
1_200_000.times { |i| object = [i]; $kept[i % 100] = object if (i % 1000).zero? }
";

/// A program's first line, which prints Ruby's own count of the cycles after it.
const COUNT: &str = "first = GC.count; at_exit { puts GC.count - first }\n";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn settings(found: &Value) -> Vec<(String, String)> {
    let named = found["settings"].as_object().unwrap();
    named.iter().map(|(name, value)| (name.clone(), value.as_str().unwrap().into())).collect()
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn record_with(scratch: &Scratch, ruby: &Ruby, variables: &[(&str, &str)], program: &str) {
    scratch.write("app.rb", program);
    let words = ["record", "-o", "out", "--force", "--no-frames", "--", &ruby.path, "app.rb"];
    Ran::of(scratch.command(HEAPREEL, &words).envs(variables.iter().copied())).ok();
}

/// Checks what holds for every `tune -- COMMAND`, and gives its JSON.
#[track_caller]
fn prove(scratch: &Scratch, flags: &[&str], command: &[&str]) -> Value {
    let found = scratch.heapreel(&[&["tune", "--json", "--runs", "1"], flags, &["--"], command].concat()).ok().json();
    println!("{command:?}: {found}");
    if !found["measured"].is_null() {
        assert!(number(&found["measured"]["peak_rss"]) <= number(&found["max_rss"]));
    }
    if !settings(&found).is_empty() {
        assert!(number(&found["measured"]["cycles"]) < number(&found["measured_before"]["cycles"]));
    }
    found
}

/// On a real program, the model is trusted, and whatever it advises runs fewer cycles, even if it is withdrawn.
/// Tells whether advice was kept.
#[track_caller]
fn advises_well(scratch: &Scratch, ruby: &Ruby, program: &str, flags: &[&str]) -> bool {
    let found = prove(scratch, flags, &[&ruby.path, &format!("{PROJECT}/{program}")]);
    assert_eq!(found["trusted"], true);
    let trials = found["trials"].as_array().unwrap();
    for trial in trials {
        assert!(number(&trial["measured"]["cycles"]) < number(&found["measured_before"]["cycles"]));
    }
    !settings(&found).is_empty()
}

#[test]
fn ruby_reads_the_printed_lines_and_runs_the_predicted_cycles() {
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &[], &format!("{COUNT}{CHURN}"));
        let found = scratch.heapreel(&["tune", "out", "--max-rss", "60M", "--json"]).ok().json();
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        assert_eq!(found["before"]["cycles"], report["gc"]["count"]);
        assert!((number(&found["before"]["gc_time_ms"]) / number(&report["gc"]["time_ms"]) - 1.0).abs() < 0.01);
        assert!(found["measured"].is_null() && number(&found["predicted"]["peak_rss"]) <= (60 << 20) as f64);

        let text = scratch.heapreel(&["tune", "out", "--max-rss", "60M"]).ok().stdout;
        let exports = Vec::from_iter(text.lines().take_while(|line| line.starts_with("export "))).join("\n");
        // With warnings on, Ruby names each variable that it takes.
        let ran = scratch.run("sh", &["-ec", &format!("{exports}\nexec '{}' -w app.rb", ruby.path)]).ok();
        assert!(!settings(&found).is_empty(), "{text}");
        assert!(settings(&found).iter().all(|(name, _)| !name.contains("MALLOC")), "{text}");
        for (name, _) in settings(&found) {
            let is_taken = |line: &str| line.starts_with(&format!("{name}=")) && line.ends_with(')');
            assert!(ran.stderr.lines().any(is_taken), "{name} is not in {}", ran.stderr);
        }
        let (real, predicted) = (ran.stdout.trim().parse::<f64>().unwrap(), number(&found["predicted"]["cycles"]));
        assert!((real - predicted).abs() <= 2f64.max(predicted / 4.0), "{real} cycles ran:\n{text}");
        assert!(2.0 * real < number(&found["before"]["cycles"]), "{real} cycles ran:\n{text}");
    });
}

#[test]
fn advice_for_the_workloads_holds_in_real_runs() {
    let rubies = rubies_that("any Ruby", |_| true);
    let mut advised = 0;
    for (index, ruby) in rubies.iter().enumerate() {
        // The Rubies take turns, but in a soak.
        let workloads = [("highlight", "70M"), ("rdoc", "120M"), ("rexml", "200M")].into_iter().enumerate();
        for (_, (name, budget)) in workloads.filter(|(turn, _)| is_soak() || index % 3 == *turn) {
            let program = format!("bench/workloads/{name}.rb");
            advised += usize::from(advises_well(&Scratch::new(), ruby, &program, &["--max-rss", budget]));
        }
    }
    assert!(advised > 0);
}

#[test]
fn a_job_that_malloc_drives_is_replayed_and_gets_higher_limits() {
    const JOB: &str = "$kept = Array.new(150_000) { |id| id.to_s }
        text = 'x' * 200_000
        4000.times { |i| $kept[i % 10] = text.upcase(:ascii) }";
    on_each_ruby(|ruby, scratch| {
        scratch.write("app.rb", JOB);
        let found = prove(scratch, &["--max-rss", "400M"], &[&ruby.path, "app.rb"]);
        let by_malloc = found["triggers"].as_array().unwrap().iter().filter(|it| it["reason"] == "malloc");
        assert!(by_malloc.map(|it| number(&it["cycles"])).sum::<f64>() >= 10.0);
        assert!((number(&found["replayed"]["cycles"]) / number(&found["before"]["cycles"]) - 1.0).abs() < 0.35);
        let mut points = ["trials", "other_points"].into_iter().flat_map(|key| found[key].as_array().unwrap());
        assert!(points.any(|point| settings(point).iter().any(|(name, _)| name.contains("MALLOC_LIMIT"))));
        for trial in found["trials"].as_array().unwrap() {
            assert!(number(&trial["measured"]["cycles"]) < number(&found["measured_before"]["cycles"]));
        }
    });
}

#[test]
fn a_rails_application_has_its_boot_apart() {
    let Some(ruby) = system_ruby_with(&["railties", "actionpack", "activerecord", "sqlite3"]) else { return };
    let (scratch, shop) = (Scratch::new(), format!("{PROJECT}/tests/programs/shop.rb"));
    let found = prove(&scratch, &["--max-rss", "200M"], &["env", "REQUESTS=1000", &ruby.path, &shop]);
    let cycles = |phase: &str| number(&found["phases"][phase]["before"]["cycles"]);
    assert!(cycles("start_up") > 15.0 && cycles("steady") > 3.0);
    assert_eq!(cycles("start_up") + cycles("steady"), number(&found["before"]["cycles"]));
    assert!((number(&found["replayed"]["cycles"]) / number(&found["before"]["cycles"]) - 1.0).abs() < 0.35);
}

/// Gives the JSON for [`CHURN`] with a `surprise` that the reel cannot show, as it comes only with a first size.
fn prove_surprised(surprise: &str) -> Value {
    let scratch = Scratch::new();
    let slots = "slots = ENV.find { |name, _| name.match?(/HEAP(_0)?_INIT_SLOTS/) }&.last.to_i";
    scratch.write("app.rb", format!("{slots}\nif slots > 0 then {surprise} end\n{CHURN}"));
    prove(&scratch, &["--max-rss", "60M"], &[&newest_ruby().path, "app.rb"])
}

fn outcomes(found: &Value) -> Vec<&str> {
    found["trials"].as_array().unwrap().iter().map(|trial| trial["outcome"].as_str().unwrap()).collect()
}

#[test]
fn a_broken_budget_makes_it_step_back() {
    let found = prove_surprised("$ballast = 'x' * (slots * 50)");
    assert_eq!((outcomes(&found)[0], outcomes(&found).pop()), ("over_budget", Some("helped")));
    assert!(number(&found["trials"][0]["measured"]["peak_rss"]) > (60 << 20) as f64);
    assert_eq!(found["settings"], found["trials"].as_array().unwrap().last().unwrap()["settings"]);
}

#[test]
fn advice_is_withdrawn_if_it_does_not_help_or_never_fits_or_fails() {
    let cases =
        [("300.times { GC.start }", "no_help"), ("$ballast = 'x' * 70_000_000", "over_budget"), ("exit 3", "failed")];
    for (surprise, outcome) in cases {
        let found = prove_surprised(surprise);
        assert_eq!((settings(&found), outcomes(&found).pop()), (vec![], Some(outcome)));
        assert_eq!((&found["predicted"], &found["measured"]), (&found["before"], &found["measured_before"]));
    }
}

#[test]
fn a_peak_that_the_reel_missed_is_not_blamed_on_the_advice() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    scratch.write("app.rb", format!("$big = 'x' * 100_000_000 unless ENV['HEAPREEL_DIR']\n{CHURN}"));
    let found = prove(&scratch, &[], &[&ruby.path, "app.rb"]);
    assert!(number(&found["max_rss"]) > 125e6 && outcomes(&found) == ["helped"]);
    let text = scratch.heapreel(&["tune", "--max-rss", "60M", "--", &ruby.path, "app.rb"]).ok().stdout;
    assert!(unwrapped(&text).contains("passes the budget of 60.00 MiB already") && !text.contains("withdrawn"));
}

#[test]
fn garbage_that_is_left_at_the_end_is_no_gain_for_a_process_that_goes_on() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let gc_time = |ending: &str| {
        scratch.write("app.rb", format!("1_000_000.times {{ Object.new }}; {ending}"));
        scratch.heapreel(&["record", "-o", "out", "--force", "--no-frames", "--", &ruby.path, "app.rb"]);
        let found = scratch.heapreel(&["tune", "out", "--max-rss", "200M", "--json"]).ok().json();
        (number(&found["predicted"]["cycles"]), number(&found["predicted"]["gc_time_ms"]))
    };
    // The budget holds all the garbage, which only the killed process would still have had to collect.
    assert_eq!(gc_time(""), (0.0, 0.0));
    assert!(gc_time("Process.kill(:KILL, $$)").1 > 1.0);
}

#[test]
fn a_command_is_measured_in_the_process_that_was_recorded() {
    on_one_ruby(|ruby, scratch| {
        scratch.write("app.rb", format!("puts 'noise'; 5.times {{ GC.start }}\nProcess.wait(fork do\n{CHURN}end)"));
        let command = ["sh", "-c", "\"$0\" -e 1 && \"$0\" app.rb", &ruby.path];
        let text = scratch.heapreel(&[&["tune", "--max-rss", "60M", "--"], &command[..]].concat()).ok();
        assert!(text.stdout.starts_with("export RUBY_GC_") && !text.stdout.contains("noise"), "{}", text.stdout);
        assert!(unwrapped(&text.stdout).contains("now predicted measured without measured with cycles"));
        assert!(text.stderr.contains("run 1: recorded") && text.stderr.contains("run 7: with RUBY_GC_"));
        assert!(text.stderr.contains("tuning app.rb in") && text.stderr.contains("(worker 1)"), "{}", text.stderr);
        assert_eq!(scratch.list("."), ["app.rb"]);
    });
}

#[test]
fn a_command_that_cannot_be_compared_is_refused() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let fails = |command: &[&str], words: &str| {
        let ran = scratch.heapreel(&[&["tune", "--max-rss", "60M", "--"], command].concat());
        assert!(ran.code == Some(1) && ran.stdout.is_empty() && ran.stderr.contains(words), "{}", ran.stderr);
    };
    fails(&["no-such-command"], "command not found");
    fails(&["true"], "started no Ruby");
    fails(&[&ruby.path, "-e", "exit 3"], "failed with status 3");
    fails(&[&ruby.path, "-e", &format!("{CHURN}exit!(0)")], "`exit!`");
    fails(&[&ruby.path, "-e", &format!("GC.measure_total_time = false; {CHURN}")], "GC.measure_total_time");
    for usage in [&["tune"][..], &["tune", "out", "--", "ruby"], &["tune", "out", "--runs", "2"]] {
        assert_eq!(scratch.heapreel(usage).code, Some(2));
    }
    assert!(unwrapped(&scratch.heapreel(&["tune", "--help"]).ok().stdout).contains("the command runs several times"));
}

#[test]
fn a_signal_ends_it_even_if_the_command_traps_that_and_leaves_nothing_behind() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    scratch.write(
        "app.rb",
        format!("trap('TERM') {{ exit }}; (File.write('pid', $$); sleep) unless ENV['HEAPREEL_DIR']\n{CHURN}"),
    );
    fs::create_dir(scratch.path("tmp")).unwrap();
    let mut command = scratch.command(HEAPREEL, &["tune", "--max-rss", "60M", "--", &ruby.path, "app.rb"]);
    let running = Running::start(command.env("TMPDIR", scratch.path("tmp")));
    wait_until("the second run", || scratch.path("pid").exists());
    running.signal(libc::SIGTERM);
    let ran = running.finish();
    assert!(ran.code == Some(1) && ran.stderr.contains("was interrupted"), "{}", ran.stderr);
    assert!(scratch.list("tmp").iter().all(|name| name.starts_with("heapreel-")), "{:?}", scratch.list("tmp"));
}

#[test]
fn the_lines_that_ask_for_cycles_are_named_and_heapreels_own_cycle_is_not() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("odd\x1b[31m.rb", "\n9.times { GC.start }\n2.times { GC.start(full_mark: false) }");
        scratch.record(ruby, &["--final-gc"], "load \"./odd\\e[31m.rb\"");
        let found = scratch.heapreel(&["tune", "out", "--json"]).ok().json();
        let calls = found["calls"].as_array().unwrap().iter();
        let mut calls = Vec::from_iter(calls.map(|call| (number(&call["line"]), number(&call["cycles"]))));
        calls.sort_by(|a, b| a.0.total_cmp(&b.0));
        assert_eq!((calls, settings(&found)), (vec![(2.0, 9.0), (3.0, 2.0)], vec![]));
        let text = unwrapped(&scratch.heapreel(&["tune", "out"]).ok().stdout);
        assert!(text.contains("odd\\u{1b}[31m.rb:2: 9 cycles") && text.contains("No setting helps"), "{text}");
    });
}

#[test]
fn it_starts_from_the_settings_in_effect() {
    on_each_ruby(|ruby, scratch| {
        let mut sizes = ["RUBY_GC_HEAP_INIT_SLOTS", "RUBY_GC_HEAP_0_INIT_SLOTS"];
        sizes.rotate_left(usize::from(ruby.version >= (3, 3, 0)));
        let [read, unread] = sizes;
        let variables =
            [(read, "300k"), (unread, "50000"), ("RUBY_GC_MALLOC_LIMIT", "64MB"), ("RUBY_GC_TOKEN", "s3cret")];
        record_with(scratch, ruby, &variables, &format!("ENV['RUBY_GC_HEAP_GROWTH_FACTOR'] = '3'\n{CHURN}"));
        let found = scratch.heapreel(&["tune", "out", "--json"]).ok().json();
        assert_eq!(found["settings_in_effect"], serde_json::json!({ read: "300k" }));
        assert_eq!(found["settings_ignored"], serde_json::json!({ unread: "50000", "RUBY_GC_MALLOC_LIMIT": "64MB" }));
        let (recorded, replayed) = (number(&found["before"]["cycles"]), number(&found["replayed"]["cycles"]));
        assert!(recorded < 12.0 && (recorded - replayed).abs() <= 2.0, "{found}");
        assert_eq!(scratch.run("grep", &["-r", "s3cret", "out"]).code, Some(1));
    });
}

#[test]
fn nothing_is_advised_for_a_small_gain_a_small_budget_or_a_bad_replay() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let says = |flags: &[&str], words: &str| {
        let text = unwrapped(&scratch.heapreel(&[&["tune", "out"], flags].concat()).ok().stdout);
        assert!(text.starts_with("No settings are advised.") && text.contains(words), "{text}");
    };
    let points_to_tune = || scratch.heapreel(&["report", "out"]).ok().stdout.contains("$ heapreel tune out");
    let busy = "clock = -> { Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) }
        150_000.times { [] }
        nil while clock.() < 50e-9 * GC.total_time";
    record_with(&scratch, &ruby, &[], busy);
    says(&["--max-rss", "1G"], "GC takes only");
    assert!(!points_to_tune());

    record_with(&scratch, &ruby, &[], CHURN);
    says(&["--max-rss", "5M"], "passes the budget of 5.00 MiB already");
    assert!(points_to_tune());

    // The heap grows without a cycle, which no setting explains.
    let disabled = "6.times { GC.disable; 300_000.times { [] }; GC.enable; GC.start }";
    record_with(&scratch, &ruby, &[], disabled);
    says(&[], "It misses the");
}

#[test]
fn memory_that_garbage_holds_unseen_is_estimated_or_named() {
    let scratch = Scratch::new();
    record_with(&scratch, &newest_ruby(), &[], &format!("{CHURN}1500.times {{ Fiber.new {{ Fiber.yield }}.resume }}"));
    let text = unwrapped(&scratch.heapreel(&["tune", "out", "--max-rss", "100M"]).ok().stdout);
    assert!(text.contains("The program made 1,500 Fiber objects."), "{text}");

    // A Hash's table in the transient heap is several times its slot.
    for ruby in rubies_that("Ruby 3.2 or older", |ruby| ruby.version < (3, 3, 0)) {
        scratch.write("app.rb", CHURN.replace("[i];", "{ id: i };"));
        let found = prove(&scratch, &["--max-rss", "50M"], &[&ruby.path, "app.rb"]);
        let peak = |key: &str| number(&found["trials"][0][key]["peak_rss"]);
        assert!((peak("measured") / peak("predicted") - 1.0).abs() < 0.15);
    }
}

#[test]
fn the_verdicts_command_gives_advice() {
    on_one_ruby(|ruby, scratch| {
        // It has more cycles than the verdict looks at.
        scratch.record(ruby, &[], &CHURN.replace("400_000", "100_000").replace("1_200_000", "5_000_000"));
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        assert!(number(&report["gc"]["count"]) > 300.0);
        let sentence = report["verdict"].as_array().unwrap().iter().find(|it| it["about"] == "gc").unwrap();
        let words = Vec::from_iter(sentence["command"].as_str().unwrap().split(' ').skip(1));
        assert!(scratch.heapreel(&words).ok().stdout.starts_with("export RUBY_GC_"));
    });
}

#[test]
fn a_reel_that_cannot_support_a_prediction_is_refused() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    let refuses = |dir: &str, words: &[&str]| scratch.heapreel(&["tune", dir]).refused(1, words);
    refuses(&format!("{PROJECT}/tests/fixtures/format-1-memory"), &["an earlier heapreel", "record the program again"]);

    record_with(
        &scratch,
        &ruby,
        &[],
        "require 'objspace'; ObjectSpace.dump_all(output: File.open('a.json', 'w')).close",
    );
    refuses("out", &["a prediction needs 4", "record a longer run"]);
    scratch.heapreel(&["import", "a.json", "-o", "dumps"]).ok();
    refuses("dumps", &["it is an import"]);

    record_with(&scratch, &ruby, &[], "GC.stress = true; 9.times { [] }; GC.stress = false");
    refuses("out", &["GC.stress"]);

    // With a segment for each event, a lost one leaves a gap.
    record_with(&scratch, &ruby, &[("HEAPREEL_SEGMENT_BYTES", "0")], "9.times { GC.start }");
    fs::remove_file(scratch.path(format!("out/reels/{}/000009.seg", scratch.list("out/reels")[0]))).unwrap();
    fs::remove_file(scratch.path(format!("out/reels/{}/000010.seg", scratch.list("out/reels")[0]))).unwrap();
    let ran = scratch.heapreel(&["tune", "out"]);
    assert!(ran.code == Some(1) && ran.stderr.contains("it has gaps"), "{}", ran.stderr);
}
