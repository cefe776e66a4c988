//! `--max-total-size`, which the recorded processes keep among themselves.

use crate::harness::{HEAPREEL, Ran, Scratch, newest_ruby};

/// `stored` gives the bytes of the reels in `out`, and `job` forks a child that ends as one of Resque's does.
const JOBS: &str = r#"
    def stored = Dir["out/reels/*/*"].sum { |path| File.size?(path) || 0 }
    def job(cycles = 3) = fork { cycles.times { 9000.times { |i| i.odd? ? [] : +"" }; GC.start(full_mark: false) }; exit!(0) }
"#;

#[test]
fn a_fork_for_each_job_stays_within_the_limit_and_the_newest_are_kept() {
    let scratch = Scratch::new();
    let program = "sizes = Array.new(60) { $last = Process.wait(job); stored }; puts sizes.max, $last";
    let ran = scratch.record(&newest_ruby(), &["--max-total-size", "2M"], &format!("{JOBS}{program}"));
    let (most, last) = ran.stdout.trim().split_once('\n').unwrap();
    assert!((1 << 20..=2 << 20).contains(&most.parse::<u64>().unwrap()), "{ran:?}");
    assert!(!ran.stderr.contains("cannot write") && ran.stderr.contains("--max-total-size deleted"), "{ran:?}");

    let info = scratch.heapreel(&["info", "out", "--json"]).ok().json();
    let (reels, deleted) = (info["reels"].as_array().unwrap(), info["deleted_reels"].as_u64().unwrap());
    assert!(deleted > 20 && reels.len() as u64 + deleted == 61, "{info:#}");
    assert!(reels.iter().any(|reel| reel["id"] == format!("{last}-1")), "{info:#}");
    assert!(reels.iter().any(|reel| reel["role"] == "master" && reel["complete"] == true), "{info:#}");
    assert!(scratch.list("out/.heapreel").len() < reels.len() + 5);

    let checked = scratch.heapreel(&["check", "out", "--max-rss", "1G"]);
    assert!(checked.code == Some(1) && checked.stdout.contains(&format!("deleted {deleted} reels")), "{checked:?}");
    scratch.record(&newest_ruby(), &["--force"], "");
    scratch.heapreel(&["check", "out", "--max-rss", "1G"]).ok();
}

#[test]
fn processes_that_write_at_once_keep_it_without_heapreel_record() {
    let scratch = Scratch::new();
    let program = r#"require "heapreel"
        Heapreel.record("out", frames: false, max_total_size: "3M") { 4.times { job(150) }; Process.waitall }
        print stored"#;
    scratch.write("app.rb", format!("{JOBS}{program}"));
    // The paused `record` only offers the library.
    let command = ["record", "-o", "outer", "--paused", "--", &newest_ruby().path, "app.rb"];
    let ran = Ran::of(&mut scratch.command(HEAPREEL, &command)).ok();
    assert!((1 << 20..=3 << 20).contains(&ran.stdout.parse::<u64>().unwrap()), "{ran:?}");
    assert!(!ran.stderr.contains("cannot write"), "{ran:?}");
    let reels = scratch.reels();
    assert!(
        reels.iter().all(|reel| reel["damage"] == serde_json::json!([]) && reel["missed_cycles"] == 0),
        "{reels:#?}"
    );
    assert!(reels.iter().any(|reel| reel["deleted_segments"].as_u64() > Some(0)), "{reels:#?}");
    scratch.heapreel(&["report", "out"]).ok();
}

#[test]
fn a_limit_that_is_too_small_ends_no_reel() {
    let scratch = Scratch::new();
    let ran = scratch.record(
        &newest_ruby(),
        &["--max-total-size", "1"],
        &format!("{JOBS}3.times {{ job(9) }}; Process.waitall"),
    );
    assert!(!ran.stderr.contains("cannot write"), "{ran:?}");
    assert!(scratch.reels().iter().any(|reel| reel["complete"] == true));
}
