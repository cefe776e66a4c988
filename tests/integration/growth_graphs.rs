//! `record --holders=growth` and `--diagnose` on real Rubies.

use std::fs;

use serde_json::Value;

use crate::harness::{HEAPREEL, PROJECT, Ran, Ruby, Scratch, newest_ruby, on_each_ruby, on_one_ruby};

const KILLED: i32 = 128 + 9;

fn program(name: &str) -> String {
    format!("{PROJECT}/tests/programs/{name}.rb")
}

/// Records with a graph after every cycle.
fn record_eagerly(scratch: &Scratch, ruby: &Ruby, flags: &[&str], args: &[&str]) -> Ran {
    let words = [&["record", "-o", "out", "--force", "--no-frames"], flags, &["--", &ruby.path], args].concat();
    Ran::of(scratch.command(HEAPREEL, &words).env("HEAPREEL_GRAPH_SPACING", "0"))
}

fn graph_cycles(reel: &Value) -> Vec<u64> {
    reel["graph_cycles"].as_array().unwrap().iter().map(|cycle| cycle.as_u64().unwrap()).collect()
}

fn has_notice(scratch: &Scratch, words: &str) -> bool {
    scratch.reels()[0]["notices"].to_string().contains(words)
}

#[track_caller]
fn path_to(scratch: &Scratch, class: &str) -> String {
    let found = scratch.heapreel(&["holders", "out", "--json", "--class", class]).ok().json();
    let words = found["paths"][0]["path"].as_array().unwrap_or_else(|| panic!("{class}: {found}"));
    Vec::from_iter(words.iter().map(|word| word.as_str().unwrap())).join(" → ")
}

#[track_caller]
fn assert_names(scratch: &Scratch, ruby: &Ruby) {
    let storage = [("InStorage", "thread-local :store → Array"), ("InPausedFiber", "thread-local :request → Array")];
    let always = [
        ("InConstant", "KEPT → Array"),
        ("InGlobal", "$kept →"),
        ("InAlias", "$aliased →"),
        ("InVariable", "HOLDER → Object → @kept"),
        ("InLocal", "top-level variable top →"),
        ("InThreadLocal", "Thread → thread-local :audit → Array"),
        ("InThreadVariable", "Thread → thread variable :pool → Array"),
        ("InFinalizer", "a finalizer →"),
        ("InLoadPath", "$LOAD_PATH → Array"),
        ("InFeatures", "$LOADED_FEATURES → Array"),
        ("InOutput", "$stdout →"),
    ];
    for (class, words) in always.into_iter().chain(storage.into_iter().filter(|_| ruby.version >= (3, 2, 0))) {
        let path = path_to(scratch, class);
        assert!(path.contains(words), "{class}: {path}");
    }
}

#[test]
fn the_last_graph_of_a_killed_process_has_every_name_and_every_marked_object() {
    on_each_ruby(|ruby, scratch| {
        let ran = record_eagerly(scratch, ruby, &["--holders=growth"], &[&program("graphs/names"), "kill"]);
        assert_eq!(ran.code, Some(KILLED), "{ran:?}");
        assert_names(scratch, ruby);
        // The two differ by what stale words on the machine stack hold.
        let objects = scratch.heapreel(&["holders", "out", "--json"]).ok().json()["objects"].as_u64().unwrap();
        let marked: u64 = ran.stdout.trim().parse().unwrap();
        assert!(objects.abs_diff(marked) < 50, "{objects} of {marked}");
    });
}

#[test]
fn the_graph_at_the_end_has_the_same_names() {
    on_one_ruby(|ruby, scratch| {
        record_eagerly(scratch, ruby, &["--holders"], &[&program("graphs/names")]).ok();
        assert_eq!(graph_cycles(&scratch.reels()[0]).len(), 1);
        assert_names(scratch, ruby);
    });
}

#[test]
fn the_program_does_not_notice_a_graph() {
    on_each_ruby(|ruby, scratch| {
        record_eagerly(scratch, ruby, &["--diagnose"], &[&program("graphs/unnoticed")]).all_checked();
        assert!(scratch.reels().iter().all(|reel| reel["complete"] == true));
        assert!(!has_notice(scratch, "graphs of the growing heap"));
    });
}

#[test]
fn a_graph_is_taken_of_whatever_is_half_built_while_the_program_runs() {
    on_each_ruby(|ruby, scratch| {
        let script = "load ARGV[0]; GC.start; p GC.count; $stdout.flush; exit!(0)";
        let ran =
            record_eagerly(scratch, ruby, &["--diagnose"], &["-e", script, &program("faults/awkward_objects")]).ok();
        assert_eq!(ran.stdout, format!("ok\n{}\n", graph_cycles(&scratch.reels()[0]).last().unwrap()));
    });
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn the_hard_programs_end_as_they_would_without_graphs() {
    on_each_ruby(|ruby, scratch| {
        for entry in fs::read_dir(format!("{PROJECT}/tests/programs/hard")).unwrap() {
            let path = entry.unwrap().path().into_os_string().into_string().unwrap();
            let (plain, ran) =
                (scratch.run(&ruby.path, &[&path]), record_eagerly(scratch, ruby, &["--diagnose"], &[&path]));
            assert_eq!(ran.code, plain.code, "{path}: {ran:?}");
        }
    });
}

#[test]
fn a_short_peak_of_a_few_huge_strings_gets_a_graph_that_is_kept() {
    const PEAK: &str = r#"Blob = Class.new(String)
        def peak = Array.new(4) { Blob.new("x") << "x" * 40_000_000 }.size
        20.times { GC.start(full_mark: false) }
        peak
        puts GC.count
        3.times { GC.start }"#;
    on_one_ruby(|ruby, scratch| {
        let top: u64 = scratch.record(ruby, &["--holders=growth"], PEAK).stdout.trim().parse().unwrap();
        let cycles = graph_cycles(&scratch.reels()[0]);
        assert!(cycles.iter().any(|cycle| (top - 1..=top).contains(cycle)), "{top} {cycles:?}");
    });
}

#[test]
fn a_reel_keeps_few_graphs_ignores_a_half_written_one_and_loses_all_to_force() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let script = "30.times { Array.new(1000) { [] }; GC.start }; p GC.count; $stdout.flush; exit!(0)";
    let last: u64 =
        record_eagerly(&scratch, &ruby, &["--holders=growth"], &["-e", script]).ok().stdout.trim().parse().unwrap();
    let reel = scratch.reels().remove(0);
    let (cycles, folder) = (graph_cycles(&reel), format!("out/reels/{}", reel["id"].as_str().unwrap()));
    assert!(cycles.len() == 7 && cycles[6] == last && cycles[1] < last - 12, "{cycles:?}");
    assert_eq!(scratch.list(&folder).len(), 8);
    assert!(scratch.heapreel(&["info", "out"]).ok().stdout.contains("7 reference graphs"));

    let newest = scratch.path(format!("{folder}/{last:06}.graph"));
    let bytes = fs::read(&newest).unwrap();
    fs::write(&newest, &bytes[..bytes.len() - 1]).unwrap();
    assert_eq!(graph_cycles(&scratch.reels()[0]), cycles[..6]);

    scratch.record(&ruby, &["--force"], "");
    assert!(!scratch.path(folder).exists());
}

#[test]
fn graphs_count_toward_the_size_limit() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let script = ["-e", "200.times { Array.new(10_000) { [] }; GC.start(full_mark: false) if _1 % 5 == 4 }; exit!(0)"];
    record_eagerly(&scratch, &ruby, &["--holders=growth", "--max-size=1500K"], &script).ok();
    let reel = scratch.reels().remove(0);
    assert!(
        reel["bytes"].as_u64() <= Some(1500 << 10) && reel["deleted_segments"] != 0 && reel["graph"] == true,
        "{reel}"
    );

    record_eagerly(&scratch, &ruby, &["--holders=growth", "--max-size=200K"], &["-e", "GC.start; exit!(0)"]).ok();
    assert!(scratch.reels()[0]["graph"] == false && has_notice(&scratch, "--max-size"));
}

#[test]
fn no_graph_is_taken_while_memory_is_short() {
    const SHORT: &str = r#"GC.start
        Process.setrlimit(:AS, (File.read("/proc/self/status")[/VmSize:\s*(\d+)/, 1].to_i + 6000) * 1024, Process::RLIM_INFINITY)
        GC.start
        short = GC.count
        Process.setrlimit(:AS, Process::RLIM_INFINITY)
        GC.start
        p short"#;
    on_one_ruby(|ruby, scratch| {
        let short: u64 =
            record_eagerly(scratch, ruby, &["--holders=growth"], &["-e", SHORT]).ok().stdout.trim().parse().unwrap();
        let cycles = graph_cycles(&scratch.reels()[0]);
        assert!(cycles.ends_with(&[short - 1, short + 1, short + 2]), "{short} {cycles:?}");
        assert!(has_notice(scratch, "too little memory"));
    });
}

#[test]
fn a_walk_that_meets_an_array_too_large_for_the_memory_ends_and_the_recording_goes_on() {
    const LARGE: &str = r#"large = Array.new(3_000_000, +"item")
        Process.setrlimit(:AS, (File.read("/proc/self/status")[/VmSize:\s*(\d+)/, 1].to_i + 20_000) * 1024, Process::RLIM_INFINITY)
        require "heapreel"
        Heapreel.record("out", frames: false, holders: :growth) do
          GC.start
          print GC.count, " ", GC.enable
          large.clear
          GC.start
        end"#;
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let words = ["record", "-o", "outer", "--no-frames", "--paused", "--", &ruby.path, "-e", LARGE];
    let ran = Ran::of(scratch.command(HEAPREEL, &words).env("HEAPREEL_GRAPH_SPACING", "0")).ok();
    let short: u64 = ran.stdout.strip_suffix(" false").unwrap().parse().unwrap();
    let reel = scratch.reels().remove(0);
    assert!(reel["complete"] == true && graph_cycles(&reel)[0] == short + 1, "{short} {reel}");
    assert!(has_notice(&scratch, "too little memory"));
}

#[test]
fn no_graph_is_taken_beside_another_ractor() {
    const BESIDE: &str = "GC.start; p GC.count; other = Class.new(Ractor).new { Ractor.receive }; 3.times { GC.start }
        $stdout.flush; exit!(0)";
    on_each_ruby(|ruby, scratch| {
        let ran = record_eagerly(scratch, ruby, &["--holders=growth"], &["-W0", "-e", BESIDE]).ok();
        assert_eq!(graph_cycles(&scratch.reels()[0]).last(), Some(&ran.stdout.trim().parse().unwrap()));
        assert!(has_notice(scratch, "Ractor"));
    });
}

#[test]
fn diagnose_turns_on_what_a_verdict_needs_and_yields_to_explicit_rates() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let found = || {
        let reel = scratch.reels().remove(0);
        (reel["site_rate"].as_u64(), reel["malloc_rate"].as_u64(), graph_cycles(&reel).len().min(2))
    };
    for (flags, expected) in [
        (&["--diagnose"][..], (Some(1), Some(64 << 10), 2)),
        (&["--sites=10", "--diagnose", "--malloc=1M", "--holders"], (Some(10), Some(1 << 20), 2)),
        (&["--holders=growth"], (None, None, 2)),
    ] {
        record_eagerly(&scratch, &ruby, flags, &["-e", "GC.start"]).ok();
        assert_eq!(found(), expected, "{flags:?}");
    }
    scratch
        .heapreel(&["record", "-o", "out", "--force", "--no-frames", "--holders", &ruby.path, "-e", "GC.start"])
        .ok();
    assert_eq!(found(), (None, None, 1));
    let refused = scratch.heapreel(&["record", "--holders=often", "ruby"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("growth"), "{refused:?}");

    for (keywords, expected) in
        [("diagnose: true, sites: 10", (Some(10), Some(64 << 10), 2)), ("holders: :growth", (None, None, 2))]
    {
        let script = format!(
            "require 'heapreel'; Heapreel.record('out', force: true, frames: false, {keywords}) {{ GC.start }}"
        );
        let words = ["record", "-o", "outer", "--force", "--no-frames", "--paused", "--", &ruby.path, "-e", &script];
        Ran::of(scratch.command(HEAPREEL, &words).env("HEAPREEL_GRAPH_SPACING", "0")).ok();
        assert_eq!(found(), expected, "{keywords}");
    }
}
