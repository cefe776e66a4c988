//! `heapreel gif --cause`: it lights what the verdict counts, and nothing else.

use image::{Rgb, RgbImage};
use serde_json::Value;

use crate::harness::pictures::{Gif, places};
use crate::harness::{HEAPREEL, Ran, Scratch, newest_ruby, on_one_ruby};

/// Of the cause's class, of its other objects, and of the free slots in its pages.
const LIT: Rgb<u8> = Rgb([0xff, 0xf0, 0x4d]);
const REST: Rgb<u8> = Rgb([0xff, 0x7a, 0x3d]);
const WASTED: Rgb<u8> = Rgb([0xb0, 0x40, 0x2f]);
const CAPTION: Rgb<u8> = Rgb([0xff, 0xd8, 0x66]);
const CHART: Rgb<u8> = Rgb([0xc9, 0xa2, 0x27]);

/// 400 entries leak, beside a table from start-up and a full cache of the same class. A compaction moves them.
const LEAKS: &str = "Entry = Struct.new(:text)
    TABLE, LOG, CACHE = [], [], []
    12.times { 5000.times { TABLE << Entry.new }; GC.start }
    Heapreel.const_get(:Native).mark('at work')
    40.times do |round|
      3000.times do |n|
        text = \"request #{n}\"
        LOG << Entry.new(text.dup) if n % 300 == 0
        CACHE << Entry.new if n % 100 == 0
        CACHE.shift if CACHE.size > 50
      end
      round == 20 ? GC.verify_compaction_references(toward: :empty, (RUBY_VERSION < '3.2' ? :double_heap : :expand_heap) => true) : GC.start
    end";

/// The number of the first cause of a kind, and the cause.
#[track_caller]
fn cause(here: &Scratch, kind: &str) -> (String, Value) {
    let report = here.heapreel(&["report", "out", "--json"]).ok().json();
    let causes = report["causes"].as_array().unwrap();
    let index =
        causes.iter().position(|cause| cause["kind"] == kind).unwrap_or_else(|| panic!("{}", report["verdict"]));
    ((index + 1).to_string(), causes[index].clone())
}

fn film(here: &Scratch, number: &str, flags: &[&str]) -> Vec<RgbImage> {
    here.heapreel(&[&["gif", "out", "--cause", number, "-o", "a.gif"], flags].concat()).ok();
    Gif::read(here, "a.gif").screens
}

/// How many slots or pages have a colour in each frame.
fn counts(here: &Scratch, number: &str, colour: Rgb<u8>) -> Vec<usize> {
    film(here, number, &["--bare"]).iter().map(|frame| places(frame, colour).len()).collect()
}

/// Without a graph, the verdict may work out a leak's size from its pace.
fn is_about(lit: usize, objects: &Value) -> bool {
    lit.abs_diff(objects.as_u64().unwrap() as usize) <= lit / 20
}

/// The chart's height in each of its columns that has any.
fn chart(screen: &RgbImage) -> Vec<usize> {
    let height = |x| (screen.height() - 60..screen.height()).filter(|&y| *screen.get_pixel(x, y) == CHART).count();
    (0..screen.width()).map(height).filter(|&height| height > 0).collect()
}

#[test]
fn a_leak_is_lit_from_its_first_object_to_its_last_and_through_a_compaction() {
    on_one_ruby(|ruby, here| {
        here.record(ruby, &["--diagnose"], LEAKS);
        let (number, leak) = cause(here, "leak");
        assert_eq!(leak["objects"], 400);
        let frames = film(here, &number, &["--bare"]);
        let lit: Vec<usize> = frames.iter().map(|frame| places(frame, LIT).len()).collect();
        assert!(lit.is_sorted() && (10..400).step_by(10).skip(2).all(|count| lit.contains(&count)), "{lit:?}");
        let last = frames.last().unwrap();
        assert_eq!((places(last, LIT).len(), places(last, REST).len()), (400, 400));
        assert!(lit.iter().filter(|&&count| count == 0).count() <= 3, "start-up is shown: {lit:?}");
        let moves = |pair: &[RgbImage]| places(&pair[0], LIT).iter().any(|&(x, y)| *pair[1].get_pixel(x, y) != LIT);
        assert!(frames.windows(2).any(moves));

        let screen = film(here, &number, &["--scale", "1", "--max-frames", "1"]).remove(0);
        assert!(places(&screen, LIT).len() > 4 * 400, "the objects are not enlarged");
        assert!(places(&screen, CAPTION).iter().filter(|place| place.1 < 70).count() > 1000);
        let chart = chart(&screen);
        assert!(chart.is_sorted() && chart[0] <= 4 && chart.last() == Some(&44), "{chart:?}");
    });
}

#[test]
fn without_a_graph_a_leak_is_told_by_its_line_or_else_by_its_class() {
    let here = Scratch::new();
    let program = LEAKS.replace("CACHE << Entry.new", "CACHE << Object.new");
    for (flags, program) in [(&["--force", "--final-gc", "--sites"][..], LEAKS), (&["--force", "--final-gc"], &program)]
    {
        here.record(&newest_ruby(), flags, program);
        let (number, leak) = cause(&here, "leak");
        let lit = counts(&here, &number, LIT);
        assert!(lit.is_sorted() && is_about(lit[lit.len() - 1], &leak["objects"]), "{flags:?}: {lit:?} for {leak}");
    }
}

#[test]
fn the_verdict_on_a_part_recommends_the_film_of_that_part() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &["--final-gc", "--sites"], LEAKS);
    let report = here.heapreel(&["report", "out", "--json", "--gc", "at work"]).ok().json();
    let sentence = report["verdict"].as_array().unwrap().iter().find(|sentence| sentence["cause"] == 0).unwrap();
    assert_eq!(sentence["command"], "heapreel gif out --gc='at work' --cause 1 -o leak.gif");
    let lit = places(film(&here, "1", &["--gc=at work", "--bare"]).last().unwrap(), LIT).len();
    assert!(is_about(lit, &report["causes"][0]["objects"]), "{lit} for {}", report["causes"][0]);
}

#[test]
fn what_is_held_stays_lit_and_a_peak_goes_out() {
    let program = "Row, Kept = Struct.new(:text), Struct.new(:text)
        def work = 20.times { 5000.times { |n| n.to_s }; GC.start }
        def export = (rows = Array.new(40_000) { Row.new('r' * 1000) }; work; rows.clear)
        work; export; work
        $kept = Array.new(10_000) { Kept.new('k' * 1000) }
        work; work";
    let here = Scratch::new();
    here.record(&newest_ruby(), &["--diagnose"], program);
    let held = counts(&here, &cause(&here, "held").0, LIT);
    assert!(held.is_sorted() && held[0] == 0 && held.last() == Some(&10_000), "{held:?}");
    for flag in ["--diagnose", "--final-gc"] {
        if flag != "--diagnose" {
            here.record(&newest_ruby(), &["--force", flag], program);
        }
        let peak = counts(&here, &cause(&here, "peak").0, LIT);
        assert!((10_000..=40_000).contains(peak.iter().max().unwrap()) && peak.last() == Some(&0), "{flag}: {peak:?}");
    }
}

#[test]
fn an_object_that_swells_is_one_dot_over_a_rising_chart() {
    let here = Scratch::new();
    let program = "TEXT = +''; 60.times { 2000.times { |n| n.to_s }; TEXT << 'x' * 400_000; GC.start }";
    for flags in [&["--force", "--diagnose"][..], &["--force", "--malloc", "--final-gc"]] {
        here.record(&newest_ruby(), flags, program);
        let number = cause(&here, "leak").0;
        assert_eq!(counts(&here, &number, LIT).last(), Some(&1), "{flags:?}");
        let chart = chart(&film(&here, &number, &["--max-frames", "1"])[0]);
        assert!(chart.is_sorted() && chart[0] <= 22 && chart.last() == Some(&44), "{flags:?}: {chart:?}");
    }
}

#[test]
fn fragmentation_lights_its_pages_and_a_disabled_collector_its_garbage() {
    let here = Scratch::new();
    let program = "Stray = Class.new
        all = Array.new(300_000) { Stray.new }
        $kept = all.each_slice(100).map(&:first)
        all.clear
        3.times { GC.start }";
    here.record(&newest_ruby(), &[], program);
    let (number, found) = cause(&here, "fragmentation");
    let frame = film(&here, &number, &["--bare", "--max-frames", "1"]).remove(0);
    assert_eq!(found["objects"], places(&frame, LIT).len());
    let wasted = places(&frame, WASTED).len() as f64 * 40.0 / found["bytes"].as_f64().unwrap();
    assert!((0.95..=1.05).contains(&wasted), "{wasted}");

    here.record(&newest_ruby(), &["--force", "--final-gc"], "GC.start; GC.disable; 400_000.times { Object.new }");
    let garbage = counts(&here, &cause(&here, "gc_disabled").0, LIT);
    assert!((400_000..401_000).contains(garbage.iter().max().unwrap()) && garbage.last() == Some(&0), "{garbage:?}");
}

#[test]
fn memory_outside_the_slots_is_drawn_only_from_a_map_of_it() {
    let here = Scratch::new();
    here.write(
        "app.rb",
        "3.times { GC.start }
        all = Array.new(5120) { 'f' * 8192 }; GC.start
        $kept = all.each_slice(64).map(&:last); all.clear
        4.times { GC.start }",
    );
    let record = |flag| {
        let words = ["record", "-o", "out", "--force", "--no-frames", flag, "--", &newest_ruby().path, "app.rb"];
        Ran::of(here.command(HEAPREEL, &words).env("HEAPREEL_LEDGER_SPACING", "0")).ok();
        cause(&here, "allocator")
    };
    let (number, freed) = record("--malloc");
    let pages = counts(&here, &number, LIT);
    let share = *pages.last().unwrap() as f64 * 4096.0 / freed["bytes"].as_f64().unwrap();
    assert!(pages[0] == 0 && (0.9..=1.1).contains(&share), "{share}: {pages:?}");

    let (number, _) = record("--final-gc");
    here.heapreel(&["gif", "out", "--cause", &number, "-o", "b.gif"]).refused(1, &["Allocator", "--diagnose"]);
    assert!(!here.heapreel(&["report", "out"]).ok().stdout.contains("memory.gif"));
    here.heapreel(&["gif", "out", "--cause", "9", "-o", "b.gif"])
        .refused(1, &["no cause 9", &format!("{number} (Allocator, ")]);
    assert!(!here.path("b.gif").exists());
}

#[test]
fn a_cause_that_cannot_be_meant_is_refused() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], "GC.start");
    here.heapreel(&["frames", "out", "--picker", "age"]).ok();
    let gif = |words: &[&str]| here.heapreel(&[&["gif", "-o", "a.gif"], words].concat());
    gif(&["out", "--cause", "1"]).refused(1, &["has no cause", "record more work"]);
    gif(&["out/frames/age", "--cause", "1"]).refused(2, &["painted already", "cause"]);
    for (words, said) in [(&["0"][..], "from 1"), (&["leak"], "from 1"), (&["1", "--picker", "age"], "--picker")] {
        let ran = gif(&[&["out", "--cause"], words].concat());
        assert!(ran.stderr.contains(said) && !here.path("a.gif").exists(), "{ran:?}");
    }
}
