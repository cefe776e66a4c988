//! Programs that are hard on a recorder print the same and exit the same with it, and their reels are true.

use super::harness::{PROJECT, Ran, Ruby, Scratch, is_soak, newest_ruby, oldest_ruby, on_each_ruby, on_each_ruby_that};
use super::{audit, has_yjit, native, only_reel, record};
use crate::reel::wire::settings::Settings;
use crate::replay::Reel;

/// What a run showed, and apart from that the recorder's own lines.
fn shown(ran: &Ran) -> ((Option<i32>, String, String), Vec<String>) {
    let (own, rest): (Vec<_>, Vec<_>) =
        ran.stderr.lines().map(String::from).partition(|line| line.starts_with("heapreel: "));
    ((ran.code, ran.stdout.clone(), rest.join("\n")), own)
}

/// Runs a program plainly, recorded, and recorded with sites, samples of malloc and frequent full scans. The last has all
/// the hooks of the second, so outside `make soak` only the oldest and the newest Ruby run both.
fn check(ruby: &Ruby, name: &str, flags: &[&str]) -> Vec<Reel> {
    let program = format!("{PROJECT}/tests/programs/hard/{name}.rb");
    let args = [flags, &[&program]].concat();
    let (plain, _) = shown(&Scratch::new().run(&ruby.path, &args));
    assert_eq!(plain.0, Some(i32::from(name == "failing")), "{plain:?}");

    let with_ractors = name.ends_with("ractors");
    let gives_way = with_ractors && matches!(ruby.version, (3, 1, ..4) | (3, 2, ..3));
    let runs_both = is_soak() || [oldest_ruby(), newest_ruby()].iter().any(|end| end.path == ruby.path);
    let ways = [(Some(1), Some(8 << 10), "0"), (None, None, "67108864")].into_iter().take(1 + usize::from(runs_both));
    let check_way = |(sites, malloc, segment): (Option<u32>, Option<u64>, &str)| {
        let settings = Settings { sites, malloc, ..Settings::default() };
        let run = record(ruby, &args, &settings, &[("HEAPREEL_SEGMENT_BYTES", segment)]);
        let (recorded, own) = shown(&run.ran);
        assert_eq!(recorded, plain);
        assert_eq!(own.len(), usize::from(gives_way), "{own:?}");

        let reel = only_reel(&run.folder.path(""));
        assert!(reel.is_complete());
        assert_eq!(reel.has_blocks(), malloc.is_some());
        assert_eq!(reel.notices.iter().any(|notice| notice.text.contains("bug 18464")), gives_way);
        let drops_sites = with_ractors && sites.is_some() && matches!(ruby.version, (3, 4, _));
        assert_eq!(reel.notices.iter().any(|notice| notice.text.contains("sites and create probes end")), drops_sites);
        audit::agrees_with_counters(&reel, with_ractors);
        assert_eq!(audit::agrees_with_full_scans(&run.folder.path(""), &reel) > 0, sites.is_some());
        reel
    };
    ways.map(check_way).collect()
}

fn check_sees_every_cycle(ruby: &Ruby, name: &str, flags: &[&str]) {
    for reel in check(ruby, name, flags) {
        assert!(reel.cycles() > 0 && reel.gaps.is_empty());
    }
}

macro_rules! sees_every_cycle {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            on_each_ruby(|ruby, _| check_sees_every_cycle(ruby, stringify!($name), &[]));
        }
    )*};
}

sees_every_cycle! {
    threads_and_fibers end_of_stack stress disable incremental compact auto_compact finalizers
    object_space anonymous_classes proxies odd_names grow_and_shrink closed_descriptors failing exit_while_marking
    stack_overflow frozen
}

#[test]
fn collect_at_stack_end() {
    let folder = Scratch::new();
    let Some(extension) = native::build(&folder, "stack_end", "stack_end.so", &[]) else { return };
    on_each_ruby(|ruby, _| check_sees_every_cycle(ruby, "collect_at_stack_end", &["-r", &extension]));
}

#[test]
fn warmup() {
    on_each_ruby_that(
        "has Process.warmup",
        |ruby| ruby.version >= (3, 3, 0),
        |ruby, _| check_sees_every_cycle(ruby, "warmup", &[]),
    );
}

#[test]
fn minor_only() {
    on_each_ruby_that(
        "has GC.config",
        |ruby| ruby.version >= (3, 4, 0),
        |ruby, _| check_sees_every_cycle(ruby, "minor_only", &[]),
    );
}

#[test]
fn yjit() {
    on_each_ruby_that("has YJIT", has_yjit, |ruby, _| check_sees_every_cycle(ruby, "yjit", &["--yjit"]));
}

#[test]
fn cycles_hidden_by_another_hook_are_counted() {
    on_each_ruby(|ruby, _| {
        for reel in check(ruby, "traced", &[]) {
            assert!(reel.gaps.iter().all(|gap| gap.reason.contains("trace_object_allocations")));
            assert_eq!(reel.missed_cycles() > 0, ruby.version < (3, 4, 0));
        }
    });
}

#[test]
fn ractors() {
    on_each_ruby(|ruby, _| {
        for reel in ["busy_ractors", "short_ractors"].into_iter().flat_map(|name| check(ruby, name, &[])) {
            assert!(reel.gaps.iter().all(|gap| gap.reason.contains("Ractor")));
            assert!(ruby.version.0 < 4 || reel.gaps.is_empty());
            // The hooks are back by the program's last collection.
            let last = reel.last().cycle;
            assert!(reel.gaps.iter().all(|gap| !gap.cycles.contains(&last)), "{:?}", reel.gaps);
        }
    });
}

#[test]
fn tests_that_run_in_an_earlier_exit_handler_are_recorded() {
    on_each_ruby(|ruby, _| {
        let test = "class T < Minitest::Test; def test_it = 5.times { GC.start } && warn(GC.count); end";
        let run =
            record(ruby, &["-rminitest/autorun", "-e", test], &Settings { final_gc: true, ..Settings::default() }, &[]);
        let count: u64 = run.ran.stderr.trim().parse().unwrap();
        let reel = only_reel(&run.folder.path(""));
        assert!(
            reel.is_complete() && reel.moments.iter().any(|moment| moment.major && moment.cycle > count),
            "the final collection comes after the tests"
        );
    });
}
