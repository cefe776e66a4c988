//! `check --max-rss` and `--max-growth`.

use crate::harness::{Ran, Scratch, newest_ruby};

/// Keeps 40 MiB more at the end than after its first rounds.
const GROWS: &str = "kept = []; 40.times { 2000.times { Object.new }; kept << 'x' * (1 << 20); GC.start }";

fn check(scratch: &Scratch, budgets: &str) -> Ran {
    scratch.heapreel(&[vec!["check", "out"], budgets.split_whitespace().collect()].concat())
}

#[track_caller]
fn assert_unjudged(scratch: &Scratch, budget: &str, reason: &str) {
    let ran = check(scratch, budget);
    ran.refused(1, &[budget]);
    assert!(ran.stdout.contains("cannot be judged") && ran.stdout.contains(reason), "{ran:?}");
}

#[test]
fn the_peak_and_the_growth_are_held_to_the_byte() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &[], GROWS);
    let memory = &scratch.heapreel(&["report", "out", "--json"]).ok().json()["memory"];
    let [peak, growth] = [&memory["peak_rss"], &memory["growth"]["rss"]].map(|bytes| bytes.as_u64().unwrap());
    assert!((30 << 20..50 << 20).contains(&growth) && peak > growth, "{memory:#}");

    check(&scratch, &format!("--max-rss {peak} --max-growth {growth}")).ok();
    let (rss, grown) = (format!("--max-rss {}", peak - 1), format!("--max-growth {}", growth - 1));
    check(&scratch, &format!("{rss} {grown}")).refused(1, &[&rss, &grown]);

    let ran = check(&scratch, "--max-rss 1.5G --max-growth 10MiB");
    assert!(ran.stdout.contains("ok    --max-rss 1536M: the highest RSS"), "{ran:?}");
    assert!(ran.stdout.contains("FAIL  --max-growth 10M: RSS grew by"), "{ran:?}");
    for wrong in ["--max-rss much", "--max-growth=-1", "--max-rss 5X"] {
        let ran = check(&scratch, wrong);
        assert!(ran.code == Some(2) && ran.stderr.contains("such as 500M"), "{ran:?}");
    }
}

#[test]
fn a_peak_that_has_passed_breaks_only_max_rss() {
    let scratch = Scratch::new();
    let program =
        "20.times { |n| 2000.times { Object.new }; big = 'x' * (n == 10 ? 99 << 20 : 1); GC.start; big.clear }";
    scratch.record(&newest_ruby(), &[], program);
    check(&scratch, "--max-rss 90M").refused(1, &["--max-rss 90M"]);
    check(&scratch, "--max-growth 10M").ok();
}

#[test]
fn what_was_not_seen_is_not_judged() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let (rss, growth) = ("--max-rss 1G", "--max-growth 1G");
    scratch.record(&ruby, &[], &format!("{GROWS}; exit!(0)"));
    [rss, growth].into_iter().for_each(|budget| assert_unjudged(&scratch, budget, "no end"));
    assert!(check(&scratch, "--max-rss 20M").stdout.contains("FAIL  --max-rss 20M: the highest RSS"));

    scratch.record(&ruby, &["--force", "--max-size", "64K"], "60.times { 20_000.times { [] << +'' }; GC.start }");
    [rss, growth].into_iter().for_each(|budget| assert_unjudged(&scratch, budget, "was deleted"));

    scratch.record(&ruby, &["--force"], "GC.disable; $kept = 'x' * (8 << 20)");
    assert_unjudged(&scratch, growth, "start-up");
    check(&scratch, rss).ok();

    scratch
        .run(&ruby.path, &["-robjspace", "-e", "File.open('1.json', 'w') { ObjectSpace.dump_all(output: _1) }"])
        .ok();
    scratch.heapreel(&["import", "1.json", "-o", "out", "--force"]).ok();
    [rss, growth].into_iter().for_each(|budget| assert_unjudged(&scratch, budget, "heap dumps"));
}

#[test]
fn an_idle_master_is_held_to_max_rss() {
    let scratch = Scratch::new();
    let program = "Process.wait(fork { 10.times { 50_000.times { Object.new }; GC.start } }); $big = 'x' * (99 << 20)";
    scratch.record(&newest_ruby(), &[], program);
    let ran = check(&scratch, "--max-rss 90M");
    ran.refused(1, &["--max-rss 90M"]);
    let lines = |label| ran.stdout.lines().filter(|line| line.starts_with(label)).count();
    assert_eq!((lines("FAIL"), lines("ok")), (1, 1), "{ran:?}");
    check(&scratch, "--max-rss 1G --max-growth 1G").ok();
}
