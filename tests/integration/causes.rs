//! The causes of growth, on programs whose truth is known. `docs/internals/causes.md` says when one is right.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{
    HEAPREEL, PROJECT, Ran, Ruby, Scratch, newest_ruby, on_one_ruby, rubies_that, skip, system_ruby_with,
};

const MIB: f64 = (1 << 20) as f64;

/// A row of a `truth.tsv`; `None` is not asked.
struct Case {
    folder: String,
    name: String,
    ruby: String,
    kind: Option<String>,
    mib: Option<f64>,
    holder: Option<String>,
    certain: bool,
    leaks: Option<usize>,
}

fn cases(set: &str) -> Vec<Case> {
    let folder = format!("{PROJECT}/tests/programs/{set}");
    let case = |line: &str| {
        let cells: Vec<&str> = line.split('\t').collect();
        let asked = |at: usize| Some(cells[at].to_owned()).filter(|cell| cell != "-");
        Case {
            folder: folder.clone(),
            name: cells[0].into(),
            ruby: cells[1].into(),
            kind: asked(2),
            mib: asked(3).map(|mib| mib.parse().unwrap()),
            holder: asked(4),
            certain: cells[5] == "yes",
            leaks: asked(6).map(|leaks| leaks.parse().unwrap()),
        }
    };
    fs::read_to_string(format!("{folder}/truth.tsv")).unwrap().lines().skip(1).map(case).collect()
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

fn is_leak(cause: &Value) -> bool {
    cause["kind"] == "leak" || cause["kind"] == "native_leak"
}

fn leaks(report: &Value) -> Vec<&Value> {
    rows(&report["causes"]).iter().filter(|cause| is_leak(cause)).collect()
}

fn json(scratch: &Scratch, folder: &str) -> Value {
    scratch.heapreel(&["report", folder, "--json"]).ok().json()
}

fn verdict(report: &Value) -> String {
    rows(&report["verdict"]).iter().map(|sentence| sentence["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

/// `scripts/rubies` fetches it beside the others.
fn ruby_whose_json_leaks() -> Option<Ruby> {
    let path = Path::new(&newest_ruby().path).ancestors().nth(3).map(|folder| folder.join("3.3.3/bin/ruby"));
    let found = path.filter(|path| path.exists()).map(|path| Ruby::at(path.to_str().unwrap()));
    found.or_else(|| (skip("Ruby 3.3.3, which `make test` fetches if micromamba is on the PATH"), None).1)
}

impl Case {
    fn named(name: &str) -> Case {
        cases("cases").into_iter().find(|case| case.name == name).unwrap()
    }

    fn own_ruby(&self) -> Option<Ruby> {
        match self.ruby.as_str() {
            "3.1" => system_ruby_with(&["nokogiri", "actionpack", "activerecord", "sqlite3"]),
            "3.3.3" => ruby_whose_json_leaks(),
            version => {
                let minor = version.rsplit_once('.').unwrap().0;
                rubies_that(&format!("is {minor}"), |it| format!("{}.{}", it.version.0, it.version.1) == minor).pop()
            }
        }
    }

    /// Records it into `out`. `options` are Ruby's.
    fn record(&self, scratch: &Scratch, ruby: &Ruby, flags: &[&str], options: &[&str]) -> Value {
        println!("{} {flags:?} {options:?} on {}", self.name, ruby.path);
        let program = format!("{}/{}.rb", self.folder, self.name);
        let words =
            [&["record", "-o", "out", "--force", "--no-frames"], flags, &["--", &ruby.path], options, &[&program]];
        Ran::of(&mut scratch.command(HEAPREEL, &words.concat())).ok();
        json(scratch, "out")
    }

    /// What is wrong with a report. Sizes differ between Rubies, so they count only `with_size`.
    fn fault(&self, report: &Value, with_size: bool) -> Option<&'static str> {
        let (causes, leaks) = (rows(&report["causes"]), leaks(report).len());
        let Some(kind) = &self.kind else {
            return (leaks > 0 || !report["leaks_unjudged"].is_null()).then_some("a false alarm");
        };
        let Some(at) = causes.iter().position(|cause| cause["kind"] == **kind) else { return Some("the kind") };
        let cause = &causes[at];
        let source = fs::read_to_string(format!("{}/{}.rb", self.folder, self.name)).unwrap();
        let marked: Vec<usize> =
            (1..).zip(source.lines()).filter(|(_, it)| it.contains("# the cause")).map(|it| it.0).collect();
        let is_marked = |place: &Value| {
            place["file"].as_str().is_some_and(|file| file.ends_with(&format!("{}.rb", self.name)))
                && marked.iter().any(|&line| place["line"] == line)
        };
        let ratio = self.mib.filter(|_| with_size).map_or(1.0, |mib| cause["bytes"].as_f64().unwrap() / MIB / mib);
        let faults = [
            (causes[..at].iter().any(is_leak), "the order"),
            (!(1.0 / 1.5..=1.5).contains(&ratio), "the size"),
            (self.holder.as_ref().is_some_and(|word| !cause["holder"].to_string().contains(word)), "the holder"),
            (self.certain && cause["certain"] != true, "the certainty"),
            (
                !marked.is_empty() && !rows(&cause["sites"]).iter().any(|it| is_marked(it) || is_marked(&it["app"])),
                "the line",
            ),
            (self.leaks.is_some_and(|count| count != leaks), "the number of leaks"),
        ];
        faults.into_iter().find(|(is_wrong, _)| *is_wrong).map(|(_, what)| what)
    }
}

/// Runs each case under `--diagnose` on the Rubies that `rubies` gives, and fails with all that are wrong.
fn check(cases: Vec<Case>, options: &[&str], rubies: impl Fn(&Case) -> Vec<Ruby>) {
    let (scratch, mut wrong) = (Scratch::new(), Vec::new());
    for (case, ruby) in cases.iter().flat_map(|case| rubies(case).into_iter().map(move |ruby| (case, ruby))) {
        let report = case.record(&scratch, &ruby, &["--diagnose"], options);
        let is_own = case.own_ruby().is_some_and(|own| own.path == ruby.path);
        let fault = case.fault(&report, is_own);
        wrong.extend(fault.map(|fault| format!("{} on {} has {fault}:\n{}", case.name, ruby.path, verdict(&report))));
        assert!(!verdict(&report).contains("Record with"), "{}", verdict(&report));
        if case.kind.is_none() && fault.is_none() {
            scratch.heapreel(&["check", "out", "--no-leaks"]).ok();
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn on_their_own_rubies(cases: Vec<Case>, options: &[&str]) {
    check(cases, options, |case| case.own_ruby().into_iter().collect());
}

#[test]
fn the_first_half_of_the_cases_is_right() {
    on_their_own_rubies(cases("cases").into_iter().step_by(2).collect(), &[]);
}

#[test]
fn the_second_half_of_the_cases_is_right() {
    on_their_own_rubies(cases("cases").into_iter().skip(1).step_by(2).collect(), &[]);
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn the_cases_are_right_on_the_other_rubies() {
    check(cases("cases"), &[], |case| match case.ruby.as_str() {
        "3.1" | "3.3.3" => Vec::new(),
        _ => rubies_that("is any", |_| true),
    });
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn the_cases_are_right_on_top_of_ballast() {
    on_their_own_rubies(cases("cases"), &["-r", &format!("{PROJECT}/tests/programs/cases/ballast.rb")]);
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn the_further_cases_are_right() {
    on_their_own_rubies(cases("more_cases"), &[]);
}

#[test]
fn a_killed_process_has_its_holder_from_the_last_graph() {
    const PROGRAM: &str = "Job = Struct.new(:text); DONE = []
        8000.times { |i| DONE << Job.new('j' * 1000); 100.times { [i] } }
        Process.kill(:KILL, $$)";
    on_one_ruby(|ruby, scratch| {
        scratch.write("app.rb", PROGRAM);
        scratch.heapreel(&["record", "-o", "out", "--no-frames", "--diagnose", "--", &ruby.path, "app.rb"]);
        let report = json(scratch, "out");
        let [leak] = leaks(&report)[..] else { panic!("{}", verdict(&report)) };
        assert_eq!(
            (&leak["holder"][0], &leak["certain"], &leak["sites"][0]["line"]),
            (&"DONE".into(), &true.into(), &2.into())
        );
        assert!((6.0..10.0).contains(&(leak["bytes"].as_f64().unwrap() / MIB)), "{leak}");
        assert!(verdict(&report).starts_with("RSS grew by "));
    });
}

#[test]
fn with_less_recorded_growth_is_never_denied() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    for (name, flags, class, certain) in [
        ("few_big_strings", &["--final-gc"][..], None, false),
        ("few_big_strings", &["--final-gc", "--malloc"], Some("String"), true),
        ("late_leak", &["--final-gc"], Some("Session"), false),
        ("one_leak_many_classes", &["--final-gc", "--sites"], Some("Controller"), true),
        ("leak_beside_queue", &["--holders"], Some("Job"), true),
    ] {
        let report = Case::named(name).record(&scratch, &ruby, flags, &[]);
        let leak = leaks(&report)[0];
        assert!(class.is_none() || leaks(&report).len() == 1, "{}", verdict(&report));
        assert_eq!((leak["class"].as_str(), leak["certain"] == true), (class, certain), "{}", verdict(&report));
        assert!(class.is_none() || report["leaks"][0]["class"].as_str() == class);
        let certain = leaks(&report).iter().any(|leak| leak["certain"] == true);
        assert_eq!(report["leaks_unjudged"].as_str(), (!certain).then_some("uncertain_growth"));
        assert_eq!(leak["holder"][0].as_str(), flags.contains(&"--holders").then_some("FAILED"));
        assert!(flags.iter().all(|flag| !verdict(&report).contains(&format!("{flag} "))), "{}", verdict(&report));
        let check = scratch.heapreel(&["check", "out", "--no-leaks"]);
        check.refused(1, &["--no-leaks"]);
        assert_eq!(check.stdout.contains("cannot be judged"), !certain);
    }
}

#[test]
fn a_full_cache_whose_entries_outlive_the_reel_is_no_leak() {
    let source = fs::read_to_string(format!("{PROJECT}/tests/programs/faults/full_cache_short_window.rb")).unwrap();
    on_one_ruby(|ruby, scratch| {
        for program in [source.clone(), source.replace("final_gc: true", "diagnose: true")] {
            scratch.record(ruby, &["--paused", "--force"], &program);
            let report = json(scratch, "window");
            assert!(leaks(&report).is_empty() && report["leaks_unjudged"].is_null(), "{}", verdict(&report));
        }
    });
}

#[test]
fn a_cache_does_not_hide_a_leak_that_shares_its_entries() {
    const PROGRAM: &str = "class Job; end; RECENT = []; module Audit; ALL = { jobs: [] }; end
        4000.times { |i| RECENT << Job.new; Audit::ALL[:jobs] << RECENT.last; RECENT.shift if i > 1500; 100.times { [] } }";
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--diagnose"], PROGRAM);
    let report = json(&scratch, "out");
    let [leak] = leaks(&report)[..] else { panic!("{}", verdict(&report)) };
    assert_eq!((&leak["holder"][0], &leak["objects"]), (&"Audit::ALL".into(), &4000.into()));
}

#[test]
fn shapes_that_mislead_are_told_apart() {
    const WORK: &str = "def serve = 6000.times { |i| 60.times { [i] }; yield i }";
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    let daemon = "def run = (seen = []; serve { seen << 's' * 1000 }; Process.kill(:TERM, $$); sleep); run";
    let twice = "A = []; B = {}; serve { |i| A << (B[i] = 's' * 1000) }";
    for (program, said) in [
        (daemon, Some("freed only as the program ended")),
        (twice, Some("Also by ")),
        ("Q = Queue.new; serve { 2.times { Q << 's' * 1000 }; Q.pop; sleep 0.0001 }", Some(" String, from app.rb:2")),
        ("TABLE = Array.new(50_000) { 's' * 100 }; sleep 4", None),
    ] {
        scratch.write("app.rb", format!("{WORK}\n{program}"));
        let words = ["record", "-o", "out", "--force", "--no-frames", "--diagnose", "--", &ruby.path, "app.rb"];
        // The table is told by how soon it was built, which a graph at every cycle would delay.
        Ran::of(scratch.command(HEAPREEL, &words).envs(said.and(Some(("HEAPREEL_GRAPH_SPACING", "0")))));
        let report = json(&scratch, "out");
        assert_eq!(leaks(&report).len(), usize::from(said.is_some()), "{program}\n{}", verdict(&report));
        assert!(verdict(&report).contains(said.unwrap_or("No leak seen")), "{program}\n{}", verdict(&report));
    }
}

#[test]
fn a_late_part_of_a_full_cache_is_no_leak() {
    const PROGRAM: &str = "RING = Array.new(4000)
        12_000.times { |i| 100.times { [i] }; RING[i % 4000] = { text: 'r' * 1000 }; Heapreel.mark('late') if i == 10_500 }";
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--diagnose"], &format!("require 'heapreel'; {PROGRAM}"));
    let report = scratch.heapreel(&["report", "out", "--json", "--gc", "late.."]).ok().json();
    assert!(leaks(&report).is_empty() && report["leaks_unjudged"].is_null(), "{}", verdict(&report));
}

#[test]
fn a_reel_of_the_first_release_gets_its_cause() {
    let report = json(&Scratch::new(), &format!("{PROJECT}/tests/fixtures/format-1"));
    let [leak] = leaks(&report)[..] else { panic!("{}", verdict(&report)) };
    assert_eq!((&leak["objects"], &leak["holder"][0]), (&309.into(), &"top-level variable kept".into()));
    assert_eq!((&report["leaks"][0]["objects"], &report["leaks"][0]["exact"]), (&309.into(), &true.into()));
}

fn serve_with_puma(scratch: &Scratch, leaks: bool) -> Option<Ran> {
    let ruby = system_ruby_with(&["puma", "railties", "actionpack", "activerecord", "sqlite3"])?;
    let drive = format!("{PROJECT}/tests/programs/cluster/drive.rb");
    let mut record =
        scratch.command(HEAPREEL, &["record", "-o", "out", "--no-frames", "--diagnose", "--", &ruby.path, &drive]);
    Ran::of(record.env("REQUESTS", "2000").envs(leaks.then_some(("LEAK", "1")))).ok();
    Some(scratch.heapreel(&["check", "out", "--no-leaks"]))
}

#[test]
fn a_healthy_puma_cluster_raises_no_alarm() {
    let Some(check) = serve_with_puma(&Scratch::new(), false) else { return };
    assert!(check.ok().stdout.starts_with("ok "));
}

#[test]
#[ignore = "it takes half a minute; `make soak` runs it"]
fn each_worker_of_a_puma_cluster_has_its_leak() {
    let Some(check) = serve_with_puma(&Scratch::new(), true) else { return };
    let failures: Vec<&str> = check.stdout.lines().filter(|line| line.starts_with("FAIL")).collect();
    assert!(failures.len() == 2 && failures.iter().all(|line| line.contains(" Audit")), "{check:?}");
}
